"""The clusters of a repository: those that are found, and those that .ci-bot.yaml names."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from ci_bot.core.config.settings import (
    FILE_NAME,
    ClusterSettings,
    RepositorySettings,
    SettingsFile,
    settings_of,
)
from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import nearest
from ci_bot.core.objects import ObjectId, map_at
from ci_bot.core.report import is_among
from ci_bot.core.structs import struct
from ci_bot.core.tools.runner import cores
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.discovery.cluster import Cluster, Root, path_in_source, root_kustomization
from ci_bot.engine.discovery.search import Search
from ci_bot.engine.discovery.survey import is_below_clusters
from ci_bot.engine.discovery.walk import walk
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.flux.artifact import clean

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class NoCluster(CiBotError):
    def __init__(self) -> None:
        super().__init__(
            "No Flux cluster was found in this repository, so nothing was checked. ci-bot looks "
            "for a flux-system/gotk-sync.yaml, a FluxInstance, a Kustomization that renders "
            "itself, or a folder below clusters/ whose Kustomizations take paths of this "
            f"repository. Name a root with `--path DIR`, or in {FILE_NAME}: "
            "`ci-bot init` writes a starter file."
        )


class UnknownCluster(CiBotError):
    pass


@struct
class Member:
    root: Root
    settings: ClusterSettings


def members(
    tree: Tree,
    file: SettingsFile,
    context: BuildContext,
    paths: Collection[str] = (),
    moved: Collection[str] = (),
) -> dict[str, Member]:
    """With `paths`, only the roots in those folders. `moved` is as for `Declared`."""
    settings, search = file.settings, Search(tree, context, moved)
    roots = search.roots if settings.discover else []
    if any(own.path is not None for own in settings.clusters.values()):
        # Whoever lists their roots has no use for a guess at more.
        listed = {name for name, own in settings.clusters.items() if own.path is None}
        roots = [each for each in roots if not each.is_guess or _short_name(each.path) in listed]
    found = _named(roots)
    for name, own in settings.clusters.items():
        root = found.get(name)
        if own.path is not None:
            path = clean(own.path)
            same = [
                found.pop(other)
                for other, each in list(found.items())
                if path in (each.path, path_in_source(each.path, each.top))
            ]
            at = Location(FILE_NAME, file.line_of("clusters", name, "path"))
            root = replace(same[0], inferred="") if same else search.root_at(path, at)
        if root:
            found[name] = _with_root_settings(root, own)
    if paths:
        found = _within(paths, found, search, tree)
    return {
        name: Member(root, _merged(settings, settings.clusters.get(name, ClusterSettings())))
        for name, root in sorted(found.items())
        if not (name in settings.clusters and settings.clusters[name].ignore)
    }


def _within(
    paths: Collection[str], found: dict[str, Root], search: Search, tree: Tree
) -> dict[str, Root]:
    """A folder stands for the roots that it holds or defines. With none, it is a root itself."""
    wanted: dict[str, Root] = {}
    for path in paths:
        known = [*found.values(), *search.templates]
        roots = (
            [each for each in known if each.path == path]
            or [each for each in known if is_among(each.path, [path])]
            or [e for e in known if e.declared_at and is_among(e.declared_at.file, [path])]
        )
        is_named = not roots or (roots[0].path == path and roots[0].is_guess)
        if is_named and tree.is_folder(path):
            roots = [search.root_at(path)]
        wanted |= {each.path: each for each in roots}
    names = {each.path: name for name, each in found.items()}
    added = _named([each for each in wanted.values() if each.path not in names])
    names |= {each.path: each.path if name in found else name for name, each in added.items()}
    return {names[path]: each for path, each in wanted.items()}


def require_folders(paths: Collection[str], *trees: Tree) -> None:
    for path in paths:
        if not any(tree.is_folder(path) for tree in trees):
            raise CiBotError(f"--path {path}: the repository has no such folder.")


def template_folders(tree: Tree, context: BuildContext) -> set[str]:
    """The folders that hold the files of other repositories, with roots of their own."""
    return {each.top for each in Search(tree, context).templates}


def clusters_of(
    tree: Tree, context: BuildContext, names: Collection[str] = (), paths: Collection[str] = ()
) -> list[Inventory]:
    """The clusters as one tree defines them, whichever ref each follows."""
    file = settings_of(tree)
    for mistake in file.mistakes:
        raise CiBotError(f"{FILE_NAME}:{mistake.line}: {mistake.message} {mistake.hint}")
    require_folders(paths, tree)
    found = members(tree, file, context, paths)

    def walked(name: str) -> Inventory:
        return walk(Inventory(Cluster(name, found[name].root, tree, context, found[name].settings)))

    return side_by_side(walked, chosen(found, names))


def chosen(known: Mapping[str, object], names: Collection[str]) -> list[str]:
    if not known:
        raise NoCluster
    for name in names:
        if name not in known:
            close = nearest(name, known)
            help_text = f"Did you mean {close}?" if close else f"There are: {', '.join(known)}."
            raise UnknownCluster(f"There is no cluster named {name}. {help_text}")
    return [name for name in sorted(known) if not names or name in names]


def side_by_side(work: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """Threads, since the time goes into waiting for builds."""
    pool = ThreadPoolExecutor(cores() + 1)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _named(roots: list[Root]) -> dict[str, Root]:
    short = {root.path: _short_name(root.path) for root in roots}
    taken = Counter(short.values())
    return {short[r.path] if taken[short[r.path]] == 1 else r.path: r for r in roots}


def _short_name(path: str) -> str:
    names = path.split("/")
    if is_below_clusters(path):
        return "/".join(names[names.index("clusters") + 1 :])
    return path or "default"


def _with_root_settings(root: Root, own: ClusterSettings) -> Root:
    if own.root is None:
        return root
    spec = own.root.spec
    if ObjectId.of(root.kustomization).name == own.root.name:
        spec = map_at(root.kustomization, "spec") | spec
    path = path_in_source(root.path, root.top)
    data = root_kustomization(path, own.root.name, own.root.namespace, spec)
    return replace(root, kustomization=data)


def _merged(common: RepositorySettings, own: ClusterSettings) -> ClusterSettings:
    return replace(
        own,
        variables=common.variables | own.variables,
        sources=own.sources + common.sources,
        patches=common.patches + own.patches,
        kubernetes_version=own.kubernetes_version or common.kubernetes_version,
        crd_folders=own.crd_folders + common.crd_folders,
        crd_urls=own.crd_urls + common.crd_urls,
        references=own.references + common.references,
        data_kinds=own.data_kinds + common.data_kinds,
    )
