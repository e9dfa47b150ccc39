"""The service, as real processes."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import requests
from redis import Redis

from ci_bot.cli.demo.gitea import free_port
from ci_bot.service import metrics
from workers.supervisor import end_with_parent


def eventually(look, seconds=120):
    """The first true value."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while not (value := look()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(pause := min(pause * 1.3, 0.5))
    return value


def processes_in(folder):
    """All parts of a bot work in its folder."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            found += [link.parent.name] * link.readlink().is_relative_to(folder)
    return found


class Bot:
    def __init__(self, folder, forges=(), **settings):
        port = free_port()
        self.folder, self.url, self.processes = folder, f"http://127.0.0.1:{port}", []
        own = {"port": port, "workers": 1, "offline": True, "refresh_delay": 0, "sweep_interval": 0}
        own["sources_check_images"] = False  # also in the benchmark, which has no conftest
        own["warm_cache"] = False
        own |= {"valkey_dir": folder / "valkey", "cache_dir": folder / "cache"}
        own |= {"apiserver": False, "public_url": self.url, "commands_per_minute": 100} | settings
        for forge in forges:
            # A repository's name says how the bot treats it.
            kinds = {"watch": "*/watched-*", "advisory": "*advisory-*"}
            own = {f"{forge.name}_{kind}": pattern for kind, pattern in kinds.items()} | own
        self.environment = {f"CI_BOT_{name.upper()}": str(value) for name, value in own.items()}
        for forge in forges:
            forge.webhook_url = f"{self.url}/webhooks/{forge.name}"
            self.environment = forge.settings | self.environment
        self.valkey = Redis.from_url(
            settings.get("redis_url", f"unix://{folder}/valkey/valkey.sock")
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.send_signal(signal.SIGINT)
        for process in self.processes:
            process.wait(120)

    def start(self, command, **environment):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "ci_bot", command],
                cwd=self.folder,
                env=os.environ | self.environment | environment,
                stdout=log,
                stderr=log,
                preexec_fn=end_with_parent,
            )
        self.processes.append(process)
        if command != "worker":
            eventually(lambda: process.poll() is not None or self.is_up())
            assert process.poll() is None, self.log
        return process

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path):
        return requests.get(self.url + path, timeout=60)

    def settle(self):
        """Waits until no job is queued, scheduled or running."""
        eventually(lambda: not self.valkey.keys("rq:job:*"))

    def hurry(self):
        """Makes the jobs due that wait for a later try."""
        for key in self.valkey.keys("rq:scheduled:*"):
            for job in self.valkey.zrange(key, 0, -1):
                self.valkey.zadd(key, {job: 0}, xx=True)

    def is_up(self):
        try:
            return self.get("/healthz").ok
        except requests.ConnectionError:
            return False


class PollingBot(Bot):
    def __init__(self, folder, forges, **settings):
        for forge in forges:
            settings |= {f"{forge.name}_poll_seconds": 1, f"{forge.name}_webhook_secret": ""}
        super().__init__(folder, forges, **settings)
        for forge in forges:
            forge.webhook_url = None

    def wait_for_a_poll(self, project):
        eventually(lambda: self.valkey.exists(f"ci-bot:polled:{project.forge.name}:{project.path}"))

    def settle(self):
        """Waits until each forge has been polled twice over, and nothing else has been done."""
        quiet_since = self._counts()

        def is_settled():
            nonlocal quiet_since
            now, jobs = self._counts(), self.valkey.keys("rq:job:*")
            about = [self.valkey.hget(job, "description") or b"poll" for job in jobs]
            is_busy = not all(each.startswith((b"poll", b"discover")) for each in about)
            if is_busy or now[1] != quiet_since[1]:
                quiet_since = now
            return now[0] >= quiet_since[0] + 3 * 3

        eventually(is_settled, seconds=300)

    def _counts(self):
        """Of the discoveries, one of which ends each round, and of all but those and polls."""
        jobs = [(each["kind"], n) for name, each, n in metrics.read(self.valkey) if name == "jobs"]
        others = sum(n for kind, n in jobs if kind not in ("poll", "discover"))
        return sum(n for kind, n in jobs if kind == "discover"), others
