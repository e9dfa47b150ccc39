"""The clusters of a repository: those that are found, and those that .ci-bot.yaml names."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

from ci_bot.core.config.settings import (
    FILE_NAME,
    ClusterSettings,
    RepositorySettings,
    SettingsFile,
    read_settings,
)
from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import nearest
from ci_bot.core.objects import ObjectId, map_at
from ci_bot.core.tools.runner import cores
from ci_bot.engine.cluster import Cluster, Root, root_kustomization
from ci_bot.engine.context import BuildContext
from ci_bot.engine.discovery import discover, is_below_clusters
from ci_bot.engine.view import ClusterView
from ci_bot.engine.walk import walk
from ci_bot.flux.artifact import clean

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class NoCluster(CiBotError):
    def __init__(self) -> None:
        super().__init__(
            "No Flux cluster was found in this repository, so nothing was checked. ci-bot looks "
            "for a flux-system/gotk-sync.yaml, a FluxInstance, or a Kustomization that renders "
            f"itself. If your roots are created outside git, name them in {FILE_NAME}: "
            "`ci-bot init` writes a starter file."
        )


@dataclass(frozen=True)
class Member:
    root: Root
    settings: ClusterSettings


def settings_of(tree: Tree) -> SettingsFile:
    if FILE_NAME not in tree.files:
        return SettingsFile(RepositorySettings())
    return read_settings(tree.read(FILE_NAME))


def members(tree: Tree, file: SettingsFile, context: BuildContext) -> dict[str, Member]:
    settings = file.settings
    found = _named(discover(tree, context)) if settings.discover else {}
    for name, own in settings.clusters.items():
        root = found.get(name)
        if own.path is not None:
            path = clean(own.path)
            same = [found.pop(n) for n, each in list(found.items()) if each.path == path]
            at = Location(FILE_NAME, file.line_of("clusters", name, "path"))
            root = same[0] if same else Root(path, root_kustomization(path), at)
        if root:
            found[name] = _with_root_settings(root, own)
    return {
        name: Member(root, _merged(settings, settings.clusters.get(name, ClusterSettings())))
        for name, root in sorted(found.items())
        if not (name in settings.clusters and settings.clusters[name].ignore)
    }


def clusters_of(
    tree: Tree, context: BuildContext, names: Collection[str] = ()
) -> list[ClusterView]:
    """The clusters as one tree defines them, whichever ref each follows."""
    file = settings_of(tree)
    for mistake in file.mistakes:
        raise CiBotError(f"{FILE_NAME}:{mistake.line}: {mistake.message} {mistake.hint}")
    found = members(tree, file, context)

    def walked(name: str) -> ClusterView:
        return walk(
            ClusterView(Cluster(name, found[name].root, tree, context, found[name].settings))
        )

    return side_by_side(walked, chosen(found, names))


def chosen(known: Mapping[str, object], names: Collection[str]) -> list[str]:
    if not known:
        raise NoCluster
    for name in names:
        if name not in known:
            close = nearest(name, known)
            help_text = f"Did you mean {close}?" if close else f"There are: {', '.join(known)}."
            raise CiBotError(f"There is no cluster named {name}. {help_text}")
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
    data = root_kustomization(root.path, own.root.name, own.root.namespace, spec)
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
    )
