"""The HelmReleases of one cluster. Each is rendered when it, or a kind in it, is asked for."""

import json
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple, Protocol

from ci_bot.core.errors import OverLimit
from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json, ObjectId, is_global, map_at, text_at
from ci_bot.core.text import listing
from ci_bot.core.yaml.printing import as_json, as_yaml
from ci_bot.engine.artifacts.fetching import unknown_place
from ci_bot.engine.artifacts.sources import Sources
from ci_bot.engine.builds.documents import Document
from ci_bot.engine.charts import upgrading
from ci_bot.engine.charts.loading import last_resolved, loader, request_of
from ci_bot.engine.charts.output import ChartObject
from ci_bot.engine.charts.templating import Outcome, Templating
from ci_bot.engine.charts.values import gather_values
from ci_bot.engine.objects.faults import NotChecked, first_transient
from ci_bot.engine.objects.manifest import (
    ChartRequest,
    Fault,
    FromChart,
    LoadedChart,
    Manifest,
    Values,
)
from ci_bot.engine.objects.rendering import Release
from ci_bot.engine.substitution.sources import VariableSources
from ci_bot.flux import metadata
from ci_bot.flux.helm import release as rules
from ci_bot.kube.schemas import catalog

# For more releases than this, finding the cluster's CRDs first is quicker than a trial of each.
FEW = 3


class ChartCrd(NamedTuple):
    release: ObjectId
    data: Json
    from_crds_folder: bool


class OtherCharts(Protocol):
    """What the inventory knows of them."""

    def crds(self, groups: set[str], destination: str) -> list[ChartCrd]: ...

    def knows_crds(self, groups: set[str]) -> bool: ...

    def unfetched(self, destination: str) -> list[Manifest]: ...


