"""Reads YAML into nodes that know their lines, keeping what a parser would drop or refuse."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from yaml import AliasEvent, CollectionEndEvent, DocumentStartEvent, MappingStartEvent, ScalarEvent

from ci_bot.core.memo import memoized
from ci_bot.core.objects import FieldPath
from ci_bot.core.yaml.parser import (
    MOST_ALIASED_NODES,
    MOST_DEPTH,
    YamlError,
    error_at,
    parsing,
    too_deep,
    too_many_values,
)
from ci_bot.core.yaml.scalars import typed


@dataclass(eq=False, slots=True)
class Node:
    shape: Literal["scalar", "map", "list"]
    line: int
    column: int  # from 0
    last_line: int = 0
    end_column: int = 0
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
            self._entries = self._merged()
        return self._entries

    def _merged(self) -> dict[str, tuple["Node", "Node"]]:
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in self.pairs:
            if key.text == "<<" and not key.style:
                for source in reversed(value.items or [value]):
                    merged |= source.entries()
        return merged | {k.text: (k, v) for k, v in self.pairs if k.text != "<<" or k.style}

    def step(self, step: str | int) -> "tuple[Node, Node] | None":
        """The node that names a child (its key, or the list item itself), and the child."""
        if isinstance(step, str):
            return self.entries().get(step)
        return (self.items[step],) * 2 if 0 <= step < len(self.items) else None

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


@dataclass(frozen=True)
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
    node.last_line, node.end_column = last.end_mark.line + 1, last.end_mark.column
    if event.anchor:
        anchors[event.anchor] = node
    return node
