"""The text of one object's diff, without what would bury the rest."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from ci_bot.core import markers
from ci_bot.core.line_matching import LineMatcher
from ci_bot.core.objects import Json, differences, map_at, text_at
from ci_bot.core.text import count, printable
from ci_bot.core.yaml.printing import as_yaml
from ci_bot.engine.diff.crds import CrdChange, crd_change, gains_and_losses, without_schemas
from ci_bot.flux.helm.chart import VERSION_LABELS

_CONTEXT = 3
_KEY = re.compile(r"( *(?:- )*)([^\s:\"][^:]*|\"[^\"]*\"):(?: \|[-+2]*)?$")
# A CRD's diff that is longer is summarised.
_LONGEST_CRD_DIFF = 60


def readable(data: Json | None) -> list[str]:
    """Lines of YAML, with masks still in them."""
    return as_yaml(_spelled_out(data)).split("\n")[:-1] if data is not None else []


def unified(before: Json | None, after: Json | None) -> str:
    old, new = readable(before), readable(after)
    lines = list(_hunks(old, new))
    if before is not None and after is not None:
        lines = _with_masks_told_apart(lines)
    return markers.for_people("\n".join(lines).replace(markers.unknown("random"), "<random>"))


def _spelled_out(value: Any) -> Any:
    """Without control characters, so that every text of several lines can be a block."""
    if isinstance(value, dict):
        return {key: _spelled_out(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_spelled_out(each) for each in value]
    if isinstance(value, str) and not value.isprintable():
        return "".join(
            part if part in "\n\t" else printable(part) for part in re.split("([\n\t])", value)
        )
    return value


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    # Matching is dear, so it gets only what lies between the equal ends.
    start = max(_common(old, new) - _CONTEXT, 0)
    end = max(
        min(_common(old[::-1], new[::-1]), min(len(old), len(new)) - start - _CONTEXT) - _CONTEXT, 0
    )
    a, b = old[start : len(old) - end], new[start : len(new) - end]
    old_keys, new_keys = _Keys(old), _Keys(new)
    for group in LineMatcher(a, b).get_grouped_opcodes(_CONTEXT):
        (_, a1, _, b1, _), (_, _, a2, _, b2) = group[0], group[-1]
        ranges = f"-{_range(start + a1, a2 - a1)} +{_range(start + b1, b2 - b1)}"
        # The lines before the first edit may belong to another field.
        tag, i1, _, j1, _ = next(each for each in group if each[0] != "equal")
        field = new_keys.above(start + j1) if tag == "insert" else old_keys.above(start + i1)
        yield f"@@ {ranges} @@ {field}".rstrip()
        for tag, i1, i2, j1, j2 in group:
            yield from ((" " if tag == "equal" else "-") + line for line in a[i1:i2])
            yield from ("+" + line for line in b[j1:j2] if tag != "equal")


def _common(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _range(start: int, length: int) -> str:
    return f"{start + bool(length)},{length}"


class _Keys:
    """The keys that lines stand under, asked from the top down."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._read = 0
        # Each with its depth, and less deep than the next.
        self._open: list[tuple[int, str]] = []

    def above(self, index: int) -> str:
        for line in filter(None, self._lines[self._read : index]):
            depth = _depth(line)
            while self._open and self._open[-1][0] >= depth:
                self._open.pop()
            self._open.append((depth, line))
        self._read = index
        following = (self._lines[each] for each in range(index, len(self._lines)))
        own = next(map(_depth, filter(None, following)), 0)
        keys = (_KEY.match(line) for depth, line in self._open if depth < own)
        return ".".join(key[2] for key in keys if key)


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip(" -"))


def _with_masks_told_apart(lines: list[str]) -> list[str]:
    """Two masked values look the same, so say which is which."""
    masks = {
        sign: {
            mask[0]
            for line in lines
            if line[0] in (sign, " ")
            for mask in markers.MASK.finditer(line)
        }
        for sign in "+-"
    }

    def worded(line: str) -> str:
        age, other = ("old", masks["+"]) if line[0] == "-" else ("new", masks["-"])

        def word(mask: re.Match[str]) -> str:
            return mask[0] if mask[0] in other else f"<{age} secret {mask[1]}".rstrip() + ">"

        return markers.MASK.sub(word, line) if line[0] in "+-" else line

    return [worded(line) for line in lines]


