"""What all forges have in common."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

from ci_bot.core.findings import Location, Severity
from ci_bot.core.git.hunks import DiffLine


class Role(IntEnum):
    STRANGER = 0
    MEMBER = 1
    WRITER = 2
    MAINTAINER = 3


@dataclass(frozen=True)
class User:
    id: str
    name: str


@dataclass(frozen=True)
class Home:
    # The repository's page, as its users reach it.
    url: str
    default_branch: str
    clone_urls: tuple[str, ...]


@dataclass(frozen=True)
class Pipeline:
    """On GitLab, the place where a status must be to block the merge."""

    project: int
    id: int
    commit: str


@dataclass(frozen=True)
class QueuedCommit:
    """What a merge queue or train is about to put on the target branch."""

    commit: str
    ref: str
    target_branch: str
    # What it was built on. Empty for the target's tip.
    base: str = ""
    pipeline: Pipeline | None = None


@dataclass(frozen=True)
class MergeRequest:
    number: int
    is_open: bool
    head: str
    target_branch: str
    author: User
    from_fork: bool
    # The repository's page, as its users reach it.
    home: str
    # The rest is GitLab's alone.
    source_branch: str = ""
    source_project: int | None = None
    pipeline: Pipeline | None = None
    train: QueuedCommit | None = None


@dataclass(frozen=True)
class Comment:
    id: int
    author: User
    body: str
    url: str = ""
    # What the forge needs to reply in its thread. Empty if it stands alone.
    thread: str = ""


@dataclass(frozen=True)
class Draft:
    """The first comment of an inline thread."""

    body: str
    last: DiffLine
    # For a range, its first line on the head.
    first: int | None = None


@dataclass(frozen=True)
class CiJob:
    """A job of the forge's own CI, which runs for a merge request."""

    repository: str
    number: int
    # Those of the forge's settings that the CI system gives.
    settings: dict[str, str]


class State(StrEnum):
    PENDING = "pending"
    SUCCESS = "success"
    FAILURE = "failure"


@dataclass(frozen=True)
class Annotation:
    location: Location
    severity: Severity
    title: str
    message: str


@dataclass(frozen=True)
class Status:
    state: State
    description: str
    url: str = ""
    # Only a GitHub App's check run has room for these.
    details: str = ""
    annotations: tuple[Annotation, ...] = ()

    def short(self, limit: int) -> str:
        """The description without the emoji that some forges refuse, cut to `limit` characters."""
        text = " ".join("".join(c for c in self.description if c <= "\uffff").split())
        return text if len(text) <= limit else text[: limit - 1] + "…"


SUPERSEDED = "Not finished: the merge request moved on"
