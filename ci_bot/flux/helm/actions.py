"""Finds the actions of a Go template, to change words in them and leave all else alone."""

import re
from collections.abc import Callable, Mapping

from ci_bot.core.git.tree import Tree, decode
from ci_bot.core.memo import memoized

_QUOTED = r""""(?:\\.|[^"\\\n])*+"|`[^`]*+`|'(?:\\.|[^'\\\n])*+'|/\*.*?\*/"""
_PIECES = re.compile(f"({_QUOTED})", re.S)


def split_actions(text: str, left: str = "{{", right: str = "}}") -> list[str]:
    """Plain text and the insides of actions, in turn. An action that never ends stays text."""
    inside = re.compile(rf"(?:{_QUOTED}|(?!{re.escape(right)}).)*+", re.S)
    pieces, position = [], 0
    while (start := text.find(left, position)) >= 0:
        action = inside.match(text, start + len(left))
        if not action or action.end() == len(text):
            break
        pieces += [text[position:start], action[0]]
        position = action.end() + len(right)
    return [*pieces, text[position:]]


def outside_quotes(action: str, change: Callable[[str], str]) -> str:
    pieces = _PIECES.split(action)
    return "".join(piece if number % 2 else change(piece) for number, piece in enumerate(pieces))


@memoized
def in_actions(text: str, pattern: re.Pattern[str], replacement: str) -> str:
    """A template with a replacement made in its code. Its lines keep their numbers."""
    pieces = split_actions(text)
    for number in range(1, len(pieces), 2):
        changed = outside_quotes(pieces[number], lambda code: pattern.sub(replacement, code))
        pieces[number] = f"{{{{{changed}}}}}"
    return "".join(pieces)


def without_quotes(action: str) -> str:
    return _PIECES.sub(" ", action)


@memoized
def templates_of(chart: Tree) -> Mapping[str, str]:
    """The text of each template, the subcharts' included."""
    paths = [path for path in chart.files if "/templates/" in f"/{path}"]
    chart.blobs.load(chart.files[path] for path in paths)
    return {path: _text(chart.read(path)) for path in paths}


# The runs of a chart, and its two versions, share most of their templates.
_text = memoized(decode)
