"""Reads YAML into the JSON values that Flux gets from it."""

import base64
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from ci_bot.core.yaml.parser import (
    MOST_ALIASED_NODES,
    MOST_DEPTH,
    YamlError,
    error_at,
    parsing,
    too_deep,
    too_many_values,
)
from ci_bot.core.yaml.scalars import Scalar, as_text, through_json, typed

_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {
    f"{_TAG}int": (int,),
    f"{_TAG}float": (int, float),
    f"{_TAG}bool": (bool,),
    f"{_TAG}null": (type(None),),
}


def load(text: str | bytes, *, rounded: bool = False, raw_numbers: bool = False) -> Any:
    """The first document. Of two equal keys the last wins. Raises `YamlError`.

    `rounded` loses integers above 2^53, as Flux does after substitution. `raw_numbers` keeps
    `1.0` a float, for a caller that turns it into text.
    """
    with parsing(text) as parser:
        if not isinstance(parser.get_event(), yaml.DocumentStartEvent):
            return None
        return _ValueReader(parser, rounded, raw_numbers).value(parser.get_event(), 0)


def load_all(text: str | bytes) -> Iterator[Any]:
    with parsing(text) as parser:
        while isinstance(parser.get_event(), yaml.DocumentStartEvent):
            yield _ValueReader(parser, False, False).value(parser.get_event(), 0)
            parser.get_event()


def load_maps(text: str | bytes) -> list[dict[str, Any]]:
    """The documents that are maps, up to any error: for looking into files that may be broken."""
    maps = []
    with suppress(YamlError):
        for document in load_all(text):
            if isinstance(document, dict):
                maps.append(document)
    return maps


class _ValueReader:
    def __init__(self, parser: Any, rounded: bool, raw_numbers: bool) -> None:
        self._next = parser.get_event
        self._rounded = rounded
        self._raw_numbers = raw_numbers
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._heights: dict[int, int] = {}
        self._nodes = 0

    def value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._aliased(event, depth)
        first = self._nodes
        self._nodes += 1
        value: Any
        if kind is yaml.ScalarEvent:
            value = _scalar(event)
            if type(value) is not str:
                value = self._for_json(value, event)
        elif depth > MOST_DEPTH:
            raise too_deep(event)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next()) is not yaml.SequenceEndEvent:
                value.append(self.value(item, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._nodes - first
        return value

    def _for_json(self, value: Scalar, event: Any) -> Scalar:
        if isinstance(value, float) and not math.isfinite(value):
            raise error_at(event, "infinity and NaN have no JSON form")
        return value if self._raw_numbers else through_json(value, rounded=self._rounded)

    def _aliased(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise error_at(event, "found an alias whose anchor is not defined")
        value, size = self._anchors[event.anchor]
        self._nodes += size
        if self._nodes > MOST_ALIASED_NODES:
            raise too_many_values(event)
        if depth + self._height(value) > MOST_DEPTH:
            raise too_deep(event)
        return value

    def _height(self, value: Any) -> int:
        if not isinstance(value, dict | list):
            return 0
        if id(value) not in self._heights:
            children = value.values() if isinstance(value, dict) else value
            self._heights[id(value)] = 1 + max(map(self._height, children), default=0)
        return self._heights[id(value)]

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            plain = type(event) is yaml.ScalarEvent and not event.anchor
            key = _scalar(event) if plain else self.value(event, depth)
            value = self.value(self._next(), depth)
            if key == "<<" and plain and not event.style:
                for merged in reversed(value if isinstance(value, list) else [value]):
                    if not isinstance(merged, dict):
                        raise error_at(event, "a merge key needs a map or a list of maps")
                    mapping.update(merged)
            elif isinstance(key, str):
                mapping[key] = value
            elif isinstance(key, int | float):
                mapping[as_text(key)] = value
            else:
                raise error_at(event, "a key is empty, or is a map or a list")
        return mapping


def _scalar(event: Any) -> Scalar:
    text: str = event.value
    if event.tag is None:
        return text if event.style else typed(text)
    if event.tag == f"{_TAG}binary":
        try:
            return base64.b64decode("".join(text.split()), validate=True).decode(errors="replace")
        except ValueError:
            raise error_at(event, "a !!binary value is not base64") from None
    if event.tag not in _TAGGED_TYPES:
        return text
    if type(value := typed(text)) not in _TAGGED_TYPES[event.tag]:
        raise error_at(event, "a value does not fit its tag")
    return value
