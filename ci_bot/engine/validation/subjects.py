"""Which objects are validated, in what form, and against which schema."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.memo import memoized
from ci_bot.core.objects import CRD, Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.report import Action
from ci_bot.core.structs import struct
from ci_bot.core.yaml.values import load_maps
from ci_bot.engine.builds.documents import Document
from ci_bot.engine.charts.upgrading import reinstalls
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import FromChart, Manifest
from ci_bot.engine.validation.judge import Candidate
from ci_bot.flux.artifact import clean
from ci_bot.flux.helm.release import has_inline_source, is_kept
from ci_bot.flux.installation import CONTROLLERS, controller_of
from ci_bot.flux.kinds import RESOURCE_SET
from ci_bot.flux.metadata import has_switch, is_encrypted, is_ignored
from ci_bot.kube.schemas.catalog import (
    KindSchema,
    defined_kind,
    flux_crds,
    parse_version,
    shipped_version,
)
from ci_bot.kube.schemas.flux_releases import NEWEST, REMOVED_IN
from ci_bot.kube.schemas.served import NoSchema, Unserved, Versions, find_schema, is_built_in
from ci_bot.kube.schemas.validation import validate, with_needed_keys
from ci_bot.kube.schemas.violations import Applier, Flaw, Violation
from ci_bot.kube.snapshot import crd_file

_ENDINGS = (".yaml", ".yml", ".json")


class Kinds:
    """One cluster, on one side of the change."""

    def __init__(self, view: Inventory, folders_on_disk: tuple[Path, ...]) -> None:
        self.view = view
        self._folders_on_disk = folders_on_disk
        self._definitions: dict[ObjectId, Manifest | Json | None] = {}
        self._flux = flux = view.cluster.flux
        # What the target branch applies is evidence of what the cluster serves.
        self._running = view if view.cluster.side == "base" else view.previous
        minor = flux.minor
        if flux.shown_minor is None:
            minor = min([minor, *(n - 1 for api, n in REMOVED_IN.items() if self._in_use(api))])
        # That shows it to be older than we would assume, but not by how much.
        self.flux_is_old = minor < flux.minor
        kubernetes = parse_version(view.cluster.settings.kubernetes_version)
        self.versions = Versions(kubernetes, (2, minor), flux.shown_minor is None)

    @property
    def platform(self) -> object:
        """Where this differs between two sides, an unchanged object may fare differently."""
        return self.versions, list(filter(self._flux.lacks, CONTROLLERS))

    def schema(self, manifest: Manifest) -> KindSchema | Unserved | NoSchema:
        api_version, kind = text_at(manifest.data, "apiVersion"), manifest.id.kind
        found = self.definition(manifest.id)
        crd = found.data if isinstance(found, Manifest) else found
        if crd or not (controller := controller_of(manifest.id)):
            return find_schema(api_version, kind, self.versions, crd)
        if manifest.id.destination:  # a spoke has a Flux of its own
            versions = replace(self.versions, flux=None, flux_is_assumed=True)
        else:
            versions = self.versions
            if self._flux.lacks(controller) and not self._ran_without(controller, api_version):
                return Unserved(needs_controller=controller)
        inline = "OCIRepository" if has_inline_source(manifest.data) else ""
        schema = find_schema(api_version, kind, versions, inline_source=inline)
        is_guess = versions.flux_is_assumed or not self._flux.is_certain
        if is_guess and isinstance(schema, Unserved):
            if schema.needs and (versions.flux_is_assumed or self._in_use(api_version)):
                return find_schema(api_version, kind, replace(versions, flux=(2, NEWEST)))
            if schema.removed_in and (manifest.id.destination or self._in_use(api_version)):
                return NoSchema("Flux")
        return schema

    def newer_than_ours(self, own: ObjectId) -> tuple[str, bool] | None:
        """The product of a kind, if the cluster's may be newer than ours, and whether it is."""
        if self.definition(own):
            return None
        if controller_of(own):
            may_be = self._flux.may_be_newer or own.destination
            return ("Flux", self._flux.minor > NEWEST) if may_be else None
        stated, ours = self.versions.kubernetes, shipped_version("kubernetes")
        if stated and stated <= ours:
            return None
        # A change cannot switch a check off by raising the version itself.
        running = (self._running or self.view).cluster.settings.kubernetes_version
        return "Kubernetes", (parse_version(running) or ours) > ours

    def from_catalogue(self, manifest: Manifest) -> KindSchema | None:
        """It may be of another version than the cluster's."""
        api_version = text_at(manifest.data, "apiVersion")
        return self.view.named_crds.from_catalogue(api_version, manifest.id.kind)

    def _in_use(self, api_version: str) -> bool:
        return self._running is not None and self._running.uses_api(api_version)

    def _ran_without(self, controller: str, api_version: str) -> bool:
        """If the target branch uses a controller that git lacks, it is installed elsewhere."""
        running = self._running
        return bool(
            running and running.cluster.flux.lacks(controller) and self._in_use(api_version)
        )

    def definition(self, instance: ObjectId) -> Manifest | Json | None:
        """The CRD that the object's cluster applies, or else one from a folder or the snapshot."""
        if is_built_in(*instance.group_kind):
            return None
        kind = instance._replace(namespace="", name="")
        if kind not in self._definitions:
            self._definitions[kind] = (
                self._applied(kind)
                or self._in_folders(*kind.group_kind)
                or self._in_snapshot(kind)
                or self._of_the_operator(kind)
            )
        return self._definitions[kind]

    def snapshot_at(self, instance: ObjectId) -> Location | None:
        """The file of its CRD, if that is the snapshot's."""
        snapshot, crd = self.view.cluster.snapshot, self.definition(instance)
        is_from_there = snapshot and crd and crd is self._in_snapshot(instance)
        return (
            snapshot.place(crd_file(*instance.group_kind)) if snapshot and is_from_there else None
        )

    def _in_snapshot(self, kind: ObjectId) -> Json | None:
        """Where git installs Flux, the change may be bringing other CRDs of Flux's own."""
        snapshot = self.view.cluster.snapshot
        is_gits = kind.kind in flux_crds(kind.group) and not self._flux.from_snapshot
        return (
            snapshot.crd(*kind.group_kind)
            if snapshot and not (is_gits or kind.destination)
            else None
        )

    def _applied(self, kind: ObjectId) -> Manifest | None:
        if shipped := flux_crds(kind.group).get(kind.kind):
            # Nearly every change has a Flux object. Knowing the name spares most builds.
            return next(iter(self.view.copies(ObjectId.of(shipped, kind.destination))), None)
        return self.view.crd(kind)

    def _of_the_operator(self, kind: ObjectId) -> Json | None:
        release = self.view.named_crds.of_the_operator if kind.group == RESOURCE_SET[0] else b""
        return next((c for c in _crds([release]) if defined_kind(c) == kind.group_kind), None)

    def _in_folders(self, group: str, kind: str) -> Json | None:
        words = (group.encode(), kind.encode())
        likely = (text for text in self._files if all(word in text for word in words))
        return next((c for c in _crds(likely) if defined_kind(c) == (group, kind)), None)

    @cached_property
    def _files(self) -> list[bytes]:
        tree = self.view.cluster.settings_tree
        in_git = [
            tree.read(path) for path in _files_in(tree, self.view.cluster.settings.crd_folders)
        ]
        on_disk = [text for folder in self._folders_on_disk for text in _on_disk(folder)]
        return in_git + on_disk + self.view.named_crds.files


