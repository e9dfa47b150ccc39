"""Roots that are made outside git, by Terraform or a cloud's extension, from what they apply."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json, ObjectId, map_at, text_at
from ci_bot.core.report import is_among
from ci_bot.core.text import code
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.discovery.cluster import (
    DEFAULT_NAME,
    Root,
    path_in_source,
    root_kustomization,
    with_unseen_variables,
)
from ci_bot.engine.discovery.declared import Declared
from ci_bot.engine.discovery.survey import (
    PACKAGED_KINDS,
    Survey,
    cluster_folders,
    folders_above,
    is_a_sample,
    is_below_clusters,
    is_shared,
)
from ci_bot.flux.artifact import clean, join
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.flux.sources import source_named


class _Source(NamedTuple):
    """A source that may be this repository, by the paths that a folder's Kustomizations take."""

    id: ObjectId
    top: str
    found: frozenset[str]
    unfound: frozenset[str]


def inferred_roots(survey: Survey, declared: Declared) -> list[Root]:
    known = [each.path for each in declared.roots if each.path]
    folders = [
        folder
        for start in cluster_folders(survey.tree)
        if not is_a_sample(start) and not declared.is_in_a_template(start)
        for folder in _one_a_cluster(survey, start, known)
        if not is_shared(folder)
    ]
    roots = list(_roots_among(survey, folders, known))
    if known:
        # Where roots are kept in git, a folder without one is more often left over than live.
        parents = set(map(posixpath.dirname, known))
        names = {DEFAULT_NAME, *map(_source_name, declared.roots)}
        return [
            r for r in roots if posixpath.dirname(r.path) in parents and _source_name(r) in names
        ]
    if roots or declared.roots:
        return roots
    holders = {posixpath.dirname(file) for file in survey.paths_by_file}
    folders = [
        folder
        for folder in sorted(holders)
        if folder
        and not is_shared(folder)
        and not is_among(posixpath.dirname(folder), holders - {""})
        if not (
            is_below_clusters(folder) or is_a_sample(folder) or declared.is_in_a_template(folder)
        )
    ]
    return [r for r in _roots_among(survey, folders, known) if _source_name(r) == DEFAULT_NAME]


def passed_over(
    tree: Tree, context: BuildContext, known: list[str]
) -> Iterator[tuple[Root, list[str]]]:
    """Folders that would be roots but are named like a shared base, with what they would read."""
    folders = [e for e in cluster_folders(tree) if is_shared(e) and e not in known]
    if folders:
        survey = Survey(tree, context)
        for root in _roots_among(survey, folders, known):
            paths = (path for each in _sources(survey, root.path) for path in each.found)
            yield root, [root.path, *paths]


def unapplied(survey: Survey, root: Root) -> Iterator[tuple[Json, Location]]:
    """The Kustomizations outside any cluster's folder that have a path of this repository."""
    for file in survey.paths_by_file:
        folder = posixpath.dirname(file)
        is_a_clusters = is_below_clusters(file) or is_among(file, [root.path])
        for data, at in () if is_a_clusters or is_a_sample(folder) else survey.objects(file):
            path, own = clean(text_at(data, "spec", "path")), ObjectId.of(data)
            is_whole = own.group_kind == KUSTOMIZATION and own.namespace
            if is_whole and path and survey.tree.is_folder(path):
                yield data, at


def root_at(survey: Survey, folder: str, at: Location | None = None) -> Root:
    """For a folder that the user says is a root. Only its source is left to find."""
    for source in _sources(survey, folder) if survey.tree.is_folder(folder) else ():
        if _may_be_ours(survey, source, survey.plan(folder).inputs):
            return _root(folder, source, at)
    return Root(folder, root_kustomization(folder), at)


def _one_a_cluster(survey: Survey, folder: str, known: list[str]) -> Iterator[str]:
    """`clusters/prod` is one cluster, or holds several such as `clusters/prod/eu`."""
    if is_among(folder, known):
        return
    below = [each for each in survey.tree.entries(folder) if survey.tree.is_folder(each)]
    if any(is_among(each, [folder]) for each in known) or _holds_several(survey, folder, below):
        yield from (found for each in below for found in _one_a_cluster(survey, each, known))
    else:
        yield folder


