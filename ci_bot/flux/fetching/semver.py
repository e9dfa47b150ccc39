"""Versions and ranges in the dialect of Masterminds/semver, which Flux and Helm use."""

import re
from collections.abc import Iterable

from ci_bot.core.structs import struct
from ci_bot.core.text import code
from ci_bot.flux.fetching.failures import Broken

_WORDS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(rf"v?(\d{{1,19}})\.(\d{{1,19}})\.(\d{{1,19}})(?:-({_WORDS}))?(?:\+{_WORDS})?")
_PART = r"(?:\d{1,19}|[xX*])"
_PARTIAL = rf"v?{_PART}(?:\.{_PART}){{0,2}}(?:-{_WORDS})?(?:\+{_WORDS})?"
_TERM = re.compile(rf"\s*(!=|>=|=>|<=|=<|~>|[=><~^]|)\s*({_PARTIAL})(?:\s*,(?=.)|\s+|$)")
_HYPHEN_RANGE = re.compile(rf"({_PARTIAL})\s+-\s+({_PARTIAL})")
_SYNONYMS = {"": "=", "=>": ">=", "=<": "<=", "~>": "~"}
_MOST_DIGITS = 19  # of a number that fits Go's 64 bits
_LONGEST_RANGE = 512


@struct
class SemVer:
    numbers: tuple[int, ...]
    prerelease: str = ""

    @classmethod
    def parse(cls, text: str) -> "SemVer | None":
        """Flux passes over tags that lack one of the three numbers."""
        found = _VERSION.fullmatch(text)
        return cls(tuple(map(int, found.groups()[:3])), found[4] or "") if found else None

    @classmethod
    def parse_loosely(cls, text: str) -> "SemVer | None":
        """As Helm, to which 1.2 is 1.2.0."""
        numbers, rest = re.split(r"(?=[-+]|\Z)", text, maxsplit=1)
        return cls.parse(numbers + ".0" * (2 - numbers.count(".")) + rest)

    @property
    def rank(self) -> tuple[tuple[int, ...], bool, list[tuple[bool, int, str]]]:
        words = [
            (False, int(word), "")
            if word.isdigit() and len(word) <= _MOST_DIGITS
            else (True, 0, word)
            for word in self.prerelease.split(".")
        ]
        return self.numbers, not self.prerelease, words


@struct
class _Term:
    operator: str
    bound: SemVer
    given: int  # how many of the three numbers are written

    @classmethod
    def parse(cls, operator: str, text: str) -> "_Term":
        core, _, prerelease = text.removeprefix("v").partition("+")[0].partition("-")
        parts = [*core.split("."), "x"]
        given = next(place for place, part in enumerate(parts) if not part.isdigit())
        numbers = (*map(int, parts[:given]), 0, 0, 0)[:3]
        return cls(_SYNONYMS.get(operator, operator), SemVer(numbers, prerelease), given)

    def holds(self, version: SemVer) -> bool:
        own, bound = version.rank, self.bound.rank
        partial = self.given < 3
        match self.operator:
            case "=" if partial:
                return own >= bound and self._shares(version, self.given)
            case "=":
                return own == bound
            case "!=":
                return self._differs(version)
            case ">" if 0 < self.given < 3:
                return version.numbers[: self.given] > self.bound.numbers[: self.given]
            case "<=" if partial:
                length = self.given or 2
                return version.numbers[:length] <= self.bound.numbers[:length]
            case "~":
                anything = self.bound.numbers == (0, 0, 0) and self.given in (0, 3)
                return own >= bound and (anything or self._shares(version, min(self.given, 2)))
            case "^":
                first = next((i for i, number in enumerate(self.bound.numbers) if number), 2)
                return own >= bound and self._shares(version, min(first + 1, self.given or 3))
        return {">": own > bound, ">=": own >= bound, "<": own < bound, "<=": own <= bound}[
            self.operator
        ]

    def _differs(self, version: SemVer) -> bool:
        if self.given in (0, 3):
            return version.rank != self.bound.rank
        if not self._shares(version, self.given):
            return True
        return self.given == 2 and version.prerelease != self.bound.prerelease

    def _shares(self, version: SemVer, length: int) -> bool:
        return version.numbers[:length] == self.bound.numbers[:length]


class Range:
    def __init__(self, text: str) -> None:
        if len(text) > _LONGEST_RANGE:
            raise _invalid(text)
        spelled_out = _HYPHEN_RANGE.sub(r">=\1 <=\2", text)
        self._choices = [_terms(choice.strip(), text) for choice in spelled_out.split("||")]

    def allows(self, version: SemVer) -> bool:
        return any(
            all(term.holds(version) for term in terms)
            for terms in self._choices
            if not version.prerelease or any(term.bound.prerelease for term in terms)
        )

    def highest(self, names: Iterable[str]) -> str | None:
        """Of versions that rank the same, the first."""
        versions = {name: version for name in names if (version := SemVer.parse(name))}
        allowed = [name for name, version in versions.items() if self.allows(version)]
        return max(allowed, key=lambda name: versions[name].rank, default=None)


def newest(names: Iterable[str], most: int = 3) -> list[str]:
    """To tell someone who named a version that does not exist which ones do."""
    ranks = {name: version.rank for name in names if (version := SemVer.parse(name))}
    return sorted(ranks, key=lambda name: (ranks[name][1], ranks[name]), reverse=True)[:most]


def _terms(choice: str, whole: str) -> list[_Term]:
    terms: list[_Term] = []
    position = 0
    while position < len(choice) or not terms:
        if not (found := _TERM.match(choice, position)):
            raise _invalid(whole)
        terms.append(_Term.parse(*found.groups()))
        position = found.end()
    return terms


def _invalid(text: str) -> Broken:
    return Broken(
        f"{code(text)} is neither a version nor a range of versions",
        "Write a version such as `1.2.3`, or a range such as `1.x` or `>=1.2.0 <2.0.0`.",
    )
