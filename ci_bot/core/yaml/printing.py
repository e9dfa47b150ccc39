"""Prints JSON values as YAML."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ci_bot.core.yaml.scalars import typed

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_NEEDS_QUOTES = re.compile(
    r"""^[\s!"#%&'*,>@\[\]`{|}]|^[-?:](\s|$)|\s$|:(\s|$)|\s\#|[\t\n]|^(---|\.\.\.|<<$|=$)"""
    r"|^\d{4}-\d\d?-\d\d?|^[-+]?[\d_]+(:[0-5]?\d)+(\.[\d_]*)?$"  # dates and times, to some parsers
)
# What names a thing comes first: it reads better, and a list item's first line then stays put.
_FIRST = {
    key: rank for rank, key in enumerate(("apiVersion", "kind", "name", "namespace", "metadata"))
}
_MOST_REMEMBERED = 4096


def as_json(value: object) -> str:
    """JSON that every YAML parser reads too."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def as_yaml(value: object) -> str:
    """Keys in one order, nothing folded, and text of several lines as a block, to diff well."""
    lines = _lines(value, "") if _is_nested(value) else [_inline(value)]
    return "".join(f"{line}\n" for line in lines)


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list) and bool(value)


def _lines(value: Any, indent: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key in sorted(value, key=lambda name: (_FIRST.get(name, len(_FIRST)), name)):
            lead, child = f"{indent}{_inline(key)}:", value[key]
            if _is_nested(child):
                yield lead
                yield from _lines(child, indent + "  " if isinstance(child, dict) else indent)
            else:
                yield from _leaf(lead, child, indent + "  ")
        return
    for item in value:
        if _is_nested(item):
            lines = _lines(item, indent + "  ")
            yield f"{indent}- {next(lines).lstrip(' ')}"
            yield from lines
        else:
            yield from _leaf(f"{indent}-", item, indent + "  ")


def _leaf(lead: str, value: object, indent: str) -> Iterator[str]:
    if not isinstance(value, str) or "\n" not in value or not _fits_a_block(value):
        yield f"{lead} {_inline(value)}"
        return
    indentation = "2" if value[0] in " \t\n" else ""
    ending = "+" if value.endswith("\n\n") else "" if value.endswith("\n") else "-"
    yield f"{lead} |{indentation}{ending}"
    for line in value.removesuffix("\n").split("\n"):
        yield indent + line if line else ""


def _fits_a_block(text: str) -> bool:
    return bool(text.strip()) and not _UNPRINTABLE.search(text)


def _inline(value: object) -> str:
    return _scalar(value) if isinstance(value, str) else as_json(value)


@lru_cache(_MOST_REMEMBERED)
def _scalar(text: str) -> str:
    """Objects repeat their keys, and many values."""
    is_plain = typed(text) is text and not _NEEDS_QUOTES.search(text)
    return text if is_plain and not _UNPRINTABLE.search(text) else as_json(text)
