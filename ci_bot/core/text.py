"""Building blocks for messages.

A message is one line of plain text in which backticks mark code. Anything that comes from a
repository or a tool goes through `code`, so that no format can mistake it for markup.
"""

from collections.abc import Iterable

_LONGEST_CODE = 400


def printable(text: str) -> str:
    """Spell out control characters, which could steer a terminal or hide text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def code(value: object) -> str:
    text = printable(str(value)).replace("`", "'")
    if len(text) > _LONGEST_CODE:
        text = text[: _LONGEST_CODE - 1] + "…"
    return f"`{text}`" if text.strip() else f'`"{text}"`'


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(values: Iterable[object], most: int = 5) -> str:
    """Name values as code: "`a`, `b` and 3 more"."""
    names = [code(value) for value in values]
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
