"""One field of an object uses a name that another of its fields should define."""

import re
from collections.abc import Iterator

from ci_bot.core.matching import group_names, nearest
from ci_bot.core.objects import list_at, map_at, text_at
from ci_bot.core.text import code, listing
from ci_bot.flux.relations import EXTERNAL_SECRETS, IMAGES
from ci_bot.rules.api import Change, Draft, Inventory, Manifest, check, named, warning
from ci_bot.rules.references.wiring import Wire, Wiring, has_unknown, items_at

EXTERNAL_SECRET_KEY = warning(
    "external-secret-key",
    summary="An ExternalSecret fetches one key twice, or its template reads one that it does not",
    example="a copied entry of `data` keeps its `secretKey`",
    remedy="give each entry the `secretKey` that the template reads",
)
BROKEN_TAG_FILTER = warning(
    "broken-tag-filter",
    summary="An ImagePolicy's `filterTags` cannot give a tag",
    example="`extract: $built`, while the pattern calls its group `stamp`",
    remedy="use the name of a group of the pattern",
)

_ACTION = re.compile(r"\{\{(.*?)\}\}", re.S)
_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"|`[^`]*`')
_KEY = re.compile(r"(?<![\w)$.])\.([A-Za-z_]\w*)")
# Within these, the dot is something else; and a key that is tested for may be absent on purpose.
_NOT_PLAIN = re.compile(r"\b(range|with|define|if|default)\b|/\*")
# As Go expands it: the name is as long as it can be.
_GROUP = re.compile(r"\$\$|\$\{(\w+)\}|\$(\w+)")


@check.cluster
def undefined_names(change: Change) -> Iterator[Draft]:
    yield from Wiring(["ExternalSecret"], _fetched_keys).drafts(change)
    yield from Wiring(["ImagePolicy"], _tag_groups).drafts(change)


def _fetched_keys(side: Inventory, secret: Manifest) -> Iterator[Wire]:
    if secret.id.group != EXTERNAL_SECRETS:
        return
    entries = list(items_at(secret, "spec", "data"))
    keys = [text_at(each, "secretKey") for _, each in entries]
    if has_unknown(keys):
        return
    for index, (path, entry) in enumerate(entries):
        if entry != entries[keys.index(key := keys[index])][1]:
            draft = EXTERNAL_SECRET_KEY.at(
                secret.at(*path, "secretKey"),
                f"{named(secret)} fetches two values as {code(key)}, so one overwrites the other.",
                "Give each entry a `secretKey` of its own.",
            )
            yield Wire(key, draft)
            return  # a key that the template then lacks has the same cause
    if list_at(secret.data, "spec", "dataFrom"):
        return
    template = ("spec", "target", "template", "data")
    for name, text in map_at(secret.masked, *template).items():
        actions = _TEXT.sub("", " ".join(_ACTION.findall(str(text))))
        read = [] if _NOT_PLAIN.search(actions) else _KEY.findall(actions)
        for key in (each for each in read if each not in keys):
            close = nearest(key, keys)
            draft = EXTERNAL_SECRET_KEY.at(
                secret.at(*template, name),
                f"The template of {named(secret)} reads {code('.' + key)}, which it never fetches.",
                f"Did you mean {code(close)}?" if close else "Add it to `data`.",
            )
            yield Wire(key, draft)


def _tag_groups(side: Inventory, policy: Manifest) -> Iterator[Wire]:
    field = ("spec", "filterTags")
    pattern, extract = (text_at(policy.masked, *field, each) for each in ("pattern", "extract"))
    if policy.id.group != IMAGES or not pattern or has_unknown(pattern):
        return
    groups, stops = group_names(pattern), "so it finds no tag and updates stop"
    if groups is None:
        message = f"The pattern of {named(policy)} is no regular expression for Go, {stops}."
        hint = "Correct it. Go has no lookaround and no backreferences."
        yield Wire("pattern", BROKEN_TAG_FILTER.at(policy.at(*field, "pattern"), message, hint))
        return
    for name in filter(None, map("".join, _GROUP.findall(extract))):
        if name not in groups:
            draft = BROKEN_TAG_FILTER.at(
                policy.at(*field, "extract"),
                f"{named(policy)} extracts {code(name)}, which is no group of its pattern and "
                "expands to nothing.",
                f"The pattern has {listing(groups[1:])}." if groups[1:] else "Add the group.",
            )
            yield Wire(name, draft)
