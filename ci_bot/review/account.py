"""Accounts for every changed file: checked, read by no cluster, or not checked and why."""

from collections.abc import Iterable, Iterator

from ci_bot.checks.coverage import read_by
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.git.comparison import Comparison
from ci_bot.model.findings import Finding
from ci_bot.model.report import FileState, is_among
from ci_bot.model.text import code
from ci_bot.render.rendering import Rendering


def account_of(fleet: FleetChange, findings: list[Finding]) -> Iterator[FileState]:
    paths = changed_entries(fleet.comparison)
    sides = [side for each in fleet.clusters for side in (each.base, each.head) if side]
    read = [(each.name, read_by(each, paths)) for each in (*sides, *fleet.abandoned)]
    gaps: dict[str, list[tuple[tuple[str, ...], str]]] = {}
    for finding in findings:
        for path in finding.unseen:
            gaps.setdefault(path, []).append((finding.clusters, finding.message))
    at_fault = {each.location.file for each in findings if each.blocks and each.location}
    for change in fleet.clusters:
        for path, reason in _behind_new_errors(change, paths - at_fault):
            gaps.setdefault(path, []).append(((change.name,), reason))
    for path in sorted(paths):
        readers = _names(name for name, some in read if path in some)
        if path in gaps:
            clusters = _names(name for names, _ in gaps[path] for name in names)
            yield FileState(path, "not-checked", clusters, gaps[path][0][1])
        elif readers:
            yield FileState(path, "checked", readers)
        elif fleet.narrowed:
            yield FileState(path, "not-checked", (), "No cluster that was asked for reads it.")
        else:
            yield FileState(path, "unread", (), _who_does_not_read(fleet))


def changed_entries(trees: Comparison) -> set[str]:
    """Files, and also symbolic links that come or go, and submodules."""
    base, head = trees.base, trees.head
    submodules = {path for path, _ in base.submodules.items() ^ head.submodules.items()}
    return trees.changed_paths | submodules | (base.symlinks ^ head.symlinks)


def _behind_new_errors(change: ClusterChange, paths: set[str]) -> Iterator[tuple[str, str]]:
    failed = [r for r in change.after.values() if r.status == "failed" and not r.partial]
    for rendering in failed:
        reason = f"Kustomization {code(rendering.kustomization.label)} fails."
        below = [each for each in change.before.values() if _is_hidden_by(change, each, rendering)]
        for plan in filter(None, (each.plan for each in (rendering, *below))):
            files = plan.in_repository(plan.inputs)
            yield from ((path, reason) for path in paths if is_among(path, files))


def _is_hidden_by(change: ClusterChange, old: Rendering, failed: Rendering) -> bool:
    owner = old.kustomization
    while owner.parent and owner.key not in change.head.kustomizations:
        owner = owner.parent
    return owner.key == failed.kustomization.key


def _who_does_not_read(fleet: FleetChange) -> str:
    if any(each.ignore for each in fleet.settings.clusters.values()):
        return "No cluster reads it, apart from any that the settings ignore."
    return f"No cluster {'that follows the branch ' if fleet.unaffected else ''}reads it."


def _names(clusters: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(clusters)))
