"""The Valkey that `ci-bot serve` brings: on a private socket, and written to disk."""

import fcntl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from redis import Redis, RedisError

from ci_bot.core.errors import CiBotError
from ci_bot.core.folders import private_folder
from ci_bot.core.tools.programs import VALKEY
from workers.supervisor import Part, running

_LONGEST_SOCKET_PATH = 100


@contextmanager
def embedded(folder: Path) -> Iterator[tuple[Part, str]]:
    """Yields the running server and its URL."""
    folder = private_folder(folder.expanduser().absolute())
    with _exclusive(folder), _socket_in(folder) as socket:
        options = {
            "port": "0",
            "unixsocket": str(socket),
            "unixsocketperm": "700",
            "dir": str(folder),
            "appendonly": "yes",
            "appendfsync": "always",  # a webhook that was answered 202 is on disk
            "save": "",
            "logfile": str(folder / "valkey.log"),
            "loglevel": "warning",
        }
        arguments = [word for name, value in options.items() for word in (f"--{name}", value)]
        server, url = Part("Valkey", [str(VALKEY.path()), *arguments]), f"unix://{socket}"
        with running([server], patience=30):
            try:
                server.wait_until(lambda: _answers(url))
            except CiBotError:
                raise CiBotError(f"Valkey did not start. See {options['logfile']}.") from None
            yield server, url


def _answers(url: str) -> bool:
    try:
        with Redis.from_url(url, socket_timeout=5) as valkey:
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
        yield


@contextmanager
def _socket_in(folder: Path) -> Iterator[Path]:
    socket = folder / "valkey.sock"
    if len(bytes(socket)) <= _LONGEST_SOCKET_PATH and socket.as_uri() == f"file://{socket}":
        yield socket
    else:
        with tempfile.TemporaryDirectory(prefix="ci-bot-valkey-") as short:
            yield Path(short, socket.name)
