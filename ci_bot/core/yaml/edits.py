"""Small edits to a YAML file, and its comments and anchors.

ruamel.yaml finds the place, and the edit is spliced into the line: writing a file out again would
reformat it. Each edit gives None unless the line holds what it expects.
"""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ci_bot.core.findings import Fix, Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.memo import memoized

# ruamel.yaml refuses a tab after a colon, before a comment or at a line's end. Go takes them.
_SEPARATING_BLANKS = re.compile(r"(?<=:)[ \t]+|(?<=\S)[ \t]+(?=#|\r?$)", re.M)
_SEPARATOR = re.compile(r"---(\s|$)")
_BLOCK_STYLES = ("|", ">")


class _Scalar(NamedTuple):
    """The part of a scalar that is on one line, with its quotes."""

    start: int
    end: int
    value: str
    is_key: bool


def source_line(tree: Tree, at: Location | None) -> str | None:
    if at is None or at.file not in tree.files:
        return None
    lines = tree.lines(at.file)
    return lines[at.line - 1].removesuffix("\r") if at.line <= len(lines) else None


def set_value(tree: Tree, at: Location | None, old: str, new: str) -> Fix | None:
    """Keeps the quotes. If no value is `old`, edits the first value, or else key, that holds it."""
    return (
        _splice(tree, at, lambda s: not s.is_key and s.value == old, old, new)
        or _splice(tree, at, lambda s: not s.is_key and old in s.value, old, new)
        or _splice(tree, at, lambda s: old in s.value, old, new)
    )


def rewrite_value(
    tree: Tree, at: Location | None, is_old: Callable[[str], bool], new: str
) -> Fix | None:
    """Replaces the quotes too. `{}` in `new` stands for the old text."""
    return _splice(tree, at, lambda s: not s.is_key and is_old(s.value), None, new)


def rename_key(tree: Tree, at: Location | None, old: str, new: str) -> Fix | None:
    return _splice(tree, at, lambda s: s.is_key and s.value == old, old, new)


def edit_comment(tree: Tree, at: Location, old: str, new: str) -> Fix | None:
    if not (line := _editable_line(tree, at)):
        return None
    comment = comments(tree.text(at.file)).get(at.line, "")
    edited = line.removesuffix(comment) + comment.replace(old, new, 1)
    return Fix(at.file, at.line, at.line, edited) if old in comment else None


def start_document(tree: Tree, at: Location | None) -> Fix | None:
    line = _editable_line(tree, at)
    return Fix(at.file, at.line, at.line, f"---\n{line}") if at and line[:1].isalpha() else None


def trim_lines(tree: Tree, first: Location, last: Location) -> Fix | None:
    """Takes the spaces off the ends of these lines, and of those between them."""
    if not (_editable_line(tree, first) and _editable_line(tree, last)):
        return None
    lines = tree.text(first.file).split("\n")[first.line - 1 : last.line]
    text = "\n".join(line.removesuffix("\r").rstrip(" ") for line in lines)
    is_utf8 = "\N{REPLACEMENT CHARACTER}" not in text
    return Fix(first.file, first.line, last.line, text) if is_utf8 else None


def append_item(tree: Tree, file: str, field: str, path: str, key: str = "") -> Fix | None:
    """Adds a path to a top-level list, in the style of its last item, and under `key` if given."""
    if not (sequence := _top_level_list(tree.text(file), field)):
        return None
    last = sequence.value[-1] if sequence.value else None
    if last and last.start_mark.index < sequence.start_mark.index:
        return None  # an alias, which has the place of its anchor
    if sequence.flow_style:
        number = (last or sequence).end_mark.line + 1
        column = last.end_mark.column if last else sequence.end_mark.column - 1
        line = _editable_line(tree, Location(file, number))
        item = (", " if last else "") + (f"{{{key}: {path}}}" if key else path)
        return Fix(file, number, number, line[:column] + item + line[column:]) if line else None
    assert last  # only a flow list can be empty
    pairs = [(k.value, v) for k, v in last.value] if last.id == "mapping" else [("", last)]
    if [name for name, _ in pairs] != [key]:
        return None
    number, value = last.start_mark.line + 1, pairs[0][1]
    line = _editable_line(tree, Location(file, number))
    dash = line[: last.start_mark.column]
    if "-" not in dash or value.end_mark.line != last.start_mark.line:
        return None  # the item takes several lines
    dot = "./" if str(value.value).startswith("./") and not path.startswith("../") else ""
    lead = f"{dash}{key}: " if key else dash
    return Fix(file, number, number, f"{line}\n{lead}{dot}{path}")


def _top_level_list(text: str, field: str) -> Any:
    """Of the first document, which is the one that kustomize reads."""
    from ruamel.yaml import YAML, error

    try:
        root = next(YAML().compose_all(_without_tabs(text)), None)
    except error.YAMLError:
        return None
    if not root or root.id != "mapping":
        return None
    found = [value for name, value in root.value if name.value == field]
    return found[-1] if found and found[-1].id == "sequence" else None


