"""Which fields of an object an expression reads, and so the likeliest line for its verdict."""

import re
from collections.abc import Iterator
from typing import Any

from ci_bot.core.findings import Location
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import FieldPath, Json, by_names, value_at
from ci_bot.rules.api import Manifest, locate


def fields_read(expression: str, data: Json) -> list[FieldPath]:
    """The deepest values that it names, or whose entries it goes through."""
    words = set(re.findall(r"\w+", expression)) | set(
        re.findall(r"""["']([^"']+)["']""", expression)
    )
    ranged = set(re.findall(r"(\w+)\)?\.(?:all|exists|exists_one|map|filter)\(", expression))

    def walk(value: Any, path: FieldPath) -> Iterator[FieldPath]:
        if isinstance(value, list):
            steps: list[str | int] = list(range(len(value)))
        elif isinstance(value, dict):
            steps = [key for key in value if key in words or (path and path[-1] in ranged)]
        else:
            steps = []
        if not steps and path:
            yield path
        for step in steps:
            yield from walk(value[step], (*path, step))

    return list(walk(data, ()))


def changed_fields(expression: str, manifest: Manifest, before: Manifest | None) -> list[FieldPath]:
    def seen(data: Json, path: FieldPath) -> object:
        value = value_at(data, *path)
        return by_names(data, path), None if isinstance(value, dict) else value

    old = [seen(before.data, p) for p in fields_read(expression, before.data)] if before else []
    return [p for p in fields_read(expression, manifest.data) if seen(manifest.data, p) not in old]


def reads_unknown(expression: str, manifest: Manifest) -> bool:
    return any(
        is_unknown(value_at(manifest.data, *p)) for p in fields_read(expression, manifest.data)
    )


def likeliest_line(expression: str, manifest: Manifest, before: Manifest | None) -> Location | None:
    paths = changed_fields(expression, manifest, before) or fields_read(expression, manifest.data)
    return locate(manifest, *max(paths, key=len, default=("metadata", "name")))
