"""Helm's record of a release is too large for its Secret."""

from __future__ import annotations

from collections.abc import Iterator

from ci_bot.flux.helm.record import record_share
from ci_bot.rules.api import Draft, Inventory, Release, check, error, named
from ci_bot.rules.helm.failures import values_or_chart

RECORD_TOO_LARGE = error(
    "helm-record-too-large",
    summary="Helm's record of a release does not fit into a Secret",
    example="a value switches on megabytes of dashboards",
    remedy="split the release",
)

# The size of a record is estimated this closely.
_NEARLY = 0.95


@check.release
def large_records(view: Inventory, release: Release) -> Iterator[Draft]:
    if not (release.ok and release.loaded):
        return
    output = (
        each.document.text for each in release.manifests.values() if not each.is_from_crds_folder
    )
    if (share := record_share(release.chart.tree, release.values.data, output)) > _NEARLY:
        draft = RECORD_TOO_LARGE.at(
            values_or_chart(release),
            f"Helm's record of {named(release.manifest)} takes about {share:.1f} MiB, and the "
            "Secret that holds it may have 1 MiB. Helm fails with `Too long`.",
            "Move the bulk, such as dashboards or CRDs, into a release of its own.",
            object=release.manifest,
            key=release.manifest.label,
        ).about(release.manifest.owner)
        yield draft if share > 1 / _NEARLY else draft.as_hold()
