"""Keeps the embedded Valkey at work on a full disk, so that statuses can still say what is wrong."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path

from redis import Redis, RedisError

log = logging.getLogger(__name__)

# With less room it stops writing. It needs more to start again, or it would switch to and fro.
_LEAST_FREE = 4 << 20
_ENOUGH_FREE = 32 << 20


def fit_to_the_disk(valkey: Redis, folder: Path) -> None:
    """Valkey exits if a write fails under `appendfsync always`, so it never starts with that."""
    with suppress(RedisError, OSError):  # it is being started again
        free, config = shutil.disk_usage(folder).free, valkey.config_get("append*")
        is_writing = config["appendonly"] == "yes"
        if is_writing and free < _LEAST_FREE:
            valkey.config_set("appendfsync", "everysec", "appendonly", "no")
            log.error(
                "The disk of %s is full. Jobs and overrides are kept only in memory until there "
                "is room. Make some, or put CI_BOT_CACHE_DIR on another disk.",
                folder,
            )
        elif is_writing and config["appendfsync"] != "always":
            valkey.config_set("appendfsync", "always")  # a webhook answered with 202 is on disk
        elif not is_writing and free > _ENOUGH_FREE + valkey.info("memory")["used_memory"]:
            valkey.config_set("appendonly", "yes")
            log.info("There is room in %s again, and Valkey writes to it", folder)
