"""Checks what the service needs of this machine, and of Valkey."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from redis import Redis, RedisError, ResponseError
from rq import Worker

from ci_bot.core.config.service import Settings
from ci_bot.core.errors import CiBotError
from ci_bot.core.folders import cache_folder, data_folder, private_folder
from ci_bot.core.git.command import Git
from ci_bot.core.text import count
from ci_bot.core.tools import confine
from ci_bot.core.tools.programs import ETCD, HELM, KUBE_APISERVER, KUSTOMIZE, VALKEY, Program
from ci_bot.core.tools.runner import run_confined
from ci_bot.forges.diagnosis import Diagnosis, judged
from ci_bot.service.store.connection import connect
from ci_bot.service.store.tasks import Tasks

_OLDEST_GIT = (2, 38)
_LEAST_FREE = 1 << 30


def programs(settings: Settings) -> Iterator[Diagnosis]:
    yield _git()
    servers = [ETCD, KUBE_APISERVER] * settings.apiserver + [VALKEY] * (not settings.redis_url)
    yield from map(_program, (KUSTOMIZE, HELM, *servers))
    yield judged(
        confine.landlock_version(),
        "Landlock",
        "kustomize and helm are confined.",
        "This kernel has none, so kustomize and helm run unconfined and forks are not rendered.",
        "Use Linux 5.13 or later with Landlock enabled, and let the container make its calls.",
        "warning",
    )


def folders() -> Iterator[Diagnosis]:
    yield _folder("cache", cache_folder(), "CI_BOT_CACHE_DIR")
    yield _folder("temporary files", Path(tempfile.gettempdir()), "TMPDIR")


def shared_store(settings: Settings) -> tuple[Redis | None, list[Diagnosis]]:
    """Also the connection, if there is one to be had."""
    if not settings.redis_url:
        socket = (settings.valkey_dir or data_folder() / "valkey").expanduser() / "valkey.sock"
        valkey = Redis.from_url(f"unix://{socket.absolute()}", socket_timeout=5)
        with suppress(RedisError):
            return valkey, list(_valkey(valkey))
        return None, [Diagnosis("ok", "Valkey", "None is named, so `ci-bot serve` runs its own.")]
    try:
        valkey = connect(settings, timeout=5)
        return valkey, list(_valkey(valkey))
    except (RedisError, CiBotError) as error:
        remedy = "Start it, or correct CI_BOT_REDIS_URL."
        return None, [Diagnosis("problem", "Valkey", f"It cannot be used: {error}", remedy)]


def _valkey(valkey: Redis) -> Iterator[Diagnosis]:
    valkey.set("ci-bot:doctor", 1, ex=1)
    yield Diagnosis("ok", "Valkey", "It answers, and takes writes.")
    with suppress(ResponseError):  # a managed one may not tell
        info = valkey.info()
        if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
            ill = "It evicts keys when it is full, and would lose jobs."
            yield Diagnosis("problem", "Valkey", ill, "Set `maxmemory-policy noeviction`.")
        if not info.get("aof_enabled"):
            ill = "A restart can lose queued jobs and overrides."
            yield Diagnosis("warning", "Valkey", ill, "Set `appendonly yes`.")
    workers = Worker.count(queue=Tasks(valkey).queues[0])
    well, remedy = (
        f"{count(workers, 'worker')} at work.",
        "Start `ci-bot worker` or `ci-bot serve`.",
    )
    yield judged(workers, "workers", well, "None is running.", remedy, "warning")


def _git() -> Diagnosis:
    remedy = "Install git 2.38 or later."
    try:
        said = Git(Path("/")).run("version")
    except CiBotError as error:
        return Diagnosis("problem", "git", str(error), remedy)
    version = tuple(map(int, re.findall(r"\d+", said)[:2]))
    return judged(version >= _OLDEST_GIT, "git", said, f"{said} is too old.", remedy)


def _program(program: Program) -> Diagnosis:
    remedy = f"Set {program.setting} to a working binary, or unset it to have one installed."
    try:
        path = program.path()
        if program in (KUSTOMIZE, HELM):
            with tempfile.TemporaryDirectory(prefix="ci-bot-doctor-") as folder:
                if not (outcome := run_confined(path, ["version"], Path(folder))).ok:
                    raise CiBotError(f"{path} does not run. {outcome.stderr[:200]}")
    except (CiBotError, OSError) as error:
        return Diagnosis("problem", program.name, str(error), remedy)
    return Diagnosis("ok", program.name, str(path))


def _folder(subject: str, folder: Path, setting: str) -> Diagnosis:
    remedy = f"Make room, or point {setting} at a folder that this user can write to."
    try:
        tempfile.TemporaryFile(dir=private_folder(folder)).close()
        free = shutil.disk_usage(folder).free
    except (CiBotError, OSError):
        return Diagnosis("problem", subject, f"{folder} cannot be written to.", remedy)
    said = f"{folder} has {free / _LEAST_FREE:.1f} GiB free."
    return judged(free >= _LEAST_FREE, subject, said, said, remedy, "warning")
