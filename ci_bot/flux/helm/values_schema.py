"""The keys that a chart's values.schema.json names."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ci_bot.core.objects import FieldPath, Json, list_at, map_at, text_at, value_at


def schema_in(text: str) -> Json:
    """helm itself reports one that it cannot read."""
    with suppress(ValueError, RecursionError):
        return map_at(json.loads(text))
    return {}


def names_under(schema: Json, path: FieldPath) -> set[str]:
    parts = _with_alternatives(schema, [schema])
    for step in path:
        parts = _with_alternatives(schema, [inner for p in parts for inner in _below(p, step)])
    return {name for part in parts for name in map_at(part, "properties")}


def _below(part: Json, step: str | int) -> Iterator[Any]:
    if isinstance(step, int):
        yield part.get("items")
    elif step in map_at(part, "properties"):
        yield part["properties"][step]
    else:
        yield part.get("additionalProperties")
        yield from map_at(part, "patternProperties").values()


def _with_alternatives(root: Json, waiting: list[Any]) -> list[Json]:
    """These parts, and all that they refer to or choose from. References may run in a circle."""
    found: dict[int, Json] = {}
    while waiting:
        part = waiting.pop()
        if not isinstance(part, dict) or id(part) in found:
            continue
        found[id(part)] = part
        waiting += [each for key in ("allOf", "anyOf", "oneOf") for each in list_at(part, key)]
        waiting += [part.get("then"), part.get("else")]
        if (reference := text_at(part, "$ref")).startswith("#"):
            waiting.append(value_at(root, *reference.split("/")[1:]))
    return list(found.values())
