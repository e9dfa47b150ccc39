"""Which names, paths and labels a pattern selects, and which word a misspelt one stands for."""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import SequenceMatcher, get_close_matches
from typing import Any

from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json, list_at, map_at, text_at

# How alike two words must be: to suggest one, for a field or a path, and to call one a typo.
ALIKE, ALIKE_FIELDS, ALIKE_PATHS, LIKE_A_TYPO = 0.7, 0.75, 0.8, 0.88

_MOST_SLIPS = 2  # wrong letters in a typo
_LONGEST_WORD = 253
_MOST_CHOICES = 1024
_CHOICE = re.compile(r"\{([^{}]*)\}")
_NEVER = re.compile("(?!)")
_MEMBER = r"(?:\\.|[^\\\]-])"
_TOKEN = re.compile(rf"\[(\^?+)((?:{_MEMBER}(?:-{_MEMBER})?+)+)\]|\\(.)|([^\[\\])", re.S)
_RANGE = re.compile(rf"({_MEMBER})(?:-({_MEMBER}))?", re.S)
_REQUIREMENT = re.compile(
    r"\s*(?P<absent>!)?\s*(?P<key>[^\s,=!]+)\s*"
    r"(?:(?P<sign>!=|==?)\s*(?P<value>[^\s,]*)|(?P<word>in|notin)\s*\((?P<values>[^)]*)\))?\s*,?"
)


def _expression(pattern: str) -> Any:
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(errors="replace"), options)
    except re2.error:
        return None


def group_names(pattern: str) -> list[str] | None:
    """The numbers, from 0, and names that a replacement can use. None as for `matcher`."""
    if (compiled := _expression(pattern)) is None:
        return None
    return [*map(str, range(compiled.groups + 1)), *map(bytes.decode, compiled.groupindex)]


@memoized
def matcher(pattern: str, *, whole: bool) -> Callable[[str], bool] | None:
    """None if it is no valid expression."""
    if (compiled := _expression(pattern)) is None:
        return None
    find = compiled.fullmatch if whole else compiled.search
    return lambda text: find(text.encode(errors="replace")) is not None


def matches(pattern: str, text: str) -> bool:
    """Match a whole text, in which `/` is nothing special. A malformed pattern matches nothing."""
    return _compiled(pattern).fullmatch(text) is not None


def matches_path(pattern: str, path: str) -> bool:
    """Match folder by folder, with `**` for any number of folders and `{a,b}` for choices."""
    return any(_matches_names(each, path.split("/")) for each in _spelled_out(pattern))


@memoized
def _spelled_out(pattern: str) -> list[str]:
    """Nothing, for a pattern with more choices than anyone writes."""
    waiting, whole = [pattern], []
    while waiting:
        if choice := _CHOICE.search(text := waiting.pop()):
            before, after = text[: choice.start()], text[choice.end() :]
            waiting += (before + each + after for each in choice[1].split(",", _MOST_CHOICES))
        else:
            whole.append(text)
        if len(waiting) + len(whole) > _MOST_CHOICES:
            return []
    return whole


def _matches_names(pattern: str, names: list[str]) -> bool:
    reached = {0}
    for part in pattern.split("/"):
        if part == "**":
            reached = set(range(min(reached, default=len(names) + 1), len(names) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(names) and matches(part, names[n])}
    return len(names) in reached


@memoized
def _compiled(pattern: str) -> re.Pattern[str]:
    chunks, position = [""], 0
    while position < len(pattern):
        if not (token := _TOKEN.match(pattern, position)):
            return _NEVER
        position = token.end()
        negated, members, escaped, plain = token.groups()
        if plain == "*":
            chunks.append("")
        elif members:
            chunks[-1] += _character_class(members, bool(negated))
        else:
            chunks[-1] += "." if plain == "?" else re.escape(plain or escaped)
    # Atomic groups keep a pattern with many stars from taking exponential time.
    middle = "".join(f"(?>.*?{chunk})" for chunk in chunks[1:-1])
    return re.compile(chunks[0] + middle + (f".*{chunks[-1]}" if len(chunks) > 1 else ""), re.S)


def _character_class(members: str, negated: bool) -> str:
    bounds = [(low[-1], (high or low)[-1]) for low, high in _RANGE.findall(members)]
    ranges = "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in bounds if low <= high)
    if not ranges:
        return "." if negated else "(?!)"
    return f"[^{ranges}]" if negated else f"[{ranges}]"


def name_matches(pattern: str, names: Iterable[str]) -> bool:
    """An empty pattern matches all. Others are regular expressions for the whole name."""
    if not pattern:
        return True
    matches = matcher(pattern, whole=True)
    return matches is not None and any(map(matches, names))


def labels_match(selector: str | Json, labels: Mapping[str, str]) -> bool:
    """`selector` is written as for kubectl, or has `matchLabels` and `matchExpressions`."""
    if isinstance(selector, str):
        return all(_holds(each, labels) for each in _REQUIREMENT.finditer(selector))
    equal = all(labels.get(key) == value for key, value in map_at(selector, "matchLabels").items())
    return equal and all(_meets(each, labels) for each in list_at(selector, "matchExpressions"))


def _meets(expression: object, labels: Mapping[str, str]) -> bool:
    key, operator = text_at(expression, "key"), text_at(expression, "operator")
    if operator in ("In", "NotIn"):
        return (labels.get(key) in list_at(expression, "values")) == (operator == "In")
    return (key in labels) == (operator == "Exists")


def _holds(requirement: re.Match[str], labels: Mapping[str, str]) -> bool:
    value = labels.get(requirement["key"])
    if requirement["sign"]:
        return (value == requirement["value"]) != (requirement["sign"] == "!=")
    if requirement["word"]:
        listed = value in [each.strip() for each in requirement["values"].split(",")]
        return listed == (requirement["word"] == "in")
    return (value is None) == bool(requirement["absent"])


def letters(word: str) -> str:
    return re.sub("[-_]", "", word[:_LONGEST_WORD].lower())


def likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, letters(one), letters(other)).ratio()


def nearest(written: str, known: Iterable[str], at_least: float = ALIKE) -> str | None:
    """The known word that a misspelt one most likely stands for."""
    by_letters = {letters(word): word for word in known}
    close = get_close_matches(letters(written), by_letters, n=1, cutoff=at_least)
    return by_letters[close[0]] if close else None


def is_a_typo_of(one: str, other: str) -> bool:
    return typo_likeness(one, other) >= LIKE_A_TYPO


def typo_likeness(one: str, other: str) -> float:
    if one.rstrip("0123456789") == other.rstrip("0123456789"):
        return 0  # one of a series
    if abs(len(one) - len(other)) > _MOST_SLIPS:
        return 0
    matcher = SequenceMatcher(None, one, other)
    shared = sum(block.size for block in matcher.get_matching_blocks())
    # In a short name one wrong letter is a large share; in a long one, three are a whole word.
    slips = max(len(one), len(other)) - shared
    if slips == 1 and shared > _MOST_SLIPS:
        return max(matcher.ratio(), LIKE_A_TYPO)
    return 0 if slips > _MOST_SLIPS else matcher.ratio()
