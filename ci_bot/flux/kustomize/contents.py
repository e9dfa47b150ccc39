"""What a file could define, told cheaply. The answer may be too wide, but never too narrow."""

import re

from ci_bot.core.memo import memoized
from ci_bot.core.objects import list_at, text_at
from ci_bot.core.yaml.values import load_maps

ANY_KIND = "*"

_KIND = re.compile(rb"""\nkind: +["']?([A-Za-z0-9]+)["']? *(?:#.*)?\r?$""", re.M)
# Anything but documents that are plain block maps, starting in the first column.
_IRREGULAR = re.compile(
    rb"""\n(?:items *:|<<|["'?{\[&!*%]|--- +[^\s#]"""
    rb"""|---[^\n]*(?:\n *(?:#[^\n]*|\r)?(?=\n))*+\n[^A-Za-z-])|\x00|\r[^\n]"""
)
_OPERATION = re.compile(rb"""\bop["']?:""")
_POINTS_AT_ID = re.compile(
    rb"""path["']?: *["']?/?(?:kind|metadata(?:/name)?|)["']?\s*(?:[,}#]|$)""", re.M
)
_ANY_KIND_KEY = re.compile(rb"""(?:\b|\\n)kind["']?: *["']?(\w+(?=["'\s,}\\]|$)|\S)""")
_GROUP = re.compile(rb"""\n(?:apiVersion|  group): +["']?([a-z0-9.$-]+(?:/\w+)?)""")
_VARIABLE_NAME = re.compile(rb"""name["']?:[^\n]*(?:\$|\\)""")


@memoized
def kinds_in(content: bytes) -> frozenset[str]:
    return frozenset(ANY_KIND if "$" in kind else kind for kind in _each_kind(content))


def count_objects(content: bytes) -> int:
    return sum(1 for kind in _each_kind(content) if kind and not kind.endswith("List"))


def _each_kind(content: bytes) -> list[str]:
    text = b"\n---\n" + content.removeprefix(b"\xef\xbb\xbf")
    kinds = [kind.decode() for kind in _KIND.findall(text)]
    if len(kinds) != text.count(b"\nkind") or _IRREGULAR.search(text):
        kinds = [kind for data in load_maps(content) for kind in _parsed_kinds(data)]
    return kinds


def _parsed_kinds(data: object) -> list[str]:
    items = list_at(data, "items")
    return [text_at(data, "kind"), *(kind for item in items for kind in _parsed_kinds(item))]


@memoized
def may_rename(patch: bytes) -> bool:
    """Whether a JSON patch could change an object's kind or name."""
    return bool(_OPERATION.search(patch) and _POINTS_AT_ID.search(patch))


@memoized
def may_name_indirectly(content: bytes) -> bool:
    """Whether an object's name could differ from every word in its file."""
    return b"\x00" in content or _VARIABLE_NAME.search(content) is not None


@memoized
def kinds_in_templates(content: bytes) -> frozenset[str]:
    """A ResourceSet holds objects at any depth, and inside texts."""
    kinds = (kind.decode(errors="replace") for kind in _ANY_KIND_KEY.findall(content))
    return frozenset(kind if len(kind) > 1 else ANY_KIND for kind in kinds)


@memoized
def groups_in(content: bytes) -> frozenset[str]:
    found = (group.decode() for group in _GROUP.findall(b"\n" + content))
    return frozenset(ANY_KIND if "$" in group else group for group in found)