def comments(text: str) -> dict[int, str]:
    """By line. A `#` inside a scalar starts none."""
    lines = text.split("\n")
    bare = [list(each) for each in lines]
    for token in _tokens(text):
        for number, start, end in _spans(token, lines):
            is_header = token.style in _BLOCK_STYLES and number == token.start_mark.line
            if not is_header:
                bare[number][start:end] = "x" * (end - start)
    found = ((n, re.search(r"(?<!\S)#", "".join(each))) for n, each in enumerate(bare))
    return {n + 1: lines[n][mark.start() :].removesuffix("\r") for n, mark in found if mark}


def has_anchor(tree: Tree, at: Location) -> bool:
    line = source_line(tree, at) or ""
    return "&" in line and any(each.id == "<anchor>" for each in _tokens(line))


def escape_variable(tree: Tree, at: Location | None, expression: str) -> Fix | None:
    """One more `$` is safe in any scalar, so a large file need not be parsed for it."""
    line = _editable_line(tree, at)
    escaped = re.sub(rf"(?<!\$){re.escape(expression)}", lambda found: f"${found[0]}", line)
    return Fix(at.file, at.line, at.line, escaped) if at and escaped != line else None


def applied(content: bytes, fix: Fix) -> bytes:
    """The file after a fix, with its line endings and byte order mark kept."""
    lines = content.split(b"\n")
    # A last line without a line end takes after the one before it.
    model = lines[max(min(fix.line, len(lines) - 1) - 1, 0)]
    new = fix.text.encode().replace(b"\n", b"\r\n" if model.endswith(b"\r") else b"\n")
    ending = b"\r" if lines[fix.line - 1].endswith(b"\r") else b""
    mark = BOM_UTF8 if fix.line == 1 and content.startswith(BOM_UTF8) else b""
    lines[fix.line - 1 : fix.last_line] = [mark + new + ending]
    return b"\n".join(lines)


def _editable_line(tree: Tree, at: Location | None) -> str:
    """Empty unless the line is on the head, and is UTF-8, in which a fix is written back."""
    line = source_line(tree, at)
    if not at or not line or at.side != "head" or "\N{REPLACEMENT CHARACTER}" in line:
        return ""
    return "" if tree.read(at.file).startswith((BOM_UTF16_BE, BOM_UTF16_LE)) else line


def _splice(
    tree: Tree, at: Location | None, wanted: Callable[[_Scalar], bool], old: str | None, new: str
) -> Fix | None:
    line = _editable_line(tree, at)
    if not at or not line or old == "":
        return None
    lines = tree.lines(at.file)
    # Scanning is slow, so it gets only the line's own document.
    first = next((n for n in reversed(range(at.line)) if lines[n].startswith("---")), 0)
    stop = next((n for n in range(at.line, len(lines)) if _SEPARATOR.match(lines[n])), None)
    # In a file that is no YAML, such as an env file, the scan may never reach the line.
    scalars = _scalars_once(tuple(lines[first:stop]), at.line - 1 - first) or _scalars([line], 0)
    for start, end, value, _ in filter(wanted, scalars):
        written = line[start:end]
        edited = new.replace("{}", value) if old is None else written.replace(old, new, 1)
        if edited != written:
            return Fix(at.file, at.line, at.line, line[:start] + edited + line[end:])
    return None


@memoized
def _scalars_once(lines: tuple[str, ...], number: int) -> list[_Scalar]:
    """The proof of each fix finds the other faults again."""
    return list(_scalars(list(lines), number))


def _scalars(lines: list[str], number: int) -> Iterator[_Scalar]:
    """Those on one line. A block may be YAML itself, as a patch is, or any other text."""
    is_key = False
    for token in _tokens("\n".join(lines)):
        if token.start_mark.line > number:
            return
        for line, start, end in _spans(token, lines):
            if line != number or not lines[line][start:end].strip():
                continue
            first = token.start_mark.line + 1
            if token.style in _BLOCK_STYLES and number >= first:
                yield from _scalars(lines[first : token.end_mark.line + 1], number - first)
            is_whole = token.start_mark.line == token.end_mark.line
            yield _Scalar(start, end, token.value if is_whole else lines[number][start:end], is_key)
        is_key = token.id == "?" or (is_key and token.id in ("<anchor>", "<tag>"))


def _spans(token: Any, lines: list[str]) -> Iterator[tuple[int, int, int]]:
    """The line, start and end of each part of a scalar. Other tokens have none."""
    if token.id != "<scalar>":
        return
    first, last = token.start_mark, token.end_mark
    for number in range(first.line, min(last.line + 1, len(lines))):
        end = last.column if number == last.line else len(lines[number].removesuffix("\r"))
        yield number, first.column if number == first.line else 0, end


def _tokens(text: str) -> Iterator[Any]:
    """Up to any error."""
    from ruamel.yaml import YAML, error  # slow to import

    with suppress(error.YAMLError):
        yield from YAML(typ="safe", pure=True).scan(_without_tabs(text))


def _without_tabs(text: str) -> str:
    return _SEPARATING_BLANKS.sub(lambda blanks: " " * len(blanks[0]), text)
