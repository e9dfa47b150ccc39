"""Hands each kind of task to the module that does it."""

from ci_bot.forges.events import Kind
from ci_bot.service.conversation import following, looking, queueing, verdicts, watching
from ci_bot.service.conversation.commands import answering
from ci_bot.service.conversation.desk import Desk


def handle(desk: Desk) -> None:
    match desk.task.event.kind:
        case Kind.COMMAND:
            answering.answer(desk)
        case Kind.QUEUE:
            queueing.check(desk)
        case Kind.PUSH:
            following.branch_moved(desk)
        case Kind.WATCH:
            watching.watch(desk)
        case Kind.SWEEP:
            following.sweep(desk)
        case _ if desk.task.event.number:
            looking.look(desk)
        case _:
            following.by_commit(desk)


def give_up(desk: Desk, reason: str, transient: bool = False) -> None:
    """Tell whoever waits for the task that it failed."""
    problem = verdicts.could_not_run(reason, desk.settings.commands.prefix, transient)
    match desk.task.event.kind:
        case Kind.COMMAND:
            answering.give_up(desk, reason)
        case Kind.QUEUE:
            queueing.give_up(desk, problem)
        case Kind.WATCH:
            watching.give_up(desk, problem)
        case _ if desk.task.event.number:
            looking.give_up(desk, problem)
