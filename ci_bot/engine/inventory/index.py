"""What the Kustomizations of one cluster apply. It builds only those that it is asked about."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, Self

from ci_bot.core.objects import ANY, CRD, ObjectId, text_at
from ci_bot.engine.builds.builder import Build
from ci_bot.engine.builds.salvage import Salvage
from ci_bot.engine.discovery.cluster import Cluster
from ci_bot.engine.objects.faults import PathNotFound
from ci_bot.engine.objects.manifest import Fault, Kustomization, Manifest
from ci_bot.engine.objects.rendering import Prepared, Rendering
from ci_bot.flux.kinds import KUSTOMIZATION
from ci_bot.flux.kustomize.contents import ANY_KIND


class Built(NamedTuple):
    """kustomize's output, which needs no variables."""

    build: Build
    faults: tuple[Fault, ...] = ()
    salvage: Salvage | None = None


def defines(crd: Manifest, instance: ObjectId) -> bool:
    return (
        crd.id.group_kind == CRD
        and crd.id.destination == instance.destination
        and crd.id.name.partition(".")[2] == instance.group
        and text_at(crd.data, "spec", "names", "kind") == instance.kind
    )


class ObjectIndex(ABC):
    def __init__(self, cluster: Cluster, previous: Self | None) -> None:
        self.cluster, self.name, self.tree = cluster, cluster.name, cluster.tree
        self.previous = previous
        # The Kustomizations that an earlier walk saw fail.
        self.failing: Collection[str] = ()
        # Those to take from the last commit that built, as the change repairs them.
        self.repaired: Collection[str] = ()
        # What a Kustomization that fails, or is suspended, gave at the last commit that it ran.
        self.last_built: Callable[[Rendering], Rendering | None] = lambda _: None
        # The root used to apply Kustomizations, so any that it leaves out are not live.
        self.had_children: bool = bool(
            previous and (previous.has_children or previous.had_children)
        )
        # What charts make for Flux itself to read: Kustomizations, releases, sources, variables.
        self.followed: dict[ObjectId, Manifest] = {}
        self.clear()

    @abstractmethod
    def built(self, kustomization: Kustomization) -> Built: ...

    @abstractmethod
    def _render(self, kustomization: Kustomization) -> Rendering: ...

    def clear(self) -> None:
        self.kustomizations: dict[str, Kustomization] = {}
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
        if is_known or (prepared.is_broken and self.fails_on_base(kustomization)):
            self._broken.add(kustomization.key)
            kinds = frozenset({ANY_KIND})
        for kind in kinds:
            self._by_kind[kind].append(kustomization)
            self._unrendered[kind][kustomization.key] = kustomization

    @property
    def has_children(self) -> bool:
        return any(each.parent and not each.is_inferred for each in self.kustomizations.values())

    def prepared(self, kustomization: Kustomization) -> Prepared:
        return self._prepared[kustomization.key]

    def prefetch(self, kustomizations: Iterable[Kustomization]) -> None:
        """Start builds that will be asked for, so that they run side by side."""
        for prepared in map(self.prepared, kustomizations):
            if prepared.plan and not prepared.faults:
                self.cluster.context.builder.start(prepared.plan)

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

    def applied(self, wanted: ObjectId) -> Manifest | None:
        """The object, from the Kustomization nearest to the root that has it."""

        def depth(each: Manifest) -> int:
            return self._order[each.owner.key]

        found = min(self._holders.get(wanted, ()), key=depth, default=None)
        for each in self.candidates(wanted.kind, wanted.name):
            is_nearer = not found or self._order[each.key] < depth(found)
            is_open = is_nearer and not (self.was_rendered(each) or self.is_rendering(each))
            if is_open and self.has_built(each, wanted.kind, wanted.name):
                found = self.render(each).manifests.get(wanted) or found
        return found or self.followed.get(wanted)

    def copies(self, wanted: ObjectId) -> list[Manifest]:
        """The object as each Kustomization that has it renders it."""
        waiting = self._unrendered[wanted.kind] | self._unrendered[ANY_KIND]
        possible = self._able_to_hold(waiting.values(), wanted.kind, wanted.name)
        possible = possible if self.cluster.context.shortcuts else self.candidates(wanted.kind)
        self.prefetch(possible)
        for each in possible:
            if not self.is_rendering(each) and self.has_built(each, wanted.kind, wanted.name):
                self.render(each)
        return sorted(self._holders.get(wanted, ()), key=lambda each: self._order[each.owner.key])

    def applied_of_kind(
        self, group: str, kind: str, within: list[Kustomization] | None = None
    ) -> list[Manifest]:
        candidates = self.candidates(kind) if within is None else within
        self.prefetch(candidates)
        return [
            manifest
            for each in candidates
            if not self.is_rendering(each) and self.has_built(each, kind)
            for manifest in self.render(each).manifests.values()
            if manifest.id.kind == kind and group in (ANY, manifest.id.group)
        ] + [each for each in self.followed.values() if each.id.group_kind == (group, kind)]

    def crd_in_git(self, instance: ObjectId) -> Manifest | None:
        return next((crd for crd in self.applied_of_kind(*CRD) if defines(crd, instance)), None)

    def uses_api(self, api_version: str, destination: str | None = None) -> bool:
        """On one destination, or on any."""
        there = (k for k in self.kustomizations.values() if destination in (None, k.destination))
        plans = (self.prepared(each).plan for each in there)
        return any(api_version in plan.api_groups for plan in plans if plan)

    def candidates(self, kind: str, name: str = "", group: str = ANY) -> list[Kustomization]:
        """The Kustomizations whose files could give such an object. Builds nothing."""
        if not self.cluster.context.shortcuts:
            return list(self.kustomizations.values())
        if kind == ANY:
            plans = ((each, self._prepared[key].plan) for key, each in self.kustomizations.items())
            return [e for e, plan in plans if plan and (group == ANY or plan.spells(group))]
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

    def blind_spots(self, kind: str, name: str = "") -> Iterator[Kustomization]:
        """The Kustomizations that may have such an object, or a child with one, out of sight."""
        for key, prepared in self._prepared.items():
            if any(not isinstance(fault, PathNotFound) for fault in prepared.faults):
                yield self.kustomizations[key]
        for wanted, named in ((kind, name), (KUSTOMIZATION[1], "")):
            self.prefetch(self.candidates(wanted, named))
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

    def fails_on_base(self, kustomization: Kustomization) -> bool:
        """A fault that the change brings is the answer. Any other is built around."""
        if self.cluster.side == "base":
            return True
        before = self.on_base(kustomization)
        return before is not None and not before.ok

    def has_built(self, kustomization: Kustomization, kind: str, name: str = "") -> bool:
        build, faults, _ = self.built(kustomization)
        if build.may_give(kind, name) or not self.cluster.context.shortcuts:
            return True
        may_keep = bool(faults) or kustomization.key in self.repaired
        if not may_keep or self.is_rendering(kustomization):
            return False
        return any(each.kind == kind for each in self.render(kustomization).manifests)
