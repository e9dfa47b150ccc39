"""What a change does to one cluster."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from ci_bot.core.objects import ANY, CRD, NAMESPACE, ObjectId
from ci_bot.core.report import Action
from ci_bot.core.structs import entity
from ci_bot.core.yaml.printing import as_json
from ci_bot.engine.diff import reach
from ci_bot.engine.diff.history import History
from ci_bot.engine.diff.masking import are_applied_alike
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.diff.pruning import is_namespaced, prune_outcome
from ci_bot.engine.diff.releases import ReleaseChange, chart_changes, compare_releases
from ci_bot.engine.inventory.index import defines
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.faults import SourceNotFound
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.flux.helm.release import is_suspended
from ci_bot.flux.kinds import HELM_RELEASE, KUSTOMIZATION
from ci_bot.flux.metadata import (
    deletes_its_objects,
    dependencies_of,
    is_ignored,
    is_protected,
    prunes,
)
from ci_bot.flux.secrets import without_hash


@entity
class Change:
    # None for a cluster that the change adds.
    base: Inventory | None
    head: Inventory
    # The Kustomizations that the change reaches, by key, as each side renders them.
    before: dict[str, Rendering]
    after: dict[str, Rendering]
    objects: tuple[ObjectChange, ...]
    # Check unchanged objects too; `before` and `after` then hold every Kustomization.
    everything: bool = False
    # The HelmReleases that the change reaches. What becomes of their objects is in `objects`.
    releases: tuple[ReleaseChange, ...] = ()
    history: History | None = None

    @property
    def name(self) -> str:
        return self.head.name

    def was_hidden(self, key: str) -> bool:
        """Whether the base hides something of a Kustomization that the head shows."""
        nearest = self.nearest_on_base(key)
        if nearest is None or nearest.ok or nearest.last_built:
            return False
        now = self.head.rendered(nearest.kustomization.key) or self.head.rendered(key)
        return not (nearest.partial and now and now.partial and nearest.unseen() <= now.unseen())

    @property
    def repaired(self) -> set[str]:
        """The Kustomizations that will leave the commit at which a failure has held them."""
        return {
            key
            for key, old in self.before.items()
            if not (key in self.after and self.after[key].status == "failed")
            if old.last_built or self._had_lost_its_source(old)
        } | self.resumed

    @cached_property
    def suspended(self) -> set[str]:
        """The Kustomizations that are so on both sides."""
        return {key for key, sides in self._suspensions.items() if all(sides)}

    @cached_property
    def resumed(self) -> set[str]:
        return {key for key, sides in self._suspensions.items() if sides == (True, False)}

    @cached_property
    def _suspensions(self) -> dict[str, tuple[bool, bool]]:
        old, new = self.base.kustomizations if self.base else {}, self.head.kustomizations
        return {k: (is_suspended(old[k].data), is_suspended(new[k].data)) for k in old.keys() & new}

    def _had_lost_its_source(self, old: Rendering) -> bool:
        now, history = self.after.get(old.kustomization.key), self.history
        was_lost = any(isinstance(each, SourceNotFound) for each in old.faults)
        return bool(was_lost and (not now or now.plan) and history and history.last_built(old))

    def counterpart(self, rendering: Rendering) -> Rendering | None:
        """The base's version of a Kustomization, also under another name."""
        key, old = rendering.kustomization.key, self.head.on_base(rendering.kustomization)
        is_one_more = old and old.kustomization.key in self.head.kustomizations.keys() - {key}
        return None if is_one_more else old

    def predecessor(self, manifest: Manifest) -> Manifest | None:
        """The base's version of an object, also under another hash, name or namespace."""
        if change := self._by_manifest.get(manifest):
            return (
                change.before
                or self._gone.get(_unhashed(manifest))
                or self._gone.get(_body(manifest))
            )
        return manifest

    @cached_property
    def _by_manifest(self) -> dict[Manifest, ObjectChange]:
        return {each.manifest: each for each in self.objects}

    @cached_property
    def _gone(self) -> dict[object, Manifest]:
        gone = [each.manifest for each in self.objects if not each.after]
        return {key(each): each for key in (_body, _unhashed) for each in gone}

    def nearest_on_base(self, key: str) -> Rendering | None:
        """The Kustomization on the base or, if it is not there, its nearest ancestor that is."""
        if self.base is None:
            return None
        if found := self.head.on_base(self.head.kustomizations[key]):
            return found
        parent = self.head.kustomizations[key].parent
        return self.nearest_on_base(parent.key) if parent else None

    @property
    def reached(self) -> Iterator[Manifest]:
        """All that the head renders for the diff anyway."""
        for each in (*self.after.values(), *(release.after for release in self.releases)):
            yield from each.manifests.values() if each else ()

    @cached_property
    def held_back(self) -> list[ObjectChange]:
        """The objects that the change edits, and that Flux does not update, or not in full."""
        return [
            ObjectChange(Action.CHANGED, before, each)
            for key, rendering in self.after.items()
            for each in rendering.current
            if each.in_git and key in self.before
            if (before := self.before[key].manifests.get(each.id))
        ]

    @cached_property
    def idle_hooks(self) -> set[Manifest]:
        """Those that Helm does not run now."""
        made = ((r, m) for r in self.releases if r.after for m in r.after.manifests.values())
        return {manifest for release, manifest in made if release.passes_over(manifest)}

    @cached_property
    def by_id(self) -> dict[ObjectId, ObjectChange]:
        return {each.id: each for each in self.objects}

    @cached_property
    def applied(self) -> list[tuple[Manifest, Manifest | None]]:
        """Each object that is applied anew, with what the cluster holds now."""
        pairs = {each.after: each.before for each in self.objects if each.after}
        for manifest in self.reached if self.everything else ():
            pairs.setdefault(manifest, manifest)
        return [pair for pair in pairs.items() if pair[0].is_applied]

    def uses_source(self, source: ObjectId) -> bool:
        """Whether anything takes files from it, or may."""
        head = self.head
        if source == head.cluster.own_source.id or head.is_referred_to(source):
            return True
        # Other controllers read Flux's sources too, by fields that no row knows.
        for each in head.of_kind(ANY, ANY, source.home):
            is_custom = "." in each.id.group and each.id.group_kind not in (
                HELM_RELEASE,
                KUSTOMIZATION,
            )
            if is_custom and each.id != source and source.name in repr(each.data.get("spec")):
                return True
        return any(head.blind_spots(HELM_RELEASE[1]))

    def release_of(self, manifest: Manifest) -> ReleaseChange | None:
        """What becomes of the release that makes an object, on either side."""
        return self._by_release.get(manifest.release.id) if manifest.release else None

    @cached_property
    def _by_release(self) -> dict[ObjectId, ReleaseChange]:
        return {
            e.manifest.id: each for each in self.releases for e in (each.before, each.after) if e
        }

    def shared_already(self, each: ObjectChange) -> Manifest | None:
        """The cluster's version of an object that only gains one more owner."""
        is_shared = each.action is Action.ADDED and self.head.owners(each.id)[1:]
        return next(iter(self.base.owners(each.id)), None) if self.base and is_shared else None

    def may_delete(self, move: ObjectChange) -> bool:
        """The old owner deletes what it no longer has, unless the new one has claimed it first."""
        assert move.before
        old, new, head = move.before.owner, move.manifest.owner, self.head
        if is_protected(move.before.data):
            return False
        if not (successor := head.kustomizations.get(old.key)):
            is_removed = old.manifest and head.prune_outcome(old.manifest) is Action.REMOVED
            return bool(is_removed) and deletes_its_objects(old.spec)
        # It may see the commit with the spec that it has now, so that one must wait as well.
        waits = all(new.id in dependencies_of(each.id, each.data) for each in (old, successor))
        may_prune = prunes(old.spec) or prunes(successor.spec)
        return may_prune and not (waits and old.source == new.source)

    def taken_along(self, live: Manifest) -> Iterator[Manifest]:
        """An object of the base, and all that goes if it is deleted."""
        assert self.base
        yield live
        if live.id.group_kind == HELM_RELEASE and not is_suspended(live.data):
            made = self.base.releases.render(live).manifests.values()
            yield from (each for each in made if not each.outlives_its_release)
        child = self.base.rendered(live.id.key) if live.id.group_kind == KUSTOMIZATION else None
        for each in (
            child.current if child and deletes_its_objects(child.kustomization.spec) else ()
        ):
            if each.id != live.id and not is_protected(each.data):
                yield from self.taken_along(each)

    def with_action(self, *actions: Action) -> Iterator[ObjectChange]:
        return (change for change in self.objects if change.action in actions)


def _unhashed(manifest: Manifest) -> object:
    return manifest.id._replace(name=without_hash(manifest.id.name))


def _body(manifest: Manifest) -> object:
    return as_json(manifest.data | {"metadata": None}), manifest.id.destination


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
    releases = () if is_only_prose else compare_releases(base, head, everything, history)
    objects = _with_dependants([*own, *chart_changes(releases)])
    return Change(base, head, before, after, tuple(objects), everything, releases, history)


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
    return not are_applied_alike(before, after)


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
