"""Which of the changed files stand behind an object, or behind a fault."""

from collections.abc import Iterator
from functools import cached_property

from ci_bot.core.objects import map_at
from ci_bot.core.structs import entity
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Kustomization, Manifest, ReleaseInputs
from ci_bot.engine.objects.rendering import Release, Rendering
from ci_bot.engine.trace.locate import lineage, locate
from ci_bot.flux.sources import CONTENT_FIELDS


@entity
class Coverage:
    # None for a cluster that the change adds.
    base: Inventory | None
    head: Inventory
    # Check unchanged objects too.
    everything: bool

    @cached_property
    def changed_files(self) -> set[str]:
        return (
            self.head.tree.changed_paths(self.base.tree) if self.base else set(self.head.tree.files)
        )

    def behind_object(self, manifest: Manifest) -> tuple[str, ...]:
        return self._or_all(set(_files_of(self.head, manifest)), not self.everything)

    def behind_release(self, release: Release) -> tuple[str, ...]:
        return self._or_all(set(_files_of_release(self.head, release)), not self.everything)

    def behind_faults(self, rendering: Rendering) -> tuple[str, ...] | None:
        """The changed files whose effect its faults hide. None if they hide none of the change."""
        head, owner, plan = self.head, rendering.kustomization, rendering.plan
        before = head.on_base(owner)
        files: set[str] = set()
        edits = dict(rendering.salvage.unseen_edits()) if rendering.salvage else {}
        known = dict(before.salvage.unseen_edits()) if before and before.salvage else {}
        fresh = [entry for said, entry in edits.items() if said not in known]
        doubles = list(_may_be_there_twice(rendering, before))
        if not (rendering.hides_more or fresh or doubles or self._inputs_differ(rendering)):
            return None
        if plan and (rest := rendering.salvage):
            entries = [*fresh, *(rest.omitted if rendering.hides_more else ())]
            holders = filter(None, (each.file or plan.file for each in entries))
            files = plan.in_repository({*rest.hidden_files, *rest.files_behind(*fresh), *holders})
        files.update(
            file for each in (*rendering.left_out, *doubles) for file in _files_of(head, each)
        )
        if files.isdisjoint(self.changed_files):
            files.update(_files_of_kustomization(head, owner))
        return self._or_all(files)

    def _inputs_differ(self, rendering: Rendering) -> bool:
        """Whether what is out of sight comes from another revision, or gets other variables."""
        head, base, owner = self.head, self.base, rendering.kustomization
        before = head.on_base(owner)
        if base is None or before is None:
            return True
        if rendering.plan is None and _source(base, before.kustomization) != _source(head, owner):
            return True
        old, new = base.variables(before.kustomization).scope, head.variables(owner).scope
        differing = {name for name, _ in old.values.items() ^ new.values.items()}
        hides_a_list = rendering.salvage and rendering.salvage.hidden_folders
        if rendering.needs_outside_files or hides_a_list or not differing:
            return bool(differing)
        texts = [each.built.text for each in rendering.left_out]
        if rest := rendering.salvage:
            texts += map(rest.plan.artifact.tree.text, rest.hidden_files)
        return any(f"${{{name}" in text for name in differing for text in texts)

    def _or_all(self, files: set[str], is_reached: bool = True) -> tuple[str, ...]:
        """Where none of them has changed, any that the cluster reads may be the cause."""
        changed = self.changed_files
        return tuple(sorted(files & changed or (self.head.reads(changed) if is_reached else ())))


def _may_be_there_twice(rendering: Rendering, before: Rendering | None) -> Iterator[Manifest]:
    if before and rendering.salvage:
        known = {each.id for each in before.current}
        added = (each for each in rendering.current if each.id not in known)
        yield from (each for each in added if rendering.salvage.may_define(each.built.id))


def _source(view: Inventory, kustomization: Kustomization) -> object:
    found = view.applied(kustomization.source)
    spec = map_at(found.data, "spec") if found else {}
    return kustomization.source, [spec.get(name) for name in CONTENT_FIELDS]


def _files_of(view: Inventory, manifest: Manifest) -> Iterator[str]:
    if manifest.inputs:
        yield from _files_of_release(view, manifest.inputs)
    elif manifest.resource_set:
        yield from _files_of(view, manifest.resource_set)
    own = lineage(manifest)
    places = [each.spot.location for each in own.writers] if own else []
    if manifest.uses and manifest.owner.key in view.kustomizations:
        variables = view.variables(manifest.owner).by_name
        places += (locate(variables[u.name]) for u in manifest.uses if u.name in variables)
    yield from (each.file for each in places if each)


def _files_of_release(view: Inventory, release: ReleaseInputs) -> Iterator[str]:
    holders = [release.manifest, *(each.holder for each in release.values.layers)]
    if request := release.request:
        source = view.applied(request.source)
        holders += [request.holder, *([source] if source else [])]
    yield from (file for each in dict.fromkeys(holders) for file in _files_of(view, each))
    yield from release.loaded.inputs if release.loaded else ()


def _files_of_kustomization(view: Inventory, kustomization: Kustomization) -> Iterator[str]:
    variables = view.variables(kustomization).by_name.values()
    holders = [kustomization.manifest, view.applied(kustomization.source)]
    for each in dict.fromkeys([*holders, *(variable.holder for variable in variables)]):
        yield from _files_of(view, each) if isinstance(each, Manifest) else ()
