"""Did you mean: a wrong case, a typo, or a field that is one level of indentation off."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.matching import ALIKE_FIELDS, letters, nearest
from ci_bot.core.objects import FieldPath, Json
from ci_bot.kube.schemas.catalog import followed


class Level(NamedTuple):
    """A map of the object, and its schema."""

    path: FieldPath
    value: Json
    schema: Json

    @property
    def fields(self) -> Json:
        fields: Json = self.schema.get("properties", {})
        return fields


def meant_field(name: str, here: Level, above: Level | None) -> FieldPath | None:
    free = [field for field in here.fields if field not in here.value]
    for field in free:
        if letters(field) == letters(name):
            return (*here.path, field)
    below = [level for level in _levels_below(here) if _has_room(level, name)]
    # `resources:` with nothing under it, followed by `limits:`, leaves little doubt.
    emptied = [level for level in below if here.value.get(str(level.path[-1]), {}) is None]
    written = [level for level in below if level.path[len(here.path)] in here.value]
    outer = [above] if above and _has_room(above, name) else []
    if places := emptied or outer or written:
        return (*places[0].path, name)
    if typo := nearest(name, free, ALIKE_FIELDS):
        return (*here.path, typo)
    if not below and isinstance(here.value.get(name), dict):
        # A patch's map that has slipped out of its place, which the base fills too.
        below = [level for level in _levels_below(here) if name in level.fields]
    return (*below[0].path, name) if len(below) == 1 else None


def meant_quantity(text: str) -> str | None:
    """512Mi for 512MB, 512mi or 512 MiB."""
    found = re.fullmatch(r"([0-9.]{1,20}) ?([KMGTP])(?:iB?|B)?", text, re.IGNORECASE)
    return f"{found[1]}{found[2].upper()}i" if found else None


def _levels_below(level: Level) -> Iterator[Level]:
    for name, field in level.fields.items():
        schema, value = followed(field), level.value.get(name)
        path: FieldPath = (*level.path, name)
        if "items" in schema:
            if not (isinstance(value, list) and value):
                continue
            schema, path, value = followed(schema["items"]), (*path, len(value) - 1), value[-1]
        if name != "status":
            yield Level(path, value if isinstance(value, dict) else {}, schema)


def _has_room(level: Level, name: str) -> bool:
    return name in level.fields and name not in level.value
