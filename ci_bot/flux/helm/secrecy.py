"""Follows a Secret's values through a chart, which may encode, hash or cut them."""

import base64
import json
import re
import string
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus

from ci_bot.core.objects import FieldPath, value_at
from ci_bot.flux.secrets import as_value

# Shorter values turn up in other text by chance.
_SHORTEST = 4
_RINGS = (string.ascii_lowercase, string.ascii_uppercase, "0123456789")
# Each letter and digit becomes another, so the text keeps its length and mostly its format.
_SHIFTED = str.maketrans("".join(_RINGS), "".join(r[1:] + r[0] for r in _RINGS[:2]) + "1234567891")
_QUOTATION = re.compile(r"""'.*'|".*"|\[.*\]|(?<=got )-?[\d,.]*\d|(?<=: ).*""")


def with_stand_ins(value: Any, secrets: Collection[str]) -> Any:
    """The values, with another text in the place of each secret."""
    if isinstance(value, dict):
        return {key: with_stand_ins(each, secrets) for key, each in value.items()}
    if isinstance(value, list):
        return [with_stand_ins(each, secrets) for each in value]
    text = as_value(value)
    found = {s for s in _bare(secrets) if s == text or (len(s) >= _SHORTEST and s in text)}
    if not found or isinstance(value, bool):
        return value
    if not isinstance(value, str):
        return value * 2 + 1
    pattern = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    return re.sub(pattern, lambda secret: _stand_in(secret[0]), value)


def is_within(values: Any, path: FieldPath, secrets: Collection[str]) -> bool:
    """Whether a secret may be at or below a path, which may be one of a subchart's."""
    part = value_at(values, *path)
    return part is None or with_stand_ins(part, secrets) != part


def forms_of(secrets: Collection[str]) -> frozenset[str]:
    """The texts by which secrets can be found where no second run shows them."""
    return frozenset(
        form for secret in _bare(secrets) for form in _forms(secret) if len(form) >= _SHORTEST
    )


def without_quotations(message: str) -> str:
    return _QUOTATION.sub("…", message)


def _bare(secrets: Collection[str]) -> set[str]:
    """Quotes around a whole value are gone once its text has been parsed."""
    return {form for secret in secrets for form in (secret, secret.strip("\"' ")) if form}


def _stand_in(secret: str) -> str:
    if decoded := _decoded(secret):  # a chart may decode it, and needs text
        return base64.b64encode(_stand_in(decoded).encode()).decode()
    # Punctuation would otherwise show as what the two runs share.
    return re.sub(r"[^A-Za-z0-9\n]", "x", secret.translate(_SHIFTED))


def _decoded(text: str) -> str:
    with suppress(ValueError):
        decoded = base64.b64decode(text, validate=True).decode("ascii")
        return decoded if decoded.replace("\n", "").isprintable() else ""
    return ""


def _forms(secret: str) -> Iterator[str]:
    yield from (secret, json.dumps(secret)[1:-1], quote_plus(secret, errors="replace"))
    yield from (secret.upper(), secret.lower(), _decoded(secret))
    yield from (line.strip() for line in secret.split("\n"))
    raw = secret.encode(errors="surrogateescape")
    yield base64.b64encode(raw).decode()
    # Inside a longer text that is encoded, it can start at any of three offsets.
    for skipped in range(3):
        whole = raw[skipped : skipped + (len(raw) - skipped) // 3 * 3]
        yield base64.b64encode(whole).decode() if len(whole) >= 6 else ""
