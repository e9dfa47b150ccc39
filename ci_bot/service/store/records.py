"""What the bot remembers of its reviews. Losing it costs a review, and what people granted."""

import gzip
import secrets
import time
from typing import NamedTuple

from pydantic import BaseModel, Field
from redis import Redis

from ci_bot.forges.protocol import MergeRequest, Pipeline, State, Status

_KEPT = 180 * 24 * 3600
_MINUTE = 60


class Page(NamedTuple):
    """A full report, kept as a finished page so that any later release can serve it."""

    gzipped: bytes
    # A Content-Security-Policy names the page's own script, so it is stored with it.
    policy: str
    # A message for the top of it, once it is no longer the last word.
    banner: str = ""


def new_report_id() -> str:
    """Whoever knows it can read the page."""
    return secrets.token_urlsafe(24)


def put_page(
    valkey: Redis, report_id: str, html: str, policy: str, days: int, **other_formats: str
) -> None:
    with valkey.pipeline() as steps:
        steps.hset(_page_key(report_id), mapping={"version": 1, "policy": policy})
        for extension, text in {"": html, **other_formats}.items():
            gzipped = gzip.compress(text.encode(errors="replace"), compresslevel=6)
            steps.hset(_page_key(report_id), mapping={_field(extension): gzipped})
        steps.hdel(_page_key(report_id), "banner")
        steps.expire(_page_key(report_id), days * 24 * 3600)
        steps.execute()


def put_banner(valkey: Redis, report_id: str, message: str) -> None:
    if (seconds := valkey.ttl(key := _page_key(report_id))) > 0:
        with valkey.pipeline() as steps:
            steps.hset(key, "banner", message)
            steps.expire(key, seconds)
            steps.execute()


def get_page(valkey: Redis, report_id: str, extension: str = "") -> Page | None:
    fields = [_field(extension), "policy", "banner"]
    gzipped, policy, banner = valkey.hmget(_page_key(report_id), fields)
    if isinstance(gzipped, bytes) and isinstance(policy, bytes):
        return Page(gzipped, policy.decode(), banner.decode() if isinstance(banner, bytes) else "")
    return None


def _field(extension: str) -> str:
    return f"{extension}.gzip" if extension else "gzip"


def _page_key(report_id: str) -> str:
    return f"ci-bot:report:{report_id}"


class Override(BaseModel):
    user: str
    reason: str
    errors: list[str]  # keys or, from an earlier release, identities


class Record(BaseModel):
    """About one head commit: a push starts a new record, so what was granted lapses."""

    version: int = 1
    head: str
    target_branch: str
    # The target's tip at the review.
    base: str = ""
    # Only in records of earlier releases. A list of paths misses what a result needs to be absent.
    inputs: list[str] | None = None
    # For a tenant, its fleet's tip at the review.
    fleet: str = ""
    status: Status | None = None
    pipeline: Pipeline | None = None
    # The forge refused the status.
    detached: bool = False
    # Why the forge is never shown a pass, if it is not.
    caveat: str = ""
    # No cluster follows its target, and nothing there waits for the status.
    withheld: bool = False
    # What is shown in place of its status, if anything is.
    held: str = ""
    # All that blocks: the keys of its errors, and the stakes that nobody has accepted.
    errors: list[str] = []
    # Since when people have been able to see this commit with these errors.
    since: float = Field(default_factory=time.time)
    # When the last review began to read the forge.
    started: float = 0
    override: Override | None = None
    # Who overrode an earlier commit, and which, for as long as errors remain.
    lapsed: tuple[str, str] | None = None
    # Someone with write access let this commit of a fork be rendered.
    trusted: bool = False
    # The merge train commit that was last checked.
    train: str = ""
    # The status was made to pass whatever the result.
    advisory: bool = False
    # Every new warning held. None in a record from before there were holds.
    unattended: bool | None = None
    # The review met a fault that may pass, such as an outage, so it is tried again.
    provisional: bool = False
    report_id: str = Field(default_factory=new_report_id)
    # Why it is not reviewed, if it is not.
    skipped: str = ""

    @property
    def has_begun(self) -> bool:
        """Then it is kept up to date, whatever a filter says later."""
        return self.status is not None and not self.skipped

    def settles(self, request: MergeRequest) -> bool:
        """Whether it holds the result for the merge request as it is now."""
        same = (self.head, self.target_branch) == (request.head, request.target_branch)
        return same and self.status is not None and self.status.state is not State.PENDING

    @property
    def is_refused(self) -> bool:
        """It fails only because it comes from a fork that has not been let in."""
        return bool(self.status and self.status.state is State.FAILURE and not self.errors)

    def excuses(self, errors: list[str]) -> bool:
        return bool(errors and self.override and set(errors) <= set(self.override.errors))


class Holds(BaseModel):
    """About a merge request, whatever its head: an acceptance outlasts a push."""

    version: int = 1
    # The stakes of the last report, each with the time since which people have been able to see it.
    shown: dict[str, float] = {}
    # Who has accepted each stake.
    accepted: dict[str, str] = {}

    @property
    def waiting(self) -> dict[str, float]:
        return {stake: at for stake, at in self.shown.items() if stake not in self.accepted}


