"""A new or changed Helm value that makes no difference. The real helm is asked."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from ci_bot.core.findings import Location
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import FieldPath, dotted, value_at, walk
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import has_anchor, rename_key
from ci_bot.flux.helm.keys import ChartKeys, paths_in
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.rules.api import (
    Change,
    Draft,
    FleetChange,
    Inventory,
    Release,
    check,
    locate_value,
    named,
    warning,
)
from ci_bot.rules.helm.experiments import (
    Experiments,
    TooManyRuns,
    inside_items,
    not_all_tried,
    output_of,
)

VALUE_UNUSED = warning(
    "helm-value-unused",
    summary="A new or changed Helm value has no effect",
    example="`replicaCont: 3`; `tag` in place of `image.tag`; `values` as a text",
    remedy="use the key or the nesting that the message names",
)

# A shorter text may be in the output by chance.
_TELLING = 8


@check.fleet
def unused_values(fleet: FleetChange) -> Iterator[Draft]:
    """A line that several releases share is unused only if it is so in all of them."""
    found: dict[Location, list[Draft]] = defaultdict(list)
    releases = [(c, each.before, each.after) for c in fleet.clusters for each in c.releases]
    idle: set[tuple[Release, FieldPath]] = set()
    paths: dict[Location, FieldPath] = {}
    trials = [
        (change, after, _Trial(change.head, before, after, ChartKeys(after.chart)))
        for change, before, after in releases
        if after and after.ok and after.loaded and not (before and before.values.faults)
    ]
    for change, after, trial in trials:
        idle_paths = []
        try:
            for path in trial.idle_paths():
                idle_paths.append(path)
        except TooManyRuns:
            yield not_all_tried(after).on(change.name)
        for path in idle_paths:
            at = locate_value(after, path)
            if at and (draft := trial.finding(at, path)) and _is_written(fleet, after, path, at):
                idle.add((after, path))
                paths[at] = path
                found[at].append(draft.on(change.name))
    for at, findings in found.items():
        path = paths[at]
        sharers = (r for _, _, r in releases if r and value_at(r.values.data, *path) is not None)
        if all((r, path) in idle or locate_value(r, path) != at for r in sharers):
            yield from findings


@check.cluster
def values_that_are_no_map(change: Change) -> Iterator[Draft]:
    """The CRD takes anything there, and helm-controller drops what it cannot read."""
    for each in (
        each for each in change.objects if each.after and each.id.group_kind == HELM_RELEASE
    ):
        old, new = (m and value_at(m.data, "spec", "values") for m in (each.before, each.after))
        if new and new != old and isinstance(new, str | list) and not is_unknown(new):
            shape, mark = ("text", "`|`") if isinstance(new, str) else ("list", "dashes")
            yield VALUE_UNUSED.at(
                each.manifest.at("spec", "values"),
                f"`values` of {named(each.manifest)} is a {shape}, not a map, "
                "so Flux ignores all of it.",
                f"Write its keys directly under `values:`, without {mark}.",
            )


def _is_written(fleet: FleetChange, release: Release, path: FieldPath, at: Location) -> bool:
    """Not an old line that reaches one more cluster, nor one that only holds a YAML anchor."""
    trees = fleet.comparison
    below = (path + each for each in paths_in(value_at(release.values.data, *path)))
    places = list(filter(None, [at, *(locate_value(release, each) for each in below)]))
    if any(has_anchor(trees.head, each) for each in places):
        return False
    if isinstance(value_at(release.values.data, *path), list):
        return any(trees.writes_file(each.file) for each in places)
    return any(trees.writes_line(each.file, each.line) for each in places)


class _Trial:
    def __init__(
        self, view: Inventory, before: Release | None, after: Release, keys: ChartKeys
    ) -> None:
        self._view, self._before, self._release, self._keys = view, before, after, keys
        self._old = before.values.data if before else {}
        self._new = after.values.data
        self._experiments = Experiments(view, after)
        self._output = self._experiments.output
        # A rehearsal, so that helm runs on every core.
        list(self._paths_that(self._experiments.expect))

    def idle_paths(self) -> Iterator[FieldPath]:
        return self._paths_that(self._experiments.is_idle)

    def _paths_that(self, is_idle: Callable[[FieldPath], bool]) -> Iterator[FieldPath]:
        if self._old == self._new or self._is_the_only_cause():
            return
        queue: deque[FieldPath] = deque((key,) for key in self._new)
        gates = set()
        later: deque[FieldPath] = deque()
        while queue or later:
            # The chart's own keys are seldom the mistake, so they go last.
            is_late = not queue
            path = (queue or later).popleft()
            value = value_at(self._new, *path)
            if not self._is_worth_a_look(path, value):
                continue
            is_known = path in self._keys.known
            if is_known and not is_late and not isinstance(value, dict):
                later.append(path)
            elif (is_known and isinstance(value, dict)) or self._arrives(path, value):
                queue += self._parts(path, value)
            elif (gate := self._keys.gate(path, self._new)) not in gates:
                if is_idle(path):
                    gates |= {gate} if gate and is_known else set()
                    yield path
                else:
                    queue += self._parts(path, value)

    def _parts(self, path: FieldPath, value: Any) -> list[FieldPath]:
        """Of the keys in a list's items, only those that neither the chart nor its output has."""
        if isinstance(value, dict):
            return [(*path, key) for key in value]
        parts = []
        for inner in inside_items(value):
            if not self._is_named(inner[-1]):
                parts.append(path + inner)
            else:
                parts += self._parts(path + inner, value_at(value, *inner))
        return parts

    def _is_named(self, key: object) -> bool:
        return self._keys.mentions(key) or any(f"{key}:" in t for t in self._output.values())

    def _arrives(self, path: FieldPath, value: Any) -> bool:
        """Its text is in the output, and no other value can have brought it there."""
        twins = [each for each, other in walk(self._new) if other == value]
        return self._shows(value) and (len(twins) == 1 or self._is_named(path[-1]))

    def _is_the_only_cause(self) -> bool:
        """The usual edit: one value changes, the chart does not, and the output does."""
        before, after = self._before, self._release
        if not (before and before.ok and before.loaded and after.loaded):
            return False
        changed = [
            path
            for path in {*paths_in(self._new), *paths_in(self._old)}
            if not isinstance(value := value_at(self._new, *path), dict)
            and value != value_at(self._old, *path)
        ]
        specs = [side.manifest.data["spec"] | {"values": None} for side in (before, after)]
        same_chart = before.chart_files == after.chart_files
        alone = len(changed) == 1 and same_chart and specs[0] == specs[1]
        if not alone or self._parts(changed[0], value_at(self._new, *changed[0])):
            return False
        return output_of(before) != self._output

    def _is_worth_a_look(self, path: FieldPath, value: Any) -> bool:
        layers = [e for e in self._release.values.layers if value_at(e.data, *path) is not None]
        return (
            value not in (None, {}, [], "", value_at(self._old, *path))
            and value != value_at(self._keys.defaults, *path)
            and not all(each.holder.id.kind == "Secret" for each in layers)
            and not any(map(is_unknown, path))
        )

    def _shows(self, value: Any) -> bool:
        if isinstance(value, dict | list):
            return any(map(self._shows, value.values() if isinstance(value, dict) else value))
        if not isinstance(value, str) or len(value) < _TELLING:
            return False
        by_default = value in repr(self._keys.defaults) or value in self._release.manifest.label
        return not by_default and any(value in text for text in self._output.values())

    def finding(self, at: Location, path: FieldPath) -> Draft | None:
        keys, release = self._keys, self._release
        is_known = path[-1] in keys.names_under(path[:-1])
        gate, fix = keys.gate(path, self._new), None
        may_be_real = is_known or keys.mentions(path[-1])
        if may_be_real and not release.values.is_certain:
            return None
        if (is_known or not keys.sibling(path)) and not gate and keys.depends_on_the_cluster(path):
            return None
        if gate and value_at(self._new, *gate) is False and may_be_real:
            return None  # switched off on purpose
        if gate and may_be_real:
            hint = f"It counts only with {code(dotted(gate) + ': true')}."
        elif is_known:
            hint = "The chart has this value, but does not use it with the others as they are."
        elif (moved := keys.elsewhere(path, value_at(self._new, *path))) and (
            moved[-1] == str(path[-1]).split(".")[-1] or not keys.sibling(path)
        ):
            hint = f"Check its nesting: the chart has {code(dotted(moved))}."
        elif close := keys.sibling(path):
            hint = f"Did you mean {code(dotted((*path[:-1], close)))}?"
            fix = rename_key(self._view.tree, at, str(path[-1]), close)
        else:
            hint = "The chart has no such value. Compare it with the chart's `values.yaml`."
        assert release.loaded
        name = code(dotted(path))
        return VALUE_UNUSED.at(
            at,
            f"The value {name} of {named(release.manifest)} has no effect: the chart "
            f"{code(release.chart.name)} gives the same objects without it.",
            hint,
            object=release.manifest,
            key=f"{release.manifest.label} {name}",
            fix=fix,
        )
