"""Finds CRDs, or the objects of a kind, among what a cluster's charts make."""

import re
from collections.abc import Iterator

from ci_bot.core.errors import OverLimit
from ci_bot.core.objects import CRD
from ci_bot.engine.charts.releases import Releases
from ci_bot.engine.index import ObjectIndex
from ci_bot.engine.manifest import HELM_RELEASE, LoadedChart, Manifest
from ci_bot.flux.metadata import is_ignored
from ci_bot.kube.schemas.catalog import defined_kind

_COMMON_WORDS = {"io", "com", "org", "dev", "net", "k8s", "sigs", "networking"}


def crd_in_charts(releases: Releases, group: str, kind: str) -> Manifest | None:
    """Asks the likeliest charts first."""
    cluster = releases.index.cluster
    if cluster.workshop.outside.has_nothing and not cluster.tree.ending_in("Chart.yaml", ".tgz"):
        return None
    for some in _by_likelihood(releases.index, group):
        releases.start_charts(some)
        for release in (e for e in some if _has_a_file_with(releases, e, CRD[1], group, kind)):
            for each in _made_by(releases, release):
                if each.id.kind == CRD[1] and defined_kind(each.data) == (group, kind):
                    return each
    return None


def made_by_charts(releases: Releases, kinds: set[tuple[str, str]]) -> Iterator[Manifest]:
    """Fetches every chart, but renders only those that name one of the kinds."""
    index = releases.index
    every = [
        each
        for each in index.of_kind(*HELM_RELEASE)
        if index.render(each.owner).is_shown and not is_ignored(each.data)
    ]
    releases.start_charts(every)
    for release in every:
        values = ascii(releases.values(release).data)  # many charts take whole objects as values
        if any(kind in values or _has_a_file_with(releases, release, kind) for _, kind in kinds):
            yield from (each for each in _made_by(releases, release) if each.id.group_kind in kinds)


def _by_likelihood(index: ObjectIndex, group: str) -> Iterator[list[Manifest]]:
    words = [word for word in group.split(".") if word not in _COMMON_WORDS] + ["crd"]
    named = re.compile("|".join(map(re.escape, words)))
    holders = index.candidates(HELM_RELEASE[1])
    plans = ((each, index.prepared(each).plan) for each in holders)
    likely = [each for each, plan in plans if plan and any(map(named.search, plan.inputs))]
    for kustomizations in (likely, holders):
        releases = index.of_kind(*HELM_RELEASE, within=kustomizations)
        yield [each for each in releases if named.search(each.id.name)]
    yield releases


def _has_a_file_with(releases: Releases, release: Manifest, *words: str) -> bool:
    loaded = releases.chart(release)
    if not isinstance(loaded, LoadedChart):
        return False
    paths = list(loaded.chart.tree.files)
    for word in words:
        paths = list(loaded.chart.tree.containing(word, paths))
    return bool(paths)


def _made_by(releases: Releases, release: Manifest) -> list[Manifest]:
    try:
        return list(releases.render(release).manifests.values())
    except OverLimit:  # a chart that the change does not reach must not stop its review
        return []
