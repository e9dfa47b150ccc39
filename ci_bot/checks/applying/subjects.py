"""Which objects are checked, and in what form."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from ci_bot.checks.applying.judge import Version
from ci_bot.checks.applying.kinds import Kinds, changed_in_folders
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.flux.metadata import has_switch, is_encrypted, is_ignored
from ci_bot.model.objects import CRD, Json, map_at, text_at
from ci_bot.render.builds.documents import Document
from ci_bot.render.manifest import HELM_RELEASE, Manifest
from ci_bot.schemas.catalog import KindSchema, defined_kind
from ci_bot.schemas.validation import validate
from ci_bot.schemas.violations import Applier, Fault, Violation


@dataclass(frozen=True)
class Subject:
    manifest: Manifest
    # What the cluster holds now. The very same manifest, if the change leaves it alone.
    before: Manifest | None
    # False if it is only looked at because everything is.
    affected: bool = True
    # The change alters the CRD of its kind.
    redefined: bool = False

    @property
    def is_forced(self) -> bool:
        if self.manifest.release:
            return False
        sides = filter(None, (self.manifest, self.before))
        holders = [side.with_common_metadata(side.data) for side in sides]
        if maker := self.manifest.resource_set:
            holders.append(maker.with_common_metadata(maker.data))
        elif self.manifest.owner.spec.get("force") is True:
            return True
        group = self.manifest.switch_group
        return any(has_switch(each, "force", "enabled", group) for each in holders)

    @property
    def updates(self) -> Manifest | None:
        """The object that it is applied over. Helm deletes a hook before it runs it again."""
        is_hook = text_at(self.manifest.data, "metadata", "annotations", "helm.sh/hook")
        return None if self.manifest.release and is_hook else self.before


def subjects(change: ClusterChange, head: Kinds, base: Kinds | None) -> list[Subject]:
    found = {each.after: Subject(each.after, each.before) for each in change.objects if each.after}
    for manifest in _of_redefined_kinds(change):
        subject = found.get(manifest, Subject(manifest, manifest))
        found[manifest] = replace(subject, redefined=True)
    upgraded = base is not None and base.versions != head.versions
    if change.everything or upgraded:
        for rendering in change.after.values():
            for manifest in rendering.current:
                affected = upgraded and manifest.id.group.endswith(".fluxcd.io")
                if affected or change.everything:
                    found.setdefault(manifest, Subject(manifest, manifest, affected))
    for release in (each.after for each in change.releases if each.after and change.everything):
        for manifest in release.manifests.values():
            found.setdefault(manifest, Subject(manifest, manifest, affected=False))
    # CRDs go first: the server has to drop a kind to try out that kind's definition.
    return sorted(filter(_is_sent, found.values()), key=lambda s: s.manifest.id.group_kind != CRD)


def _of_redefined_kinds(change: ClusterChange) -> Iterator[Manifest]:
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
        yield from (each for each in head.of_kind(*kind) if head.render(each.owner).is_shown)
    if altered and head.candidates(HELM_RELEASE[1]):
        yield from head.made_by_charts(altered)


def _is_sent(subject: Subject) -> bool:
    if subject.manifest.made:
        return True
    data = subject.manifest.with_common_metadata(subject.manifest.data)
    return not is_ignored(data) and not (subject.before and has_switch(data, "ssa", "IfNotPresent"))


def version_of(manifest: Manifest, schema: KindSchema) -> Version:
    if manifest.release:
        return _of_document(manifest.document, schema, Applier.HELM)
    if not manifest.owner.spec.get("commonMetadata"):
        return _of_document(manifest.document, schema, Applier.KUSTOMIZATION)
    data = manifest.with_common_metadata(manifest.data)
    version = _of_data(data, schema, Applier.KUSTOMIZATION)
    # One entry that is no string has cost the object all of its own.
    lost = [
        Violation(Fault.LABEL_TYPE, ("metadata", place, key), "a string", refused=False)
        for place in ("labels", "annotations")
        for key, value in map_at(manifest.data, "metadata", place).items()
        if not isinstance(value, str | None) and map_at(data, "metadata", place).get(key) != value
    ]
    violations = (*lost, *version.validation.violations)
    return replace(version, validation=replace(version.validation, violations=violations))


@lru_cache(maxsize=8192)
def _of_document(document: Document, schema: KindSchema, applier: Applier) -> Version:
    return _of_data(document.data, schema, applier)


def _of_data(data: Json, schema: KindSchema, applier: Applier) -> Version:
    if is_encrypted(data):  # whether it will be decrypted is another rule's matter
        data = {key: value for key, value in data.items() if key != "sops"}
    return Version(data, schema, applier, validate(data, schema, applier))
