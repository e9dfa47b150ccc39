"""Prints the table of docs/performance.md. `python -m bench 2 3` measures only those rows."""

import os
import platform
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import median

from bench import baselines, fleet, service
from bench.timing import Series, Stopwatch
from ci_bot.core.tools.runner import cores
from tests.support.repos import git


def row(number, work, series, ratio, unit, target, *, also=True):
    verdict = "met" if ratio <= target and also else "MISSED"
    memory = f"{series.megabytes:.0f} MB" if series.megabytes else ""
    cells = [
        number,
        work,
        f"{series.median:.2f} s",
        f"{ratio:.3g} {unit}",
        f"{target:g} {unit}",
        series.builds if series.megabytes else "",
        memory,
        verdict,
    ]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


class Bench:
    def __init__(self, scratch):
        self.scratch = scratch
        self.repo = fleet.write(scratch / "fleet")
        self.watch = Stopwatch(self.repo.path, scratch)
        self.baselines = {}
        self.warm = cache(lambda branch: self.watch.change(self.repo.path, branch, warm=True))

    def row_1(self):
        self.baselines["F"] = baselines.flux_local(self.repo)
        cold = self.watch.change(self.repo.path, "one-overlay", warm=False)
        row(1, "`one-overlay`, cold", cold, cold.median / self.baselines["F"], "F", 1 / 20)

    def row_2(self):
        series = self.warm("one-overlay")
        row(2, "`one-overlay`, warm", series, series.in_k, "K", 5)

    def row_3(self):
        # The one build that a cluster's new variable needs is its root's.
        for branch, target, builds in (("docs-only", 3, 0), ("one-cluster", 8, 1)):
            series = self.warm(branch)
            row(
                3,
                f"`{branch}`, warm",
                series,
                series.in_k,
                "K",
                target,
                also=series.builds <= builds,
            )

    def row_4(self):
        self.baselines["A"] = baselines.every_overlay(self.repo)
        cold = self.watch.change(self.repo.path, "everything", warm=False, runs=3)
        row(4, "`everything`, cold", cold, cold.median / self.baselines["A"], "A", 1.5)

    def row_5(self):
        for clusters, apps in ((8, 400), (80, 40)):
            large = fleet.write(self.scratch / f"fleet-{clusters}-{apps}", clusters, apps)
            series = self.watch.change(large.path, "one-overlay", warm=True)
            work = f"`one-overlay`, warm, {clusters} clusters and {apps} apps"
            ratio = series.in_k / self.warm("one-overlay").in_k
            row(5, work, series, ratio, "× row 2", 3, also=series.megabytes < 500)

    def row_6(self):
        bundle = (
            Path(os.environ.get("TEST_FLEETS", "../shared/fleets")).absolute() / "hmcts-sds.bundle"
        )
        if not bundle.exists():
            print("| 6 | not measured: TEST_FLEETS has no hmcts-sds.bundle " + "| " * 7)
            return
        git(self.scratch, "clone", bundle, "real")
        series, folder = Series(), self.scratch / "real"
        for tag in (f"mr-{number:02}" for number in range(1, 31)):
            self.watch.check(
                series, folder, self.scratch / "real-cache", "--base", f"{tag}^", "--head", tag
            )
        row(6, "`hmcts-sds`, 30 changes in order", series, series.in_k, "K", 8)

    def row_7(self):
        """And row 8, which needs the same service."""
        own = shutil.copytree(self.watch.warmed(self.repo.path), self.scratch / "service-cache")
        # Valkey syncs each write, and would wait behind the copies made for the rows before.
        os.sync()
        reviews, slowest, lost = service.measure(self.repo, self.watch, own)
        row(7, "webhook to final status, API server on", reviews, reviews.in_k, "K", 10)
        answers = Series([slowest], reviews.units)
        work = f"receiver's p99 at {service.RATE} webhooks a second; {lost} lost"
        row(8, work, answers, answers.in_k, "K", 1, also=not lost)


def main(rows):
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    with tempfile.TemporaryDirectory(prefix="ci-bot-bench-") as scratch:
        bench = Bench(Path(scratch))
        print("| | work | time | ratio | target | builds | peak memory | |\n" + "| --- " * 8 + "|")
        for number in dict.fromkeys(min(int(each), 7) for each in rows or range(1, 8)):
            getattr(bench, f"row_{number}")()
    units = {"K": median(bench.watch.units)} | bench.baselines
    print("\n" + ", ".join(f"{name} = {seconds:.3g} s" for name, seconds in units.items()))
    print(f"{cores()} cores, {platform.machine()}, Python {platform.python_version()}")


main(sys.argv[1:])
