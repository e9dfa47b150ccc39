"""Hands each kind of task to the module that does it."""

from ci_bot.forges.events import Kind
from ci_bot.service.conversation import (
    commands,
    merge_queue,
    merge_requests,
    refresh,
    verdicts,
    watched_branches,
)
from ci_bot.service.conversation.context import JobContext


def handle(job: JobContext) -> None:
    match job.task.event.kind:
        case Kind.COMMAND:
            commands.answer(job)
        case Kind.QUEUE:
            merge_queue.check(job)
        case Kind.PUSH:
            refresh.branch_moved(job)
        case Kind.WATCH:
            watched_branches.check(job)
        case Kind.SWEEP:
            refresh.sweep(job)
        case _ if job.task.event.number:
            merge_requests.check(job)
        case _:
            refresh.by_commit(job)


def give_up(job: JobContext, reason: str, transient: bool = False) -> None:
    """Tell whoever waits for the task that it failed."""
    problem = verdicts.could_not_run(reason, job.prefix, transient)
    match job.task.event.kind:
        case Kind.COMMAND:
            commands.give_up(job, reason)
        case Kind.QUEUE:
            merge_queue.give_up(job, problem)
        case Kind.WATCH:
            watched_branches.give_up(job, problem)
        case _ if job.task.event.number:
            merge_requests.give_up(job, problem)
