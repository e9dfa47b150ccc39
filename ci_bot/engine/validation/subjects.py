"""Which objects are validated, and what each is applied over."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.objects import CRD
from ci_bot.core.report import Action
from ci_bot.core.structs import struct
from ci_bot.engine.charts.upgrading import reinstalls
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.validation.kinds import Kinds, changed_in_folders
from ci_bot.flux.helm.release import is_hook
from ci_bot.flux.installation import controller_of
from ci_bot.flux.metadata import has_switch, is_ignored
from ci_bot.kube.schemas.catalog import defined_kind


@struct
class Subject:
    manifest: Manifest
    # What the cluster holds now. The very same manifest, if the change leaves it alone.
    before: Manifest | None
    # False if it is only looked at because everything is.
    affected: bool = True
    # The change alters the CRD of its kind.
    redefined: bool = False
    # A chart's hook that Helm does not run now.
    is_idle: bool = False

    @property
    def is_forced(self) -> bool:
        if self.manifest.release:
            return False
        sides = filter(None, (self.manifest, self.before))
        holders = [side.labelled for side in sides]
        if maker := self.manifest.resource_set:
            holders.append(maker.labelled)
        elif self.manifest.owner.spec.get("force") is True:
            return True
        group = self.manifest.switch_group
        return any(has_switch(each, "force", "enabled", group) for each in holders)

    @property
    def updates(self) -> Manifest | None:
        """The object that it is applied over. Helm deletes a hook before it runs it again."""
        is_rerun = self.manifest.release and is_hook(self.manifest.data)
        return None if is_rerun or self._is_reinstalled else self.before

    def is_switched_on(self, before: Manifest) -> bool:
        """Flux did not send it on the base, so no fault of it has shown there."""
        return self.affected and not _is_sent(Subject(before, before))

    @property
    def _is_reinstalled(self) -> bool:
        """Its release is uninstalled first, which deletes it."""
        old, new = self.before and self.before.inputs, self.manifest.inputs
        if not (self.before and old and new) or self.before.outlives_its_release:
            return False
        return old.manifest.id == new.manifest.id and reinstalls(old, new)


def subjects(change: Change, head: Kinds, base: Kinds | None) -> list[Subject]:
    # What one owner leaves in the cluster, the next one updates.
    left = {each.id: each.before for each in change.with_action(Action.ORPHANED)}
    # Flux tries out the whole object, even the fields that `spec.ignore` then holds back.
    found = {
        each.after: Subject(each.after.in_git or each.after, each.before or left.get(each.id))
        for each in (*change.objects, *change.held_back)
        if each.after
    }
    for manifest in _of_redefined_kinds(change):
        subject = found.get(manifest, Subject(manifest, manifest))
        found[manifest] = replace(subject, redefined=True)
    upgraded = base is not None and base.platform != head.platform
    is_a_plan = base is not None and base.versions.kubernetes != head.versions.kubernetes
    if change.everything or upgraded:
        for rendering in change.after.values():
            for manifest in rendering.current:
                affected = upgraded and (is_a_plan or bool(controller_of(manifest.id)))
                if affected or change.everything:
                    found.setdefault(manifest, Subject(manifest, manifest, affected))
    for each in change.releases:
        if each.after and (change.everything or is_a_plan):
            for manifest in each.after.manifests.values():
                found.setdefault(manifest, Subject(manifest, manifest, affected=is_a_plan))
    for hook in found.keys() & change.idle_hooks:
        found[hook] = replace(found[hook], is_idle=True)
    # CRDs go first: the server has to drop a kind to try out that kind's definition.
    return sorted(filter(_is_sent, found.values()), key=lambda s: s.manifest.id.group_kind != CRD)


def _of_redefined_kinds(change: Change) -> Iterator[Manifest]:
    head, base = change.head, change.base
    crds = [(each.before, each.after) for each in change.objects if each.id.group_kind == CRD]
    touched = {defined_kind(new.data) for _, new in crds if new}
    # Looking into charts is dear, so a new CRD or a new label on one is not enough for that.
    altered = {
        defined_kind(new.data)
        for old, new in crds
        if old and new and old.data.get("spec") != new.data.get("spec")
    }
    if base:
        folders = head.cluster.settings.crd_folders
        altered |= changed_in_folders(
            base.cluster.settings_tree, head.cluster.settings_tree, folders
        )
    for kind in sorted(touched | altered):
        instances = head.of_kind(*kind) if kind in altered else head.applied_of_kind(*kind)
        yield from (each for each in instances if head.render(each.owner).is_shown)


def _is_sent(subject: Subject) -> bool:
    if subject.manifest.made:
        return True
    data = subject.manifest.labelled
    return not is_ignored(data) and not (subject.before and has_switch(data, "ssa", "IfNotPresent"))