class Diff(NamedTuple):
    text: str
    note: str = ""
    hidden_labels: int = 0
    # Hidden labels are all that changes in its pods, which are replaced none the less.
    restarts: bool = False
    crd: CrdChange | None = None
    hides_fields: bool = False
    # What was compared.
    sides: tuple[Json | None, Json | None] = (None, None)


def folded_diff(
    before: Json | None, after: Json | None, from_chart: bool, unwanted: tuple[str, ...] = ()
) -> Diff:
    """`unwanted` has globs for the fields that the repository hides."""
    old, new, hidden = _without_version_labels(before, after) if from_chart else (before, after, 0)
    restarts = bool(hidden) and _pods_differ(before, after) and not _pods_differ(old, new)
    sides = old, new
    if unwanted and old and new:
        old, new = _without(old, unwanted), _without(new, unwanted)
    text = unified(old, new) if old != new or (before == after) else ""
    lines = text.count("\n") + 1
    if text_at(after or before, "kind") != "CustomResourceDefinition":
        hides = bool(unwanted) and len([*differences(*sides)]) != len([*differences(old, new)])
        note = "The settings hide changed fields." if hides else ""
        return Diff(text, note, hidden, restarts, hides_fields=hides, sides=(old, new))
    crd = crd_change(old, new) if old and new else None
    if lines <= _LONGEST_CRD_DIFF:
        return Diff(text, "", hidden, crd=crd)
    outline = unified(without_schemas(old), without_schemas(new))
    if crd is None:
        return Diff(outline, f"Its schemas are left out: {count(lines, 'line')} in all.")
    summary = filter(None, [outline, "@@ schema @@" if crd.lines else "", *crd.lines])
    note = f"A summary of {count(lines, 'line')}: {gains_and_losses([crd])}."
    return Diff("\n".join(summary), note, hidden, crd=crd)


def _without(value: Any, unwanted: tuple[str, ...], above: str = "") -> Any:
    """A list's entries have the list's own path."""
    if isinstance(value, list):
        return [_without(each, unwanted, above) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {
        key: _without(each, unwanted, f"{above}{key}.")
        for key, each in value.items()
        if not any(fnmatchcase(f"{above}{key}", pattern) for pattern in unwanted)
    }
    # A map that had only hidden fields goes with them.
    return {key: each for key, each in kept.items() if each != {} or value[key] == {}}


def _without_version_labels(before: Any, after: Any) -> tuple[Any, Any, int]:
    """Both sides without the version labels that differ, and how many those were."""
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        folded = [_without_version_labels(*pair) for pair in zip(before, after, strict=True)]
        return [f[0] for f in folded], [f[1] for f in folded], sum(f[2] for f in folded)
    if before == after or not (isinstance(before, dict) and isinstance(after, dict)):
        return before, after, 0
    old, new, hidden = dict(before), dict(after), 0
    for key in old.keys() & new.keys():
        # These cannot be changed, so a label in them is no noise.
        if key not in ("selector", "volumeClaimTemplates", "labels"):
            old[key], new[key], inner = _without_version_labels(old[key], new[key])
            hidden += inner
    labels = map_at(old, "labels"), map_at(new, "labels")
    if moved := [name for name in VERSION_LABELS if labels[0].get(name) != labels[1].get(name)]:
        for side, own in zip((old, new), labels, strict=True):
            side["labels"] = {
                name: each for name, each in own.items() if name not in VERSION_LABELS
            }
    return old, new, hidden + len(moved)


def _pods_differ(before: Json | None, after: Json | None) -> bool:
    if text_at(after, "kind") == "Job":  # it has no running pods to replace
        return False
    return map_at(before, "spec", "template") != map_at(after, "spec", "template")
