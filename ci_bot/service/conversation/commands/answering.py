"""Decides whether a command may run, runs it, and answers once."""

import logging
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.mirror import FetchFailed
from ci_bot.core.text import code
from ci_bot.forges.errors import ForgeError, Refused
from ci_bot.forges.events import fingerprint
from ci_bot.forges.model import Comment, Role
from ci_bot.report import markup
from ci_bot.service.conversation.commands import deciding, inspecting
from ci_bot.service.conversation.commands.inquiry import Declined, Inquiry
from ci_bot.service.conversation.commands.parsing import parse
from ci_bot.service.conversation.desk import Desk

log = logging.getLogger(__name__)


class Command(NamedTuple):
    run: Callable[[Inquiry], str]
    role: Role
    arguments: str
    does: str


def _help(inquiry: Inquiry) -> str:
    rows = [
        f"| {inquiry.spelled(f'{name} {c.arguments}'.strip())} | {c.does} | {_WHO[c.role]} |"
        for name, c in _COMMANDS.items()
    ]
    return "\n".join(["| command | does | who |", "| --- | --- | --- |", *rows])


_COMMANDS: dict[str, Command] = {
    "help": Command(_help, Role.MEMBER, "", "lists the commands"),
    "recheck": Command(
        deciding.recheck, Role.WRITER, "", "reviews again; lets a fork's commit be rendered"
    ),
    "diff": Command(inspecting.diff, Role.MEMBER, "[cluster] [object]", "shows the full diff"),
    "render": Command(
        inspecting.render, Role.MEMBER, "CLUSTER OBJECT", "shows the manifest, Secrets masked"
    ),
    "why": Command(
        inspecting.why, Role.MEMBER, "CLUSTER OBJECT", "lists the files and variables that made it"
    ),
    "override": Command(
        deciding.override, Role.MAINTAINER, "REASON", "passes this commit with these errors"
    ),
}
_WHO = {
    Role.MEMBER: "members",
    Role.WRITER: "members with write access",
    Role.MAINTAINER: "maintainers",
}


def answer(desk: Desk) -> None:
    if not (found := _unanswered(desk)):
        return
    inquiry, comment = found
    limit = desk.settings.commands.per_minute
    position = desk.records.count_command(inquiry.user.id, str(comment.id))
    if position > limit + 1:
        log.info("Ignored a command from %s, who is over the limit", inquiry.user.name)
        return
    accepted = False
    try:
        if position > limit:
            raise Declined(f"That is over {limit} in a minute. Wait a minute, then ask again.")
        command = _permitted(inquiry)
        accepted = _react(inquiry, comment, True)
        text = command.run(inquiry)
    except CiBotError as error:
        if isinstance(error, ForgeError | FetchFailed) and not isinstance(error, Refused):
            raise
        if not accepted:
            _react(inquiry, comment, False)
        text = markup.text(str(error)[:4000])
    _reply(inquiry, comment, text)


def give_up(desk: Desk, reason: str) -> None:
    if found := _unanswered(desk):
        _reply(*found, markup.text(f"The command failed. {reason}"))


def _unanswered(desk: Desk) -> tuple[Inquiry, Comment] | None:
    forge, event = desk.forge, desk.task.event
    request = forge.merge_request(event.number)
    comment = forge.comment(request, event.comment)
    if not comment or comment.author.id == forge.me.id:
        return None
    # Others can edit a comment, and its author's rights must not pass to their words.
    if event.fingerprint not in ("", fingerprint(comment.body)):
        return None
    if not (call := parse(comment.body, desk.settings.commands.prefix)):
        return None
    said = [*forge.comments(request), *(forge.inline_comments(request) if comment.thread else ())]
    replies = desk.audience(request).own(said, "reply")
    if any(reply.fields.get("to") == str(comment.id) for reply in replies):
        return None
    return Inquiry(desk, request, comment.author, call), comment


def _permitted(inquiry: Inquiry) -> Command:
    name, role = inquiry.call.name, inquiry.desk.forge.role(inquiry.user)
    if role is Role.STRANGER:
        raise Declined("Only members of this repository can give the bot commands.")
    if not (command := _COMMANDS.get(name)):
        nearest = get_close_matches(name, _COMMANDS, n=1, cutoff=0.5)
        hint = f"Did you mean {inquiry.spelled(nearest[0])}? " if nearest else ""
        raise Declined(
            f"There is no command {code(name)}. {hint}{inquiry.spelled('help')} lists them all."
        )
    if role < command.role:
        raise Declined(f"Only {_WHO[command.role]} can use {inquiry.spelled(name)}.")
    if not inquiry.request.is_open and name != "help":
        raise Declined("This change is no longer open.")
    return command


def _react(inquiry: Inquiry, comment: Comment, accepted: bool) -> bool:
    with suppress(Refused):  # as GitLab does with a repeat
        inquiry.desk.forge.react(inquiry.request, comment, accepted)
    return accepted


def _reply(inquiry: Inquiry, comment: Comment, text: str) -> None:
    body = inquiry.audience.mark("reply", text, to=str(comment.id))
    inquiry.desk.forge.reply(inquiry.request, comment, body)
    log.info("Answered %s from %s", code(inquiry.call.name), inquiry.user.name)
