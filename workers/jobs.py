"""The one job. It runs in a process of its own, which the worker forks."""

import logging
import random
import time

from redis import Redis, RedisError
from rq import get_current_job
from rq.job import Job

from ci_bot.core.config.service import Settings
from ci_bot.core.config.service_logging import about
from ci_bot.core.errors import CiBotError, Transient
from ci_bot.core.git.mirror import FetchFailed
from ci_bot.core.objects import Json
from ci_bot.core.text import code
from ci_bot.core.tools import cache
from ci_bot.forges.errors import ForgeError, RateLimited, Refused
from ci_bot.forges.events import Kind
from ci_bot.service.conversation import dispatch
from ci_bot.service.conversation.desk import Desk
from ci_bot.service.store import counters
from ci_bot.service.store.leases import Lease
from ci_bot.service.store.tasks import QUEUES, RESTARTS, Task, back_off
from workers import context
from workers.turns import TurnIsOver, taking_turns
from workers.watchdog import guarded

log = logging.getLogger(__name__)

# Where the worker notes, in a job's meta, what ended its process, and how often.
CAUSE, KILLS = "cause", "kills"
_MOST_KILLS = 2
# A worker's own death is seldom its job's fault, so that is borne more often.
_MOST_RESTARTS = RESTARTS - 1
# While the forge is down, even a failure cannot be posted. This many tries span about a day.
_MOST_FAILURES = 300


def run(argument: Json) -> None:
    job, task, worker = get_current_job(), Task.model_validate(argument), context.current()
    assert job
    desk = Desk(worker.settings, job.connection, task, worker.options(job.connection))
    lease, started = Lease(job.connection, task.subject, job.id, _restarts(job)), time.monotonic()
    with about(delivery=task.delivery, subject=task.subject):
        if not _is_wanted(worker.settings, task):
            log.warning("Dropped: the settings no longer cover this repository")
        elif not lease.hold():
            desk.tasks.add(task, delay=2)
        else:
            if job.enqueued_at and job.origin == QUEUES[0]:
                waited = time.time() - job.enqueued_at.timestamp()
                counters.observe(job.connection, "queue", max(waited, 0))
            cache.lookups.clear()
            with guarded(lease):
                ending = _attempt(desk, job)
            lease.release()
            _count(job.connection, task.event.kind, ending, time.monotonic() - started)


def _attempt(desk: Desk, job: Job) -> str:
    """Trouble with the forge is tried again later. Anything else ends as a failed status."""
    if job.meta.get(KILLS, 0) >= _MOST_KILLS:
        return _give_up(desk, job.meta[CAUSE])
    if _restarts(job) >= _MOST_RESTARTS:
        return _give_up(desk, "The worker stopped while it ran this job.", transient=True)
    try:
        with taking_turns(desk.tasks, desk.task, desk.settings.turn_seconds):
            dispatch.handle(desk)
    except RedisError:
        raise
    except TurnIsOver:
        desk.tasks.add(desk.task.model_copy(update={"turns": desk.task.turns + 1}))
        return "made-way"
    except (ForgeError, FetchFailed) as error:
        _count_error(desk, error)
        if isinstance(error, RateLimited) or desk.task.failures < desk.settings.retries:
            return _later(desk, error)
        return _give_up(desk, str(error), transient=True)
    except CiBotError as error:
        return _give_up(desk, str(error), transient=isinstance(error, Transient))
    except OSError as error:
        log.exception("The worker's machine failed the job: %s", error.strerror)
        return _give_up(
            desk, f"The worker's machine reported {code(error.strerror)}.", transient=True
        )
    except Exception as error:
        log.exception("Internal error")
        kind = code(type(error).__name__)
        return _give_up(desk, f"ci-bot hit an internal error ({kind}). Its log has the details.")
    return "done"


def _give_up(desk: Desk, reason: str, transient: bool = False) -> str:
    log.error("Giving up. %s", reason)
    try:
        dispatch.give_up(desk, reason, transient)
    except ForgeError as error:
        _count_error(desk, error)
        if not isinstance(error, Refused) and desk.task.failures < _MOST_FAILURES:
            return _later(desk, error)
        log.error("The failure could not be posted. %s", error)
    except RedisError:
        raise
    except Exception:
        log.exception("The failure could not be posted")
    return "failed"


def _later(desk: Desk, error: CiBotError) -> str:
    task = desk.task
    if isinstance(error, RateLimited):
        wait = (error.seconds + 1) * random.uniform(1, 1.1)  # the scheduler rounds down
    else:
        task = task.model_copy(update={"failures": task.failures + 1})
        wait = back_off(task.failures)
    log.warning("Trying again in %.0f s. %s", wait, error)
    desk.tasks.add(task, wait)
    return "rate-limited" if isinstance(error, RateLimited) else "postponed"


def _restarts(job: Job) -> int:
    return RESTARTS - (job.retries_left or 0)


def _is_wanted(settings: Settings, task: Task) -> bool:
    forge = settings.forge(task.forge)
    return forge.can_log_in and forge.allows(task.event.repository)


def _count_error(desk: Desk, error: ForgeError | FetchFailed) -> None:
    status = str(error.status or "none") if isinstance(error, ForgeError) else "git"
    counters.add(desk.valkey, "forge_errors", forge=desk.task.forge, status=status)


def _count(valkey: Redis, kind: Kind, ending: str, seconds: float) -> None:
    log.info("Job %s: %s after %.1f s", kind, ending, seconds)
    for (name, found), times in cache.lookups.items():
        result = "hit" if found else "miss"
        counters.add(valkey, "cache_lookups", times, cache=name.partition("-")[0], result=result)
    counters.add(valkey, "jobs", kind=kind, ending=ending)
    counters.add(valkey, "job_seconds", seconds, kind=kind)
