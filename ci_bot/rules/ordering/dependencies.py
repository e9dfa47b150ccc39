"""What waits for something that never comes. Flux waits for ever, and detects no circle."""

from collections.abc import Iterator

from ci_bot.core.objects import ObjectId
from ci_bot.core.text import code
from ci_bot.flux.metadata import dependencies_of
from ci_bot.rules.api import Change, Draft, check, error, not_checked
from ci_bot.rules.api.lines import locate
from ci_bot.rules.api.objects import HELM_RELEASE, KUSTOMIZATION, ClusterView, Manifest, named
from ci_bot.rules.api.validation import Kinds, Subject
from ci_bot.rules.coverage.hindrances import hindered
from ci_bot.rules.references.table import DEPENDENCIES, Link
from ci_bot.rules.references.targets import MissingTarget, deleted, judge
from ci_bot.rules.validation.schema import CRD_NEVER_ARRIVES

DEPENDENCY_MISSING = error(
    "dependency-missing",
    summary="`dependsOn` names something that will not exist",
    example="a Kustomization's `dependsOn` names a HelmRelease",
    remedy="name the Kustomization that holds it",
)
DEPENDENCY_CYCLE = error(
    "dependency-cycle",
    summary="Kustomizations or HelmReleases wait for each other",
    example="`apps` depends on `infra`, which depends on `apps`",
    remedy="remove one entry",
)
DEPENDENCY_NOT_CHECKED = not_checked(
    "dependency-not-checked",
    summary="What `dependsOn` names may be out of sight",
    example="it may be in a Kustomization whose source is a Bucket",
    remedy="check the name by hand",
)

_KINDS = (KUSTOMIZATION, HELM_RELEASE)


@check.cluster
def unmet_dependencies(change: Change) -> Iterator[Draft]:
    circles: set[frozenset[ObjectId]] = set()
    for kind in _KINDS:
        for link in DEPENDENCIES.concerned(change, kind, deleted(change, [kind])):
            manifest = link.manifest
            if verdict := judge(change, link, DEPENDENCIES, other_kinds=_KINDS):
                yield _missing(link, verdict)
            elif (way := _way(change.head, link.target, manifest.id)) and frozenset(
                way
            ) not in circles:
                circles.add(frozenset(way))
                names = " → ".join(code(each.qualified_name) for each in (manifest.id, *way))
                draft = DEPENDENCY_CYCLE.at(
                    manifest.at(*link.field),
                    f"These {manifest.id.kind}s wait for each other, so none is ever applied: "
                    f"{names}.",
                    "Remove one of the `dependsOn` entries.",
                    # The released ids of this rule were made before there were destinations.
                    key=str(sorted(way)).replace(", destination=''", ""),
                )
                old = change.base is not None and _way(
                    change.base, manifest.id, manifest.id, leave=True
                )
                yield draft.new_if(not old)


def _missing(link: Link, verdict: MissingTarget) -> Draft:
    manifest, target, at = link.manifest, link.target, locate(link.manifest, *link.field)
    wanted = code(f"{target.kind} {target.qualified_name}")
    if not verdict.certain:
        doubt = DEPENDENCY_NOT_CHECKED.at(
            at,
            f"{named(manifest)} depends on {wanted}, which is not among what could be rendered.",
            verdict.advice,
            object=manifest,
        )
        return hindered(doubt, verdict.hindrance)
    draft = DEPENDENCY_MISSING.at(
        at,
        f"{named(manifest)} depends on {wanted}, which {verdict.cause}, so it is never applied.",
        verdict.advice or "Correct the entry, or remove it.",
        object=manifest,
        key=f"{manifest.label} {target}",
        related=(verdict.location,),
    )
    return draft.new_if(verdict.new)


def _way(
    view: ClusterView, start: ObjectId, goal: ObjectId, *, leave: bool = False
) -> list[ObjectId]:
    """The dependencies that lead from one object to another, with both ends."""
    ways, seen = [[start]], set()
    for way in ways:
        if way[-1] == goal and not (leave and len(way) == 1):
            return way
        if way[-1] not in seen and isinstance(found := view.find(way[-1]), Manifest):
            seen.add(way[-1])
            ways += ([*way, each] for each in dependencies_of(found.id, found.data))
    return []


def crds_that_never_arrive(head: Kinds, base: Kinds, subjects: list[Subject]) -> Iterator[Draft]:
    """Flux dry-runs all of a Kustomization's objects before it applies any."""
    for manifest in (each.manifest for each in subjects if not each.before):
        crd = None if manifest.made else head.definition(manifest.id)
        release = crd.release if isinstance(crd, Manifest) else None
        if not release or release.made or release.owner.key != manifest.owner.key:
            continue
        if _is_new_kind(base, manifest, release):
            yield CRD_NEVER_ARRIVES.at(
                manifest.at("kind"),
                f"The CRD of {code(manifest.id.kind)} comes with {named(release)}, which the same "
                "Kustomization applies. This object fails the dry run, so neither is ever applied.",
                "Move this object to a Kustomization that has `dependsOn` on this one.",
                related=(locate(release, "metadata", "name"),),
            )


def _is_new_kind(base: Kinds, manifest: Manifest, release: Manifest) -> bool:
    kind, cluster = manifest.id.group_kind, base.view
    near = (e for e in cluster.of_kind(*kind) if e.id.destination == manifest.id.destination)
    if base.definition(manifest.id) or any(near):
        return False
    return all(cluster.releases.render(each).ok for each in cluster.owners(release.id))
