"""The owner's handle on the servers. It works from forked children too."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple, Self

from ci_bot.core.memo import memoized
from ci_bot.core.tools.cache import Cache
from ci_bot.core.tools.nearest import apiserver_near
from ci_bot.core.tools.programs import ETCD, KUBE_APISERVER, Program, ProgramUnavailable
from ci_bot.kube.apiserver.protocol import FOLDER_PREFIX, Order
from ci_bot.kube.apiserver.protocol import ServerUnavailable as ServerUnavailable

Version = tuple[int, int]

_PINNED_MINOR = int(KUBE_APISERVER.version.split(".")[1])
_EMULATED = range(_PINNED_MINOR - 3, _PINNED_MINOR + 1)
_SUPERVISOR = (sys.executable, "-P", "-m", "ci_bot.kube.apiserver.supervisor")
_STARTS, _FAILS = b"starts", b"fails"


class Build(NamedTuple):
    program: Program
    minor: int


def normally_runs() -> bool:
    """conda-forge builds the server for one platform. On ARM64, its makers may be out of reach."""
    has_build = (sys.platform, os.uname().machine) == ("linux", "x86_64")
    return has_build or KUBE_APISERVER.is_installed or bool(os.environ.get(KUBE_APISERVER.setting))


def served_version(wanted: Version | None, *, offline: bool) -> Version:
    """The version whose server judges such a cluster. That server is installed if need be."""
    if offline or not wanted or wanted[1] in _EMULATED:
        return 1, _build_near(wanted, offline=True).minor
    # Where the makers are out of reach, not every review should wait for them.
    cache, key = Cache("servers-1"), _this_hour(f"download {wanted}")
    minor = _build_near(wanted, offline=cache.get(key) == _FAILS).minor
    if minor != wanted[1]:
        cache.put(key, _FAILS)
    return 1, minor


def server_identity(version: Version | None) -> str:
    """Changes whenever the server's answers might. Raises `ServerUnavailable`."""
    program, minor = _build_near(version, offline=True)
    try:
        programs = dict.fromkeys((program, KUBE_APISERVER, ETCD))  # the pinned one may stand in
        return " ".join([*(each.identity() for each in programs), f"1.{minor}"])
    except ProgramUnavailable as error:
        raise ServerUnavailable(str(error)) from error


def _build_near(wanted: Version | None, *, offline: bool) -> Build:
    """The pinned server acts as the three versions before it, so those need no download."""
    minor = wanted[1] if wanted else _PINNED_MINOR
    if minor not in _EMULATED:
        program = apiserver_near((1, minor), offline=offline)
        other = Build(program, int(program.version.split(".")[1]))
        if other.minor not in _EMULATED and _starts(other):
            return other
    return Build(KUBE_APISERVER, min(max(minor, _EMULATED[0]), _EMULATED[-1]))


@memoized
def _starts(build: Build) -> bool:
    """A newer server may refuse our flags or our etcd."""
    from ci_bot.kube.apiserver.client import Lease  # slow to import

    cache, key = Cache("servers-1"), build.program.identity()
    if outcome := cache.get(key) or cache.get(_this_hour(key)):
        return outcome == _STARTS
    try:
        with ApiServer(for_one_review=True) as server:
            Lease(server.lease_of(build)).release(left_empty=True)
    except ServerUnavailable:
        cache.put(_this_hour(key), _FAILS)
        return False
    cache.put(key, _STARTS)
    return True


def _this_hour(key: str) -> str:
    """For a failure, which may be the machine's and pass."""
    return f"{key} {time.time() // 3600}"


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

    def supervise(self) -> None:
        """Before forking, so that all forks share their servers. It starts none yet."""
        self._spawn_supervisor()

    def start(self, version: Version | None = None) -> None:
        """Have a server start in the background, unless it runs. `lease` reports any failure."""
        with contextlib.suppress(ServerUnavailable):
            self._ask(_build_near(version, offline=True), [])

    def lease(self, version: Version | None = None, *, rbac: bool = False) -> socket.socket:
        """Ask for the sole use of a server. The supervisor answers on the socket."""
        return self.lease_of(_build_near(version, offline=True), rbac=rbac)

    def lease_of(self, build: Build, *, rbac: bool = False) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                self._ask(build, [theirs.fileno()], rbac=rbac)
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

    def _ask(self, build: Build, leases: list[int], *, rbac: bool = False) -> None:
        try:
            programs = str(ETCD.path()), str(build.program.path())
            emulates = build.program == KUBE_APISERVER
            order = Order(*programs, build.minor, emulates, rbac, self.for_one_review)
            with self._lock:
                self._send(order, leases)
        except (OSError, ProgramUnavailable) as error:
            raise ServerUnavailable(str(error)) from error

    def _send(self, order: Order, leases: list[int]) -> None:
        if self._control:
            with contextlib.suppress(OSError):
                socket.send_fds(self._control, [order.message()], leases)
                return
            self.close()
        socket.send_fds(self._spawn_supervisor(), [order.message()], leases)

    def _spawn_supervisor(self) -> socket.socket:
        self.folder = Path(tempfile.gettempdir()) / f"{FOLDER_PREFIX}{os.urandom(8).hex()}"
        self._owner = os.getpid()
        self._control, theirs = socket.socketpair()
        with theirs:
            self._supervisor = subprocess.Popen(
                [*_SUPERVISOR, str(self.folder)],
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
