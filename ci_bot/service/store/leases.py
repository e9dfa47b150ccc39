"""Lets one job at a time, on any host, work on a subject."""

from redis import Redis

SECONDS = 45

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


class Lease:
    """A job that is started again takes the lease at once from its earlier self, dead or not."""

    def __init__(self, valkey: Redis, subject: str, job: str, restarts: int) -> None:
        self._valkey, self._key = valkey, f"ci-bot:lease:{subject}"
        self._holder, self._parts = f"{job}:{restarts}", (job, restarts)

    def hold(self) -> bool:
        """Take or renew it. False if another job has it."""
        return bool(self._valkey.eval(_HOLD, 1, self._key, self._holder, SECONDS, *self._parts))

    def release(self) -> None:
        self._valkey.eval(_RELEASE, 1, self._key, self._holder)
