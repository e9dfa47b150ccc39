"""Where a cluster's kinds are defined: in its own output, in folders of CRDs, or in our schemas."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from ci_bot.flux.artifact import clean
from ci_bot.git.tree import Tree
from ci_bot.model.errors import CiBotError
from ci_bot.model.objects import CRD, Json, ObjectId, list_at, text_at
from ci_bot.render.manifest import Manifest
from ci_bot.render.view import ClusterView
from ci_bot.schemas.catalog import KindSchema, defined_kind, flux_crds
from ci_bot.schemas.served import (
    NoSchema,
    Unserved,
    Versions,
    find_schema,
    is_built_in,
    parse_version,
)
from ci_bot.syntax.values import load_maps

_ENDINGS = (".yaml", ".yml", ".json")


class Kinds:
    """One cluster, on one side of the change."""

    def __init__(self, view: ClusterView, folders_on_disk: tuple[Path, ...]) -> None:
        self.view = view
        self._folders_on_disk = folders_on_disk
        self._definitions: dict[tuple[str, str], Manifest | Json | None] = {}
        self.versions = Versions(
            parse_version(view.cluster.settings.kubernetes_version),
            (2, view.cluster.controller.minor),
        )

    def schema(self, data: Json) -> KindSchema | Unserved | NoSchema:
        api_version, kind = text_at(data, "apiVersion"), text_at(data, "kind")
        found = self.definition(api_version.rpartition("/")[0], kind)
        crd = found.data if isinstance(found, Manifest) else found
        return find_schema(api_version, kind, self.versions, crd)

    def definition(self, group: str, kind: str) -> Manifest | Json | None:
        """The CRD that the cluster applies, or else one from a folder."""
        if is_built_in(group, kind):
            return None
        if (group, kind) not in self._definitions:
            found = self._applied(group, kind) or self._in_folders(group, kind)
            self._definitions[group, kind] = found
        return self._definitions[group, kind]

    def _applied(self, group: str, kind: str) -> Manifest | None:
        if shipped := flux_crds(group).get(kind):
            # Nearly every change has a Flux object. Knowing the name spares most builds.
            return next(iter(self.view.owners(ObjectId.of(shipped))), None)
        found = self.view.crd(group, kind)
        return found if isinstance(found, Manifest) else None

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


@lru_cache(maxsize=16)
def _on_disk(folder: Path) -> list[bytes]:
    files = sorted(path for path in folder.rglob("*") if path.suffix in _ENDINGS)
    try:
        return [path.read_bytes() for path in files if path.is_file()]
    except OSError as error:
        raise CiBotError(f"Cannot read the CRDs in {error.filename}: {error.strerror}.") from None


def _crds(files: Iterable[bytes]) -> Iterator[Json]:
    for content in files:
        yield from _crds_in(content)


@lru_cache(maxsize=256)
def _crds_in(content: bytes) -> list[Json]:
    objects = [each for data in load_maps(content) for each in list_at(data, "items") or [data]]
    return [data for data in objects if ObjectId.of(data)[:2] == CRD]
