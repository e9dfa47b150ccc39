"""A release's objects as single fields, so that two runs of a chart can be compared as sets."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ci_bot.core import markers
from ci_bot.core.objects import CRD, ObjectId, text_at
from ci_bot.core.text import code
from ci_bot.flux.helm.chart import VERSION_LABELS
from ci_bot.rules.api import Manifest, Release

_MOST_TOLD = 3
_LONGEST_VALUE = 60


class Place(NamedTuple):
    object: ObjectId
    # An item of a list goes by its name. The object itself has no path.
    path: tuple[str, ...]
    # An item of a list of scalars, or a line of a text: these have no key to go by.
    item: str = ""


Fields = dict[Place, Any]
_PRESENT: dict[str, Any] = {}  # the value of a map or a list, whose content has its own places


class FieldReader:
    """With Secret values masked. Most objects are the same in every run, and are read once."""

    def __init__(self) -> None:
        self._read: dict[tuple[ObjectId, str], Fields] = {}

    def __call__(self, release: Release) -> Fields:
        fields: Fields = {}
        for identity, manifest in release.manifests.items():
            key = identity, manifest.document.text
            if key not in self._read:
                self._read[key] = _fields_of(manifest)
            fields |= self._read[key]
        return fields


def _fields_of(manifest: Manifest) -> Fields:
    data = manifest.shown
    if manifest.id.group_kind == CRD:  # its schemas are large, and no value goes into them
        data = {"metadata": data.get("metadata")}
    return dict(_below(Place(ObjectId.of(manifest.masked), ()), data))


def _below(place: Place, value: Any) -> Iterator[tuple[Place, Any]]:
    def inner(step: object) -> Place:
        return Place(place.object, (*place.path, str(step)))

    if isinstance(value, str) and "\n" in value:
        value = [line.strip() for line in value.split("\n") if line.strip()]
    yield place, _PRESENT if isinstance(value, dict | list) else value
    if isinstance(value, dict):
        for key, each in value.items():
            # These follow from the chart's version, or from other fields.
            if key not in VERSION_LABELS and "checksum" not in str(key):
                yield from _below(inner(key), each)
    elif isinstance(value, list):
        for index, each in enumerate(value):
            if isinstance(each, dict | list):
                yield from _below(inner(text_at(each, "name") or index), each)
            else:
                yield place._replace(item=str(each)), each


def differing(old: Fields, new: Fields) -> set[Place]:
    return (old.keys() ^ new.keys()) | {p for p in old.keys() & new.keys() if old[p] != new[p]}


def without_renamed(places: set[Place], old: Fields, new: Fields) -> set[Place]:
    """Leaves out each field that only gets another name: its value still arrives."""

    def content(place: Place) -> object:
        return _parent(place), str(old[place] if place in old else new[place])

    scalars = {each for each in places if old.get(each, new.get(each)) is not _PRESENT}
    gone, come = ({content(each) for each in scalars - side.keys()} for side in (new, old))
    renamed = gone & come
    return {each for each in places if content(each) not in renamed}


def told(places: Iterable[Place], old: Fields, new: Fields) -> str:
    """What happens at these places, outermost only."""
    every = set(places)
    outermost = sorted(
        (each for each in every if _parent(each) not in every),
        key=lambda each: (not (each in old and each in new), len(each.path), each),
    )
    clauses: dict[ObjectId, list[str]] = {}
    for each in outermost[:_MOST_TOLD]:
        clauses.setdefault(each.object, []).append(_clause(each, old, new))
    text = "; ".join(
        f"{_shown(f'{identity.kind} {identity.qualified_name}')} {', '.join(some)}"
        for identity, some in clauses.items()
    )
    more = len(outermost) - _MOST_TOLD
    return f"{text}; and {more} more" if more > 0 else text


def _parent(place: Place) -> Place | None:
    if place.item:
        return place._replace(item="")
    return place._replace(path=place.path[:-1]) if place.path else None


def _clause(place: Place, old: Fields, new: Fields) -> str:
    if not place.path:
        return "is deleted" if place in old else "is added"
    name = _shown(".".join(place.path).removeprefix("spec.template.spec."))
    if place in old and place in new:
        return f"changes {name} from {_value(old[place])} to {_value(new[place])}"
    verb, value = ("loses", old[place]) if place in old else ("gains", new[place])
    return f"{verb} {name}" if value is _PRESENT else f"{verb} {_value(value)} in {name}"


def _value(value: Any) -> str:
    text = markers.for_people(value if isinstance(value, str) else json.dumps(value))
    # A part of a password would no longer be found and masked.
    return code(text) if len(text) <= _LONGEST_VALUE else "a long text"


def _shown(text: str) -> str:
    return code(markers.for_people(text))
