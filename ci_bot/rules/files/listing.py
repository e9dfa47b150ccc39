"""Which kustomization should list a file that none does."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from ci_bot.core.findings import Fix, Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.structs import struct
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import append_item, comments
from ci_bot.core.yaml.parser import parse
from ci_bot.flux import kustomization_file
from ci_bot.flux.kustomize.contents import kinds_in
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.rules.api import FleetChange, PlannedBuild


@struct
class Advice:
    hint: str
    location: Location | None = None
    clusters: tuple[str, ...] = ()
    fix: Fix | None = None
    # The change itself writes the entry as a comment.
    deliberate: bool = False


def advice_for(fleet: FleetChange, path: str, listers: list[str]) -> Advice:
    base, head = fleet.comparison.base, fleet.comparison.head
    if listers:
        hint = f"{code(listers[0])} lists it, but no cluster reads that file either."
        return Advice(f"{hint} Add that folder to a cluster.", Location(listers[0]))
    ending = posixpath.splitext(path)[1]
    if ending != ending.lower():
        return Advice(f"Rename it to end in {code(ending.lower())}: Flux finds only lower case.")
    is_folder = posixpath.basename(path) in kustomization_file.NAMES
    target = posixpath.dirname(path) if is_folder else path
    best = _likeliest(fleet, target, kinds_in(head.read(path)))
    if not best:
        folder = code(f"./{posixpath.dirname(path)}")
        return Advice(f"List it in a kustomization, or add a Kustomization with the path {folder}.")
    file, users = next(iter(best.items()))
    clusters = tuple(sorted({each.cluster for some in best.values() for each in some}))
    entry = posixpath.relpath(f"/{target}", f"/{posixpath.dirname(file)}")
    if line := _commented_out(head, file, entry):
        hint = f"Its entry in {code(file)} is commented out: bring that back, or delete the file."
        deliberate = not _commented_out(base, file, entry)
        return Advice(hint, Location(file, line), clusters, deliberate=deliberate)
    field = _field_for(head, path, users[0])
    root = next(iter(parse(head.read(file)).documents), None)
    at = Location(file, root.line_of(field) if root else 1)
    if len(best) > 1:
        hint = f"List it under `{field}` where it is meant to apply: {listing(best, most=3)}."
        return Advice(hint, at, clusters)
    hint = f"List {code(entry)} under `{field}` in {code(file)}."
    fix = append_item(head, file, field, entry, "path" if field == "patches" else "")
    return Advice(hint, at, clusters, fix if re.fullmatch(r"[\w./-]+", entry) else None)


def _likeliest(
    fleet: FleetChange, target: str, kinds: frozenset[str]
) -> dict[str, list[PlannedBuild]]:
    """The live kustomization files that list what is most like the target, with their builds."""
    folder, name = posixpath.split(target)
    builds: dict[Plan, list[PlannedBuild]] = defaultdict(list)
    for each in fleet.builds:
        builds[each.plan].append(each)
    users: dict[str, list[PlannedBuild]] = defaultdict(list)
    kinship: dict[str, int] = defaultdict(int)
    for plan, some in builds.items():
        for file, degree in set(_kin_in(plan, target, kinds)):
            users[file] += some
            kinship[file] = max(kinship[file], degree)
    words = set(re.split(r"[._-]", name))

    def likelihood(file: str) -> tuple[bool, int, int, int]:
        home = posixpath.dirname(file)
        shared = posixpath.commonpath([home, folder])
        named = words & set(home.removeprefix(shared).split("/"))
        return home == folder, kinship[file], len(named), len(shared)

    top = max(map(likelihood, users), default=None)
    return {file: users[file] for file in sorted(users) if likelihood(file) == top}


def _kin_in(plan: Plan, target: str, kinds: frozenset[str]) -> Iterator[tuple[str, int]]:
    """Kustomization files, with 2 for listing the same kind from the target's folder, 1 for
    gathering it from the folders beside that, and 0 for listing a neighbour or lying above it."""
    origin, tree, folder = plan.artifact.origin, plan.artifact.tree, posixpath.dirname(target)
    for file in filter(None, map(origin, [*plan.reads.kustomizations, plan.file or ""])):
        if target.startswith(f"{posixpath.dirname(file)}/"):
            yield file, 0
    parent = posixpath.dirname(folder)
    for reference in plan.reads.references:
        lister, listed = origin(reference.file or ""), reference.target
        home = posixpath.dirname(origin(listed) or listed)
        if not lister or posixpath.dirname(home) != parent:
            continue
        is_alike = listed in tree.files and bool(kinds & kinds_in(tree.read(listed)))
        if home == folder:
            yield lister, 2 * is_alike
        elif is_alike and home != posixpath.dirname(lister):
            yield lister, 1


def _field_for(tree: Tree, path: str, user: PlannedBuild) -> str:
    node = next(iter(parse(tree.read(path)).documents), None)
    if node is None or posixpath.basename(path) in kustomization_file.NAMES:
        return "components" if node and node.text_at("kind") == "Component" else "resources"
    objects = user.replay().objects
    is_patch = node.shape == "list" or any(each.is_named_by(node) for each in objects)
    return "patches" if is_patch else "resources"


def _commented_out(tree: Tree, file: str, entry: str) -> int | None:
    pattern = re.compile(rf"\s*#[\s#-]*(path: *)?[\"']?(\./)?{re.escape(entry)}/?[\"']?(\s|$)")
    found = comments(tree.text(file)) if file in tree.files else {}
    return next((line for line, text in found.items() if pattern.match(text)), None)
