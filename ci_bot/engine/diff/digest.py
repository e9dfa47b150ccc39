"""What a change does, in a few sentences, and whether that is routine."""

from collections import defaultdict
from collections.abc import Iterator

from ci_bot.core.objects import list_at, text_at
from ci_bot.core.report import Action, Digest, Point, VersionChange
from ci_bot.core.text import listing
from ci_bot.engine.diff.changes import Differ
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.crds import CrdChange
from ci_bot.engine.diff.edits import (
    CONCERNS,
    Edit,
    Reach,
    about_edits,
    concern_of,
    edits_between,
    numbers_in,
)
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.diff.upgrades import about_crds, about_crds_left


def digest_of(fleet: FleetChange, differ: Differ, versions: tuple[VersionChange, ...]) -> Digest:
    changes: dict[object, tuple[ObjectChange, set[str]]] = {}
    for cluster in fleet.clusters:
        for each in _with_hashes_paired(cluster):
            sides = (side and side.document for side in (each.before, each.after))
            key = each.action, each.manifest.label, *sides
            changes.setdefault(key, (each, set()))[1].add(cluster.name)
    changed = {each.name for each in fleet.clusters if each.objects}
    moved = {n for row in versions for text in (row.before, row.after) for n in numbers_in(text)}
    moved.update(n for c in fleet.clusters for text in _chart_versions(c) for n in numbers_in(text))
    by_action: dict[Action, Reach] = defaultdict(Reach)
    edits: dict[Edit, Reach] = defaultdict(Reach)
    crds: dict[str, CrdChange] = {}
    restarted = Reach()
    is_hiding = False
    for each, clusters in changes.values():
        manifest = each.manifest
        if each.action is not Action.CHANGED:
            by_action[each.action].add([manifest], clusters)
            continue
        diff = differ.diff(each.before, each.after)
        if diff.crd and diff.text:
            crds[manifest.label] = diff.crd
        is_hiding |= diff.hides_fields
        if diff.restarts:
            restarted.add([manifest], clusters)
        for edit in edits_between(manifest, *diff.sides, moved):
            edits[edit].add([manifest], clusters)
    whole = [manifest for some in by_action.values() for manifest in some.objects.values()]
    left = about_crds_left(each for cluster in fleet.clusters for each in cluster.releases)
    concerns = {
        *map(concern_of, whole),
        *(e.concern for e in edits),
        "CRDs" if crds or left else "",
    }
    points = [
        *_about("Deletes {}.", by_action[Action.REMOVED], changed),
        *_about("Stops managing {}.", by_action[Action.ORPHANED], changed),
        *(Point(each, tuple(crds)) for each in about_crds(list(crds.values()))),
        *map(Point, left),
        *_about("Adds {}.", by_action[Action.ADDED], changed),
        *about_edits(edits, changed),
        *_about("Version labels alone restart the pods of {}.", restarted, changed),
        *_waiting(fleet),
    ]
    is_scaled = any(row.kind == "replicas" for row in versions)
    routine = bool(changes) and not (whole or edits or crds or left or is_scaled or is_hiding)
    return Digest(routine, tuple(filter(concerns.__contains__, CONCERNS)), tuple(points))


def _with_hashes_paired(cluster: Change) -> Iterator[ObjectChange]:
    """A generated object with a new hash in its name is one that is edited."""
    for each in cluster.objects:
        if not (other := cluster.other_hash.get(each.manifest)):
            yield each
        elif each.after:
            yield ObjectChange(Action.CHANGED, other, each.after)


def _chart_versions(cluster: Change) -> Iterator[str]:
    for side in (side for each in cluster.releases for side in (each.before, each.after)):
        if side and side.loaded:
            yield f"{side.loaded.version} {side.chart.metadata.get('appVersion')}"


def _about(sentence: str, reach: Reach, changed: set[str]) -> Iterator[Point]:
    if reach.objects:
        yield Point(sentence.format(reach.told(changed)), tuple(reach.objects))


def _waiting(fleet: FleetChange) -> Iterator[Point]:
    """Through `dependsOn`, at any remove."""
    ahead: dict[str, None] = {}
    behind: dict[str, None] = {}
    for cluster in () if fleet.comparison.host else fleet.clusters:
        changed = {each.manifest.owner.key for each in cluster.objects}
        busy = [
            e.kustomization
            for k, e in cluster.after.items()
            if k in changed or e.status == "failed"
        ]
        dependants = defaultdict(list)
        for each in cluster.head.kustomizations.values() if busy else ():
            for entry in list_at(each.spec, "dependsOn"):
                name, namespace = text_at(entry, "name"), text_at(entry, "namespace")
                dependants[each.id.beside(*each.id.group_kind, name, namespace)].append(each)
        ahead |= dict.fromkeys(each.label for each in busy if each.id in dependants)
        while busy:
            found = dependants.pop(busy.pop().id, [])
            behind |= dict.fromkeys(each.label for each in found)
            busy += found
    if behind := dict.fromkeys(each for each in behind if each not in ahead):
        verb = "wait" if len(behind) > 1 else "waits"
        yield Point(f"{listing(behind, 4)} {verb} behind {listing(ahead, 3)}, by `dependsOn`.")
