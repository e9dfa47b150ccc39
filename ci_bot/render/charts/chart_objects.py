"""Finds the objects of a kind that a cluster's charts make."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ci_bot.flux.metadata import is_ignored
from ci_bot.model.errors import OverLimit
from ci_bot.render.charts.release_charts import Loaded
from ci_bot.render.charts.release_values import gather_values
from ci_bot.render.manifest import HELM_RELEASE, Manifest

if TYPE_CHECKING:
    from ci_bot.render.cluster import Cluster


def made_by_charts(cluster: "Cluster", kinds: set[tuple[str, str]]) -> Iterator[Manifest]:
    """Fetches every chart, but renders only those that name one of the kinds."""
    releases = [
        each
        for each in cluster.of_kind(*HELM_RELEASE)
        if cluster.render(each.owner).is_shown and not is_ignored(each.data)
    ]
    cluster.releases.start_charts(releases)
    for release in releases:
        try:
            if _may_make(cluster, release, {kind for _, kind in kinds}):
                made = cluster.releases.render(release).manifests.values()
                yield from (each for each in made if each.id[:2] in kinds)
        except OverLimit:  # a chart that the change does not reach must not stop its review
            continue


def _may_make(cluster: "Cluster", release: Manifest, kinds: set[str]) -> bool:
    loaded = cluster.releases.chart(release)
    if not isinstance(loaded, Loaded):
        return False
    tree = loaded.chart.tree
    tree.blobs.load(tree.files.values())
    # Many charts take whole objects as values.
    values = ascii(gather_values(cluster, release).data).encode()
    texts = (values, *map(tree.read, tree.files))
    return any(kind.encode(errors="replace") in text for text in texts for kind in kinds)
