"""Slash commands: what each does, and the role that it needs."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ci_bot.core.text import code, listing
from ci_bot.forges.events import EventKind
from ci_bot.forges.protocol import Role
from ci_bot.report import markup
from ci_bot.service.conversation.inspecting import diff, render, why
from ci_bot.service.conversation.invocation import Declined, Invocation
from ci_bot.service.store.records import Override

_LONGEST_REASON = 400
_COMMIT = re.compile("[0-9a-f]{7,64}")


def recheck(invocation: Invocation) -> str:
    """Like `override`, it queues a review, which does the writing."""
    job, request, record = invocation.job, invocation.request, invocation.record
    commit = code(request.head[:7])
    if (refusal := job.refusal(request, record)) and not refusal.can_override:
        named = filter(_COMMIT.fullmatch, invocation.call.arguments)
        if not (record and invocation.saw(record) and all(map(request.head.startswith, named))):
            job.enqueue(EventKind.LOOK, number=request.number)
            raise Declined(
                f"The fork is at {commit}, which may not be the commit that you mean. Read it, "
                f"then comment {invocation.spelled('recheck')} again."
            )
        record.trusted = True
        job.records.put(request.number, record)
    job.enqueue(EventKind.RERUN, number=request.number, asked=True)
    return markup.text(f"Checking {commit} again. The status will show the result.")


def accept(invocation: Invocation) -> str:
    """Covers what its giver could see, whichever commit is the head by now."""
    job, request, record = invocation.job, invocation.request, invocation.record
    _refuse_a_bot(invocation)
    _refuse_if_skipped(invocation)
    holds = job.records.holds(request.number)
    seen = [stake for stake, since in holds.shown.items() if since <= job.task.received]
    is_later = bool(holds.waiting.keys() - seen)
    if not holds.waiting.keys() & seen:
        if is_later or not (record and record.settles(request)):
            raise _not_in_yet(invocation)
        # A first try of this job may have stored the acceptance, and died.
        if not set(record.errors).isdisjoint(holds.shown):
            job.enqueue(EventKind.REFRESH, number=request.number)
        if people := sorted({holds.accepted[stake] for stake in seen}):
            return markup.text(f"All that was held is accepted, by {listing(people)}.")
        rest = f" An error needs {invocation.spelled('override REASON')}." if record.errors else ""
        raise Declined(f"Nothing is held, so there is nothing to accept.{rest}")
    holds.accepted = dict.fromkeys(seen, invocation.user.name) | holds.accepted
    job.records.put_holds(request.number, holds)
    job.enqueue(EventKind.RERUN, number=request.number, asked=True)
    if is_later:
        return "Accepted what was held when you commented. More is held now, so read it again."
    return "Accepted. That outlasts a push, unless the push puts more at stake."


def _refuse_a_bot(invocation: Invocation) -> None:
    if invocation.job.is_bot(invocation.user):
        name = code(invocation.user.name)
        raise Declined(f"Only a person can accept what is held, and {name} is a bot's account.")


def _refuse_if_skipped(invocation: Invocation) -> None:
    if (record := invocation.record) and record.skipped:
        commit = code(record.head[:7])
        raise Declined(f"{commit} was not checked. Comment {invocation.spelled('recheck')} first.")


def _not_in_yet(invocation: Invocation) -> Declined:
    invocation.job.enqueue(EventKind.LOOK, number=invocation.request.number)
    commit = code(invocation.request.head[:7])
    return Declined(
        f"The result for {commit} was not in when you commented. Read it, then comment again."
    )


def override(invocation: Invocation) -> str:
    job, request, record = invocation.job, invocation.request, invocation.record
    commit = code(request.head[:7])
    if not invocation.call.rest:
        raise Declined(f"An override needs a reason: {invocation.spelled('override REASON')}.")
    if invocation.user.id == request.author.id and not job.settings.commands.author_may_override:
        raise Declined("Authors may not override their own changes here. Ask another maintainer.")
    _refuse_if_skipped(invocation)
    if not (record and record.settles(request) and invocation.saw(record)):
        raise _not_in_yet(invocation)
    if not record.errors:
        raise Declined(f"No error is reported for {commit}, so there is nothing to override.")
    if job.records.holds(request.number).waiting:
        _refuse_a_bot(invocation)
    reason = invocation.call.rest[:_LONGEST_REASON]
    record.override = Override(user=invocation.user.name, reason=reason, errors=record.errors)
    job.records.put(request.number, record)
    job.enqueue(EventKind.RERUN, number=request.number, asked=True)
    return markup.text(f"Overridden for {commit}. A new commit or a new error ends the override.")


class Command(NamedTuple):
    run: Callable[[Invocation], str]
    role: Role
    arguments: str
    does: str


def _help(invocation: Invocation) -> str:
    rows = [
        f"| {invocation.spelled(f'{name} {c.arguments}'.strip())} | {c.does} | {WHO[c.role]} |"
        for name, c in COMMANDS.items()
    ]
    return "\n".join(["| command | does | who |", "| --- | --- | --- |", *rows])


COMMANDS: dict[str, Command] = {
    "help": Command(_help, Role.MEMBER, "", "lists the commands"),
    "recheck": Command(recheck, Role.WRITER, "", "reviews again; lets a fork's commit be rendered"),
    "diff": Command(diff, Role.MEMBER, "[cluster] [object]", "shows the full diff"),
    "render": Command(render, Role.MEMBER, "CLUSTER OBJECT", "shows the manifest, Secrets masked"),
    "why": Command(
        why, Role.MEMBER, "CLUSTER OBJECT", "lists the files and variables that made it"
    ),
    "accept": Command(accept, Role.WRITER, "", "lets what is held be merged"),
    "override": Command(
        override, Role.MAINTAINER, "REASON", "passes this commit with these errors and holds"
    ),
}
WHO = {
    Role.MEMBER: "members",
    Role.WRITER: "members with write access",
    Role.MAINTAINER: "maintainers",
}
