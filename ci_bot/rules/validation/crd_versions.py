"""A CRD gives up a version that the cluster or its clients may still need."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.findings import Location
from ci_bot.core.objects import CRD, Json, list_at, text_at, value_at
from ci_bot.core.report import Action
from ci_bot.core.text import listing
from ci_bot.rules.api import Change, Draft, Manifest, check, hold, locate, warning

CRD_VERSION_DROPPED = hold(
    "crd-version-dropped",
    summary="A CRD drops a version in which objects may once have been stored",
    example="a chart's new version removes `v1beta1`, which older clusters still list as stored",
    remedy="migrate the objects, and take the version out of `status.storedVersions`",
)
CRD_VERSION_NOT_SERVED = warning(
    "crd-version-not-served",
    summary="A chart's CRD stops serving a version",
    example="a chart's new version sets `served: false` on `v1beta1`",
    remedy="first move everything that uses it to a version that stays",
)


@check.cluster
def lost_versions(change: Change) -> Iterator[Draft]:
    # A file of many CRDs, such as Flux's own, gets one finding: at the first that loses a version.
    first_in_file: dict[str, Location] = {}
    for before, crd, is_sure in _changed_crds(change):
        old, new = _versions(before.data), _versions(crd.data)
        group = text_at(crd.data, "spec", "group")
        served = [name for name in new if new[name].get("served")]
        left = f"That leaves {listing(served)}." if served else "That leaves none."
        # The API server refuses to drop the version that is stored now, which is an error.
        dropped = [n for n in old if n not in new and not (is_sure and old[n].get("storage"))]
        unserved = [
            n for n in old if n in new and old[n].get("served") and not new[n].get("served")
        ]
        unserved = unserved if crd.release and is_sure else []  # in git, the author means it
        if not (dropped or unserved):
            continue
        at = change.bump_of(before, crd) or locate(crd, "spec", "versions")
        if at and not crd.release:
            at = first_in_file.setdefault(at.file, at)
        if dropped:
            draft = CRD_VERSION_DROPPED.at(
                at,
                "A CRD drops a version, which a cluster refuses if it ever stored objects in it.",
                "Check `status.storedVersions` of each CRD in the cluster. If the version is "
                "there, first migrate the objects and take it out.",
                object=crd,
                key=f"{crd.label} {dropped}",
            )
            yield replace(draft, detail=f"The change drops {listing(dropped)}.")
        if unserved:
            draft = CRD_VERSION_NOT_SERVED.at(
                at,
                f"The chart stops serving {listing(f'{group}/{name}' for name in unserved)}. "
                "Whatever still uses it fails, also in other charts and repositories.",
                "First move all of that to a version that stays.",
                object=crd,
            )
            yield replace(draft, detail=left)


def _changed_crds(change: Change) -> Iterator[tuple[Manifest, Manifest, bool]]:
    """Before and after, and whether the new one is sure to be applied."""
    for each in change.with_action(Action.CHANGED):
        if each.id.group_kind == CRD and each.before:
            yield each.before, each.manifest, True
    for one in change.releases:
        if one.before and one.after and one.after.updates_crds is None:
            old = one.before.manifests
            yield from ((old[crd.id], crd, False) for crd in one.crds_left_behind())


def _versions(crd: Json) -> dict[str, Json]:
    versions = list_at(crd, "spec", "versions")
    return {text_at(each, "name"): each for each in versions if value_at(each, "name")}
