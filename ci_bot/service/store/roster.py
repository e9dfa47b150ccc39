"""Which of a forge's repositories have Flux, and which are due a sweep. It can all be rebuilt."""

import time
import zlib
from collections.abc import Iterable, Mapping

from redis import Redis

_DAY = 24 * 3600
# Each sweep that finds Flux says so again, and every repository is swept within a day.
_FLUX_COUNTS_FOR = 2 * _DAY


class Roster:
    """Repositories are named in lower case."""

    def __init__(self, valkey: Redis, forge: str) -> None:
        self._valkey = valkey
        self._with_flux, self._swept, self._listed = (
            f"ci-bot:{name}:v1:{forge}" for name in ("with-flux", "swept", "listed")
        )

    def note_flux(self, repository: str) -> None:
        self._valkey.hset(self._with_flux, repository.lower(), str(time.time()))

    def forget_flux(self, repository: str) -> None:
        self._valkey.hdel(self._with_flux, repository.lower())

    def with_flux(self) -> set[str]:
        recent = time.time() - _FLUX_COUNTS_FOR
        return {name for name, at in self._read(self._with_flux).items() if float(at) > recent}

    def note_sweep(self, repository: str) -> None:
        self._valkey.hset(self._swept, repository.lower(), str(time.time()))

    def unswept(self, repositories: Iterable[str]) -> set[str]:
        """Those not swept today, or changed since. Each one's day begins at a time of its own."""
        swept, now = self._read(self._swept), time.time()
        return {
            name
            for name in repositories
            if now - float(swept.get(name, 0)) > (now - zlib.crc32(name.encode())) % _DAY
        }

    def listed(self) -> set[str]:
        """Those that the forge last listed as the bot's."""
        return set(self._read(self._listed))

    def put_listed(self, activity: Mapping[str, str]) -> None:
        before, now = self._read(self._listed), {k.lower(): v for k, v in activity.items()}
        polled = self.with_flux()
        with self._valkey.pipeline() as steps:
            for name in before.keys() - now.keys():
                steps.hdel(self._listed, name)
            for name in (name for name in now if now[name] != before.get(name)):
                steps.hset(self._listed, name, now[name])
                if name not in polled:
                    steps.hdel(self._swept, name)
            steps.execute()

    def _read(self, key: str) -> dict[str, str]:
        entries = self._valkey.hscan_iter(key, count=1000)
        return {name.decode(): value.decode() for name, value in entries}
