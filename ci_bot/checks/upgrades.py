"""A HelmRelease applies, but does not do what its author would think."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.checks.naming import named
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.diff.releases import ReleaseChange, is_from_crds_folder
from ci_bot.helm import release as rules
from ci_bot.model.findings import Finding, Location, Rule, Severity
from ci_bot.model.objects import FieldPath, text_at
from ci_bot.model.text import code, count, listing
from ci_bot.render.manifest import Manifest
from ci_bot.render.rendering import Release
from ci_bot.trace.locate import locate, spot
from ci_bot.trace.made import chart_location
from ci_bot.trace.writers import parsed

CHART_NOT_BUMPED = Rule("helm-chart-not-bumped", Severity.WARNING)
REINSTALLS = Rule("helm-reinstalls", Severity.WARNING)
CRDS_NOT_UPGRADED = Rule("helm-crds-not-upgraded", Severity.NOTICE)


def surprising_upgrades(change: ClusterChange) -> Iterator[Finding]:
    for each in change.releases:
        if each.before and each.after:
            found = (*_reinstall(each.before, each.after), *_stale(each), *_old_crds(each))
            yield from (one.about(each.after.manifest.owner.label) for one in found)
        elif each.before and not rules.is_suspended(each.before.manifest.data):
            yield from _renamed(each.before, change)


def _renamed(old: Release, change: ClusterChange) -> Iterator[Finding]:
    """Deleting a HelmRelease uninstalls its release, whoever else has taken that up."""
    identity = rules.Identity.of(old.manifest.data)
    deleted = {i for i, m in old.manifests.items() if not _outlives_its_release(m)}
    for new in (each.after for each in change.releases if each.after and not each.before):
        shared = deleted.intersection(new.manifests)
        if not shared and rules.Identity.of(new.manifest.data) != identity:
            continue
        yield REINSTALLS.at(
            locate(new.manifest, "metadata", "name"),
            f"{named(new.manifest)} replaces {named(old.manifest)}, which Helm will uninstall. "
            f"Its objects are deleted{_loss(old)}.",
            "To hand them over, first merge `suspend: true` in the old HelmRelease.",
            subject=old.manifest.label,
            object=new.manifest.label,
        ).about(new.manifest.owner.label)


def _outlives_its_release(manifest: Manifest) -> bool:
    data = manifest.data
    return is_from_crds_folder(manifest) or rules.is_kept(data) or rules.is_hook(data)


def _loss(release: Release) -> str:
    claims = [m.id.name for m in release.manifests.values() if _is_lost_claim(m.data, m.id.kind)]
    may_be_named = claims and not release.values.secrets
    return f", the data in {listing(claims)} among them" if may_be_named else ""


def _reinstall(before: Release, after: Release) -> Iterator[Finding]:
    old, new = (rules.Identity.of(side.manifest.data) for side in (before, after))
    named_outright = any(text_at(s.manifest.data, "spec", "releaseName") for s in (before, after))
    shown = [rules.Identity.of(side.manifest.masked) for side in (before, after)]
    field: FieldPath
    if old.namespace != new.namespace:
        what, field, pair = "namespace", ("targetNamespace",), [each.namespace for each in shown]
    elif old.name != new.name:
        field = ("releaseName" if named_outright else "targetNamespace",)
        what, pair = "release name", [each.name for each in shown]
    elif old.storage_namespace != new.storage_namespace:
        what, field = "storage namespace", ("storageNamespace",)
        pair = [each.storage_namespace for each in shown]
    elif len(set(pair := _chart_names(before, after)) - {""}) == 2:
        what, field = "chart", ("chart", "spec", "chart")
        field = ("chartRef",) if after.request and after.request.is_whole_source else field
    else:
        return
    loss = _loss(before)
    yield REINSTALLS.at(
        locate(after.manifest, "spec", *field),
        f"Helm will uninstall {named(after.manifest)} and install it anew, since its {what} "
        f"changes from {code(pair[0])} to {code(pair[1])}. Its objects are deleted first{loss}.",
        "If that is not meant, keep the old one. To keep an object, first give it the annotation "
        "`helm.sh/resource-policy: keep`.",
        subject=what,
        object=after.manifest.label,
    )


def _chart_names(before: Release, after: Release) -> list[str]:
    if before.loaded and after.loaded:
        return [before.loaded.chart.name, after.loaded.chart.name]
    # In a Helm repository a chart is asked for by its name, so no download is needed.
    requests = [side.request for side in (before, after)]
    names = [text_at(r.spec, "chart") for r in requests if r and r.source.kind == "HelmRepository"]
    return [name.rpartition("/")[2] for name in names] if after.status != "failed" else []


def _is_lost_claim(data: dict[str, object], kind: str) -> bool:
    return kind == "PersistentVolumeClaim" and not rules.is_kept(data)


def _stale(change: ReleaseChange) -> Iterator[Finding]:
    release = change.after
    if not change.chart_is_stale or not release or not release.loaded:
        return
    chart, at = release.loaded.chart, chart_location(release, spot)
    if origin := chart.origins.get("Chart.yaml"):
        documents = parsed(chart.tree.read("Chart.yaml")).documents
        at = Location(origin, documents[0].line_of("version") if documents else 1)
    yield CHART_NOT_BUMPED.at(
        at,
        f"The chart {code(chart.name)} changes, but its version stays "
        f"{code(release.loaded.version)}, so Flux will not deploy the change.",
        "Raise `version` in `Chart.yaml`, or set `reconcileStrategy: Revision` in the "
        "HelmRelease's `spec.chart.spec`.",
        subject=chart.name,
        related=(chart_location(release, spot),),
    )


def _old_crds(change: ReleaseChange) -> Iterator[Finding]:
    assert change.after
    if crds := change.crds_left_behind():
        finding = CRDS_NOT_UPGRADED.at(
            chart_location(change.after, spot),
            f"The chart of {named(change.after.manifest)} changes {count(len(crds), 'CRD')} that "
            f"the upgrade will not apply: {listing(each.id.name for each in crds)}.",
            "Unless something else applies them, set `spec.upgrade.crds: CreateReplace`.",
        )
        yield replace(finding, object=change.after.manifest.label)
