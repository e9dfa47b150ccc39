"""A label selector that matches nothing."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ci_bot.core.matching import is_a_typo_of, labels_match
from ci_bot.core.objects import ANY, FieldPath, Json, ObjectId, list_at, map_at, value_at
from ci_bot.core.text import listing
from ci_bot.flux.relations import fields_of
from ci_bot.rules.api import Change, Draft, Inventory, Manifest, check, named, warning
from ci_bot.rules.references.wiring import (
    WORKLOADS,
    Wire,
    Wiring,
    has_unknown,
    labels_of,
    labels_path,
)

SELECTS_NOTHING = warning(
    "selects-nothing",
    summary="A selector matches none of the pods or Services that it is meant for",
    example="a Deployment's pod labels change, and its Service's selector does not",
    remedy="use the same labels in both",
)

_MOST_REMEMBERED = 1024


class Selector(NamedTuple):
    manifest: Manifest
    field: FieldPath
    # With `matchLabels` or `matchExpressions`.
    terms: Json
    kinds: tuple[str, ...]
    # The object's own id, in each namespace where it selects.
    places: list[ObjectId]

    def selects(self, other: Manifest) -> bool:
        is_there = any(each.home == other.id.home for each in self.places)
        return is_there and other.id.kind in self.kinds and may_match(self.terms, labels_of(other))

    def selected(self, side: Inventory) -> list[Manifest]:
        near = (each for place in self.places for each in side.of_kinds(self.kinds, place.home))
        wanted = {} if "matchExpressions" in self.terms else map_at(self.terms, "matchLabels")
        return [e for e in near if not _surely_lacks(wanted, labels_of(e)) and self.selects(e)]


def _surely_lacks(wanted: Json, labels: Json) -> bool:
    """A quick test, as each Service of a namespace meets each of its workloads."""
    values = [labels.get(key) for key in wanted]
    return values != list(wanted.values()) and not has_unknown(values)


def may_match(terms: Json, labels: Json) -> bool:
    asked = [*map_at(terms, "matchLabels")]
    asked += [value_at(each, "key") for each in list_at(terms, "matchExpressions")]
    relevant = [value for key, value in labels.items() if key in asked]
    return has_unknown([terms, relevant]) or labels_match(terms, labels)


def selectors_of(side: Inventory, manifest: Manifest) -> Iterator[Selector]:
    data, own = manifest.masked, manifest.id
    scope = map_at(data, "spec", "namespaceSelector")
    if scope.get("any") or has_unknown(scope) or value_at(data, "spec", "type") == "ExternalName":
        return
    places = [own._replace(namespace=str(each)) for each in list_at(scope, "matchNames")] or [own]
    for row in side.relations.rows("selects", manifest.id):
        kinds = WORKLOADS if row.target_kind == "Pod" else (row.target_kind,)
        for field in fields_of(data, row.field):
            terms = map_at(data, *field)
            if not terms.keys() & {"matchLabels", "matchExpressions"}:
                terms = {"matchLabels": terms}
            if any(terms.values()) and not has_unknown(terms):
                yield Selector(manifest, field, terms, kinds, places)


def selects(side: Inventory, subject: Manifest, other: Manifest) -> bool:
    return any(each.selects(other) for each in _remembered_selectors(side, subject))


@lru_cache(_MOST_REMEMBERED)
def _remembered_selectors(side: Inventory, manifest: Manifest) -> list[Selector]:
    """Each workload that changes is held against them."""
    return list(selectors_of(side, manifest))


def shown_labels(labels: Json) -> str:
    return listing(f"{key}: {value}" for key, value in labels.items())


@check.cluster
def idle_selectors(change: Change) -> Iterator[Draft]:
    rows = change.head.cluster.settings.references
    ends = (*WORKLOADS, "Service", *(e.target_kind for e in rows if e.relation == "selects"))
    kinds = change.head.relations.kinds_that("selects")
    return Wiring(kinds, _wires, ends, selects).drafts(change)


def _wires(side: Inventory, manifest: Manifest) -> Iterator[Wire]:
    for selector in selectors_of(side, manifest):
        key = ".".join(map(str, selector.field))
        if selector.selected(side):
            yield Wire(key)
            continue
        wire = _idle(side, selector, key)
        if not any(_may_select_unseen(side, selector, e, wire) for e in selector.places):
            yield wire


def _may_select_unseen(side: Inventory, selector: Selector, place: ObjectId, wire: Wire) -> bool:
    wanted = [str(each) for each in map_at(selector.terms, "matchLabels").values()]
    for doubt in (side.doubt(place.beside(ANY, kind, ANY)) for kind in selector.kinds):
        # Against a near match, only a release counts whose name the selector asks for.
        names = (each.manifest.id.name for each in doubt.releases) if doubt else ()
        if doubt and (wire.is_weak or any(e in f"{wanted} {place.name}" for e in names)):
            return True
    # Operators label what they run with their object's name or kind, or as that object says.
    return any(
        each.id.name in value or each.id.kind.lower() in value or value in each.document.text
        for each in side.with_operators(place.home)
        if each.id != selector.manifest.id
        for value in wanted
    )


def _idle(side: Inventory, selector: Selector, key: str) -> Wire:
    manifest, wanted = selector.manifest, map_at(selector.terms, "matchLabels")
    others = (
        each for place in selector.places for each in side.of_kinds(selector.kinds, place.home)
    )
    meant = next((each for each in others if _was_meant(manifest, wanted, each)), None)
    what = "pod" if selector.kinds == WORKLOADS else selector.kinds[0]
    terms = shown_labels(wanted) if wanted else "by an expression"
    hint = "Correct the selector, or remove the object."
    if meant:
        theirs = {name: value for name, value in labels_of(meant).items() if name in wanted}
        has = shown_labels(theirs) if theirs else "none of these labels"
        hint = f"Use the same labels in both: {named(meant)} has {has}."
    draft = SELECTS_NOTHING.at(
        manifest.at(*selector.field),
        f"{named(manifest)} selects {terms}, which matches no {what} in git.",
        hint,
    )
    return Wire(key, draft, meant.at(*labels_path(meant)) if meant else None, is_weak=not meant)


def _was_meant(manifest: Manifest, wanted: Json, other: Manifest) -> bool:
    labels = labels_of(other)
    wrong = [(key, str(value)) for key, value in wanted.items() if labels.get(key) != value]
    if other.id.name == manifest.id.name:
        return True
    if len(wrong) != 1:
        return False
    key, value = wrong[0]
    if key in labels:
        return is_a_typo_of(value, str(labels[key]))
    return value == other.id.name and value in labels.values()
