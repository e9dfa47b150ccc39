"""Merge requests of one commit. The forge keeps one status for them all."""

from dataclasses import replace

from ci_bot.forges.events import EventKind
from ci_bot.forges.protocol import State, Status
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.store.records import Record


def others(job: JobContext, number: int, record: Record) -> dict[int, Record]:
    return {n: other for n, other in job.records.with_head(record.head).items() if n != number}


def status_to_show(job: JobContext, number: int, record: Record, status: Status) -> Status:
    """What the forge must show while this one has `status`. A pass lets all of them be merged."""
    records = {number: record.model_copy(update={"status": status})}
    # On GitLab, each may have a pipeline of its own.
    records |= {
        n: t for n, t in others(job, number, record).items() if t.pipeline == record.pipeline
    }
    statuses = {n: each.status for n, each in _deciding(records).items() if each.status}
    if not statuses:
        return replace(status, state=State.PENDING)
    holding_back = [n for n, each in statuses.items() if each.state is not State.SUCCESS]
    decider = next(iter(holding_back or statuses))
    if decider == number:
        return status
    target, shown = records[decider].target_branch, statuses[decider]
    where = f"in request {decider}" if target == record.target_branch else f"for {target}"
    return replace(shown, description=f"This commit is also proposed {where}: {shown.description}")


def notify_others(
    job: JobContext, number: int, record: Record, kind: EventKind = EventKind.LOOK
) -> None:
    """Its result has changed or gone, and with it what the others may show."""
    for other in others(job, number, record):
        job.enqueue(kind, number=other)


def _deciding(records: dict[int, Record]) -> dict[int, Record]:
    """Not those that need no status, nor a fork whose commit was reviewed for the same target."""
    reviewed = {each.target_branch for each in records.values() if not each.is_refused}
    return {
        number: each
        for number, each in records.items()
        if not (each.withheld or (each.is_refused and each.target_branch in reviewed))
    }
