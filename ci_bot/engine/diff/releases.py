"""Which HelmReleases a change reaches, and what becomes of their objects."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import FieldPath, Json, ObjectId, map_at
from ci_bot.core.redaction import is_password
from ci_bot.core.report import Action
from ci_bot.core.structs import struct
from ci_bot.engine.charts.upgrading import reinstalls, starts_anew
from ci_bot.engine.diff.history import History
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.diff.pruning import prune_outcome
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.inventory.release_list import edited_alone
from ci_bot.engine.objects.manifest import FromChart, LoadedChart, Manifest
from ci_bot.engine.objects.rendering import Release
from ci_bot.engine.objects.secret_values import put_into_secrets
from ci_bot.flux.helm import release as rules
from ci_bot.flux.installation import HELM

_WORKING_PARTS = ("templates/", "crds/", "charts/", "values.yaml", "Chart.yaml")
_COMMENT_LINE = re.compile(rb"^[ \t]*(#.*|\{\{-? ?/\*.*\*/ ?-?\}\}[ \t]*)?\r?\n", re.M)


@struct
class ReleaseChange:
    before: Release | None
    after: Release | None
    # Both have the chart as it was last packaged, since git's has not had a new version.
    is_behind_git: bool = False
    # Besides, this very change edits the chart.
    has_unreleased_edit: bool = False
    # Objects that are only missing since values have moved out of sight.
    hidden: Collection[ObjectId] = ()

    @property
    def alters_inputs(self) -> bool:
        return (self.before and self.before.given) != (self.after and self.after.given)

    @property
    def has_the_same_unknowns(self) -> bool:
        """The base renders, and the change moves no value out of sight."""
        old, new = self.before, self.after
        if not (old and new and old.ok):
            return False
        is_known = set(new.values.unknown_names) <= set(old.values.unknown_names)
        return is_known and not self.gains_unseen_values

    @property
    def gains_unseen_values(self) -> bool:
        sides = (each.values.absent if each else () for each in (self.before, self.after))
        old, new = ({each.source for each in absent} for absent in sides)
        return not new <= old

    @property
    def chart_is_stale(self) -> bool:
        """The chart's files change, but source-controller packages it only for a new version."""
        old, new = self.before, self.after
        if not (old and new and old.loaded and new.loaded and _share_a_package(old, new)):
            return False
        return _matters(old, new, new.chart.tree.changed_paths(old.chart.tree))

    @property
    def waits_for_a_version(self) -> bool:
        """Nothing but the stale chart changes, so Flux does nothing for now."""
        old, new = self.before, self.after
        is_alike = old and new and old.manifest.data.get("spec") == new.manifest.data.get("spec")
        return (
            bool(old and new and is_alike and old.values.data == new.values.data)
            and self.chart_is_stale
        )

    def new_passwords(self) -> Iterator[FieldPath]:
        """The values that are newly written in clear, and that the chart puts into a Secret."""
        new, committed = self.after, repr(self.before.values.data) if self.before else ""
        for path, text in put_into_secrets(new) if new else ():
            if (
                new
                and is_password(path, text)
                and text not in committed
                and text not in new.values.secrets
            ):
                yield path

    def passes_over(self, manifest: Manifest) -> bool:
        """Whether it is a hook for another occasion than this install or upgrade."""
        old, new = self.before, self.after
        if not new or not rules.is_hook(manifest.data):
            return False
        if not old or starts_anew(old, new):
            actions: tuple[str, ...] = (rules.INSTALL,)
        else:  # one that fails may never have been installed
            actions = rules.ACTIONS if old.status == "failed" else (rules.UPGRADE,)
        return not any(rules.runs_hook(new.manifest.data, each, manifest.data) for each in actions)

    def deletes_although_present(self, manifest: Manifest) -> bool:
        """An upgrade deletes what moves to crds/ or becomes a hook, as it leaves the manifest."""
        old, new = self.before, self.after
        previous = old.manifests.get(manifest.id) if old else None
        if not (old and new and previous) or _is_tracked(manifest) or not _is_tracked(previous):
            return False
        # Helm reads the annotation from the live object, which may just have been replaced.
        is_kept = rules.is_kept(previous.data) or (
            new.updates_crds and rules.is_kept(manifest.data)
        )
        return not is_kept and not reinstalls(old, new)

    def crds_left_behind(self) -> list[Manifest]:
        """Those of crds/ that the chart now has in another form, and the upgrade will not apply."""
        old, new = self.before, self.after
        if not (old and new and old.ok and new.ok) or new.updates_crds:
            return []
        policy = rules.crd_policy(new.manifest.data, rules.UPGRADE)
        return [
            each
            for each in new.manifests.values()
            if each.is_from_crds_folder and not self.deletes_although_present(each)
            if (
                differ(old.manifests[each.id], each)
                if each.id in old.manifests
                else policy == "Skip"
            )
        ]


