"""Times ci-bot on synthetic fleets. `python -m bench 1 2` measures only those rows."""

import os
import platform
import sys
import tempfile
from functools import cached_property
from pathlib import Path
from statistics import median

from bench import fleet, growth, helm_fleet, service
from bench.timing import EVERYTHING, Series, Subject, merging
from ci_bot.core.tools.runner import cores
from tests.support.repos import git

COLUMNS = ("", "work", "wall s", "CPU s", "builds", "charts", "peak MB")
NO_SERVER = ("--no-apiserver", "--offline")
ROWS = range(1, 22)


def line(*cells):
    cells += ("",) * (len(COLUMNS) - len(cells))
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def row(number, work, series):
    wall, cpu = (f"{median(each):.2f}" for each in (series.seconds, series.cpu))
    line(number, work, wall, cpu, series.builds, series.charts, round(series.megabytes))


class Bench:
    """What rows share is made when the first one needs it."""

    def __init__(self, scratch):
        self.scratch = scratch

    @cached_property
    def overlay_repo(self):
        return fleet.write(self.scratch / "overlays")

    @cached_property
    def overlays(self):
        return Subject(self.overlay_repo.path, NO_SERVER)

    @cached_property
    def chart_repo(self):
        return helm_fleet.write(self.scratch / "charts")

    @cached_property
    def charts(self):
        return Subject(self.chart_repo.path)

    def larger(self, module, clusters, apps, flags=()):
        """`--all` would take minutes, so another edit of the same line warms the cache."""
        folder = self.scratch / f"{module.__name__}-{clusters}-{apps}"
        module.write(folder, clusters, apps)
        return Subject(folder, flags, merging("warm-up"))

    def grown(self, number, work, change, *sizes):
        for size in sizes:
            repo = growth.write(self.scratch / f"{number}-{size}", *change(size))
            subject = Subject(repo.path, NO_SERVER, may_fail=True)
            row(number, work.format(size), subject.measure(merging("change"), runs=1))

    def row_1(self):
        row(1, "one app's image tag", self.charts.measure(merging("image")))

    def row_2(self):
        series = self.charts.measure(merging("custom-resource"))
        row(2, "one line of a custom resource whose CRD is in a chart", series)

    def row_3(self):
        series = self.charts.measure(merging("operator-labels"), runs=3)
        row(3, "an operator's chart: labels on 100 objects", series)

    def row_4(self):
        row(4, "the chart of all 40 apps", self.charts.measure(merging("shared-chart"), runs=3))

    def row_5(self):
        series = self.charts.measure(merging("operator-crds"), runs=3)
        row(5, "an operator's chart: a new field in 4.5 MB of CRDs", series)

    def row_6(self):
        row(6, "`--all` again, with nothing changed", self.charts.measure(EVERYTHING, runs=3))

    def row_7(self):
        for clusters, apps in ((2, 400), (20, 40)):
            series = self.larger(helm_fleet, clusters, apps).measure(merging("image"))
            row(7, f"as row 1, with {clusters} clusters and {apps} apps", series)

    def row_8(self):
        with service.serving(self.chart_repo, self.charts) as (project, bot):
            seconds = service.reviews(project, bot, helm_fleet.IMAGE)
        line(8, "as row 1, from webhook to final status", f"{seconds:.2f}")

    def row_9(self):
        row(9, "one app's overlay", self.overlays.measure(merging("one-overlay")))

    def row_10(self):
        row(10, "as row 9, cold", self.overlays.measure(merging("one-overlay"), warm=False))

    def row_11(self):
        row(11, "only the README", self.overlays.measure(merging("docs-only")))

    def row_12(self):
        row(12, "one cluster's variable", self.overlays.measure(merging("one-cluster")))

    def row_13(self):
        series = self.overlays.measure(merging("everything"), warm=False, runs=1)
        row(13, "a component that all apps use, cold", series)

    def row_14(self):
        for clusters, apps in ((8, 400), (80, 40)):
            series = self.larger(fleet, clusters, apps, NO_SERVER).measure(merging("one-overlay"))
            row(14, f"as row 9, with {clusters} clusters and {apps} apps", series)

    def row_15(self):
        bundle = Path(os.environ.get("TEST_FLEETS", "../shared/fleets"), "hmcts-sds.bundle")
        if not bundle.exists():
            line(15, "not measured: TEST_FLEETS has no hmcts-sds.bundle")
            return
        git(self.scratch, "clone", bundle.absolute(), "real")
        series, real = Series(), Subject(self.scratch / "real", NO_SERVER)
        for tag in (f"mr-{number:02}" for number in range(1, 31)):
            real.check(series, self.scratch / "real-cache", "--base", f"{tag}^", "--head", tag)
        row(15, "`hmcts-sds`, 30 changes in order", series)

    def row_16(self):
        with service.serving(self.overlay_repo, self.overlays) as (project, bot):
            seconds = service.reviews(project, bot, fleet.BRANCHES["one-overlay"])
            slowest, lost = service.flood(project, bot)
        line(16, "as row 9, from webhook to final status", f"{seconds:.2f}")
        work = f"the receiver's p99 at {service.RATE} webhooks a second; {lost} lost"
        line(16, work, f"{slowest:.2f}")

    def row_17(self):
        work = "every tenth line of a ConfigMap of {} kB"
        self.grown(17, work, growth.edited_config_map, 500, 5000)

    def row_18(self):
        self.grown(18, "{} misspelt fields in one file", growth.misspelt_fields, 50, 500)

    def row_19(self):
        self.grown(19, "{} misspelt references", growth.misspelt_references, 40, 400)

    def row_20(self):
        self.grown(20, "{} routes that change their host", growth.moved_routes, 100, 1000)

    def row_21(self):
        self.grown(21, "the first link of a `dependsOn` chain of {}", growth.chain, 80, 800)


def main(chosen):
    if unknown := set(chosen) - set(map(str, ROWS)):
        sys.exit(f"There is no row {min(unknown)}. They go from {ROWS[0]} to {ROWS[-1]}.")
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    with tempfile.TemporaryDirectory(prefix="ci-bot-bench-") as scratch:
        bench = Bench(Path(scratch))
        line(*COLUMNS)
        line(*["---"] * len(COLUMNS))
        for number in chosen or ROWS:
            getattr(bench, f"row_{number}")()
    print(f"\n{cores()} cores, {platform.machine()}, Python {platform.python_version()}")


main(sys.argv[1:])
