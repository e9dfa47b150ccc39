"""Which schema each kind has on one cluster."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.memo import memoized
from ci_bot.core.objects import CRD, Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.yaml.values import load_maps
from ci_bot.engine.builds.documents import Document
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux.artifact import clean
from ci_bot.flux.helm.release import has_inline_source
from ci_bot.flux.installation import CONTROLLERS, controller_of
from ci_bot.flux.kinds import RESOURCE_SET
from ci_bot.flux.metadata import is_encrypted
from ci_bot.kube.judge import Candidate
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

    @staticmethod
    def candidate(manifest: Manifest, schema: KindSchema) -> Candidate:
        if manifest.release:
            return _of_document(manifest.document, schema, Applier.HELM)
        if manifest.copied_from and manifest.id.group_kind == ("", "Secret"):
            return _of_data(with_needed_keys(manifest.data), schema, Applier.KUSTOMIZATION)
        if not manifest.owner.spec.get("commonMetadata"):
            return _of_document(manifest.document, schema, Applier.KUSTOMIZATION)
        data = manifest.labelled
        version = _of_data(data, schema, Applier.KUSTOMIZATION)
        # One entry that is no string has cost the object all of its own.
        lost = [
            Violation(Flaw.LABEL_TYPE, ("metadata", place, key), "a string", refused=False)
            for place in ("labels", "annotations")
            for key, value in map_at(manifest.data, "metadata", place).items()
            if not isinstance(value, str | None)
            and map_at(data, "metadata", place).get(key) != value
        ]
        violations = (*lost, *version.validation.violations)
        return replace(version, validation=replace(version.validation, violations=violations))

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


@memoized
def _of_document(document: Document, schema: KindSchema, applier: Applier) -> Candidate:
    return _of_data(document.data, schema, applier)


def _of_data(data: Json, schema: KindSchema, applier: Applier) -> Candidate:
    if is_encrypted(data):  # whether it will be decrypted is another rule's matter
        data = {key: value for key, value in data.items() if key != "sops"}
    return Candidate(data, schema, applier, validate(data, schema, applier))
