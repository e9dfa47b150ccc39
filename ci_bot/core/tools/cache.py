"""Results on disk, by the digest of all that made them."""

import contextlib
import hashlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from ci_bot.core.errors import CiBotError
from ci_bot.core.folders import cache_folder, private_folder

LIMIT_SETTING = "CI_BOT_CACHE_MEGABYTES"

_CHECKSUM_SIZE = hashlib.sha256().digest_size
# This process's look-ups, by cache and by whether they found an entry.
lookups: Counter[tuple[str, bool]] = Counter()
# Called when an entry has been stored: a point at which work can stop and lose nothing.
after_storing: list[Callable[[], None]] = []
_DEFAULT_MEGABYTES = 2048
_DRAFT = ".draft"
_ABANDONED_SECONDS = 3600
# Grows by a byte for each block that any process writes, so its size says when to trim.
_TALLY = "written"
_BLOCK = 4096
_SLACK = 0.1


class Cache:
    """Safe for many processes. A damaged entry reads as absent; a full disk only costs time."""

    def __init__(self, name: str) -> None:
        self._root = private_folder(private_folder(cache_folder()) / "entries")
        if self._root.stat().st_uid != os.geteuid():
            raise CiBotError(
                f"{self._root} belongs to another user. Set CI_BOT_CACHE_DIR to a folder of "
                "your own."
            )
        self._folder = private_folder(self._root / name)
        self._limit = _limit()

    def get(self, key: str) -> bytes | None:
        value = self._read(key)
        lookups[self._folder.name, value is not None] += 1
        return value

    def _read(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            with open(path, "rb") as file:
                stored = file.read()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        checksum, value = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
        return value if hashlib.sha256(value).digest() == checksum else None

    def put(self, key: str, value: bytes) -> None:
        with contextlib.suppress(OSError):
            descriptor, draft = tempfile.mkstemp(dir=self._folder, suffix=_DRAFT)
            try:
                with open(descriptor, "wb") as file:
                    file.write(hashlib.sha256(value).digest() + value)
                os.replace(draft, self._path(key))
            finally:
                Path(draft).unlink(missing_ok=True)
            self._count(len(value))
        for listener in after_storing:
            listener()

    def is_empty(self) -> bool:
        with os.scandir(self._folder) as entries:
            return not any(entries)

    def _path(self, key: str) -> str:
        return f"{self._folder}/{hashlib.sha256(key.encode()).hexdigest()}"

    def _count(self, size: int) -> None:
        with (self._root / _TALLY).open("ab", buffering=0) as tally:
            tally.write(bytes(size // _BLOCK + 1))
            if tally.tell() * _BLOCK > self._limit * _SLACK:
                tally.truncate(0)
                self._trim()

    def _trim(self) -> None:
        """Drop what was used longest ago, leaving room for all that comes before the next trim."""
        room = self._limit * (1 - _SLACK)
        for used, size, path in sorted(self._entries(), reverse=True):
            room -= size + _BLOCK
            is_draft = path.endswith(_DRAFT)
            if (time.time() - used > _ABANDONED_SECONDS) if is_draft else room < 0:
                Path(path).unlink(missing_ok=True)

    def _entries(self) -> Iterator[tuple[float, int, str]]:
        for path in self._root.glob("*/*"):
            with contextlib.suppress(OSError):
                status = path.stat()
                yield status.st_mtime, status.st_size, str(path)


def _limit() -> int:
    written = os.environ.get(LIMIT_SETTING) or str(_DEFAULT_MEGABYTES)
    if not written.isdecimal() or not int(written):
        raise CiBotError(f"{LIMIT_SETTING} is {written!r}. It must be a whole number above 0.")
    return int(written) << 20
