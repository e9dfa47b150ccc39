"""Walks each cluster on both sides of a change, and compares them."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import field, replace
from functools import cache, partial

from ci_bot.core.config.settings import FILE_NAME, ClusterSettings, SettingsFile, settings_of
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.comparison import Comparison, HostFleet
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import map_at
from ci_bot.core.report import PROSE, UnaffectedCluster
from ci_bot.core.structs import struct
from ci_bot.core.text import listing
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.diff.history import History
from ci_bot.engine.diff.objects import compare_cluster
from ci_bot.engine.diff.reach import reaches_any
from ci_bot.engine.discovery.cluster import Cluster, Root
from ci_bot.engine.discovery.clusters import (
    Member,
    chosen,
    members,
    require_folders,
    side_by_side,
    template_folders,
)
from ci_bot.engine.discovery.walk import walk
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.flux.kinds import GIT_REPOSITORY
from ci_bot.flux.sources import Ref, ref_of
from ci_bot.kube.schemas.catalog import parse_version


class NotATenant(CiBotError):
    def __init__(self, names: Collection[str]) -> None:
        which = f" named {listing(names)}" if names else ""
        super().__init__(
            f"No cluster{which} of the fleet has a GitRepository with this repository's URL, so "
            "nothing was checked. Add one to the fleet, or correct `fleets` in `app.yaml`."
        )


_WORD = re.compile(r"[a-z0-9]+")


def compare_fleet(
    comparison: Comparison,
    context: BuildContext,
    *,
    names: Collection[str] = (),
    paths: Collection[str] = (),
    everything: bool = False,
    settings_file: SettingsFile | None = None,
    on_reached: Callable[[Inventory], None] | None = None,
    repaired: Mapping[str, Collection[str]] | None = None,
) -> FleetChange:
    """`repaired` names, for each cluster, the Kustomizations to compare as they last built."""
    host = comparison.host
    base, head = (host.tree, host.tree) if host else (comparison.base, comparison.head)
    file = settings_file or settings_of(base)
    settings = file.settings
    require_folders(paths, base, head)
    before = members(base, file, context, paths)
    if not settings_file and all(each.root.is_guess for each in before.values()):
        # The change that first describes the clusters could not be checked otherwise.
        described = members(base, settings_of(head), context, paths)
        named = {each.root.path for each in described.values() if not each.root.is_guess}
        if named.issuperset(each.root.path for each in before.values()):
            file, before = settings_of(head), described
    before = {
        name: each
        for name, each in before.items()
        if base.is_folder(each.root.path) or not head.is_folder(each.root.path)
    }
    moved = {each.root.path for each in before.values() if not head.is_folder(each.root.path)}
    after = {
        name: each
        for name, each in members(head, file, context, paths, moved).items()
        if not _is_only_cut_loose(each.root, before.get(name), base, bool(before))
    }
    # A change that breaks a root must not hide its cluster: the live one still reads the folder.
    after = {n: m for n, m in before.items() if head.is_folder(m.root.path)} | after
    if not host and not settings_file and not paths:
        for name, (old, new) in _newly_named(comparison, file, after, context).items():
            after[name] = new
            before |= {name: old} if old else {}
    if not host and not settings_file and FILE_NAME in comparison.changed_paths:
        after = {name: _as_planned(name, each, settings_of(head)) for name, each in after.items()}
    sides = _Sides(
        comparison,
        context,
        before,
        after,
        everything,
        on_reached,
        repaired or {},
        cache(comparison.lacks_branch),
    )
    templates: set[str] = set()
    if host:
        # Not `chosen`, whose error would list clusters that are none of the tenant's business.
        results = side_by_side(sides.compare, [n for n in after if not names or n in names])
        if not any(results):
            raise NotATenant(names)
    else:
        if not (before or after or names or paths):
            templates = template_folders(base, context) | template_folders(head, context)
        wanted = [] if templates else chosen(before | after, names)
        order = _likeliest_first(wanted, base.changed_paths(head))
        by_name = dict(zip(order, side_by_side(sides.compare, order), strict=True))
        results = [by_name[name] for name in wanted]
        if results and all(isinstance(each, UnaffectedCluster) for each in results):
            # Nothing at all would be checked. That takes a branch which is seen to exist.
            sides = replace(sides, lacks_branch=cache(comparison.may_lack_branch))
            results = side_by_side(sides.compare, wanted)
        if _may_hide_a_reader(comparison, [each for each in results if isinstance(each, Change)]):
            results = side_by_side(replace(sides, tries_recent_edits=True).compare, wanted)
    return FleetChange(
        comparison,
        settings,
        tuple(each for each in results if isinstance(each, Change)),
        tuple(each for each in results if isinstance(each, UnaffectedCluster)),
        tuple(each for each in results if isinstance(each, Inventory)),
        everything,
        narrowed=bool(names or paths),
        templates=tuple(sorted(templates)),
    )


def _may_hide_a_reader(comparison: Comparison, changes: list[Change]) -> bool:
    """A Kustomization that has come to fail may still hold the child that reads a changed file."""
    unread = {e for e in comparison.changed_paths if not (e.startswith(".") or e.endswith(PROSE))}
    for side in (side for each in changes for side in (each.head, each.base) if side):
        unread = unread and unread - side.reads(unread)
    return bool(unread) and any(each.history and each.history.late_failures() for each in changes)


def _as_planned(name: str, member: Member, proposed: SettingsFile) -> Member:
    """A change that raises a version is an upgrade plan, and is checked as one."""
    own, settings = proposed.settings.clusters.get(name, ClusterSettings()), member.settings
    planned = {
        "kubernetes_version": own.kubernetes_version or proposed.settings.kubernetes_version,
        "flux_version": own.flux_version,
    }
    for key, version in planned.items():
        old, new = parse_version(getattr(settings, key)), parse_version(version)
        if old and new and new > old:
            settings = replace(settings, **{key: version})  # type: ignore[arg-type]
    return replace(member, settings=settings)


def _is_only_cut_loose(root: Root, old: Member | None, base: Tree, had_clusters: bool) -> bool:
    """A folder does not become a guessed root because a change stops what applied it."""
    if not root.is_guess:
        return False
    return not old.root.is_guess if old else had_clusters and base.is_folder(root.path)


def _newly_named(
    comparison: Comparison, file: SettingsFile, known: dict[str, Member], context: BuildContext
) -> dict[str, tuple[Member | None, Member]]:
    """The clusters that the change adds to the settings. One more switches no check off."""
    if FILE_NAME not in comparison.changed_paths:
        return {}
    proposed = settings_of(comparison.head)
    settings = replace(file.settings, clusters=proposed.settings.clusters)
    before, after = (
        members(tree, replace(proposed, settings=settings), context)
        for tree in (comparison.base, comparison.head)
    )
    paths = {each.root.path for each in known.values()}
    return {
        name: (before.get(name) if comparison.base.is_folder(each.root.path) else None, each)
        for name, each in after.items()
        if name not in known and each.root.path not in paths
    }


def _likeliest_first(names: list[str], paths: set[str]) -> list[str]:
    """The builds of a cluster that the paths name then run while the other clusters are walked."""
    words = set(_WORD.findall(" ".join(paths)))
    return sorted(names, key=lambda name: -len(words.intersection(_WORD.findall(name))))


@struct
class _Sides:
    comparison: Comparison
    context: BuildContext
    before: dict[str, Member]
    after: dict[str, Member]
    everything: bool
    on_reached: Callable[[Inventory], None] | None
    repaired: Mapping[str, Collection[str]]
    lacks_branch: Callable[[str], bool]
    tries_recent_edits: bool = False
    histories: dict[str, History] = field(default_factory=dict)

    def compare(self, name: str) -> Change | UnaffectedCluster | Inventory | None:
        base = self._walked(name, None, is_base=True) if name in self.before else None
        if base and base.cluster.host:
            base = self._on_its_own_branch(base, base.cluster.host)
            sources = filter(
                base.sources.tenancy.names_the_tenant, base.applied_of_kind(*GIT_REPOSITORY)
            )
            refs = [ref_of(map_at(each.data, "spec")) for each in sources]
            if Ref("branch", base.cluster.target_branch) not in refs:
                return UnaffectedCluster(name, str(refs[0])) if refs else None
        elif base and not _is_affected(base):
            return UnaffectedCluster(name, str(base.cluster.follows))
        if base and name not in self.after:
            return base
        head = self._walked(name, base, is_base=False)
        if not base and not _is_affected(head):
            return UnaffectedCluster(name, str(head.cluster.follows))
        if self.on_reached and (self.everything or reaches_any(base, head)):
            self.on_reached(head)
        return compare_cluster(base, head, self.everything, self.histories.get(name))

    def _on_its_own_branch(self, view: Inventory, host: HostFleet) -> Inventory:
        ref = view.cluster.follows
        tree = host.on_branch(ref.name) if ref and ref.kind == "branch" else None
        if tree is None or tree is host.tree:
            return view
        sides = replace(self, comparison=replace(self.comparison, host=replace(host, tree=tree)))
        return sides._walked(view.name, None, is_base=True)

    def _walked(self, name: str, previous: Inventory | None, *, is_base: bool) -> Inventory:
        member = (self.before if is_base else self.after)[name]
        if previous and not previous.cluster.follows_target:
            member = replace(member, root=previous.cluster.root)
        if member.settings.branch and self.comparison.lacks_branch(member.settings.branch):
            # A mistake in the settings must not take the cluster out of every review.
            member = replace(member, settings=replace(member.settings, branch=""))
        walked = partial(self._walked_at, name, member, previous, is_base)
        view = walked(self.comparison.base if is_base else self.comparison.head)
        if is_base and (repository := self.comparison.repository):
            # Only now, since the first passes of a walk can fail for want of a variable.
            history = History(view, repository, self.comparison.revisions.base, walked)
            self.histories[name], view.last_built = history, history.last_built
            view.repaired = self.repaired.get(name, ())
            view.failing = view.failures() | (
                history.late_failures() if self.tries_recent_edits else set()
            )
            has_guesses = any(each.is_inferred for each in view.kustomizations.values())
            view.had_children = has_guesses and history.had_children()
            if view.failing or view.repaired or view.had_children:
                walk(view)
        return view

    def _walked_at(
        self, name: str, member: Member, previous: Inventory | None, is_base: bool, tree: Tree
    ) -> Inventory:
        cluster = Cluster(
            name,
            member.root,
            tree,
            self.context,
            member.settings,
            side="base" if is_base else "head",
            target_branch=self.comparison.revisions.target_branch,
            previous=previous.cluster if previous else None,
            host=previous.cluster.host if previous else self.comparison.host,
            target_tree=self.comparison.base,
            lacks_branch=self.lacks_branch,
            follows_charts=self.everything
            or not (self.context.shortcuts and self.comparison.is_only_prose),
        )
        return walk(Inventory(cluster, previous))


def _is_affected(view: Inventory) -> bool:
    return view.cluster.follows_target or view.sources.other_source_follows_target
