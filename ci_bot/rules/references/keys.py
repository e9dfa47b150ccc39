"""A key of a ConfigMap or Secret that is read, and will not be there."""

from collections.abc import Iterator

from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import nearest
from ci_bot.core.objects import PODS, ObjectId, list_at, map_at, text_at
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import set_value
from ci_bot.flux.kinds import RESOURCE_SET
from ci_bot.flux.metadata import has_switch, is_ignored
from ci_bot.flux.relations import keys_made_by
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import Change, Draft, Inventory, Link, Manifest, check, locate, named
from ci_bot.rules.references.objects import BROKEN_REFERENCE

_HOLDERS = (("", "ConfigMap"), ("", "Secret"))
_FILLED_BY = ("copyFrom", "convertKubeConfigFrom")
_FIELDS = ("data", "stringData", "binaryData")


@check.cluster
def missing_keys(change: Change) -> Iterator[Draft]:
    head = change.head
    links = (*_written(change, head), *_to_removed(change, head))
    for link in {(each.manifest.id, each.field): each for each in links}.values():
        if link.manifest.is_in_doubt:
            continue
        holder = _holder(head, link.target)
        holder = holder if holder and _is_whole(holder) else _as_in_snapshot(change, link.target)
        if holder and _key(link) not in _keys(holder):
            yield _missing_key(change, link, holder)


def _written(change: Change, view: Inventory) -> Iterator[Link]:
    """New references, and old ones that follow a generated object to its next name."""
    holders = {each.id: each.before for each in change.objects if each.before}
    for each in change.objects:
        if not each.after or change.was_hidden(each.after.owner.key):
            continue
        old = {_meaning(link): link.target for link in _key_links(view, each.before)}
        for link in _key_links(view, each.after):
            former = old.get(_meaning(link))
            if not former or (former in holders and _key(link) in _keys(holders[former])):
                yield link


def _to_removed(change: Change, view: Inventory) -> Iterator[Link]:
    for each in change.objects:
        if not each.before or not each.after:
            continue
        if lost := _keys(each.before) - _keys(each.after):
            for held in [made.target for made in view.relations.products(each.after)] or [each.id]:
                users = dict.fromkeys(each.manifest for each in view.referring_to(held))
                links = (link for user in users for link in _key_links(view, user))
                yield from (link for link in links if link.names(held) and _key(link) in lost)


def _key_links(view: Inventory, manifest: Manifest | None) -> Iterator[Link]:
    if manifest is None:
        return
    for link in (
        each for each in view.relations.links(manifest) if each.target.group_kind in _HOLDERS
    ):
        # A volume names its keys under `items`. Each becomes a link with the key beside it.
        parent = link.field[:-1]
        count = len(list_at(manifest.data, *parent, "items"))
        items = (link._replace(field=(*parent, "items", n, "key")) for n in range(count))
        yield from (each for each in (link, *items) if _key(each) and not is_unknown(_key(each)))


def _key(link: Link) -> str:
    return text_at(link.manifest.data, *link.field[:-1], "key")


def _meaning(link: Link) -> tuple[str, str, str]:
    return link.target.kind, without_hash(link.target.name), _key(link)


def _holder(head: Inventory, target: ObjectId) -> Manifest | None:
    """The object itself, or the one that has it made. With several, any may add keys."""
    found = head.has(target)
    holders = {*filter(None, [found.manifest]), *found.makers} if found else set()
    holders.update(head.makers_of(target) if found and found.manifest else ())
    return holders.pop() if len(holders) == 1 else None


def _as_in_snapshot(change: Change, target: ObjectId) -> Manifest | None:
    """Unless the change touches it or what makes it, so that it may gain keys."""
    found = change.head.in_snapshot(target)
    makers = change.head.makers_of(target) if found else []
    return None if any(e in change.by_id for e in (target, *(m.id for m in makers))) else found


def _keys(holder: Manifest) -> set[str]:
    if holder.id.group_kind not in _HOLDERS:
        return keys_made_by(holder.id, holder.data)
    return {key for field in _FIELDS for key in map_at(holder.data, field)}


def _is_whole(holder: Manifest) -> bool:
    """Not one that git only seeds, for a controller or a person to fill."""
    data, keys = holder.data, _keys(holder)
    is_seed = is_ignored(data) or any(has_switch(data, "ssa", e) for e in ("IfNotPresent", "Merge"))
    is_filled = text_at(data, "type") == "kubernetes.io/service-account-token"
    is_filled |= any(f"{RESOURCE_SET[0]}/{each}" in holder.document.text for each in _FILLED_BY)
    # A chart's Secret often takes keys from the live one, or from a hook.
    is_charts_secret = holder.release is not None and holder.id.kind == "Secret"
    is_unsure = is_charts_secret or holder.is_in_doubt or any(map(is_unknown, keys))
    return bool(keys) and not (is_seed or is_filled or is_unsure)


def _missing_key(change: Change, link: Link, holder: Manifest) -> Draft:
    user, key = link.manifest, _key(link)
    at, close = locate(user, *link.field[:-1], "key"), nearest(key, _keys(holder))
    outcome = ", so its container cannot start" if user.id.group_kind in PODS else ""
    lacks = "does not have" if holder.id.group_kind in _HOLDERS else "does not make"
    message = f"{named(user)} reads the key {code(key)}, which {named(holder)} {lacks}{outcome}."
    hint = f"Did you mean {code(close)}?" if close else "Add the key, or stop reading it."
    return BROKEN_REFERENCE.at(
        at,
        message,
        hint,
        object=user,
        key=f"{user.label} {_meaning(link)}",
        related={"what lacks the key": locate(holder, "metadata", "name")},
        fix=set_value(change.head.tree, at, key, close) if close else None,
    )
