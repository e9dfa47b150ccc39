"""Takes a slash command: checks who gave it, runs it, and answers once."""

import logging
from contextlib import suppress
from difflib import get_close_matches

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.mirror import MirrorFetchFailed
from ci_bot.core.text import code
from ci_bot.forges.errors import ForgeError, Refused
from ci_bot.forges.events import fingerprint
from ci_bot.forges.protocol import Comment, Role
from ci_bot.report import markup
from ci_bot.report.wording import clipped
from ci_bot.service.conversation.command_syntax import parse
from ci_bot.service.conversation.commands import COMMANDS, WHO, Command
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.conversation.invocation import Declined, Invocation

log = logging.getLogger(__name__)

_LONGEST_ERROR = 4000
_LONGEST_QUESTION = 200


def answer(job: JobContext) -> None:
    if not (found := _unanswered(job)):
        return
    invocation, comment = found
    limit = job.settings.commands.per_minute
    position = job.records.count_command(invocation.user.id, str(comment.id))
    if position > limit + 1:
        log.info("Ignored a command from %s, who is over the limit", invocation.user.name)
        return
    accepted = False
    try:
        if position > limit:
            raise Declined(f"That is over {limit} in a minute. Wait a minute, then ask again.")
        command = _permitted(invocation)
        _react(invocation, comment, accepted=True)
        accepted = True
        text = command.run(invocation)
    except CiBotError as error:
        if isinstance(error, ForgeError | MirrorFetchFailed) and not isinstance(error, Refused):
            raise
        if not accepted:
            _react(invocation, comment, accepted=False)
        text = markup.text(str(error)[:_LONGEST_ERROR])
    _reply(invocation, comment, text)


def give_up(job: JobContext, reason: str) -> None:
    if found := _unanswered(job):
        _reply(*found, markup.text(f"The command failed. {reason}"))


def _unanswered(job: JobContext) -> tuple[Invocation, Comment] | None:
    forge, event = job.forge, job.task.event
    request = forge.merge_request(event.number)
    comment = forge.comment(request, event.comment)
    if not comment or comment.author.id == forge.me.id:
        return None
    # Others can edit a comment, and its author's rights must not pass to their words.
    if event.fingerprint not in ("", fingerprint(comment.body)):
        return None
    if not (call := parse(comment.body, job.prefix)):
        return None
    said = forge.comments(request)
    if comment.thread:
        said += forge.inline_comments(request)
    replies = job.conversation(request).own(said, "reply")
    if any(reply.fields.get("to") == str(comment.id) for reply in replies):
        return None
    return Invocation(job, request, comment.author, call), comment


def _permitted(invocation: Invocation) -> Command:
    name, role = invocation.call.name, invocation.job.forge.role(invocation.user)
    if role is Role.STRANGER:
        raise Declined("Only members of this repository can give the bot commands.")
    if not (command := COMMANDS.get(name)):
        nearest = get_close_matches(name, COMMANDS, n=1, cutoff=0.5)
        hint = f"Did you mean {invocation.spelled(nearest[0])}? " if nearest else ""
        raise Declined(
            f"There is no command {code(name)}. {hint}{invocation.spelled('help')} lists them all."
        )
    if role < command.role:
        raise Declined(f"Only {WHO[command.role]} can use {invocation.spelled(name)}.")
    if not invocation.request.is_open and name != "help":
        raise Declined("This change is no longer open.")
    return command


def _react(invocation: Invocation, comment: Comment, accepted: bool) -> None:
    with suppress(Refused):  # as GitLab does with a repeat
        invocation.job.forge.react(invocation.request, comment, accepted)


def _quoted(invocation: Invocation, comment: Comment) -> str:
    call, name = invocation.call, invocation.user.name
    asked = f"{call.name} {call.rest}".replace("`", "").strip()
    who = markup.link(name, comment.url) if comment.url else markup.text(code(name))
    return f"> {who}: {markup.text(clipped(invocation.spelled(asked), _LONGEST_QUESTION))}"


def _reply(invocation: Invocation, comment: Comment, text: str) -> None:
    if not (comment.thread and invocation.job.forge.replies_in_place):
        text = f"{_quoted(invocation, comment)}\n\n{text}"
    body = invocation.conversation.mark("reply", text, to=str(comment.id))
    invocation.job.forge.reply(invocation.request, comment, body)
    log.info("Answered %s from %s", code(invocation.call.name), invocation.user.name)
