"""A chart as source-controller packages it."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import field, replace
from functools import cached_property, reduce

import yaml

from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import matches_path
from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json, list_at, text_at
from ci_bot.core.structs import entity, struct
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.printing import as_json
from ci_bot.core.yaml.values import load
from ci_bot.flux.helm.release import merge

# Labels that change with every version of a chart.
_NOTES = re.compile("upgrad|change|release", re.I)
_PROJECT = re.compile(r"https://github\.com/[\w-]+/[\w-]+")
_PLAIN_URL = re.compile(r"https://[\w.-]+(/[\w./#%?=&+-]{0,200})?", re.A)
VERSION_LABELS = ("helm.sh/chart", "chart", "app.kubernetes.io/version")
_LONGEST_FOLDER_NAME = 100  # well within what a file system takes
_DEPENDENCY_LISTS = ("Chart.yaml", "requirements.yaml")
_MOST_ALIASES = 50
_VERSION_LINE = re.compile(r"(?m)^version:.*$")


@struct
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


@entity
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

    def announced_changes(self) -> Iterator[str]:
        """The list that Artifact Hub reads: texts, or maps with a kind and a description."""
        with suppress(YamlError):
            written = text_at(self.metadata, "annotations", "artifacthub.io/changes")
            for entry in list_at(load(written.encode())):
                parts = (text_at(entry), text_at(entry, "kind"), text_at(entry, "description"))
                if text := ": ".join(filter(None, parts)):
                    yield " ".join(text.split())

    def notes_url(self) -> str:
        """A link that it gives for upgrades or changes, or else its source's releases."""
        links = []
        with suppress(YamlError):
            written = text_at(self.metadata, "annotations", "artifacthub.io/links")
            links = list_at(load(written.encode()))
        urls = [text_at(e, "url") for e in links if _NOTES.search(text_at(e, "name"))]
        listed = map(text_at, [*list_at(self.metadata, "sources"), self.metadata.get("home")])
        sources = sorted(listed, key=lambda url: "chart" not in url)  # before the application's
        urls += (f"{found[0]}/releases" for found in map(_PROJECT.match, sources) if found)
        return next(filter(_PLAIN_URL.fullmatch, urls), "")

    def file_of(self, template: str) -> str | None:
        """helm starts a template's name with the chart's, and calls a subchart by its alias."""
        path = template.partition("/")[2]
        if path in self.tree.files:
            return path
        ending = "/templates/" + path.rpartition("/templates/")[2]
        return next((each for each in self.tree.files if each.endswith(ending)), None)

    def missing_dependencies(self) -> list[Dependency]:
        """Those that are not in charts/ already, at the locked version if there is a lock."""
        files = ("Chart.lock", "requirements.lock", *_DEPENDENCY_LISTS)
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

    def by_alias(self) -> Tree:
        """The files, with each subchart in a folder named as its values are."""
        lists = (list_at(self._read(file), "dependencies") for file in _DEPENDENCY_LISTS)
        listed = next(filter(None, lists), [])
        files = {p: blob for p, blob in self.tree.files.items() if not p.startswith("charts/")}
        for folder in self.tree.entries("charts"):
            name = text_at(self._read(f"{folder}/Chart.yaml"), "name")
            aliases = [text_at(e, "alias") or name for e in listed if text_at(e, "name") == name]
            for inner, path in self.tree.paths_within(folder).items() if name else ():
                for alias in aliases[:_MOST_ALIASES] or [name]:
                    files[f"charts/{alias}/{inner}"] = self.tree.files[path]
        return Tree(files, self.tree.blobs)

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
        return _as_texts(self.tree.read(path)) if path in self.tree.files else {}


@memoized
def _as_texts(content: bytes) -> Json:
    """Scalars stay text: the version 1.10 is not a number."""
    with suppress(YamlError, yaml.YAMLError):
        if isinstance(load(content), dict):
            return dict(next(yaml.load_all(content, yaml.CBaseLoader)))
    return {}


def chart_in(
    tree: Tree, folder: str, origin: Callable[[str], str | None] = lambda _: None
) -> Chart:
    """The chart in a folder, without what its .helmignore leaves out."""
    paths = tree.paths_within(folder)
    ignore = paths.pop(".helmignore", None)
    lines = (line.strip() for line in (tree.text(ignore) if ignore else "").split("\n"))
    rules = [line for line in lines if line and not line.startswith("#")]
    rules.append("templates/.?*")  # helm's own
    kept = {inner: path for inner, path in paths.items() if not _is_ignored(inner, (*rules,))}
    return Chart(
        Tree({inner: tree.files[path] for inner, path in kept.items()}, tree.blobs),
        {inner: found for inner, path in kept.items() if (found := origin(path))},
    )


@memoized
def _is_ignored(path: str, rules: tuple[str, ...], is_folder: bool = False) -> bool:
    for rule in rules:
        pattern = rule.removeprefix("!").removesuffix("/")
        subject = path if "/" in pattern else posixpath.basename(path)
        applies = is_folder or not rule.endswith("/")
        # Unlike git's, a rule with ! leaves out everything that it does not match.
        if (applies and matches_path(pattern.removeprefix("/"), subject)) != rule.startswith("!"):
            return True
    return "/" in path and _is_ignored(posixpath.dirname(path), rules, is_folder=True)
