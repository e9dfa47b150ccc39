"""The queue. A job's one argument is a `Task` as JSON."""

import logging
import random
import time
from datetime import timedelta

from pydantic import BaseModel, ConfigDict, Field
from redis import Redis
from rq import Queue, Retry
from rq.serializers import JSONSerializer
from rq.utils import now

from ci_bot.forges.events import Event, EventKind

log = logging.getLogger(__name__)

# Workers take from the second only when the first is empty.
QUEUES = ("ci-bot", "ci-bot-background")
_CAN_WAIT = (EventKind.REFRESH, EventKind.SWEEP, EventKind.DISCOVER, EventKind.WARM)
_OF_A_BRANCH = (EventKind.PUSH, EventKind.WATCH)
# Queued jobs name it, so it must stay importable under this name.
JOB = "workers.jobs.run"
# How often RQ starts a job again whose process died. The last starts only report the failure.
RESTARTS = 5
_DAY = 24 * 3600
_WEEK = 7 * _DAY
_REPOSITORIES = "ci-bot:repositories"
_RESTING = "ci-bot:resting"
_JOB_KEY = "rq:job:"
_PICKED_UP_WITHIN = timedelta(seconds=1)
_MOST_LOOKED_AT = 50
_LONGEST_WAIT = 300
# About a day's worth. After that only sweeps try, and they skip what has been deleted.
_MOST_ATTEMPTS = 300
_LEASE_SECONDS = 45

_HOLD = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then
  local job, start = string.match(holder, '^(.*):(%d+)$')
  if job ~= ARGV[3] or tonumber(start) > tonumber(ARGV[4]) then return 0 end
