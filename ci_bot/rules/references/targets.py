"""Whether what a reference names will be in the cluster, and what was meant if not."""

from collections.abc import Collection, Iterable, Mapping

from ci_bot.core.findings import Location
from ci_bot.core.frozen import frozen
from ci_bot.core.matching import LIKE_A_TYPO, nearest, typo_likeness
from ci_bot.core.objects import ObjectId
from ci_bot.core.report import Action
from ci_bot.core.text import code
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import Change
from ci_bot.rules.api.lines import locate
from ci_bot.rules.api.objects import (
    KUSTOMIZATION,
    Inventory,
    Manifest,
    SourceNotFound,
    named,
    prune_outcome,
)
from ci_bot.rules.coverage.hindrances import Hindrance, first_hindrance
from ci_bot.rules.references.table import Link, Table

GroupKind = tuple[str, str]

COPIED = ("reflector.v1.k8s.emberstack.com", "replicator.v1.mittwald.de", "kubed.appscode.com")


@frozen
class MissingTarget:
    # False if the target could still come from somewhere that git does not show.
    certain: bool
    new: bool
    # Follows "which" in a sentence.
    cause: str = "does not exist"
    advice: str = ""
    location: Location | None = None
    # Something by nearly that name exists.
    near_miss: bool = False
    # Others on the target branch name it too, which suggests that it is made outside git.
    relied_on: bool = False
    # What keeps it from being certain, and should not.
    hindrance: Hindrance | None = None


def deleted(change: Change, kinds: Collection[GroupKind]) -> set[ObjectId]:
    return {each.id for each in change.with_action(Action.REMOVED) if each.id.group_kind in kinds}


def judge(
    change: Change, link: Link, table: Table, other_kinds: Collection[GroupKind] = ()
) -> MissingTarget | None:
    """None if the target will be there."""
    head, base, target = change.head, change.base, link.target
    found = head.find(target)
    if isinstance(found, Manifest) or is_root(head, target):
        return None
    if base and isinstance(live := base.find(target), Manifest):
        if prune_outcome(live, head) is not Action.REMOVED:
            return None
        added = (
            e.manifest
            for e in change.with_action(Action.ADDED)
            if e.id.group_kind == target.group_kind
        )
        advice = (
            advice_for(target, _names(added)) or "Remove the reference too, or keep what it names."
        )
        return MissingTarget(
            True, True, "this change deletes", advice, locate(live, "metadata", "name")
        )
    kinds = {target.group_kind, *other_kinds}
    known = _names(
        each
        for kind in sorted(kinds)
        for each in head.of_kind(*kind)
        if each.id.destination == target.destination
    )
    if (own := head.cluster.own_source.id).group_kind in kinds:
        known.setdefault(own, code(f"{own.kind} {own.qualified_name}"))
    advice = advice_for(target, known)
    relied_on = base is not None and any(
        each.id != link.manifest.id and target in (other.target for other in table.links(each))
        for each in base.of_kind(*link.manifest.id.group_kind)
    )
    # A Kustomization without its source gives no output, but cannot hold that source itself.
    starved = {link.manifest.id.key} if link.manifest.id.group_kind == KUSTOMIZATION else set()
    starved |= starved_of(head, target)
    blind = [each for each in head.blind_spots(target.kind, target.name) if each.key not in starved]
    hindrance = first_hindrance(head, blind, target.kind) if link.new and not relied_on else None
    # The name of a guessed root is unknown, and so are any that are made with it.
    may_be_a_root = head.cluster.root.is_guess and target.group_kind == KUSTOMIZATION and not advice
    return MissingTarget(
        # A spoke has a root of its own, which the hub does not show.
        not (blind or relied_on or target.destination or may_be_a_root),
        link.new,
        advice=advice,
        near_miss=bool(advice),
        relied_on=relied_on,
        hindrance=hindrance,
    )


def starved_of(view: Inventory, source: ObjectId) -> set[str]:
    """The Kustomizations that give no output for want of this source."""
    return {
        key
        for key in view.kustomizations
        for fault in view.prepared(view.kustomizations[key]).faults
        if isinstance(fault, SourceNotFound) and fault.wanted == source
    }


def is_root(view: Inventory, target: ObjectId) -> bool:
    """The root and its source exist even where git does not define them."""
    return target.on("") in (
        view.cluster.own_source.id,
        next(iter(view.kustomizations.values())).id,
    )


def _names(manifests: Iterable[Manifest]) -> dict[ObjectId, str]:
    return {each.id: named(each) for each in manifests}


def advice_for(target: ObjectId, known: Mapping[ObjectId, str]) -> str:
    """`known` has the objects that could be meant, with their names as they may be shown."""
    for each in sorted(known, key=lambda each: each.kind != target.kind):
        if each.name == target.name and each.kind == target.kind:
            return f"There is {known[each]}: give the reference that `namespace`."
        if each.name == target.name:
            return f"There is {known[each]}, but this reference names a {target.kind}."
    same_kind = {each.name: each for each in known if each.kind == target.kind}
    close = nearest(target.name, same_kind)
    return f"Did you mean {known[same_kind[close]]}?" if close else ""


def near_miss(target: ObjectId, others: Iterable[Manifest]) -> Manifest | None:
    """The object that was probably meant: a slip of a letter or two, or the wrong namespace."""
    scores = {}
    near = (each for each in others if each.id.destination == target.destination)
    for each in (each for each in near if each.id.kind == target.kind):
        name = without_hash(each.id.name)
        if each.id.namespace == target.namespace or name == target.name:
            scores[each] = 1.0 if name == target.name else typo_likeness(name, target.name)
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or scores[best] < LIKE_A_TYPO:
        return None
    return None if any(word in best.document.text for word in COPIED) else best
