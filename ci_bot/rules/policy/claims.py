"""Edits of a claim whose fate its storage class decides: growth, and naming the class."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.objects import FieldPath, ObjectId, text_at, value_at
from ci_bot.rules.api import Change, Draft, Manifest, Subject, check, error, named
from ci_bot.rules.policy.quotas import quantity
from ci_bot.rules.validation.schema import IMMUTABLE_FIELD

CLAIM_CANNOT_GROW = error(
    "claim-cannot-grow",
    summary="A claim grows, and its class forbids that; a warning if the class does not say",
    example="`5Gi` becomes `10Gi` under `allowVolumeExpansion: false`",
    remedy="allow expansion first, or move the data to a new claim",
)

_CLAIM = ("", "PersistentVolumeClaim")
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
_SIZE, _CLASS = ("spec", "resources", "requests", "storage"), ("spec", "storageClassName")


@check.cluster
def claims_that_cannot_grow(change: Change) -> Iterator[Draft]:
    for claim, before in change.applied:
        if claim.id.group_kind != _CLAIM or not before:
            continue
        old, new = (quantity(value_at(each.data, *_SIZE)) for each in (before, claim))
        if not (old and new and new > old and (found := _class_of(change, before))):
            continue
        allows = found.data.get("allowVolumeExpansion")
        if allows not in (None, False):
            continue
        draft = CLAIM_CANNOT_GROW.at(
            claim.at(*_SIZE),
            f"{named(claim)} grows, and {named(found)} does not allow expansion, so the cluster "
            "refuses the new size.",
            "Set `allowVolumeExpansion: true` if its driver can, or move the data to a new claim.",
            related={"the class": found.at("allowVolumeExpansion")},
        )
        # Flux does not undo a field that git leaves out, and that was set by hand.
        is_sure = allows is False and not found.snapshot_at
        is_guess = claim.is_in_doubt or any(
            each.guesses(value_at(each.data, *_SIZE)) for each in (before, claim)
        )
        yield draft if is_sure and not is_guess else draft.as_hold()


@check.cluster
def classes_named_late(change: Change) -> Iterator[Draft]:
    for claim, before in change.applied:
        if before and _may_differ_from_the_default(change, claim, before):
            fate = "The cluster refuses any other."
            if Subject(claim, before).is_forced:
                fate = "For any other, `force` makes Flux delete it, with its data."
            yield IMMUTABLE_FIELD.at(
                claim.at(*_CLASS),
                f"{named(claim)} got the cluster's default class when it was made. {fate}",
                "See its class with `kubectl get pvc`. For another, move the data to a new claim.",
            ).as_hold()


def _may_differ_from_the_default(change: Change, claim: Manifest, earlier: Manifest) -> bool:
    was_named, is_named = (value_at(each.data, *_CLASS) is not None for each in (earlier, claim))
    if claim.id.group_kind != _CLAIM or was_named or not is_named:
        return False
    found = _class_of(change, claim)
    return not (found and text_at(found.data, "metadata", "annotations", _IS_DEFAULT) == "true")


def unless_never_applied(change: Change, claim: Manifest, path: FieldPath, refusal: Draft) -> Draft:
    """To go back to an earlier size, or to no class, is the repair of what the cluster refused."""
    at, history = refusal.location, change.history
    if not (refusal.rule is IMMUTABLE_FIELD and claim.id.group_kind == _CLAIM and history):
        return refusal
    fate = change.by_id.get(claim.id)
    if value_at(claim.data, *_CLASS) is None and fate and (old := fate.before):
        earlier = history.versions_of(old)
        if any(_may_differ_from_the_default(change, old, each) for each in earlier):
            hint = "It had no class before. If the cluster refused that edit, this is the repair."
            return replace(refusal, hint=hint).as_hold()
    if not (path == _SIZE and at and at.line):
        return refusal
    tree, size = change.head.tree, str(value_at(claim.data, *_SIZE))
    if not (history.restores(tree, at.file, at.line) and size in tree.lines(at.file)[at.line - 1]):
        return refusal
    if (found := _class_of(change, claim)) and found.data.get("allowVolumeExpansion"):
        return refusal
    hint = (
        "It had this size before. If the claim never grew, this is the repair: see its capacity "
        "with `kubectl get pvc`. Otherwise, undo the change."
    )
    return replace(refusal, hint=hint).as_hold()


def _class_of(change: Change, claim: Manifest) -> Manifest | None:
    name = text_at(claim.data, *_CLASS)
    wanted = ObjectId("storage.k8s.io", "StorageClass", "", name, claim.id.destination)
    return change.head.get(wanted) if name else None
