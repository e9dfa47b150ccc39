"""What the rest of the service may ask of a forge, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum, StrEnum
from typing import Protocol
from urllib.parse import quote

from ci_bot.core.config.service import ForgeSettings
from ci_bot.core.findings import Location, Severity
from ci_bot.core.git.hunks import DiffLine
from ci_bot.core.git.mirror import Remote
from ci_bot.forges.events import Event


class Role(IntEnum):
    STRANGER = 0
    MEMBER = 1
    WRITER = 2
    MAINTAINER = 3


@dataclass(frozen=True)
class User:
    id: str
    name: str
    # The answer that named the user marked it as a program's. `Forge.is_bot` may know more.
    is_bot: bool = field(default=False, compare=False)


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
    is_draft: bool = False
    labels: tuple[str, ...] = ()
    # By the forge's clock. A new comment moves it too.
    updated: float = 0
    source_branch: str = ""
    # The rest is GitLab's alone.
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
class Remark:
    """A comment of any kind, as polling finds it."""

    # What its webhook would have called it.
    reference: str
    body: str
    # By the forge's clock, and rounded up if that counts whole seconds.
    written: float
    was_edited: bool = False
    # Its id in GitHub's GraphQL.
    node: str = ""


def moment(timestamp: str) -> float:
    """0 if the forge gave none."""
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0


@dataclass(frozen=True)
class NewThread:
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
class CheckAnnotation:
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
    annotations: tuple[CheckAnnotation, ...] = ()

    def short(self, limit: int) -> str:
        """The description without the emoji that some forges refuse, cut to `limit` characters."""
        text = " ".join("".join(c for c in self.description if c <= "\uffff").split())
        return text if len(text) <= limit else text[: limit - 1] + "…"


SUPERSEDED = "Not finished: the merge request moved on"


class Forge(Protocol):
    """One repository on a forge. No call waits out a limit or repeats a write: it raises."""

    # The longest comment, in bytes.
    comment_limit: int
    # For so many seconds after `MergeRequest.updated` has moved, a comment may not move it again.
    update_seconds: int = 2
    # Whether a status is lost when CI starts a new pipeline, which then passes without it.
    sheds_statuses: bool = False
    # Seconds that a first status waits for CI to make the pipeline that it belongs in.
    pipeline_wait: int = 0
    # What stands before a merge request's number: in text, and in its page's address.
    request_form: tuple[str, str] = "#", "pull"
    # Whether a reply is shown right under the comment that it answers, if that is in a thread.
    replies_in_place: bool = True
    # Whether the bot can count on being allowed to comment on a commit.
    comments_on_commits: bool = True
    # The user that git logs in as, and what stands between a repository's page and a commit's file.
    _git_user: str
    _file_route: str
    _settings: ForgeSettings
    _repository: str
    _status_name: str

    @property
    def me(self) -> User: ...

    @property
    def remote(self) -> Remote:
        return Remote(f"{self._page}.git", self._git_user, self._token, self._settings.ca_file)

    @property
    def _page(self) -> str:
        return f"{self._settings.url}/{self._repository}"

    @property
    def _token(self) -> str:
        return self._settings.token.get_secret_value()

    def repositories(self) -> dict[str, str]:
        """All that the bot can work in, each with a text that a push or a new request changes."""

    def home(self) -> Home: ...

    def head_ref(self, number: int) -> str: ...

    def line_url(self, home: str, commit: str, path: str, line: int) -> str:
        return f"{home}/{self._file_route}/{commit}/{quote(path, errors='surrogateescape')}#L{line}"

    def merge_request(self, number: int) -> MergeRequest: ...

    def open_merge_requests(self) -> list[MergeRequest]:
        """Without their pipelines."""

    def merged_request(self, commit: str, branch: str) -> MergeRequest | None:
        """The one that brought the commit to the branch."""

    def newest_pipelines(self, requests: Sequence[MergeRequest]) -> dict[int, int]:
        """By the merge requests' numbers, if a status must be in a pipeline."""
        return {}

    def role(self, user: User) -> Role: ...

    def is_bot(self, user: User) -> bool:
        """Whether the forge marks the account as a program's."""
        return user.is_bot

    def comments(self, request: MergeRequest) -> list[Comment]:
        """Those that are not on a line, oldest first."""

    def inline_comments(self, request: MergeRequest) -> list[Comment]:
        """Replies included, oldest first."""

    def comment(self, request: MergeRequest, reference: str) -> Comment | None:
        """The one that a webhook named, unless it has been deleted."""

    def remarks(self, request: MergeRequest) -> list[Remark]:
        """Wherever a command can stand."""

    def was_edited(self, remark: Remark) -> bool:
        return remark.was_edited

    def add_comment(self, request: MergeRequest, body: str) -> Comment: ...

    def edit(self, request: MergeRequest, comment: Comment, body: str) -> None: ...

    def reply(self, request: MergeRequest, comment: Comment, body: str) -> None:
        """In the comment's thread if it has one, or else in the conversation."""

    def react(self, request: MergeRequest, comment: Comment, accepted: bool) -> None: ...

    def open_threads(self, request: MergeRequest, drafts: Sequence[NewThread]) -> None:
        """Leaves out those whose place the forge refuses."""

    def resolve(self, request: MergeRequest, comment: Comment, resolved: bool) -> None: ...

    def suggestion(self, lines: int) -> str | None:
        """The fence language that replaces a thread's lines with one click, if there is one."""
        return None

    def set_status(self, request: MergeRequest, status: Status) -> str:
        """Writes nothing if it is shown already. Returns why a pass would not be shown, if so."""

    def shows(self, request: MergeRequest, status: Status) -> bool:
        """Whether `set_status` would have nothing to do. True if the forge does not tell."""

    def has_passed(self, request: MergeRequest) -> bool:
        """Whether its commit bears a pass of the bot's. True if the forge does not tell."""

    def requires_status(self, branch: str) -> bool:
        """Whether merges into the branch wait for the bot's status."""

    def queue_entries(self, branch: str) -> dict[str, int]:
        """The commits of a queue that may merge several at once, and their merge requests.

        Each car of a GitLab train must pass by itself, so it has none.
        """
        return {}

    def queue_event(self, branch: str, commit: str) -> Event | None:
        """What a webhook would have said of this branch, if it is an entry of a merge queue."""
        return None

    def set_queue_status(self, queued: QueuedCommit, status: Status) -> None: ...

    def abandon_status(self, commit: str, pipeline: Pipeline | None) -> None:
        """Finish a status that is still pending, without passing it."""

    def set_branch_status(self, branch: str, commit: str, status: Status) -> None: ...

    def commit_comments(self, commit: str) -> list[Comment]: ...

    def add_commit_comment(self, commit: str, title: str, body: str) -> Comment:
        """`title` is for a forge that has no such comments, and opens an issue instead."""

    def edit_commit_comment(self, commit: str, comment: Comment, body: str, is_open: bool) -> None:
        """`is_open` is for an issue, which is closed once what it reported has been repaired."""
