"""Times commands, each beside one kustomize build, so that load cancels out of the ratio."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median

from ci_bot.core.tools.programs import KUSTOMIZE

EVERYTHING = ("--all", "--base", "main", "--head", "main")
# A child's peak memory starts at its parent's, so a small process does the starting.
LAUNCHER = """
import os, sys, time
started = time.perf_counter()
to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=to_stderr)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def merging(branch):
    return "--base", "main", "--head", branch


def timed(command, folder, environment=None):
    """Seconds, and the peak memory in MB of its largest process."""
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", LAUNCHER, *command],
        cwd=folder,
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
    seconds, megabytes = map(float, done.stdout.split())
    return seconds, megabytes


@dataclass
class Series:
    seconds: list = field(default_factory=list)
    units: list = field(default_factory=list)
    megabytes: float = 0
    # The most that one run needed.
    builds: int = 0
    charts: int = 0

    @property
    def median(self):
        return median(self.seconds)

    @property
    def in_k(self):
        return self.median / median(self.units)


class Stopwatch:
    def __init__(self, fleet, scratch):
        self.fleet, self.scratch = fleet, scratch
        self.units = []

    def unit(self):
        """K"""
        self.units.append(timed([KUSTOMIZE.path(), "build", "apps/app-000/dev"], self.fleet)[0])
        return self.units[-1]


@dataclass
class Subject:
    """A repository, and how `ci-bot check` is run on it."""

    watch: Stopwatch
    folder: Path
    flags: tuple = ()
    warm_up: tuple = EVERYTHING

    def check(self, series, cache, *arguments):
        command = [sys.executable, "-m", "ci_bot", "check", *self.flags, *arguments]
        builds, charts = _entries(cache, "builds"), _entries(cache, "charts")
        # The fleets' images are in no registry.
        settings = {"CI_BOT_CACHE_DIR": str(cache), "CI_BOT_SOURCES_CHECK_IMAGES": "false"}
        seconds, megabytes = timed(command, self.folder, settings)
        series.builds = max(series.builds, _entries(cache, "builds") - builds)
        series.charts = max(series.charts, _entries(cache, "charts") - charts)
        series.seconds.append(seconds)
        series.units.append(self.watch.unit())
        series.megabytes = max(series.megabytes, megabytes)

    @cached_property
    def warm_cache(self):
        cache = self.watch.scratch / f"warm-{self.folder.name}"
        self.check(Series(), cache, *self.warm_up)
        return cache

    def measure(self, arguments, *, warm=True, runs=5):
        """Each run has a cache of its own, which has not seen the change."""
        series, cache = Series(), self.watch.scratch / "cache"
        for _ in range(runs):
            shutil.rmtree(cache, ignore_errors=True)
            if warm:
                shutil.copytree(self.warm_cache, cache, copy_function=os.link)
            self.check(series, cache, *arguments)
        return series


def _entries(cache, name):
    return len(list(cache.glob(f"entries/{name}-*/*")))
