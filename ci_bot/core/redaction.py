"""Takes known Secret values out of text that is about to be shown."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from ci_bot.core import markers
from ci_bot.core.objects import FieldPath
from ci_bot.core.text import printable

HIDDEN = "<secret>"
# Shorter values turn up in other text by chance, and masking those would give them away.
SHORTEST = 4

_SHORTEST_PASSWORD = 8
_MASKED = r"<(?:old |new )?secret(?: \w+)?>"
_CODE = re.compile(r"`[^`]*`")
# Go prints the bytes of what is not UTF-8, as numbers.
_BYTES = re.compile(r"\[(?:\d{1,3} ){3,}\d{0,3}[\]…]")
_CUT_SHORT = re.compile(r"""[^\s`'"]{4,}(?=…|\.\.\.)""")
_NAME = re.compile(
    r"[a-z0-9]+([._:/@-]+[a-z0-9]+)+/?|[A-Za-z_-]+\d{0,2}|[\d.:/TZ-]+|[A-Z0-9]+(_[A-Z0-9]+)+"
)
_VALID_KEY = re.compile(r"[-._a-zA-Z0-9]+")
PASSWORD_WORDS = r"pass(word|wd|phrase)|pwd?|token|api_?key|client_?secret"
# With a chart's Secret as evidence, a vaguer name will do.
_FOR_A_SECRET = re.compile(rf"({PASSWORD_WORDS}|pass|secret|(secret|access|private)_?key)$", re.I)


def looks_like_a_password(value: str) -> bool:
    """Unlike a word, a host or a version, it cannot be in other text by chance."""
    is_plain = (
        len(value) < _SHORTEST_PASSWORD or re.search(r"\s|\d\.\d", value) or _NAME.fullmatch(value)
    )
    return not is_plain and bool(re.search(r"\d", value))


def is_valid_key(key: str) -> bool:
    """For a Secret. Anything else is a value that has slipped, as in `{password:x}`."""
    return bool(_VALID_KEY.fullmatch(re.sub(r"⟦\w+⟧|\$\{\w+\}", "x", key)))


class Secrets:
    def __init__(self, values: Iterable[str]) -> None:
        self._values = set(values)

    def __bool__(self) -> bool:
        return bool(self._values)

    @cached_property
    def _forms(self) -> list[str]:
        forms = {form for value in self._values for form in _forms_of(value)}
        return sorted((each for each in forms if len(each) >= SHORTEST), key=len, reverse=True)

    def removed_from(self, text: str) -> str:
        if found := [each for each in self._forms if each in text]:
            text = re.sub(
                "|".join([f"({_MASKED})", *map(re.escape, found)]), lambda m: m[1] or HIDDEN, text
            )
        if "…" in text or "..." in text:
            text = _CUT_SHORT.sub(self._without_a_beginning, text)
        return text

    def removed_from_code(self, message: str) -> str:
        """Only code in a message comes from a repository, so our own words stay whole."""
        message = _CODE.sub(lambda span: _BYTES.sub(HIDDEN, self.removed_from(span[0])), message)
        return markers.for_people(message)

    def _without_a_beginning(self, word: re.Match[str]) -> str:
        for start in range(len(word[0]) - SHORTEST + 1):
            if any(each.startswith(word[0][start:]) for each in self._forms):
                return word[0][:start] + HIDDEN
        return word[0]


def _forms_of(value: str) -> Iterator[str]:
    yield base64.b64encode(value.encode(errors="surrogateescape")).decode()
    # Quotes around a whole value are gone once its text has been parsed.
    for text in (value, value.strip("\"' \n"), *filter(looks_like_a_password, value.split())):
        yield from (text, printable(text).replace("`", "'"), json.dumps(text)[1:-1])


def is_password(path: FieldPath, text: str) -> bool:
    return bool(_FOR_A_SECRET.search(str(path[-1]))) or looks_like_a_password(text)
