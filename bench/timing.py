"""Times `ci-bot check`."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

EVERYTHING = ("--all", "--base", "main", "--head", "main")
# A child's peak memory starts at its parent's, so a small process does the starting.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=to_stderr)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def merging(branch):
    return "--base", "main", "--head", branch


def timed(command, folder, environment, may_fail):
    """Seconds, CPU seconds, and the peak memory in MB of its largest process."""
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", LAUNCHER, *command],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode not in ((0, 1) if may_fail else (0,)):
        sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
    return map(float, done.stdout.split())


@dataclass
class Series:
    seconds: list = field(default_factory=list)
    cpu: list = field(default_factory=list)
    megabytes: float = 0
    # The most that one run needed.
    builds: int = 0
    charts: int = 0


@dataclass
class Subject:
    """A repository, and how `ci-bot check` is run on it."""

    folder: Path
    flags: tuple = ()
    warm_up: tuple = EVERYTHING
    may_fail: bool = False

    def check(self, series, cache, *arguments):
        command = [sys.executable, "-m", "ci_bot", "check", *self.flags, *arguments]
        builds, charts = _entries(cache, "builds"), _entries(cache, "charts")
        # The fleets' images are in no registry.
        settings = {"CI_BOT_CACHE_DIR": str(cache), "CI_BOT_SOURCES_CHECK_IMAGES": "false"}
        seconds, cpu, megabytes = timed(command, self.folder, settings, self.may_fail)
        series.builds = max(series.builds, _entries(cache, "builds") - builds)
        series.charts = max(series.charts, _entries(cache, "charts") - charts)
        series.seconds.append(seconds)
        series.cpu.append(cpu)
        series.megabytes = max(series.megabytes, megabytes)

    @cached_property
    def warm_cache(self):
        cache = self.folder.parent / f"warm-{self.folder.name}"
        self.check(Series(), cache, *self.warm_up)
        return cache

    def measure(self, arguments, *, warm=True, runs=5):
        """Each run has a cache of its own, which has not seen the change."""
        series, cache = Series(), self.folder.parent / "cache"
        for _ in range(runs):
            shutil.rmtree(cache, ignore_errors=True)
            if warm:
                shutil.copytree(self.warm_cache, cache, copy_function=os.link)
            self.check(series, cache, *arguments)
        return series


def _entries(cache, name):
    return len(list(cache.glob(f"entries/{name}-*/*")))
