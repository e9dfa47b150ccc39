"""Prometheus metrics. They come from Valkey, so every receiver gives the same ones."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from redis import Redis
from rq import Queue, Worker
from rq.utils import now

from ci_bot.service.store import counters
from ci_bot.service.store.tasks import Tasks

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
_COUNTERS = {
    "webhooks": "Webhooks that were queued",
    "reviews": "Reviews whose result was posted",
    "jobs": "Jobs, by how they ended",
    "job_seconds": "Time spent in jobs",
    "cache_lookups": "Look-ups of builds, charts and downloads",
    "forge_errors": "Failures of the forge that held up a job",
}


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
        totals = list(counters.read(self.valkey))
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
        up_to = accumulate(in_bucket[bound] for bound in counters.BUCKETS)
        family.add_metric([stage], list(zip(counters.BUCKETS, up_to, strict=True)), seconds[stage])
    return family


def _age(queue: Queue) -> float:
    times = [job.enqueued_at for job in queue.get_jobs(0, 1) if job.enqueued_at]
    return (now() - times[0]).total_seconds() if times else 0
