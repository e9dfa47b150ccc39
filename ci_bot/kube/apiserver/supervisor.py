"""The process that owns the servers, and removes them once its standard input closes.

    python -m ci_bot.apiserver.supervisor FOLDER ETCD KUBE_APISERVER

Standard input is a socket. Each message on it names a Kubernetes version whose server is wanted.
A message that carries a socket asks for a lease: when the server is free, its endpoint is written
there as a line of JSON. A holder that closes the lease without saying that it left the server
empty has ended badly, and the server is replaced.
"""

import contextlib
import fcntl
import json
import os
import select
import shutil
import signal
import socket
import sys
import time
from collections import deque
from pathlib import Path

from ci_bot.core.objects import Json
from ci_bot.kube.apiserver.instance import Instance
from ci_bot.kube.apiserver.server import FOLDER_PREFIX, LEFT_EMPTY, MESSAGE_BYTES

_TICK_SECONDS = 0.25
# A server that dies sooner is not started again until someone asks for it.
_STEADY_SECONDS = 30


class _Slot:
    """The server of one Kubernetes version, and those who want it."""

    def __init__(self, folder: Path, etcd: str, server: str, version: str) -> None:
        self._arguments = (folder, etcd, server, [f"--emulated-version={version}"])
        self._instance: Instance | None = None
        self._used = False
        self.holder: socket.socket | None = None
        self.waiting: deque[socket.socket] = deque()

    def start(self) -> Json:
        """The endpoint, or why there is none."""
        try:
            self._instance = self._instance or Instance(*self._arguments)
        except OSError as error:
            return {"error": str(error)}
        return self._instance.endpoint

    def stop(self) -> None:
        if self._instance:
            self._instance.stop()
        self._instance, self._used = None, False

    def end_lease(self, holder: socket.socket) -> None:
        try:
            left_empty = holder.recv(MESSAGE_BYTES) == LEFT_EMPTY
        except OSError:
            left_empty = False
        holder.close()
        self.holder, self._used = None, True
        if not left_empty:
            self.stop()
            self.start()

    def tend(self) -> None:
        if self._instance and (failure := self._instance.failure()):
            steady = self._used or time.monotonic() - self._instance.started > _STEADY_SECONDS
            if self.holder:
                _tell(self.holder, {"error": failure, "log": self._instance.last_words()})
                self.holder.close()
                self.holder = None
            self.stop()
            if steady:
                self.start()
        while self.waiting and not self.holder:
            lease, answer = self.waiting.popleft(), self.start()
            if _tell(lease, answer) and self._instance:
                self.holder = lease
            else:
                lease.close()


def _tell(lease: socket.socket, message: Json) -> bool:
    try:
        lease.sendall(json.dumps(message).encode() + b"\n")
    except OSError:
        return False
    return True


def _serve(slots: dict[str, _Slot], folder: Path, etcd: str, server: str) -> None:
    control = socket.socket(fileno=sys.stdin.fileno())
    while True:
        holders = {slot.holder: slot for slot in slots.values() if slot.holder}
        readable, _, _ = select.select([control, *holders], [], [], _TICK_SECONDS)
        if control in readable:
            message, leases, _, _ = socket.recv_fds(control, MESSAGE_BYTES, 1)
            if not (version := message.decode().strip()):
                return
            slot = slots.setdefault(version, _Slot(folder / version, etcd, server, version))
            slot.waiting.extend(socket.socket(fileno=lease) for lease in leases)
            slot.start()
        for holder in holders.keys() & readable:
            holders[holder].end_lease(holder)
        for slot in slots.values():
            slot.tend()


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove_abandoned(parent: Path) -> None:
    """Remove what is left of supervisors that were killed together with their owners."""
    for folder in parent.glob(f"{FOLDER_PREFIX}*"):
        with contextlib.suppress(OSError):
            # An empty folder may be one whose supervisor is about to lock it.
            if folder.lstat().st_uid == os.getuid() and any(folder.iterdir()):
                os.close(_lock(folder))
                shutil.rmtree(folder)


def _supervise(folder: Path, etcd: str, server: str) -> None:
    endings = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    for ending in endings:
        signal.signal(ending, lambda *_: sys.exit())
    slots: dict[str, _Slot] = {}
    folder.mkdir(mode=0o700)
    try:
        _lock(folder)
        _remove_abandoned(folder.parent)
        _serve(slots, folder, etcd, server)
    finally:
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)
        for slot in slots.values():
            slot.stop()
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _supervise(Path(sys.argv[1]), *sys.argv[2:])
