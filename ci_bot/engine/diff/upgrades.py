"""What each new version of a chart does, in a few sentences."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ci_bot.core.objects import CRD, is_workload
from ci_bot.core.report import Action, ChartUpgrade
from ci_bot.core.text import code, count
from ci_bot.engine.diff.changes import Differ
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.crds import CrdChange, gains_and_losses
from ci_bot.engine.diff.hunks import Diff
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.diff.releases import ReleaseChange
from ci_bot.engine.objects.manifest import Manifest, named
from ci_bot.flux.helm.chart import Chart

_VERBS = {
    Action.REMOVED: "Deletes",
    Action.ORPHANED: "Stops managing",
    Action.CHANGED: "Changes",
    Action.ADDED: "Adds",
}


@dataclass
class _Upgraded:
    """All releases that go from one version of a chart to another."""

    chart: Chart
    clusters: dict[str, None] = field(default_factory=dict)
    releases: dict[str, None] = field(default_factory=dict)
    compared: list[ReleaseChange] = field(default_factory=list)
    # By label, so that an object counts once however many clusters have it.
    changes: dict[tuple[Action, str], tuple[ObjectChange, Diff]] = field(default_factory=dict)


def chart_upgrades(clusters: Iterable[Change], differ: Differ) -> tuple[ChartUpgrade, ...]:
    found: dict[tuple[str, str, str], _Upgraded] = {}
    for cluster in clusters:
        by_release = {}
        for each in cluster.releases:
            old, new = each.before, each.after
            if not (old and new and old.loaded and new.loaded and old.ok and new.ok):
                continue
            if old.loaded.version != new.loaded.version:
                key = new.chart.name, old.loaded.version, new.loaded.version
                upgraded = found.setdefault(key, _Upgraded(new.chart))
                upgraded.clusters[cluster.name] = None
                upgraded.releases[new.manifest.label.partition("/")[2]] = None
                upgraded.compared.append(each)
                by_release[new.manifest.id] = upgraded
        for change in cluster.objects:
            release = change.manifest.release
            if release and release.id in by_release:
                diff = differ.diff(change.before, change.after)
                by_release[release.id].changes[change.action, change.manifest.label] = change, diff
    return tuple(
        ChartUpgrade(
            *key,
            clusters=tuple(each.clusters),
            releases=tuple(each.releases),
            effects=tuple(_effects(each)) or ("The chart renders the same objects.",),
            announced=tuple(each.chart.announced_changes()),
            notes_url=each.chart.notes_url(),
        )
        for key, each in sorted(found.items())
    )


def _effects(upgraded: _Upgraded) -> Iterator[str]:
    every = upgraded.changes.values()
    real = [(change, diff) for change, diff in every if diff.text or not diff.hidden_labels]
    crds = [d for c, d in real if c.id.group_kind == CRD and c.action is Action.CHANGED]
    for action, verb in _VERBS.items():
        objects = [
            change.manifest
            for change, _ in real
            if change.action is action
            and not (change.id.group_kind == CRD and action is Action.CHANGED)
        ]
        if objects:
            yield f"{verb} {named_briefly(objects)}."
    yield from about_crds([each.crd for each in crds if each.crd])
    yield from about_crds_left(upgraded.compared)
    if every and not real:
        yield "Only version labels change."
    if restarted := [change.manifest for change, diff in every if diff.restarts]:
        yield f"Version labels alone restart the pods of {named_briefly(restarted)}."


def about_crds(crds: list[CrdChange]) -> list[str]:
    changing = count(len(crds), "CRD changes", "CRDs change")
    in_schema = sum(bool(e.lines or e.versions_gained or e.versions_lost) for e in crds)
    if 0 < in_schema < len(crds):
        changing += f", {in_schema:,} of them in versions or fields"
    return [f"{changing}: {gains_and_losses(crds)}."] if crds else []


def about_crds_left(releases: Iterable[ReleaseChange]) -> list[str]:
    is_only_likely = {
        crd.label: each.after.updates_crds is None
        for each in releases
        if each.after
        for crd in each.crds_left_behind()
    }
    does, crds = "may" if any(is_only_likely.values()) else "does", len(is_only_likely)
    sentence = f"The upgrade {does} not apply the chart's new form of {count(crds, 'CRD')}."
    return [sentence] if crds else []


def named_briefly(objects: list[Manifest], most: int = 4) -> str:
    """Workloads first. Many objects are counted by kind."""
    objects = sorted(objects, key=lambda each: (not is_workload(each.id.kind), each.label))
    workloads = [each for each in objects if is_workload(each.id.kind)]
    few = next((some for some in (objects, workloads) if len(some) <= most), [])
    kinds = Counter(each.id.kind for each in objects[len(few) :])
    parts = map(named, few)
    return ", ".join([*parts, *(f"{number:,} {code(kind)}" for kind, number in kinds.items())])
