"""Whether what Flux itself waits for or reads will be in the cluster: a dependency, or a source."""

from collections.abc import Collection, Iterator

from ci_bot.core.findings import Location
from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import nearest
from ci_bot.core.objects import ObjectId
from ci_bot.core.report import Action
from ci_bot.core.structs import struct
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.rules.api import Change, Inventory, Link, faults, locate, named
from ci_bot.rules.coverage.hindrances import Hindrance, first_hindrance
from ci_bot.rules.references.near import advice, meant_by, names_of

GroupKind = tuple[str, str]


@struct
class MissingTarget:
    # False if the target could still come from somewhere that git does not show.
    certain: bool
    new: bool
    # Follows "which" in a sentence.
    cause: str = "does not exist"
    # Only if something by nearly that name exists, or the change deletes the target.
    advice: str = ""
    location: Location | None = None
    # Others on the target branch name it too, which suggests that it is made outside git.
    relied_on: bool = False
    # What keeps it from being certain, and should not.
    hindrance: Hindrance | None = None


def leaving(change: Change, kinds: Collection[GroupKind], *actions: Action) -> set[ObjectId]:
    return {each.id for each in change.with_action(*actions) if each.id.group_kind in kinds}


def concerned(change: Change, relation: str, gone: Collection[ObjectId]) -> dict[Link, bool]:
    """The references that the change writes, and those whose target goes. True for the first."""
    head, found = change.head, {}
    for manifest, before in change.applied:
        known = {each.target for each in head.relations.links(before, relation)}
        for link in head.relations.links(manifest, relation):
            if link.target not in known or change.everything:
                found[link] = link.target not in known
    users = (link for each in gone for link in head.referring_to(each))
    return {each: False for each in users if each.relation == relation} | found


def held_before(change: Change, link: Link) -> bool:
    """Whether the same field named something that git has on the target branch."""
    base = change.base
    old = base.relations.links(change.predecessor(link.manifest), link.relation) if base else []
    now = {each.target for each in change.head.relations.links(link.manifest, link.relation)}
    replaced = (e.target for e in old if e.field == link.field and e.target not in now)
    found = filter(None, (base.has(each) for each in replaced if base))
    return any(each.makers or (each.manifest and not each.manifest.snapshot_at) for each in found)


def is_relied_on(change: Change, link: Link) -> bool:
    users = change.base.referring_to(link.target) if change.base else []
    return any(each.manifest.id != link.manifest.id for each in users)


def judge(
    change: Change, link: Link, is_new: bool, kinds: Collection[GroupKind]
) -> MissingTarget | None:
    """None if the target will be there. Any object of these kinds could have been meant."""
    head, target = change.head, link.target
    if head.has(target):
        return None
    if change.base and (live := change.base.get(target)):
        if head.prune_outcome(live) is not Action.REMOVED:
            return None
        added = (each.manifest for each in change.with_action(Action.ADDED))
        alike = [each for each in added if each.id.group_kind == target.group_kind]
        meant = meant_by(target, names_of(head, alike), loosely=True)
        hint = (
            advice(target, meant) if meant else "Remove the reference too, or keep what it names."
        )
        at = locate(live, "metadata", "name")
        may_be_respelt = bool(alike) and any(map(is_unknown, target))
        return MissingTarget(not may_be_respelt, True, "this change deletes", hint, at)
    others = (each for kind in sorted(kinds) for each in head.of_kind(*kind))
    meant = meant_by(target, names_of(head, others), loosely=True)
    hint = advice(target, meant) if meant else _the_roots(head, target)
    relied_on = is_relied_on(change, link)
    # A Kustomization without its source gives no output, but cannot hold that source itself.
    starved = {link.manifest.id.key} if link.manifest.id.group_kind == KUSTOMIZATION else set()
    doubt = head.doubt(target, apart_from=starved | set(starved_of(head, target)))
    blind = doubt.kustomizations if doubt and is_new and not relied_on else []
    # The name of a guessed root is unknown, and so are any that are made with it.
    may_be_a_root = head.cluster.root.is_guess and target.group_kind == KUSTOMIZATION and not hint
    return MissingTarget(
        # A spoke has a root of its own, which the hub does not show.
        not (doubt or relied_on or target.destination or may_be_a_root),
        is_new,
        advice=hint,
        relied_on=relied_on,
        hindrance=first_hindrance(head, blind, target.kind),
    )


def _the_roots(view: Inventory, target: ObjectId) -> str:
    """The root's source exists even where git does not define it."""
    own = view.cluster.own_source.id
    is_meant = own.kind == target.kind and nearest(target.name, [own.name])
    return f"Did you mean {named(own)}?" if is_meant else ""


def starved_of(view: Inventory, source: ObjectId) -> Iterator[str]:
    """The Kustomizations that give no output for want of this source."""
    for key, each in view.kustomizations.items():
        lacking = (e for e in view.prepared(each).faults if isinstance(e, faults.SourceNotFound))
        if any(fault.wanted == source for fault in lacking):
            yield key
