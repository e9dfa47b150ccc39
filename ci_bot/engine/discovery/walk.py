"""Follows a cluster from its root through every Kustomization, to any depth."""

import dataclasses
from collections.abc import Iterator

from ci_bot.core.config.settings import FILE_NAME
from ci_bot.core.errors import OverLimit
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import ANY, Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.text import code
from ci_bot.engine.artifacts.preparation import prepare, start_downloads
from ci_bot.engine.builds.context import PatchFailed, patched
from ci_bot.engine.builds.documents import parse_together
from ci_bot.engine.discovery.cluster import (
    OwnSource,
    Root,
    instance_root,
    instance_spec,
    with_unseen_variables,
)
from ci_bot.engine.discovery.inferred import unapplied
from ci_bot.engine.discovery.installation import installation_of, mutator_of
from ci_bot.engine.discovery.survey import Survey
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.faults import SourceNotFound
from ci_bot.engine.objects.manifest import Kustomization, Manifest
from ci_bot.engine.substitution.variables import sources_of
from ci_bot.flux.artifact import clean, join
from ci_bot.flux.helm.release import is_hook
from ci_bot.flux.kinds import GENERATOR, GIT_REPOSITORY, HELM_RELEASE, KUSTOMIZATION

# A root settles in three passes: without its variables, with them, and once more to confirm.
_MOST_PASSES = 12
_MOST_DEPTH = 100
_STEERING = (KUSTOMIZATION[0], HELM_RELEASE[0], GIT_REPOSITORY[0], GENERATOR[0])
_MOST_KUSTOMIZATIONS = 10_000


def walk(view: Inventory) -> Inventory:
    """Through git, and then again with whatever charts make for Flux, until there is no more."""
    for _ in range(_MOST_PASSES):
        _through_git(view)
        made = _made_for_flux(view) if view.cluster.follows_charts and view.has_releases else {}
        if _texts(made) == _texts(view.followed):
            break
        view.followed = made
    return view


def _made_for_flux(view: Inventory) -> dict[ObjectId, Manifest]:
    patterns = [ObjectId(group, ANY, ANY, ANY, ANY) for group in _STEERING]
    wanted = [source for each in view.kustomizations.values() for source in sources_of(each)]
    wanted += view.charts.values_outside_git()
    patterns += (each for each in dict.fromkeys(wanted) if not view.has_from_git(each))
    made = (each for pattern in patterns for each in view.charts.holding(pattern))
    return {each.id: each for each in made if not is_hook(each.data)}


def _texts(manifests: dict[ObjectId, Manifest]) -> dict[ObjectId, str]:
    return {identity: each.document.text for identity, each in manifests.items()}


def _through_git(view: Inventory) -> None:
    """The root, its source, the controller and variable sources are all defined by the output
    that depends on them. So start from a guess, and repeat until the output confirms it."""
    state = _Walk(view)
    for passes_left in reversed(range(_MOST_PASSES)):
        view.clear()
        view.variable_sources.restart()
        state.place([state.root])
        if passes_left and state.learn(is_walked=False):
            continue
        state.descend()
        settled = view.variable_sources.settle()
        if not passes_left or (not state.learn(is_walked=True) and settled):
            break


