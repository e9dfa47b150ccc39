"""A value that counted with a chart's old version, and does not with the new one.

The real helm decides. Two things pick the values to ask it about: the keys that the chart has
stopped naming, and a bisection for the values behind the fields that the new version changes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from ci_bot.core import markers
from ci_bot.core.objects import FieldPath, dotted, value_at, walk
from ci_bot.core.text import code
from ci_bot.flux.helm.keys import ChartKeys
from ci_bot.rules.api import Change, Draft, Release, check, locate_value, named, warning
from ci_bot.rules.helm.experiments import (
    Experiments,
    TooManyRuns,
    inside_items,
    leaves_of,
    not_all_tried,
    with_value,
)
from ci_bot.rules.helm.fields import FieldReader, Fields, Place, differing, told, without_renamed

VALUE_STRANDED = warning(
    "helm-value-stranded",
    summary="A Helm value stops counting with the chart's new version",
    example="`tunnel: disabled`, after the chart has replaced it with `routingMode`",
    remedy="move it to the successor that the hint names, or remove it",
)

# Each is one run of helm.
_MOST_SUCCESSORS = 4
# A shorter text is in the output by chance.
_TELLING = 4


class _Charts(NamedTuple):
    """What all releases share that go from one version to another."""

    old: ChartKeys
    new: ChartKeys
    # The settings that have been seen to count with the new version.
    counting: set[object]


@check.cluster
def stranded_values(change: Change) -> Iterator[Draft]:
    if not change.base:
        return
    charts: dict[object, _Charts] = {}
    bumps = list(_bumps(change))
    for before, after in bumps:
        if before.values.data != after.values.data:
            change.base.releases.start_with_values(before, after.values.data)
    for before, after in bumps:
        old, new = Experiments(change.base, before), Experiments(change.head, after)
        # Edited values are no doing of the chart, so the old chart gets them too if it can.
        if old.values != new.values and (same := old.run(new.values)).ok:
            old = Experiments(change.base, same)
        pair = before.chart, after.chart
        key = tuple(frozenset(chart.tree.files.items()) for chart in pair)
        shared = charts.setdefault(key, _Charts(ChartKeys(pair[0]), ChartKeys(pair[1]), set()))
        try:
            yield from _Bump(shared, before, old, new).findings()
        except TooManyRuns:
            yield not_all_tried(after)


def _bumps(change: Change) -> Iterator[tuple[Release, Release]]:
    for each in change.releases:
        before, after = each.before, each.after
        if not (before and after and before.ok and after.ok) or each.chart_is_stale:
            continue
        if before.chart.tree.files != after.chart.tree.files:
            yield before, after


class _Bump:
    def __init__(
        self, charts: _Charts, before: Release, old: Experiments, new: Experiments
    ) -> None:
        assert new.release.loaded
        self._old, self._new, self._loaded = old, new, new.release.loaded
        self._old_keys, self._keys, self._counting = charts
        self._fields = FieldReader()
        self._was, self._now = self._fields(old.release), self._fields(new.release)
        self._changed = without_renamed(differing(self._was, self._now), self._was, self._now)
        # One that the change edits is for `helm-value-unused`.
        self._kept = [
            path
            for path in leaves_of(new.values)
            if value_at(before.values.data, *path) == value_at(new.values, *path)
            and not any(map(markers.is_unknown, path))
        ]

    def findings(self) -> Iterator[Draft]:
        stranded: list[FieldPath] = []
        for path in self._with_items(self._suspects(), stranded):
            is_told = any(path[: len(each)] == each for each in stranded)
            if not is_told and self._is_surely_idle(path) and (effect := self._former_effect(path)):
                # With no field to show for it, it may still count in the notes or in a `lookup`.
                is_read = path in self._keys.read and self._keys.depends_on_the_cluster(path)
                if effect & self._changed or not is_read:
                    stranded.append(path)
                    yield self._finding(path, effect & self._changed)

    def _with_items(
        self, suspects: Iterable[FieldPath], stranded: list[FieldPath]
    ) -> Iterator[FieldPath]:
        """A list that still counts may have a key in its items that does not."""
        for path in suspects:
            yield path
            inner = [path + each for each in inside_items(value_at(self._new.values, *path))]
            if self._changed and path not in stranded:
                inner = self._not_echoed(inner)
                yield from self._with_items(self._behind_changes(inner), stranded)

    def _suspects(self) -> Iterator[FieldPath]:
        old, new = self._old_keys, self._keys
        dropped = (old.known - new.known) | (old.read - new.read)
        # A block that is dropped as a whole comes before its parts, and is one finding.
        above = (path[:length] for path in self._kept for length in range(1, len(path) + 1))
        yield from (path for path in dict.fromkeys(above) if path in dropped)
        if not self._changed:
            return
        rest = self._not_echoed([path for path in self._kept if path not in dropped])
        # Without a switch, the values that it switches on would seem to do nothing.
        switches = [path for path in rest if value_at(self._old.values, *path) is True]
        yield from self._behind_changes(switches)
        yield from self._behind_changes([path for path in rest if path not in switches])

    def _not_echoed(self, paths: list[FieldPath]) -> list[FieldPath]:
        unsure = (path for path in paths if not self._is_among(path, self._echoed))
        return [path for path in unsure if self._setting(path) not in self._counting]

    @cached_property
    def _echoed(self) -> set[object]:
        """What the output has as often as before, and as often as the values have it."""
        now = _echoes(self._now)
        written = Counter(_echo(path[-1], value) for path, value in walk(self._new.values))
        return now.keys() - ((_echoes(self._was) | written) - now).keys()

    def _is_among(self, path: FieldPath, echoed: set[object]) -> bool:
        value = value_at(self._new.values, *path)
        if path[-1] == "enabled":  # any `enabled` in the output would pass for its echo
            return False
        if isinstance(value, list):
            return bool(value) and all(_is_echoed(path[-1], each, echoed) for each in value)
        return _is_echoed(path[-1], value, echoed)

    def _behind_changes(self, paths: list[FieldPath]) -> Iterator[FieldPath]:
        if len(paths) <= 2:  # asking about each is no dearer
            yield from paths
            return
        without = self._old.without(paths)
        if without.ok and not differing(self._was, self._fields(without)) & self._changed:
            return
        middle = len(paths) // 2
        yield from self._behind_changes(paths[:middle])
        yield from self._behind_changes(paths[middle:])

    def _is_surely_idle(self, path: FieldPath) -> bool:
        keys = self._keys
        if path in keys.known and not self._new.release.values.is_certain:
            return False
        if path in keys.read and keys.depends_on_an_api(path):
            return False
        gate = keys.gate(path, self._new.values)
        if gate and value_at(self._new.values, *gate) is False and gate in self._old_keys.known:
            return False  # switched off on purpose
        if self._new.is_idle(path):
            return True
        if not inside_items(value_at(self._new.values, *path)):
            self._counting.add(self._setting(path))
        return False

    def _setting(self, path: FieldPath) -> object:
        """Equal in two releases that set the same, under whatever names they give their parts."""
        values, keys = self._new.values, self._keys
        shape = tuple(step if keys.mentions(step) else "*" for step in path[:-1])
        return shape, path[-1], str(value_at(values, *path)), keys.gate(path, values)

    def _former_effect(self, path: FieldPath) -> set[Place]:
        without = self._old.without([path])
        if without.ok and (effect := differing(self._was, self._fields(without))):
            return effect
        # It was required, or it repeated a default. The latter matters if the default has moved.
        altered = self._old.altered(path)
        effect = differing(self._was, self._fields(altered)) if altered.ok else set()
        return effect & self._changed if without.ok else effect

    def _finding(self, path: FieldPath, changed: set[Place]) -> Draft:
        release, name = self._new.release, code(dotted(path))
        effect = "What it used to set stays the same."
        if changed:
            effect = f"Now {told(changed, self._was, self._now)}."
        return VALUE_STRANDED.at(
            locate_value(release, path),
            f"The value {name} of {named(release.manifest)} stops counting with "
            f"{code(f'{self._loaded.chart.name} {self._loaded.version}')}. {effect}",
            self._remedy(path, changed) if changed else "Remove it.",
            object=release.manifest,
            key=f"{release.manifest.label} {name}",
        )

    def _remedy(self, path: FieldPath, changed: set[Place]) -> str:
        values, keys = self._new.values, self._keys
        own, gate = value_at(values, *path), keys.gate(path, values)
        if gate and path in keys.read:
            return f"It now counts only with {code(dotted(gate) + ': true')}."
        renamed = keys.successors(path, self._old_keys)
        trials = [(each, own) for each in renamed if own is not None]
        for place in sorted(each for each in changed if each.path and not each.item):
            was = self._was.get(place)
            # What a switch used to turn on has its own settings, which do not replace it.
            if isinstance(was, str | int | float) and (own is not True or isinstance(was, bool)):
                trials += [(each, was) for each in keys.printed_into(place.path[-1])]
        for successor, value in trials[:_MOST_SUCCESSORS]:
            other = self._new.run(with_value(values, successor, value))
            left = differing(self._was, self._fields(other)) if other.ok else changed
            # It must restore something, and alter nothing else.
            if changed - left and left <= differing(self._was, self._now):
                if value == own:
                    return f"Move it to {code(dotted(successor))}, its likely successor."
                setting = markers.for_people(f"{dotted(successor)}: {value}")
                return f"Its likely successor is {code(setting)}."
        if renamed:
            return f"See whether {code(dotted(renamed[0]))} replaces it."
        return "No successor was found. Read the chart's upgrade notes, then replace or remove it."


def _echoes(fields: Fields) -> Counter[object]:
    """How often each text is in the output, and each other scalar under each key."""
    scalars = ((place, value) for place, value in fields.items() if not isinstance(value, dict))
    return Counter(_echo(place.path[-1], value) for place, value in scalars)


def _echo(key: object, value: Any) -> object:
    text = str(value)
    return text if isinstance(value, str) and len(text) >= _TELLING else (key, text)


def _is_echoed(key: object, value: Any, echoed: set[object]) -> bool:
    if isinstance(value, dict):
        return all(_is_echoed(name, each, echoed) for name, each in value.items())
    if isinstance(value, list):
        return all(_is_echoed(key, each, echoed) for each in value)
    return _echo(key, value) in echoed
