"""The whole service on one machine, with a Valkey on a private socket unless one is named."""

import fcntl
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from pydantic import SecretStr
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from ci_bot.core.config.service import Settings
from ci_bot.core.errors import CiBotError
from ci_bot.core.folders import data_folder, private_folder
from ci_bot.core.tools.programs import KUSTOMIZE, VALKEY
from ci_bot.kube.apiserver.server import ApiServer
from ci_bot.service import receiver
from workers import context
from workers.persistence import fit_to_the_disk
from workers.supervisor import Process, accepts, running
from workers.worker import work

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 60
_LONGEST_SOCKET_PATH = 100


def serve(settings: Settings, config: Path | None) -> None:
    """Until it is interrupted. A job that the end cuts short runs again at the next start."""
    receiver.listen(settings).close()
    KUSTOMIZE.path()
    with ExitStack() as stack:
        chores: list[Callable[[], None]] = []
        if not settings.redis_url:
            folder = (settings.valkey_dir or data_folder() / "valkey").expanduser()
            server, url = stack.enter_context(embedded(folder))
            settings = settings.model_copy(update={"redis_url": SecretStr(url)})
            valkey = stack.enter_context(_connection(url))
            chores += [server.revive, partial(fit_to_the_disk, valkey, folder)]
        # The parts are forks, so they share all that is loaded here, and one API server.
        context.preload(settings)
        apiserver = stack.enter_context(ApiServer())
        web = Process("ci-bot web", partial(receiver.serve, settings))
        job_taker = partial(work, settings, config, apiserver)
        own = [web, *(Process("ci-bot worker", job_taker) for _ in range(settings.workers))]
        if settings.apiserver:
            apiserver.supervise()
        stack.enter_context(running(own, _DRAIN_SECONDS))
        stack.callback(log.info, "Stopping once running jobs have finished")
        web.wait_until(lambda: accepts(settings.host, settings.port))
        while True:
            time.sleep(0.5)
            for chore in (*chores, *(process.revive for process in own)):
                chore()


@contextmanager
def embedded(folder: Path) -> Iterator[tuple[Process, str]]:
    """Yields the running server and its URL."""
    folder = private_folder(folder.expanduser().absolute())
    with _exclusive(folder), _socket_in(folder) as socket:
        options = {
            "port": "0",
            "unixsocket": str(socket),
            "unixsocketperm": "700",
            "dir": str(folder),
            "appendonly": "yes",
            "appendfsync": "everysec",  # until `fit_to_the_disk` has seen that there is room
            "save": "",
            "logfile": str(folder / "valkey.log"),
            "loglevel": "warning",
        }
        arguments = [word for name, value in options.items() for word in (f"--{name}", value)]
        server, url = Process("Valkey", [str(VALKEY.path()), *arguments]), f"unix://{socket}"
        with running([server], grace=30):
            try:
                server.wait_until(lambda: _answers(url))
            except CiBotError:
                is_full = not shutil.disk_usage(folder).free
                why = f"The disk of {folder} is full" if is_full else f"See {options['logfile']}"
                raise CiBotError(f"Valkey did not start. {why}.") from None
            with _connection(url) as valkey:
                fit_to_the_disk(valkey, folder)
            yield server, url


def _connection(url: str) -> Redis:
    return Redis.from_url(url, socket_timeout=5, retry=Retry(NoBackoff(), 1))


def _answers(url: str) -> bool:
    try:
        with _connection(url) as valkey:
            return bool(valkey.ping())
    except RedisError:
        return False


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CiBotError(
                f"Another `ci-bot serve` is using {folder}. Stop it, or give this one a folder of "
                "its own in CI_BOT_VALKEY_DIR."
            ) from None
        # Or a worker that finishes its job after we were killed would keep the next one out.
        os.register_at_fork(after_in_child=lock.close)
        yield


@contextmanager
def _socket_in(folder: Path) -> Iterator[Path]:
    socket = folder / "valkey.sock"
    if len(bytes(socket)) <= _LONGEST_SOCKET_PATH and socket.as_uri() == f"file://{socket}":
        yield socket
    else:
        with tempfile.TemporaryDirectory(prefix="ci-bot-valkey-") as short:
            yield Path(short, socket.name)
