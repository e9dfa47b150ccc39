"""Matches the names of accounts, labels and branches."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def any_is_in(names: Iterable[str], patterns: tuple[str, ...]) -> bool:
    # The brackets of `renovate[bot]` are part of its name.
    plain = [pattern.lower().replace("[", "[[]") for pattern in patterns]
    return any(fnmatchcase(name.lower(), pattern) for name in names for pattern in plain)