end
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
return 1
"""
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"


def back_off(tries: int) -> float:
    """Seconds to wait: 2, 4, 8 and so on, spread so that jobs that failed together part."""
    return min(2.0**tries, _LONGEST_WAIT) * random.uniform(1, 1.1)


class Task(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: int = 1
    # The name of the instance.
    forge: str
    event: Event
    delivery: str = ""
    received: float = Field(default_factory=time.time)
    failures: int = 0
    # How often it has made way for other jobs.
    turns: int = 0
    # How many reviews in a row have met a passing fault.
    attempts: int = 0
    # It comes from a search for what was missed, and not from what someone just did.
    catching_up: bool = False

    @property
    def can_wait(self) -> bool:
        """Such work leaves the last of the rate limit to the rest."""
        return self.catching_up or self.event.kind in _CAN_WAIT

    @property
    def is_background(self) -> bool:
        return self.can_wait or (self.event.kind in _OF_A_BRANCH and not self.event.asked)

    @property
    def waiting_key(self) -> str:
        """The same for tasks of which one can stand for all. Empty if each must run."""
        if self.attempts or not (self.is_background or self.event.kind is EventKind.POLL):
            return ""
        return f"ci-bot:waiting:{self.event.kind}:{self.subject}"

    @property
    def subject(self) -> str:
        """What it is about. One worker at a time handles a subject."""
        event = self.event
        number = event.number if event.kind is not EventKind.QUEUE else 0
        name = number or event.commit or (f"branch:{event.branch}" if event.branch else "all")
        name = f"warm:{name}" if event.kind is EventKind.WARM else name  # it keeps no job out
        return f"{self.forge}:{event.repository.lower()}:{name}"

    def then(self, kind: EventKind, **ids: object) -> "Task":
        """A task that follows from this one."""
        event = Event.model_validate({"kind": kind, "repository": self.event.repository, **ids})
        return Task(forge=self.forge, event=event, delivery=self.delivery)


class Tasks:
    def __init__(self, valkey: Redis) -> None:
        self._valkey = valkey
        self.queues = [Queue(name, valkey, serializer=JSONSerializer) for name in QUEUES]

    def add(self, task: Task, delay: float = 0) -> None:
        urgent, background = self.queues
        queue = background if task.is_background else urgent
        if task.waiting_key and self._joins_another(task):
            return
        argument = task.model_dump(mode="json", exclude_defaults=True) | {"version": task.version}
        options = {
            "description": f"{task.event.kind} {task.subject}",
            "retry": Retry(RESTARTS),
            "job_timeout": -1,  # the worker's parent keeps the time, where no `except` can hide it
            "result_ttl": 0,
            "failure_ttl": _WEEK,
        }
        if delay > 0:
            job = queue.enqueue_in(timedelta(seconds=delay), JOB, argument, **options)
        else:
            job = queue.enqueue(JOB, argument, **options)
        if task.waiting_key:
            self._valkey.set(task.waiting_key, job.id, ex=_DAY)

    def rehearse(self) -> None:
        """Raises if a webhook could not be queued. A replica and a cluster answer a ping too."""
        queue = Queue("ci-bot-rehearsal", self._valkey, serializer=JSONSerializer)
        with self._valkey.pipeline() as steps:
            job = queue.enqueue(JOB, pipeline=steps)
            steps.delete(job.key, queue.key)
            steps.srem(queue.redis_queues_keys, queue.key)
            steps.execute()

    def _joins_another(self, task: Task) -> bool:
        """The time goes in first: a job that has not started by the next step will see it."""
        asked = f"{task.waiting_key}:asked"
        self._valkey.zadd(asked, {"last": task.received}, gt=True)
        self._valkey.expire(asked, _DAY)
        other = self._valkey.get(task.waiting_key)
        if not isinstance(other, bytes):
            return False
        return self._valkey.hget(_JOB_KEY + other.decode(), "status") in (b"queued", b"scheduled")

    def as_last_asked(self, task: Task) -> Task:
        """With the time of the newest task that it stands for."""
        last = task.waiting_key and self._valkey.zscore(f"{task.waiting_key}:asked", "last")
        return task.model_copy(update={"received": max(task.received, last or 0)})

    def add_once(self, task: Task, delay: float) -> None:
        """Run after `delay`, which stands for every further one of its kind and subject."""
        key = f"ci-bot:burst:{task.event.kind}:{task.subject}"
        if not self._valkey.exists(key):
            self.add(task, delay)
            # The scheduler rounds down to whole seconds, and the key must not outlive the wait.
            if delay > 1:
                self._valkey.set(key, 1, px=int((delay - 1) * 1000))

    def try_again(self, task: Task, reason: str) -> None:
        """For a review that met a passing fault. A merge request's status stays up meanwhile."""
        if task.attempts >= _MOST_ATTEMPTS:
            return
        again = task
        if task.event.kind in (EventKind.LOOK, EventKind.RERUN, EventKind.REFRESH):
            again = task.then(EventKind.REFRESH, number=task.event.number)
        attempts = task.attempts + 1
        wait = back_off(attempts)
        log.warning("Could not check, and trying again in %.0f s. %s", wait, reason)
        counts = {"attempts": attempts, "failures": 0, "turns": 0}
        self.add_once(again.model_copy(update=counts), wait)

    def rest_from_polls(self, seconds: int) -> None:
        """Polls go first, so without a rest slow ones would keep refreshes waiting for good."""
        self._valkey.set(_RESTING, 1, ex=max(seconds, 1))

    def rests_from_polls(self) -> bool:
        return bool(self._valkey.exists(_RESTING))

    def is_anyone_waiting(self) -> bool:
        """Whether a job that people wait for has found no worker, and has not had a turn yet."""
        return any(
            job.enqueued_at
            and now() - job.enqueued_at > _PICKED_UP_WITHIN
            and not job.args[0].get("turns")
            for job in self.queues[0].get_jobs(0, _MOST_LOOKED_AT)
        )

    def has_real_work(self) -> bool:
        """Whether anything is queued besides polls and the filling of caches."""
        jobs = (job for queue in self.queues for job in queue.get_jobs(0, _MOST_LOOKED_AT))
        kinds = {job.args[0]["event"]["kind"] for job in jobs}
        return bool(kinds - {EventKind.WARM, EventKind.POLL})

    def strays(self) -> set[str]:
        """Jobs that have left their queue and not started, as when a worker dies in between."""
        listed = {job_id for queue in self.queues for job_id in queue.job_ids}
        keys = self._valkey.scan_iter(f"{_JOB_KEY}*", count=5000, _type="hash")
        others = {key.decode().removeprefix(_JOB_KEY) for key in keys} - listed
        return {
            each for each in others if self._valkey.hget(_JOB_KEY + each, "status") == b"queued"
        }

    def put_back(self, job_id: str) -> None:
        origin = self._valkey.hget(_JOB_KEY + job_id, "origin")
        for queue in (queue for queue in self.queues if queue.name.encode() == origin):
            if self._valkey.set(f"ci-bot:stray:{job_id}", 1, nx=True, ex=60):
                queue.push_job_id(job_id, at_front=True)

    def was_delivered(self, forge: str, delivery: str) -> bool:
        return bool(self._valkey.exists(f"ci-bot:delivery:{forge}:{delivery}"))

    def mark_delivered(self, task: Task) -> None:
        """Only once the task is queued, or a redelivery after a failure would be dropped."""
        self.add_repository(task.forge, task.event.repository)
        if task.delivery:
            self._valkey.set(f"ci-bot:delivery:{task.forge}:{task.delivery}", 1, ex=_WEEK)

    def repositories(self, forge: str) -> set[str]:
        """Those that have sent a webhook."""
        entries = (
            entry.decode().partition(":") for entry in self._valkey.sscan_iter(_REPOSITORIES)
        )
        return {repository for name, _, repository in entries if name == forge}

    def add_repository(self, forge: str, repository: str) -> None:
        self._valkey.sadd(_REPOSITORIES, f"{forge}:{repository.lower()}")

    def forget_repository(self, forge: str, repository: str) -> None:
        self._valkey.srem(_REPOSITORIES, f"{forge}:{repository.lower()}")


class SubjectLease:
    """Lets one job at a time, on any host, work on a subject.

    A job that is started again takes the lease at once from its earlier self, dead or not.
    """

    def __init__(self, valkey: Redis, subject: str, job: str, restarts: int) -> None:
        self._valkey, self._key = valkey, f"ci-bot:lease:{subject}"
        self._holder, self._parts = f"{job}:{restarts}", (job, restarts)

    def hold(self) -> bool:
        """Take or renew it. False if another job has it."""
        return bool(
            self._valkey.eval(_HOLD, 1, self._key, self._holder, _LEASE_SECONDS, *self._parts)
        )

    def release(self) -> None:
        self._valkey.eval(_RELEASE, 1, self._key, self._holder)
