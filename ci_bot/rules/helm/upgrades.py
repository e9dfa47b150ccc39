"""A HelmRelease applies, but does not do what its author would think."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.findings import Location
from ci_bot.core.objects import FieldPath, text_at
from ci_bot.core.text import code, count, listing
from ci_bot.core.yaml.parser import parse
from ci_bot.flux.helm import release as rules
from ci_bot.rules.api import (
    Change,
    Draft,
    Release,
    ReleaseChange,
    check,
    locate,
    named,
    notice,
    warning,
)
from ci_bot.rules.pruning.data import lost_with

CHART_NOT_BUMPED = warning(
    "helm-chart-not-bumped",
    summary="A chart in git changes, and Flux will not deploy it",
    example="a template is edited, and `Chart.yaml` keeps its version",
    remedy="raise `version`, or set `reconcileStrategy: Revision`",
)
REINSTALLS = warning(
    "helm-reinstalls",
    summary="Helm will uninstall a release and install it anew",
    example="its name, namespace or chart name changes, or its HelmRelease is renamed",
    remedy="keep it, or protect the data; before a rename, merge `suspend: true`",
)
CRDS_NOT_UPGRADED = notice(
    "helm-crds-not-upgraded",
    summary="An upgrade leaves a chart's CRDs as they are",
    example="the new version has other CRDs in `crds/`",
    remedy="set `upgrade.crds: CreateReplace`",
)

_BY_ACCIDENT = " Flux 2.8 and the first releases of 2.9 do, if Helm applies on the server's side."


@check.cluster
def surprising_upgrades(change: Change) -> Iterator[Draft]:
    for each in change.releases:
        if each.before and each.after:
            found = (*_reinstall(change, each.before, each.after), *_stale(each), *_old_crds(each))
            yield from (one.about(each.after.manifest.owner) for one in found)
        elif each.before and not rules.is_suspended(each.before.manifest.data):
            yield from _renamed(each.before, change)


def _renamed(old: Release, change: Change) -> Iterator[Draft]:
    """Deleting a HelmRelease uninstalls its release, whoever else has taken that up."""
    identity = rules.Identity.of(old.manifest.data)
    deleted = {i for i, m in old.manifests.items() if not m.outlives_its_release}
    for new in (each.after for each in change.releases if each.after and not each.before):
        if new.manifest.sends_to != old.manifest.sends_to:
            continue
        shared = deleted.intersection(new.manifests)
        if not shared and rules.Identity.of(new.manifest.data) != identity:
            continue
        draft = REINSTALLS.at(
            new.manifest.at("metadata", "name"),
            f"{named(new.manifest)} replaces {named(old.manifest)}, which Helm will uninstall. "
            "Its objects are deleted",
            "To hand them over, first merge `suspend: true` in the old HelmRelease.",
            key=old.manifest.label,
        )
        yield _with_its_loss(change, old, draft)


def _with_its_loss(change: Change, release: Release, draft: Draft) -> Draft:
    assert change.base
    lost = lost_with(change.base, release)
    names = listing(each.rpartition("/")[2] for each in lost)
    data = "the data" if release.values.secrets else f"the data in {names}"
    message = f"{draft.message}, {data} among them." if lost else f"{draft.message}."
    stakes = (f"{release.manifest.label} {each}" for each in lost)
    return replace(draft, message=message).staking(stakes)


def _reinstall(change: Change, before: Release, after: Release) -> Iterator[Draft]:
    if before.manifest.sends_to != after.manifest.sends_to:
        return  # Flux no longer reaches the old cluster, so it deletes nothing there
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
    elif rules.takes_another_chart(after.manifest.data):
        return
    elif len(set(pair := _chart_names(before, after)) - {""}) == 2:
        what, field = "chart", ("chart", "spec", "chart")
        field = ("chartRef",) if after.request and after.request.is_whole_source else field
    else:
        return
    draft = REINSTALLS.at(
        after.manifest.at("spec", *field),
        f"Helm will uninstall {named(after.manifest)} and install it anew, since its {what} "
        f"changes from {code(pair[0])} to {code(pair[1])}. Its objects are deleted first",
        "If that is not meant, keep the old one. To keep an object, first give it the annotation "
        "`helm.sh/resource-policy: keep`.",
        key=what,
    )
    yield _with_its_loss(change, before, draft)


def _chart_names(before: Release, after: Release) -> list[str]:
    if before.loaded and after.loaded:
        return [before.chart.name, after.chart.name]
    # In a Helm repository a chart is asked for by its name, so no download is needed.
    requests = [side.request for side in (before, after)]
    names = [text_at(r.spec, "chart") for r in requests if r and r.source.kind == "HelmRepository"]
    return [name.rpartition("/")[2] for name in names] if after.status != "failed" else []


def _stale(change: ReleaseChange) -> Iterator[Draft]:
    release = change.after
    if (
        not (change.chart_is_stale or change.has_unreleased_edit)
        or not release
        or not release.loaded
    ):
        return
    chart, at = release.chart, locate(release)
    if origin := chart.origins.get("Chart.yaml"):
        documents = parse(chart.tree.read("Chart.yaml")).documents
        at = Location(origin, documents[0].line_of("version") if documents else 1)
    yield CHART_NOT_BUMPED.at(
        at,
        f"The chart {code(chart.name)} changes, but its version stays "
        f"{code(release.loaded.version)}, so Flux will not deploy the change.",
        "Raise `version` in `Chart.yaml`, or set `reconcileStrategy: Revision` in the "
        "HelmRelease's `spec.chart.spec`.",
        key=chart.name,
        related={"the release": locate(release)},
    )


def _old_crds(change: ReleaseChange) -> Iterator[Draft]:
    assert change.after
    if crds := change.crds_left_behind():
        will = "may" if change.after.updates_crds is None else "will"
        draft = CRDS_NOT_UPGRADED.at(
            locate(change.after),
            f"The chart of {named(change.after.manifest)} changes {count(len(crds), 'CRD')} that "
            f"the upgrade {will} not apply: {listing(each.id.name for each in crds)}."
            + (_BY_ACCIDENT if change.after.updates_crds is None else ""),
            "Unless something else applies them, set `spec.upgrade.crds: CreateReplace`.",
        )
        yield replace(draft, object=change.after.manifest)
