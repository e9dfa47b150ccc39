"""A label selector that matches nothing."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from ci_bot.core.matching import is_a_typo_of, labels_match
from ci_bot.core.objects import FieldPath, Json, ObjectId, list_at, map_at, value_at
from ci_bot.core.text import listing
from ci_bot.flux.relations import fields_of
from ci_bot.rules.api import Change, Draft, check, warning
from ci_bot.rules.api.objects import Manifest, Search, named
from ci_bot.rules.references.makers import operators_among
from ci_bot.rules.references.table import Table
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

    def selected(self, side: Search) -> list[Manifest]:
        """Further charts are rendered only while nothing matches."""
        near = (each for place in self.places for each in side.near(place, self.kinds))
        wanted = {} if "matchExpressions" in self.terms else map_at(self.terms, "matchLabels")
        found = [e for e in near if not _surely_lacks(wanted, labels_of(e)) and self.selects(e)]
        if found:
            return list(dict.fromkeys(found))
        for release in (each for place in self.places for each in side.releases_for(place)):
            if found := list(filter(self.selects, side.made_by([release]))):
                break
        return found


def _surely_lacks(wanted: Json, labels: Json) -> bool:
    """A quick test, as each Service of a namespace meets each of its workloads."""
    values = [labels.get(key) for key in wanted]
    return values != list(wanted.values()) and not has_unknown(values)


def may_match(terms: Json, labels: Json) -> bool:
    asked = [*map_at(terms, "matchLabels")]
    asked += [value_at(each, "key") for each in list_at(terms, "matchExpressions")]
    relevant = [value for key, value in labels.items() if key in asked]
    return has_unknown([terms, relevant]) or labels_match(terms, labels)


def selectors_of(table: Table, manifest: Manifest) -> Iterator[Selector]:
    data, own = manifest.masked, manifest.id
    scope = map_at(data, "spec", "namespaceSelector")
    if scope.get("any") or has_unknown(scope) or value_at(data, "spec", "type") == "ExternalName":
        return
    places = [own._replace(namespace=str(each)) for each in list_at(scope, "matchNames")] or [own]
    for row in table.rows("selects", manifest.id):
        kinds = WORKLOADS if row.target_kind == "Pod" else (row.target_kind,)
        for field in fields_of(data, row.field):
            terms = map_at(data, *field)
            if not terms.keys() & {"matchLabels", "matchExpressions"}:
                terms = {"matchLabels": terms}
            if any(terms.values()) and not has_unknown(terms):
                yield Selector(manifest, field, terms, kinds, places)


def selects(table: Table, subject: Manifest, other: Manifest) -> bool:
    return any(each.selects(other) for each in _remembered_selectors(table, subject))


@lru_cache(_MOST_REMEMBERED)
def _remembered_selectors(table: Table, manifest: Manifest) -> list[Selector]:
    """Each workload that changes is held against them."""
    return list(selectors_of(table, manifest))


def shown_labels(labels: Json) -> str:
    return listing(f"{key}: {value}" for key, value in labels.items())


@check.cluster
def idle_selectors(change: Change) -> Iterator[Draft]:
    table = Table.of(change)
    rows = change.head.cluster.settings.references
    ends = (*WORKLOADS, "Service", *(e.target_kind for e in rows if e.relation == "selects"))
    wiring = Wiring(
        table.kinds_that("selects"), partial(_wires, table), ends, partial(selects, table)
    )
    return wiring.drafts(change)


def _wires(table: Table, side: Search, manifest: Manifest) -> Iterator[Wire]:
    for selector in selectors_of(table, manifest):
        key = ".".join(map(str, selector.field))
        if selector.selected(side):
            yield Wire(key)
            continue
        wire = _idle(side, selector, key)
        if not any(_may_select_unseen(table, side, selector, e, wire) for e in selector.places):
            yield wire


def _may_select_unseen(
    table: Table, side: Search, selector: Selector, place: ObjectId, wire: Wire
) -> bool:
    releases = side.releases_for(place)
    # Against a near match, only a chart of the selector's own name counts.
    if not side.shows_all_of(releases if wire.is_weak else side.namesakes(place)):
        return True
    if wire.is_weak and not all(map(side.view.sees_all, selector.kinds)):
        return True
    # Operators label what they run with their object's name or kind, or as that object says.
    wanted = [str(each) for each in map_at(selector.terms, "matchLabels").values()]
    around = (*side.view.around(place.namespace), *side.made_by(releases))
    others = (e for e in around if e.id.home == place.home and e.id != selector.manifest.id)
    return any(
        each.id.name in value or each.id.kind.lower() in value or value in each.document.text
        for each in operators_among(table, others)
        for value in wanted
    )


def _idle(side: Search, selector: Selector, key: str) -> Wire:
    manifest, wanted = selector.manifest, map_at(selector.terms, "matchLabels")
    others = (each for place in selector.places for each in side.within(place, selector.kinds))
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
