"""A claim that grows, where its storage class does not allow that."""

from collections.abc import Iterator

from ci_bot.core.objects import ObjectId, text_at, value_at
from ci_bot.rules.api import Change, Draft, check, error
from ci_bot.rules.api.objects import Manifest, named
from ci_bot.rules.api.snapshots import outside_git
from ci_bot.rules.policy.gates import has_unseen_values, judged
from ci_bot.rules.policy.quotas import quantity

CLAIM_CANNOT_GROW = error(
    "claim-cannot-grow",
    summary="A claim grows, and its class forbids that; a warning if the class does not say",
    example="`5Gi` becomes `10Gi` under `allowVolumeExpansion: false`",
    remedy="allow expansion first, or move the data to a new claim",
)

_SIZE, _CLASS = ("spec", "resources", "requests", "storage"), ("spec", "storageClassName")


@check.cluster
def claims_that_cannot_grow(change: Change) -> Iterator[Draft]:
    for claim, before in judged(change):
        if claim.id.group_kind != ("", "PersistentVolumeClaim") or not before:
            continue
        old, new = (quantity(value_at(each.data, *_SIZE)) for each in (before, claim))
        name = text_at(before.data, *_CLASS)
        if not (old and new and new > old and name):
            continue
        wanted = ObjectId("storage.k8s.io", "StorageClass", "", name, claim.id.destination)
        found = outside_git(change.head, wanted) or change.head.find(wanted)
        if not isinstance(found, Manifest):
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
        is_guess = has_unseen_values(claim) or any(
            each.guesses(value_at(each.data, *_SIZE)) for each in (before, claim)
        )
        yield draft if is_sure and not is_guess else draft.as_warning()
