"""A chart as source-controller packages it, and the values that it knows of."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import yaml

from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import matches_path, nearest
from ci_bot.core.objects import FieldPath, Json, list_at, map_at, text_at
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.printing import as_json
from ci_bot.core.yaml.values import load, load_maps
from ci_bot.flux.helm.release import merge
from ci_bot.flux.helm.template import values_in

_LONGEST_FOLDER_NAME = 100  # well within what a file system takes
_VERSION_LINE = re.compile(r"(?m)^version:.*$")
# What `helm template` cannot show, or leaves out.
_NEEDS_A_CLUSTER = re.compile(r"\.Capabilities\.|\blookup\b|\.Release\.(Is|Revision)|hook\W+test")


@dataclass(frozen=True)
class Dependency:
    name: str
    version: str
    repository: str

    @property
    def folder(self) -> str | None:
        """Where a local one lies, from the chart's own folder."""
        if self.repository and not self.repository.startswith("file://"):
            return None
        return self.repository.removeprefix("file://") or f"charts/{self.name}"


@dataclass(frozen=True, eq=False)
class Chart:
    tree: Tree  # starts at the chart's folder
    # The path in this repository of each file that lies there.
    origins: Mapping[str, str] = field(default_factory=dict)
    # The files of this repository that replace its values.yaml, each with its blob id.
    values_files: tuple[tuple[str, str], ...] = ()

    @cached_property
    def metadata(self) -> Json:
        return self._read("Chart.yaml")

    @property
    def name(self) -> str:
        return text_at(self.metadata, "name")

    @property
    def version(self) -> str:
        return text_at(self.metadata, "version")

    def file_of(self, template: str) -> str | None:
        """helm starts a template's name with the chart's, and calls a subchart by its alias."""
        path = template.partition("/")[2]
        if path in self.tree.files:
            return path
        ending = "/templates/" + path.rpartition("/templates/")[2]
        return next((each for each in self.tree.files if each.endswith(ending)), None)

    def missing_dependencies(self) -> list[Dependency]:
        """Those that are not in charts/ already, at the locked version if there is a lock."""
        files = ("Chart.lock", "requirements.lock", "Chart.yaml", "requirements.yaml")
        lists = (list_at(self._read(file), "dependencies") for file in files)
        present = {
            text_at(self._read(f"{folder}/Chart.yaml"), "name")
            for folder in self.tree.entries("charts")
        }
        listed = (
            Dependency(*(text_at(entry, key) for key in ("name", "version", "repository")))
            for entry in next(filter(None, lists), [])
        )
        return [each for each in dict.fromkeys(listed) if each.name not in present]

    def packed_subcharts(self) -> list[str]:
        in_charts = self.tree.entries("charts")
        return [path for path in in_charts if path.endswith(".tgz") and path in self.tree.files]

    def with_subchart(self, subchart: "Chart", instead_of: str = "") -> "Chart":
        name = re.sub(r"[^\w.-]", "-", subchart.name).lstrip("._")[:_LONGEST_FOLDER_NAME] or "chart"
        folder = f"charts/{name}"
        while self.tree.is_folder(folder) or folder in self.tree.files:
            folder += "-again"
        files = {path: blob for path, blob in self.tree.files.items() if path != instead_of}
        files |= {f"{folder}/{path}": blob for path, blob in subchart.tree.files.items()}
        origins = {f"{folder}/{path}": origin for path, origin in subchart.origins.items()}
        return Chart(Tree(files, self.tree.blobs), {**self.origins, **origins})

    def with_values(self, files: Iterable[Json]) -> "Chart":
        """`valuesFiles` replace the chart's own values.yaml."""
        merged: Json = reduce(merge, files, {})
        return replace(self, tree=self.tree.with_files({"values.yaml": as_json(merged)}))

    def with_version_suffix(self, suffix: str) -> "Chart":
        version = f"{self.version.partition('+')[0]}+{suffix}"
        line = f"version: {as_json(version)}"
        text, found = _VERSION_LINE.subn(lambda _: line, self.tree.text("Chart.yaml"))
        text = text if found else as_json(self.metadata | {"version": version})
        return replace(self, tree=self.tree.with_files({"Chart.yaml": text}))

    def _read(self, path: str) -> Json:
        """Scalars stay text: the version 1.10 is not a number."""
        with suppress(YamlError, yaml.YAMLError):
            if path in self.tree.files and isinstance(load(self.tree.read(path)), dict):
                return dict(next(yaml.load_all(self.tree.read(path), yaml.CBaseLoader)))
        return {}


def chart_in(
    tree: Tree, folder: str, origin: Callable[[str], str | None] = lambda _: None
) -> Chart:
    """The chart in a folder, without what its .helmignore leaves out."""
    paths = tree.paths_within(folder)
    ignore = paths.pop(".helmignore", None)
    lines = (line.strip() for line in (tree.text(ignore) if ignore else "").split("\n"))
    rules = [line for line in lines if line and not line.startswith("#")]
    kept = {inner: path for inner, path in paths.items() if not _is_ignored(inner, rules)}
    return Chart(
        Tree({inner: tree.files[path] for inner, path in kept.items()}, tree.blobs),
        {inner: found for inner, path in kept.items() if (found := origin(path))},
    )


def _is_ignored(path: str, rules: list[str], is_folder: bool = False) -> bool:
    for rule in rules:
        pattern = rule.removeprefix("!").removesuffix("/")
        subject = path if "/" in pattern else posixpath.basename(path)
        applies = is_folder or not rule.endswith("/")
        # Unlike git's, a rule with ! leaves out everything that it does not match.
        if (applies and matches_path(pattern.removeprefix("/"), subject)) != rule.startswith("!"):
            return True
    return "/" in path and _is_ignored(posixpath.dirname(path), rules, is_folder=True)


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
    for key, each in map_at(value).items():
        yield (key,)
        yield from ((key, *below) for below in paths_in(each))


def _scope(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"(?:^|/)charts/([^/]+)", path))
