"""A reference to an object that the change takes away."""

from collections.abc import Iterator

from ci_bot.core.objects import PODS, ObjectId, value_at
from ci_bot.core.report import Action
from ci_bot.core.text import code, count
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import (
    Absent,
    Change,
    Draft,
    FleetChange,
    Found,
    Inventory,
    Link,
    Manifest,
    ObjectChange,
    Unknown,
    Workload,
    check,
    hold,
    locate,
    named,
)
from ci_bot.rules.ordering.needs import to_run
from ci_bot.rules.references.near import advice, meant_by

BROKEN_REFERENCE = hold(
    "broken-reference",
    summary="An object names another, or a key, that will not be there",
    example="a mounted ConfigMap is deleted; a route names a Service that its chart does not make",
    remedy="change both, or keep the target",
)

_ORPHAN = " It stays in this cluster as an orphan, but a rebuilt cluster will not have it."


@check.fleet
def broken_links(fleet: FleetChange) -> Iterator[Draft]:
    for change in fleet.clusters:
        yield from (each.on(change.name) for each in _to_lost(change))


def _to_lost(change: Change) -> Iterator[Draft]:
    head = change.head
    for each in change.objects:
        for lost in _lost_with(head, each):
            target = lost.target
            # kustomize renames the references to a generated object along with it.
            if without_hash(target.name) != target.name or target.kind == "Namespace":
                continue
            # A source or values that are really deleted stop Flux, which is another rule's error.
            relations = ["names", "calls"]
            relations += ["source"] if each.action is Action.ORPHANED else []
            relations += ["values"] if lost.relation == "makes" else []
            users = head.referring_to(target)
            links = {
                e.manifest.id: e for e in users if e.relation in relations and is_of_the_values(e)
            }
            if links and not _is_replaced(change, target):
                yield _lost(change, each, lost, list(links.values()))


@check.cluster
def accounts_that_stick(change: Change) -> Iterator[Draft]:
    """The server copies the name to the old field `serviceAccount`, and back from there."""
    gone = {each.id for each in change.with_action(Action.REMOVED)}
    for after, before in change.applied if gone else ():
        if not before or after.id.group_kind not in PODS:
            continue
        for link in change.head.relations.links(before):
            is_dropped = link.field[-1:] == ("serviceAccountName",) and link.target in gone
            if is_dropped and not value_at(after.data, *link.field):
                yield BROKEN_REFERENCE.at(
                    locate(after, *link.field[:-1]),
                    f"{code(f'ServiceAccount {link.target.qualified_name}')} is deleted. In the "
                    f"cluster {named(after)} keeps its name, although git drops the field, so no "
                    "new pod can start.",
                    "Set `serviceAccountName: default`, or keep the account.",
                    object=after,
                )


def is_of_the_values(link: Link) -> bool:
    """A chart's own defaults are full of addresses that it never calls."""
    release = link.manifest.release
    return link.relation != "calls" or not release or link.target.name in release.document.text


def _lost_with(head: Inventory, change: ObjectChange) -> Iterator[Link]:
    """The object itself, and what its controller made of it."""
    if change.before and not change.after:
        yield Link(change.before, ("metadata", "name"), change.id)
    kept = {each.target for each in head.relations.products(change.after)}
    yield from (each for each in head.relations.products(change.before) if each.target not in kept)


def _is_replaced(change: Change, target: ObjectId) -> bool:
    """Something that the change writes, and that is not seen in full, may take it over."""
    answer = change.head.find(target)
    if not isinstance(answer, Unknown):
        return isinstance(answer, Found)
    makers = [answer.operator, *(each.manifest for each in answer.releases)]
    return any(each and each.id in change.by_id for each in makers)


def _lost(change: Change, cause: ObjectChange, lost: Link, links: list[Link]) -> Draft:
    gone, target, first = lost.manifest, lost.target, links[0].manifest
    was_at = locate(gone, *lost.field)
    others = f" and {count(len(links) - 1, 'other object')}" if links[1:] else ""
    still = f"{named(first)}{others} still name{'' if others else 's'} it"
    places = [locate(each.manifest, *each.field) for each in links]
    at, hint = places[0], "Remove the reference too, or keep what it names."
    if target != gone.id:
        what = f"{named(gone)} no longer makes {named(target)}"
        at = locate(cause.after, *lost.field) if cause.after else at
    elif successor := _successor(change, gone):
        at, what = (
            locate(successor, "metadata", "name"),
            f"{named(gone)} becomes {named(successor)}",
        )
        hint = "Keep the old name, or change the reference too."
        if without_hash(successor.id.name) == target.name:
            hint = advice(target, Link(successor, (), successor.id))
    elif cause.action is Action.ORPHANED:
        what = f"{named(gone)} leaves git with this change"
    else:
        what = f"{named(gone)} is deleted by this change"
    return BROKEN_REFERENCE.at(
        at,
        f"{what}, but {still}.{_ORPHAN if cause.action is Action.ORPHANED else ''}",
        hint,
        object=first,
        key=gone.label if target == gone.id else f"{gone.label} {target}",
        related={"what names it": places, "where it was defined": was_at},
    )


def _successor(change: Change, gone: Manifest) -> Manifest | None:
    """What is added under nearly its name or, failing that, in its file."""
    every = (each.manifest for each in change.with_action(Action.ADDED))
    added = [each for each in every if each.id.group_kind == gone.id.group_kind]
    was_at = locate(gone, "metadata", "name")
    homes = ((each, locate(each, "metadata", "name")) for each in added)
    in_place = (each for each, at in homes if at and was_at and at.file == was_at.file)
    meant = meant_by(gone.id, (Link(each, (), each.id) for each in added))
    return meant.manifest if meant else next(in_place, None)


@check.cluster
def rollouts_after_a_loss(change: Change) -> Iterator[Draft]:
    """Pods that run outlive what they name. New ones do not start without it."""
    head, history = change.head, change.history
    for after, before in change.applied:
        workload = Workload(after)
        if not (
            history and change.base and workload.needs_its_pods and workload.makes_new_pods(before)
        ):
            continue
        release = change.release_of(after)
        own = release.after.manifests if release and release.after else {}
        for need in to_run(head, after):
            target = need.target
            is_there = target in own or target in change.by_id or head.has_from_git(target)
            gone = None if is_there else history.lost(target)
            if (
                gone
                and isinstance(head.find(target), Absent)
                and change.base.is_referred_to(target)
            ):
                yield BROKEN_REFERENCE.at(
                    after.at(*need.field),
                    f"{named(after)} gets new pods, which need {named(gone)}. An earlier change "
                    "has deleted that.",
                    "Bring it back, or remove the reference.",
                    key=f"{after.label} {gone.label}",
                )
