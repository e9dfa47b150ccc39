"""Sets the status on a commit of a merge queue or merge train."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.mirror import MirrorFetchFailed
from ci_bot.core.report import Report
from ci_bot.core.tools import confine
from ci_bot.forges.protocol import QueuedCommit, State, Status
from ci_bot.review.pipeline import review
from ci_bot.service.conversation import presence, verdicts
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.conversation.verdicts import Outcome
from ci_bot.service.store.records import Override

_PENDING = Status(State.PENDING, "Rendering this change with those ahead of it in the queue")


class _Entry(NamedTuple):
    """What people granted a merge request. Without that, it could never leave the queue."""

    override: Override | None
    accepted: dict[str, str]
    unattended: bool


def check(job: JobContext) -> None:
    """Only someone with write access can queue a change, so forks are rendered here."""
    if not (queued := _queued(job)):
        return
    branch, number = queued.target_branch, job.task.event.number
    if not (presence.on_branch(job, branch) or presence.in_commit(job, queued.ref, queued.commit)):
        return
    entry = _entry(job, number)
    if not confine.landlock_version() and job.forge.merge_request(number).from_fork:
        _conclude(job, queued, verdicts.unconfined(job.prefix), [entry])
        return
    entries = job.forge.queue_entries(queued.target_branch)
    if not job.task.attempts:
        job.forge.set_queue_status(queued, _PENDING)
    elif not queued.pipeline and queued.commit not in entries:
        job.forge.abandon_status(queued.commit, None)
        return
    # Read before the fetch: an entry that is merged meanwhile loses its record.
    granted = {commit: _entry(job, other) for commit, other in entries.items()}
    tip = job.mirror.fetch(queued.target_branch, queued.ref, queued.commit)
    base = queued.base or _built_on(job, queued.commit, tip, entries)
    own = _review(job, branch, base, queued.commit, [entry], entry.unattended)
    if base == tip or queued.pipeline or _status(job, own, [entry]).state is not State.SUCCESS:
        _conclude(job, queued, own, [entry])
        return
    # A pass here may merge the entries ahead too, even those that failed (HEADGREEN).
    commits = job.mirror.commits_since(tip, base)
    ahead = {commit: granted[commit] for commit in commits if commit in granted}
    # Only a review of a bot's entry alone tells its warnings, which hold, from those of people.
    for commit, other in ahead.items():
        if other.unattended:
            below = _built_on(job, commit, tip, entries)
            alone = _review(job, branch, below, commit, [other], unattended=True)
            is_held = isinstance(alone, Report) and alone.holding
            if is_held and _status(job, alone, [other]).state is not State.SUCCESS:
                _conclude(job, queued, alone, [other])
                return
    everyone = [entry, *ahead.values()]
    together = _review(job, branch, tip, queued.commit, everyone, unattended=False)
    _conclude(job, queued, together, everyone)
    job.retry_if_transient(own)


def give_up(job: JobContext, problem: verdicts.NoReport) -> None:
    if not (queued := _queued(job)):
        return
    if presence.was_absent(job, queued.target_branch):
        job.retry_if_transient(problem)
    else:
        _conclude(job, queued, problem, [_entry(job, job.task.event.number)])


def _queued(job: JobContext) -> QueuedCommit | None:
    event = job.task.event
    if event.branch:
        return QueuedCommit(event.commit, event.ref, event.branch, event.base)
    train = job.forge.merge_request(event.number).train
    if train and train.commit == event.commit:
        return train
    job.forge.abandon_status(event.commit, None)
    return None


def _entry(job: JobContext, number: int) -> _Entry:
    record = job.records.get(number)
    unattended = record.unattended if record else None
    if unattended is None:
        unattended = job.is_unattended(job.forge.merge_request(number))
    override = record.override if record else None
    return _Entry(override, job.records.holds(number).accepted, unattended)


def _built_on(job: JobContext, commit: str, tip: str, entries: dict[str, int]) -> str:
    """The entry ahead, or else the tip."""
    if len(parents := job.mirror.parents(commit)) > 1:
        return parents[0]
    earlier = job.mirror.commits_since(tip, commit)[:-1]
    return next((each for each in reversed(earlier) if each in entries), tip)


def _review(
    job: JobContext, branch: str, base: str, head: str, entries: Sequence[_Entry], unattended: bool
) -> Outcome:
    try:
        with job.compare(base, head, branch) as change:
            report = review(change, replace(job.options, unattended=unattended))
    except MirrorFetchFailed:
        raise
    except CiBotError as error:
        return verdicts.stopped_by(error, job.prefix)
    return report.accepted({stake: who for each in entries for stake, who in each.accepted.items()})


def _status(job: JobContext, outcome: Outcome, entries: Sequence[_Entry]) -> Status:
    return verdicts.status(outcome, [each.override for each in entries], advisory=job.is_advisory)


def _conclude(
    job: JobContext, queued: QueuedCommit, outcome: Outcome, entries: Sequence[_Entry]
) -> None:
    status = _status(job, outcome, entries)
    # A failure throws the entry out of the queue, which a short outage should not.
    may_wait = outcome.transient and job.task.attempts < job.settings.retries
    if may_wait and status.state is State.FAILURE:
        status = replace(status, state=State.PENDING, annotations=())
    job.forge.set_queue_status(queued, status)
    job.retry_if_transient(outcome)
