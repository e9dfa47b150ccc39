"""Finds the command in a comment."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from markdown_it import MarkdownIt

# Blocks as a forge shows them. Inside a line only code matters; the rest stays as it was typed.
_MARKDOWN = MarkdownIt("commonmark").disable(
    ["emphasis", "link", "image", "autolink", "html_inline", "entity", "escape", "lheading"]
)


class Call(NamedTuple):
    name: str
    rest: str

    @property
    def arguments(self) -> list[str]:
        return [word for part in self.rest.split() if (word := part.strip("`\"'"))]


class Subject(NamedTuple):
    """What a command is about."""

    words: Sequence[str]
    # Those after "on", where `*` stands for all.
    clusters: Sequence[str] = ()
    but: Sequence[str] = ()


def subject(arguments: list[str]) -> Subject:
    """In the summary's words: "… on `dev` and `prod`", "… on all clusters but `dev`"."""
    if "on" not in arguments[:-1]:
        return Subject(arguments)
    at = arguments.index("on")
    own = takewhile(lambda word: word not in ("→", "·"), arguments[at + 1 :])
    phrase = [name for word in own if (name := word.strip("`(),.:")) not in ("", "and")]
    match phrase:
        case ["all", *_] if "but" in phrase:
            return Subject(arguments[:at], ["*"], phrase[phrase.index("but") + 1 :])
        case ["all", *_] | [_, "clusters", *_] | [*_, _, "more"]:
            return Subject(arguments[:at], ["*"])
        case ["cluster", name]:
            return Subject(arguments[:at], [name])
    return Subject(arguments[:at], phrase)


def parse(text: str, prefix: str) -> Call | None:
    """The first line that starts with the prefix, outside quotes, lists, code and HTML."""
    for line in _plain_lines(text):
        match line.split(None, 2):
            case [first, *words] if first.lower() == prefix.lower():
                return Call(words[0].lower() if words else "help", "".join(words[1:]).strip())
    return None


def _plain_lines(text: str) -> Iterator[str]:
    for block in _MARKDOWN.parse(_without_fenced_quotes(text)):
        if block.type == "paragraph_open":
            is_plain = block.level == 0
        elif block.type != "inline":
            is_plain = False
        elif is_plain:
            pieces = (
                "\n" if part.type.endswith("break") else part.markup + part.content + part.markup
                for part in block.children or ()
            )
            yield from "".join(pieces).split("\n")


def _without_fenced_quotes(text: str) -> str:
    """GitLab quotes everything between two lines of `>>>`."""
    kept, is_quoted = [], False
    for line in text.replace("\r\n", "\n").split("\n"):
        is_quoted ^= line.strip() == ">>>"
        kept.append("" if is_quoted else line)
    return "\n".join(kept)
