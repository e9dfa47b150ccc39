"""A GitRepository's artifact: its own files, its submodules, and what it includes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json, ObjectId, list_at, text_at
from ci_bot.core.text import code
from ci_bot.engine.artifacts.fetching import MixedArtifact, fault_of
from ci_bot.engine.cluster import Cluster
from ci_bot.engine.faults import NotChecked, SourceFailed
from ci_bot.engine.manifest import Fault, Manifest
from ci_bot.flux.artifact import Artifact, archive, clean, join
from ci_bot.flux.fetching.failures import FetchFailed
from ci_bot.flux.sources import GitRef


class _Part(NamedTuple):
    tree: Tree
    from_path: str
    to_path: str
    # None for a submodule, none of whose files is in this repository.
    artifact: Artifact | None = None


@dataclass
class Checkout:
    cluster: Cluster
    # Gives the artifact of another source.
    resolve: Callable[[ObjectId], Artifact | Fault]
    id: ObjectId
    spec: Json
    source: Manifest | None
    # The folders that another repository would fill, had it been fetched.
    gaps: dict[str, NotChecked] = field(default_factory=dict)

    def artifact(self, tree: Tree, *, is_own: bool) -> Artifact | Fault:
        """`is_own`: the files are those of the change under review."""
        sparse = tuple(map(text_at, list_at(self.spec, "sparseCheckout")))
        for index, folder in enumerate(sparse):
            if not tree.is_folder(clean(folder)):
                return SourceFailed(
                    self.source,
                    ("spec", "sparseCheckout", index),
                    f"`sparseCheckout` lists {code(folder)}, which does not exist.",
                    "Correct the entry or remove it.",
                )
        parts: list[_Part] = []
        for folder, part in (*self._submodules(tree), *self._includes()):
            if isinstance(part, NotChecked):
                message = f"It needs {code(folder)}, which another repository fills. {part.message}"
                self.gaps[folder] = replace(part, message=message)
            elif isinstance(part, Fault):
                return part
            else:
                parts.append(part)
        workshop, ignore = self.cluster.workshop, text_at(self.spec, "ignore")
        if is_own and not parts:
            return workshop.artifact(tree, ignore, sparse)
        key = ("checkout", tree, is_own, ignore, sparse, *parts)
        return workshop.once(key, partial(_assembled, tree, is_own, parts, ignore, sparse))

    def _submodules(self, tree: Tree) -> list[tuple[str, _Part | Fault]]:
        if not tree.submodules or self.spec.get("recurseSubmodules") is not True:
            return []
        from ci_bot.flux.fetching.git import submodule_urls

        outside = self.cluster.workshop.outside
        fetcher = outside.fetcher(tree.blobs)

        def fetch(path: str, url: str) -> _Part:
            return _Part(fetcher.git(url, GitRef(tree.submodules[path]), True).tree, "", path)

        urls = submodule_urls(tree, text_at(self.spec, "url"))
        started = {path: outside.start(partial(fetch, path, url)) for path, url in urls.items()}
        return [(path, self._submodule(path, each.result)) for path, each in started.items()]

    def _submodule(self, path: str, result: Callable[[], _Part]) -> _Part | Fault:
        try:
            return result()
        except FetchFailed as failure:
            at = self.source, ("spec", "recurseSubmodules")
            return fault_of(failure, f"The submodule {code(path)}", self.source, at)

    def _includes(self) -> list[tuple[str, _Part | Fault]]:
        parts: list[tuple[str, _Part | Fault]] = []
        for index, entry in enumerate(list_at(self.spec, "include")):
            name = text_at(entry, "repository", "name")
            start, end = clean(text_at(entry, "fromPath")), clean(text_at(entry, "toPath") or name)
            found = self.resolve(self.id._replace(name=name))
            if isinstance(found, Fault):
                parts.append((end, found))
            elif found.tree.is_folder(start) or start in found.tree.files:
                parts.append((end, _Part(found.tree, start, end, found)))
            else:
                message = (
                    f"`include` takes {code(start)} from {code(name)}, which does not have it."
                )
                at = ("spec", "include", index, "fromPath")
                parts.append((end, SourceFailed(self.source, at, message, "Correct the path.")))
        return parts


def _assembled(
    tree: Tree, is_own: bool, parts: list[_Part], ignore: str, sparse: tuple[str, ...]
) -> Artifact:
    files = dict(tree.files)
    added: dict[str, str | None] = {}
    for inner, start, end, artifact in parts:
        for path in [start] if start in inner.files else inner.files_under(start):
            target = join(end, path[len(start) :].lstrip("/"))
            files[target] = inner.files[path]
            added[target] = artifact.origin(path) if artifact else None
    filled = {part.to_path for part in parts}
    left = {path: commit for path, commit in tree.submodules.items() if path not in filled}
    whole = Tree(files, tree.blobs, tree.symlinks, left)
    # A file cannot stay where a folder is put.
    whole = replace(whole, files={p: blob for p, blob in files.items() if not whole.is_folder(p)})
    made = archive(whole, ignore=ignore, sparse_folders=sparse and (*sparse, *filled))
    drawn_from = tuple(each for part in parts if part.artifact for each in part.artifact.drawn_from)
    origins: dict[str, str] | None = None if is_own else {}
    return MixedArtifact(
        made.tree, whole, made.rules, origins, drawn_from, made.sparse_folders, added
    )
