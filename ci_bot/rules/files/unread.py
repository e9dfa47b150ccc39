"""A manifest or a patch is added or edited, but no cluster reads it."""

import posixpath
import re
from collections.abc import Iterator

from ci_bot.core.findings import Location
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import matches
from ci_bot.core.objects import ObjectId, text_at
from ci_bot.core.text import code
from ci_bot.core.yaml.parser import parse
from ci_bot.core.yaml.values import load_maps
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import clean
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.flux.kustomize.reads import of_kustomization
from ci_bot.rules import echoes
from ci_bot.rules.api import Draft, FleetChange, Inventory, check, warning
from ci_bot.rules.files.listing import advice_for

FILE_NOT_READ = warning(
    "file-not-read",
    summary="No cluster reads a new or edited manifest",
    example="a manifest is added beside live ones, and no kustomization lists it",
    remedy="list it in the kustomization that the message names",
    follows_from=echoes.of_an_unseen_file,
)

_SUFFIXES = (".yaml", ".yml", ".json", ".YAML", ".YML", ".Yaml", "/Kustomization")
_SAMPLE = re.compile(r"[._-](example|sample|template|tmpl|tpl|disabled|bak)\.\w+$")
_NOT_FOR_CLUSTERS = re.compile(r"\..*|_?(docs?|examples?|samples?|templates?|archived?|tests|hack)")
# These look like objects, but are read by other tools.
_OTHER_TOOLS = re.compile(
    r"backstage\.io|skaffold|kind\.x-k8s\.io|k3d\.io|eksctl\.io|kuttl\.dev|kpt\.dev"
    r"|(cli|chainsaw)\.kyverno\.io|.*\.config\.k8s\.io|kubeadm\.k8s\.io"
)
_VARIABLE = re.compile(r"\$\{[^}]*\}|⟦\w+⟧")


@check.fleet
def unread_files(fleet: FleetChange) -> Iterator[Draft]:
    head = fleet.comparison.head
    written = [path for path in fleet.written_files if path.endswith(_SUFFIXES)]
    reviewed = {each.plan for each in fleet.builds} if written else set()
    suspects = [
        path
        for path in written
        if not any(path in plan.files_read for plan in reviewed)
        and _is_for_a_cluster(head, path)
        and _says_something_new(fleet, path)
    ]
    if not suspects or _breaks_a_build(fleet):
        return
    clusters = fleet.every_cluster
    live = _live_files(clusters)
    was_live = _live_files([each.base for each in fleet.clusters if each.base])
    paths = [*_paths_named_by(head, written), *_paths_not_followed(clusters)]
    suspects = [path for path in suspects if path not in live and path not in was_live]
    fixed: set[str] = set()
    for path in suspects:
        listers = _listers(head, path)
        if (
            not _is_among_live_files(fleet.comparison.base, path, live | was_live)
            or not any(path in plan.artifact.unfiltered.files for plan in reviewed)
            or all(plan.artifact.rules.excluding(path) for plan in reviewed)
            or any(_is_built_from(head, path, each) for each in paths)
            # What lists it is reported in its place, or may be read by what was not rendered.
            or not set(listers).isdisjoint(suspects)
            or (listers and not all(map(_shows_every_kustomization, clusters)))
        ):
            continue
        advice = advice_for(fleet, path, listers)
        if advice.deliberate:
            continue
        # Two fixes to one list would replace the same line.
        fix = advice.fix if advice.fix and advice.fix.file not in fixed else None
        fixed |= {fix.file} if fix else set()
        is_new = path not in fleet.comparison.base.files
        draft = FILE_NOT_READ.at(
            Location(path, _first_written_line(fleet, path)),
            f"No cluster reads {code(path)}, so "
            + ("it is never applied." if is_new else "this edit has no effect."),
            advice.hint,
            key=path,
            related={"the list for it": advice.location},
            fix=fix,
        )
        yield draft.on(*advice.clusters)


def could_be_read(trees: Comparison, path: str) -> bool:
    """Whether any Kustomization or HelmRelease could take a file, whatever its spec."""
    return any(
        _is_in_a_chart(tree, path)
        or (path.endswith(_SUFFIXES) and (_is_for_a_cluster(tree, path) or _is_damaged(tree, path)))
        or _listers(tree, path)
        for tree in (trees.base, trees.head)
        if path in tree.files
    )


def _is_damaged(tree: Tree, path: str) -> bool:
    content = tree.read(path)
    return b"apiVersion" in content and parse(content).error is not None


def _is_in_a_chart(tree: Tree, path: str) -> bool:
    while path := posixpath.dirname(path):
        if f"{path}/Chart.yaml" in tree.files:
            return True
    return False


