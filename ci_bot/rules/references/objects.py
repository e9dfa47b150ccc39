"""A reference to an object that the change takes away."""

from collections.abc import Iterator

from ci_bot.core.objects import ObjectId
from ci_bot.core.report import Action
from ci_bot.core.text import code, count
from ci_bot.flux.helm.release import Identity
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import Change, Draft, FleetChange, check, hold
from ci_bot.rules.api.lines import locate
from ci_bot.rules.api.objects import Manifest, ObjectChange, Search, is_in_doubt, named
from ci_bot.rules.references.makers import is_made_by_kubernetes, makers_of, may_be_made_by
from ci_bot.rules.references.table import SOURCE_REFS, Link, Table
from ci_bot.rules.references.targets import is_root, near_miss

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
    table, head = Table.of(change), Search(change.head, change.reached)
    written = {each.id: each.after for each in change.objects if each.after}
    for each in change.objects:
        for lost in _lost_with(table, each):
            target = lost.target
            # kustomize renames the references to a generated object along with it.
            is_generated = without_hash(target.name) != target.name
            if is_generated or is_made_by_kubernetes(target) or target in written:
                continue
            # A source that is really deleted stops its users, which is another rule's error.
            tables = [table, SOURCE_REFS] if each.action is Action.ORPHANED else [table]
            links = [link for one in tables for link in _links_to(one, head, target)]
            if links and not _is_replaced(change, table, head, target):
                yield _lost(change, each, lost, links)


def _lost_with(table: Table, change: ObjectChange) -> Iterator[Link]:
    """The object itself, and what its controller made of it."""
    if change.before is None:
        return
    if change.after is None:
        yield Link(change.before, ("metadata", "name"), change.id)
    kept = {each.target for each in table.products(change.after)} if change.after else set()
    yield from (each for each in table.products(change.before) if each.target not in kept)


def _links_to(table: Table, head: Search, target: ObjectId) -> list[Link]:
    kinds = table.kinds_that("names", target.kind)
    if not kinds or (table is SOURCE_REFS and not target.group.endswith(".fluxcd.io")):
        return []
    users = (each for each in head.mentioning(kinds, target.name) if not is_in_doubt(each))
    links = (link for each in users for link in table.links(each))
    # The repository's rows may leave the group open at either end.
    wanted = target._replace(group="") if target.group == "*" else target
    return list({each.manifest.id: each for each in links if each.names(wanted)}.values())


def _is_replaced(change: Change, table: Table, head: Search, target: ObjectId) -> bool:
    if is_root(change.head, target) or head.find(target, thorough=False):
        return True
    # A release that the change reaches, and that is not seen in full, may take it over.
    releases = (each.after.manifest for each in change.releases if each.after)
    near = (e for e in releases if target.namespace in ("", Identity.of(e.data).namespace))
    written = [each.after for each in change.objects if each.after]
    return (
        not head.shows_all_of(each for each in near if each in written)
        or bool(makers_of(table, head, target))
        or may_be_made_by(table, target, written)
    )


def _lost(change: Change, cause: ObjectChange, lost: Link, links: list[Link]) -> Draft:
    gone, target, first = lost.manifest, lost.target, links[0].manifest
    was_at = locate(gone, *lost.field)
    others = f" and {count(len(links) - 1, 'other object')}" if links[1:] else ""
    still = f"{named(first)}{others} still name{'' if others else 's'} it"
    places = [locate(each.manifest, *each.field) for each in links]
    at, hint = places[0], "Remove the reference too, or keep what it names."
    if target != gone.id:
        what = f"{named(gone)} no longer makes {code(f'{target.kind} {target.qualified_name}')}"
        at = locate(cause.after, *lost.field) if cause.after else at
    elif successor := _successor(change, gone):
        at, what = (
            locate(successor, "metadata", "name"),
            f"{named(gone)} becomes {named(successor)}",
        )
        hint = "Keep the old name, or change the reference too."
        if without_hash(successor.id.name) == target.name:
            hint = hash_hint(successor)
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
    return near_miss(gone.id, added) or next(in_place, None)


def hash_hint(generated: Manifest) -> str:
    return (
        f"kustomize names it {code(generated.id.name)}, and cannot follow this reference. Set "
        "`options: {disableNameSuffixHash: true}` on its generator."
    )
