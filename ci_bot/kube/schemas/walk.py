"""One pass over an object beside its schema: Flux's clean-up, and what JSON Schema cannot say."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import ALIKE_FIELDS, letters, nearest
from ci_bot.core.objects import FieldPath, Json
from ci_bot.core.text import listing
from ci_bot.kube.schemas.catalog import INT_OR_STRING, PRESERVE, followed
from ci_bot.kube.schemas.stand_ins import StandIn, plain_text, stand_in
from ci_bot.kube.schemas.violations import Flaw, Violation

_QUANTITY = re.compile(r"[+-]?[0-9]*\.?[0-9]*([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?")
_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_ZERO: Json = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


class MapWithSchema(NamedTuple):
    """A map of the object, and its schema."""

    path: FieldPath
    value: Json
    schema: Json

    @property
    def fields(self) -> Json:
        fields: Json = self.schema.get("properties", {})
        return fields


def meant_field(name: str, here: MapWithSchema, above: MapWithSchema | None) -> FieldPath | None:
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


def _levels_below(level: MapWithSchema) -> Iterator[MapWithSchema]:
    for name, field in level.fields.items():
        schema, value = followed(field), level.value.get(name)
        path: FieldPath = (*level.path, name)
        if "items" in schema:
            if not (isinstance(value, list) and value):
                continue
            schema, path, value = followed(schema["items"]), (*path, len(value) - 1), value[-1]
        if name != "status":
            yield MapWithSchema(path, value if isinstance(value, dict) else {}, schema)


def _has_room(level: MapWithSchema, name: str) -> bool:
    return name in level.fields and name not in level.value


class SchemaWalk:
    def __init__(self, *, built_in: bool, drops_unknown_fields: bool) -> None:
        self._built_in = built_in
        self._drops = drops_unknown_fields
        self.violations: list[Violation] = []
        self.stand_ins: list[StandIn] = []

    def value(
        self,
        value: Any,
        schema: Json,
        path: FieldPath,
        above: MapWithSchema | None,
        lax: bool = False,
    ) -> Any:
        """The value as it is sent. `lax`: an outer schema allows unknown fields."""
        lax, schema = lax and "$ref" not in schema, followed(schema)
        if is_unknown(value):
            value, note = stand_in(value, schema, path)
            self.stand_ins.append(note)
        elif isinstance(value, dict):
            return self._map(
                MapWithSchema(path, value, schema), above, lax or bool(schema.get(PRESERVE))
            )
        elif isinstance(value, list) and "items" in schema:
            items = [
                self._entry(item, schema["items"], (*path, index), above, lax)
                for index, item in enumerate(value)
            ]
            self._duplicates(value, schema, path)
            return items
        elif isinstance(value, str):
            self._text(value, schema, path)
        elif isinstance(value, float) and value.is_integer():
            return int(value)
        return value

    def _map(self, here: MapWithSchema, above: MapWithSchema | None, lax: bool) -> Json:
        fields, others = here.fields, here.schema.get("additionalProperties")
        if not fields and others is None:
            return here.value
        sent = {}
        for key, value in here.value.items():
            path = (*here.path, key)
            if is_unknown(key):
                self.stand_ins.append(StandIn(here.path or path, here.path, 0))
                if others is not None:
                    sent[plain_text(key)] = self._entry(value, others, path, here, lax)
            elif key in fields:
                if value is not None or not self._ignores_null(fields[key], path):
                    sent[key] = self.value(value, fields[key], path, here, lax)
            elif others is not None:
                sent[key] = self._entry(value, others, path, here, lax)
            elif here.schema.get(PRESERVE):
                sent[key] = value
            else:
                self._unknown_field(key, here, above, lax)
        return sent

    def _unknown_field(
        self, key: str, here: MapWithSchema, above: MapWithSchema | None, lax: bool
    ) -> None:
        refused = not self._drops and not lax
        meant = meant_field(key, here, above)
        path = (*here.path, key)
        self.violations.append(
            Violation(Flaw.UNKNOWN_FIELD, path, refused=refused, meant_field=meant)
        )

    def _entry(
        self, value: Any, schema: Json, path: FieldPath, above: MapWithSchema | None, lax: bool
    ) -> Any:
        """An item of a list or a value of a map, where Go reads null as the type's zero."""
        if value is None and self._is_go_type(path):
            kind = followed(schema).get("type")
            return _ZERO[kind] if isinstance(kind, str) else 0
        return self.value(value, schema, path, above, lax)

    def _is_go_type(self, path: FieldPath) -> bool:
        return self._built_in or path[0] == "metadata"

    def _ignores_null(self, field: Json, path: FieldPath) -> bool:
        return self._is_go_type(path) or "$ref" in field

    def _text(self, text: str, schema: Json, path: FieldPath) -> None:
        if schema.get("format") == "byte":
            unbroken = text.replace("\n", "").replace("\r", "")
            if len(unbroken) % 4 or not _BASE64.fullmatch(unbroken):
                self.violations.append(Violation(Flaw.BASE64, path, "base64"))
        elif schema.get("format") == "quantity":
            if not text or not _QUANTITY.fullmatch(text.strip()):
                expected = "a quantity, such as `512Mi` or `250m`"
                self.violations.append(
                    Violation(Flaw.QUANTITY, path, expected, meant_value=meant_quantity(text))
                )
        elif self._built_in and schema.get(INT_OR_STRING) and re.fullmatch("[0-9]+", text):
            # In quotes it is read as a port's name or a percentage, and is neither.
            self.violations.append(Violation(Flaw.TYPE, path, "an integer"))

    def _duplicates(self, items: list[Any], schema: Json, path: FieldPath) -> None:
        keys = schema.get("x-kubernetes-list-map-keys", [])
        if schema.get("x-kubernetes-list-type") not in ("map", "set"):
            return
        fields = followed(schema["items"]).get("properties", {})
        first_at: dict[str, int] = {}
        for index, item in enumerate(items):
            if keys and not isinstance(item, dict):
                continue
            parts = [item.get(key) or fields.get(key, {}).get("default") for key in keys] or [item]
            if not all(parts) or any(map(is_unknown, parts)):
                continue
            if (first := first_at.setdefault(repr(parts), index)) != index:
                where = (*path, index, *keys[:1])
                self.violations.append(
                    Violation(Flaw.DUPLICATE, where, listing(keys), meant_field=(*path, first))
                )
