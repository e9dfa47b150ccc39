"""What a worker does between jobs, so that nothing stays lost."""

import json
import logging
import secrets
import time
from contextlib import suppress
from socket import gethostname

from pydantic import ValidationError
from redis import Redis

from ci_bot.core.config.service import FORGE_NAMES, ForgeSettings, Settings
from ci_bot.core.folders import cache_folder
from ci_bot.forges.events import NO_REPOSITORY, Event, EventKind
from ci_bot.service.store.roster import Roster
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
        self._schedule()

    def warm_caches(self) -> None:
        """At the start. The workers of one machine start together, and one of them will do."""
        if not (self._settings.warm_cache and self._is_due(f"ci-bot:warm:{gethostname()}", 10)):
            return
        for name, forge in self._settings.forges.items():
            if forge.can_log_in:
                known = self._known(name, forge)
                active = self._active(name, forge, known)
                self._add(name, EventKind.WARM, active if known else {NO_REPOSITORY})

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
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            copy = json.loads(file.read_bytes())
            stored = {name: copy[name] for name in FORGE_NAMES} | copy.get("instances", {})
            lost = [(f, name) for f in stored for name in stored[f] if copy["epoch"] != epoch]
            for forge, repository in lost:
                self._tasks.add_repository(forge, repository)
            if lost:
                self._valkey.delete("ci-bot:swept")
        known = {forge: sorted(self._tasks.repositories(forge)) for forge in self._settings.forges}
        sections: dict[str, object] = {name: known.pop(name) for name in FORGE_NAMES}
        current = {"version": 1, "epoch": epoch, **sections, "instances": known}
        if current != copy:
            with suppress(OSError):
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                draft = file.with_suffix(f".{secrets.token_hex(4)}")
                try:
                    draft.write_text(json.dumps(current))
                    draft.replace(file)
                finally:
                    draft.unlink(missing_ok=True)

    def _schedule(self) -> None:
        sweeps = self._is_due("ci-bot:swept", self._settings.sweep_interval)
        rests = self._tasks.rests_from_polls()
        for name, forge in self._settings.forges.items():
            if not forge.can_log_in:
                continue
            polls = not rests and self._is_due(f"ci-bot:polls:{name}", forge.poll_seconds)
            if polls or sweeps:
                known = self._share(name) if forge.poll_seconds else self._known(name, forge)
                self._visit(name, forge, known, polls, sweeps)

    def _share(self, name: str) -> set[str]:
        """Of two logins to one server, only one may poll a repository, or each would comment.

        It is one that names the repository in full, or else the last that has found it.
        """
        logins = self._settings.same_server(name)
        polling = {n: forge for n, forge in logins.items() if forge.poll_seconds}
        owners = {each: n for n, forge in polling.items() for each in self._known(n, forge)}
        for claimants in (logins, polling):
            owners |= {each: n for n, forge in claimants.items() for each in forge.named}
        return {each for each, owner in owners.items() if owner == name}

    def _known(self, name: str, forge: ForgeSettings) -> set[str]:
        listed = Roster(self._valkey, name).listed() if forge.poll_seconds else set()
        return set(filter(forge.allows, self._tasks.repositories(name) | forge.named | listed))

    def _active(self, name: str, forge: ForgeSettings, known: set[str]) -> set[str]:
        with_flux = Roster(self._valkey, name).with_flux()
        return (known & with_flux) | set(filter(forge.expects_flux, known))

    def _visit(
        self, name: str, forge: ForgeSettings, known: set[str], polls: bool, sweeps: bool
    ) -> None:
        """A repository without Flux is not polled, and is swept only once a day or on a change."""
        roster = Roster(self._valkey, name)
        active = self._active(name, forge, known)
        if polls:
            between = max(forge.poll_seconds, self._settings.sweep_interval)
            if forge.has_patterns and self._is_due(f"ci-bot:discovered:{name}", between):
                self._add(name, EventKind.DISCOVER, {NO_REPOSITORY})
            self._add(name, EventKind.POLL, active)
        self._add(name, EventKind.SWEEP, roster.unswept(known) | (active if sweeps else set()))

    def _is_due(self, key: str, seconds: int) -> bool:
        """For one worker only."""
        return bool(seconds and self._valkey.set(key, 1, nx=True, ex=seconds))

    def _add(self, forge: str, kind: EventKind, repositories: set[str]) -> None:
        for repository in sorted(repositories):
            with suppress(ValidationError):  # a name that no webhook could carry either
                self._tasks.add(Task(forge=forge, event=Event(kind=kind, repository=repository)))
