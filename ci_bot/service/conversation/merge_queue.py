"""Sets the status on a commit of a merge queue or merge train."""

from collections.abc import Sequence
from dataclasses import replace

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.mirror import MirrorFetchFailed
from ci_bot.core.tools import confine
from ci_bot.forges.protocol import QueuedCommit, State, Status
from ci_bot.review.pipeline import review
from ci_bot.service.conversation import presence, verdicts
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.conversation.verdicts import Outcome
from ci_bot.service.store.records import Override

_PENDING = Status(State.PENDING, "Rendering this change with those ahead of it in the queue")


def check(job: JobContext) -> None:
    """Only someone with write access can queue a change, so forks are rendered here."""
    if not (queued := _queued(job)):
        return
    branch, entry = queued.target_branch, (queued.ref, queued.commit)
    if not (presence.on_branch(job, branch) or presence.in_commit(job, *entry)):
        return
    if not confine.landlock_version() and job.forge.merge_request(job.task.event.number).from_fork:
        _conclude(job, queued, verdicts.unconfined(job.prefix))
        return
    entries = job.forge.queue_entries(queued.target_branch)
    if not job.task.attempts:
        job.forge.set_queue_status(queued, _PENDING)
    elif not queued.pipeline and queued.commit not in entries:
        job.forge.abandon_status(queued.commit, None)
        return
    # Read before the fetch: an entry that is merged meanwhile loses its record.
    overrides = {commit: _override(job, number) for commit, number in entries.items()}
    tip = job.mirror.fetch(queued.target_branch, queued.ref, queued.commit)
    base = queued.base or _built_on(job, queued, tip, entries)
    own = _review(job, queued, base)
    if base == tip or queued.pipeline or _status(job, own).state is not State.SUCCESS:
        _conclude(job, queued, own)
        return
    # A pass here may merge the entries ahead too, even those that failed (HEADGREEN).
    ahead = [overrides.get(commit) for commit in job.mirror.commits_since(tip, base)]
    _conclude(job, queued, _review(job, queued, tip), ahead)
    job.retry_if_transient(own)


def give_up(job: JobContext, problem: verdicts.NoReport) -> None:
    if not (queued := _queued(job)):
        return
    if presence.was_absent(job, queued.target_branch):
        job.retry_if_transient(problem)
    else:
        _conclude(job, queued, problem)


def _queued(job: JobContext) -> QueuedCommit | None:
    event = job.task.event
    if event.branch:
        return QueuedCommit(event.commit, event.ref, event.branch, event.base)
    train = job.forge.merge_request(event.number).train
    if train and train.commit == event.commit:
        return train
    job.forge.abandon_status(event.commit, None)
    return None


def _built_on(job: JobContext, queued: QueuedCommit, tip: str, entries: dict[str, int]) -> str:
    """The entry ahead, or else the tip."""
    if len(parents := job.mirror.parents(queued.commit)) > 1:
        return parents[0]
    earlier = job.mirror.commits_since(tip, queued.commit)[:-1]
    return next((commit for commit in reversed(earlier) if commit in entries), tip)


def _review(job: JobContext, queued: QueuedCommit, base: str) -> Outcome:
    try:
        with job.compare(base, queued.commit, queued.target_branch) as change:
            return review(change, job.options)
    except MirrorFetchFailed:
        raise
    except CiBotError as error:
        return verdicts.stopped_by(error, job.prefix)


def _override(job: JobContext, number: int) -> Override | None:
    """Without it, a merge request that was let through could never leave the queue."""
    record = job.records.get(number)
    return record.override if record else None


def _status(job: JobContext, outcome: Outcome, ahead: Sequence[Override | None] = ()) -> Status:
    overrides = [_override(job, job.task.event.number), *ahead]
    return verdicts.status(outcome, overrides, advisory=job.is_advisory)


def _conclude(
    job: JobContext, queued: QueuedCommit, outcome: Outcome, ahead: Sequence[Override | None] = ()
) -> None:
    status = _status(job, outcome, ahead)
    # A failure throws the entry out of the queue, which a short outage should not.
    may_wait = outcome.transient and job.task.attempts < job.settings.retries
    if may_wait and status.state is State.FAILURE:
        status = replace(status, state=State.PENDING, annotations=())
    job.forge.set_queue_status(queued, status)
    job.retry_if_transient(outcome)
