"""Compares the objects of one cluster's two sides."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.objects import CRD, NAMESPACE
from ci_bot.core.report import Action
from ci_bot.engine.diff import reach
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.history import History
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.diff.pruning import is_namespaced, prune_outcome
from ci_bot.engine.diff.releases import chart_changes, compare_releases
from ci_bot.engine.inventory.index import defines
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.flux.metadata import is_ignored


def compare_cluster(
    base: Inventory | None, head: Inventory, everything: bool, history: History | None
) -> Change:
    is_all = everything or not head.cluster.context.shortcuts
    keys = reach.all_keys(base, head) if is_all else reach.reached(base, head)
    for side in filter(None, (base, head)):
        side.prefetch(side.kustomizations[key] for key in keys if key in side.kustomizations)
    before, after = _renderings(base, keys), _renderings(head, keys)
    own = list(_changes(before, after, head))
    is_only_prose = not (keys or head.cluster.follows_charts)
    reached = None if is_all else keys
    releases = () if is_only_prose else compare_releases(base, head, reached, history)
    objects = _with_dependants([*own, *chart_changes(releases)])
    return Change(base, head, everything, before, after, tuple(objects), releases, history)


def _renderings(view: Inventory | None, keys: list[str]) -> dict[str, Rendering]:
    if view is None:
        return {}
    known = view.kustomizations
    return {key: view.render(known[key]) for key in keys if key in known}


def _changes(
    before: dict[str, Rendering], after: dict[str, Rendering], head: Inventory
) -> Iterator[ObjectChange]:
    old = {
        (key, i): m
        for key, each in before.items()
        if each.is_shown
        for i, m in each.manifests.items()
    }
    new = {
        (key, i): m
        for key, each in after.items()
        if each.is_shown
        for i, m in each.manifests.items()
    }
    left = {place[1]: manifest for place, manifest in old.items() if place not in new}
    arrived = {identity for key, identity in new.keys() - old.keys()}
    namesakes = {identity._replace(namespace=""): identity for identity in left.keys() - arrived}
    for key, identity in new:
        former = namesakes.get(identity._replace(namespace="")) if identity in arrived else None
        if former and former in left and is_namespaced(left[former], head) is False:
            old[key, identity] = left.pop(former)
    for place, manifest in new.items():
        previous = old.get(place) or left.get(manifest.id)
        if previous is None and not is_ignored(manifest.data):
            yield ObjectChange(Action.ADDED, None, manifest)
        elif previous and _differ(previous, manifest):
            yield ObjectChange(Action.CHANGED, previous, manifest)
    for identity, manifest in left.items():
        action = None if identity in arrived else prune_outcome(manifest, head)
        # Another Kustomization that has it too puts it back.
        if action and not head.copies(identity):
            yield ObjectChange(action, manifest, None)


def _differ(before: Manifest, after: Manifest) -> bool:
    if before.owner.key != after.owner.key:
        return True
    same_metadata = before.owner.spec.get("commonMetadata") == after.owner.spec.get(
        "commonMetadata"
    )
    if same_metadata and before.document.text == after.document.text:
        return False
    return not before.is_applied_like(after)


def _with_dependants(changes: list[ObjectChange]) -> list[ObjectChange]:
    """A deleted Namespace or CRD takes along even what is protected from pruning."""
    deleted = [each.manifest for each in changes if each.action is Action.REMOVED]
    namespaces = {each.id for each in deleted if each.id.group_kind == NAMESPACE}
    crds = [each for each in deleted if each.id.group_kind == CRD]
    return [
        replace(each, action=Action.REMOVED)
        if each.action is Action.ORPHANED
        and (each.id.home in namespaces or any(defines(crd, each.id) for crd in crds))
        else each
        for each in changes
    ]
