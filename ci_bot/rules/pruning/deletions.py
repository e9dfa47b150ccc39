"""What Flux deletes, or leaves behind, when objects leave git."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ci_bot.core.objects import CRD, NAMESPACE, text_at
from ci_bot.core.report import Action
from ci_bot.core.text import code, count, listing
from ci_bot.flux.helm.release import is_suspended
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.flux.metadata import deletes_its_objects, is_ignored, is_protected, prunes
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import (
    Absent,
    Change,
    Draft,
    Found,
    Inventory,
    Kustomization,
    Manifest,
    Trait,
    Unknown,
    check,
    defined_kind,
    error,
    faults,
    locate,
    named,
    notice,
    spaced,
    warning,
)
from ci_bot.rules.coverage.hindrances import first_hindrance, hindered, names_no_source
from ci_bot.rules.coverage.unseen import is_barred
from ci_bot.rules.pruning.data import loss

PRUNES_KUSTOMIZATION = warning(
    "prunes-kustomization",
    summary="Flux will delete a Kustomization and all that it holds",
    example="a Kustomization's file is removed",
    remedy="to keep them, first merge `deletionPolicy: Orphan`",
    traits=Trait.DELETION,
)
PRUNE_RACE = warning(
    "prune-race",
    summary="Pruning is switched off too late to protect an object",
    example="`prune: false` and the removal come in one change",
    remedy="merge them one after the other",
)
ORPHANED = notice(
    "orphaned",
    summary="An object leaves git, and stays in the cluster",
    example="an object leaves a Kustomization that does not prune",
    remedy="delete it by hand",
)

DELETED_WHILE_USED = error(
    "deleted-while-used",
    summary="A Namespace or CRD is deleted from under objects that stay",
    example="`shop` is deleted, and git still has a ConfigMap in it",
    remedy="keep it, or remove those too",
    traits=Trait.DELETION,
)

_NO_LONGER_TRACKED = (
    "The chart now has it in `crds/` or as a hook, and Helm deletes whatever leaves the release's "
    "manifest. First merge a change that gives it the annotation `helm.sh/resource-policy: keep`."
)


@check.cluster
def deleted_kustomizations(change: Change) -> Iterator[Draft]:
    """One warning for the topmost of those removed, with all that goes below it."""
    held: dict[Kustomization, list[Manifest]] = {}
    for each in change.with_action(Action.REMOVED):
        if top := topmost_removed(change, each.manifest.owner):
            held.setdefault(top, []).append(each.manifest)
    for top, manifests in held.items():
        kinds = Counter(each.id.kind for each in manifests)
        at = name = locate(top.manifest, "metadata", "name") if top.manifest else None
        if top.manifest and change.base:
            removal = change.removal_of(top.manifest)
            at = name if removal == locate(top.manifest) else removal
        yield PRUNES_KUSTOMIZATION.at(
            at,
            f"Deletes Kustomization {code(top.label)} and all that it holds: {listing(kinds)}.",
            "To keep the objects, first merge `deletionPolicy: Orphan` in its spec.",
            key=top.label,
            related={"its definition": name},
        ).about(top)


@check.cluster
def deleted_unseen(change: Change) -> Iterator[Draft]:
    """What a Kustomization holds goes with it, also where its source cannot be had."""
    for each in change.with_action(Action.REMOVED):
        old = change.before.get(each.id.key) if _runs(each.manifest) else None
        if not (old and change.base and deletes_its_objects(old.kustomization.spec)):
            continue
        unseen = (each for each in old.faults if isinstance(each, faults.NotChecked))
        is_hidden = any(e.transient or e.cause == "value" or is_barred(change, e) for e in unseen)
        if is_hidden or names_no_source(change.base, old.kustomization):
            draft = PRUNES_KUSTOMIZATION.at(
                change.removal_of(each.manifest),
                f"Deletes {named(each.manifest)} and all that it holds, which is out of sight and "
                "may have data.",
                "To keep the objects, first merge `deletionPolicy: Orphan` in its spec.",
                key=f"{old.kustomization.label} unseen",
            )
            yield draft.about(old.kustomization).holding()


def topmost_removed(change: Change, owner: Kustomization | None) -> Kustomization | None:
    top = None
    while owner and owner.key not in change.head.kustomizations:
        top, owner = owner, owner.parent
    return top


@check.cluster
def orphans(change: Change) -> Iterator[Draft]:
    # A generated object leaves its predecessor behind at every edit; that is no news.
    successors = {without_hash(each.manifest.label) for each in change.with_action(Action.ADDED)}
    groups: dict[Kustomization, list[Manifest]] = {}
    for each in change.with_action(Action.ORPHANED):
        if without_hash(each.manifest.label) not in successors:
            groups.setdefault(each.manifest.owner, []).append(each.manifest)
    still_running = {each.id for some in groups.values() for each in some if _runs(each)}
    for owner, manifests in groups.items():
        if not _is_below(owner, still_running):
            yield from (each.about(owner) for each in _orphaned(change, owner, manifests))


def _runs(manifest: Manifest) -> bool:
    return manifest.id.group_kind == KUSTOMIZATION


def _is_below(owner: Kustomization | None, identities: Iterable[object]) -> bool:
    return owner is not None and (owner.id in identities or _is_below(owner.parent, identities))


def _orphaned(change: Change, owner: Kustomization, manifests: list[Manifest]) -> Iterator[Draft]:
    successor = change.head.kustomizations.get(owner.key)
    exposed = [each for each in manifests if not (each.made or is_protected(each.data))]
    if successor and exposed and prunes(owner.spec):
        at_stake = [each.label for each in exposed if change.base and loss(change.base, each)]
        draft = PRUNE_RACE.at(
            locate(successor, "prune"),
            f"Flux may still delete {listing(map(spaced, exposed))}: {code(owner.label)} can see "
            "this commit before its parent has switched its pruning off.",
            "Merge `prune: false` first, and remove the objects in a later change.",
            key=owner.label,
        )
        yield draft.staking(at_stake)
        manifests = [each for each in manifests if each not in exposed]
    for each in filter(_runs, manifests):
        yield ORPHANED.at(
            each.at(),
            f"{named(each)} stays, since its parent does not prune it. It goes on applying its "
            "path, and fails if that is gone.",
            "Delete it in the cluster after the merge.",
        )
    if left := [each for each in manifests if not _runs(each)]:
        verbs = "stays, but is" if len(left) == 1 else "stay, but are"
        yield ORPHANED.at(
            locate(left[0]),
            f"{listing(map(spaced, left))} {verbs} no longer managed.",
            "Delete by hand what is no longer wanted.",
        )


@check.cluster
def deleted_while_used(change: Change) -> Iterator[Draft]:
    head = change.head
    for gone in (each.manifest for each in change.with_action(Action.REMOVED)):
        if gone.id.group_kind not in (NAMESPACE, CRD):
            continue
        is_namespace = gone.id.group_kind == NAMESPACE
        users = _applied_beside(gone, (_residents if is_namespace else _instances)(head, gone))
        if not users:
            continue
        draft = _finding(change, gone, users, "in it" if is_namespace else "of its kind")
        if _is_still_in_its_chart(change, gone):
            yield replace(draft, hint=_NO_LONGER_TRACKED)
        elif not isinstance(answer := head.find(gone.id), Found):
            # Helm does not notice until the next upgrade.
            is_sure = any(not each.release and each.id.home == gone.id for each in users)
            yield from _unless_taken_over(change, draft, answer, is_sure or not is_namespace)


def _unless_taken_over(
    change: Change, draft: Draft, answer: Absent | Unknown, is_sure: bool
) -> Iterator[Draft]:
    """A build or a chart that is not seen may be its new home."""
    blind, charts = (
        (answer.kustomizations, answer.releases) if isinstance(answer, Unknown) else ([], [])
    )
    assert draft.object
    if hindrance := first_hindrance(change.head, blind, draft.object.id.kind):
        message = (
            f"Deletes {named(draft.object)}, which is in use, and may or may not have another home."
        )
        yield hindered(replace(draft, message=message), hindrance)
    elif not blind and not any(each.manifest.id in change.by_id for each in charts):
        yield draft if is_sure else draft.as_hold()


def _is_still_in_its_chart(change: Change, gone: Manifest) -> bool:
    own = (e.after for e in change.releases if e.before and e.before.manifest is gone.release)
    return any(each and gone.id in each.manifests for each in own)


def _residents(view: Inventory, namespace: Manifest) -> list[Manifest]:
    if namespace.id.name == "flux-system":  # whatever installs Flux keeps it
        return []
    return [*view.residents(namespace.id), *view.releases_into(namespace.id)]


def _instances(view: Inventory, crd: Manifest) -> list[Manifest]:
    group, kind = defined_kind(crd.data)
    was_refused = crd.id.name != f"{text_at(crd.data, 'spec', 'names', 'plural')}.{group}"
    return [] if was_refused or group.endswith(".toolkit.fluxcd.io") else view.of_kind(group, kind)


def _applied_beside(gone: Manifest, users: Iterable[Manifest]) -> list[Manifest]:
    return [
        each
        for each in dict.fromkeys(users)
        if each.id.destination == gone.id.destination
        and not is_suspended(each.owner.data)
        and not is_ignored(each.data)
    ]


def _finding(change: Change, gone: Manifest, users: list[Manifest], relation: str) -> Draft:
    first, *others = users
    more = f" and {count(len(others), 'other object')}" if others else ""
    return DELETED_WHILE_USED.at(
        change.removal_of(gone),
        f"Deletes {named(gone)} and every object {relation}, but git still has "
        f"{named(first)}{more}. Flux then fails to apply {'them' if others else 'it'}.",
        f"Keep the {gone.id.kind}, or remove the objects {relation} too.",
        object=gone,
        related={"its definition": gone.at(), "what stays": [locate(each) for each in users[:3]]},
    )
