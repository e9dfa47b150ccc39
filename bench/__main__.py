"""Times synthetic fleets. `python -m bench 1 2` measures only those rows."""

import os
import platform
import sys
import tempfile
from functools import cached_property
from pathlib import Path
from statistics import median

from bench import baselines, fleet, growth, helm_fleet, service
from bench.timing import EVERYTHING, Series, Stopwatch, Subject, merging
from ci_bot.core.tools.runner import cores
from tests.support.repos import git

COLUMNS = ("", "work", "time", "ratio", "target", "kustomize runs", "helm runs", "peak memory", "")
UNITS = {
    "K": "`kustomize build` of one overlay",
    "A": "`kustomize build` of all 160 overlays, two at a time",
    "F": "`flux-local diff ks` 8.4.0, for one cluster of the eight",
}
NO_SERVER = ("--no-apiserver", "--offline")
ROWS = range(1, 19)


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*columns):
    line(*columns)
    line(*["---"] * len(columns))


def row(number, work, series, target, unit="K", ratio=None, *, megabytes=None, also=True):
    ratio = series.in_k if ratio is None else ratio
    is_met = ratio <= target and also and (not megabytes or series.megabytes <= megabytes)
    aim = f"{target:g} {unit}" + (f", {megabytes} MB" if megabytes else "")
    costs = (series.builds, series.charts, f"{series.megabytes:.0f} MB")
    times = (
        f"{series.median:.2f} s",
        f"{ratio:.2g} {unit}" if ratio < 1 else f"{ratio:.1f} {unit}",
    )
    line(
        number,
        work,
        *times,
        aim,
        *(costs if series.megabytes else ("", "", "")),
        "met" if is_met else "MISSED",
    )


