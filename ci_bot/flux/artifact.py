"""The files that a source hands to kustomize-controller, and those that it leaves out."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import matches
from ci_bot.core.memo import memoized
from ci_bot.core.structs import entity, struct

IGNORE_FILE = ".sourceignore"

_VERSION_CONTROL = frozenset({".git", ".gitignore", ".gitmodules", ".gitattributes"})
_DEFAULT_ENDINGS = (".jpg", ".jpeg", ".gif", ".png", ".wmv", ".flv", ".tar.gz", ".zip")
_DEFAULT_FOLDERS = frozenset({".github", ".circleci"})
_DEFAULT_NAMES = frozenset(
    {
        ".travis.yml",
        ".gitlab-ci.yml",
        "appveyor.yml",
        ".drone.yml",
        "cloudbuild.yaml",
        "codeship-services.yml",
        "codeship-steps.yml",
        ".goreleaser.yml",
        ".sops.yaml",
        ".flux.yaml",
    }
)


@struct
class IgnorePattern:
    text: str
    folder: str = ""
    # None for a default, and for a line of the source's spec.ignore.
    location: Location | None = None
    default: bool = False

    def covers(self, path: str) -> bool:
        if self.folder and not path.startswith(f"{self.folder}/"):
            return False
        names = path[len(self.folder) :].removeprefix("/").split("/")
        pattern = self.text.removeprefix("!")
        pattern = pattern if pattern.endswith("\\ ") else pattern.rstrip(" ")
        folders_only = pattern.endswith("/")
        pattern = pattern.removesuffix("/")
        if "/" not in pattern:
            candidates = names[:-1] if folders_only else names
            return any(matches(pattern, name) for name in candidates)
        left = _left_after(pattern.split("/"), names)
        return left is not None and (left > 0 or not folders_only)


class IgnoreRules:
    def __init__(self, patterns: list[IgnorePattern]) -> None:
        self._latest_first = patterns[::-1]

    @classmethod
    def of(cls, tree: Tree, spec_ignore: str = "") -> "IgnoreRules":
        files = [path for path in tree.files if path.rpartition("/")[2] == IGNORE_FILE]
        patterns = [
            IgnorePattern(text, file.rpartition("/")[0], Location(file, line))
            for file in sorted(files, key=lambda path: path.split("/")[:-1])
            for line, text in _lines(tree.read(file).decode(errors="replace"))
        ]
        return cls(patterns + [IgnorePattern(text) for _, text in _lines(spec_ignore)])

    def excluding(self, path: str) -> IgnorePattern | None:
        """The pattern that keeps a file out. Unlike git, Flux tests each path alone."""
        for pattern in self._latest_first:
            if pattern.covers(path):
                return None if pattern.text.startswith("!") else pattern
        if "/." in path or path[0] == ".":
            for name in _VERSION_CONTROL.intersection(path.split("/")):
                return IgnorePattern(name, default=True)
        # One pattern of the user's switches the other defaults off.
        return None if self._latest_first else _default_for(path)


@memoized
def _default_for(path: str) -> IgnorePattern | None:
    names = path.split("/")
    for index, name in enumerate(names, start=1):
        if ending := next(filter(name.endswith, _DEFAULT_ENDINGS), None):
            return IgnorePattern(f"*{ending}", default=True)
        if name in _DEFAULT_NAMES or (name in _DEFAULT_FOLDERS and index < len(names)):
            return IgnorePattern(name, default=True)
    return None


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip() and not line.startswith("#"):
            yield number, line.removesuffix("\r")


def _left_after(parts: list[str], names: list[str]) -> int | None:
    """How many names remain once an anchored pattern has matched the first ones."""
    position, skipping = 0, False
    for part in parts:
        if part in ("", "**"):
            skipping = part == "**"
            continue
        if "**" in part:
            return None
        candidates = range(position, len(names) if skipping else min(position + 1, len(names)))
        found = next((n for n in candidates if matches(part, names[n])), None)
        if found is None:
            return None
        position, skipping = found + 1, False
    return len(names) - position if position else None


@entity
class Artifact:
    tree: Tree
    # The files before anything was left out, and the rules that did so.
    unfiltered: Tree
    rules: IgnoreRules
    # Each file's path in this repository. None: the same as in the artifact.
    origins: Mapping[str, str] | None = None
    # The repository's files and folders, besides `origins`, that decide what is in it.
    drawn_from: tuple[str, ...] = ()
    sparse_folders: tuple[str, ...] = ()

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
    # go-git compares text, not names: `apps` also takes `apps-old/` and `apps.yaml`.
    kept = tuple(folder.removeprefix("./") for folder in sparse_folders)
    files = {p: blob for p, blob in tree.files.items() if not kept or p.startswith(kept)}
    rules = rules or IgnoreRules.of(Tree(files, tree.blobs), ignore)
    files = {path: blob for path, blob in files.items() if not rules.excluding(path)}
    return Artifact(Tree(files, tree.blobs), tree, rules, origins, drawn_from, kept)


def archive_folder(tree: Tree, folder: str) -> Artifact:
    """An artifact that is made from one folder, such as an OCI artifact that CI pushes."""
    folder = clean(folder)
    origins = tree.paths_within(folder)
    inner = Tree({path: tree.files[origin] for path, origin in origins.items()}, tree.blobs)
    return archive(inner, origins=origins, drawn_from=(folder,))
