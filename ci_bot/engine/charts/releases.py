"""The HelmReleases of one cluster. Each is rendered when it, or a kind in it, is asked for."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from ci_bot.core.errors import OverLimit
from ci_bot.core.memo import memoized
from ci_bot.core.objects import CRD, Json, ObjectId, map_at, text_at
from ci_bot.core.text import listing
from ci_bot.core.yaml.printing import as_json, as_yaml
from ci_bot.engine.artifacts.fetching import unknown_place
from ci_bot.engine.artifacts.sources import Sources
from ci_bot.engine.builds.documents import Document
from ci_bot.engine.charts import upgrading
from ci_bot.engine.charts.loading import loader, request_of
from ci_bot.engine.charts.output import ChartObject
from ci_bot.engine.charts.templating import Outcome, Templating
from ci_bot.engine.charts.values import gather_values
from ci_bot.engine.inventory.index import Missing, ObjectIndex, defines
from ci_bot.engine.objects.faults import NotChecked
from ci_bot.engine.objects.manifest import (
    HELM_RELEASE,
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
from ci_bot.flux.metadata import is_ignored
from ci_bot.kube.schemas import catalog

_COMMON_WORDS = {"io", "com", "org", "dev", "net", "k8s", "sigs", "networking"}


class Releases:
    def __init__(
        self, sources: Sources, holders: VariableSources, base: "Callable[[], Releases] | None"
    ) -> None:
        self._sources, self._holders, self._base = sources, holders, base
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
        self._start_all(manifests)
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

    def _inputs(self, manifest: Manifest) -> Release:
        loaded = self.chart(manifest)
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

    def _start_all(self, manifests: list[Manifest]) -> None:
        self.start_charts(manifests)
        for each in manifests:
            if each not in self._started:
                release = self._inputs(each)
                self._choose_actions(release)
                templating = Templating(self.index, release)
                outcome = self._cluster.context.templating.submit(templating.run)
                self._started[each] = templating, outcome

    def _choose_actions(self, release: Release) -> None:
        """The target branch is asked only where the answer makes a difference."""
        release.actions = rules.ACTIONS
        if not self._base or not release.loaded or not release.ok:
            return
        if not upgrading.may_differ(release):
            return
        base = self._base()
        former = base.index.find(release.manifest.id)
        if former is Missing.ABSENT:
            release.actions = (rules.INSTALL,)
        elif isinstance(former, Manifest):
            base._start_all([former])
            templating, outcome = base._started[former]
            upgrading.follow(release, templating.release, outcome.result().has_failed)

    def _trial(self, release: Release, schema: bool = True) -> Release:
        blank = replace(release, manifests={}, faults=[], doubts=[])
        templating = Templating(self.index, blank, schema=schema)
        outcome = templating.run(self._crds_in_reach.get(release.manifest.id, ()))
        return self._with_outcome(templating.release, outcome)

    def _finish(self, templating: Templating, outcome: Outcome) -> Release:
        """To look for a CRD in other charts means to fetch them all, so only if it matters."""
        release = templating.release
        if groups := templating.groups_that_matter(outcome):
            owner = release.manifest
            every = [each for each in _applied(self.index) if each.sends_to == owner.sends_to]
            crds = self._crds_in_reach[owner.id] = list(self._crds_of(every, groups, release))
            outcome = templating.run(crds)
            unseen = [each for each in every if isinstance(self.chart(each), NotChecked)]
            if self._cluster.snapshot and not owner.sends_to:
                unseen = list(filter(self._is_added, unseen))  # it shows what the others bring
            if unseen and not outcome.faults and templating.groups_that_matter(outcome, crds):
                outcome = replace(outcome, doubts=(*outcome.doubts, _unseen_apis(unseen)))
        return self._with_outcome(release, outcome)

    def _is_added(self, manifest: Manifest) -> bool:
        return bool(self._base and self._base().index.find(manifest.id) is Missing.ABSENT)

    def _with_outcome(self, release: Release, outcome: Outcome) -> Release:
        faults = [*release.faults, *outcome.faults]
        finished = replace(release, manifests={}, faults=faults, doubts=list(outcome.doubts))
        finished.snapshot_fact = outcome.snapshot_fact
        return self._with_objects(finished, outcome.objects)

    def _crds_of(self, every: list[Manifest], groups: set[str], asking: Release) -> Iterator[Json]:
        """Those charts are told only what git shows, so that no two wait for each other."""
        self.start_charts(every)
        holders = [e for e in every if any(_has_a_file_with(self, e, CRD[1], g) for g in groups)]
        self._start_all(holders)
        for each in holders:
            # Its own templates have been applied only if this is not the first time.
            is_new = each.id == asking.manifest.id and asking.actions == (rules.INSTALL,)
            with suppress(OverLimit):  # as in `_made_by`
                for made in self._started[each][1].result().objects:
                    if made.real.id.group_kind == CRD and (made.from_crds_folder or not is_new):
                        yield made.real.data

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
                made=FromChart(release, each.template, each.from_crds_folder),
            )
            # Of two with one id, the one that Helm tracks counts.
            if manifest.id.name and (each.is_tracked or manifest.id not in release.manifests):
                release.manifests[manifest.id] = manifest
        return release

    def _is_namespaced(self, made: ObjectId, scopes: dict[tuple[str, str], str]) -> bool:
        group, kind = made.group_kind
        for version in catalog.built_in_kinds().get(group, {}).get(kind, ()):
            if schema := catalog.built_in_schema(f"{group}/{version}".lstrip("/"), kind):
                return schema.namespaced
        scope = scopes.get((group, kind))
        if not scope and (crd := self.index.crd_in_git(made)):
            scope = text_at(crd.data, "spec", "scope")
        looks_global = kind.startswith("Cluster") or kind.endswith(("Class", "PodSecurityPolicy"))
        return scope != "Cluster" if scope else not looks_global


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


def crd_in_charts(releases: Releases, instance: ObjectId) -> Manifest | None:
    """Asks the likeliest charts first."""
    group, kind = instance.group_kind
    cluster = releases.index.cluster
    if cluster.context.downloader.has_nothing and not cluster.tree.ending_in("Chart.yaml", ".tgz"):
        return None
    for some in _by_likelihood(releases.index, group):
        releases.start_charts(some)
        for release in (e for e in some if _has_a_file_with(releases, e, CRD[1], group, kind)):
            for each in _made_by(releases, release):
                if defines(each, instance):
                    return each
    return None


def made_by_charts(releases: Releases, kinds: set[tuple[str, str]]) -> Iterator[Manifest]:
    """Fetches every chart, but renders only those that name one of the kinds."""
    every = _applied(releases.index)
    releases.start_charts(every)
    for release in every:
        values = ascii(releases.values(release).data)  # many charts take whole objects as values
        if any(kind in values or _has_a_file_with(releases, release, kind) for _, kind in kinds):
            yield from (each for each in _made_by(releases, release) if each.id.group_kind in kinds)


def _applied(index: ObjectIndex) -> list[Manifest]:
    return [
        each
        for each in index.of_kind(*HELM_RELEASE)
        if index.render(each.owner).is_shown and not is_ignored(each.data)
    ]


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
