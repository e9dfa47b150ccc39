"""Connects to Valkey or Redis."""

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.exceptions import AskError, ClusterCrossSlotError, ClusterError, ReadOnlyError
from redis.retry import Retry

from ci_bot.core.config.service import Settings
from ci_bot.core.errors import CiBotError


def connect(settings: Settings, timeout: float, retry: Retry | None = None) -> Redis:
    """Fails within seconds, so that a forge gets an answer before it gives up on a webhook."""
    if not settings.redis_url:
        raise CiBotError(
            "Set CI_BOT_REDIS_URL (redis_url in app.yaml) to the Valkey or Redis that receivers "
            "and workers share, or run `ci-bot serve`, which brings its own."
        )
    try:
        return Redis.from_url(
            settings.redis_url.get_secret_value(),
            socket_connect_timeout=2,
            socket_timeout=timeout,
            retry=retry or Retry(NoBackoff(), 1),  # a restart closes connections
            # A failover can leave them open, to what is now a replica. A new one finds the primary.
            retry_on_error=[ReadOnlyError],
        )
    except (ValueError, TypeError):
        raise CiBotError("redis_url is not an address such as redis://host:6379/0.") from None


def trouble(error: RedisError) -> tuple[str, str]:
    """What is wrong and what to do, in words that give no address away."""
    if isinstance(error, ClusterCrossSlotError | ClusterError | AskError):
        return (
            "Valkey is in cluster mode, which ci-bot does not support.",
            "Use one server, or a primary with replicas.",
        )
    if isinstance(error, ReadOnlyError):
        return (
            "Valkey is a read-only replica.",
            "Set CI_BOT_REDIS_URL to an address that always leads to the primary.",
        )
    return "Valkey is down, or takes no jobs.", "Start it, or correct CI_BOT_REDIS_URL."
