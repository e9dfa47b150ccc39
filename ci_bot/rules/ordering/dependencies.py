"""A `dependsOn` that names something which never comes. Flux waits for ever."""

from collections.abc import Iterator

from ci_bot.core.report import Action
from ci_bot.flux.kinds import HELM_RELEASE, KUSTOMIZATION
from ci_bot.rules.api import (
    Change,
    Draft,
    Link,
    Manifest,
    check,
    error,
    hold,
    locate,
    named,
    not_checked,
)
from ci_bot.rules.coverage.hindrances import hindered
from ci_bot.rules.references.targets import MissingTarget, concerned, judge, leaving

DEPENDENCY_MISSING = error(
    "dependency-missing",
    summary="`dependsOn` names something that will not exist",
    example="a Kustomization's `dependsOn` names a HelmRelease",
    remedy="name the Kustomization that holds it",
)
DEPENDENCY_LEFT_BEHIND = hold(
    "dependency-left-behind",
    summary="`dependsOn` names something that leaves git, but is not pruned",
    example="a Kustomization is renamed under `prune: false`, and another still names the old one",
    remedy="name its successor, or remove the entry",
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
    orphans = {each.id: each.manifest for each in change.with_action(Action.ORPHANED)}
    gone = leaving(change, _KINDS, Action.REMOVED, Action.ORPHANED)
    for link, is_new in concerned(change, "depends", gone).items():
        if verdict := judge(change, link, is_new, _KINDS):
            yield _missing(link, verdict)
        elif link.target in orphans:
            yield _left_behind(link, orphans[link.target])


def _left_behind(link: Link, orphan: Manifest) -> Draft:
    return DEPENDENCY_LEFT_BEHIND.at(
        link.manifest.at(*link.field),
        f"{named(link.manifest)} depends on {named(orphan)}, which this change takes out of git. "
        "It is not pruned, but once it fails or is deleted, and on a rebuilt cluster, the wait "
        "never ends.",
        "Name what takes its place, or remove the entry.",
        key=f"{link.manifest.label} {orphan.label}",
        related={"where it was defined": locate(orphan, "metadata", "name")},
    )


def _missing(link: Link, verdict: MissingTarget) -> Draft:
    manifest, target, at = link.manifest, link.target, locate(link.manifest, *link.field)
    wanted = named(target)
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
        related={"where it was defined": verdict.location},
    )
    return draft.new_if(verdict.new)
