"""The values that a chart knows of, from its defaults, its templates and its schema."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import nearest
from ci_bot.core.objects import FieldPath, Json, map_at, text_at, value_at
from ci_bot.core.yaml.values import load_maps
from ci_bot.flux.helm.chart import Chart
from ci_bot.flux.helm.release import merge
from ci_bot.flux.helm.template import values_in
from ci_bot.flux.helm.values_schema import names_under, schema_in

# What `helm template` cannot show, or leaves out.
_NEEDS_A_CLUSTER = re.compile(r"\.Capabilities\.|\blookup\b|\.Release\.(Is|Revision)|hook\W+test")
# Kubernetes' own groups have no dot, or end in k8s.io with one word before it.
_ASKS_FOR_AN_API = re.compile(r'APIVersions(?!\.Has +"(\w+|\w+\.k8s\.io)/)')


class ChartKeys:
    def __init__(self, chart: Chart) -> None:
        self._chart = chart

    @cached_property
    def _tree(self) -> Tree:
        return self._chart.by_alias()

    @cached_property
    def defaults(self) -> Json:
        defaults: Json = {}
        for path in sorted(self._named("values.yaml"), key=len, reverse=True):
            values = self._map_in(path)
            for name in reversed(_scope(path)):
                values = {name: values}
            defaults = merge(defaults, values)
        return defaults

    @cached_property
    def read(self) -> set[FieldPath]:
        """What the templates name in full, with all that lies above it."""
        used = (path for file in self._templates for path in self._values_in(file))
        return {path[:length] for path in used for length in range(1, len(path) + 1)}

    @cached_property
    def known(self) -> set[FieldPath]:
        return self.read | set(paths_in(self.defaults))

    def mentions(self, key: object) -> bool:
        return self._words.issuperset(re.findall(r"\w+", str(key)))

    def gate(self, path: FieldPath, values: Json) -> FieldPath | None:
        """The `enabled: false` above a value."""
        for switch in ((*path[:length], "enabled") for length in range(1, len(path))):
            own = value_at(values, *switch)
            if (
                switch != path
                and (value_at(self.defaults, *switch) if own is None else own) is False
            ):
                return switch
        return None

    def depends_on_the_cluster(self, path: FieldPath) -> bool:
        """Whether a template that may use the value gives other output in a real cluster."""
        users = self._users(path)
        return any(p.endswith("NOTES.txt") or _NEEDS_A_CLUSTER.search(text) for p, text in users)

    def depends_on_an_api(self, path: FieldPath) -> bool:
        """Whether a template that may use the value asks for one that git need not show."""
        return any(_ASKS_FOR_AN_API.search(text) for _, text in self._users(path))

    def _users(self, path: FieldPath) -> Iterator[tuple[str, str]]:
        above = {path[:length] for length in range(1, len(path) + 1)}
        return (
            (file, text)
            for file, text in self._templates.items()
            if above.intersection(self._values_in(file))
            or (path in self.known and str(path[-1]) in text)
        )

    def names_under(self, parent: FieldPath) -> set[str]:
        names = {str(each[-1]) for each in self.known if each[:-1] == parent}
        # An item of a list has the keys of the first in the chart's own list.
        names.update(map_at(self.defaults, *(0 if isinstance(s, int) else s for s in parent)))
        for library in self._libraries:  # its defaults show what it reads from its user's values
            names.update(map_at(self.defaults, *library, *parent[len(library) - 1 :]))
        for scope, schema in self._schemas.items():
            if parent[: len(scope)] == scope:
                names |= names_under(schema, parent[len(scope) :])
        return names

    def sibling(self, path: FieldPath) -> str | None:
        names = self.names_under(path[:-1]) - {path[-1]}
        return nearest(str(path[-1]), sorted(map(str, names)))

    def successors(self, path: FieldPath, earlier: "ChartKeys") -> list[FieldPath]:
        """The new keys that may replace one: by their name, or by having its default."""
        fresh = sorted(self.known - earlier.known, key=lambda p: (-len(set(p) & set(path)), str(p)))
        beside = [each for each in fresh if each[:-1] == path[:-1]]
        close = nearest(str(path[-1]), [str(each[-1]) for each in beside])
        default = value_at(earlier.defaults, *path)
        found = [each for each in fresh if each[-1] == path[-1]]
        found += [each for each in beside if each[-1] == close]
        found += [each for each in beside if default and value_at(self.defaults, *each) == default]
        return list(dict.fromkeys(found))

    def printed_into(self, field: str) -> list[FieldPath]:
        """The values that a template prints on the line of a field."""
        line = re.compile(rf"(?m)^[ -]*{re.escape(field)}:.*")
        found = (
            self._reader(file) + path
            for file, text in self._templates.items()
            for each in line.findall(text)
            for path in values_in(each)
        )
        return list(dict.fromkeys(found))

    def elsewhere(self, path: FieldPath, value: Any) -> FieldPath | None:
        """Where the chart has this key, or else the keys below it."""
        flat = tuple(part for step in path for part in str(step).split("."))
        for written in (flat, *(flat + below for below in paths_in(value))):
            for start in range(len(written)):
                ending = written[start:]
                found = [each for each in self.known if each[-len(ending) :] == ending]
                if found := [each for each in found if each != path]:
                    return min(
                        found, key=lambda each: (-len(set(each) & set(path)), len(each), each)
                    )
        return None

    def _values_in(self, file: str) -> list[FieldPath]:
        scope = self._reader(file)
        named = values_in(self._templates[file])
        return [each if each[0] == "global" else scope + each for each in named]

    def _reader(self, file: str) -> FieldPath:
        """A library's templates run on the values of the chart that includes them."""
        scope = _scope(file)
        return scope[:-1] if scope in self._libraries else scope

    def _named(self, name: str) -> list[str]:
        """The file of this name in the chart, and in each subchart."""
        pattern = re.compile(r"(charts/[^/]+/)*" + re.escape(name))
        return [path for path in self._tree.files if pattern.fullmatch(path)]

    def _map_in(self, file: str) -> Json:
        return next(iter(load_maps(self._tree.read(file))), {})

    @cached_property
    def _words(self) -> set[str]:
        return {word for text in self._templates.values() for word in re.findall(r"\w+", text)}

    @cached_property
    def _libraries(self) -> list[tuple[str, ...]]:
        files = (file for file in self._named("Chart.yaml") if _scope(file))
        return [_scope(file) for file in files if text_at(self._map_in(file), "type") == "library"]

    @cached_property
    def _schemas(self) -> dict[FieldPath, Json]:
        files = self._named("values.schema.json")
        return {_scope(file): schema_in(self._tree.text(file)) for file in files}

    @cached_property
    def _templates(self) -> dict[str, str]:
        paths = (path for path in self._tree.files if "templates/" in path)
        return {path: self._tree.text(path) for path in paths}


def paths_in(value: Any) -> Iterator[FieldPath]:
    for key, each in map_at(value).items():
        yield (key,)
        yield from ((key, *below) for below in paths_in(each))


def _scope(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"(?:^|/)charts/([^/]+)", path))
