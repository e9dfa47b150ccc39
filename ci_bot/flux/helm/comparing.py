"""Marks the places where two runs of a chart differ, keeping as much around them as is safe."""

import base64
import re
from collections.abc import Callable
from typing import Any

from ci_bot.core.objects import Json, map_at, text_at, value_at

# Gives the text that stands for a piece of the first run.
Mark = Callable[[Any], str]

_PEM = re.compile(r"-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----", re.S)
_WORDS = re.compile(r"""[\s"',;:@=]+|[^\s"',;:@=]+""")
_NAME_PARTS = re.compile(r"-|[^-]+")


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
