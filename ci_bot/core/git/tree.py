"""A read-only set of files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from functools import cached_property

from ci_bot.core.git.blobs import Blobs
from ci_bot.core.line_matching import LineMatcher
from ci_bot.core.memo import memoized
from ci_bot.core.structs import entity

# Modes of an entry in a git tree.
SYMLINK, SUBMODULE = "120000", "160000"


@entity
class Tree:
    """Paths are relative, with forward slashes. The root folder is the empty string."""

    files: Mapping[str, str]  # regular files: path to blob id
    blobs: Blobs
    symlinks: frozenset[str] = frozenset()
    submodules: Mapping[str, str] = field(default_factory=dict)  # path to commit id

    @classmethod
    def of(cls, contents: Mapping[str, str | bytes], blobs: Blobs | None = None) -> "Tree":
        return cls({}, blobs or Blobs()).with_files(contents)

    def with_files(self, contents: Mapping[str, str | bytes]) -> "Tree":
        written = {
            path: self.blobs.add(content.encode() if isinstance(content, str) else content)
            for path, content in contents.items()
        }
        return Tree({**self.files, **written}, self.blobs, self.symlinks, self.submodules)

    def read(self, path: str) -> bytes:
        return self.blobs.read(self.files[path])

    def text(self, path: str) -> str:
        return decode(self.read(path))

    def lines(self, path: str) -> list[str]:
        """Shared: do not change them."""
        return _lines(self.read(path))

    def is_folder(self, path: str) -> bool:
        return path in self._folders

    def entries(self, folder: str) -> list[str]:
        """The paths directly in a folder, in name order."""
        return sorted(self._folders.get(folder, ()))

    def files_under(self, folder: str) -> Iterator[str]:
        return self.walk(folder, lambda _: True)

    def paths_within(self, folder: str) -> dict[str, str]:
        """Each file's path, by its path from the folder."""
        return {path[len(folder) :].removeprefix("/"): path for path in self.files_under(folder)}

    def walk(self, folder: str, enters: Callable[[str], bool]) -> Iterator[str]:
        """The files, and the folders that are not entered, in name order."""
        waiting = self.entries(folder)[::-1]
        while waiting:
            if (path := waiting.pop()) in self.files or not enters(path):
                yield path
            else:
                waiting += self.entries(path)[::-1]

    def containing(self, word: str, paths: Iterable[str]) -> Iterator[str]:
        """Those of the files that have a word in them: the one cheap test before parsing."""
        blobs = {path: self.files[path] for path in paths}
        found = self.blobs.holding(word.encode(errors="surrogateescape"), blobs.values())
        return (path for path, blob in blobs.items() if found[blob])

    def ending_in(self, *endings: str) -> list[str]:
        return [path for path in self.files if path.endswith(endings)]

    def changed_paths(self, other: "Tree") -> set[str]:
        return {path for path, _ in self.files.items() ^ other.files.items()}

    @cached_property
    def _folders(self) -> dict[str, list[str]]:
        folders: dict[str, list[str]] = {"": []}
        for path in self.files:
            while (parent := path.rpartition("/")[0]) not in folders:
                folders[parent] = [path]
                path = parent
            folders[parent].append(path)
        return folders


def decode(content: bytes) -> str:
    """Text as YAML parsers see it: UTF-8 unless a byte order mark says otherwise."""
    encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return content.decode(encoding, errors="replace")


@memoized
def _lines(content: bytes) -> list[str]:
    return decode(content).split("\n")


def same_line(source: Tree, target: Tree, path: str, line: int) -> int | None:
    """The number that a line of `source` has in `target`, if it is there."""
    if path not in source.files or path not in target.files:
        return None
    if source.files[path] == target.files[path]:
        return line
    return _line_numbers(source.read(path), target.read(path)).get(line)


@memoized
def _line_numbers(source: bytes, target: bytes) -> dict[int, int]:
    matcher = LineMatcher(_lines(source), _lines(target), autojunk=True)
    blocks = matcher.get_matching_blocks()
    return {a + step: b + step for a, b, size in blocks for step in range(1, size + 1)}
