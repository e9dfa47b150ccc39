"""Where ci-bot keeps files on this machine. Temporary folders go even if it is killed."""

import atexit
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from errno import ENAMETOOLONG
from pathlib import Path

from ci_bot.core.errors import CiBotError, OverLimit
from ci_bot.core.text import code

# `read` returns when the pipe closes, which the kernel does however we end.
_JANITOR = ("/bin/sh", "-c", 'read -r _; rm -rf -- "$0"')

_lock = threading.Lock()
_roots: dict[int, tuple[str, "subprocess.Popen[bytes]"]] = {}
_MOST_FOLDERS = 200


def cache_folder() -> Path:
    """Holds only what can be rebuilt."""
    return _folder("CI_BOT_CACHE_DIR", "XDG_CACHE_HOME", ".cache")


def data_folder() -> Path:
    """Holds the installed programs, and the embedded Valkey's data."""
    return _folder("CI_BOT_DATA_DIR", "XDG_DATA_HOME", ".local/share")


def private_folder(path: Path) -> Path:
    """Create a folder that only its owner can enter: builds hold Secrets in clear."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise CiBotError(
            f"Cannot create the folder {path}: {error.strerror}. "
            "Point CI_BOT_CACHE_DIR and CI_BOT_DATA_DIR at folders that this user can write to."
        ) from error
    return path


def _folder(setting: str, standard: str, fallback: str) -> Path:
    if chosen := os.environ.get(setting):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get(standard) or Path.home() / fallback) / "ci-bot"


@contextmanager
def scratch_folder(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=f"{name}-", dir=_root()) as folder:
        yield Path(folder).resolve()


def _root() -> str:
    """One for each process, so also for each forked job."""
    with _lock:
        if os.getpid() not in _roots:
            root = tempfile.mkdtemp(prefix="ci-bot-")
            janitor = subprocess.Popen(
                [*_JANITOR, root],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.environ.get("PATH", os.defpath)},
                start_new_session=True,
            )
            _roots[os.getpid()] = root, janitor
        root = _roots[os.getpid()][0]
    # A cleaner of old temporary files may have taken it from a process that runs for weeks.
    os.makedirs(root, mode=0o700, exist_ok=True)
    return root


@atexit.register
def _clean_up() -> None:
    if own := _roots.pop(os.getpid(), None):
        root, janitor = own
        shutil.rmtree(root, ignore_errors=True)
        janitor.kill()
        janitor.communicate()


@contextmanager
def staged(tool: str, files: Mapping[str, bytes], folders: Iterable[str] = ()) -> Iterator[Path]:
    """Holds only regular files, so no link leads out of it."""
    for path in files:
        if path.count("/") > _MOST_FOLDERS:
            raise OverLimit(f"{code(path)} lies over {_MOST_FOLDERS} folders deep. Move it up.")
    with scratch_folder(tool) as stage:
        try:
            for folder in {*folders, *map(os.path.dirname, files)}:
                (stage / folder).mkdir(parents=True, exist_ok=True)
            for path, content in files.items():
                (stage / path).write_bytes(content)
        except OSError as error:
            if error.errno != ENAMETOOLONG:
                raise
            path = os.path.relpath(error.filename, stage)
            raise OverLimit(f"The name {code(path)} is too long for a file. Shorten it.") from None
        yield stage
