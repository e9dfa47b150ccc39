"""Runs every check, and makes one list of what they find."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ci_bot.checks import baseline, echoes, policy, registry
from ci_bot.checks.applying.validator import Validator
from ci_bot.checks.contrast import contrast
from ci_bot.checks.grouping import grouped
from ci_bot.checks.mistakes import source_versions, variables
from ci_bot.checks.outside import unless_values_are_unknown
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.flux import markers
from ci_bot.model.findings import Finding, Severity
from ci_bot.model.text import printable
from ci_bot.render.fleet import side_by_side
from ci_bot.render.rendering import Rendering
from ci_bot.render.view import ClusterView
from ci_bot.trace.edited import edited_child
from ci_bot.trace.secrecy import scrubbed

_ORDER = list(Severity)


def everything_found(change: FleetChange, validator: Validator) -> list[Finding]:
    """Each on one cluster, and before the repository's settings have their say."""
    found = [each for some in side_by_side(_on_cluster, change.clusters) for each in some]
    found += (each for check in registry.FLEET_CHECKS for each in check(change))
    if any(
        each.after or each.releases or each.head.cluster.settings.crd_folders
        for each in change.clusters
    ):
        from ci_bot.checks.applying.check import refusals  # slow to import

        found += (_fit_to_show(each, ()) for each in refusals(change, validator))
        found += _denials(change, validator)
    found = source_versions.without_echoes(found)
    return [unless_values_are_unknown(change, e) for some in found for e in _one_per_cluster(some)]


def worth_reporting(found: list[Finding], change: FleetChange) -> list[Finding]:
    kept = [
        adjusted
        for finding in found
        if (adjusted := policy.adjusted(finding, change.settings))
        # An old error explains why nothing is applied. An old warning is only noise.
        and (adjusted.new or adjusted.severity is Severity.ERROR or change.everything)
    ]
    return sorted(
        _with_contrast(grouped(echoes.without_echoes(kept, change)), change), key=_worst_first
    )


def of_rendering(
    view: ClusterView, rendering: Rendering, checks: Iterable[registry.RenderingCheck]
) -> list[Finding]:
    label, secrets = rendering.kustomization.label, rendering.kustomization.secrets_in_build
    found = (each.about(label) for check in checks for each in check(view, rendering))
    return [_fit_to_show(each, secrets) for each in found]


def _on_cluster(change: ClusterChange) -> list[Finding]:
    found: list[Finding] = []
    for rendering in change.after.values():
        after = of_rendering(change.head, rendering, registry.RENDERING_CHECKS)
        before = []
        if after and change.base and (old := change.counterpart(rendering)):
            before = of_rendering(change.base, old, registry.RENDERING_CHECKS)
        if change.base and not rendering.ok:
            after = [_at_the_edit(each, change.base, change.head) for each in after]
        found += baseline.marked(after, before)
    secrets = {s for each in change.after.values() for s in each.kustomization.secrets_in_build}
    found += (
        _fit_to_show(each, secrets) for check in registry.CLUSTER_CHECKS for each in check(change)
    )
    found = [baseline.unless_uncovered(change, each) for each in found]
    return [replace(each, clusters=(change.name,)) for each in found]


def _at_the_edit(finding: Finding, base: ClusterView, head: ClusterView) -> Finding:
    at = finding.location
    return replace(finding, location=at and edited_child(at, base.tree, head.tree))


def _denials(change: FleetChange, validator: Validator) -> Iterator[Finding]:
    from ci_bot.checks.house.admission import denials

    for each in (each for each in change.clusters if each.objects or change.everything):
        for finding in denials(each, validator):
            yield replace(_fit_to_show(finding, ()), clusters=(each.name,))


def _fit_to_show(finding: Finding, secrets: Iterable[str]) -> Finding:
    message, hint = (printable(scrubbed(text, secrets)) for text in (finding.message, finding.hint))
    # A subject may quote a source line, and is only ever compared.
    subject = hashlib.sha256(ascii(markers.for_people(finding.subject)).encode()).hexdigest()
    return replace(finding, message=message, hint=hint, subject=subject)


def _one_per_cluster(finding: Finding) -> Iterator[Finding]:
    if len(finding.clusters) < 2:
        yield finding
    else:
        yield from (replace(finding, clusters=(name,)) for name in finding.clusters)


def _with_contrast(findings: Iterable[Finding], change: FleetChange) -> Iterator[Finding]:
    findings = list(findings)
    failing: dict[str, set[str]] = {}
    for each in (each for each in findings if each.severity is Severity.ERROR):
        for key in each.kustomizations:
            failing.setdefault(key, set()).update(each.clusters)
    for each in findings:
        if each.blocks and each.kustomizations and not each.unchecked and not each.contrast:
            excluded = set().union(*(failing[key] for key in each.kustomizations))
            yield replace(each, contrast=contrast(each, change.clusters, excluded))
        else:
            yield each


def _worst_first(finding: Finding) -> tuple[object, ...]:
    place = finding.location or ("", 0, "")
    # A script that loses a variable may run `rm -rf /`.
    rank = _ORDER.index(finding.severity), finding.rule != variables.SCRIPT_VARIABLE_BLANKED.id
    return not finding.new, rank, place, finding.message, finding.clusters
