"""The roots that git defines: bootstrapped, made by a FluxInstance, or rendering themselves."""

import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

from ci_bot.core.findings import Location
from ci_bot.core.objects import Json, ObjectId, map_at, text_at
from ci_bot.core.report import is_among
from ci_bot.core.text import code
from ci_bot.engine.discovery.cluster import (
    DEFAULT_NAME,
    Root,
    instance_root,
    instance_spec,
    path_in_source,
    root_kustomization,
)
from ci_bot.engine.discovery.survey import (
    PACKAGED_KINDS,
    VARIABLE,
    Survey,
    folders_above,
    is_a_sample,
    is_below_clusters,
    is_shared,
)
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import clean, join
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.flux.secrets import as_value
from ci_bot.flux.sources import source_named

_SYNC_FILE = "gotk-sync.yaml"
_SYNC, _INSTANCE = re.compile(rb'sync"?:'), re.compile(rb'FluxInstance|instance"?:')
_ROOT_NAME = re.compile(rb"""\nmetadata:\s+(?:namespace: \S+\s+)?name: ["']?flux-system["']?\s""")


class Declared:
    def __init__(self, survey: Survey, moved: Collection[str] = ()) -> None:
        """`moved` has the folders that running clusters read, and that this tree lacks."""
        self._survey, self._tree, self._plan = survey, survey.tree, survey.plan
        self._moved = moved

    @cached_property
    def roots(self) -> list[Root]:
        found: dict[str, Root] = {}
        for root in self._stated:
            if not self.is_in_a_template(root.path):
                found.setdefault(root.path, root)
        sources = {_source_of(each.kustomization).name for each in found.values()}
        for root in self._self_rendering(found.keys()):
            # Beside a real root, one with its source is an app that is no longer listed.
            is_leftover = root.inferred and _source_of(root.kustomization).name in sources
            if not is_leftover and not self.is_in_a_template(root.path):
                found.setdefault(root.path, root)
        guesses = [folder for folder in self._possible_roots() if folder not in found]
        included = {f for path in (*found, *guesses) for f in self._plan(path).reads.folders}
        for folder in guesses:
            if folder not in included and (confirmed := self._confirmed(folder)):
                found[folder] = confirmed
        return [root for _, root in sorted(found.items()) if not self._is_base(root, found)]

    @cached_property
    def templates(self) -> list[Root]:
        """The roots of other repositories, whose files are kept in a folder of this one."""
        tops = {root.path: self._other_top(root) for root in self._stated}
        real = [path for path, top in tops.items() if not top]
        return [
            replace(root, top=top, kustomization=_seed(root.path, root.kustomization, top))
            for root in self._stated
            if (top := tops[root.path]) and not any(is_among(path, [top]) for path in real)
        ]

    def is_in_a_template(self, folder: str) -> bool:
        return is_among(folder, {each.top for each in self.templates})

    def _other_top(self, root: Root) -> str:
        """The folder that a bootstrap file's path starts from, if that is not our top."""
        if root.top or root.instance is not None or not root.declared_at:
            return ""
        objects = self._survey.objects(root.declared_at.file)
        paths = (text_at(data, "spec", "path") for data, at in objects if at == root.declared_at)
        written = clean(next(paths, ""))
        if not written or written in self._moved:
            return ""
        if root.path.endswith(f"/{written}"):
            return root.path.removesuffix(f"/{written}")
        # The last part may be a placeholder, as in `clusters/CLUSTER_NAME`.
        ours, theirs = posixpath.dirname(root.path), posixpath.dirname(written)
        return ours.removesuffix(f"/{theirs}") if ours.endswith(f"/{theirs}") else ""

    @cached_property
    def _stated(self) -> list[Root]:
        return [*self._bootstrapped(), *self._instances()]

    def _bootstrapped(self) -> Iterator[Root]:
        for file in (f for f in self._survey.yaml if posixpath.basename(f) == _SYNC_FILE):
            objects = {text_at(data, "kind"): (data, at) for data, at in self._survey.objects(file)}
            data, at = objects.get("Kustomization", ({}, Location(file)))
            source = objects["GitRepository"][0] if "GitRepository" in objects else None
            written = clean(text_at(data, "spec", "path"))
            top = self._survey.top_for(written, _source_of(data).kind, file)
            declared = join(top, written)
            is_named = bool(data) and self._tree.is_folder(declared)
            above, own_folder = posixpath.split(posixpath.dirname(file))
            conventional = own_folder in (DEFAULT_NAME, ObjectId.of(data).namespace or DEFAULT_NAME)
            if conventional and not top and (is_below_clusters(above) or not is_named):
                yield Root(above, _seed(above, data), at, source)
            elif is_named:
                yield _packaged(Root(declared, _seed(declared, data, top), at, source), top)

    def _instances(self) -> Iterator[Root]:
        for file, content in self._survey.yaml.items():
            if not (_SYNC.search(content) and _INSTANCE.search(content)):
                continue
            for data, at in self._survey.objects(file):
                sync = map_at(instance_spec(data), "sync")
                if text_at(sync, "path") or (data.get("kind") == "FluxInstance" and sync):
                    written = clean(text_at(sync, "path"))
                    top = self._survey.top_for(written, text_at(sync, "kind"), file)
                    for folder in self._survey.folders_like(join(top, written)):
                        if not self._is_an_example(file, folder):
                            yield _packaged(instance_root(data, folder, at, top), top)

    def _is_an_example(self, file: str, folder: str) -> bool:
        """A FluxInstance in docs or in a chart's templates, whose path shows no sign of a root."""
        files = (file, *self._survey.paths_by_file)
        is_a_root = folder and any(is_among(each, [folder]) for each in files)
        return is_a_sample(posixpath.dirname(file)) and not (is_a_root or is_below_clusters(folder))

    def _self_rendering(self, roots: Collection[str]) -> Iterator[Root]:
        """Kustomizations that are defined by a file which their own build reads."""
        for file, paths in self._survey.paths_by_file.items():
            is_packaged = any(kind.encode() in self._survey.yaml[file] for kind in PACKAGED_KINDS)
            tops = folders_above(file) if is_packaged else [""]
            folders = {join(top, path) for top in tops for path in paths if path or not top}
            own = {f for f in folders if self._tree.is_folder(f) and file in self._plan(f).inputs}
            for data, at in self._survey.objects(file) if own else ():
                written = clean(text_at(data, "spec", "path"))
                top = self._survey.top_for(written, _source_of(data).kind, file)
                folder = join(top, written)
                if ObjectId.of(data).group_kind != KUSTOMIZATION or folder not in own:
                    continue
                root = _packaged(Root(folder, _seed(folder, data, top), at), top)
                if ObjectId.of(data).name == DEFAULT_NAME:
                    yield root
                elif not self._is_created_by_another(root, file, roots):
                    yield from self._if_its_source_is_ours(root, file)

    def _is_created_by_another(self, root: Root, file: str, roots: Collection[str]) -> bool:
        """An app can list its own Kustomization too."""
        written = clean(text_at(root.kustomization, "spec", "path"))
        by_file = self._survey.paths_by_file
        declaring = {file, *(name for name, paths in by_file.items() if written in paths)}
        folders = {*self._survey.applied_folders, *roots}
        if root.top:
            paths = {join(root.top, path) for paths in by_file.values() for path in paths if path}
            folders.update(filter(self._tree.is_folder, paths))
        return any(not declaring.isdisjoint(self._plan(f).inputs) for f in folders - {root.path})

    def _if_its_source_is_ours(self, root: Root, file: str) -> Iterator[Root]:
        source, plan = _source_of(root.kustomization), self._plan(root.path)
        # A scan of the top reads every file, so that alone shows nothing about an artifact.
        if not root.path and source.kind in PACKAGED_KINDS and "/" in file and not plan.file:
            return
        if is_below_clusters(root.path) or plan.may_hold(source.kind, source.name):
            yield root
        elif root.path and not is_a_sample(root.path) and not self._survey.defines(source):
            yield replace(root, inferred="it holds a Kustomization that builds it")

    def _possible_roots(self) -> list[str]:
        """Folders that may render a root whose path is a variable, or is set by a patch."""
        folders = set()
        for file, paths in self._survey.paths_by_file.items():
            patterns = (path for path in paths if "${" in path)
            candidates = {f for path in patterns for f in self._survey.folders_like(path)}
            if _ROOT_NAME.search(self._survey.yaml[file]):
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
        for built in self._survey.context.builder.build(plan).documents:
            if built.id.group_kind == KUSTOMIZATION and folder in self._survey.folders_like(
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
        if file not in self._plan(root.path).inputs or is_shared(root.path):
            return True
        paths = self._survey.paths_by_file.get(file)
        return paths is not None and path_in_source(root.path, root.top) not in paths


def _own_path(data: Json) -> str:
    variables = map_at(data, "spec", "postBuild", "substitute")
    path = text_at(data, "spec", "path")
    return clean(VARIABLE.sub(lambda match: as_value(variables.get(match[1])) or match[0], path))


def _seed(folder: str, data: Json, top: str = "") -> Json:
    identity = ObjectId.of(data)
    name, namespace = identity.name or DEFAULT_NAME, identity.namespace or DEFAULT_NAME
    return root_kustomization(path_in_source(folder, top), name, namespace, map_at(data, "spec"))


def _source_of(data: Json) -> ObjectId:
    return source_named(ObjectId.of(data), map_at(data, "spec", "sourceRef"))


def _packaged(root: Root, top: str) -> Root:
    if not top:
        return root
    return replace(root, top=top, inferred=f"its source is taken to be made from {code(top)}")