def _holds_several(survey: Survey, folder: str, below: list[str]) -> bool:
    """One cluster cannot have two Kustomizations of one name."""
    files = set(survey.tree.entries(folder))
    if survey.plan(folder).file or not files.isdisjoint(survey.paths_by_file):
        return False
    names = Counter(
        name for each in below for name in set(map(ObjectId.of, _as_written(survey, each)))
    )
    return any(times > 1 for times in names.values())


def _roots_among(survey: Survey, folders: list[str], known: list[str]) -> Iterator[Root]:
    for folder in folders:
        if folder in survey.applied_folders:
            continue
        plan = survey.plan(folder)
        if survey.paths_by_file.keys().isdisjoint(plan.inputs):
            continue
        own = {file for file in plan.inputs if is_among(file, [folder])}
        others = (
            f for f in {*folders, *known, *survey.applied_folders} if not is_among(f, [folder])
        )
        if any(not own.isdisjoint(survey.plan(each).inputs) for each in others):
            continue
        source = next((each for each in _sources(survey, folder) if _is_ours(survey, each)), None)
        # An app's own Kustomization names a folder beside it. A root reaches further.
        if source and (
            is_below_clusters(folder)
            or not any(is_among(join(source.top, path), [folder]) for path in source.found)
        ):
            yield _guessed(survey, folder, source)


def _guessed(survey: Survey, folder: str, source: _Source) -> Root:
    plan = survey.plan(folder)
    root = _root(folder, source, None)
    if any(survey.tree.containing("${", plan.inputs)):
        root = replace(root, kustomization=with_unseen_variables(root.kustomization, "root"))
    ours = f"the folder {code(source.top)}" if source.top else "this repository"
    why = f"nothing in git applies it, and {code(source.id.name)} is taken to be {ours}"
    return replace(root, inferred=why, is_guess=True, unfound=source.unfound)


def _root(folder: str, source: _Source, at: Location | None) -> Root:
    reference = {"kind": source.id.kind, "name": source.id.name}
    if source.id.namespace not in ("", DEFAULT_NAME):
        reference["namespace"] = source.id.namespace
    data = root_kustomization(path_in_source(folder, source.top), spec={"sourceRef": reference})
    return Root(folder, data, at, top=source.top)


def _sources(survey: Survey, folder: str) -> list[_Source]:
    """The likeliest first."""
    paths: dict[ObjectId, set[str]] = defaultdict(set)
    for data in _as_built(survey, folder) or _as_written(survey, folder):
        source = source_named(ObjectId.of(data), map_at(data, "spec", "sourceRef"))
        path = clean(text_at(data, "spec", "path"))
        if path and source.kind in ("GitRepository", *PACKAGED_KINDS):
            paths[source].add(path)
    sources = []
    for source, wanted in paths.items():
        for top in folders_above(folder) if source.kind in PACKAGED_KINDS else [""]:
            if found := {path for path in wanted if survey.folders_like(join(top, path))}:
                sources.append(_Source(source, top, frozenset(found), frozenset(wanted - found)))
    return sorted(
        sources, key=lambda each: (each.id.name != DEFAULT_NAME, -len(each.found), each.id)
    )


def _may_be_ours(survey: Survey, source: _Source, files: Collection[str] | None = None) -> bool:
    """A source that git defines is usually someone else's, and one path can match by chance."""
    if source.id.name == DEFAULT_NAME or not survey.defines(source.id, files):
        return True
    return len(source.found) > 1 and not source.unfound


def _is_ours(survey: Survey, source: _Source) -> bool:
    return len(source.found) >= len(source.unfound) and _may_be_ours(survey, source)


def _as_built(survey: Survey, folder: str) -> list[Json]:
    """An overlay may patch the paths."""
    plan = survey.plan(folder)
    if not (plan.file or plan.reads.kustomizations) or plan.reads.remote or plan.reads.outside:
        return []
    documents = survey.context.builder.build(plan).documents
    return [each.data for each in documents if each.id.group_kind == KUSTOMIZATION]


def _as_written(survey: Survey, folder: str) -> list[Json]:
    files = (file for file in survey.plan(folder).inputs if file in survey.paths_by_file)
    objects = (data for file in files for data, _ in survey.objects(file))
    return [each for each in objects if ObjectId.of(each).group_kind == KUSTOMIZATION]


def _source_name(root: Root) -> str:
    return text_at(root.kustomization, "spec", "sourceRef", "name")
