"""Runs the parts of the service on one machine: starts again any that ends, and stops them all."""

import ctypes
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from ci_bot.core.errors import CiBotError

log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1
# Before a process is started again. RQ's scheduler needs it to hand back its lock.
_PAUSE = 2
_START_SECONDS = 300


class _Fork:
    """As much of `Popen` as `Process` uses."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.returncode: int | None = None
        self.pid = os.fork()
        if not self.pid:
            try:
                os._exit(_status_of(function))
            finally:
                os._exit(1)  # what the parent would clean up is the parent's

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def terminate(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGTERM)

    def _reap(self, options: int) -> int | None:
        if self.returncode is None:
            ended, status = os.waitpid(self.pid, options)
            self.returncode = os.waitstatus_to_exitcode(status) if ended else None
        return self.returncode


def _status_of(function: Callable[[], None]) -> int:
    try:
        os.setsid()
        end_with_parent()
        function()
    except KeyboardInterrupt:
        return 0
    except SystemExit as ending:  # gunicorn's forks end this way, and it reads their status
        return ending.code if isinstance(ending.code, int) else 0
    except (CiBotError, OSError) as error:
        log.error("%s", error)
        return 2
    except Exception:
        log.exception("Internal error")
        return 2
    return 0


@dataclass
class Process:
    name: str
    # Or a function, which runs in a fork and so shares this process's memory.
    command: Sequence[str] | Callable[[], None]
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    folder: Path | None = None
    user: int | None = None
    output: IO[bytes] | None = None
    _process: "subprocess.Popen[bytes] | _Fork | None" = None
    _started: float = 0
    _ended: float = 0

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """In a session of its own, so that Ctrl-C reaches only us and processes stop in order."""
        command = self.command
        self._process = _Fork(command) if callable(command) else self._spawn(command)
        self._started, self._ended = time.monotonic(), 0

    def _spawn(self, command: Sequence[str]) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.output,
            user=self.user,
            group=self.user,
            extra_groups=None if self.user is None else [],
            start_new_session=True,
            preexec_fn=end_with_parent,
        )

    def run(self) -> None:
        """For a command that ends by itself."""
        self.start()
        if self._process and self._process.wait():
            raise CiBotError(f"{self.name} failed.")

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        while not is_ready():
            if not self.is_running or time.monotonic() - self._started > _START_SECONDS:
                raise CiBotError(f"{self.name} did not start. Its output above says why.")
            time.sleep(0.05)

    def revive(self) -> None:
        if not self._process or self.is_running:
            return
        if not self._ended:
            log.error("%s ended (%d); starting it again", self.name, self._process.returncode)
            self._ended = time.monotonic()
        elif time.monotonic() - self._ended > _PAUSE:
            self.kill()
            self.start()

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.terminate()

    def kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None


@contextmanager
def running(processes: Sequence[Process], grace: float) -> Iterator[None]:
    """On the way out, they get `grace` seconds to finish. A second Ctrl-C ends the wait."""
    try:
        for process in processes:
            process.start()
        yield
    finally:
        deadline = time.monotonic() + grace
        try:
            for process in processes:
                process.ask_to_stop()
            while any(process.is_running for process in processes) and time.monotonic() < deadline:
                time.sleep(0.05)
        finally:
            for process in processes:
                process.kill()


def accepts(host: str, port: int) -> bool:
    """Whether something listens there."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True


def end_with_parent() -> None:
    """Even a parent that is killed outright takes this process with it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
