"""Keeps a job's lease, and ends a job that could otherwise run beside its own replacement."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from ci_bot.service.store.leases import Lease

log = logging.getLogger(__name__)

_INTERVAL = 2


@contextmanager
def guarded(lease: Lease) -> Iterator[None]:
    finished = threading.Event()
    watcher = threading.Thread(target=_watch, args=(lease, os.getppid(), finished), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _watch(lease: Lease, worker: int, finished: threading.Event) -> None:
    while not finished.wait(_INTERVAL):
        may_go_on = os.getppid() == worker
        with suppress(RedisError):  # no other job can take it while Valkey is down
            may_go_on = may_go_on and lease.hold()
        if not may_go_on:
            log.error("Ending a job that has lost its worker or its lease")
            os.killpg(os.getpid(), signal.SIGKILL)  # RQ made the job its process group's leader
