"""Where ci-bot keeps files on this machine."""

import os
from pathlib import Path

from ci_bot.core.errors import CiBotError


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
