"""The values that a chart knows of, for telling someone which one they meant."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ci_bot.core.matching import nearest
from ci_bot.core.objects import FieldPath, Json
from ci_bot.core.yaml.values import load_maps
from ci_bot.flux.helm.chart import Chart
from ci_bot.flux.helm.failures import values_in
from ci_bot.flux.helm.values import merge

# What `helm template` cannot show, or leaves out.
_NEEDS_A_CLUSTER = re.compile(r"\.Capabilities\.|\blookup\b|\.Release\.(Is|Revision)|hook\W+test")


class ChartKeys:
    def __init__(self, chart: Chart) -> None:
        self._tree = chart.tree

    @cached_property
    def defaults(self) -> Json:
        defaults: Json = {}
        files = (p for p in self._tree.files if re.fullmatch(r"(charts/[^/]+/)*values\.yaml", p))
        for path in sorted(files, key=len, reverse=True):
            values = next(iter(load_maps(self._tree.read(path))), {})
            for name in reversed(_scope(path)):
                values = {name: values}
            defaults = merge(defaults, values)
        return defaults

    @cached_property
    def known(self) -> set[FieldPath]:
        used = (_scope(p) + each for p, text in self._templates.items() for each in values_in(text))
        parents = {path[:length] for path in used for length in range(1, len(path) + 1)}
        return parents | set(paths_in(self.defaults))

    def mentions(self, key: object) -> bool:
        return any(str(key) in text for text in self._templates.values())

    def depends_on_the_cluster(self, path: FieldPath) -> bool:
        """Whether a template that may use the value gives other output in a real cluster."""
        above = {path[:length] for length in range(1, len(path) + 1)}
        users = (
            (file, text)
            for file, text in self._templates.items()
            if any(_scope(file) + each in above for each in values_in(text))
            or (path in self.known and str(path[-1]) in text)
        )
        return any(p.endswith("NOTES.txt") or _NEEDS_A_CLUSTER.search(text) for p, text in users)

    def sibling(self, path: FieldPath) -> str | None:
        names = sorted(str(each[-1]) for each in self.known if each[:-1] == path[:-1])
        return nearest(str(path[-1]), [name for name in names if name != path[-1]])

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

    @cached_property
    def _templates(self) -> dict[str, str]:
        paths = (path for path in self._tree.files if "templates/" in path)
        return {path: self._tree.text(path) for path in paths}


def paths_in(value: Any) -> Iterator[FieldPath]:
    for key, each in value.items() if isinstance(value, dict) else ():
        yield (key,)
        yield from ((key, *below) for below in paths_in(each))


def _scope(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"(?:^|/)charts/([^/]+)", path))
