"""Runs a check of how two objects fit together, on just the objects that a change involves."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import ANY, PODS, FieldPath, Json, containers_in, map_at, value_at
from ci_bot.core.structs import struct
from ci_bot.core.text import count
from ci_bot.flux.conventions import ADDRESS
from ci_bot.flux.helm.chart import VERSION_LABELS
from ci_bot.flux.relations import MONITORING
from ci_bot.rules.api import Change, Draft, Field, Inventory, Manifest, Workload

WORKLOADS = tuple(kind for _, kind in PODS)
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
# Each selector of a namespace asks for the labels of all that is there.
_MOST_NEIGHBOURS = 1024


class Wire(NamedTuple):
    """One connection of an object. Without a fault, it is seen to hold."""

    key: str
    fault: Draft | None = None
    other_end: Field | None = None
    # The fault proves little, unless the same wire held before the change.
    is_weak: bool = False


@struct
class Wiring:
    """Checks read `masked`, so a value from a Secret is unknown to them and is never quoted."""

    kinds: Collection[str]
    wires: Callable[[Inventory, Manifest], Iterable[Wire]]
    # The kinds at the other end, and whether an object depended on one as the base has it.
    ends: Collection[str] = ()
    depends_on: Callable[[Inventory, Manifest, Manifest], bool] = lambda *_: False

    def drafts(self, change: Change) -> Iterator[Draft]:
        kinds = {*self.kinds, *self.ends}
        rewired = {
            each.id: each
            for each in change.objects
            if each.id.kind in kinds and _essence(each.before) != _essence(each.after)
        }
        head, base = change.head, change.base
        subjects = {i: e.after for i, e in rewired.items() if e.after and i.kind in self.kinds}
        if change.everything or not head.cluster.context.shortcuts:
            subjects |= {each.id: each for each in change.reached if each.id.kind in self.kinds}
        for old in (e.before for e in rewired.values() if e.before and e.id.kind in self.ends):
            subjects |= {e.id: e for e in self._dependants(head, old) if e.id not in subjects}
        groups: dict[object, list[Draft]] = {}
        for subject in subjects.values():
            if subject.is_in_doubt or change.was_hidden(subject.owner.key):
                continue
            for wire, draft in self._faults(change, head, base, subject):
                end, cause = wire.other_end, subject.release or subject
                if end and end.manifest.id in rewired and subject.id not in rewired:
                    cause = end.manifest
                    draft = replace(draft, place=end, related=((draft.place, "what refers to it"),))
                group = (draft.rule.id, draft.new, cause.id, end.manifest.id if end else draft.key)
                groups.setdefault(group, []).append(draft)
        yield from map(_as_one, groups.values())

    def _dependants(self, head: Inventory, end: Manifest) -> Iterator[Manifest]:
        home = end.id if end.id.kind == "Namespace" else end.id.home
        found = head.of_kinds(self.kinds, None if end.id.group == MONITORING else home)
        # From other namespaces: what names it, selects there, or names anything under a grant.
        named = (
            home.beside(ANY, "Service", ANY, home.name)
            if end.id.kind == "ReferenceGrant"
            else end.id
        )
        for target in (named, home):
            found += (
                e.manifest for e in head.referring_to(target) if e.manifest.id.kind in self.kinds
            )
        return (each for each in found if self.depends_on(head, each, end))

    def _faults(
        self, change: Change, head: Inventory, base: Inventory | None, subject: Manifest
    ) -> Iterator[tuple[Wire, Draft]]:
        now = {each.key: each for each in self.wires(head, subject)}
        faulty = {key: each for key, each in now.items() if each.fault}
        before = change.predecessor(subject) if faulty else None
        earlier = {each.key: each for each in self.wires(base, before)} if base and before else {}
        for key, wire in faulty.items():
            old, end = earlier.get(key), wire.other_end
            held = old is not None and old.fault is None
            if not wire.fault or (wire.is_weak and not held) or (end and end.manifest.is_in_doubt):
                continue
            draft = replace(
                wire.fault, key=f"{subject.label} {key}", related=((end, "what it refers to"),)
            )
            replaces_a_sound_one = old is None and any(
                not each.fault for name, each in earlier.items() if name not in now
            )
            stalls = Workload(subject).is_waited_for
            holds = held or replaces_a_sound_one or stalls
            yield wire, draft.holding(holds).new_if(old is None or held)


def _as_one(drafts: list[Draft]) -> Draft:
    first, *rest = drafts
    if not rest:
        return first
    message = f"{first.message} The same goes for {count(len(rest), 'other reference')}."
    related = tuple(
        one for each in drafts for one in ((each.place, "what refers to it"), *each.related)
    )
    at_stake = [each.key for each in drafts if each.rule.holds]
    return replace(first, message=message, related=related[1:]).staking(at_stake)


def _essence(manifest: Manifest | None) -> object:
    """All that wiring depends on, so that a new image or chart version asks nothing."""
    if manifest is None:
        return None
    labels = labels_of(manifest)
    if manifest.release:
        labels = {key: value for key, value in labels.items() if key not in VERSION_LABELS}
    addresses = sorted(ADDRESS.findall(text)) if ".svc" in (text := manifest.document.text) else []
    if manifest.id.group_kind in PODS:
        containers = (each for _, each in containers_in(manifest.masked))
        return (
            labels,
            addresses,
            [[each.get(key) for key in ("ports", *PROBES)] for each in containers],
        )
    spec = map_at(manifest.masked, "spec")
    if manifest.id.kind.startswith("Prometheus"):
        return labels, {key: value for key, value in spec.items() if str(key).endswith("Selector")}
    return (addresses,) if manifest.id.kind == "ConfigMap" else (labels, spec)


def labels_path(manifest: Manifest) -> FieldPath:
    return (*PODS.get(manifest.id.group_kind, ()), "metadata", "labels")


@lru_cache(_MOST_NEIGHBOURS)
def labels_of(manifest: Manifest) -> Json:
    """Those that a selector sees: of a workload, its pods'."""
    if PODS.get(manifest.id.group_kind):
        return map_at(manifest.masked, *labels_path(manifest))
    applied = manifest.with_common_metadata(manifest.with_owner(manifest.masked))
    labels = map_at(applied, "metadata", "labels")
    if manifest.id.kind == "Namespace":
        return labels | {"kubernetes.io/metadata.name": manifest.id.name}
    return labels


def has_unknown(value: object) -> bool:
    """Whether any part of it is only known in the cluster."""
    if isinstance(value, str):
        return "${" in value or is_unknown(value)
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    return isinstance(parts, list) and any(map(has_unknown, parts))


def items_at(manifest: Manifest, *path: str | int) -> Iterator[tuple[FieldPath, Json]]:
    """The maps in a list, each with its path."""
    items = value_at(manifest.masked, *path)
    for index, each in enumerate(items if isinstance(items, list) else ()):
        if isinstance(each, dict):
            yield (*path, index), each