class _Walk:
    def __init__(self, view: Inventory) -> None:
        self._view = view
        self._instance: Json | None = None
        self._has_descended = False
        self._failed_patches: dict[str, str] = {}
        self._start_from(view.cluster.root)

    def _start_from(self, root: Root) -> None:
        view = self._view
        objects = [root.kustomization, *([root.source] if root.source else [])]
        patches = list_at(root.instance, "kustomize", "patches")
        kinds = {"", *(text_at(each, "kind") for each in objects)}
        relevant = [
            p for p in patches if map_at(p, "target") and text_at(p, "target", "kind") in kinds
        ]
        data, *source = self._patched(objects, relevant, "FluxInstance")
        self._instance = root.instance
        at = None if view.cluster.host else root.declared_at
        self.root = Kustomization(self._admitted([data])[0], view.cluster.side, None, at)
        view.cluster.own_source = OwnSource(self.root.source, map_at(source, 0, "spec"))
        view.cluster.flux = installation_of(view, root.instance)

    def place(
        self, kustomizations: list[Kustomization], *, last: bool = True
    ) -> list[Kustomization]:
        """Plan each. Returns those that wait for a source that has not been found yet."""
        view, waiting = self._view, []
        view.cluster.failed_patches = self._failed_patches
        start_downloads(view.sources, kustomizations)
        for each in kustomizations:
            prepared = prepare(view.sources, each)
            if not last and any(isinstance(fault, SourceNotFound) for fault in prepared.faults):
                waiting.append(each)
            else:
                view.add(each, prepared)
        return waiting

    def descend(self) -> None:
        view = self._view
        self._has_descended, seen = True, {self.root.key}
        opened: set[str] = set()
        waiting: list[Kustomization] = []
        for _ in range(_MOST_DEPTH):
            by_charts = (view.kustomizations.get(e.owner.key) for e in view.followed.values())
            possible = dict.fromkeys([*view.candidates(KUSTOMIZATION[1]), *filter(None, by_charts)])
            parents = [each for each in possible if each.key not in opened]
            view.prefetch(parents)
            opened.update(parent.key for parent in parents)
            for child in (child for parent in parents for child in self._children(parent)):
                if child.key not in seen:
                    seen.add(child.key)
                    waiting.append(child)
            if len(seen) == 1 and not waiting:
                waiting = list(self._applied_by_hand())
                seen.update(each.key for each in waiting)
            if len(seen) > _MOST_KUSTOMIZATIONS:
                self._refuse(f"number over {_MOST_KUSTOMIZATIONS:,}")
                return
            still_waiting = self.place(waiting, last=False)
            if len(still_waiting) == len(waiting):
                self.place(waiting)
                return
            waiting = still_waiting
        self._refuse(f"nest over {_MOST_DEPTH} deep")

    def _applied_by_hand(self) -> Iterator[Kustomization]:
        """Where the root applies no Kustomization, those that name its source are probably live."""
        view, cluster = self._view, self._view.cluster
        if cluster.host or cluster.root.top or view.had_children or not view.render(self.root).ok:
            return
        for data, at in unapplied(Survey(cluster.own_tree, cluster.context), cluster.root):
            found = Kustomization(data, cluster.side, None, at, self.root, is_inferred=True)
            is_old = not view.previous or found.key in view.previous.kustomizations
            if found.source == self.root.source and found.key != self.root.key and is_old:
                yield found

    def _refuse(self, breach: str) -> None:
        name = code(self._view.name)
        hint = "Look for one that renders its own folder under a new name."
        self._view.cluster.excuse(OverLimit(f"The Kustomizations of {name} {breach}. {hint}"))

    def _children(self, parent: Kustomization) -> Iterator[Kustomization]:
        view = self._view
        rendered = [each for each in view.followed.values() if each.owner.key == parent.key]
        if view.has_built(parent, KUSTOMIZATION[1]):
            rendered += view.render(parent).manifests.values()
        manifests = [each for each in rendered if each.id.group_kind == KUSTOMIZATION]
        parse_together([each.document for each in manifests])
        admitted = self._admitted([each.labelled for each in manifests])
        for manifest, data in zip(manifests, admitted, strict=True):
            yield Kustomization(data, view.cluster.side, manifest, parent=parent)

    def _admitted(self, objects: list[Json]) -> list[Json]:
        """After the patches that stand in for a mutating webhook."""
        if self._view.cluster.mutator:
            return [with_unseen_variables(each, "webhook") for each in objects]
        patches = [
            {
                "patch": each.patch,
                "target": {"kind": "Kustomization", **dataclasses.asdict(each.target)},
            }
            for each in self._view.cluster.settings.patches
        ]
        return self._patched(objects, patches, FILE_NAME)

    def _patched(self, objects: list[Json], patches: list[Json], whose: str) -> list[Json]:
        try:
            return patched(self._view.cluster.context, objects, patches)
        except PatchFailed as error:
            self._failed_patches[whose] = str(error)
            return objects

    def learn(self, *, is_walked: bool) -> bool:
        """Take what the output says about the root. Returns whether that changed anything."""
        return self._learn_instance() or any(
            [self._learn_root(), self._learn_source(), self._learn_flux(is_walked=is_walked)]
        )

    def _learn_instance(self) -> bool:
        """A FluxInstance may be patched or substituted on its way from its file."""
        view, at = self._view, self._view.cluster.root.declared_at
        if self._instance is None or at is None:
            return False
        for each in view.kustomizations.values():
            plan = view.prepared(each).plan
            if not plan or at.file not in plan.inputs:
                continue
            for manifest in view.render(each).manifests.values():
                is_instance = manifest.id.kind in ("FluxInstance", "HelmRelease", "ConfigMap")
                spec = instance_spec(manifest.data) if is_instance else {}
                path = text_at(spec, "sync", "path")
                if spec.get("sync") and spec != self._instance:
                    root = view.cluster.root
                    path = root.path if _is_variable(path) else join(root.top, clean(path))
                    self._start_from(instance_root(manifest.data, path, at, root.top))
                    return True
                if spec.get("sync"):
                    return False
        return False

    def _learn_root(self) -> bool:
        own = self._view.render(self.root).manifests.get(self.root.id)
        if own is None:
            return False
        data = self._admitted([own.data])[0]
        if _is_variable(text_at(data, "spec", "path")):
            data = data | {"spec": map_at(data, "spec") | {"path": self.root.spec.get("path")}}
        if data == self.root.data and self.root.manifest:
            return False
        self.root = Kustomization(data, self._view.cluster.side, own, self.root.declared_at)
        return True

    def _learn_source(self) -> bool:
        view, known = self._view, self._view.cluster.own_source
        found = view.applied(self.root.source)
        if found:
            view.cluster.own_source = OwnSource(found.id, map_at(found.data, "spec"), found)
        elif known.id != self.root.source:
            view.cluster.own_source = OwnSource(self.root.source, {})
        return (known.id, known.spec) != (view.cluster.own_source.id, view.cluster.own_source.spec)

    def _learn_flux(self, *, is_walked: bool) -> bool:
        cluster = self._view.cluster
        known = cluster.flux, bool(cluster.mutator)
        found = installation_of(self._view, self._instance)
        # What an earlier pass found below the root stands until the walk is there again.
        if is_walked or not self._has_descended:
            cluster.flux = found
        if is_walked and not cluster.settings.patches:
            cluster.mutator = mutator_of(self._view)
        return (cluster.flux, bool(cluster.mutator)) != known


def _is_variable(path: str) -> bool:
    return "${" in path or is_unknown(path)
