"""Hands each kind of task to the module that does it."""

from ci_bot.forges.events import EventKind
from ci_bot.service.conversation import (
    answering,
    merge_queue,
    merge_requests,
    polling,
    refresh,
    verdicts,
    warming,
    watched_branches,
)
from ci_bot.service.conversation.context import JobContext


def handle(job: JobContext) -> None:
    match job.task.event.kind:
        case EventKind.COMMAND:
            answering.answer(job)
        case EventKind.QUEUE:
            merge_queue.check(job)
        case EventKind.PUSH:
            refresh.branch_moved(job)
        case EventKind.WATCH:
            watched_branches.check(job)
        case EventKind.WARM:
            warming.warm(job)
        case EventKind.SWEEP:
            refresh.sweep(job)
        case EventKind.POLL:
            polling.poll(job)
        case EventKind.DISCOVER:
            polling.discover(job)
        case EventKind.LOOK | EventKind.RERUN | EventKind.REFRESH if job.task.event.number:
            merge_requests.check(job)
        case _:  # one of those three, for whichever merge requests have a commit
            refresh.by_commit(job)


def give_up(job: JobContext, reason: str, transient: bool = False) -> None:
    """Tell whoever waits for the task that it failed."""
    problem = verdicts.could_not_run(reason, job.prefix, transient)
    match job.task.event.kind:
        case EventKind.COMMAND:
            answering.give_up(job, reason)
        case EventKind.QUEUE:
            merge_queue.give_up(job, problem)
        case EventKind.WATCH:
            watched_branches.give_up(job, problem)
        case _ if job.task.event.number:
            merge_requests.give_up(job, problem)
