"""One cluster on one side of a change: a view that builds only what it is asked about."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ci_bot.config.repository import ClusterSettings
from ci_bot.flux.git_refs import Ref
from ci_bot.git.comparison import Fleet
from ci_bot.git.tree import Tree
from ci_bot.model.errors import OverLimit
from ci_bot.model.findings import Side
from ci_bot.model.objects import CRD, ObjectId, text_at
from ci_bot.render.artifacts.named_crds import NamedCrds
from ci_bot.render.artifacts.sources import OwnSource, Sources
from ci_bot.render.builds.builder import Build
from ci_bot.render.builds.contents import ANY_KIND
from ci_bot.render.builds.documents import Document
from ci_bot.render.builds.plan import Plan
from ci_bot.render.builds.salvage import Salvage, salvage
from ci_bot.render.controller import Controller
from ci_bot.render.faults import BuildFailed, Fault, NotChecked, PathNotFound, first_transient
from ci_bot.render.manifest import KUSTOMIZATION, RESOURCE_SET, Kustomization, Manifest
from ci_bot.render.preparation import Prepared
from ci_bot.render.rendering import Rendering, post_build
from ci_bot.render.roots import Root
from ci_bot.render.variable_sources import VariableSources
from ci_bot.render.variables import Variables, gather
from ci_bot.render.workshop import Workshop

if TYPE_CHECKING:
    from ci_bot.render.charts.releases import Releases
    from ci_bot.render.history import History


class Missing(Enum):
    # No Kustomization that could hold it does. It may still be made outside git, or by a chart.
    ABSENT = auto()
    # Something that could hold it failed, or was not checked.
    UNKNOWN = auto()


class _Built(NamedTuple):
    build: Build
    faults: tuple[Fault, ...] = ()
    salvage: Salvage | None = None


class Cluster:
    """Made by `walk`, which fills in the Kustomizations."""

    def __init__(
        self,
        name: str,
        root: Root,
        tree: Tree,
        workshop: Workshop,
        settings: ClusterSettings,
        *,
        side: Side = "head",
        target_branch: str = "",
        previous: "Cluster | None" = None,
        fleet: Fleet | None = None,
    ) -> None:
        self.name = name
        self.root = root
        self.tree = tree
        self.workshop = workshop
        self.settings = settings
        self.side = side
        self.target_branch = target_branch
        # The same cluster on the base, which is what runs now.
        self.previous = previous
        # Where the cluster is defined, if `tree` is only a tenant's.
        self.fleet = fleet
        # Finds what a Kustomization that fails gave at the last commit that built.
        self.history: History | None = None
        # The Kustomizations that are taken wholly from there, since the change repairs them.
        self.repaired: Collection[str] = ()
        # Those that an earlier walk saw fail.
        self.failing: Collection[str] = ()
        self.controller = Controller()
        self.own_source = OwnSource(ObjectId("", "", "", ""), {})
        self.variable_sources = VariableSources(self)
        self.named_crds = NamedCrds(workshop.outside, tree.blobs, settings.crd_urls)
        self.clear()

    def clear(self) -> None:
        self.kustomizations: dict[str, Kustomization] = {}
        self.sources = Sources(self)
        self._releases: Releases | None = None
        # kustomize's words, for each patch of .ci-bot.yaml or a FluxInstance that failed.
        self.failed_patches: dict[str, str] = {}
        self._prepared: dict[str, Prepared] = {}
        self._by_kind: dict[str, list[Kustomization]] = defaultdict(list)
        self._candidates: dict[tuple[str, str], list[Kustomization]] = {}
        self._renderings: dict[str, Rendering] = {}
        # Asking about every object in turn must not search every Kustomization each time.
        self._unrendered: dict[str, dict[str, Kustomization]] = defaultdict(dict)
        self._holders: dict[ObjectId, list[Manifest]] = defaultdict(list)
        self._order: dict[str, int] = {}
        self._in_progress: set[str] = set()
        # These may keep objects of any kind from an earlier commit.
        self._broken: set[str] = set()

    def add(self, kustomization: Kustomization, prepared: Prepared) -> None:
        self.kustomizations[kustomization.key] = kustomization
        self._prepared[kustomization.key] = prepared
        self._order[kustomization.key] = len(self._order)
        self._candidates.clear()
        kinds = prepared.plan.kinds if prepared.plan else frozenset()
        key, base = kustomization.key, self.previous
        is_known = key in self.failing or key in self.repaired or (base and key in base.failing)
        if is_known or (prepared.is_broken and self._fails_on_base(kustomization)):
            self._broken.add(kustomization.key)
            kinds = frozenset({ANY_KIND})
        for kind in kinds:
            self._by_kind[kind].append(kustomization)
            self._unrendered[kind][kustomization.key] = kustomization

    @property
    def releases(self) -> "Releases":
        if self._releases is None:
            from ci_bot.render.charts.releases import (
                Releases,  # slow to import, and often not needed
            )

            self._releases = Releases(self)
        return self._releases

    @property
    def chart_inputs(self) -> list[str]:
        return self._releases.inputs() if self._releases else []

    @property
    def chart_outage(self) -> NotChecked | None:
        """A passing fault that kept back one of the charts asked for so far."""
        return first_transient(self._releases.loaded()) if self._releases else None

    @property
    def follows(self) -> Ref | None:
        """The ref that the root takes. None where nothing shows it."""
        return Ref("branch", self.settings.branch) if self.settings.branch else self.own_source.ref

    @property
    def follows_target(self) -> bool:
        ref = (self.previous or self).follows
        return ref is None or not self.target_branch or ref == Ref("branch", self.target_branch)

    @property
    def own_tree(self) -> Tree:
        """The root's files. A merge does not change them if the cluster follows another ref."""
        if self.fleet:
            return self.fleet.tree
        return self.previous.tree if self.previous and not self.follows_target else self.tree

    @property
    def settings_tree(self) -> Tree:
        """Holds the folders that the cluster's settings name."""
        return self.fleet.tree if self.fleet else self.tree

    def prepared(self, kustomization: Kustomization) -> Prepared:
        return self._prepared[kustomization.key]

    def prefetch(self, kustomizations: Iterable[Kustomization]) -> None:
        """Start builds that will be asked for, so that they run side by side."""
        for prepared in map(self.prepared, kustomizations):
            if prepared.plan and not prepared.faults:
                self.workshop.builder.start(prepared.plan)

    def render(self, kustomization: Kustomization) -> Rendering:
        key = kustomization.key
        if key not in self._renderings:
            self._in_progress.add(key)
            self._renderings[key] = rendering = self._render(self.kustomizations[key])
            self._in_progress.remove(key)
            for kind in (ANY_KIND, *(rendering.plan.kinds if rendering.plan else ())):
                self._unrendered[kind].pop(key, None)
            for identity, manifest in rendering.manifests.items():
                self._holders[identity].append(manifest)
        return self._renderings[key]

    def rendered(self, key: str) -> Rendering | None:
        """None if the cluster has no such Kustomization."""
        return self.render(self.kustomizations[key]) if key in self.kustomizations else None

    def render_all(self) -> list[Rendering]:
        self.prefetch(self.kustomizations.values())
        return [self.render(each) for each in self.kustomizations.values()]

    def was_rendered(self, kustomization: Kustomization) -> bool:
        return kustomization.key in self._renderings

    def is_rendering(self, kustomization: Kustomization) -> bool:
        return kustomization.key in self._in_progress

    def find(self, wanted: ObjectId) -> Manifest | Missing:
        """The object, from the Kustomization nearest to the root that has it."""
        found = next(self._holding(wanted), None)
        if found:
            return found
        return Missing.ABSENT if self.sees_all(wanted.kind, wanted.name) else Missing.UNKNOWN

    def owners(self, wanted: ObjectId) -> list[Manifest]:
        """The object as each Kustomization that has it renders it."""
        waiting = self._unrendered[wanted.kind] | self._unrendered[ANY_KIND]
        possible = self._able_to_hold(waiting.values(), wanted.kind, wanted.name)
        self.prefetch(possible)
        for each in possible:
            if not self.is_rendering(each) and self.has_built(each, wanted.kind, wanted.name):
                self.render(each)
        return sorted(self._holders.get(wanted, ()), key=lambda each: self._order[each.owner.key])

    def of_kind(
        self, group: str, kind: str, within: list[Kustomization] | None = None
    ) -> list[Manifest]:
        """Without what charts make."""
        candidates = self.candidates(kind) if within is None else within
        self.prefetch(candidates)
        return [
            manifest
            for each in candidates
            if not self.is_rendering(each) and self.has_built(each, kind)
            for manifest in self.render(each).manifests.values()
            if manifest.id[:2] == (group, kind)
        ]

    def crd(self, group: str, kind: str) -> Manifest | Missing:
        """From git or, failing that, from a chart."""
        from ci_bot.render.charts.chart_crds import crd_in_charts

        if found := self.crd_in_git(group, kind) or crd_in_charts(self, group, kind):
            return found
        return Missing.ABSENT if self.sees_all(CRD[1]) else Missing.UNKNOWN

    def crd_in_git(self, group: str, kind: str) -> Manifest | None:
        for crd in self.of_kind(*CRD):
            if (
                crd.id.name.partition(".")[2] == group
                and text_at(crd.data, "spec", "names", "kind") == kind
            ):
                return crd
        return None

    def has_api(self, group: str, version: str) -> bool:
        """Whether the cluster's files define an API, or use it. Builds nothing."""
        plans = (each.plan for each in self._prepared.values() if each.plan)
        names = (group, f"{group}/{version}")
        return any(not plan.api_groups.isdisjoint(names) for plan in plans)

    def candidates(self, kind: str, name: str = "") -> list[Kustomization]:
        """The Kustomizations whose files could give such an object. Builds nothing."""
        if (kind, name) not in self._candidates:
            possible = dict.fromkeys([*self._by_kind[kind], *self._by_kind[ANY_KIND]])
            self._candidates[kind, name] = self._able_to_hold(possible, kind, name)
        return self._candidates[kind, name]

    def _able_to_hold(
        self, possible: Iterable[Kustomization], kind: str, name: str
    ) -> list[Kustomization]:
        plans = ((each, self._prepared[each.key].plan) for each in possible)
        return [
            each
            for each, plan in plans
            if each.key in self._broken or (plan and plan.may_hold(kind, name))
        ]

    def sees_all(self, kind: str, name: str = "", *, apart_from: Collection[str] = ()) -> bool:
        """Whether everything that could hold such an object is rendered."""
        return all(each.key in apart_from for each in self.blind_spots(kind, name))

    def blind_spots(self, kind: str, name: str = "") -> Iterator[Kustomization]:
        """The Kustomizations that may have such an object, or a child with one, out of sight."""
        for key, prepared in self._prepared.items():
            if any(not isinstance(fault, PathNotFound) for fault in prepared.faults):
                yield self.kustomizations[key]
        for wanted, named in ((kind, name), (KUSTOMIZATION[1], "")):
            for each in self.candidates(wanted, named):
                if self.is_rendering(each) or self.render(each).may_hide(wanted):
                    yield each

    def failures(self) -> set[str]:
        """As far as it has been rendered."""
        return self._broken | {k for k, each in self._renderings.items() if each.status == "failed"}

    def on_base(self, kustomization: Kustomization) -> Rendering | None:
        """The base's Kustomization of this name or, failing that, the one with its files."""
        base = self.previous
        if base is None or kustomization.key in base.kustomizations:
            return base.rendered(kustomization.key) if base else None
        alike = (
            each
            for each in base.kustomizations.values()
            if (each.source, each.spec.get("path"))
            == (kustomization.source, kustomization.spec.get("path"))
        )
        return next(map(base.render, alike), None)

    def variables(self, kustomization: Kustomization) -> Variables:
        return gather(kustomization, self.variable_sources.look_up, self.settings.variables)

    def built(self, kustomization: Kustomization) -> tuple[Plan | None, tuple[Document, ...]]:
        """kustomize's output, which needs no variables."""
        return self.prepared(kustomization).plan, self._build(kustomization).build.documents

    def _fails_on_base(self, kustomization: Kustomization) -> bool:
        """A fault that the change brings is the answer. Any other is built around."""
        if self.side == "base":
            return True
        before = self.on_base(kustomization)
        return before is not None and not before.ok

    def _build(self, kustomization: Kustomization) -> _Built:
        plan, faults = self.prepared(kustomization)
        if plan is None:
            return _Built(Build(), faults)
        builder = self.workshop.builder
        try:
            if not faults:
                if (build := builder.build(plan)).error is None:
                    return _Built(build)
                faults = (BuildFailed(build.error),)
            only_unknown = all(isinstance(each, NotChecked) for each in faults)
            if not only_unknown and not self._fails_on_base(kustomization):
                return _Built(Build(), faults)
            rest = self.workshop.outside.once(("salvage", plan), partial(salvage, builder, plan))
        except OverLimit as breach:
            return _Built(Build(), (self.excuse(breach),))
        if only_unknown and any(not each.doubtful for each in rest.failures):
            faults = (*faults, BuildFailed(""))
        return _Built(rest.build or Build(), faults, rest)

    def excuse(self, breach: OverLimit) -> NotChecked:
        """A breach ends the review, but not on the base: the change may be its repair."""
        if self.side == "head":
            raise breach
        return NotChecked("source", str(breach))

    def has_built(self, kustomization: Kustomization, kind: str, name: str = "") -> bool:
        build, faults, _ = self._build(kustomization)
        if build.may_give(kind, name):
            return True
        may_keep = bool(faults) or kustomization.key in self.repaired
        if not may_keep or self.is_rendering(kustomization):
            return False
        return any(each.kind == kind for each in self.render(kustomization).manifests)

    def _holding(self, wanted: ObjectId) -> Iterator[Manifest]:
        for each in self.candidates(wanted.kind, wanted.name):
            if self.is_rendering(each) or not self.has_built(each, wanted.kind, wanted.name):
                continue
            if found := self.render(each).manifests.get(wanted):
                yield found

    def _render(self, kustomization: Kustomization) -> Rendering:
        rendering = self._from_this_commit(kustomization)
        if rendering.ok:
            return rendering
        if kustomization.key in self.repaired and self.history:
            return self.history.last_built(rendering) or rendering
        before = self.on_base(kustomization)
        rendering.hides_more = before is None or not rendering.unseen() <= before.unseen()
        if rendering.status != "failed" or not self._fails_on_base(kustomization):
            has_output = bool(rendering.manifests) or bool(
                rendering.salvage and rendering.salvage.build
            )
            rendering.partial = has_output and (
                rendering.status != "failed" or bool(rendering.salvage)
            )
            return rendering
        rendering.partial = True
        kept: list[Manifest] = []
        if before and before.kustomization.key == kustomization.key:
            kept = [before.manifests[each] for each in before.manifests if each in before.kept]
            rendering.last_built = before.last_built
        elif self.history and (found := self.history.last_built(rendering)):
            kept, rendering.last_built = list(found.manifests.values()), found.last_built
        for each in kept:
            if each.id not in rendering.manifests:
                rendering.manifests[each.id] = replace(each, owner=kustomization)
                rendering.kept.add(each.id)
        return rendering

    def _from_this_commit(self, kustomization: Kustomization) -> Rendering:
        plan = self.prepared(kustomization).plan
        build, faults, rest = self._build(kustomization)
        if plan is None or (faults and not build.documents):
            return Rendering(kustomization, plan, faults=list(faults), salvage=rest)
        variables = self.variables(kustomization)
        is_old = partial(self._fails_on_base, kustomization)
        rendering = post_build(
            kustomization, plan, build.documents, variables, self.controller, is_old
        )
        expands = rendering.ok or is_old()
        rendering.faults[:0], rendering.salvage = faults, rest
        if expands and any(each[:2] == RESOURCE_SET for each in rendering.manifests):
            from ci_bot.render.set_expansion import expand_sets

            expand_sets(self, rendering)
        return rendering
