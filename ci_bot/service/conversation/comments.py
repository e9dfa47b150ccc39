"""The bot's comments: the hidden first line by which it knows them, and the one summary."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal
from urllib.parse import parse_qsl, urlencode

from ci_bot.core.config.service import Settings
from ci_bot.core.findings import Location
from ci_bot.core.report import Report, Revisions
from ci_bot.core.text import code
from ci_bot.forges.protocol import Comment, Forge, MergeRequest, User
from ci_bot.report import markdown, markup
from ci_bot.report.html import Origin

Purpose = Literal["summary", "thread", "reply", "commit"]
# More than any marker takes.
MARKER_ROOM = 2000

_MARKER = re.compile(r"<!-- ci-bot:v\d+ (?P<purpose>\w+) (?P<fields>\S*) -->")
# Together far below every forge's limit.
_MOST_MESSAGES, _LONGEST_MESSAGE = 10, 2000


@dataclass(frozen=True)
class Marked:
    comment: Comment
    fields: dict[str, str]

    @property
    def text(self) -> str:
        return self.comment.body.partition("-->")[2].strip("\r\n")


def mark(purpose: Purpose, text: str, *, name: str, **fields: str) -> str:
    """`name` is the status's, which tells apart two bots that share an account."""
    return f"<!-- ci-bot:v1 {purpose} {urlencode({'name': name, **fields})} -->\n\n{text}"


def find_marked(
    comments: Iterable[Comment], purpose: Purpose, name: str, me: User
) -> Iterator[Marked]:
    """Anyone can paste a marker, so the author counts too."""
    for comment in comments:
        if comment.author.id == me.id and (marker := _MARKER.match(comment.body)):
            fields = dict(parse_qsl(marker["fields"]))
            if marker["purpose"] == purpose and fields.get("name") == name:
                yield Marked(comment, fields)


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Conversation:
    settings: Settings
    forge: Forge
    request: MergeRequest
    # Empty in a CI job, where nothing listens for commands.
    prefix: str = ""

    @property
    def room(self) -> int:
        """The bytes that a comment's text may take."""
        return self.forge.comment_limit - MARKER_ROOM

    def mark(self, purpose: Purpose, text: str, **fields: str) -> str:
        return mark(purpose, text, name=self.settings.status_name, **fields)

    def own(self, comments: Iterable[Comment], purpose: Purpose) -> list[Marked]:
        return list(find_marked(comments, purpose, self.settings.status_name, self.forge.me))

    def origin(self, repository: str) -> Origin:
        home, (sign, route), number = (
            self.request.home,
            self.forge.request_form,
            self.request.number,
        )
        return Origin(
            repository, home, self.forge.line_url, f"{sign}{number}", f"{home}/{route}/{number}"
        )

    def link(self, revisions: Revisions, location: Location) -> str:
        commit = revisions.base if location.side == "base" else self.request.head
        return self.forge.line_url(self.request.home, commit, location.file, location.line)


def show_report(
    conversation: Conversation, report: Report, notes: Sequence[str] = (), report_url: str = ""
) -> str:
    """Returns the comment's address, or nothing if no comment is due."""
    render = partial(
        markdown.render,
        limit=conversation.room,
        report_url=report_url or None,
        command=conversation.prefix or None,
        notes=notes,
    )
    # The same result, reached later or on a newer target, is not worth an edit.
    timeless = replace(report, seconds=0, revisions=replace(report.revisions, base="0" * 40))
    return _show(
        conversation,
        render(report, link=partial(conversation.link, report.revisions)),
        digest(render(timeless)),
        is_due=bool(report.findings or report.changes or notes),
    )


def show_problem(
    conversation: Conversation, title: str, messages: Sequence[str], blocks: bool = True
) -> str:
    """In place of a report, which would otherwise stay up for a commit that it is not about."""
    text = _without_a_report(conversation, f"❌ {title}" if blocks else title, messages)
    return _show(conversation, text, digest(text), is_due=True)


def withdraw(conversation: Conversation, title: str, message: str) -> None:
    """Replaces the summary of an earlier commit, if there is one."""
    text = _without_a_report(conversation, title, [message])
    _show(conversation, text, digest(text), is_due=False)


def _without_a_report(conversation: Conversation, title: str, messages: Sequence[str]) -> str:
    footer = [conversation.request.head[:7]]
    if conversation.prefix:
        footer.append(f"{conversation.prefix} help")
    paragraphs = [
        f"**{markup.text(title)}**",
        *(markup.text(message[:_LONGEST_MESSAGE]) for message in messages[:_MOST_MESSAGES]),
        f"<sub>{' · '.join(markup.text(code(part)) for part in footer)}</sub>",
    ]
    return "\n\n".join(paragraphs)


def _show(conversation: Conversation, text: str, content: str, is_due: bool) -> str:
    forge, request = conversation.forge, conversation.request
    body = conversation.mark("summary", text, digest=content)
    if not (existing := conversation.own(forge.comments(request), "summary")):
        return forge.add_comment(request, body).url if is_due else ""
    if existing[0].fields.get("digest") != content:
        forge.edit(request, existing[0].comment, body)
    return existing[0].comment.url
