"""What a repository's files say about Flux Kustomizations, before any cluster is known."""

import posixpath
import re
from collections.abc import Collection, Iterator
from functools import cache, cached_property

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import matches
from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json, ObjectId
from ci_bot.core.yaml.parser import parse
from ci_bot.engine.builds.context import BuildContext
from ci_bot.flux.artifact import clean, join
from ci_bot.flux.kustomize.plan import Plan

VARIABLE = re.compile(r"\$\{(\w*)[^}]*\}")
# CI can make these sources from one folder. A GitRepository always has the whole repository.
PACKAGED_KINDS = ("OCIRepository", "Bucket")

_FLUX_KUSTOMIZATION = b"kustomize.toolkit.fluxcd.io/v1"
_PATH = re.compile(rb"""path["']?: +["']?((?:\$\{[^}\n]*\}|[^\n\r"',#}])+)""")
_SHARED = re.compile(r"(^|[\W_])(base|common|shared|template)s?$")
_SAMPLES = re.compile(r"\..*|_?(docs?|examples?|samples?|templates?|archived?|tests?|testdata)")


class Survey:
    def __init__(self, tree: Tree, context: BuildContext) -> None:
        self.context = context
        self._artifact = context.artifact(tree)
        self.tree = self._artifact.tree
        self.plan = cache(self._planned)

    def _planned(self, folder: str) -> Plan:
        plan = self.context.plan(self._artifact, {"path": folder})
        assert plan
        return plan

    @cached_property
    def yaml(self) -> dict[str, bytes]:
        files = {p: blob for p, blob in self.tree.files.items() if p.endswith((".yaml", ".yml"))}
        self.tree.blobs.load(files.values())
        return {path: self.tree.blobs.read(blob) for path, blob in files.items()}

    @cached_property
    def paths_by_file(self) -> dict[str, set[str]]:
        """The paths that each file's Kustomizations may have."""
        return {
            file: _paths_in(content)
            for file, content in self.yaml.items()
            if _FLUX_KUSTOMIZATION in content and b"\nkind: CustomResourceDefinition" not in content
        }

    @cached_property
    def applied_folders(self) -> set[str]:
        """Those that some Kustomization names. `./` is nearly always another source's top."""
        paths = {path for paths in self.paths_by_file.values() for path in paths if path}
        return {folder for path in paths for folder in self.folders_like(path)}

    def objects(self, file: str) -> Iterator[tuple[Json, Location]]:
        """Each with the line of its path."""
        for node in parse(self.yaml[file]).documents:
            if isinstance(data := node.value(), dict):
                holders = ("spec",), ("spec", "sync"), ("spec", "values", "instance", "sync")
                lines = (node.line_of(*at, "path") for at in (*holders, ("instance", "sync")))
                yield data, Location(file, max(lines))

    def defines(self, source: ObjectId, among: Collection[str] | None = None) -> bool:
        """Whether one of these files, or any, has a source of this kind and name."""
        words = f"kind: {source.kind}".encode(), source.name.encode(errors="replace"), b"url:"
        names = self.yaml.keys() if among is None else self.yaml.keys() & among
        files = (file for file in names if all(word in self.yaml[file] for word in words))
        found = (ObjectId.of(data) for file in files for data, _ in self.objects(file))
        return any((each.kind, each.name) == (source.kind, source.name) for each in found)

    def folders_like(self, path: str) -> list[str]:
        """The folders that a path stands for, with any text for each variable."""
        if "${" not in path:
            return [path] if self.tree.is_folder(path) else []
        folders = [""]
        for part in VARIABLE.sub("*", path).split("/"):
            entries = (entry for folder in folders for entry in self.tree.entries(folder))
            folders = [entry for entry in entries if matches(part, posixpath.basename(entry))]
        return [folder for folder in folders if self.tree.is_folder(folder)]

    def top_for(self, path: str, kind: str, file: str) -> str:
        """The folder that a source is made from, given a path in it and the file that says so."""
        if kind not in PACKAGED_KINDS or self.folders_like(path):
            return ""
        for top in folders_above(file):
            if self.folders_like(join(top, path)):
                return top
        elsewhere = {p.partition(f"/{path}/")[0] for p in self.yaml if f"/{path}/" in p}
        tops = [top for top in elsewhere if not is_a_sample(top)]
        return tops[0] if len(tops) == 1 else ""


def folders_above(path: str) -> list[str]:
    """From the repository's top down."""
    names = path.split("/")
    return ["/".join(names[:depth]) for depth in range(len(names))]


def is_below_clusters(folder: str) -> bool:
    return "clusters" in folder.split("/")[:-1]


def is_shared(folder: str) -> bool:
    """By the last word of its name: `cluster-base`, but not `database`."""
    return bool(_SHARED.search(folder))


def is_a_sample(folder: str) -> bool:
    """Below `clusters/`, a name such as `test` is a cluster's."""
    above = f"/{folder}".partition("/clusters/")[0]
    return any(map(_SAMPLES.fullmatch, above.split("/")))


def cluster_folders(tree: Tree) -> list[str]:
    """Each `clusters/NAME`."""
    folders = {posixpath.dirname(path) for path in tree.files}
    parts = (each.split("/") for each in folders if is_below_clusters(each))
    return sorted({"/".join(names[: names.index("clusters") + 2]) for names in parts})


@memoized
def _paths_in(content: bytes) -> set[str]:
    return {clean(path.decode(errors="replace").strip()) for path in _PATH.findall(content)}
