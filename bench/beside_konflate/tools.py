"""Runs konflate, `ci-bot serve` and `ci-bot check`, and times one review by each."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import requests

from bench.beside_konflate.processes import Tree
from bench.beside_konflate.servers import REPOSITORY, SECRET, Forge, PullRequest
from ci_bot.cli.demo import gitea
from tests.support.bot import eventually
from tests.support.repos import Repo

LONGEST_REVIEW = 660
WORKERS = 2  # the default
CI_BOT = (sys.executable, "-P", "-m", "ci_bot")


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu: float
    peak_megabytes: float
    # Once it has nothing left to do.
    idle_megabytes: float
    result: str


@dataclass(frozen=True)
class Service:
    pid: int
    url: str
    webhook_path: str
    log: Path
    started: float

    def start_up(self, last_words: str = "") -> Run:
        """All that it does before any request comes, the end of which it may log."""
        tree = Tree(self.pid)
        while last_words not in self.log.read_text():
            assert time.perf_counter() - self.started < LONGEST_REVIEW, self.log.read_text()
            tree.sample_memory()
            time.sleep(0.1)
        tree.wait_until_quiet()
        return Run(
            time.perf_counter() - self.started, tree.cpu(), tree.megabytes, tree.memory(), ""
        )

    def review(self, forge: Forge, request: PullRequest) -> Run:
        tree, forge.final_status, forge.calls = Tree(self.pid), {}, []
        cpu_before, started = tree.cpu(), time.perf_counter()
        url = self.url + self.webhook_path
        requests.post(url, request.body, headers=request.headers, timeout=60).raise_for_status()
        while not forge.final_status:
            assert time.perf_counter() - started < LONGEST_REVIEW, "no final status"
            time.sleep(0.1)
            tree.sample_memory()
        cpu = tree.cpu() - cpu_before
        tree.wait_until_quiet()  # a comment may follow the status
        with self.log.with_suffix(".calls").open("a") as log:
            for began, seconds, call in forge.calls:
                print(f"{began - started:7.3f} s, for {seconds:.3f} s: {call}", file=log)
        result = f"{forge.final_status['state']}: {forge.final_status['description']}"
        return Run(forge.last_write - started, cpu, tree.megabytes, tree.memory(), result)


@contextmanager
def serving(
    command: list[str], settings: dict[str, str], port: int, webhook_path: str, log: Path
) -> Iterator[Service]:
    with log.open("a") as output:
        process = subprocess.Popen(
            command, env=os.environ | settings, cwd=log.parent, stdout=output, stderr=output
        )
    url = f"http://127.0.0.1:{port}"
    service = Service(process.pid, url, webhook_path, log, time.perf_counter())
    try:
        while not is_ready(url):
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        yield service
    finally:
        process.terminate()
        process.wait(90)


def is_ready(url: str) -> bool:
    with suppress(requests.ConnectionError):
        return requests.get(f"{url}/readyz", timeout=30).ok
    return False


@dataclass(frozen=True)
class Tools:
    """Both at their defaults, but for where they look and that they write to the forge."""

    konflate_program: Path
    forge: Forge
    repo: Repo
    certificate: Path
    registry_host: str
    warms: bool

    @contextmanager
    def ci_bot(self, folder: Path) -> Iterator[Service]:
        settings = self._ci_bot_settings(
            folder / "ci-bot",
            PORT=(port := gitea.free_port()),
            PUBLIC_URL=f"http://127.0.0.1:{port}",
            VALKEY_DIR=folder / "valkey",
            SWEEP_INTERVAL=0,  # a sweep would find a pull request before its webhook is handed over
            SOURCES_ALLOW=self.registry_host,
            GITEA_URL=f"https://{self.forge.host}",
            GITEA_CA_FILE=self.certificate,
            GITEA_TOKEN=self.forge.server.token("ci-bot", gitea.BOT_SCOPES),
            GITEA_WEBHOOK_SECRET=SECRET,
            WARM_CACHE=self.warms,
        )
        log = folder / "ci-bot.log"
        with serving([*CI_BOT, "serve"], settings, port, "/webhooks/gitea", log) as service:
            # It answers before its workers have started.
            eventually(lambda: log.read_text().count(" is ready") == WORKERS)
            yield service

    @contextmanager
    def konflate(self, folder: Path) -> Iterator[Service]:
        token = self.forge.server.token("author")
        own = {
            "REPO": f"forgejo://{self.forge.host}/{REPOSITORY}",
            "PORT": (port := gitea.free_port()),
            "METRICS_ENABLED": "false",
            "CACHE_DIR": folder / "konflate",
            "TOKEN": token,
            "WRITE_TOKEN": token,
            "WEBHOOK_SECRET": SECRET,
            "STATUS_CHECKS": "true",
            "PR_COMMENTS": "true",
        }
        settings, log = self._settings("KONFLATE", own), folder / "konflate.log"
        with serving([str(self.konflate_program)], settings, port, "/hooks", log) as service:
            yield service

    def check(self, cache: Path, report: Path) -> Run:
        """The command, on the branch that is checked out."""
        command = [*CI_BOT, "check", "--base", "main", "--format", "json"]
        with report.open("w") as output:
            started, settings = time.perf_counter(), os.environ | self._ci_bot_settings(cache)
            process = subprocess.Popen(command, cwd=self.repo.path, env=settings, stdout=output)
        tree, ended = Tree(process.pid), threading.Event()

        def watch() -> None:
            while not ended.wait(0.05):
                tree.sample_memory()

        threading.Thread(target=watch).start()
        usage = os.wait4(process.pid, 0)[2]
        seconds = time.perf_counter() - started
        ended.set()
        found = json.loads(report.read_text())
        result = f"{found['verdict']}: {len(found['changes'])} changes"
        return Run(seconds, usage.ru_utime + usage.ru_stime, tree.megabytes, 0, result)

    def _ci_bot_settings(self, cache: Path, **more: object) -> dict[str, str]:
        return self._settings(
            "CI_BOT", {"CACHE_DIR": cache, "SOURCES_CHECK_IMAGES": "false"} | more
        )

    def _settings(self, prefix: str, own: dict[str, object]) -> dict[str, str]:
        settings = {f"{prefix}_{name}": str(value) for name, value in own.items()}
        return settings | {"SSL_CERT_FILE": str(self.certificate)}
