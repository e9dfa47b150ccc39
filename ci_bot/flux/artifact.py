"""The files that a source hands to kustomize-controller."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ci_bot.core.git.tree import Tree
from ci_bot.core.memo import memoized
from ci_bot.flux.ignore import IgnoreRules


@dataclass(frozen=True, eq=False)
class Artifact:
    tree: Tree
    # The files before anything was left out, and the rules that did so.
    unfiltered: Tree
    rules: IgnoreRules
    # Each file's path in this repository. None: the same as in the artifact.
    origins: Mapping[str, str] | None = None
    # The repository's files and folders, besides `origins`, that decide what is in it.
    drawn_from: tuple[str, ...] = ()
    sparse_folders: tuple[str, ...] = field(default=())

    def origin(self, path: str) -> str | None:
        return path if self.origins is None else self.origins.get(path)


@memoized
def clean(path: str) -> str:
    """A path inside an artifact. As in Flux it cannot leave: `/x` and `../x` both mean `x`."""
    return posixpath.normpath("/" + path.lstrip("/")).lstrip("/")


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def archive(
    tree: Tree,
    *,
    ignore: str = "",
    sparse_folders: Sequence[str] = (),
    origins: Mapping[str, str] | None = None,
    rules: IgnoreRules | None = None,
    drawn_from: tuple[str, ...] = (),
) -> Artifact:
    kept = tuple(f"{clean(folder)}/" for folder in sparse_folders)
    files = {p: blob for p, blob in tree.files.items() if not kept or p.startswith(kept)}
    rules = rules or IgnoreRules.of(Tree(files, tree.blobs), ignore)
    files = {path: blob for path, blob in files.items() if not rules.excluding(path)}
    return Artifact(Tree(files, tree.blobs), tree, rules, origins, drawn_from, kept)


def archive_folder(tree: Tree, folder: str) -> Artifact:
    """An artifact that is made from one folder, such as an OCI artifact that CI pushes."""
    folder = clean(folder)
    origins = {path[len(folder) :].removeprefix("/"): path for path in tree.files_under(folder)}
    inner = Tree({path: tree.files[origin] for path, origin in origins.items()}, tree.blobs)
    return archive(inner, origins=origins, drawn_from=(folder,))
