"""Full reports, kept as finished pages so that any later release can serve them."""

import gzip
import secrets
from typing import NamedTuple

from redis import Redis


class Page(NamedTuple):
    gzipped: bytes
    # A Content-Security-Policy names the page's own script, so it is stored with it.
    policy: str


def new_id() -> str:
    """Whoever knows it can read the page."""
    return secrets.token_urlsafe(24)


def put(valkey: Redis, report_id: str, html: str, policy: str, days: int) -> None:
    gzipped = gzip.compress(html.encode(errors="replace"), compresslevel=6)
    with valkey.pipeline() as steps:
        steps.hset(_key(report_id), mapping={"version": 1, "gzip": gzipped, "policy": policy})
        steps.expire(_key(report_id), days * 24 * 3600)
        steps.execute()


def get(valkey: Redis, report_id: str) -> Page | None:
    gzipped, policy = valkey.hmget(_key(report_id), ["gzip", "policy"])
    if isinstance(gzipped, bytes) and isinstance(policy, bytes):
        return Page(gzipped, policy.decode())
    return None


def _key(report_id: str) -> str:
    return f"ci-bot:report:{report_id}"
