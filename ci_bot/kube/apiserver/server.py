"""The owner's handle on the servers. It works from forked children too."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from ipaddress import ip_network
from pathlib import Path
from typing import Self

from ci_bot.core.errors import CiBotError
from ci_bot.core.tools.programs import ETCD, KUBE_APISERVER, ProgramUnavailable

SERVICE_RANGES = {4: ip_network("10.96.0.0/16"), 6: ip_network("fd00:96::/112")}
FOLDER_PREFIX = "ci-bot-apiserver-"
LEFT_EMPTY = b"empty"
MESSAGE_BYTES = 8
# After a version. Making the default roles slows a start by half, so it is a server of its own.
WITH_RBAC = "r"

_NEWEST_MINOR = int(KUBE_APISERVER.version.split(".")[1])
_EMULATED_MINORS = 3
_SUPERVISOR = (sys.executable, "-P", "-m", "ci_bot.kube.apiserver.supervisor")


class ServerUnavailable(CiBotError):
    """The server gave no verdict. The message holds nothing of any object."""


def normally_runs() -> bool:
    """conda-forge builds the server for one platform. On ARM64, its makers may be out of reach."""
    has_build = (sys.platform, os.uname().machine) == ("linux", "x86_64")
    return has_build or KUBE_APISERVER.is_installed or bool(os.environ.get(KUBE_APISERVER.setting))


def server_identity() -> str:
    """Changes whenever the server's answers might. Raises `ServerUnavailable`."""
    try:
        return f"{KUBE_APISERVER.identity()} {ETCD.identity()}"
    except ProgramUnavailable as error:
        raise ServerUnavailable(str(error)) from error


def emulated_version(version: tuple[int, int] | None) -> str:
    """The nearest Kubernetes version that the pinned server can act as."""
    minor = version[1] if version else _NEWEST_MINOR
    return f"1.{min(max(minor, _NEWEST_MINOR - _EMULATED_MINORS), _NEWEST_MINOR)}"


class ApiServer:
    """Costs nothing until `start`. Its processes end with this one, however that ends."""

    def __init__(self, *, for_one_review: bool = False) -> None:
        # Then it is ended after that review, which is quicker than to empty it.
        self.for_one_review = for_one_review
        self._lock = threading.Lock()
        self._owner = os.getpid()
        self._control: socket.socket | None = None
        self._supervisor: subprocess.Popen[bytes] | None = None
        self.folder: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, version: tuple[int, int] | None = None) -> None:
        """Have a server start in the background, unless it runs. `lease` reports any failure."""
        with contextlib.suppress(ServerUnavailable):
            self._ask(version, [])

    def lease(self, version: tuple[int, int] | None = None, *, rbac: bool = False) -> socket.socket:
        """Queue for the sole use of a server. The supervisor answers on the socket."""
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                self._ask(version, [theirs.fileno()], WITH_RBAC if rbac else "")
            except ServerUnavailable:
                ours.close()
                raise
        return ours

    def close(self) -> None:
        """In the owner, returns once the processes and the folder are gone."""
        control, supervisor = self._control, self._supervisor
        self._control = self._supervisor = None
        if control and self._owner == os.getpid():
            with contextlib.suppress(OSError):
                control.shutdown(socket.SHUT_RDWR)  # forked children hold copies
            if supervisor:
                supervisor.wait()
            if self.folder:
                shutil.rmtree(self.folder, ignore_errors=True)
        if control:
            control.close()

    def _ask(self, version: tuple[int, int] | None, leases: list[int], variant: str = "") -> None:
        message = [(emulated_version(version) + variant).encode().ljust(MESSAGE_BYTES)]
        with self._lock:
            if self._control:
                with contextlib.suppress(OSError):
                    socket.send_fds(self._control, message, leases)
                    return
                self.close()
            try:
                socket.send_fds(self._spawn_supervisor(), message, leases)
            except (OSError, ProgramUnavailable) as error:
                raise ServerUnavailable(str(error)) from error

    def _spawn_supervisor(self) -> socket.socket:
        programs = [str(ETCD.path()), str(KUBE_APISERVER.path())]
        self.folder = Path(tempfile.gettempdir()) / f"{FOLDER_PREFIX}{os.urandom(8).hex()}"
        self._owner = os.getpid()
        self._control, theirs = socket.socketpair()
        with theirs:
            self._supervisor = subprocess.Popen(
                [*_SUPERVISOR, str(self.folder), *programs],
                cwd="/",
                env={
                    name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ
                },
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # To clean up, it must survive a Ctrl-C or a kill of our process group.
                start_new_session=True,
            )
        return self._control
