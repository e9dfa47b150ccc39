"""What became of each changed file, and of each Kustomization."""

from collections.abc import Iterable, Iterator

from ci_bot.core.config.settings import FILE_NAME
from ci_bot.core.findings import Finding, Severity
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.report import FileState, KustomizationState, is_among
from ci_bot.core.text import code
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.engine.objects.secret_values import literals_among_files
from ci_bot.flux.artifact import IGNORE_FILE, clean
from ci_bot.kube.snapshot import folder_of


def account_of(fleet: FleetChange, findings: list[Finding]) -> Iterator[FileState]:
    paths = changed_entries(fleet.comparison)
    sides = [side for each in fleet.clusters for side in (each.base, each.head) if side]
    read = [(each.name, each.reads(paths)) for each in (*sides, *fleet.abandoned)]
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


def _behind_new_errors(change: Change, paths: set[str]) -> Iterator[tuple[str, str]]:
    failed = [r for r in change.after.values() if r.status == "failed" and not r.partial]
    for rendering in failed:
        reason = f"Kustomization {code(rendering.kustomization.label)} fails."
        below = [each for each in change.before.values() if _is_hidden_by(change, each, rendering)]
        for plan in filter(None, (each.plan for each in (rendering, *below))):
            files = plan.files_read
            yield from ((path, reason) for path in paths if is_among(path, files))


def _is_hidden_by(change: Change, old: Rendering, failed: Rendering) -> bool:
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


def states_of(change: FleetChange, findings: Iterable[Finding]) -> Iterator[KustomizationState]:
    errors = (each for each in findings if each.severity is Severity.ERROR and not each.unchecked)
    failed = {
        (name, key) for each in errors for name in each.clusters for key in each.kustomizations
    }
    for cluster in change.clusters:
        changed = {m.owner.key for each in cluster.objects for m in (each.before, each.after) if m}
        gone = {key: each.kustomization for key, each in cluster.before.items() if key in changed}
        for key, kustomization in (gone | cluster.head.kustomizations).items():
            if key not in cluster.after and not cluster.head.sources.tenancy.may_show(
                kustomization
            ):
                continue
            label, rendering = kustomization.label, cluster.after.get(key)
            if (cluster.name, label) in failed or (rendering and rendering.status == "failed"):
                yield KustomizationState(cluster.name, label, "failed")
            elif rendering and not rendering.ok:
                yield KustomizationState(cluster.name, label, "not-checked")
            elif key in changed:
                yield KustomizationState(cluster.name, label, "changed")
            else:
                yield KustomizationState(cluster.name, label, "unchanged")


def inputs_of(change: FleetChange) -> tuple[str, ...]:
    """The files and folders that were read."""
    comparison = change.comparison
    inputs = {FILE_NAME, IGNORE_FILE, *comparison.base.changed_paths(comparison.head)}
    inputs |= {path for path in comparison.head.files if path.endswith(f"/{IGNORE_FILE}")}
    for each in change.clusters:
        # A new cluster appears beside those that there are.
        inputs.add(each.head.cluster.root.path.rpartition("/")[0] or each.head.cluster.root.path)
        inputs.update(map(clean, each.head.cluster.settings.crd_folders))
        inputs.add(folder_of(each.name))
        for side in filter(None, (each.base, each.head)):
            inputs.update(_read_by(side))
    return tuple(sorted(inputs))


def _read_by(cluster: Inventory) -> Iterator[str]:
    yield from cluster.chart_inputs
    for kustomization in cluster.kustomizations.values():
        plan = cluster.prepared(kustomization).plan
        if plan is None:
            continue
        # A build that was not needed matters only if it starts to read other files.
        needed = (
            cluster.was_rendered(kustomization) or kustomization.key in cluster.summaries.consulted
        )
        files = plan.inputs if needed else [*plan.reads.kustomizations, *filter(None, [plan.file])]
        yield from filter(None, map(plan.artifact.origin, files))
        if needed:
            yield from plan.artifact.drawn_from
            slips = set(literals_among_files(plan))
            yield from (e.folder if e.written in slips else e.target for e in plan.reads.missing)
            yield from [plan.folder] if plan.file is None else []
