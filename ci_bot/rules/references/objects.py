"""A reference to another object, or to one of its keys, that the change breaks."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import nearest
from ci_bot.core.objects import ObjectId, map_at, text_at
from ci_bot.core.report import Action
from ci_bot.core.text import code, count
from ci_bot.core.yaml.edits import set_value
from ci_bot.flux.metadata import has_switch, is_ignored
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import Change, Draft, FleetChange, check, warning
from ci_bot.rules.api.lines import locate
from ci_bot.rules.api.objects import RESOURCE_SET, Manifest, named
from ci_bot.rules.references.table import BUILT_IN, Link, Table
from ci_bot.rules.references.targets import is_made_by_kubernetes, may_be_made_by, near_miss

BROKEN_REFERENCE = warning(
    "broken-reference",
    summary="An object names another, or a key, that will not be there",
    example="a mounted ConfigMap is deleted; an ImageRepository is renamed",
    remedy="change both, or keep the target",
)

# Being absent from git says little about these.
_OFTEN_MADE_OUTSIDE = ("Secret", "ConfigMap", "ServiceAccount", "Service", "PersistentVolumeClaim")
_HOLDERS = (("", "ConfigMap"), ("", "Secret"))
_FILLED_BY = ("copyFrom", "convertKubeConfigFrom")
_FIELDS = ("data", "stringData", "binaryData")


@check.fleet
def broken_links(fleet: FleetChange) -> Iterator[Draft]:
    table = Table((*BUILT_IN, *fleet.settings.references))
    for change in fleet.clusters:
        for draft in (*_to_deleted(change, table), *_to_absent(change, table)):
            yield draft.on(change.name)


def _to_deleted(change: Change, table: Table) -> Iterator[Draft]:
    written = {each.id: each.after for each in change.objects if each.after}
    deleted = [
        each.manifest
        for each in change.with_action(Action.REMOVED)
        if table.kinds_that_name(each.id.kind)
        # kustomize renames the references to a generated object along with it.
        and without_hash(each.id.name) == each.id.name
        and not (is_made_by_kubernetes(each.id) or each.id in written)
    ]
    links_of = cache(lambda manifest: list(table.links(manifest)))
    nearby = [link for each in change.reached if deleted for link in links_of(each)]
    for gone in deleted:
        users = change.head.mentioning(table.kinds_that_name(gone.id.kind), gone.id.name)
        every = (*nearby, *(link for each in users for link in links_of(each)))
        links = {each.manifest.id: each for each in every if each.names(gone.id)}
        makers = (each for each in written.values() if each.id not in links)
        if links and not may_be_made_by(change, gone.id, makers):
            yield _deleted(change, gone, list(links.values()))


def _deleted(change: Change, gone: Manifest, links: list[Link]) -> Draft:
    first, was_at = links[0].manifest, locate(gone, "metadata", "name")
    others = f" and {count(len(links) - 1, 'other object')}" if links[1:] else ""
    still = f"{named(first)}{others} still name{'' if others else 's'} it"
    places = [locate(each.manifest, *each.field) for each in links]
    added = [
        e.manifest
        for e in change.with_action(Action.ADDED)
        if e.id.group_kind == gone.id.group_kind
    ]
    homes = {each: locate(each, "metadata", "name") for each in added}
    in_place = [each for each, at in homes.items() if at and was_at and at.file == was_at.file]
    if successor := near_miss(gone.id, added) or next(iter(in_place), None):
        at, what = homes[successor], f"becomes {named(successor)}"
        hint = "Keep the old name, or change the reference too."
    else:
        at, what = places[0], "is deleted by this change"
        hint = "Remove the reference too, or keep what it names."
    return BROKEN_REFERENCE.at(
        at,
        f"{named(gone)} {what}, but {still}.",
        hint,
        object=first,
        key=gone.label,
        related=(*places, was_at),
    )


def _to_absent(change: Change, table: Table) -> Iterator[Draft]:
    nearby: dict[str, dict[str, Manifest]] = defaultdict(dict)
    for manifest in change.reached:
        nearby[manifest.id.kind][manifest.id.key] = manifest
    for each in change.objects:
        if not each.after or change.was_hidden(each.after.owner.key):
            continue
        links = {link.target: link for link in reversed(list(table.links(each.after)))}
        old = {link.field: link.target for link in table.links(each.before)} if each.before else {}
        for target, link in links.items():
            if target in old.values() or target.key in nearby[target.kind]:
                continue
            others = list(nearby[target.kind].values())
            if replaced := old.get(link.field):
                others += filter(None, [change.head.named(replaced)])
            # What the object names too was not meant by another of its references.
            meant = near_miss(target, (m for m in others if not any(map(m.id.is_named_by, links))))
            if _is_absent(change, table, link, is_a_slip=meant is not None):
                yield _absent(change, link, meant)


def _is_absent(change: Change, table: Table, link: Link, *, is_a_slip: bool) -> bool:
    head, base, target = change.head, change.base, link.target
    if is_made_by_kubernetes(target) or (target.kind in _OFTEN_MADE_OUTSIDE and not is_a_slip):
        return False
    # One that the change removes is reported as that, or stays in the cluster.
    if head.named(target) or (base and base.named(target)):
        return False
    if head.could_hide(target):
        return False
    if not is_a_slip and (
        target.destination
        or not (head.candidates(target.kind) and head.sees_all(target.kind, target.name))
    ):
        return False
    # Others that already rely on it suggest that it is made outside git.
    users = base.mentioning(table.kinds_that_name(target.kind), target.name) if base else ()
    if any(other.target == target for user in users for other in table.links(user)):
        return False
    around = (*change.reached, *head.around(target.namespace))
    makers = (each for each in around if each.id != link.manifest.id)
    return not may_be_made_by(change, target, makers)


def _absent(change: Change, link: Link, meant: Manifest | None) -> Draft:
    manifest, target = link.manifest, link.target
    at, fix = locate(manifest, *link.field), None
    meant = meant or near_miss(target, change.head.mentioning([target.kind], ""))
    if meant is None:
        hint = "Add it, or correct the name."
    elif meant.id.namespace != target.namespace:
        hint = f"There is {named(meant)}, in another namespace."
    elif without_hash(meant.id.name) == target.name:
        hint = (
            f"kustomize names it {code(meant.id.name)}, and cannot follow this reference. Set "
            "`options: {disableNameSuffixHash: true}` on its generator."
        )
    else:
        hint = f"Did you mean {named(meant)}?"
        written = text_at(manifest.data, *link.field)
        fix = set_value(change.head.tree, at, written, without_hash(meant.id.name))
    wanted = code(f"{target.kind} {target.qualified_name}")
    return BROKEN_REFERENCE.at(
        at,
        f"{named(manifest)} names {wanted}, which nothing in git creates.",
        hint,
        object=manifest,
        key=f"{manifest.label} {wanted}",
        related=(locate(meant, "metadata", "name") if meant else None,),
        fix=fix,
    )


@check.fleet
def missing_keys(fleet: FleetChange) -> Iterator[Draft]:
    table = Table((*BUILT_IN, *fleet.settings.references))
    for change in fleet.clusters:
        links = (*_written(change, table), *_to_removed(change, table))
        for link in {(each.manifest.id, each.field): each for each in links}.values():
            holder = _holder(change, link.target)
            if holder and _is_whole(holder) and _key(link) not in _keys(holder):
                yield _missing_key(change, link, holder).on(change.name)


def _written(change: Change, table: Table) -> Iterator[Link]:
    """New references, and old ones that follow a generated object to its next name."""
    holders = {each.id: each.before for each in change.objects if each.before}
    for each in change.objects:
        if not each.after or change.was_hidden(each.after.owner.key):
            continue
        old = {_meaning(link): link.target for link in _key_links(table, each.before)}
        for link in _key_links(table, each.after):
            former = old.get(_meaning(link))
            if not former or (former in holders and _key(link) in _keys(holders[former])):
                yield link


def _to_removed(change: Change, table: Table) -> Iterator[Link]:
    for each in change.objects:
        if each.id.group_kind not in _HOLDERS or not each.before or not each.after:
            continue
        if lost := _keys(each.before) - _keys(each.after):
            kinds = table.kinds_that_name(each.id.kind)
            users = (
                *change.reached,
                *change.head.mentioning(kinds, each.id.name),
            )
            links = (link for user in users for link in _key_links(table, user))
            yield from (link for link in links if link.names(each.id) and _key(link) in lost)


def _key_links(table: Table, manifest: Manifest | None) -> Iterator[Link]:
    if manifest is None:
        return
    for link in table.links(manifest):
        if link.target.group_kind in _HOLDERS and _key(link) and not is_unknown(_key(link)):
            yield link


def _key(link: Link) -> str:
    return text_at(link.manifest.data, *link.field[:-1], "key")


def _meaning(link: Link) -> tuple[str, str, str]:
    return link.target.kind, without_hash(link.target.name), _key(link)


def _holder(change: Change, target: ObjectId) -> Manifest | None:
    nearby = (each for each in change.reached if each.id == target)
    return next(nearby, None) or change.head.named(target)


def _keys(holder: Manifest) -> set[str]:
    return {key for field in _FIELDS for key in map_at(holder.data, field)}


def _is_whole(holder: Manifest) -> bool:
    """Not one that git only seeds, for a controller or a person to fill."""
    data, keys = holder.data, _keys(holder)
    is_seed = is_ignored(data) or any(has_switch(data, "ssa", e) for e in ("IfNotPresent", "Merge"))
    is_filled = text_at(data, "type") == "kubernetes.io/service-account-token"
    is_filled |= any(f"{RESOURCE_SET[0]}/{each}" in holder.document.text for each in _FILLED_BY)
    is_unsure = holder.release is not None or any(map(is_unknown, keys))
    return bool(keys) and not (is_seed or is_filled or is_unsure)


def _missing_key(change: Change, link: Link, holder: Manifest) -> Draft:
    user, key = link.manifest, _key(link)
    at, close = locate(user, *link.field[:-1], "key"), nearest(key, _keys(holder))
    message = (
        f"{named(user)} reads the key {code(key)}, which {named(holder)} does not have, so its "
        "container cannot start."
    )
    hint = f"Did you mean {code(close)}?" if close else "Add the key, or stop reading it."
    return BROKEN_REFERENCE.at(
        at,
        message,
        hint,
        object=user,
        key=f"{user.label} {_meaning(link)}",
        related=(locate(holder, "metadata", "name"),),
        fix=set_value(change.head.tree, at, key, close) if close else None,
    )
