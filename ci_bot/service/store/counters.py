"""Totals over all processes, for /metrics."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager

from redis import Redis

# The upper bounds of the histogram of stages, in seconds.
BUCKETS = ("0.1", "0.25", "0.5", "1", "2.5", "5", "10", "30", "60", "180", "600", "+Inf")
_KEY = "ci-bot:counters:v1"


def add(valkey: Redis, name: str, amount: float = 1, **labels: str) -> None:
    valkey.hincrbyfloat(_KEY, json.dumps([name, labels], sort_keys=True), amount)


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
