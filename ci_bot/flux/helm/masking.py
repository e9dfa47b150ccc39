"""Finds what is random or secret in a chart's output, by running it twice and comparing.

Passwords, certificates and times differ by themselves. A Secret's values, which a chart may encode,
hash or cut, are replaced for the second run. As much around a difference is kept as is safe.
"""

import base64
import json
import re
import string
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote_plus

from ci_bot.core.markers import unknown, with_unquoted
from ci_bot.core.memo import memoized
from ci_bot.core.objects import FieldPath, Json, map_at, map_scalars, text_at, value_at
from ci_bot.core.redaction import SHORTEST
from ci_bot.core.yaml.printing import as_json
from ci_bot.flux.helm.actions import in_actions, split_actions, templates_of
from ci_bot.flux.helm.template import TemplateJob
from ci_bot.flux.secrets import as_value

RANDOM = unknown("random")

_FUNCTIONS = re.compile(
    r"(?<![\w.$])(rand[A-Z]\w+|gen[A-Z]\w+|uuidv4|now|ago|htpasswd|bcrypt|encryptAES|shuffle)\b"
)
# Much quicker to look for.
_STARTS = ("rand", "gen", "uuidv4", "now", "ago", "htpasswd", "bcrypt", "encryptAES", "shuffle")
_NOW = re.compile(r"(?<![\w.$])now\b")
_LONG_AGO = '(toDate "2006-01-02 15:04:05" "2001-02-03 04:05:06")'
_RINGS = (string.ascii_lowercase, string.ascii_uppercase, "0123456789")
# Each letter and digit becomes another, so the text keeps its length and mostly its format.
_SHIFTED = str.maketrans("".join(_RINGS), "".join(r[1:] + r[0] for r in _RINGS[:2]) + "1234567891")
_QUOTATION = re.compile(r"""'.*'|".*"|\[.*\]|(?<=got )-?[\d,.]*\d|(?<=: ).*""")
# Gives the text that stands for a piece of the first run.
Mark = Callable[[Any], str]

_PEM = re.compile(r"-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----", re.S)
_WORDS = re.compile(r"""[\s"',;:@=]+|[^\s"',;:@=]+""")
_NAME_PARTS = re.compile(r"-|[^-]+")


def second_run(job: TemplateJob) -> TemplateJob | None:
    """A run whose output differs wherever it is random, or None if nothing can be."""
    texts = {p: text for p, text in templates_of(job.chart).items() if _may_be_random(text)}
    in_values = as_json(job.values)  # which a chart may pass to `tpl`
    if not texts and not ("{{" in in_values and _FUNCTIONS.search(in_values)):
        return None
    # Two runs in a row would agree on the time, and two on different days would not.
    moved = {p: in_actions(text, _NOW, _LONG_AGO) for p, text in texts.items() if _NOW.search(text)}
    return replace(job, chart=job.chart.with_files(moved), run=2)


@memoized
def _may_be_random(text: str) -> bool:
    """Outside an action these are plain words, as in the descriptions of a CRD."""
    is_spelt = any(word in text for word in _STARTS) and _FUNCTIONS.search(text)
    return bool(is_spelt) and any(map(_FUNCTIONS.search, split_actions(text)[1::2]))


def with_stand_ins(value: Any, secrets: Collection[str]) -> Any:
    """The values, with another text in the place of each secret."""
    return map_scalars(value, lambda each: _with_stand_in(each, secrets))


def _with_stand_in(value: Any, secrets: Collection[str]) -> Any:
    text = as_value(value)
    found = {s for s in with_unquoted(secrets) if s == text or (len(s) >= SHORTEST and s in text)}
    if not found or isinstance(value, bool):
        return value
    if not isinstance(value, str):
        return type(value)(value * 2 + 1)
    pattern = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    return re.sub(pattern, lambda secret: _stand_in(secret[0]), value)


def may_hold_a_secret(values: Any, path: FieldPath, secrets: Collection[str]) -> bool:
    """Whether a secret may be at or below a path, which may be one of a subchart's."""
    part = value_at(values, *path)
    return part is None or with_stand_ins(part, secrets) != part


def forms_of(secrets: Collection[str]) -> frozenset[str]:
    """The texts by which secrets can be found where no second run shows them."""
    return frozenset(
        form
        for secret in with_unquoted(secrets)
        for form in _forms(secret)
        if len(form) >= SHORTEST
    )


def without_quotations(message: str) -> str:
    return _QUOTATION.sub("…", message)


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


def marked_object(first: Json, second: Json, mark: Mark) -> Json:
    result: Json = _marked(first, second, mark)
    if first.get("kind") == "Secret":
        # A file in a Secret can hold a password beside settings whose change should be seen.
        for key, value in map_at(first, "data").items():
            if (other := value_at(second, "data", key)) is not None and value != other:
                result["data"][key] = _marked_base64(value, other, mark)
    name, other_name = (text_at(data, "metadata", "name") for data in (first, second))
    if name != other_name and map_at(result, "metadata"):
        result["metadata"]["name"] = _marked_line(name, other_name, _NAME_PARTS, mark)
    return result


def marked_text(first: str, second: str, mark: Mark) -> str:
    lines = _PEM.sub(lambda pem: pem[0] if pem[0] in second else mark(pem[0]), first).split("\n")
    others = _PEM.sub(lambda pem: pem[0] if pem[0] in first else mark(pem[0]), second).split("\n")
    if len(lines) != len(others):
        return mark(first)
    return "\n".join(_marked_line(*pair, _WORDS, mark) for pair in zip(lines, others, strict=True))


def _marked(first: Any, second: Any, mark: Mark) -> Any:
    if first == second:
        return first
    if isinstance(first, dict) and isinstance(second, dict):
        kept = {
            key: _marked(each, second[key], mark) for key, each in first.items() if key in second
        }
        return kept | {mark(key): mark(each) for key, each in first.items() if key not in second}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return [_marked(*pair, mark) for pair in zip(first, second, strict=True)]
    if isinstance(first, str) and isinstance(second, str):
        return marked_text(first, second, mark)
    return mark(first)


def _marked_base64(first: Any, second: Any, mark: Mark) -> str:
    try:
        one, other = (base64.b64decode(text, validate=True).decode() for text in (first, second))
    except (ValueError, TypeError):
        return mark(first)
    is_a_file = "\n" in one.strip() and one.replace("\n", "").isprintable()
    return marked_text(one, other, mark) if is_a_file else mark(first)


def _marked_line(first: str, second: str, words: re.Pattern[str], mark: Mark) -> str:
    """Only whole words are kept, since two texts can begin or end alike by chance."""
    if first == second:
        return first
    own, other = words.findall(first), words.findall(second)
    start = _shared(own, other)
    end = len(own) - _shared(own[start:][::-1], other[start:][::-1])
    return "".join([*own[:start], mark("".join(own[start:end])), *own[end:]])


def _shared(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))
