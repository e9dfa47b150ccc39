"""What all workers share of one login's rate limits, and what spares calls: answers and tokens."""

import base64
import hashlib
import hmac
import random
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken
from redis import Redis

from ci_bot.core.config.service import GitHubSettings, Settings
from ci_bot.forges.memory import Memory
from ci_bot.service.store.tasks import Task

_MINUTE, _HOUR = 60, 3600
# Work that nobody waits for leaves this share of the calls to reviews and commands.
_RESERVE = 0.2
# GitHub takes 80 new comments or checks a minute and 500 an hour, and no header counts them down.
# For each span of seconds: after so many, the rest are left to reviews and commands.
_BACKGROUND_WRITES = {_MINUTE: 40, _HOUR: 350}
# It also takes 900 points a minute: one for a read, even if that is not counted, and five for a
# write. After so many points in so many seconds, the rest are left likewise.
_BACKGROUND_POINTS, _POINT_SECONDS, _POINTS_FOR_A_WRITE = 180, 20, 5
# So many writes in so many seconds: a pace that would use up the hour's.
_RUSH_WRITES, _RUSH_SECONDS = 50, 300
# Jobs that wait together come back over so many seconds.
_SPREAD = 30


class Allowance(Memory):
    def __init__(self, valkey: Redis, settings: Settings, forge: str, repository: str) -> None:
        own = settings.forge(forge)
        # Each installation of an App has limits of its own.
        owner = repository.partition("/")[0].lower() if own.is_app else ""
        self._valkey, self._scope = valkey, f"{forge}:{owner}"
        self._has_hidden_limits = own.kind == "github"
        key = own.private_key if isinstance(own, GitHubSettings) and own.is_app else own.token
        # Whoever reads Valkey learns no token, and a new login starts with nothing.
        self._secret = hashlib.sha256(f"{own.url} {key.get_secret_value()}".encode()).digest()
        self._cipher = Fernet(base64.urlsafe_b64encode(self._derived("cipher")))

    def recall(self, key: str) -> bytes | None:
        if stored := self._valkey.get(self._key(key)):
            with suppress(InvalidToken):
                return self._cipher.decrypt(stored)
        return None

    def remember(self, key: str, value: bytes, seconds: float) -> None:
        if seconds >= 1:
            self._valkey.set(self._key(key), self._cipher.encrypt(value), ex=int(seconds))

    def forget(self, key: str) -> None:
        self._valkey.delete(self._key(key))

    def note_answer(self, verb: str, headers: Mapping[str, str]) -> None:
        named = {name.lower().removeprefix("x-"): value for name, value in headers.items()}
        figures = [named.get(f"ratelimit-{name}", "") for name in ("limit", "remaining", "reset")]
        if not all(map(str.isdecimal, figures)):  # a server without limits
            return
        (limit, remaining, reset), now = map(int, figures), time.time()
        if remaining < limit * _RESERVE:
            self._hold("low", min(reset - now, _HOUR))
        if self._has_hidden_limits:
            self._count(is_write=verb != "GET")

    def _count(self, is_write: bool) -> None:
        points, now = f"ci-bot:points:{self._scope}", time.time()
        with self._valkey.pipeline() as steps:
            if is_write:
                steps.zremrangebyscore(self._writes, 0, now - _HOUR)
                steps.zadd(self._writes, {secrets.token_hex(8): now})
                steps.expire(self._writes, _HOUR)
            steps.set(points, 0, nx=True, ex=_POINT_SECONDS)
            steps.incrby(points, _POINTS_FOR_A_WRITE if is_write else 1)
            if steps.execute()[-1] > _BACKGROUND_POINTS:
                self._hold("busy", self._left("points"))

    def pause(self, seconds: float) -> None:
        """The forge has said to stop. Calls that ignore that can get the bot banned."""
        self._hold("paused", seconds)

    def wait(self, task: Task) -> float:
        """The seconds until it may start. A push is held up by a minute's limits, not an hour's."""
        paused = self._left("paused")
        if not task.is_background:
            return paused
        wait = max(paused, self._left("busy"), self._until_writable(_MINUTE))
        if task.can_wait:
            wait = max(wait, self._left("low"), self._until_writable(_HOUR))
        return wait + random.uniform(1, _SPREAD) if wait > 0 else 0

    def is_in_a_rush(self) -> bool:
        """Then there may not be writes enough for every status and its comments too."""
        lately = self._valkey.zcount(self._writes, time.time() - _RUSH_SECONDS, "+inf")
        return lately >= _RUSH_WRITES

    def _until_writable(self, span: int) -> float:
        place = -_BACKGROUND_WRITES[span]
        found = self._valkey.zrange(self._writes, place, place, withscores=True)
        return float(found[0][1]) + span - time.time() if found else 0

    def _hold(self, why: str, seconds: float) -> None:
        if seconds > self._left(why):
            self._valkey.set(f"ci-bot:{why}:{self._scope}", 1, px=int(seconds * 1000) + 1)

    def _left(self, why: str) -> float:
        return max(self._valkey.pttl(f"ci-bot:{why}:{self._scope}"), 0) / 1000

    @property
    def _writes(self) -> str:
        return f"ci-bot:writes:{self._scope}"

    def _key(self, key: str) -> str:
        return f"ci-bot:memory:v1:{self._derived(f'key {key}').hex()[:32]}"

    def _derived(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(errors="replace"), "sha256")
