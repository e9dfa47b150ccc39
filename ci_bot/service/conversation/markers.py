"""The hidden first line by which the bot knows its comments."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal
from urllib.parse import parse_qsl, urlencode

from ci_bot.forges.model import Comment, User

Purpose = Literal["summary", "thread", "reply", "commit"]
# More than any marker takes.
ROOM = 2000

_MARKER = re.compile(r"<!-- ci-bot:v\d+ (?P<purpose>\w+) (?P<fields>\S*) -->")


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


def find(comments: Iterable[Comment], purpose: Purpose, name: str, me: User) -> Iterator[Marked]:
    """Anyone can paste a marker, so the author counts too."""
    for comment in comments:
        if comment.author.id == me.id and (marker := _MARKER.match(comment.body)):
            fields = dict(parse_qsl(marker["fields"]))
            if marker["purpose"] == purpose and fields.get("name") == name:
                yield Marked(comment, fields)


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
