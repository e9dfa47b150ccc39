"""What a change does to one cluster."""

from collections.abc import Iterator
from functools import cached_property

from ci_bot.core.findings import Location
from ci_bot.core.objects import ANY, ObjectId
from ci_bot.core.report import Action
from ci_bot.core.structs import entity
from ci_bot.core.yaml.printing import as_json
from ci_bot.engine.diff.coverage import Coverage
from ci_bot.engine.diff.history import History
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.diff.pruning import spec_in_force
from ci_bot.engine.diff.releases import ReleaseChange
from ci_bot.engine.objects.faults import SourceNotFound
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.objects.rendering import Release, Rendering
from ci_bot.engine.trace.bumps import bump_location
from ci_bot.engine.trace.removal import locate_removal
from ci_bot.flux.helm.release import is_suspended
from ci_bot.flux.kinds import HELM_RELEASE, KUSTOMIZATION
from ci_bot.flux.metadata import deletes_its_objects, dependencies_of, is_protected, prunes
from ci_bot.flux.secrets import without_hash

_GENERATED = (("", "ConfigMap"), ("", "Secret"))


@entity
class Change(Coverage):
    # The Kustomizations that the change reaches, by key, as each side renders them.
    before: dict[str, Rendering]
    after: dict[str, Rendering]
    objects: tuple[ObjectChange, ...]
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
        both = (self.head.kustomizations[k] for k, sides in self._suspensions.items() if all(sides))
        return {each.key for each in both if spec_in_force(each, self.head).get("suspend")}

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

    @cached_property
    def other_hash(self) -> dict[Manifest, Manifest]:
        """For a generated object that comes or goes, the one that it replaces or gives way to."""
        gone, come = (
            {_unhashed(e.manifest): e.manifest for e in some if e.id.group_kind in _GENERATED}
            for some in (
                self.with_action(Action.REMOVED, Action.ORPHANED),
                self.with_action(Action.ADDED),
            )
        )
        pairs = [(gone[name], come[name]) for name in gone.keys() & come.keys()]
        return dict(pairs) | {new: old for old, new in pairs}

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

    def removal_of(self, gone: Manifest) -> Location | None:
        """The line by which an object of the base leaves git."""
        assert self.base
        return locate_removal(gone, self.base, self.head)

    def bump_of(self, before: Manifest, after: Manifest) -> Location | None:
        return bump_location(self.head, before, after)

    def release_of(self, manifest: Manifest) -> ReleaseChange | None:
        """What becomes of the release that makes an object, on either side."""
        return self._by_release.get(manifest.release.id) if manifest.release else None

    @cached_property
    def _by_release(self) -> dict[ObjectId, ReleaseChange]:
        return {
            e.manifest.id: each for each in self.releases for e in (each.before, each.after) if e
        }

    def is_held_up(self, release: ReleaseChange) -> bool:
        """A suspended Kustomization keeps back edits of a release, but not of its chart."""
        sides = list(filter(None, (release.before, release.after)))
        read = {layer.holder.id for each in sides for layer in each.values.layers}
        read |= {each.request.source for each in sides if each.request}
        edited = (self.by_id[each].manifest for each in read if each in self.by_id)
        return any(each.owner.key in self.suspended for each in edited)

    def installed(self, release: Manifest) -> Release:
        """A HelmRelease of the base, with its chart as it was packaged."""
        assert self.base
        rendered = self.base.releases.render(release)
        return self.history.as_packaged(rendered) if self.history else rendered

    def is_shared_already(self, each: ObjectChange) -> bool:
        """The cluster has the object, which only gains one more owner."""
        is_shared = each.action is Action.ADDED and self.head.owners(each.id)[1:]
        return bool(is_shared and self.base and self.base.owners(each.id))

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
        waiting, seen = [live], {live.id}  # Kustomizations can apply each other
        for each in waiting:
            yield each
            if each.id.group_kind == HELM_RELEASE and not is_suspended(each.data):
                made = self.installed(each).manifests.values()
                yield from (e for e in made if not e.outlives_its_release)
            child = self.base.rendered(each.id.key) if each.id.group_kind == KUSTOMIZATION else None
            if child and deletes_its_objects(child.kustomization.spec):
                fresh = [e for e in child.current if e.id not in seen and not is_protected(e.data)]
                seen.update(e.id for e in fresh)
                waiting += fresh

    def with_action(self, *actions: Action) -> Iterator[ObjectChange]:
        return (change for change in self.objects if change.action in actions)


def _unhashed(manifest: Manifest) -> object:
    return manifest.id._replace(name=without_hash(manifest.id.name))


def _body(manifest: Manifest) -> object:
    return as_json(manifest.data | {"metadata": None}), manifest.id.destination