def compare_releases(
    base: Inventory | None, head: Inventory, keys: list[str] | None, history: History | None
) -> tuple[ReleaseChange, ...]:
    """`keys` are the Kustomizations that the change reaches. None stands for everything."""
    if not any(side.has_releases for side in (base, head) if side):
        return ()
    pairs = _reached(base, head, keys)
    # What becomes of one that is gone from git decides whether its chart matters.
    pairs = [(old, new) for old, new in pairs if new or (old and _is_deleted(old, head))]
    if base:
        base.releases.start_charts(old for old, _ in pairs if old)
    head.releases.render_all(new for _, new in pairs if new)
    if base:
        base.releases.render_all(old for old, _ in pairs if old)
    changes = (
        _as_installed(
            history,
            head,
            base.releases.render(old) if base and old else None,
            head.releases.render(new) if new else None,
        )
        for old, new in pairs
    )
    return tuple(_with_hidden(head, each) for each in changes)


def _with_hidden(head: Inventory, change: ReleaseChange) -> ReleaseChange:
    """What comes back if each value that is newly unknown is what it was."""
    old, new = change.before, change.after
    if not (old and new and new.ok and old.manifests.keys() - new.manifests):
        return change
    if change.has_the_same_unknowns:
        return change
    values = _filled_in(new.values.data, old.values.data, change.gains_unseen_values)
    return replace(change, hidden=head.releases.with_values(new, values).manifests)


def _filled_in(new: Json, old: Json, also_what_is_gone: bool) -> Json:
    values = dict(old) if also_what_is_gone else {}
    for key, value in new.items():
        if isinstance(value, dict):
            values[key] = _filled_in(value, map_at(old, key), also_what_is_gone)
        elif not is_unknown(value):
            values[key] = value
        elif key in old:
            values[key] = old[key]
    return values


def _reached(
    base: Inventory | None, head: Inventory, keys: list[str] | None
) -> list[tuple[Manifest | None, Manifest | None]]:
    """Those whose spec, values, source or chart differs. No other is rendered for the diff."""
    is_all = keys is None or base is None or _for_helm(base) != _for_helm(head)
    # Where no chart can be had, nothing else needs the list, which builds all that has a release.
    is_blind = base and not (is_all or base.charts.can_see or head.charts.can_see)
    if base and is_blind and (edited := edited_alone(base, head, keys or [])) is not None:
        return edited
    old, new = ({e.id: e for e in s.charts.list.releases} if s else {} for s in (base, head))
    pairs = []
    for identity in new | old:
        was, now = old.get(identity), new.get(identity)
        is_same = was and now and was.inputs == now.inputs and not is_all
        if is_same and was and now and was.own_charts == now.own_charts:
            continue
        before = base.charts.list.manifest(was) if base and was else None
        after = head.charts.list.manifest(now) if now else None
        if not is_same or (
            base and before and after and _own_chart_differs(base, head, before, after)
        ):
            pairs.append((before, after))
    return pairs


def _for_helm(view: Inventory) -> object:
    flux = view.cluster.flux
    tracks_digests = not flux[HELM].gates.get("DisableChartDigestTracking")
    tools = flux.release.helm, view.cluster.kubernetes
    return view.cluster.settings, tools, tracks_digests, rules.post_render_strategy({}, flux)


def _own_chart_differs(base: Inventory, head: Inventory, before: Manifest, after: Manifest) -> bool:
    request = head.releases.request(after)
    if not request or not head.sources.may_be_local(request.source):
        return False
    old, new = base.releases.chart(before), head.releases.chart(after)
    if isinstance(old, LoadedChart) and isinstance(new, LoadedChart):
        return old.chart.tree.files != new.chart.tree.files
    # Without a chart to compare, the files that it would be made of decide.
    folder = posixpath.normpath(str(request.spec.get("chart") or "."))
    touched = (p for p in base.tree.changed_paths(head.tree) if p.startswith(f"{folder}/"))
    return type(old) is not type(new) or any(touched)


