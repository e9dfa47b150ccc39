"""RQ's forking worker, made to clean up after every job, however it ends."""

import fcntl
import logging
import mmap
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from resource import struct_rusage

from redis import ConnectionError as ValkeyIsDown
from redis import Redis, RedisError, ResponseError
from redis.backoff import AbstractBackoff
from redis.retry import Retry
from rq import Queue, Worker
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer

from ci_bot.core.config.service import Settings
from ci_bot.core.errors import CiBotError
from ci_bot.core.tools import confine
from ci_bot.kube.apiserver.server import ApiServer
from ci_bot.service.store.connection import connect, trouble
from ci_bot.service.store.tasks import Tasks
from workers import context
from workers.jobs import CAUSE, KILLS
from workers.supervisor import end_with_parent
from workers.upkeep import Upkeep

log = logging.getLogger(__name__)

_SCRATCH_PREFIX = "ci-bot-worker-"


_RECONNECT_PAUSE = 0.5
_RECONNECT_ATTEMPTS = 120
# Shared memory, so that the job and the scheduler, which are forks, see it too.
_stopping = mmap.mmap(-1, 1)

_BETWEEN_UPKEEPS = 5
_LOW_PRIORITY = 10
# A job whose worker has been silent for so many seconds is started again.
_SILENCE = 30


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Holds all temporary files of this process. It is locked while any fork of it lives.

    If the worker is killed outright, another one removes it.
    """
    while True:
        folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX))
        with suppress(FileNotFoundError):  # taken for abandoned before it was locked
            lock = os.open(folder, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_EX)
            if folder.exists():
                break
            os.close(lock)
    usual, tempfile.tempdir = tempfile.tempdir, str(folder)
    try:
        yield folder
    finally:
        tempfile.tempdir = usual
        shutil.rmtree(folder, ignore_errors=True)
        os.close(lock)


def _remove_abandoned(beside: Path) -> None:
    for folder in beside.parent.glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):  # in use, gone, or another user's
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(lock).st_uid == os.geteuid():
                    shutil.rmtree(folder)
            finally:
                os.close(lock)


@contextmanager
def _job_folder(own: Path) -> Iterator[Path]:
    """On a full disk, the job gets the worker's own folder, in which it fails and says why."""
    folder = own / "job"
    with suppress(OSError):
        folder.mkdir(parents=True)
    try:
        yield folder if folder.exists() else own
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class _UntilStopped(AbstractBackoff):
    """A worker waits for a Valkey that is restarting, unless it has been asked to stop."""

    def compute(self, failures: int) -> float:
        if failures > 1 and _stopping[0]:
            raise ValkeyIsDown("It did not come back before the worker was stopped.")
        return _RECONNECT_PAUSE if failures > 1 else 0


def work(settings: Settings, config: Path | None, apiserver: ApiServer | None = None) -> None:
    """Until SIGTERM or SIGINT, which let the current job finish."""
    valkey = connect(settings, timeout=30, retry=Retry(_UntilStopped(), _RECONNECT_ATTEMPTS))
    if not confine.landlock_version():
        log.warning(
            "This kernel has no Landlock, so kustomize and helm run unconfined, with only the path "
            "checks, and forks are not rendered. It needs Linux 5.13 with Landlock enabled."
        )
    with _scratch_folder() as folder, context.prepared(settings, config, apiserver):
        os.register_at_fork(after_in_child=end_with_parent)  # for RQ's scheduler
        try:
            Tasks(valkey).rehearse()
            Upkeep(settings, valkey).warm_caches()
            worker = _Worker(settings, valkey, folder)
            log.info("Worker %d is ready", os.getpid())
            worker.work(with_scheduler=True, logging_level="WARNING")
        except RedisError as error:
            raise CiBotError(f"{' '.join(trouble(error))} ({error})") from None
    if not _stopping[0]:
        raise CiBotError("The worker stopped by itself. The log above says why.")


