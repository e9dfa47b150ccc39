"""File contents by id, verified against it: git itself streams whatever is on the disk."""

import hashlib
import subprocess
import threading
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO

from ci_bot.core.errors import OverLimit, Transient
from ci_bot.core.git.command import Git, GitError
from ci_bot.core.text import code
from ci_bot.core.tools.runner import cores

LARGEST_FILE = 64 << 20
# Stands in for a larger file, which is never loaded. No search matches it, and no parser takes it.
_OVERSIZE = b"\0ci-bot: oversize\0"
# As many ids as fit in a pipe, so that asking never waits for the answers to be read.
_BATCH = 60
_WORTH_A_READER = 300
_MOST_READERS = 4
_SHA1_DIGITS = 40


class DamagedObject(GitError, Transient):
    """An object is missing, or is not what its id says. A fresh copy of the repository cures it."""


def refuse_oversize(files: Mapping[str, bytes]) -> None:
    """For files that a tool is about to read."""
    for path, content in files.items():
        if content == _OVERSIZE or len(content) > LARGEST_FILE:
            raise OverLimit(
                f"{code(path)} is larger than {LARGEST_FILE >> 20} MiB, the limit for a file that "
                "is rendered. Split it, or leave it out."
            )


class Blobs:
    """Reads blobs from a repository, and holds those that were made in memory."""

    def __init__(self, git: Git | None = None) -> None:
        self._git = git
        self._contents: dict[str, bytes] = {}
        self._readers = [_CatFile(git, self._contents) for _ in range(_MOST_READERS)]
        self._lock = threading.Lock()
        self._searched: dict[bytes, dict[str, bool]] = {}

    def add(self, content: bytes) -> str:
        header = b"blob %d\0" % len(content)
        blob = hashlib.sha256(header + content).hexdigest()
        self._contents[blob] = content
        return blob

    def read(self, blob: str) -> bytes:
        if blob not in self._contents:
            self.load([blob])
        return self._contents[blob]

    def holding(self, word: bytes, blobs: Collection[str]) -> Mapping[str, bool]:
        """Whether each has the word in it. Sides, clusters and releases share most blobs."""
        known = self._searched.setdefault(word, {})
        if unknown := [blob for blob in blobs if blob not in known]:
            self.load(unknown)
            known.update({blob: word in self._contents[blob] for blob in unknown})
        return known

    def load(self, blobs: Iterable[str]) -> None:
        """Read many at once, which is far cheaper than one by one."""
        with self._lock:
            wanted = [blob for blob in dict.fromkeys(blobs) if blob not in self._contents]
            if len(wanted) < 2 * _WORTH_A_READER:
                self._readers[0].load(wanted)
                return
            count = min(cores(), _MOST_READERS, len(wanted) // _WORTH_A_READER)
            shares = [wanted[start::count] for start in range(count)]
            with ThreadPoolExecutor(count) as pool:
                list(pool.map(_CatFile.load, self._readers, shares))

    def verify_trees(self, *commits: str) -> None:
        """A tree that holds other entries than its id says would hide files from a listing."""
        assert self._git
        only_trees = ("--objects", "--no-object-names", "--filter=blob:none", "--no-walk")
        self.load(self._git.run("rev-list", *only_trees, *commits, "--").split())

    def close(self) -> None:
        for reader in self._readers:
            reader.close()


class _CatFile:
    """One `git cat-file`, started on first need."""

    def __init__(self, git: Git | None, contents: dict[str, bytes]) -> None:
        self._git = git
        self._contents = contents
        self._process: subprocess.Popen[bytes] | None = None

    def load(self, blobs: list[str]) -> None:
        for start in range(0, len(blobs), _BATCH):
            self._load_batch(blobs[start : start + _BATCH])

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _load_batch(self, blobs: list[str]) -> None:
        requests, answers = self._pipes()
        with suppress(BrokenPipeError):  # it has died, so no answer will come
            requests.write("".join(f"{blob}\n" for blob in blobs).encode())
            requests.flush()
        for done, blob in enumerate(blobs, start=1):
            header = answers.readline().split()
            if len(header) != 3:
                self.close()
                raise DamagedObject(
                    f"The repository lacks the object {blob}. Fetch or clone it again."
                )
            if int(header[2]) > LARGEST_FILE:
                self._contents[blob] = _OVERSIZE
                self.close()
                self._load_batch(blobs[done:])
                return
            content = answers.read(int(header[2]))
            if not _has_id(blob, header[1], content):
                self.close()
                raise DamagedObject(f"The repository's object {blob} is damaged. Clone it again.")
            self._contents[blob] = content
            answers.read(1)

    def _pipes(self) -> tuple[IO[bytes], IO[bytes]]:
        if self._git is None:
            raise GitError("These files belong to no repository.")
        self._process = self._process or self._git.start(
            "--no-replace-objects", "cat-file", "--batch"
        )
        assert self._process.stdin
        assert self._process.stdout
        return self._process.stdin, self._process.stdout


def _has_id(name: str, kind: bytes, content: bytes) -> bool:
    algorithm = "sha1" if len(name) == _SHA1_DIGITS else "sha256"
    digest = hashlib.new(algorithm, b"%s %d\0" % (kind, len(content)), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest() == name
