"""Prometheus metrics. They are counted in Valkey, so every receiver gives the same ones."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from redis import Redis
from redis.client import Pipeline
from rq import Queue, Worker
from rq.utils import now

from ci_bot.service.store.tasks import Tasks

# The upper bounds of the histogram of stages, in seconds.
BUCKETS = ("0.1", "0.25", "0.5", "1", "2.5", "5", "10", "30", "60", "180", "600", "+Inf")
_KEY = "ci-bot:counters:v1"
CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
_COUNTERS = {
    "webhooks": "Webhooks that were queued",
    "reviews": "Reviews whose result was posted",
    "jobs": "Jobs, by how they ended",
    "job_seconds": "Time spent in jobs",
    "cache_lookups": "Look-ups of builds, charts and downloads",
    "forge_errors": "Failures of the forge that held up a job",
}


# Those of the running job, if there is one.
_held_back: list[Pipeline] = []


def add(valkey: Redis, name: str, amount: float = 1, **labels: str) -> None:
    store = _held_back[-1] if _held_back else valkey
    store.hincrbyfloat(_KEY, json.dumps([name, labels], sort_keys=True), amount)


@contextmanager
def written_last(valkey: Redis) -> Iterator[None]:
    """Each write waits for Valkey's disk, and nobody should wait for a count."""
    _held_back.append(valkey.pipeline())
    try:
        yield
    finally:
        _held_back.pop().execute()


def observe(valkey: Redis, stage: str, seconds: float) -> None:
    bucket = next(bound for bound in BUCKETS if seconds <= float(bound))
    add(valkey, "stages", stage=stage, bucket=bucket)
    add(valkey, "stage_seconds", seconds, stage=stage)


@contextmanager
def timed(valkey: Redis, stage: str) -> Iterator[None]:
    """Counts only a stage that finishes."""
    started = time.monotonic()
    yield
    observe(valkey, stage, time.monotonic() - started)


def read(valkey: Redis) -> Iterator[tuple[str, dict[str, str], float]]:
    for field, total in sorted(valkey.hscan_iter(_KEY)):
        name, labels = json.loads(field)
        yield name, labels, float(total)


def exposition(valkey: Redis) -> bytes:
    return generate_latest(_FromValkey(valkey))


@dataclass
class _FromValkey(Collector):
    valkey: Redis

    def collect(self) -> Iterator[Metric]:
        queues = Tasks(self.valkey).queues
        length = GaugeMetricFamily("ci_bot_queue_length", "Waiting jobs", labels=["queue"])
        age = GaugeMetricFamily("ci_bot_queue_age_seconds", "The longest wait", labels=["queue"])
        for queue in queues:
            length.add_metric([queue.name], queue.count)
            age.add_metric([queue.name], _age(queue))
        yield from (length, age)
        yield GaugeMetricFamily("ci_bot_workers", "Live workers", Worker.count(queue=queues[0]))
        families = {n: Metric(f"ci_bot_{n}", text, "counter") for n, text in _COUNTERS.items()}
        totals = list(read(self.valkey))
        for name, labels, total in totals:
            if name in families:
                families[name].add_sample(f"ci_bot_{name}_total", labels, total)
        yield from families.values()
        yield _stages(totals)


def _stages(totals: list[tuple[str, dict[str, str], float]]) -> Metric:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    seconds: dict[str, float] = defaultdict(float)
    for name, labels, total in totals:
        if name == "stages":
            counts[labels["stage"]][labels["bucket"]] = int(total)
        elif name == "stage_seconds":
            seconds[labels["stage"]] = total
    family = HistogramMetricFamily("ci_bot_stage_seconds", "Time by stage", labels=["stage"])
    for stage, in_bucket in counts.items():
        up_to = accumulate(in_bucket[bound] for bound in BUCKETS)
        family.add_metric([stage], list(zip(BUCKETS, up_to, strict=True)), seconds[stage])
    return family


def _age(queue: Queue) -> float:
    times = [job.enqueued_at for job in queue.get_jobs(0, 1) if job.enqueued_at]
    return (now() - times[0]).total_seconds() if times else 0
