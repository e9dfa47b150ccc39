"""The lines that a forge shows for a merge request, which are the ones that take comments."""

import re
from functools import cached_property
from typing import NamedTuple

from ci_bot.core.findings import Location
from ci_bot.core.git.repository import Repository
from ci_bot.core.git.tree import SUBMODULE, same_line

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_PLAIN = ("--no-ext-diff", "--no-textconv", "--no-color")


class DiffLine(NamedTuple):
    path: str
    old_path: str
    new: int | None  # None if it was removed
    old: int | None  # None if it was added

    @property
    def changed(self) -> bool:
        return self.new is None or self.old is None


class _File(NamedTuple):
    path: str
    old_path: str
    blob: str
    old_blob: str


class Hunks:
    """The diff from the merge base to the head, with three lines of context."""

    def __init__(self, repository: Repository, base: str, head: str) -> None:
        self._repository = repository
        self._base = base
        self._head = head
        self._lines: dict[_File, list[DiffLine]] = {}

    def find(self, location: Location) -> DiffLine | None:
        if location.side == "head":
            lines = self._lines_of([f for f in self._files if f.path == location.file])
            return next((line for line in lines if line.new == location.line), None)
        # The target branch may have moved on since the merge base.
        trees = self._repository.tree(self._base), self._repository.tree(self._merge_base)
        number = same_line(*trees, location.file, location.line)
        lines = self._lines_of([f for f in self._files if f.old_path == location.file])
        return next((line for line in lines if number and line.old == number), None)

    def text(self, path: str, first: int, last: int) -> list[str]:
        """Lines of the head."""
        return self._repository.tree(self._head).text(path).split("\n")[first - 1 : last]

    @cached_property
    def _merge_base(self) -> str:
        return self._repository.git.run("merge-base", self._base, self._head)

    @cached_property
    def _files(self) -> list[_File]:
        listed = self._repository.git.run(
            "diff-tree", "-r", "-z", "--find-renames", self._merge_base, self._head
        )
        fields, files = iter(listed.split("\0")[:-1]), []
        for entry in fields:
            old_mode, mode, old_blob, blob, status = entry.lstrip(":").split(" ")
            old_path = next(fields)
            path = next(fields) if status.startswith("R") else old_path
            if SUBMODULE not in (old_mode, mode):
                files.append(_File(path, old_path, blob, old_blob))
        return files

    def _lines_of(self, files: list[_File]) -> list[DiffLine]:
        for file in files:
            if file not in self._lines:
                self._lines[file] = self._read(file)
        return [line for file in files for line in self._lines[file]]

    def _read(self, file: _File) -> list[DiffLine]:
        paths = file.path, file.old_path
        if not file.old_blob.strip("0"):
            return [DiffLine(*paths, number, None) for number in self._numbers(file.blob)]
        if not file.blob.strip("0"):
            return [DiffLine(*paths, None, number) for number in self._numbers(file.old_blob)]
        shape = ("--unified=3", "--inter-hunk-context=0", "--diff-algorithm=myers")
        patch = self._repository.git.run("diff", *_PLAIN, *shape, file.old_blob, file.blob)
        lines, old, new, started = [], 0, 0, False
        for text in patch.split("\n"):
            if hunk := _HUNK.match(text):
                old, new, started = int(hunk[1]), int(hunk[2]), True
            elif started and not text.startswith("\\"):
                in_new, in_old = not text.startswith("-"), not text.startswith("+")
                lines.append(DiffLine(*paths, new if in_new else None, old if in_old else None))
                new += 1 if in_new else 0
                old += 1 if in_old else 0
        return lines

    def _numbers(self, blob: str) -> range:
        content = self._repository.blobs.read(blob)
        return range(1, content.removesuffix(b"\n").count(b"\n") + 2 if content else 1)