class Releases:
    def __init__(
        self,
        sources: Sources,
        holders: VariableSources,
        base: "Callable[[], Releases] | None",
        others: Callable[[], OtherCharts],
    ) -> None:
        self._sources, self._holders, self._base, self._others = sources, holders, base, others
        self._inputs: dict[Manifest, Release] = {}
        self.index, self._cluster = sources.index, sources.index.cluster
        self._charts: dict[Manifest, Future[LoadedChart | Fault]] = {}
        self._requests: dict[Manifest, ChartRequest | Fault] = {}
        self._started: dict[Manifest, tuple[Templating, Future[Outcome]]] = {}
        self._finished: dict[Manifest, Release] = {}
        # The CRDs of charts that a release was told about.
        self._crds_in_reach: dict[ObjectId, list[Json]] = {}

    def render(self, manifest: Manifest) -> Release:
        return self.render_all([manifest])[0]

    def render_all(self, manifests: Iterable[Manifest]) -> list[Release]:
        """Downloads and templates run side by side."""
        manifests = list(manifests)
        self.start_all(manifests)
        for each in manifests:
            if each not in self._finished:
                templating, outcome = self._started[each]
                self._finished[each] = self._finish(templating, outcome.result())
        return [self._finished[each] for each in manifests]

    def with_values(self, release: Release, values: Json, *, schema: bool = True) -> Release:
        """What the same chart would give for other values; quicker without its `schema`."""
        return self._trial(_given(release, values), schema)

    def start_with_values(self, release: Release, values: Json, *, schema: bool = True) -> None:
        """Has helm run in the background, for a later `with_values`."""
        templating = Templating(self.index, _given(release, values), schema=schema)
        crds = self._crds_in_reach.get(release.manifest.id, ())
        self._cluster.context.templating.submit(templating.run, crds)

    def with_post_renderers(self, release: Release, renderers: list[Json]) -> Release:
        data = release.manifest.data
        edited = Document.of(data | {"spec": data["spec"] | {"postRenderers": renderers}})
        return self._trial(replace(release, manifest=replace(release.manifest, document=edited)))

    def values(self, manifest: Manifest) -> Values:
        return gather_values(self._holders, manifest)

    def chart(self, manifest: Manifest) -> LoadedChart | Fault:
        self.start_charts([manifest])
        return self._charts[manifest].result()

    def start_charts(self, manifests: Iterable[Manifest]) -> None:
        cluster = self._cluster
        fresh = {m: request_of(self.index, m) for m in manifests if m not in self._requests}
        self._requests |= fresh
        for request in fresh.values():
            if isinstance(request, ChartRequest):
                self._sources.start(request.source)
        for manifest, request in fresh.items():
            load = (
                loader(self._sources, request)
                if isinstance(request, ChartRequest)
                else _giving(request)
            )
            self._charts[manifest] = cluster.context.downloader.start(load)

    def loaded(self) -> list[LoadedChart | Fault]:
        return [each.result() for each in self._charts.values() if each.done()]

    def at_hand(self) -> list[Manifest]:
        return [m for each in list(self._finished.values()) for m in each.manifests.values()]

    def request(self, manifest: Manifest) -> ChartRequest | None:
        found = request_of(self.index, manifest)
        return found if isinstance(found, ChartRequest) else None

    def chart_is_loaded(self, manifest: Manifest) -> bool:
        return isinstance(self.chart(manifest), LoadedChart)

    def chart_is_unseen(self, manifest: Manifest) -> bool:
        return isinstance(self.chart(manifest), NotChecked)

    def inputs(self, manifest: Manifest) -> Release:
        """Its chart and its values, before Helm has run. Shared: do not change it."""
        if manifest not in self._inputs:
            self._inputs[manifest] = self._gathered(manifest, self.chart(manifest))
        return self._inputs[manifest]

    def first_runs(self, manifests: list[Manifest]) -> list[Outcome]:
        """With only the APIs that git shows."""
        fresh = (replace(self.inputs(each), actions=rules.ACTIONS) for each in manifests)
        pool = self._cluster.context.templating
        started = [pool.submit(Templating(self.index, each).run) for each in fresh]
        return [Outcome() if isinstance(e.exception(), OverLimit) else e.result() for e in started]

    def as_last_resolved(self, release: Release) -> Release | None:
        """With the version that was fetched last, where an outage is in the way of its own."""
        if not release.request or not first_transient(release.faults):
            return None
        if not (loaded := last_resolved(self._sources, release.request)):
            return None
        return stand_in if (stand_in := self.with_chart(release, loaded)).ok else None

    def with_chart(self, release: Release, loaded: LoadedChart) -> Release:
        other = replace(self._gathered(release.manifest, loaded), actions=release.actions)
        return self._trial(other) if other.ok else other

    def _gathered(self, manifest: Manifest, loaded: LoadedChart | Fault) -> Release:
        request = self._requests[manifest]
        release = Release(manifest, self.values(manifest))
        release.request = request if isinstance(request, ChartRequest) else None
        flux = self._cluster.flux_for(manifest.id)
        release.updates_crds = rules.updates_crds(manifest.data, flux)
        release.faults += release.values.faults
        if isinstance(loaded, Fault):
            release.faults.append(loaded)
        else:
            release.loaded = loaded
        if unknown := unknown_place(manifest.label, rules.Identity.of(manifest.data)):
            release.faults.append(unknown)
        return release

    def start_all(self, manifests: list[Manifest]) -> None:
        self.start_charts(manifests)
        for each in (each for each in manifests if each not in self._started):
            release = replace(self.inputs(each))
            self._choose_actions(release)
            templating = Templating(self.index, release)
            groups = templating.open_groups()
            if groups and (len(manifests) > FEW or self._others().knows_crds(groups)):
                self._tell_of_crds(release, groups)
            crds = self._crds_in_reach.get(each.id, ())
            outcome = self._cluster.context.templating.submit(templating.run, crds)
            self._started[each] = templating, outcome

    def _tell_of_crds(self, release: Release, groups: set[str]) -> list[Json]:
        own = release.manifest
        # Its own templates have been applied only if this is not the first time.
        is_new = release.actions == (rules.INSTALL,)
        self._crds_in_reach[own.id] = [
            each.data
            for each in self._others().crds(groups, own.sends_to)
            if each.from_crds_folder or not (is_new and each.release == own.id)
        ]
        return self._crds_in_reach[own.id]

    def _choose_actions(self, release: Release) -> None:
        """The target branch is asked only where the answer makes a difference."""
        release.actions = rules.ACTIONS
        if not self._base or not release.loaded or not release.ok:
            return
        if self._cluster.context.shortcuts and not upgrading.may_differ(release):
            return
        base = self._base()
        former = base.index.applied(release.manifest.id)
        if self._is_added(release.manifest):
            release.actions = (rules.INSTALL,)
        elif former:
            base.start_all([former])
            templating, outcome = base._started[former]
            upgrading.follow(release, templating.release, outcome.result().has_failed)

    def _trial(self, release: Release, schema: bool = True) -> Release:
        blank = replace(release, manifests={}, faults=[], doubts=[])
        templating = Templating(self.index, blank, schema=schema)
        outcome = templating.run(self._crds_in_reach.get(release.manifest.id, ()))
        return self._with_outcome(templating.release, outcome)

    def _finish(self, templating: Templating, outcome: Outcome) -> Release:
        """To look for a CRD in other charts can mean to run them, so only if it matters."""
        release, own = templating.release, templating.release.manifest
        crds = self._crds_in_reach.get(own.id)
        if crds is None and templating.groups_that_matter(outcome):
            crds = self._tell_of_crds(release, templating.open_groups())
            outcome = templating.run(crds)
        if crds is not None and not outcome.faults and templating.open_groups(crds):
            unseen = self._others().unfetched(own.sends_to)
            if self._cluster.snapshot and not own.sends_to:
                unseen = list(filter(self._is_added, unseen))  # it shows what the others bring
            if unseen and templating.groups_that_matter(outcome, crds):
                outcome = replace(outcome, doubts=(*outcome.doubts, _unseen_apis(unseen)))
        release = replace(release, asks_for_apis=templating.asks_for_apis)
        return self._with_outcome(release, outcome)

    def _is_added(self, manifest: Manifest) -> bool:
        base = self._base().index if self._base else None
        if base is None or base.applied(manifest.id):
            return False
        return not any(base.blind_spots(manifest.id.kind, manifest.id.name))

    def _with_outcome(self, release: Release, outcome: Outcome) -> Release:
        faults = [*release.faults, *outcome.faults]
        finished = replace(
            release, manifests={}, faults=faults, doubts=list(outcome.doubts), twins=()
        )
        finished.snapshot_fact = outcome.snapshot_fact
        return self._with_objects(finished, outcome.objects)

    def _with_objects(self, release: Release, objects: list[ChartObject]) -> Release:
        owner = release.manifest
        destination, home = owner.sends_to, rules.Identity.of(owner.data).namespace
        own_metadata = as_json(map_at(owner.data, "spec", "commonMetadata"))
        scopes = {
            catalog.defined_kind(each.real.data): text_at(each.real.data, "spec", "scope")
            for each in objects
            if each.real.id.kind == "CustomResourceDefinition"
        }
        for each in objects:
            bare = not each.real.id.namespace and self._is_namespaced(
                each.real.id.on(destination), scopes
            )
            namespace = home if bare else None
            common = own_metadata if each.post_rendered else "{}"
            stable = _document_as_applied(each.stable, namespace, common)
            masked = each.masked and _as_applied(each.masked, namespace, json.loads(common))
            manifest = Manifest(
                owner.owner,
                owner.plan,
                _document_as_applied(each.real, namespace, common),
                stable,
                masked_text=as_yaml(masked) if masked else None,
                hidden=each.hidden,
                release=owner,
                made=FromChart(release, each.template, each.from_crds_folder, bare),
            )
            # Of two with one id, the one that Helm tracks counts.
            if manifest.id.name and (each.is_tracked or manifest.id not in release.manifests):
                release.manifests[manifest.id] = manifest
            elif manifest.id.name and not each.from_crds_folder:  # hooks come last
                release.twins += (manifest,)
        return release

    def _is_namespaced(self, made: ObjectId, scopes: dict[tuple[str, str], str]) -> bool:
        group, kind = made.group_kind
        for version in catalog.built_in_kinds().get(group, {}).get(kind, ()):
            if schema := catalog.built_in_schema(f"{group}/{version}".lstrip("/"), kind):
                return schema.namespaced
        scope = scopes.get((group, kind))
        if not scope and (crd := self.index.crd_in_git(made)):
            scope = text_at(crd.data, "spec", "scope")
        return scope != "Cluster" if scope else not is_global(kind) and kind != "PodSecurityPolicy"


def _given(release: Release, values: Json) -> Release:
    return replace(release, values=replace(release.values, data=values))


def _as_applied(data: Json, namespace: str | None, common: Json) -> Json:
    if common:
        data = metadata.with_metadata(data, map_at(common, "labels"), map_at(common, "annotations"))
    if namespace is not None:
        data = data | {"metadata": map_at(data, "metadata") | {"namespace": namespace}}
    return data


@memoized
def _document_as_applied(printed: Document, namespace: str | None, common: str) -> Document:
    """Once for all clusters and both sides. `common` is JSON."""
    data = _as_applied(printed.data, namespace, json.loads(common))
    return printed if data is printed.data else Document.of(data)


def _unseen_apis(releases: list[Manifest]) -> NotChecked:
    message = (
        "Its output depends on an API that git does not show, and whose CRD may be in a chart "
        f"that was not fetched: that of {listing(each.label for each in releases)}."
    )
    return NotChecked("value", message, at=("spec",))


def _giving(fault: Fault) -> Callable[[], Fault]:
    return lambda: fault
