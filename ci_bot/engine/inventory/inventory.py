"""All that may be asked of one cluster on one side of a change."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from ci_bot.core.objects import CRD, ObjectId
from ci_bot.engine.artifacts.fetching import NamedCrds
from ci_bot.engine.artifacts.sources import Sources
from ci_bot.engine.discovery.cluster import Cluster
from ci_bot.engine.inventory.index import Built, Missing, ObjectIndex
from ci_bot.engine.objects.manifest import Fault, Kustomization, LoadedChart, Manifest
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.engine.substitution.renderer import Renderer
from ci_bot.engine.substitution.sources import VariableSources
from ci_bot.engine.substitution.variables import Variables

if TYPE_CHECKING:
    from ci_bot.engine.charts.releases import Releases


class Inventory(ObjectIndex):
    """Made by `walk`, which fills in the Kustomizations."""

    def __init__(self, cluster: Cluster, previous: "Inventory | None" = None) -> None:
        super().__init__(cluster, previous)
        earlier = previous.variable_sources if previous else None
        self.variable_sources: VariableSources = VariableSources(self, earlier)
        self.renderer = Renderer(self, self.variable_sources)
        downloader, urls = cluster.context.downloader, cluster.settings.crd_urls
        self.named_crds = NamedCrds(downloader, cluster.tree.blobs, urls)

    def clear(self) -> None:
        super().clear()
        self.sources = Sources(self)
        vars(self).pop("releases", None)

    def built(self, kustomization: Kustomization) -> Built:
        return self.renderer.build(kustomization)

    def _render(self, kustomization: Kustomization) -> Rendering:
        return self.renderer.render(kustomization)

    def variables(self, kustomization: Kustomization) -> Variables:
        return self.renderer.variables(kustomization)

    @cached_property
    def releases(self) -> "Releases":
        from ci_bot.engine.charts.releases import Releases  # slow to import

        base = self.previous
        on_base = (lambda: base.releases) if base else None
        return Releases(self.sources, self.variable_sources, on_base)

    @property
    def charts(self) -> list[LoadedChart | Fault]:
        """Those that have been asked for so far."""
        return self.releases.loaded() if "releases" in vars(self) else []

    @property
    def chart_inputs(self) -> list[str]:
        """The files and folders of this repository that those are made of."""
        return [
            path for each in self.charts if isinstance(each, LoadedChart) for path in each.inputs
        ]

    def at_hand(self) -> Iterator[Manifest]:
        """All that has been rendered so far."""
        for each in list(self._renderings.values()):
            yield from (*each.manifests.values(), *each.left_out, *each.dropped)
        yield from self.releases.at_hand() if "releases" in vars(self) else ()

    def crd(self, instance: ObjectId) -> Manifest | Missing:
        """From git or, failing that, from a chart."""
        from ci_bot.engine.charts.releases import crd_in_charts

        if found := self.crd_in_git(instance) or crd_in_charts(self.releases, instance):
            return found
        return Missing.ABSENT if self.sees_all(CRD[1]) else Missing.UNKNOWN

    def made_by_charts(self, kinds: set[tuple[str, str]]) -> Iterator[Manifest]:
        from ci_bot.engine.charts.releases import made_by_charts

        return made_by_charts(self.releases, kinds)

    def named(self, target: ObjectId) -> Manifest | None:
        """As `find`, for a reference that may leave the group open with `*`."""
        for each in self.candidates(target.kind, target.name):
            if self.has_built(each, target.kind, target.name):
                for identity, manifest in self.render(each).manifests.items():
                    if identity.is_named_by(target):
                        return manifest
        return None

    def could_hide(self, target: ObjectId) -> bool:
        """Whether a Kustomization that has a fault has a file that could define it."""
        return not all(self.render(each).ok for each in self.candidates(target.kind, target.name))

    def mentioning(self, kinds: Iterable[str], word: str) -> Iterator[Manifest]:
        """The objects of these kinds, from just the builds that have the word in them."""
        wanted = frozenset(kinds)
        candidates = dict.fromkeys(k for kind in sorted(wanted) for k in self.candidates(kind))
        return (each for one in self._likely(candidates, word) for each in one.of_kinds(wanted))

    def around(self, namespace: str) -> Iterator[Manifest]:
        """Whatever could be in a namespace."""
        word = "" if namespace == "default" else namespace
        likely = self._likely(self.kustomizations.values(), word)
        return (manifest for each in likely for manifest in each.manifests.values())

    def _likely(self, kustomizations: Iterable[Kustomization], word: str) -> Iterator[Rendering]:
        likely = [each for each in kustomizations if not word or self._mentions(each, word)]
        self.prefetch(likely)
        return map(self.render, likely)

    def _mentions(self, kustomization: Kustomization, word: str) -> bool:
        plan = self.prepared(kustomization).plan
        return plan is not None and (
            word in kustomization.spec_text
            or plan.has_word(word)
            or any(word in each.value for each in self.variables(kustomization).by_name.values())
        )