def _is_for_a_cluster(tree: Tree, path: str) -> bool:
    folder, name = posixpath.split(path)
    if _SAMPLE.search(name) or name.startswith("."):
        return False
    # Flux passes over JSON when it lists a folder itself, so people keep other things in it there.
    if name.endswith(".json") and not kustomization_file.files_in(tree, folder):
        return False
    if _is_in_a_chart(tree, path):
        return False
    if name in kustomization_file.NAMES:
        return True
    content = tree.read(path)
    if b"config.kubernetes.io/local-config" in content:
        return False
    return any(
        (node.text_at(0, "op") and node.text_at(0, "path"))
        or (
            node.text_at("kind")
            and node.text_at("apiVersion")
            and (node.text_at("metadata", "name") or node.items_at("items"))
            and not _OTHER_TOOLS.fullmatch(node.text_at("apiVersion").partition("/")[0])
        )
        for node in parse(content).documents
    )


def _says_something_new(fleet: FleetChange, path: str) -> bool:
    """Not a file that only moves, or whose comments or layout change."""
    base, head = fleet.comparison.base, fleet.comparison.head
    if path in base.files:
        before, after = (
            [each.value() for each in parse(side.read(path)).documents] for side in (base, head)
        )
        return before != after
    return all(base.files[gone] != head.files[path] for gone in base.files.keys() - head.files)


def _breaks_a_build(fleet: FleetChange) -> bool:
    """Such as a misspelt entry: that error is the cause, and it hides what would be read."""
    return any(
        rendering.status == "failed" and rendering.hides_more and not change.was_hidden(key)
        for change in fleet.clusters
        for key, rendering in change.after.items()
    )


def _live_files(clusters: list[Inventory]) -> set[str]:
    roots = {
        each.cluster.root.declared_at.file for each in clusters if each.cluster.root.declared_at
    }
    return roots.union(*(each.plan.files_read for view in clusters for each in view.builds))


def _is_among_live_files(base: Tree, path: str, live: set[str]) -> bool:
    """Its folder holds live files, or is a new one beside folders that do."""
    folder = posixpath.dirname(path)
    if any(posixpath.dirname(each) == folder for each in live):
        return bool(folder) or any(each in live for each in kustomization_file.NAMES)
    if base.is_folder(folder):
        return False
    while not base.is_folder(folder):
        folder, name = posixpath.split(folder)
        if _NOT_FOR_CLUSTERS.fullmatch(name):
            return False
    return bool(folder) and any(each.startswith(f"{folder}/") for each in live)


def _listers(tree: Tree, path: str) -> list[str]:
    """The kustomization files that name a file, whether or not they are read."""
    target = posixpath.dirname(path) if _is_kustomization(path) else path
    files = list(filter(_is_kustomization, tree.files))
    naming = set(tree.containing(posixpath.basename(target), files))
    return [
        file
        for file in files
        if file in naming or file.startswith(f"{target}/")
        for reference in of_kustomization(
            kustomization_file.read(tree.read(file)) or {}, posixpath.dirname(file), file
        )
        if reference.target == target
    ]


def _is_kustomization(path: str) -> bool:
    return posixpath.basename(path) in kustomization_file.NAMES


def _paths_named_by(tree: Tree, files: list[str]) -> Iterator[str]:
    for file in files:
        if b"path" in (content := tree.read(file)) and KUSTOMIZATION[0].encode() in content:
            objects = (
                each for each in load_maps(content) if ObjectId.of(each).group_kind == KUSTOMIZATION
            )
            yield from (text_at(each, "spec", "path") for each in objects)


def _paths_not_followed(clusters: list[Inventory]) -> Iterator[str]:
    for cluster in clusters:
        for each in cluster.kustomizations.values():
            if not cluster.prepared(each).plan:
                yield text_at(each.spec, "path")


def _is_built_from(tree: Tree, file: str, path: str) -> bool:
    """Whether a Kustomization with this `path`, variables and all, could start at the file."""
    folder = posixpath.dirname(file)
    starts_there = _is_kustomization(file) or not kustomization_file.files_in(tree, folder)
    pattern = _VARIABLE.sub("*", clean(path))
    return starts_there and bool(pattern) and matches(f"*/{pattern}", f"/{folder}")


def _shows_every_kustomization(view: Inventory) -> bool:
    parents = view.candidates(KUSTOMIZATION[1])
    planned = all(view.prepared(each).plan for each in view.kustomizations.values())
    return planned and all(view.render(each).ok for each in parents)


def _first_written_line(fleet: FleetChange, path: str) -> int:
    base, head = fleet.comparison.base, fleet.comparison.head
    old = set(base.text(path).splitlines()) if path in base.files else set()
    lines = enumerate(head.text(path).split("\n"), 1)
    meant = ((n, text) for n, text in lines if text.strip("- \r")[:1] not in ("", "#"))
    return next((n for n, text in meant if text.rstrip("\r") not in old), 1)
