"""A finding that rests on a snapshot says so, and blocks only if age cannot explain it.

People prepare a cluster for a change: they make its Secret, raise a quota, upgrade an operator.
So what a snapshot lacks or forbids is a warning. The shape of what it has is seldom out of date.
"""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.findings import Finding, Location, Severity
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.objects.rendering import Release
from ci_bot.engine.trace.locate import locate_use
from ci_bot.flux.substitution import Resolved
from ci_bot.kube.snapshot import CLUSTER_FILE, is_in_a_snapshot
from ci_bot.rules.api import Trait, has_trait

_RESTS_ON_IT = "This rests on the cluster's snapshot."
_REFRESH = "If the cluster has changed, refresh that with `ci-bot snapshot`."


def with_its_snapshot(fleet: FleetChange, finding: Finding) -> Finding:
    """For a finding on one cluster. A check shows what it rests on by naming a snapshot's line."""
    change = next((each for each in fleet.clusters if (each.name,) == finding.clusters), None)
    if not change or not change.head.cluster.snapshot:
        return finding
    places = [each for each in (finding.location, *finding.related) if each]
    release = _failed_release(change, finding)
    blanked = list(_for_want_of_a_variable(change, finding, places))
    facts = [*filter(_is_a_fact, places), *blanked, *_unnamed(change, finding, release)]
    if not facts:
        return finding
    own = [each for each in places if not _is_a_fact(each)]
    # A tenant's repository does not have the files of its fleet.
    shown = [] if fleet.comparison.host else [each._replace(side="base") for each in facts]
    lines = tuple(dict.fromkeys([*own, *shown]))
    roles = dict.fromkeys(shown, "the snapshot") | finding.related_roles
    finding = replace(
        finding,
        location=lines[0] if lines else None,
        related=lines[1:],
        roles=tuple(roles.get(each, "") for each in lines[1:]),
    )
    if has_trait(finding, Trait.OF_SNAPSHOT):
        return finding
    finding = replace(
        finding,
        message=f"{finding.message} {_RESTS_ON_IT}",
        hint=f"{finding.hint} {_REFRESH}".strip(),
        fix=None if finding.fix and is_in_a_snapshot(finding.fix.file) else finding.fix,
    )
    is_sure = finding.unchecked or not (has_trait(finding, Trait.CURABLE) or blanked)
    if finding.severity is not Severity.ERROR or is_sure or _hides_a_build(change, finding):
        return finding
    if release:  # nothing that it makes was checked
        finding = replace(finding, unchecked=True, unseen=change.behind_release(release))
    return finding.as_hold()


def _is_a_fact(place: Location) -> bool:
    return is_in_a_snapshot(place.file)


def _failed_release(change: Change, finding: Finding) -> Release | None:
    failed = (each.after for each in change.releases if each.after and not each.after.ok)
    is_of_helm = has_trait(finding, Trait.OF_CHART)
    return next((e for e in failed if is_of_helm and e.manifest.label == finding.object), None)


def _unnamed(change: Change, finding: Finding, release: Release | None) -> Iterator[Location]:
    """The facts that reach a check by way of the engine."""
    cluster = change.head.cluster
    assert cluster.snapshot
    if cluster.flux.from_snapshot and has_trait(finding, Trait.OF_FLAGS):
        yield cluster.snapshot.place(CLUSTER_FILE, "flux")
    if release and release.snapshot_fact:
        yield release.snapshot_fact
    is_of_values = finding.severity is Severity.ERROR and not has_trait(finding, Trait.CURABLE)
    for made in (each.after for each in change.releases if each.after and is_of_values):
        if any(each.label == finding.object for each in made.manifests.values()):
            yield from made.values.snapshot_facts


def _for_want_of_a_variable(
    change: Change, finding: Finding, places: list[Location]
) -> Iterator[Location]:
    """The finding is at a variable that the snapshot lacks."""
    for rendering in change.after.values():
        if not (source := rendering.variables.snapshot_at):
            continue
        for manifest in (m for m in rendering.manifests.values() if m.label == finding.object):
            if any(each in places for each in _lines_of_undefined(manifest)):
                yield source


def _lines_of_undefined(manifest: Manifest) -> Iterator[Location | None]:
    undefined = (e for e in manifest.uses if e.resolved is Resolved.UNDEFINED and e.needed)
    return (locate_use(manifest, each)[1] for each in undefined)


def _hides_a_build(change: Change, finding: Finding) -> bool:
    """A Kustomization that gives no output was not checked, so its fault must not pass."""
    return any(
        each.status == "failed" and not each.partial
        for each in change.after.values()
        if each.kustomization.label in finding.kustomizations
    )
