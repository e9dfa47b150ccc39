"""The one job. It runs in a process of its own, which the worker forks."""

import logging
import os
import random
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import Redis, RedisError
from rq import get_current_job
from rq.job import Job

from ci_bot.core.config.service import Settings
from ci_bot.core.config.service_logging import about
from ci_bot.core.errors import CiBotError, Transient
from ci_bot.core.git.mirror import MirrorFetchFailed
from ci_bot.core.objects import Json
from ci_bot.core.text import code
from ci_bot.core.tools import cache, spawners
from ci_bot.forges.errors import ForgeError, RateLimited, Refused
from ci_bot.forges.events import NO_REPOSITORY, EventKind
from ci_bot.service import metrics
from ci_bot.service.conversation import dispatch
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.store.tasks import QUEUES, RESTARTS, SubjectLease, Task, Tasks, back_off
from workers import context

log = logging.getLogger(__name__)

# Where the worker notes, in a job's meta, what ended its process, and how often.
CAUSE, KILLS = "cause", "kills"
_MOST_KILLS = 2
# A worker's own death is seldom its job's fault, so that is borne more often.
_MOST_RESTARTS = RESTARTS - 1
# While the forge is down, even a failure cannot be posted. This many tries span about a day.
_MOST_FAILURES = 300
# After so many turns a review runs to its end, in case the cache cannot keep its work.
_MOST_TURNS = 30
_LEASE_RENEWAL_SECONDS = 2
_WAIT_FOR_LEASE = 2
_LOWEST_PRIORITY = 19


def run(argument: Json) -> None:
    rq_job = get_current_job()
    assert rq_job
    task = Task.model_validate(argument)
    if task.event.kind is EventKind.WARM:
        os.nice(_LOWEST_PRIORITY)
    perform(rq_job, task, context.current())
    spawners.close_all()


def perform(rq_job: Job, task: Task, worker: context.WorkerContext) -> None:
    valkey, started = rq_job.connection, time.monotonic()
    task = Tasks(valkey).as_last_asked(task)
    options = worker.options(valkey, task.forge, task.event.repository)
    job = JobContext(worker.settings, valkey, task, options)
    lease = SubjectLease(valkey, task.subject, rq_job.id, _restarts(rq_job))
    with about(delivery=task.delivery, subject=task.subject), metrics.written_last(valkey):
        if not _is_wanted(worker.settings, task):
            log.warning("Dropped: the settings no longer cover this repository")
        elif wait := job.allowance.wait(task):
            job.tasks.add(task, wait + 1)  # the scheduler rounds down
            metrics.add(valkey, "jobs", kind=task.event.kind, ending="rate-limited")
        elif not lease.hold():
            job.tasks.add(task, delay=_WAIT_FOR_LEASE)
        else:
            if (
                rq_job.enqueued_at
                and rq_job.origin == QUEUES[0]
                and task.event.kind != EventKind.POLL
            ):
                waited = time.time() - rq_job.enqueued_at.timestamp()
                metrics.observe(valkey, "queue", max(waited, 0))
            cache.lookups.clear()
            with _holding(lease):
                ending = _attempt(job, rq_job)
            lease.release()
            if task.event.kind is EventKind.POLL and not task.failures:
                job.tasks.rest_from_polls(worker.settings.least_poll_seconds)
            _count(valkey, task.event.kind, ending, time.monotonic() - started)


def _attempt(job: JobContext, rq_job: Job) -> str:
    """Trouble with the forge is tried again later. Anything else ends as a failed status."""
    if rq_job.meta.get(KILLS, 0) >= _MOST_KILLS:
        return _give_up(job, rq_job.meta[CAUSE])
    if _restarts(rq_job) >= _MOST_RESTARTS:
        return _give_up(job, "The worker stopped while it ran this job.", transient=True)
    try:
        with _yielding_to_short_jobs(job):
            dispatch.handle(job)
    except RedisError:
        raise
    except _TurnIsOver:
        if job.task.turns < _MOST_TURNS:
            job.tasks.add(job.task.model_copy(update={"turns": job.task.turns + 1}))
        return "made-way"
    except (ForgeError, MirrorFetchFailed) as error:
        _count_error(job, error)
        if isinstance(error, RateLimited) or job.task.failures < job.settings.retries:
            return _later(job, error)
        return _give_up(job, str(error), transient=True)
    except CiBotError as error:
        return _give_up(job, str(error), transient=isinstance(error, Transient))
    except OSError as error:
        log.exception("The worker's machine failed the job: %s", error.strerror)
        return _give_up(
            job, f"The worker's machine reported {code(error.strerror)}.", transient=True
        )
    except Exception as error:
        log.exception("Internal error")
        kind = code(type(error).__name__)
        return _give_up(job, f"ci-bot hit an internal error ({kind}). Its log has the details.")
    return "done"


