"""Runs a chart with other values, to see what one of them does."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

from ci_bot.core.objects import FieldPath, Json, ObjectId, value_at
from ci_bot.core.yaml.printing import as_json
from ci_bot.rules.api import Draft, Inventory, Release, locate, named, notice

VALUES_NOT_TRIED = notice(
    "helm-values-not-tried",
    summary="A release has too many doubtful values to try them all",
    example="hundreds of values that the chart's new version no longer names",
    remedy="compare the values with the chart's `values.yaml`",
)

# For one release and one version of its chart.
_MOST_RUNS = 120


class TooManyRuns(Exception):
    pass


class Experiments:
    def __init__(self, view: Inventory, release: Release) -> None:
        self.release = release
        self.values = release.values.data
        self.output = output_of(release)
        self._view = view
        self._runs: dict[str, dict[bool, Release]] = {}
        self._expected: set[FieldPath] = set()

    def run(self, values: Json, *, schema: bool = True) -> Release:
        key = as_json(values)
        if key not in self._runs and len(self._runs) == _MOST_RUNS:
            raise TooManyRuns
        runs = self._runs.setdefault(key, {})
        if schema not in runs:
            runs[schema] = self._view.releases.with_values(self.release, values, schema=schema)
        return runs[schema]

    def without(self, paths: Iterable[FieldPath]) -> Release:
        values = self.values
        for path in paths:
            values = with_value(values, path, None)
        return self.run(values)

    def altered(self, path: FieldPath) -> Release:
        return self.run(self._with_another(path))

    def is_idle(self, path: FieldPath) -> bool:
        """Another value is tried too, since this one may only repeat a template's default."""
        others = self._with_another(path), with_value(self.values, path, None)
        # Most values count, and that shows without the chart's schema, which can be slow.
        trials = product((False, True), others)
        return all(self._is_same(self.run(values, schema=schema)) for schema, values in trials)

    def expect(self, path: FieldPath) -> bool:
        """Starts the first run of `is_idle`, and gives its usual answer."""
        if len(self._expected) < _MOST_RUNS:
            self._expected.add(path)
            values = self._with_another(path)
            self._view.releases.start_with_values(self.release, values, schema=False)
        return False

    def _with_another(self, path: FieldPath) -> Json:
        return with_value(self.values, path, _different(value_at(self.values, *path)))

    def _is_same(self, other: Release) -> bool:
        return other.ok and output_of(other) == self.output


def not_all_tried(release: Release) -> Draft:
    return VALUES_NOT_TRIED.at(
        locate(release),
        f"Not every value of {named(release.manifest)} was tried: more may have no effect.",
        "Compare them with the chart's `values.yaml`.",
        object=release.manifest,
    )


def output_of(release: Release) -> dict[ObjectId, str]:
    return {identity: each.document.text for identity, each in release.manifests.items()}


def leaves_of(values: Json) -> Iterator[FieldPath]:
    """A list is one value, as it is for Helm. So is a null, which takes a default away."""
    for key, each in values.items():
        if isinstance(each, dict):
            yield from ((key, *below) for below in leaves_of(each))
        else:
            yield (key,)


def inside_items(value: Any) -> list[FieldPath]:
    """The leaves of the maps in a list, which a chart may read one by one."""
    items = enumerate(value) if isinstance(value, list) else ()
    return [(n, *path) for n, item in items if isinstance(item, dict) for path in leaves_of(item)]


def with_value(values: Any, path: FieldPath, value: Any) -> Json:
    """A copy with one value replaced. None leaves it out."""
    values, key = values if isinstance(values, dict) else {}, str(path[0])
    if path[1:] and isinstance(index := path[1], int):
        inner: Any = [*values[key]]
        inner[index] = with_value(inner[index], path[2:], value)
    else:
        inner = with_value(values.get(key), path[1:], value) if path[1:] else value
    others = {name: each for name, each in values.items() if name != key}
    return others if inner is None else {**values, key: inner}


def _different(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _different(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_different(each) for each in value]
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int | float) else f"{value}x"