class _Worker(Worker):
    max_connection_wait_time = 5.0

    def __init__(self, settings: Settings, valkey: Redis, folder: Path) -> None:
        self._settings, self._folder, self._upkeep = settings, folder, Upkeep(settings, valkey)
        self._scratch, self._started, self._job_group = "", 0.0, 0
        self._between_upkeeps = min(
            _BETWEEN_UPKEEPS, settings.least_poll_seconds or _BETWEEN_UPKEEPS
        )
        super().__init__(
            Tasks(valkey).queues,
            connection=valkey,
            serializer=JSONSerializer,
            worker_ttl=20,
            maintenance_interval=self._between_upkeeps,
            job_monitoring_interval=1,
        )

    @property
    def dequeue_timeout(self) -> int:
        """An idle worker does its upkeep when this runs out."""
        return self._between_upkeeps

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, Queue] | None:
        """A primary that becomes a replica ends each wait for a job with an error."""
        while True:
            try:
                return super().dequeue_job_and_maintain_ttl(timeout, max_idle_time)
            except ResponseError as error:
                if not str(error).startswith("UNBLOCKED"):
                    raise

    def subscribe(self) -> None:
        """RQ's command listener is a thread: unsafe to fork beside, and slow to stop."""

    def get_heartbeat_ttl(self, *_: object, **__: object) -> int:
        return _SILENCE

    def handle_warm_shutdown_request(self) -> None:
        _stopping[0] = 1

    def execute_job(self, job: Job, queue: Queue) -> None:
        self._started = time.monotonic()
        with _job_folder(self._folder) as folder:
            self._scratch = str(folder)
            try:
                super().execute_job(job, queue)
            finally:
                self._kill_job()

    def fork_work_horse(self, job: Job, queue: Queue) -> None:
        super().fork_work_horse(job, queue)
        self._job_group = self.horse_pid

    def main_work_horse(self, job: Job, queue: Queue) -> None:
        tempfile.tempdir = os.environ["TMPDIR"] = self._scratch
        super().main_work_horse(job, queue)

    def setup_work_horse_signals(self) -> None:
        """A job finishes its work. If its worker dies, the watchdog ends it with its children."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)  # unlike SIG_IGN, not inherited by its tools

    def maintain_heartbeats(self, job: Job, execution: Execution) -> None:
        if self._has_run_for(self._settings.job_timeout):
            self._kill_job()
        elif self._job_group and self._has_run_for(self._settings.turn_seconds):
            # Short reviews on this machine's other workers get the processors first.
            with suppress(OSError):
                if os.getpriority(os.PRIO_PGRP, self._job_group) < _LOW_PRIORITY:
                    os.setpriority(os.PRIO_PGRP, self._job_group, _LOW_PRIORITY)
        with suppress(RedisError):  # the job may well outlast a restart of Valkey
            super().maintain_heartbeats(job, execution)

    def handle_work_horse_killed(
        self, job: Job, retpid: int, ret_val: int, rusage: struct_rusage
    ) -> None:
        self._kill_job()
        job.meta[CAUSE] = (
            f"The job did not finish in {self._settings.job_timeout} s (the `job_timeout` setting)."
            if self._has_run_for(self._settings.job_timeout)
            else "The job's process was killed, most likely for want of memory."
        )
        job.meta[KILLS] = job.meta.get(KILLS, 0) + 1
        job.save_meta()  # type: ignore[no-untyped-call]

    def run_maintenance_tasks(self) -> None:
        super().run_maintenance_tasks()  # type: ignore[no-untyped-call]
        _remove_abandoned(self._folder)
        self._upkeep.run()
        context.renew_tokens()

    def _has_run_for(self, seconds: float) -> bool:
        return 0 < seconds < time.monotonic() - self._started

    def _kill_job(self) -> None:
        """With whatever it started."""
        if group := self._job_group:
            self._job_group = 0
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
