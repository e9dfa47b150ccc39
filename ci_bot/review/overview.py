"""What a report says about the review as a whole."""

from collections.abc import Iterable, Iterator

from ci_bot.config.repository import FILE_NAME
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.flux.artifact import clean
from ci_bot.flux.ignore import IGNORE_FILE
from ci_bot.model.findings import Finding, Severity
from ci_bot.model.report import KustomizationState
from ci_bot.render.view import ClusterView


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
    """If the target branch moves in none of these, the review would come out the same."""
    comparison = change.comparison
    inputs = {FILE_NAME, IGNORE_FILE, *comparison.base.changed_paths(comparison.head)}
    inputs |= {path for path in comparison.head.files if path.endswith(f"/{IGNORE_FILE}")}
    for each in change.clusters:
        # A new cluster appears beside those that there are.
        inputs.add(each.head.cluster.root.path.rpartition("/")[0] or each.head.cluster.root.path)
        inputs.update(map(clean, each.head.cluster.settings.crd_folders))
        for side in filter(None, (each.base, each.head)):
            inputs.update(_read_by(side))
    return tuple(sorted(inputs))


def _read_by(cluster: ClusterView) -> Iterator[str]:
    yield from cluster.chart_inputs
    for kustomization in cluster.kustomizations.values():
        plan = cluster.prepared(kustomization).plan
        if plan is None:
            continue
        # A build that was not needed matters only if it starts to read other files.
        needed = cluster.was_rendered(kustomization)
        files = plan.inputs if needed else [*plan.reads.kustomizations, *filter(None, [plan.file])]
        yield from filter(None, map(plan.artifact.origin, files))
        if needed:
            yield from plan.artifact.drawn_from
            yield from (reference.target for reference in plan.reads.missing)
            yield from [plan.folder] if plan.file is None else []
