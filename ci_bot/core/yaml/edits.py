"""Small edits to a YAML file, and its comments and anchors.

ruamel.yaml finds the place, and the edit is spliced into the line: writing a file out again would
reformat it. Each edit gives None unless the line holds what it expects.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ci_bot.core.findings import Fix, Location
from ci_bot.core.git.tree import Tree


class _Scalar(NamedTuple):
    """The part of a scalar that is on one line, with its quotes."""

    start: int
    end: int
    value: str
    is_key: bool


def source_line(tree: Tree, at: Location | None) -> str | None:
    if at is None or at.file not in tree.files:
        return None
    lines = tree.text(at.file).split("\n")
    return lines[at.line - 1].removesuffix("\r") if at.line <= len(lines) else None


def set_value(tree: Tree, at: Location | None, old: str, new: str) -> Fix | None:
    """Keeps the quotes. If no value is `old`, edits the first that has it as a part."""
    return _splice(tree, at, lambda s: not s.is_key and s.value == old, old, new) or _splice(
        tree, at, lambda s: old in s.value, old, new
    )


def rewrite_value(
    tree: Tree, at: Location | None, is_old: Callable[[str], bool], new: str
) -> Fix | None:
    """Replaces the quotes too. `{}` in `new` stands for the old text."""
    return _splice(tree, at, lambda s: not s.is_key and is_old(s.value), None, new)


def rename_key(tree: Tree, at: Location | None, old: str, new: str) -> Fix | None:
    return _splice(tree, at, lambda s: s.is_key and s.value == old, old, new)


def edit_comment(tree: Tree, at: Location, old: str, new: str) -> Fix | None:
    line, comment = source_line(tree, at) or "", comments(tree.text(at.file)).get(at.line, "")
    edited = line.removesuffix(comment) + comment.replace(old, new, 1)
    return Fix(at.file, at.line, at.line, edited) if old in comment else None


def start_document(tree: Tree, at: Location | None) -> Fix | None:
    line = source_line(tree, at) or ""
    return Fix(at.file, at.line, at.line, f"---\n{line}") if at and line[:1].isalpha() else None


def append_item(tree: Tree, file: str, field: str, path: str, key: str = "") -> Fix | None:
    """Adds a path to a top-level list, in the style of its last item, and under `key` if given."""
    from ruamel.yaml import YAML, error

    try:
        root = YAML().compose(tree.text(file))
    except error.YAMLError:
        return None
    lists = (
        [value for name, value in root.value if name.value == field]
        if root and root.id == "mapping"
        else []
    )
    if not lists or lists[-1].id != "sequence":
        return None
    items, end = lists[-1].value, lists[-1].end_mark
    if lists[-1].flow_style:
        number = (items[-1].end_mark if items else end).line + 1
        column = items[-1].end_mark.column if items else end.column - 1
        line = source_line(tree, Location(file, number)) or ""
        item = (", " if items else "") + (f"{{{key}: {path}}}" if key else path)
        return Fix(file, number, number, line[:column] + item + line[column:])
    last = items[-1]
    pairs = last.value if last.id == "mapping" else [(None, last)]
    if len(pairs) > 1 or (pairs[0][0].value if pairs[0][0] else "") != key:
        return None
    number, value = last.start_mark.line + 1, pairs[0][1]
    line = source_line(tree, Location(file, number)) or ""
    dot = "./" if str(value.value).startswith("./") and not path.startswith("../") else ""
    lead = line[: last.start_mark.column] + (f"{key}: " if key else "")
    return Fix(file, number, number, f"{line}\n{lead}{dot}{path}")


def comments(text: str) -> dict[int, str]:
    """By line. A `#` inside a scalar starts none."""
    lines = text.split("\n")
    bare = [list(each) for each in lines]
    for token in (each for each in _tokens(text) if each.id == "<scalar>"):
        for number, start, end in _spans(token, lines):
            bare[number][start:end] = "x" * (end - start)
    found = ((n, re.search(r"(?<!\S)#", "".join(each))) for n, each in enumerate(bare))
    return {n + 1: lines[n][mark.start() :].removesuffix("\r") for n, mark in found if mark}


def has_anchor(tree: Tree, at: Location) -> bool:
    line = source_line(tree, at) or ""
    return "&" in line and any(each.id == "<anchor>" for each in _tokens(line))


def applied(content: bytes, fix: Fix) -> bytes:
    """The file after a fix, with its line endings and byte order mark kept."""
    lines = content.split(b"\n")
    ending = b"\r" if lines[fix.line - 1].endswith(b"\r") else b""
    mark = b"\xef\xbb\xbf" if fix.line == 1 and content.startswith(b"\xef\xbb\xbf") else b""
    new = [line.encode() + ending for line in fix.text.split("\n")]
    lines[fix.line - 1 : fix.last_line] = [mark + new[0], *new[1:]]
    return b"\n".join(lines)


def _splice(
    tree: Tree, at: Location | None, wanted: Callable[[_Scalar], bool], old: str | None, new: str
) -> Fix | None:
    line = source_line(tree, at)
    if not at or at.side != "head" or line is None or old == "":
        return None
    lines = tree.text(at.file).split("\n")
    # Scanning is slow, so it starts with the line's own document.
    first = max((n for n in range(at.line) if lines[n].startswith("---")), default=0)
    for start, end, value, _ in filter(wanted, _scalars(lines[first:], at.line - 1 - first)):
        written = line[start:end]
        edited = new.replace("{}", value) if old is None else written.replace(old, new, 1)
        if edited != written:
            return Fix(at.file, at.line, at.line, line[:start] + edited + line[end:])
    return None


def _scalars(lines: list[str], number: int) -> Iterator[_Scalar]:
    """Those on one line. A block may be YAML itself, as a patch is, or any other text."""
    is_key = False
    for token in _tokens("\n".join(lines)):
        if token.start_mark.line > number:
            return
        spans = _spans(token, lines) if token.id == "<scalar>" else ()
        for _, start, end in (each for each in spans if each[0] == number):
            first = token.start_mark.line + 1
            if token.style in ("|", ">") and number >= first:
                yield from _scalars(lines[first : token.end_mark.line + 1], number - first)
            is_whole = token.start_mark.line == token.end_mark.line
            yield _Scalar(start, end, token.value if is_whole else lines[number][start:end], is_key)
        is_key = token.id == "?" or (is_key and token.id in ("<anchor>", "<tag>"))


def _spans(token: Any, lines: list[str]) -> Iterator[tuple[int, int, int]]:
    first, last = token.start_mark, token.end_mark
    for number in range(first.line, min(last.line + 1, len(lines))):
        end = last.column if number == last.line else len(lines[number].removesuffix("\r"))
        yield number, first.column if number == first.line else 0, end


def _tokens(text: str) -> Iterator[Any]:
    """Up to any error."""
    from ruamel.yaml import YAML, error  # slow to import

    with suppress(error.YAMLError):
        # It refuses a tab after a colon, which Go's parser takes.
        yield from YAML(typ="safe", pure=True).scan(text.replace(":\t", ": "))
