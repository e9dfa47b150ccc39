"""This process's spawners, one for each tool that runs at the same time.

To start Python for every run would cost a small build half as much again.
"""

import atexit
import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ci_bot.core.tools import confine


class _Spawner:
    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", confine.__file__],
                cwd="/",
                env={},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def run(self, request: bytes, files: Sequence[int], seconds: float) -> int | None:
        """None if the spawner has ended."""
        self.channel.settimeout(seconds)
        with suppress(ConnectionError):
            socket.send_fds(self.channel, [len(request).to_bytes(confine.NUMBER_BYTES)], files)
            self.channel.sendall(request)
            if answer := self.channel.recv(confine.NUMBER_BYTES):
                return int.from_bytes(answer, signed=True)
        return None

    def close(self) -> int:
        with self.channel, suppress(OSError):
            self.channel.shutdown(socket.SHUT_RDWR)  # a fork may hold a copy
        return self.process.wait()


_idle: list[_Spawner] = []


def run(request: tuple[Any, ...], files: Sequence[int], seconds: float) -> int:
    """The tool's exit status. Raises `TimeoutError`, and the tool has then ended."""
    spawner = _take()
    try:
        status = spawner.run(marshal.dumps(request), files, seconds)
    except BaseException:
        spawner.close()
        raise
    if status is None:
        return min(spawner.close(), 0) or confine.COULD_NOT_START
    _idle.append(spawner)
    return status


def _take() -> _Spawner:
    with suppress(IndexError):
        while (spawner := _idle.pop()).process.poll() is not None:
            spawner.close()
        return spawner
    return _Spawner()


def close_all() -> None:
    """Until then, the time that their tools took is not counted as this process's."""
    while _idle:
        _idle.pop().close()


def _leave_to_the_parent() -> None:
    while _idle:
        _idle.pop().channel.close()


atexit.register(close_all)
os.register_at_fork(after_in_child=_leave_to_the_parent)