def _as_installed(
    history: History | None, head: Inventory, old: Release | None, new: Release | None
) -> ReleaseChange:
    """With the release that the cluster runs, which need not be the one that the base renders."""
    written = ReleaseChange(old, new)
    if not old:
        return written
    live = history.as_packaged(old) if history else old
    is_behind = live is not old
    is_resumed = rules.is_suspended(old.manifest.data) and not _is_suspended(new)
    if history and (live.status == "failed" or is_resumed):
        # One that is not seen to have run is taken to have nothing yet.
        blank = replace(live, manifests={}, faults=[]) if is_resumed else live
        live = history.last_installed(old) or blank
    running = ReleaseChange(live, new)
    if not (new and live.loaded and running.chart_is_stale):
        return running if not new or new.ok or is_behind or is_resumed else written
    if written.waits_for_a_version:
        return written
    as_packaged = head.releases.with_chart(new, live.loaded)
    return ReleaseChange(live, as_packaged, True, written.chart_is_stale)


def _is_suspended(release: Release | None) -> bool:
    return release is None or rules.is_suspended(release.manifest.data)


def _share_a_package(old: Release, new: Release) -> bool:
    """Whether source-controller sees no reason to package the chart again."""
    was, now = (
        e.request and e.loaded and (e.request.spec, e.chart.name, e.loaded.version)
        for e in (old, new)
    )
    return bool(now and was == now and new.request and new.request.goes_by_version)


def chart_changes(releases: Iterable[ReleaseChange]) -> Iterator[ObjectChange]:
    """By id across releases, since an object can move from one to another."""
    releases = list(releases)
    old = {i: m for each in releases if each.before for i, m in each.before.manifests.items()}
    new = {i for each in releases if each.after for i in each.after.manifests}
    for each in releases:
        left_behind = each.crds_left_behind()
        own = each.before.manifests if each.before else {}
        for manifest in each.after.manifests.values() if each.after else ():
            previous = own.get(manifest.id) or old.get(manifest.id)
            if each.deletes_although_present(manifest):
                yield ObjectChange(Action.REMOVED, own[manifest.id], None)
                continue
            if manifest in left_behind or _is_skipped(each, manifest):
                continue
            if previous is None:
                yield ObjectChange(Action.ADDED, None, manifest)
            elif differ(previous, manifest):
                yield ObjectChange(Action.CHANGED, previous, manifest)
        if each.before and (not each.after or each.after.ok):
            gone = (m for i, m in own.items() if i not in new and i not in each.hidden)
            old_spec = each.before.manifest
            abandoned = (
                each.after.manifest.sends_to != old_spec.sends_to
                if each.after
                else rules.is_suspended(old_spec.data)
            )
            # It is uninstalled with a client for the new namespace, which finds no bare object.
            homes = {
                rules.Identity.of(e.manifest.data).namespace for e in (each.before, each.after) if e
            }
            for manifest in (m for m in gone if not rules.is_hook(m.data)):
                is_bare = isinstance(manifest.made, FromChart) and manifest.made.is_bare
                yield _removal(manifest, abandoned or (is_bare and len(homes) > 1))


def differ(before: Manifest, after: Manifest) -> bool:
    return before.document.text != after.document.text and not before.is_applied_like(after)


def _is_tracked(manifest: Manifest) -> bool:
    return not manifest.is_from_crds_folder and not rules.is_hook(manifest.data)


def _matters(before: Release, after: Release, paths: set[str]) -> bool:
    """Whether these files of a chart change in more than documentation and comments."""
    working = (p for p in paths if p.startswith(_WORKING_PARTS) and not p.endswith(".md"))
    if any(_without_comments(before, path) != _without_comments(after, path) for path in working):
        return True
    old, new = ({i: m.data for i, m in side.manifests.items()} for side in (before, after))
    return bool(paths) and before.values.data == after.values.data and old != new


def _without_comments(release: Release, path: str) -> bytes | None:
    tree = release.chart.tree
    return _COMMENT_LINE.sub(b"", tree.read(path)) if path in tree.files else None


def _is_skipped(change: ReleaseChange, manifest: Manifest) -> bool:
    assert change.after
    policy = rules.crd_policy(change.after.manifest.data, "install")
    return change.before is None and policy == "Skip" and manifest.is_from_crds_folder


def _is_deleted(release: Manifest, head: Inventory) -> bool:
    return prune_outcome(release, head) is Action.REMOVED


def _removal(manifest: Manifest, abandoned: bool) -> ObjectChange:
    stays = abandoned or manifest.is_from_crds_folder or rules.is_kept(manifest.data)
    return ObjectChange(Action.ORPHANED if stays else Action.REMOVED, manifest, None)
