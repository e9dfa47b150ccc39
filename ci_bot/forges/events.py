"""What a webhook asks for. It holds ids only: the job reads the rest from the forge."""

import hashlib
import hmac
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Protocol

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from ci_bot.core.config.service import REPOSITORY_PATH, Settings
from ci_bot.core.objects import Json

RepositoryPath = Annotated[str, Field(pattern=rf"^{REPOSITORY_PATH}$", max_length=1000)]
CommitId = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})?$")]
Headers = Mapping[str, str]  # names in lower case
# For a client that asks only about the bot's account.
NO_REPOSITORY = "no/repository"


class EventKind(StrEnum):
    # These four are about a merge request: `number`, or else those whose head is `commit`.
    LOOK = "look"  # review it unless its head and target have been reviewed
    RERUN = "rerun"  # review it whatever is known, and show that as pending
    REFRESH = "refresh"  # review it quietly, and write only what changed
    COMMAND = "command"
    PUSH = "push"  # `branch` moved, from `base`
    WATCH = "watch"  # check the tip of `branch`, if a cluster follows it
    QUEUE = "queue"  # a merge queue made `commit` at `ref`, on `base`, for `branch`
    WARM = "warm"  # fill the cache with `branch`, or else the default one
    SWEEP = "sweep"  # make up for lost webhooks
    POLL = "poll"  # find out what webhooks would have told
    DISCOVER = "discover"  # list the repositories to poll; its own is `NO_REPOSITORY`


class Event(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    kind: EventKind
    repository: RepositoryPath
    number: Annotated[int, Field(ge=0, strict=True)] = 0
    commit: CommitId = ""
    base: CommitId = ""
    branch: str = ""
    ref: str = ""
    # The forge's own way to find a comment, and the `fingerprint` of its text as first written.
    comment: Annotated[str, Field(pattern=r"^[\w/-]*$")] = ""
    fingerprint: str = ""
    # A person asked for this review, so no filter applies and no earlier result will do.
    asked: bool = False


class Hooks(Protocol):
    """The `hooks` module of a forge's package."""

    # The first that is set names the delivery, and is the same when it is sent again.
    DELIVERY_HEADERS: tuple[str, ...]

    def is_genuine(self, settings: Settings, headers: Headers, body: bytes) -> bool: ...

    def read(self, settings: Settings, headers: Headers, payload: Json) -> Event | None:
        """None if there is nothing to do. A payload of another shape raises what it may."""


def command(settings: Settings, repository: str, number: int, at: str, text: str) -> Event | None:
    """The event for a new comment, unless it cannot hold a command."""
    prefix = settings.commands.prefix.lower()
    if not any(line.lstrip().lower().startswith(prefix) for line in text.splitlines()):
        return None
    return Event(
        kind=EventKind.COMMAND,
        repository=repository,
        number=number,
        comment=at,
        fingerprint=fingerprint(text),
    )


def push(repository: str, payload: Json) -> Event | None:
    ref = payload["ref"]
    if not ref.startswith("refs/heads/") or not payload["after"].strip("0"):
        return None
    branch, before = ref.removeprefix("refs/heads/"), payload.get("before", "")
    base = before if before.strip("0") else ""
    return Event(kind=EventKind.PUSH, repository=repository, branch=branch, base=base)


def fingerprint(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:32]


def matches(given: str, expected: str) -> bool:
    """In constant time. HTTP servers hand over a header's bytes as Latin-1."""
    return bool(expected) and hmac.compare_digest(
        given.encode("latin-1", errors="replace"), expected.encode()
    )


def is_signed(secret: SecretStr, body: bytes, signature: str) -> bool:
    digest = hmac.new(secret.get_secret_value().encode(), body, hashlib.sha256).hexdigest()
    return bool(secret) and matches(signature, digest)
