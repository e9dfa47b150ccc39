"""A container reads a key that its ConfigMap or Secret does not have, and so cannot start."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.checks.mistakes.links import BROKEN_REFERENCE
from ci_bot.checks.mistakes.reference_table import Link, Table
from ci_bot.checks.naming import named
from ci_bot.config.repository_file import nearest
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.flux.markers import is_unknown
from ci_bot.flux.metadata import has_switch, is_ignored
from ci_bot.flux.secrets import without_hash
from ci_bot.model.findings import Finding
from ci_bot.model.objects import ObjectId, map_at, text_at
from ci_bot.model.text import code
from ci_bot.render.manifest import Manifest
from ci_bot.trace.edits import replacing
from ci_bot.trace.locate import locate
from ci_bot.trace.secrecy import scrubbed

_HOLDERS = (("", "ConfigMap"), ("", "Secret"))
_FIELDS = ("data", "stringData", "binaryData")


def missing_keys(fleet: FleetChange) -> Iterator[Finding]:
    table = Table(fleet.settings)
    for change in fleet.clusters:
        links = (*_written(change, table), *_to_removed(change, table))
        for link in {(each.manifest.id, each.field): each for each in links}.values():
            holder = _holder(change, link.target)
            if holder and _is_whole(holder) and _key(link) not in _keys(holder):
                yield replace(_missing(change, link, holder), clusters=(change.name,))


def _written(change: ClusterChange, table: Table) -> Iterator[Link]:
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


def _to_removed(change: ClusterChange, table: Table) -> Iterator[Link]:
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
    for link in table.links(manifest) if manifest else ():
        if link.target.group_kind in _HOLDERS and _key(link) and not is_unknown(_key(link)):
            yield link


def _key(link: Link) -> str:
    return text_at(link.manifest.data, *link.field[:-1], "key")


def _meaning(link: Link) -> tuple[str, str, str]:
    return link.target.kind, without_hash(link.target.name), _key(link)


def _holder(change: ClusterChange, target: ObjectId) -> Manifest | None:
    nearby = (each for each in change.reached if each.id == target)
    return next(nearby, None) or change.head.named(target)


def _keys(holder: Manifest) -> set[str]:
    return {key for field in _FIELDS for key in map_at(holder.data, field)}


def _is_whole(holder: Manifest) -> bool:
    """Not one that git only seeds, for a controller or a person to fill."""
    data, keys = holder.data, _keys(holder)
    is_seed = is_ignored(data) or any(has_switch(data, "ssa", e) for e in ("IfNotPresent", "Merge"))
    is_filled = text_at(data, "type") == "kubernetes.io/service-account-token"
    is_unsure = holder.release is not None or any(map(is_unknown, keys))
    return bool(keys) and not (is_seed or is_filled or is_unsure)


def _missing(change: ClusterChange, link: Link, holder: Manifest) -> Finding:
    user, key = link.manifest, _key(link)
    at, close = locate(user, *link.field[:-1], "key"), nearest(key, _keys(holder))
    hidden = user.secrets | holder.secrets
    message = (
        f"{named(user)} reads the key {code(key)}, which {named(holder)} does not have, so its "
        "container cannot start."
    )
    hint = f"Did you mean {code(close)}?" if close else "Add the key, or stop reading it."
    return BROKEN_REFERENCE.at(
        at,
        scrubbed(message, hidden),
        scrubbed(hint, hidden),
        object=user.label,
        subject=scrubbed(f"{user.label} {_meaning(link)}", hidden),
        related=(locate(holder, "metadata", "name"),),
        fix=replacing(change.head.tree, at, f" {key}", f" {close}")
        if close and not hidden
        else None,
    ).about(user.owner.label)
