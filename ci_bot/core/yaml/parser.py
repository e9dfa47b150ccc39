"""Reads YAML into nodes that know their lines, keeping what a parser would drop or refuse.

Underneath is libyaml, of which Go's parser is a port, so that the two fail alike.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import yaml
from yaml import AliasEvent, CollectionEndEvent, DocumentStartEvent, MappingStartEvent, ScalarEvent

from ci_bot.core.memo import memoized
from ci_bot.core.objects import FieldPath
from ci_bot.core.structs import struct
from ci_bot.core.yaml.scalars import typed

# Both are far above what real manifests need, and far below what exhausts a worker.
MOST_DEPTH = 200
MOST_ALIASED_NODES = 1_000_000


class YamlError(Exception):
    def __init__(self, problem: str, line: int, context: str = "", context_line: int = 0) -> None:
        super().__init__(problem)
        self.problem = problem
        self.line = line
        # What was being read, and where that began: "while scanning a quoted scalar".
        self.context = context
        self.context_line = context_line or line


class YamlOverLimit(YamlError):
    """The text may well be valid."""


def too_deep(event: Any) -> YamlOverLimit:
    return YamlOverLimit(f"nested more than {MOST_DEPTH} levels deep", event.start_mark.line + 1)


def too_many_values(event: Any) -> YamlOverLimit:
    problem = f"aliases expand to more than {MOST_ALIASED_NODES:,} values"
    return YamlOverLimit(problem, event.start_mark.line + 1)


def error_at(event: Any, problem: str) -> YamlError:
    return YamlError(problem, event.start_mark.line + 1)


@contextmanager
def parsing(text: str | bytes) -> Iterator[Any]:
    """A source of events, whose failures become `YamlError`."""
    content = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    try:
        parser = yaml.CBaseLoader(content)
        parser.get_event()  # the start of the stream
        yield parser
    except yaml.MarkedYAMLError as error:
        # The parser adds a last line end, and takes a lone CR for one too.
        last = content.count(b"\n") + 1
        line = min(error.problem_mark.line + 1, last) if error.problem_mark else 1
        began = min(error.context_mark.line + 1, last) if error.context_mark else 0
        raise YamlError(error.problem or "invalid YAML", line, error.context or "", began) from None
    except yaml.reader.ReaderError as error:
        raise YamlError(error.reason, content[: error.position].count(b"\n") + 1) from None


class SyntaxCause(NamedTuple):
    line: int
    problem: str
    remedy: str


_CONFLICT_MARKER = re.compile(r"(<{7}|>{7}) ")
_ODD_SPACE = "[\u00a0\u2002-\u200b\u202f\u3000]"
# Each with the number of lines by which it may come before the parser's complaint.
_SIGNS = (
    (r" *\t", 0, "found a tab character in the indentation", "Indent with spaces."),
    (r"```", 0, "it holds a Markdown code fence", "Remove the lines with the fences."),
    (
        rf" *(?:- +)?(?:-|[\w./-]+:)?{_ODD_SPACE}",
        1,
        "found a no-break space or the like, as in text from a web page",
        "Type the spaces of this line again.",
    ),
)


def explained(content: bytes, error: YamlError) -> SyntaxCause:
    found = likely_cause(content.decode("utf-8-sig", errors="replace"), error, error.line)
    return found or SyntaxCause(error.line, error.problem, "Correct it.")


def likely_cause(text: str, error: YamlError, line: int) -> SyntaxCause | None:
    """The likely cause of an error that is blamed on `line`."""
    lines = text.split("\n")
    for number, written in enumerate(lines, start=1):
        if _CONFLICT_MARKER.match(written):
            return SyntaxCause(
                number, "it holds the markers of a merge conflict", "Finish the merge."
            )
    line = min(line, len(lines))
    if re.search("UTF-8|Unicode", error.problem) and not error.context:
        return SyntaxCause(line, "it holds a character that is not UTF-8", "Save it as UTF-8.")
    for sign, reach, problem, remedy in _SIGNS:
        for number in range(max(line - reach, 1), line + 1):
            if re.match(sign, lines[number - 1]):
                return SyntaxCause(number, problem, remedy)
    return None


@dataclass(eq=False, slots=True)
class Node:
    shape: Literal["scalar", "map", "list"]
    line: int
    column: int  # from 0
    last_line: int = 0
    text: str = ""
    style: str = ""  # of a scalar: "", a quote, "|" or ">"
    tag: str = ""
    pairs: list[tuple["Node", "Node"]] = field(default_factory=list)
    items: list["Node"] = field(default_factory=list)
    size: int = 1  # with aliases expanded
    height: int = 0  # likewise
    _entries: dict[str, tuple["Node", "Node"]] | None = None

    @property
    def is_block(self) -> bool:
        return self.style in ("|", ">")

    @property
    def is_null(self) -> bool:
        return self.shape == "scalar" and not self.style and typed(self.text) is None

    def entries(self) -> dict[str, tuple["Node", "Node"]]:
        """Key and value nodes by key, with `<<` merged in. Of two equal keys, the last."""
        if self._entries is None:
            merged: dict[str, tuple[Node, Node]] = {}
            for key, value in self.pairs:
                if key.text == "<<" and not key.style:
                    for source in reversed(value.items or [value]):
                        merged |= source.entries()
            own = {k.text: (k, v) for k, v in self.pairs if k.text != "<<" or k.style}
            self._entries = merged | own
        return self._entries

    def step(self, step: str | int) -> "tuple[Node, Node] | None":
        """The node that names a child (its key, or the list item itself), and the child."""
        if isinstance(step, str):
            return self.entries().get(step)
        return (self.items[step], self.items[step]) if 0 <= step < len(self.items) else None

    def at(self, *path: str | int) -> "Node | None":
        node = self
        for step in path:
            if not (found := node.step(step)):
                return None
            node = found[1]
        return node

    def text_at(self, *path: str | int) -> str:
        node = self.at(*path)
        return node.text if node else ""

    def items_at(self, *path: str | int) -> list["Node"]:
        node = self.at(*path)
        return node.items if node else []

    def line_of(self, *path: str | int) -> int:
        """The line of a field, or of the nearest of its parents that is there."""
        node, line = self, self.line
        for step in path:
            if not (found := node.step(step)):
                break
            line, node = found[0].line, found[1]
        return line

    def walk(self, path: FieldPath = ()) -> Iterator[tuple[FieldPath, "Node"]]:
        yield path, self
        for key, value in self.pairs:
            yield from value.walk((*path, key.text))
        for index, item in enumerate(self.items):
            yield from item.walk((*path, index))

    def value(self) -> Any:
        if self.shape == "map":
            return {name: value.value() for name, (_, value) in self.entries().items()}
        if self.shape == "list":
            return [item.value() for item in self.items]
        return self.text if self.style or self.tag.endswith(":str") else typed(self.text)


@struct
class Parsed:
    # Those before any error. Empty documents are left out.
    documents: tuple[Node, ...]
    error: YamlError | None


@memoized
def parse(text: str | bytes) -> Parsed:
    documents = []
    try:
        with parsing(text) as parser:
            while isinstance(parser.get_event(), DocumentStartEvent):
                node = _node(parser, parser.get_event(), {}, 0)
                if not node.is_null:
                    documents.append(node)
                parser.get_event()
    except YamlError as error:
        return Parsed(tuple(documents), error)
    return Parsed(tuple(documents), None)


def _node(parser: Any, event: Any, anchors: dict[str, Node], depth: int) -> Node:
    if isinstance(event, AliasEvent):
        if event.anchor not in anchors:
            raise error_at(event, "found an alias whose anchor is not defined")
        if depth + anchors[event.anchor].height > MOST_DEPTH:
            raise too_deep(event)
        return anchors[event.anchor]
    if depth > MOST_DEPTH:
        raise too_deep(event)
    node = Node("scalar", event.start_mark.line + 1, event.start_mark.column, tag=event.tag or "")
    last: Any = event
    if isinstance(event, ScalarEvent):
        node.text, node.style = event.value, event.style or ""
    else:
        children = []
        while not isinstance(last := parser.get_event(), CollectionEndEvent):
            children.append(_node(parser, last, anchors, depth + 1))
        node.size += sum(child.size for child in children)
        node.height = max((child.height + 1 for child in children), default=0)
        if isinstance(event, MappingStartEvent):
            node.shape, node.pairs = "map", list(zip(children[::2], children[1::2], strict=True))
        else:
            node.shape, node.items = "list", children
    if node.size > MOST_ALIASED_NODES:
        raise too_many_values(event)
    node.last_line = last.end_mark.line + 1
    if event.anchor:
        anchors[event.anchor] = node
    return node
