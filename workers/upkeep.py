"""What a worker does between jobs, so that nothing stays lost."""

import json
import logging
import secrets
import time
from contextlib import suppress

from pydantic import ValidationError
from redis import Redis

from ci_bot.core.config.service import FORGE_NAMES, Settings
from ci_bot.core.folders import cache_folder
from ci_bot.forges.events import Event, EventKind
from ci_bot.service.store.tasks import Task, Tasks

log = logging.getLogger(__name__)

# A random value that lasts as long as Valkey's data does.
_EPOCH = "ci-bot:epoch"
_SECONDS_BETWEEN_SEARCHES = 20


class Upkeep:
    def __init__(self, settings: Settings, valkey: Redis) -> None:
        self._settings, self._valkey, self._tasks = settings, valkey, Tasks(valkey)
        self._strays: set[str] = set()
        self._searched = 0.0

    def run(self) -> None:
        self._keep_repositories()
        if time.monotonic() - self._searched > _SECONDS_BETWEEN_SEARCHES:
            self.put_back_strays()
        interval = self._settings.sweep_interval
        if interval and self._valkey.set("ci-bot:swept", 1, nx=True, ex=interval):
            self._sweep()

    def put_back_strays(self) -> None:
        """Those seen twice: every job is one for a moment, as it starts."""
        strays, self._searched = self._tasks.strays(), time.monotonic()
        for job_id in strays & self._strays:
            log.warning("Queued a job again that was taken and never started")
            self._tasks.put_back(job_id)
        self._strays = strays - self._strays

    def _keep_repositories(self) -> None:
        """Each worker has a copy of the list of repositories, for a Valkey that loses its own."""
        file = cache_folder() / "repositories.json"
        self._valkey.set(_EPOCH, secrets.token_hex(8), nx=True)
        epoch, copy = repr(self._valkey.get(_EPOCH)), None
        with suppress(OSError, ValueError, LookupError, TypeError):
            copy = json.loads(file.read_bytes())
            lost = [(f, name) for f in FORGE_NAMES for name in copy[f] if copy["epoch"] != epoch]
            for forge, repository in lost:
                self._tasks.add_repository(forge, repository)
            if lost:
                self._valkey.delete("ci-bot:swept")
        known = {forge: sorted(self._tasks.repositories(forge)) for forge in FORGE_NAMES}
        current = {"version": 1, "epoch": epoch} | {str(k): v for k, v in known.items()}
        if current != copy:
            with suppress(OSError):
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                draft = file.with_suffix(f".{secrets.token_hex(4)}")
                try:
                    draft.write_text(json.dumps(current))
                    draft.replace(file)
                finally:
                    draft.unlink(missing_ok=True)

    def _sweep(self) -> None:
        for name in FORGE_NAMES:
            forge = self._settings.forge(name)
            if not forge.can_log_in:
                continue
            known = self._tasks.repositories(name) | {path.lower() for path in forge.repositories}
            for repository in filter(forge.allows, known):
                with suppress(ValidationError):  # a pattern, which names no one repository
                    event = Event(kind=EventKind.SWEEP, repository=repository)
                    self._tasks.add(Task(forge=name, event=event))
