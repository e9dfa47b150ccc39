"""The HelmReleases of one cluster. Each is rendered when it, or a kind in it, is asked for."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from ci_bot.core.errors import OverLimit
from ci_bot.core.objects import CRD, Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.text import code
from ci_bot.core.yaml.printing import as_json, as_yaml
from ci_bot.engine.artifacts.fetching import unknown_place
from ci_bot.engine.artifacts.sources import Sources
from ci_bot.engine.builds.documents import Document
from ci_bot.engine.charts.loading import loader, request_of
from ci_bot.engine.charts.output import ChartObject, ChartRun
from ci_bot.engine.charts.values import doubted, gather_values
from ci_bot.engine.faults import NotChecked, TemplateFailed
from ci_bot.engine.index import ObjectIndex, defines
from ci_bot.engine.manifest import (
    HELM_RELEASE,
    ChartRequest,
    Fault,
    FromChart,
    LoadedChart,
    Manifest,
    Values,
)
from ci_bot.engine.rendering import Release
from ci_bot.engine.variable_sources import VariableSources
from ci_bot.flux import metadata
from ci_bot.flux.helm import release as rules
from ci_bot.flux.helm.capabilities import CapabilityQueries
from ci_bot.flux.helm.template import TemplateJob
from ci_bot.flux.metadata import is_ignored
from ci_bot.kube.schemas import catalog
from ci_bot.kube.schemas.served import parse_version

_COMMON_WORDS = {"io", "com", "org", "dev", "net", "k8s", "sigs", "networking"}


class Releases:
    def __init__(self, sources: Sources, holders: VariableSources) -> None:
        self._sources, self._holders = sources, holders
        self.index, self._cluster = sources.index, sources.index.cluster
        self._charts: dict[Manifest, Future[LoadedChart | Fault]] = {}
        self._requests: dict[Manifest, ChartRequest | Fault] = {}
        self._started: dict[Manifest, tuple[Release, Future[list[ChartObject]]]] = {}
        self._finished: dict[Manifest, Release] = {}

    def render(self, manifest: Manifest) -> Release:
        return self.render_all([manifest])[0]

    def render_all(self, manifests: Iterable[Manifest]) -> list[Release]:
        """Downloads and templates run side by side."""
        manifests = list(manifests)
        self.start_charts(manifests)
        for each in manifests:
            if each not in self._started:
                self._started[each] = self._start(each)
        for each in manifests:
            if each not in self._finished:
                release, made = self._started[each]
                self._finished[each] = self._with_objects(release, made.result())
        return [self._finished[each] for each in manifests]

    def with_values(self, release: Release, values: Json) -> Release:
        """What the same chart would give for other values."""
        other = replace(release.values, data=values)
        trial = Release(release.manifest, other, release.request, release.loaded)
        return self._with_objects(trial, self._template(trial))

    def with_post_renderers(self, release: Release, renderers: list[Json]) -> Release:
        data = release.manifest.data
        edited = Document.of(data | {"spec": data["spec"] | {"postRenderers": renderers}})
        manifest = replace(release.manifest, document=edited)
        trial = Release(manifest, release.values, release.request, release.loaded)
        return self._with_objects(trial, self._template(trial))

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

    def _start(self, manifest: Manifest) -> tuple[Release, "Future[list[ChartObject]]"]:
        request, loaded = self._requests[manifest], self.chart(manifest)
        release = Release(manifest, self.values(manifest))
        release.request = request if isinstance(request, ChartRequest) else None
        release.faults += release.values.faults
        identity = rules.Identity.of(manifest.data)
        if isinstance(loaded, Fault):
            release.faults.append(loaded)
        else:
            release.loaded = loaded
        if unknown := unknown_place(manifest.label, identity):
            release.faults.append(unknown)
        return release, self._cluster.context.templating.submit(partial(self._template, release))

    def _template(self, release: Release) -> list[ChartObject]:
        if not release.loaded or release.faults:
            return []
        questions = CapabilityQueries(release.loaded.chart.tree)
        asked = {"/".join(filter(None, each)): each for each in questions.custom()}
        served = [name for name, each in asked.items() if self.index.has_api(*each[:2])]
        job = self._job(release, questions, served)
        made = self._run(release, job)
        if isinstance(made, TemplateFailed) and len(served) < len(asked):
            # Git may not show a CRD that the cluster has, and some charts insist on one.
            generous = self._job(release, questions, list(asked))
            if not isinstance(retried := self._run(release, generous), Fault):
                return retried
        if not isinstance(made, Fault):
            return made
        fault = doubted(made, release.values, release.loaded.chart, self._cluster.settings)
        if isinstance(fault, NotChecked) and isinstance(made, TemplateFailed):
            unchecked = replace(job, schema=False)
            if made.failure.violations and not isinstance(
                r := self._run(release, unchecked), Fault
            ):
                release.doubts.append(fault)
                return r
        release.faults.append(fault)
        return []

    def _job(
        self, release: Release, questions: CapabilityQueries, served: list[str]
    ) -> TemplateJob:
        data, settings = release.manifest.data, self._cluster.settings
        identity, version = rules.Identity.of(data), parse_version(settings.kubernetes_version)
        given = settings.kubernetes_version.removeprefix("v") if version else ""
        full = given or "{}.{}".format(*catalog.shipped_version("kubernetes"))
        return TemplateJob(
            questions.without_removed(version),
            release.values.data,
            identity.name,
            identity.namespace,
            full + (".0" if full.count(".") < 2 else ""),
            (*questions.built_in(), *served),
            crds=rules.installs_crds(data),
            hooks=not all(map_at(data, "spec", a).get("disableHooks") for a in rules.ACTIONS),
            schema=not rules.is_switched_off(data, "disableSchemaValidation"),
        )

    def _run(self, release: Release, job: TemplateJob) -> list[ChartObject] | Fault:
        """Once for all clusters and both sides."""
        context, secrets = self._cluster.context, frozenset(release.values.secrets)
        post_renderers = list_at(release.manifest.data, "spec", "postRenderers")
        key = ("chart run", job.digest, as_json(post_renderers), secrets)
        run = ChartRun(context, job, post_renderers, secrets)
        try:
            return context.downloader.once(key, run.objects)
        except OverLimit as breach:
            label = code(release.manifest.label)
            return self._cluster.excuse(OverLimit(f"The chart of {label} was given up: {breach}"))

    def _with_objects(self, release: Release, objects: list[ChartObject]) -> Release:
        owner = release.manifest
        destination = owner.sends_to
        scopes = {
            catalog.defined_kind(each.real.data): text_at(each.real.data, "spec", "scope")
            for each in objects
            if each.real.id.kind == "CustomResourceDefinition"
        }
        for each in objects:
            assert release.loaded
            bare = not each.real.id.namespace and self._is_namespaced(
                each.real.id.on(destination), scopes
            )
            edit = partial(_as_applied, owner, each, bare)
            stable = _edited(each.stable, edit)
            manifest = Manifest(
                owner.owner,
                owner.plan,
                stable if each.real is each.stable else _edited(each.real, edit),
                stable,
                masked_text=as_yaml(edit(each.masked)) if each.masked else None,
                hidden=each.hidden,
                release=owner,
                made=FromChart(release, each.template, each.from_crds_folder),
            )
            if manifest.id.name:
                release.manifests.setdefault(manifest.id, manifest)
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


def _as_applied(release: Manifest, made: ChartObject, needs_namespace: bool, data: Json) -> Json:
    common = map_at(release.data, "spec", "commonMetadata")
    if common and not made.from_crds_folder and not rules.is_hook(data):
        data = metadata.with_metadata(data, map_at(common, "labels"), map_at(common, "annotations"))
    if needs_namespace:
        namespace = rules.Identity.of(release.data).namespace
        data = data | {"metadata": map_at(data, "metadata") | {"namespace": namespace}}
    return data


def _edited(printed: Document, edit: Callable[[Json], Json]) -> Document:
    data = edit(printed.data)
    return printed if data is printed.data else Document.of(data)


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
