"""A changed file that no build reads may still be read by one that is out of sight."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.findings import Location
from ci_bot.core.objects import text_at
from ci_bot.core.report import PROSE, is_among
from ci_bot.core.text import code, listing
from ci_bot.flux.artifact import clean
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.rules.api import (
    Change,
    Draft,
    FleetChange,
    Inventory,
    Kustomization,
    check,
    not_checked,
)
from ci_bot.rules.coverage.hindrances import Hindrance, first_hindrance, hindered
from ci_bot.rules.files.unread import could_be_read

FILE_NOT_CHECKED = not_checked(
    "file-not-checked",
    summary="A changed file may be read by something out of sight",
    example="nothing rendered reads it, and a remote base is out of reach",
    remedy="run with the network",
)


@check.fleet
def files_out_of_sight(fleet: FleetChange) -> Iterator[Draft]:
    trees = fleet.comparison
    read = {each.name: read_on_either_side(each, trees.changed_paths) for each in fleet.clusters}
    read_by_none = trees.changed_paths.difference(*read.values())
    for change in fleet.clusters:
        others = [each.head.cluster.root.path for each in fleet.clusters if each is not change]
        paths = {p for p in trees.changed_paths - read[change.name] if not is_among(p, others)}
        if not paths:
            continue
        head, found = change.head, {}
        yield from _once_read(change, paths)
        for owner in dict.fromkeys(head.blind_spots(KUSTOMIZATION[1])):
            if _is_broken_by_the_change(head, owner):
                continue
            suspects = sorted(p for p in paths if p in read_by_none or _is_its_own(head, owner, p))
            if suspects := [p for p in suspects if could_be_read(trees, p)]:
                found[owner] = suspects
        if found:
            yield hindered(_finding(change, found), first_hindrance(head, found, KUSTOMIZATION[1]))


def _once_read(change: Change, paths: set[str]) -> Iterator[Draft]:
    """A fault on the base can cut the way to files that the cluster still depends on."""
    head = change.head
    for each in map(head.rendered, sorted(head.failures())):
        if not each or not each.partial:
            continue
        unlisted = each.salvage.hidden_folders if each.salvage else set()
        former = each.last_built.folders - {""} if each.last_built else set()
        unseen = [
            path
            for path in sorted(paths)
            if not path.endswith(PROSE)
            if is_among(path, unlisted) or posixpath.dirname(path) in former
        ]
        if unseen:
            draft = _finding(change, {each.kustomization: unseen}).about(each.kustomization)
            cause = f"Kustomization {code(each.kustomization.label)} fails on the target branch."
            paths.difference_update(unseen)
            yield hindered(draft, Hindrance(False, cause))


def read_on_either_side(change: Change, paths: set[str]) -> set[str]:
    return change.head.reads(paths) | (change.base.reads(paths) if change.base else set())


def _is_broken_by_the_change(view: Inventory, owner: Kustomization) -> bool:
    if not view.was_rendered(owner):
        return False
    rendering = view.render(owner)
    return rendering.status == "failed" and not rendering.partial


def _is_its_own(view: Inventory, owner: Kustomization, path: str) -> bool:
    """Whether it may well read a file that other clusters are seen to read."""
    if view.prepared(owner).plan is None:
        fixed_part, variable, _ = clean(text_at(owner.spec, "path")).partition("⟦")
        folder = posixpath.dirname(fixed_part) if variable else fixed_part
        return view.sources.may_be_local(owner.source) and is_among(path, [folder])
    if not view.was_rendered(owner):
        return False
    rendering = view.render(owner)
    return rendering.may_hide_in_git(KUSTOMIZATION[1]) and not rendering.last_built


def _finding(change: Change, found: dict[Kustomization, list[str]]) -> Draft:
    head = change.head
    paths = sorted({path for some in found.values() for path in some})
    names = [each.label for each in found if head.sources.tenancy.may_show(each)]
    readers = f"Kustomization {listing(names, 3)}" if names else "A Kustomization of the fleet"
    verb, pronoun = ("were", "them") if paths[1:] else ("was", "it")
    draft = FILE_NOT_CHECKED.at(
        Location(paths[0], 1, "head" if paths[0] in head.tree.files else "base"),
        f"{listing(paths, 3)} {verb} not checked. Nothing that was rendered reads {pronoun}, but "
        f"{readers} could not be rendered in full, and may.",
        f"{code('ci-bot check --all')} says what is in the way.",
        key="out of sight",
    )
    return replace(draft, clusters=(change.name,), unseen=tuple(paths))
