"""A CRD's change, as the versions and fields that it gains and loses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ci_bot.core.objects import Json, list_at, map_at, text_at
from ci_bot.core.text import count, listing, printable

_MOST_FIELDS = 40
_LONGEST_RULES = 160
_CHILDREN = ("properties", "items", "additionalProperties")


class CrdChange(NamedTuple):
    # In the form of a diff, one for each field.
    lines: list[str]
    versions_gained: set[str]
    versions_lost: set[str]
    gained: int
    lost: int
    changed: int
    reworded: int


def gains_and_losses(changes: Sequence[CrdChange]) -> str:
    lost = sorted({name for each in changes for name in each.versions_lost})
    gained = sorted({name for each in changes for name in each.versions_gained})
    parts = [f"{listing(lost)} no longer served"] if lost else []
    parts += [f"{listing(gained)} newly served"] if gained else []
    numbers = (
        ("field", "removed", sum(each.lost for each in changes)),
        ("field", "changed", sum(each.changed for each in changes)),
        ("field", "added", sum(each.gained for each in changes)),
        ("description", "reworded", sum(each.reworded for each in changes)),
    )
    parts += [f"{count(number, noun)} {verb}" for noun, verb, number in numbers if number]
    return ", ".join(parts) or "no field changes"


def without_schemas(crd: Json | None) -> Json | None:
    if crd is None:
        return None
    versions = [
        {key: value for key, value in map_at(each).items() if key in ("name", "served", "storage")}
        for each in list_at(crd, "spec", "versions")
    ]
    return crd | {"spec": map_at(crd, "spec") | {"versions": versions}}


def crd_change(before: Json, after: Json) -> CrdChange:
    old, new = dict(_fields(before)), dict(_fields(after))
    removed, added = _outermost(old.keys() - new.keys()), _outermost(new.keys() - old.keys())
    shared = sorted(old.keys() & new.keys())
    changed = [path for path in shared if _rules(old[path]) != _rules(new[path])]
    reworded = sum(old[p].get("description") != new[p].get("description") for p in shared)
    lines = [f"-{_name(path)}" for path in removed]
    for path in changed:
        was, now = _rules(old[path]), _rules(new[path])
        keys = sorted(key for key in was | now if was.get(key) != now.get(key))
        for sign, own, other in (("-", was, now), ("+", now, was)):
            if text := _told(own, other, keys):
                lines.append(f"{sign}{_name(path)} ({text})")
    lines += [f"+{_name(path)}" for path in added]
    if len(lines) > _MOST_FIELDS:
        lines[_MOST_FIELDS:] = [f" … and {len(lines) - _MOST_FIELDS:,} more lines"]
    served = _served(before), _served(after)
    return CrdChange(
        [printable(line) for line in lines],
        versions_gained=served[1] - served[0],
        versions_lost=served[0] - served[1],
        gained=sum(len(path) > 1 for path in added),
        lost=sum(len(path) > 1 for path in removed),
        changed=len(changed),
        reworded=reworded,
    )


def _served(crd: Json) -> set[str]:
    versions = list_at(crd, "spec", "versions")
    return {text_at(each, "name") for each in versions if map_at(each).get("served")}


def _fields(crd: Json) -> Iterator[tuple[tuple[str, ...], Json]]:
    for version in list_at(crd, "spec", "versions"):
        yield from _below(map_at(version, "schema", "openAPIV3Schema"), (text_at(version, "name"),))


def _below(schema: Json, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Json]]:
    yield path, schema
    for name, inner in map_at(schema, "properties").items():
        yield from _below(map_at(inner), (*path, name))
    for key in _CHILDREN[1:]:
        if map_at(schema, key):
            yield from _below(schema[key], (*path, "*"))


def _outermost(paths: set[tuple[str, ...]]) -> list[tuple[str, ...]]:
    return sorted(path for path in paths if path[:-1] not in paths)


def _rules(schema: Json) -> Json:
    return {
        key: value
        for key, value in schema.items()
        if key != "description" and not (key in _CHILDREN and isinstance(value, dict))
    }


def _name(path: tuple[str, ...]) -> str:
    return f"{path[0]}: {'.'.join(path[1:]) or '(all)'}"


def _told(rules: Json, other: Json, keys: list[str]) -> str:
    """Of a list, such as an enum or the CEL rules, only the entries that the other side lacks."""
    parts = []
    for key in keys:
        value = rules.get(key, "unset")
        if isinstance(value, list) and isinstance(other.get(key), list):
            value = [text_at(each, "rule") or each for each in value if each not in other[key]]
            if not value:
                continue
        parts.append(f"{key}: {value}")
    text = ", ".join(parts)
    return text if len(text) <= _LONGEST_RULES else text[:_LONGEST_RULES] + "…"
