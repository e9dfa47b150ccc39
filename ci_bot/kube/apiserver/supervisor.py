"""The process that owns the servers, and removes them once its standard input closes.

    python -m ci_bot.kube.apiserver.supervisor FOLDER

Standard input is a socket, on which each message is an `Order`. A message that carries a socket
asks for a lease: the endpoint of a free server is written there as a line of JSON. Nobody waits for
another's review: if no server is free, one more starts. A holder that closes the lease without
saying that it left the server empty has ended badly, and the server is replaced.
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
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from ci_bot.kube.apiserver.instance import Instance
from ci_bot.kube.apiserver.protocol import FOLDER_PREFIX, LEFT_EMPTY, MESSAGE_BYTES, Order

_TICK_SECONDS = 0.25
# A server that dies sooner is not started again until someone asks for it.
_STEADY_SECONDS = 30
# Then a server ends, unless it is the one that was used last.
_IDLE_SECONDS = 60


class _Server:
    def __init__(self, folder: Path, order: Order) -> None:
        self.order, self.instance = order, Instance(folder, order)
        self.holder: socket.socket | None = None
        self.has_served = False
        self.last_used = time.monotonic()


class Pool:
    def __init__(self, folder: Path) -> None:
        self._folders = (folder / str(number) for number in count())
        self.servers: list[_Server] = []

    def prepare(self, order: Order) -> None:
        if not any(each.order == order for each in self.servers):
            with contextlib.suppress(OSError):  # the next lease is told why
                self._start(order)

    def lend(self, order: Order, lease: socket.socket) -> None:
        free = [each for each in self.servers if each.order == order and not each.holder]
        try:
            server = free[0] if free else self._start(order)
        except OSError as error:
            _tell(lease, {"error": str(error)})
            lease.close()
        else:
            server.holder = lease
            _tell(lease, server.instance.endpoint)

    def take_back(self, server: _Server) -> None:
        assert server.holder
        try:
            left_empty = server.holder.recv(MESSAGE_BYTES) == LEFT_EMPTY
        except OSError:
            left_empty = False
        server.holder.close()
        server.holder, server.has_served, server.last_used = None, True, time.monotonic()
        if not left_empty:
            self.stop(server)
            self.prepare(server.order)

    def replace_the_dead(self) -> None:
        for server in list(self.servers):
            instance = server.instance
            if failure := instance.failure():
                if server.holder:
                    _tell(server.holder, {"error": failure, "log": instance.last_words()})
                    server.holder.close()
                self.stop(server)
                if server.has_served or time.monotonic() - instance.started > _STEADY_SECONDS:
                    self.prepare(server.order)

    def stop_the_idle(self, now: float) -> None:
        """One stays, and few reviews need the one with roles."""
        by_use = sorted(self.servers, key=lambda each: (not each.order.rbac, each.last_used))
        for server in by_use[:-1]:
            if not server.holder and now - server.last_used > _IDLE_SECONDS:
                self.stop(server)

    def stop(self, server: _Server) -> None:
        self.servers.remove(server)
        server.instance.stop()

    def _start(self, order: Order) -> _Server:
        self.servers.append(_Server(next(self._folders), order))
        return self.servers[-1]


def _tell(lease: socket.socket, message: Mapping[str, object]) -> None:
    with contextlib.suppress(OSError):  # its end is seen on the next round
        lease.sendall(json.dumps(message).encode() + b"\n")


def _serve(pool: Pool) -> None:
    control = socket.socket(fileno=sys.stdin.fileno())
    while True:
        held = {server.holder: server for server in pool.servers if server.holder}
        readable, _, _ = select.select([control, *held], [], [], _TICK_SECONDS)
        # First, so that whoever gives a server back and asks again gets the same one.
        for holder in held.keys() & readable:
            pool.take_back(held[holder])
        pool.replace_the_dead()
        if control in readable:
            message, leases, _, _ = socket.recv_fds(control, MESSAGE_BYTES, 1)
            if not message:
                return
            order = Order(*json.loads(message))
            pool.prepare(order)
            for lease in leases:
                pool.lend(order, socket.socket(fileno=lease))
        pool.stop_the_idle(time.monotonic())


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


def _supervise(folder: Path) -> None:
    endings = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    for ending in endings:
        signal.signal(ending, lambda *_: sys.exit())
    pool = Pool(folder)
    folder.mkdir(mode=0o700)
    try:
        _lock(folder)
        _remove_abandoned(folder.parent)
        _serve(pool)
    finally:
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)
        for server in list(pool.servers):
            pool.stop(server)
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _supervise(Path(sys.argv[1]))
