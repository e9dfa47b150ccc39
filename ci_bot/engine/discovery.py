"""Finds the clusters of a repository from its files."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache, cached_property

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import matches
from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json, ObjectId, map_at, text_at
from ci_bot.core.yaml.parser import parse
from ci_bot.engine.builds.plan import Plan
from ci_bot.engine.cluster import (
    DEFAULT_NAME,
    Root,
    instance_root,
    instance_spec,
    root_kustomization,
)
from ci_bot.engine.context import BuildContext
from ci_bot.engine.manifest import KUSTOMIZATION
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import clean
from ci_bot.flux.secrets import as_value

_SYNC_FILE = "gotk-sync.yaml"
_FLUX_KUSTOMIZATION = b"kustomize.toolkit.fluxcd.io/v1"
_PATH = re.compile(rb"""path["']?: +["']?((?:\$\{[^}\n]*\}|[^\n\r"',#}])+)""")
_ROOT_NAME = re.compile(rb"""\nmetadata:\s+(?:namespace: \S+\s+)?name: ["']?flux-system["']?\s""")
_VARIABLE = re.compile(r"\$\{(\w*)[^}]*\}")
_SHARED_FOLDERS = ("base", "common", "shared", "template")


def discover(tree: Tree, context: BuildContext) -> list[Root]:
    return _Search(tree, context).roots()


def is_below_clusters(folder: str) -> bool:
    return "clusters" in folder.split("/")[:-1]


class _Search:
    def __init__(self, tree: Tree, context: BuildContext) -> None:
        self._context = context
        self._artifact = context.artifact(tree)
        self._tree = self._artifact.tree
        self._plan = cache(self._planned)

    def roots(self) -> list[Root]:
        found: dict[str, Root] = {}
        for root in (*self._bootstrapped(), *self._instances(), *self._self_rendering()):
            found.setdefault(root.path, root)
        guesses = [folder for folder in self._possible_roots() if folder not in found]
        included = {f for path in (*found, *guesses) for f in self._plan(path).reads.folders}
        for folder in guesses:
            if folder not in included and (confirmed := self._confirmed(folder)):
                found[folder] = confirmed
        return [root for _, root in sorted(found.items()) if not self._is_base(root, found)]

    @cached_property
    def _yaml(self) -> dict[str, bytes]:
        files = {p: blob for p, blob in self._tree.files.items() if p.endswith((".yaml", ".yml"))}
        self._tree.blobs.load(files.values())
        return {path: self._tree.blobs.read(blob) for path, blob in files.items()}

    @cached_property
    def _paths_by_file(self) -> dict[str, set[str]]:
        """The paths that each file's Kustomizations may have."""
        return {
            file: _paths_in(content)
            for file, content in self._yaml.items()
            if _FLUX_KUSTOMIZATION in content and b"\nkind: CustomResourceDefinition" not in content
        }

    def _objects(self, file: str) -> Iterator[tuple[Json, Location]]:
        for node in parse(self._yaml[file]).documents:
            if isinstance(data := node.value(), dict):
                lines = (node.line_of("spec", *f) for f in (["path"], ["sync", "path"]))
                chart_line = node.line_of("spec", "values", "instance", "sync", "path")
                yield data, Location(file, max(*lines, chart_line))

    def _planned(self, folder: str) -> Plan:
        plan = self._context.plan(self._artifact, {"path": folder})
        assert plan
        return plan

    def _bootstrapped(self) -> Iterator[Root]:
        for file in (file for file in self._yaml if posixpath.basename(file) == _SYNC_FILE):
            objects = {text_at(data, "kind"): (data, at) for data, at in self._objects(file)}
            data, at = objects.get("Kustomization", ({}, Location(file)))
            source = objects["GitRepository"][0] if "GitRepository" in objects else None
            declared = clean(text_at(data, "spec", "path"))
            above, own_folder = posixpath.split(posixpath.dirname(file))
            conventional = own_folder in (DEFAULT_NAME, ObjectId.of(data).namespace or DEFAULT_NAME)
            if conventional and (is_below_clusters(above) or not self._is_named(data, declared)):
                yield Root(above, _seed(above, data), at, source)
            elif self._is_named(data, declared):
                yield Root(declared, _seed(declared, data), at, source)

    def _is_named(self, data: Json, folder: str) -> bool:
        return bool(data) and self._tree.is_folder(folder)

    def _instances(self) -> Iterator[Root]:
        for file, content in self._yaml.items():
            if b"sync:" not in content or not (
                b"FluxInstance" in content or b"instance:" in content
            ):
                continue
            for data, at in self._objects(file):
                sync = map_at(instance_spec(data), "sync")
                if text_at(sync, "path") or (data.get("kind") == "FluxInstance" and sync):
                    for folder in self._folders_like(clean(text_at(sync, "path"))):
                        yield instance_root(data, folder, at)

    def _self_rendering(self) -> Iterator[Root]:
        """Kustomizations that are defined by a file which their own build reads."""
        for file, paths in self._paths_by_file.items():
            own = {p for p in paths if self._tree.is_folder(p) and file in self._plan(p).inputs}
            for data, at in self._objects(file) if own else ():
                folder = clean(text_at(data, "spec", "path"))
                is_flux = ObjectId.of(data).group_kind == KUSTOMIZATION
                if is_flux and folder in own and self._is_root(data, folder, file):
                    yield Root(folder, _seed(folder, data), at)

    def _is_root(self, data: Json, folder: str, file: str) -> bool:
        """An app can list its own Kustomization too; a root is one that nothing else creates."""
        if ObjectId.of(data).name == DEFAULT_NAME:
            return True
        kind, name = (text_at(data, "spec", "sourceRef", field) for field in ("kind", "name"))
        if not is_below_clusters(folder) and not self._plan(folder).may_hold(kind, name):
            return False
        declaring = {
            file,
            *(name for name, paths in self._paths_by_file.items() if folder in paths),
        }
        others = {path for paths in self._paths_by_file.values() for path in paths}
        folders = {each for path in others for each in self._folders_like(path)} - {folder}
        return all(declaring.isdisjoint(self._plan(each).inputs) for each in folders)

    def _possible_roots(self) -> list[str]:
        """Folders that may render a root whose path is a variable, or is set by a patch."""
        folders = set()
        for file, paths in self._paths_by_file.items():
            patterns = (path for path in paths if "${" in path)
            candidates = {folder for path in patterns for folder in self._folders_like(path)}
            if _ROOT_NAME.search(self._yaml[file]):
                candidates |= self._overlays_below_clusters
            folders |= {folder for folder in candidates if file in self._plan(folder).inputs}
        return sorted(folders)

    @cached_property
    def _overlays_below_clusters(self) -> set[str]:
        files = (p for p in self._tree.files if posixpath.basename(p) in kustomization_file.NAMES)
        folders = (posixpath.dirname(file).removesuffix(f"/{DEFAULT_NAME}") for file in files)
        return set(filter(is_below_clusters, folders))

    def _confirmed(self, folder: str) -> Root | None:
        plan = self._plan(folder)
        if plan.reads.remote or plan.reads.outside:
            return None
        for built in self._context.builder.build(plan).documents:
            if built.id.group_kind == KUSTOMIZATION and folder in self._folders_like(
                _own_path(built.data)
            ):
                return Root(folder, _seed(folder, built.data), Location(plan.file or folder))
        return None

    def _is_base(self, root: Root, roots: dict[str, Root]) -> bool:
        """Whether other roots only borrow this one's definition and patch it."""
        file = root.declared_at.file if root.declared_at else ""
        others = (path for path in roots if path != root.path)
        if root.instance is not None or not any(file in self._plan(p).inputs for p in others):
            return False
        if file not in self._plan(root.path).inputs or root.path.endswith(_SHARED_FOLDERS):
            return True
        return file in self._paths_by_file and root.path not in self._paths_by_file[file]

    def _folders_like(self, path: str) -> list[str]:
        """The folders that a path stands for, with any text for each variable."""
        if "${" not in path:
            return [path] if self._tree.is_folder(path) else []
        folders = [""]
        for part in _VARIABLE.sub("*", path).split("/"):
            entries = (entry for folder in folders for entry in self._tree.entries(folder))
            folders = [entry for entry in entries if matches(part, posixpath.basename(entry))]
        return [folder for folder in folders if self._tree.is_folder(folder)]


@memoized
def _paths_in(content: bytes) -> set[str]:
    return {clean(path.decode(errors="replace").strip()) for path in _PATH.findall(content)}


def _own_path(data: Json) -> str:
    variables = map_at(data, "spec", "postBuild", "substitute")
    path = text_at(data, "spec", "path")
    return clean(_VARIABLE.sub(lambda match: as_value(variables.get(match[1])) or match[0], path))


def _seed(folder: str, data: Json) -> Json:
    identity = ObjectId.of(data)
    name, namespace = identity.name or DEFAULT_NAME, identity.namespace or DEFAULT_NAME
    return root_kustomization(folder, name, namespace, map_at(data, "spec"))