class Branch(BaseModel):
    """About a branch that is watched."""

    version: int = 1
    # The last commit that was given a status.
    tip: str
    # While the branch is broken: its last sound commit, and those that brought errors.
    sound: str = ""
    culprits: list[str] = []
    # For each of those, its errors, named as in an override.
    errors: dict[str, list[str]] = {}
    # Of the default branch: the other branches that its clusters follow.
    followed: list[str] = []
    provisional: bool = False
    # Of the tip's report.
    report_id: str = ""


class PolledRequest(BaseModel):
    # All that calls for a look when it changes.
    state: str = ""
    look_again: bool = False
    updated: float = 0
    # Its comments are read by each poll until one that begins after this time.
    read_until: float = 0
    # Those that have been queued or turned down.
    commands: list[str] = []


class Polled(BaseModel):
    """What the last poll saw of a repository."""

    version: int = 1
    default_branch: str
    tips: dict[str, str] = {}
    requests: dict[int, PolledRequest] = {}


class Records:
    """Those of one repository."""

    def __init__(self, valkey: Redis, forge: str, repository: str) -> None:
        self._valkey = valkey
        self._scope = f"{forge}:{repository.lower()}"

    def get(self, number: int) -> Record | None:
        stored = self._valkey.get(self._key(number))
        return Record.model_validate_json(stored) if stored else None

    def put(self, number: int, record: Record) -> None:
        with self._valkey.pipeline() as steps:
            steps.set(self._key(number), record.model_dump_json(), ex=_KEPT)
            steps.sadd(self._head_key(record.head), number)
            steps.expire(self._head_key(record.head), _KEPT)
            steps.execute()

    def with_head(self, commit: str) -> dict[int, Record]:
        numbers = sorted(map(int, self._valkey.sscan_iter(self._head_key(commit))))
        return {n: record for n in numbers if (record := self.get(n)) and record.head == commit}

    def forget(self, number: int) -> None:
        if record := self.get(number):
            self._valkey.srem(self._head_key(record.head), number)
        self._valkey.delete(self._key(number))

    def keep_override(self, number: int, override: Override) -> None:
        """Of a request that has ended, for the comment on a branch that it breaks."""
        self._valkey.set(self._override_key(number), override.model_dump_json(), ex=_KEPT)

    def last_override(self, number: int) -> Override | None:
        if record := self.get(number):
            return record.override
        stored = self._valkey.get(self._override_key(number))
        return Override.model_validate_json(stored) if stored else None

    def holds(self, number: int) -> Holds:
        stored = self._valkey.get(self._holds_key(number))
        return Holds.model_validate_json(stored) if stored else Holds()

    def put_holds(self, number: int, holds: Holds) -> None:
        if holds.shown or holds.accepted:
            self._valkey.set(self._holds_key(number), holds.model_dump_json(), ex=_KEPT)
        else:
            self._valkey.delete(self._holds_key(number))

    def branch(self, name: str) -> Branch | None:
        stored = self._valkey.get(f"ci-bot:branch:{self._scope}:{name}")
        return Branch.model_validate_json(stored) if stored else None

    def put_branch(self, name: str, branch: Branch) -> None:
        self._valkey.set(f"ci-bot:branch:{self._scope}:{name}", branch.model_dump_json(), ex=_KEPT)

    def polled(self) -> Polled | None:
        stored = self._valkey.get(f"ci-bot:polled:{self._scope}")
        return Polled.model_validate_json(stored) if stored else None

    def put_polled(self, polled: Polled) -> None:
        self._valkey.set(f"ci-bot:polled:{self._scope}", polled.model_dump_json(), ex=_KEPT)

    def flux_on(self, branch: str) -> str:
        """What was last found out. Empty if nothing was."""
        stored = self._valkey.get(f"ci-bot:flux:v1:{self._scope}:{branch}")
        return stored.decode() if isinstance(stored, bytes) else ""

    def put_flux_on(self, branch: str, found: str) -> None:
        self._valkey.set(f"ci-bot:flux:v1:{self._scope}:{branch}", found, ex=_KEPT)

    def were_read(self, status_name: str) -> bool:
        """Whether a sweep has lately compared every status with the forge's."""
        return bool(self._valkey.exists(f"ci-bot:read:{self._scope}:{status_name}"))

    def note_read(self, status_name: str, seconds: int) -> None:
        self._valkey.set(f"ci-bot:read:{self._scope}:{status_name}", 1, ex=seconds)

    def count_command(self, user: str, comment: str) -> int:
        """Which of the user's commands in the last minute this is, from 1. Safe to repeat."""
        key, now = f"ci-bot:commands:{self._scope}:{user}", time.time()
        with self._valkey.pipeline() as steps:
            steps.zremrangebyscore(key, 0, now - _MINUTE)
            steps.zadd(key, {comment: now}, nx=True)
            steps.expire(key, _MINUTE)
            steps.zrank(key, comment)
            return int(steps.execute()[-1]) + 1

    def _head_key(self, commit: str) -> str:
        return f"ci-bot:head:{self._scope}:{commit}"

    def _override_key(self, number: int) -> str:
        return f"ci-bot:override:v1:{self._scope}:{number}"

    def _holds_key(self, number: int) -> str:
        return f"ci-bot:holds:{self._scope}:{number}"

    def _key(self, number: int) -> str:
        return f"ci-bot:record:{self._scope}:{number}"
