"""What each operator of `${NAME…}` does. Go counts in bytes, so these do too."""

import re
from collections.abc import Callable, Sequence

from ci_bot.core.matching import matches
from ci_bot.flux.expressions import DEFAULTS, LENGTH


class OperatorCrash(Exception):
    """Flux panics on this."""


def apply(operator: str, value: str, arguments: Sequence[str]) -> str:
    if operator in DEFAULTS:
        return value or "".join(arguments)
    if operator == LENGTH:
        return str(len(_bytes(value)))
    if operator in ("^", "^^", ",", ",,"):
        reach = len(value) if len(operator) == 2 else 1
        return _recased(value[:reach], str.upper if "^" in operator else str.lower) + value[reach:]
    if operator == ":":
        return _sliced(value, arguments)
    if operator in ("#", "##"):
        return _without_prefix(value, arguments[0], longest=operator == "##")
    if operator in ("%", "%%"):
        # Flux reverses the pattern too, which is why `[a-z]` fails to match in a suffix.
        return _without_prefix(value[::-1], arguments[0][::-1], longest=operator == "%%")[::-1]
    if operator.startswith("/"):
        return _replaced(operator, value, *arguments)
    return value


def longest_result(operator: str, value: str, arguments: Sequence[str]) -> int:
    """Told without making it: nested replacements grow exponentially."""
    times = value.count(arguments[0]) if operator == "//" else 1
    return len(value) + times * sum(map(len, arguments))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _recased(text: str, change: Callable[[str], str]) -> str:
    """Letter for letter: Go has no ß to SS."""
    return "".join(change(c) if len(change(c)) == 1 else c for c in text)


def _sliced(value: str, arguments: Sequence[str]) -> str:
    if not all(re.fullmatch(r"[-+]?0*[0-9]{1,18}", each) for each in arguments):
        return value
    content = _bytes(value)
    start, *length = map(int, arguments)
    start = max(len(content) + start, 0) if start < 0 else start
    end = start + length[0] if length else len(content)
    if end < min(start, len(content)):
        raise OperatorCrash
    return _text(content[start:end])


def _without_prefix(value: str, pattern: str, *, longest: bool) -> str:
    content = _bytes(value)
    sizes = range(len(content), 0, -1) if longest else range(1, len(content) + 1)
    size = next((n for n in sizes if matches(pattern, _text(content[:n]))), 0)
    return _text(content[size:])


def _replaced(operator: str, value: str, old: str, new: str | None = None) -> str:
    if operator in ("/", "//"):
        return value.replace(old, new or "", -1 if operator == "//" else 1)
    if new is not None and operator == "/#" and value.startswith(old):
        return new + value.removeprefix(old)
    if new is not None and operator == "/%" and value.endswith(old):
        return value.removesuffix(old) + new
    return value