def changed_in_folders(base: Tree, head: Tree, folders: tuple[str, ...]) -> set[tuple[str, str]]:
    """The kinds whose files in the repository's folders of CRDs have changed."""
    changed = [
        path for path in _files_in(head, folders) if base.files.get(path) != head.files[path]
    ]
    return {defined_kind(crd) for crd in _crds(map(head.read, changed))}


def _files_in(tree: Tree, folders: tuple[str, ...]) -> list[str]:
    paths = (path for folder in folders for path in tree.files_under(clean(folder)))
    return [path for path in paths if path.endswith(_ENDINGS)]


@memoized
def _on_disk(folder: Path) -> list[bytes]:
    files = sorted(path for path in folder.rglob("*") if path.suffix in _ENDINGS)
    try:
        return [path.read_bytes() for path in files if path.is_file()]
    except OSError as error:
        raise CiBotError(f"Cannot read the CRDs in {error.filename}: {error.strerror}.") from None


def _crds(files: Iterable[bytes]) -> Iterator[Json]:
    for content in files:
        yield from _crds_in(content)


@memoized
def _crds_in(content: bytes) -> list[Json]:
    objects = [each for data in load_maps(content) for each in list_at(data, "items") or [data]]
    return [data for data in objects if ObjectId.of(data).group_kind == CRD]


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
        return None if (self.manifest.release and is_hook) or self._is_reinstalled else self.before

    @property
    def _is_reinstalled(self) -> bool:
        """Its release is uninstalled first, which deletes it."""
        old, new = self.before and self.before.made, self.manifest.made
        if not (self.before and isinstance(old, FromChart) and isinstance(new, FromChart)):
            return False
        is_deleted = not old.from_crds_folder and not is_kept(self.before.data)
        is_same = old.release.manifest.id == new.release.manifest.id
        return is_deleted and is_same and reinstalls(old.release, new.release)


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


def is_switched_on(before: Manifest, subject: Subject) -> bool:
    """Flux did not send it on the base, so no fault of it has shown there."""
    return subject.affected and not _is_sent(Subject(before, before))


def _is_sent(subject: Subject) -> bool:
    if subject.manifest.made:
        return True
    data = subject.manifest.with_common_metadata(subject.manifest.data)
    return not is_ignored(data) and not (subject.before and has_switch(data, "ssa", "IfNotPresent"))


def version_of(manifest: Manifest, schema: KindSchema) -> Candidate:
    if manifest.release:
        return _of_document(manifest.document, schema, Applier.HELM)
    if manifest.copied_from and manifest.id.group_kind == ("", "Secret"):
        return _of_data(with_needed_keys(manifest.data), schema, Applier.KUSTOMIZATION)
    if not manifest.owner.spec.get("commonMetadata"):
        return _of_document(manifest.document, schema, Applier.KUSTOMIZATION)
    data = manifest.with_common_metadata(manifest.data)
    version = _of_data(data, schema, Applier.KUSTOMIZATION)
    # One entry that is no string has cost the object all of its own.
    lost = [
        Violation(Flaw.LABEL_TYPE, ("metadata", place, key), "a string", refused=False)
        for place in ("labels", "annotations")
        for key, value in map_at(manifest.data, "metadata", place).items()
        if not isinstance(value, str | None) and map_at(data, "metadata", place).get(key) != value
    ]
    violations = (*lost, *version.validation.violations)
    return replace(version, validation=replace(version.validation, violations=violations))


@memoized
def _of_document(document: Document, schema: KindSchema, applier: Applier) -> Candidate:
    return _of_data(document.data, schema, applier)


def _of_data(data: Json, schema: KindSchema, applier: Applier) -> Candidate:
    if is_encrypted(data):  # whether it will be decrypted is another rule's matter
        data = {key: value for key, value in data.items() if key != "sops"}
    return Candidate(data, schema, applier, validate(data, schema, applier))