def _give_up(job: JobContext, reason: str, transient: bool = False) -> str:
    log.error("Giving up. %s", reason)
    try:
        dispatch.give_up(job, reason, transient)
    except ForgeError as error:
        _count_error(job, error)
        if not isinstance(error, Refused) and job.task.failures < _MOST_FAILURES:
            return _later(job, error)
        log.error("The failure could not be posted. %s", error)
    except RedisError:
        raise
    except Exception:
        log.exception("The failure could not be posted")
    return "failed"


def _later(job: JobContext, error: CiBotError) -> str:
    task = job.task
    if isinstance(error, RateLimited):
        job.allowance.pause(error.seconds)
        wait = (error.seconds + 1) * random.uniform(1, 1.1)  # the scheduler rounds down
    else:
        task = task.model_copy(update={"failures": task.failures + 1})
        wait = back_off(task.failures)
    log.warning("Trying again in %.0f s. %s", wait, error)
    job.tasks.add(task, wait)
    return "rate-limited" if isinstance(error, RateLimited) else "postponed"


def _restarts(rq_job: Job) -> int:
    return RESTARTS - (rq_job.retries_left or 0)


def _is_wanted(settings: Settings, task: Task) -> bool:
    forge, repository = settings.forges.get(task.forge), task.event.repository
    if not (forge and forge.can_log_in):
        return False
    return forge.allows(repository) or repository == NO_REPOSITORY


def _count_error(job: JobContext, error: ForgeError | MirrorFetchFailed) -> None:
    status = str(error.status or "none") if isinstance(error, ForgeError) else "git"
    metrics.add(job.valkey, "forge_errors", forge=job.task.forge, status=status)


def _count(valkey: Redis, kind: EventKind, ending: str, seconds: float) -> None:
    is_routine = kind in (EventKind.POLL, EventKind.DISCOVER) and ending == "done"
    level = logging.DEBUG if is_routine else logging.INFO
    log.log(level, "Job %s: %s after %.1f s", kind, ending, seconds)
    for (name, found), times in cache.lookups.items():
        result = "hit" if found else "miss"
        metrics.add(valkey, "cache_lookups", times, cache=name.partition("-")[0], result=result)
    metrics.add(valkey, "jobs", kind=kind, ending=ending)
    metrics.add(valkey, "job_seconds", seconds, kind=kind)


class _TurnIsOver(Exception):
    pass


@contextmanager
def _yielding_to_short_jobs(job: JobContext) -> Iterator[None]:
    """A long review makes way for short ones. What it has built is cached, so it resumes cheaply.

    A turn begins with the first new result, so each one gets further than the last.
    """
    seconds = job.settings.turn_seconds
    is_warming = job.task.event.kind is EventKind.WARM  # which makes way at once, for anything
    began: float | None = None
    is_over = False

    def make_way() -> None:
        nonlocal began, is_over
        began = began or time.monotonic()
        is_over = is_over or (time.monotonic() - began > seconds and job.tasks.is_anyone_waiting())
        is_over = is_over or (is_warming and job.tasks.has_real_work())
        if is_over:
            raise _TurnIsOver

    if is_warming or (seconds and job.task.turns < _MOST_TURNS):
        cache.after_storing.append(make_way)
    try:
        yield
    except Exception:
        if is_over:  # whichever thread's error arrives first
            raise _TurnIsOver from None
        raise
    finally:
        cache.after_storing.clear()


@contextmanager
def _holding(lease: SubjectLease) -> Iterator[None]:
    """Keeps the lease, and ends a job that could otherwise run beside its own replacement."""
    finished = threading.Event()
    watcher = threading.Thread(target=_watch, args=(lease, os.getppid(), finished), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _watch(lease: SubjectLease, worker: int, finished: threading.Event) -> None:
    while not finished.wait(_LEASE_RENEWAL_SECONDS):
        may_go_on = os.getppid() == worker
        with suppress(RedisError):  # no other job can take it while Valkey is down
            may_go_on = may_go_on and lease.hold()
        if not may_go_on:
            log.error("Ending a job that has lost its worker or its lease")
            os.killpg(os.getpid(), signal.SIGKILL)  # RQ made the job its process group's leader
