"""All that one cluster will have on one side of a change, whoever makes it.

That is what git applies, what charts render, what operators make of either, and what the snapshot
shows. A question opens only the builds and charts whose summaries say that they bear on it.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from ci_bot.core.config.settings import FILE_NAME
from ci_bot.core.findings import Location
from ci_bot.core.objects import ANY, CRD, Json, ObjectId, is_global, map_at
from ci_bot.core.report import Action, is_among
from ci_bot.core.text import code
from ci_bot.engine.artifacts.published_crds import NamedCrds
from ci_bot.engine.artifacts.sources import Sources
from ci_bot.engine.builds.salvage import find_culprit
from ci_bot.engine.diff.pruning import is_namespaced, prune_outcome
from ci_bot.engine.discovery.cluster import Cluster
from ci_bot.engine.inventory import operators
from ci_bot.engine.inventory.index import Built, ObjectIndex, defines
from ci_bot.engine.inventory.relations import Link, Relations
from ci_bot.engine.inventory.snapshot import all_in_snapshot, in_snapshot
from ci_bot.engine.inventory.summaries import CALLED_FOR, MADE, NAMED, OWN, BuildSummaries
from ci_bot.engine.objects.manifest import Kustomization, LoadedChart, Manifest, named
from ci_bot.engine.objects.rendering import Release, Rendering
from ci_bot.engine.substitution.renderer import Renderer
from ci_bot.engine.substitution.sources import VariableSources
from ci_bot.engine.substitution.variables import Variables
from ci_bot.engine.trace.locate import PlannedBuild
from ci_bot.flux.artifact import IGNORE_FILE, clean
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.flux.kustomize.plan import Culprit, Plan
from ci_bot.kube.snapshot import folder_of

if TYPE_CHECKING:
    from ci_bot.engine.charts.releases import Releases
    from ci_bot.engine.inventory.charts import Charts


class Found(NamedTuple):
    # None if only its existence is known: a controller, or Kubernetes, makes it.
    manifest: Manifest | None
    makers: tuple[Manifest, ...] = ()


class Absent(NamedTuple):
    """Nothing that was seen has it, and all that could was seen. It may be made by hand."""

    # A line of the snapshot, if that lacks it too.
    snapshot_at: Location | None = None


class Unknown(NamedTuple):
    """What could have it, and is not seen in full."""

    kustomizations: list[Kustomization]
    releases: list[Release]
    operator: Manifest | None = None

    @property
    def reason(self) -> str:
        if self.kustomizations:
            return f"Kustomization {code(self.kustomizations[0].label)} is not seen in full"
        if self.operator:
            return f"the operator of {named(self.operator)} may make it"
        return f"the chart of {named(self.releases[0].manifest)} is not seen in full"


class Inventory(ObjectIndex):
    """Made by `walk`, which fills in the Kustomizations. In an id, `*` stands for anything."""

    def __init__(self, cluster: Cluster, previous: "Inventory | None" = None) -> None:
        super().__init__(cluster, previous)
        earlier = previous.variable_sources if previous else None
        self.variable_sources: VariableSources = VariableSources(self, earlier)
        self.renderer = Renderer(self, self.variable_sources)
        self.relations = Relations(cluster.settings.references)
        downloader, urls = cluster.context.downloader, cluster.settings.crd_urls
        self.named_crds = NamedCrds(downloader, cluster.tree.blobs, urls)

    def clear(self) -> None:
        super().clear()
        self.sources = Sources(self)
        self._in_git: dict[tuple[str, str, str], dict[ObjectId, list[Kustomization]]] = {}
        self._answers: dict[object, list[Manifest]] = {}
        for name in ("releases", "charts", "summaries"):
            vars(self).pop(name, None)

    def find(self, wanted: ObjectId) -> Found | Absent | Unknown:
        if found := self.has(wanted):
            return found
        snapshot = self.cluster.snapshot
        is_lacked = snapshot is not None and snapshot.has(wanted) is False
        if doubt := self.doubt(wanted):
            return doubt
        if operator := operators.likely_maker(self.relations, wanted, self._custom_beside(wanted)):
            return Unknown([], [], operator)
        return Absent(snapshot.place_of(wanted) if snapshot and is_lacked else None)

    def has(self, wanted: ObjectId) -> Found | None:
        """As `find`, where the reason why not does not matter."""
        if manifest := self.applied(wanted):
            return Found(manifest)
        is_given = wanted.on("") in (self.root.id, self.cluster.own_source.id)
        if is_given or operators.is_made_by_kubernetes(wanted):
            return Found(None)
        if makers := self._makers_in_git(wanted):
            return Found(None, tuple(makers))
        if manifest := self.get(wanted):
            return Found(manifest)
        if makers := self.makers_of(wanted):
            return Found(None, tuple(makers))
        return Found(None) if self._is_only_in_snapshot(wanted) else None

    def has_from_git(self, wanted: ObjectId) -> bool:
        """Whether a Kustomization applies it, or what makes it."""
        is_applied = wanted not in self.followed and self.applied(wanted)
        return bool(is_applied or self._builds_with(MADE, wanted, self._maker_kinds(wanted)))

    def get(self, wanted: ObjectId) -> Manifest | None:
        """The object itself, where its content is known."""
        return self.applied(wanted) or next(self.matching(_as_pattern(wanted)), None)

    def owners(self, wanted: ObjectId) -> list[Manifest]:
        """The object as each Kustomization and each release that has it renders it."""
        return [*self.copies(wanted), *self._from_charts(wanted)]

    def of_kind(self, group: str, kind: str, home: ObjectId | None = None) -> list[Manifest]:
        """Those that are known, in one Namespace or in all. `doubt` says whether that is all."""
        namespace, destination = (home.name, home.destination) if home else (ANY, ANY)
        pattern = ObjectId(group, kind, namespace, ANY, destination)
        if pattern not in self._answers:
            self._answers[pattern] = list(self.matching(pattern))
        return self._answers[pattern]

    def of_kinds(self, kinds: Iterable[str], home: ObjectId | None = None) -> list[Manifest]:
        return [each for kind in kinds for each in self.of_kind(ANY, kind, home)]

    def doubt(self, pattern: ObjectId, apart_from: Collection[str] = ()) -> Unknown | None:
        """What could have such an object out of sight, other than these Kustomizations."""
        spots = self.blind_spots(pattern.kind, "" if ANY in pattern.name else pattern.name)
        blind = [each for each in dict.fromkeys(spots) if each.key not in apart_from]
        unseen = self.charts.unseen(pattern) if self.has_releases else []
        return Unknown(blind, unseen) if blind or unseen else None

    def referring_to(self, target: ObjectId) -> list[Link]:
        """By any relation."""
        kinds = self.relations.kinds_that_refer_to(target.kind)
        users = self._with_summary(NAMED, target, kinds)
        return [e for user in users for e in self.relations.all_links(user) if e.names(target)]

    def is_referred_to(self, target: ObjectId) -> bool:
        """As `referring_to`, without opening what does."""
        kinds = self.relations.kinds_that_refer_to(target.kind)
        return bool(self._builds_with(NAMED, target, kinds) or self.referring_to(target))

    def webhooks_for(self, kind: str, groups: Iterable[str]) -> list[Manifest]:
        """The configurations of one kind that may be called for objects of these API groups."""
        patterns = (ObjectId("", kind, "", each or "core", ANY) for each in (*groups, "any"))
        found = [m for each in patterns for m in self._with_summary(CALLED_FOR, each, [kind])]
        live = all_in_snapshot(self, ObjectId(ANY, kind, ANY, ANY, ANY))
        return [*dict.fromkeys(found), *(e for e in live if self._is_only_in_snapshot(e.id))]

    def makers_of(self, target: ObjectId) -> list[Manifest]:
        """The objects whose controller makes it."""
        kinds = self._maker_kinds(target)
        around = self._with_summary(MADE, target._replace(namespace=ANY, name=ANY), kinds)
        return [each for each in around if operators.makes(self.relations, each, target)]

    def crd(self, instance: ObjectId) -> Manifest | None:
        pattern = ObjectId(*CRD, "", f"*.{instance.group}", instance.destination)
        return self.crd_in_git(instance) or next(
            (each for each in self._from_charts(pattern) if defines(each, instance)), None
        )

    def labels_of_namespace(self, wanted: ObjectId) -> Json | None:
        found = self.get(wanted)
        own = {"kubernetes.io/metadata.name": wanted.name}
        return map_at(found.applied(), "metadata", "labels") | own if found else None

    def with_operators(self, home: ObjectId) -> list[Manifest]:
        """The custom objects of a Namespace, of which nothing says what is made."""
        there = self.of_kind(ANY, ANY, home)
        return [each for each in there if operators.has_an_operator(self.relations, each)]

    def residents(self, home: ObjectId) -> list[Manifest]:
        """What git and charts put into a Namespace. Whatever installs Flux keeps its own."""
        there = self.of_kind(ANY, ANY, home) if home.name != "flux-system" else []
        return [each for each in there if not each.snapshot_at and self.is_namespaced(each)]

    def releases_into(self, home: ObjectId) -> list[Manifest]:
        listed = self.charts.list.releases if self.has_releases else []
        return [self.charts.list.manifest(each) for each in listed if each.home == home]

    def prune_outcome(self, live: Manifest) -> Action | None:
        """Of an object that the base has, and this side does not."""
        return prune_outcome(live, self)

    def is_namespaced(self, manifest: Manifest) -> bool | None:
        return is_namespaced(manifest, self)

    def in_snapshot(self, wanted: ObjectId) -> Manifest | None:
        return in_snapshot(self, wanted)

    def reads(self, paths: set[str]) -> set[str]:
        """Those of the paths that go into a build, a chart or the cluster's set-up."""
        found = {e for e in paths if e == FILE_NAME or f"/{e}".endswith(f"/{IGNORE_FILE}")}
        for plan in {each.plan for each in self.builds}:
            found |= paths & plan.files_read
            for submodule in paths.intersection(self.tree.submodules):
                found |= {submodule for each in plan.inputs if is_among(each, [submodule])}
        others = {*self.chart_inputs, *map(clean, self.cluster.settings.crd_folders)}
        if not self.cluster.host:
            root = self.cluster.root.declared_at
            others |= {folder_of(self.name), *([root.file] if root else [])}
        return found | {path for path in paths if is_among(path, others)}

    def culprit(self, plan: Plan, error: str) -> Culprit | None:
        return find_culprit(self.cluster.context.builder, plan, error)

    def summarise(self) -> None:
        """Makes every summary, so that later reviews find them in the cache."""
        for which in (OWN, NAMED, MADE, CALLED_FOR):
            self.summaries.ids(list(self.kustomizations.values()), which, ANY)
            if self.has_releases:
                self.charts.summarise(which)

    def at_hand(self) -> Iterator[Manifest]:
        """All that has been rendered so far."""
        for each in list(self._renderings.values()):
            yield from (*each.manifests.values(), *each.left_out, *each.dropped)
        yield from self.releases.at_hand() if "releases" in vars(self) else ()

    def matching(self, pattern: ObjectId) -> Iterator[Manifest]:
        """Git first, then charts, then the snapshot."""
        for each in self._builds_with(OWN, pattern, [pattern.kind]):
            yield from (m for m in self._objects_of(each, pattern.kind) if m.id.fits(pattern))
        yield from self._from_charts(pattern)
        live = all_in_snapshot(self, pattern)
        yield from (each for each in live if self._is_only_in_snapshot(each.id))

    def _from_charts(self, pattern: ObjectId) -> Iterator[Manifest]:
        return self.charts.holding(pattern) if self.has_releases else iter(())

    def _is_only_in_snapshot(self, wanted: ObjectId) -> bool:
        """What the target branch has counts as git's: the snapshot must not undo a deletion."""
        snapshot, sides = self.cluster.snapshot, [self, self.previous or self]
        return bool(snapshot and snapshot.has(wanted)) and not any(e.owners(wanted) for e in sides)

    def _maker_kinds(self, target: ObjectId) -> list[str]:
        return self.relations.kinds_that("makes", target.kind)

    def _makers_in_git(self, target: ObjectId) -> list[Manifest]:
        """Asked before any chart, since most Secrets are made so."""
        kinds = self._maker_kinds(target)
        name = ANY if target.kind == "PersistentVolumeClaim" else target.name
        builds = self._builds_with(MADE, target._replace(namespace=ANY, name=name), kinds)
        around = (m for each in builds for kind in kinds for m in self._objects_of(each, kind))
        generators = self.sources.generators() if target.kind == "Namespace" else []
        return [
            *(each for each in around if operators.makes(self.relations, each, target)),
            *(e.manifest for e in generators if (made := e.namespaces()) is None or target in made),
        ]

    def _with_summary(self, which: str, pattern: ObjectId, kinds: list[str]) -> list[Manifest]:
        """The objects of these kinds, from each build and release whose summary has such an id."""
        if (which, pattern) not in self._answers and kinds:
            builds = self._builds_with(which, pattern, kinds)
            found = [m for each in builds for kind in kinds for m in self._objects_of(each, kind)]
            # What refers to another namespace must spell it.
            shapes = [ObjectId(ANY, kind, pattern.namespace or ANY, ANY) for kind in kinds]
            for each in self.charts.having(which, pattern, shapes) if self.has_releases else ():
                found += (m for m in each.manifests.values() if ANY in kinds or m.id.kind in kinds)
            self._answers[which, pattern] = found
        return self._answers.get((which, pattern), [])

    def _builds_with(self, which: str, pattern: ObjectId, kinds: list[str]) -> list[Kustomization]:
        # For any kind at all, only a group narrows down which builds to summarise.
        group = pattern.group if which == OWN and pattern.kind == ANY else ANY
        key = which, pattern.kind, group
        if key not in self._in_git:
            owners = list(dict.fromkeys(chain(*(self.candidates(e, group=group) for e in kinds))))
            holders = self._in_git[key] = {}
            ids = self.summaries.ids(owners, which, pattern.kind)
            for owner, some in zip(owners, ids, strict=True):
                for each in some:
                    holders.setdefault(each._replace(group=ANY), []).append(owner)
        holders, wanted = self._in_git[key], pattern._replace(group=ANY)
        if ANY not in "".join(wanted[1:]):
            return holders.get(wanted, [])
        return list(dict.fromkeys(chain(*(e for i, e in holders.items() if i.fits(wanted)))))

    def _objects_of(self, owner: Kustomization, kind: str) -> Iterable[Manifest]:
        rendering = self.render(owner)
        return rendering.manifests.values() if kind == ANY else rendering.of_kind(kind)

    def _custom_beside(self, target: ObjectId) -> list[Manifest]:
        """Whatever an operator could act on, in its namespace or in none."""
        everywhere = target.home._replace(name="" if target.namespace else ANY)
        homes = [target.home, everywhere] if target.namespace else [everywhere]
        return [each for home in homes for each in self.of_kind(ANY, ANY, home)]

    @property
    def root(self) -> Kustomization:
        return next(iter(self.kustomizations.values()))

    @property
    def builds(self) -> list[PlannedBuild]:
        """Nothing is built to find them."""
        plans = ((each, self.prepared(each).plan) for each in self.kustomizations.values())
        return [PlannedBuild(each, plan, self.name) for each, plan in plans if plan]

    @property
    def has_releases(self) -> bool:
        return bool(self.candidates(HELM_RELEASE[1]))

    @cached_property
    def summaries(self) -> BuildSummaries:
        return BuildSummaries(self, self.variable_sources, self.relations)

    @cached_property
    def charts(self) -> "Charts":
        from ci_bot.engine.inventory.charts import Charts

        return Charts(self.releases, self.summaries, self.relations)

    @cached_property
    def releases(self) -> "Releases":
        from ci_bot.engine.charts.releases import Releases  # slow to import

        base = self.previous
        on_base = (lambda: base.releases) if base else None
        return Releases(self.sources, self.variable_sources, on_base, lambda: self.charts)

    @property
    def chart_inputs(self) -> list[str]:
        """The files and folders of this repository that the charts loaded so far are made of."""
        loaded = self.releases.loaded() if "releases" in vars(self) else []
        return [path for each in loaded if isinstance(each, LoadedChart) for path in each.inputs]

    def built(self, kustomization: Kustomization) -> Built:
        return self.renderer.build(kustomization)

    def _render(self, kustomization: Kustomization) -> Rendering:
        return self.renderer.render(kustomization)

    def variables(self, kustomization: Kustomization) -> Variables:
        return self.renderer.variables(kustomization)


def _as_pattern(wanted: ObjectId) -> ObjectId:
    """kustomize gives a namespace also to custom objects that have none."""
    return wanted._replace(namespace=ANY) if is_global(wanted.kind) else wanted
