"""Sets the status on a commit of a merge queue or merge train."""

from collections.abc import Sequence
from dataclasses import replace

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.mirror import FetchFailed
from ci_bot.core.tools import confine
from ci_bot.forges.model import QueuedCommit, State, Status
from ci_bot.review.pipeline import review
from ci_bot.service.conversation import verdicts
from ci_bot.service.conversation.desk import Desk
from ci_bot.service.conversation.verdicts import Outcome
from ci_bot.service.store.records import Override

_PENDING = Status(State.PENDING, "Rendering this change with those ahead of it in the queue")


def check(desk: Desk) -> None:
    """Only someone with write access can queue a change, so forks are rendered here."""
    if not (queued := _queued(desk)):
        return
    if (
        not confine.landlock_version()
        and desk.forge.merge_request(desk.task.event.number).from_fork
    ):
        _conclude(desk, queued, verdicts.unconfined(desk.settings.commands.prefix))
        return
    entries = desk.forge.queue_entries(queued.target_branch)
    if not desk.task.attempts:
        desk.forge.set_queue_status(queued, _PENDING)
    elif not queued.pipeline and queued.commit not in entries:
        desk.forge.abandon_status(queued.commit, None)
        return
    # Read before the fetch: an entry that is merged meanwhile loses its record.
    overrides = {commit: _override(desk, number) for commit, number in entries.items()}
    tip = desk.mirror.fetch(queued.target_branch, queued.ref, queued.commit)
    base = queued.base or _built_on(desk, queued, tip, entries)
    own = _review(desk, queued, base)
    if base == tip or queued.pipeline or not _passes(desk, own):
        _conclude(desk, queued, own)
        return
    # A pass here may merge the entries ahead too, even those that failed (HEADGREEN).
    ahead = [overrides.get(commit) for commit in desk.mirror.commits_since(tip, base)]
    _conclude(desk, queued, _review(desk, queued, tip), ahead)
    desk.retry_if_transient(own)


def give_up(desk: Desk, problem: verdicts.Problem) -> None:
    if queued := _queued(desk):
        _conclude(desk, queued, problem)


def _queued(desk: Desk) -> QueuedCommit | None:
    event = desk.task.event
    if event.branch:
        return QueuedCommit(event.commit, event.ref, event.branch, event.base)
    train = desk.forge.merge_request(event.number).train
    if train and train.commit == event.commit:
        return train
    desk.forge.abandon_status(event.commit, None)
    return None


def _built_on(desk: Desk, queued: QueuedCommit, tip: str, entries: dict[str, int]) -> str:
    """The entry ahead, or else the tip."""
    if len(parents := desk.mirror.parents(queued.commit)) > 1:
        return parents[0]
    earlier = desk.mirror.commits_since(tip, queued.commit)[:-1]
    return next((commit for commit in reversed(earlier) if commit in entries), tip)


def _review(desk: Desk, queued: QueuedCommit, base: str) -> Outcome:
    try:
        with desk.compare(base, queued.commit, queued.target_branch) as (_, change):
            return review(change, desk.options)
    except FetchFailed:
        raise
    except CiBotError as error:
        return verdicts.stopped_by(error, desk.settings.commands.prefix)


def _override(desk: Desk, number: int) -> Override | None:
    """Without it, a merge request that was let through could never leave the queue."""
    record = desk.records.get(number)
    return record.override if record else None


def _status(desk: Desk, outcome: Outcome, ahead: Sequence[Override | None] = ()) -> Status:
    overrides = [_override(desk, desk.task.event.number), *ahead]
    return verdicts.status(outcome, overrides, advisory=desk.is_advisory)


def _passes(desk: Desk, outcome: Outcome) -> bool:
    return _status(desk, outcome).state is State.SUCCESS


def _conclude(
    desk: Desk, queued: QueuedCommit, outcome: Outcome, ahead: Sequence[Override | None] = ()
) -> None:
    status = _status(desk, outcome, ahead)
    # A failure throws the entry out of the queue, which a short outage should not.
    may_wait = outcome.transient and desk.task.attempts < desk.settings.retries
    if may_wait and status.state is State.FAILURE:
        status = replace(status, state=State.PENDING, annotations=())
    desk.forge.set_queue_status(queued, status)
    desk.retry_if_transient(outcome)
