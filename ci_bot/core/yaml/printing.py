"""Prints JSON values as YAML."""

import json
import re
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
_NESTED = (dict, list)


def as_json(value: object) -> str:
    """JSON that every YAML parser reads too."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def as_yaml(value: object) -> str:
    """Keys in one order, nothing folded, and text of several lines as a block, to diff well."""
    if not _is_nested(value):
        return f"{_inline(value)}\n"
    lines: list[str] = []
    _add_nested(lines, value, "")
    return "\n".join([*lines, ""])


def _is_nested(value: object) -> bool:
    return isinstance(value, _NESTED) and bool(value)


def _add_nested(lines: list[str], value: Any, indent: str) -> None:
    inner = indent + "  "
    if isinstance(value, dict):
        for key in sorted(value, key=None if _FIRST.keys().isdisjoint(value) else _rank):
            lead, child = f"{indent}{_inline(key)}:", value[key]
            if _is_nested(child):
                lines.append(lead)
                _add_nested(lines, child, inner if isinstance(child, dict) else indent)
            else:
                _add_leaf(lines, lead, child, inner)
        return
    for item in value:
        if _is_nested(item):
            first = len(lines)
            _add_nested(lines, item, inner)
            lines[first] = f"{indent}- {lines[first].lstrip(' ')}"
        else:
            _add_leaf(lines, f"{indent}-", item, inner)


def _rank(key: str) -> tuple[int, str]:
    return _FIRST.get(key, len(_FIRST)), key


def _add_leaf(lines: list[str], lead: str, value: object, indent: str) -> None:
    if not isinstance(value, str) or "\n" not in value or not _fits_a_block(value):
        lines.append(f"{lead} {_inline(value)}")
        return
    indentation = "2" if value[0] in " \t\n" else ""
    ending = "+" if value.endswith("\n\n") else "" if value.endswith("\n") else "-"
    lines.append(f"{lead} |{indentation}{ending}")
    lines += [indent + line if line else "" for line in value.removesuffix("\n").split("\n")]


def _fits_a_block(text: str) -> bool:
    return bool(text.strip()) and not _UNPRINTABLE.search(text)


def _inline(value: object) -> str:
    return _scalar(value) if isinstance(value, str) else as_json(value)


@lru_cache(_MOST_REMEMBERED)
def _scalar(text: str) -> str:
    """Objects repeat their keys, and many values."""
    is_plain = typed(text) is text and not _NEEDS_QUOTES.search(text)
    return text if is_plain and not _UNPRINTABLE.search(text) else as_json(text)