class Bench:
    """What rows share is made when the first one needs it."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.overlay_repo = fleet.write(scratch / "overlays")
        self.watch = Stopwatch(self.overlay_repo.path, scratch)
        self.overlays = Subject(self.watch, self.overlay_repo.path, NO_SERVER)
        self.baselines = {}

    @cached_property
    def chart_repo(self):
        return helm_fleet.write(self.scratch / "charts")

    @cached_property
    def charts(self):
        return Subject(self.watch, self.chart_repo.path)

    @cached_property
    def image(self):
        return self.charts.measure(merging("image"))

    @cached_property
    def one_overlay(self):
        return self.overlays.measure(merging("one-overlay"))

    def larger(self, module, clusters, apps, flags=()):
        """`--all` would take minutes, so another edit of the same line warms the cache."""
        folder = self.scratch / f"{module.__name__}-{clusters}-{apps}"
        module.write(folder, clusters, apps)
        return Subject(self.watch, folder, flags, merging("warm-up"))

    def grown(self, name, sides):
        repo = growth.write(self.scratch / name, *sides)
        return Subject(self.watch, repo.path, NO_SERVER).measure(merging("change"), runs=1)

    def row_1(self):
        row(1, "one app's image tag", self.image, 5)

    def row_2(self):
        series = self.charts.measure(merging("custom-resource"))
        row(2, "one line of a custom resource whose CRD is in a chart", series, 6)

    def row_3(self):
        series = self.charts.measure(merging("operator-labels"), runs=3)
        row(3, "an operator's chart: labels on 100 objects", series, 10)

    def row_4(self):
        series = self.charts.measure(merging("shared-chart"), runs=3)
        row(4, "the chart of all 40 apps", series, 20)

    def row_5(self):
        series = self.charts.measure(merging("operator-crds"), runs=3)
        row(5, "an operator's chart: a new field in 4.5 MB of CRDs", series, 40, megabytes=600)

    def row_6(self):
        row(6, "`--all` again, with nothing changed", self.charts.measure(EVERYTHING, runs=3), 12)

    def row_7(self):
        for clusters, apps in ((2, 400), (20, 40)):
            series = self.larger(helm_fleet, clusters, apps).measure(merging("image"))
            work = f"as row 1, with {clusters} clusters and {apps} apps"
            row(7, work, series, 2, "× row 1", series.in_k / self.image.in_k)

    def row_8(self):
        with service.serving(self.chart_repo, self.charts) as (project, bot):
            series = service.reviews(project, bot, self.watch, helm_fleet.IMAGE)
        row(8, "as row 1, from webhook to final status", series, 3)

    def row_9(self):
        row(9, "one app's overlay", self.one_overlay, 5)

    def row_10(self):
        self.baselines["F"] = baselines.flux_local(self.overlay_repo)
        series = self.overlays.measure(merging("one-overlay"), warm=False)
        row(10, "as row 9, cold", series, 1 / 20, "F", series.median / self.baselines["F"])

    def row_11(self):
        series = self.overlays.measure(merging("docs-only"))
        row(11, "only the README", series, 3, also=not series.builds)

    def row_12(self):
        series = self.overlays.measure(merging("one-cluster"))
        # The one build that a cluster's new variable needs is its root's.
        row(12, "one cluster's variable", series, 8, also=series.builds <= 1)

    def row_13(self):
        unit = self.baselines["A"] = baselines.every_overlay(self.overlay_repo)
        series = self.overlays.measure(merging("everything"), warm=False, runs=1)
        row(13, "a component that all apps use, cold", series, 1.5, "A", series.median / unit)

    def row_14(self):
        for clusters, apps in ((8, 400), (80, 40)):
            series = self.larger(fleet, clusters, apps, NO_SERVER).measure(merging("one-overlay"))
            work = f"as row 9, with {clusters} clusters and {apps} apps"
            ratio = series.in_k / self.one_overlay.in_k
            row(14, work, series, 3, "× row 9", ratio, megabytes=500)

    def row_15(self):
        bundle = Path(os.environ.get("TEST_FLEETS", "../shared/fleets"), "hmcts-sds.bundle")
        if not bundle.exists():
            line(15, "not measured: TEST_FLEETS has no hmcts-sds.bundle", *[""] * len(COLUMNS[2:]))
            return
        git(self.scratch, "clone", bundle.absolute(), "real")
        series, real = Series(), Subject(self.watch, self.scratch / "real", NO_SERVER)
        for tag in (f"mr-{number:02}" for number in range(1, 31)):
            real.check(series, self.scratch / "real-cache", "--base", f"{tag}^", "--head", tag)
        row(15, "`hmcts-sds`, 30 changes in order", series, 8)

    def row_16(self):
        with service.serving(self.overlay_repo, self.overlays) as (project, bot):
            series = service.reviews(project, bot, self.watch, fleet.BRANCHES["one-overlay"])
            slowest, lost = service.flood(project, bot)
        row(16, "as row 9, from webhook to final status", series, 10)
        work = f"the receiver's p99 at {service.RATE} webhooks a second; {lost} lost"
        row(16, work, Series([slowest], series.units), 1, also=not lost)

    def row_17(self):
        small, large = (self.grown(f"map-{n}", growth.edited_config_map(n)) for n in (200, 5000))
        work = "every tenth line of a ConfigMap of 5 MB"
        row(17, work, large, 25, "× 0.2 MB", large.median / small.median)

    def row_18(self):
        apart = self.grown("apart", growth.misspelt_fields(in_one_file=False))
        together = self.grown("together", growth.misspelt_fields(in_one_file=True))
        work = f"{growth.FINDINGS} findings in one file"
        row(18, work, together, 1.25, "× a file each", together.median / apart.median)


def main(chosen):
    if unknown := set(chosen) - set(map(str, ROWS)):
        sys.exit(f"There is no row {min(unknown)}. They go from {ROWS[0]} to {ROWS[-1]}.")
    os.environ["GIT_CONFIG_GLOBAL"] = os.devnull
    with tempfile.TemporaryDirectory(prefix="ci-bot-bench-") as scratch:
        bench = Bench(Path(scratch))
        heading(*COLUMNS)
        for number in chosen or ROWS:
            getattr(bench, f"row_{number}")()
    print()
    heading("unit", "one run of", "time")
    for name, seconds in ({"K": median(bench.watch.units or [0])} | bench.baselines).items():
        line(name, UNITS[name], f"{seconds:.3g} s")
    print(f"\n{cores()} cores, {platform.machine()}, Python {platform.python_version()}")


main(sys.argv[1:])
