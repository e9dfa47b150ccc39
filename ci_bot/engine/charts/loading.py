"""Finds and loads the chart of a HelmRelease, as source-controller would hand it over."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ci_bot.core.objects import FieldPath, ObjectId, list_at, map_at, text_at
from ci_bot.core.report import is_among
from ci_bot.core.structs import struct
from ci_bot.core.text import code
from ci_bot.engine.artifacts.fetching import DOWNLOADS, fault_of, ref_field, unknown_place
from ci_bot.engine.artifacts.sources import Sources
from ci_bot.engine.builds.context import Downloader
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.objects.faults import ChartFileMissing, NotChecked, SourceFailed, SourceNotFound
from ci_bot.engine.objects.manifest import ChartRequest, Fault, LoadedChart, Manifest
from ci_bot.flux.artifact import Artifact, archive, clean
from ci_bot.flux.fetching.failures import Broken, FetchFailed, Unavailable, Unreachable
from ci_bot.flux.fetching.semver import Range, SemVer
from ci_bot.flux.helm.chart import Chart, Dependency, chart_in
from ci_bot.flux.helm.release import BadValues, has_inline_source, read_values
from ci_bot.flux.installation import HELM
from ci_bot.flux.kinds import GIT_REPOSITORY
from ci_bot.flux.sources import source_named, without_user

if TYPE_CHECKING:
    from ci_bot.flux.fetching.fetcher import Fetcher

# In the cluster these are the commit and the HelmChart's generation. Constants keep an
# unrelated commit from showing as a change.
_REVISION, _GENERATION = "0123456789ab", "1"


def first_request(release: Manifest) -> ChartRequest:
    field: FieldPath = ("spec", "chart", "spec")
    if has_inline_source(release.data):
        name = f"{release.id.namespace}-{release.id.name}"
        return ChartRequest(
            release, field, release.id.beside(GIT_REPOSITORY[0], "OCIRepository", name)
        )
    return _request(
        release, ("spec", "chartRef") if map_at(release.data, "spec", "chartRef") else field
    )


def request_of(index: ObjectIndex, release: Manifest) -> ChartRequest | Fault:
    request = first_request(release)
    if request.source.kind != "HelmChart":
        return request
    found = index.applied(request.source)
    return _request(found, ("spec",)) if found else _undefined(request.source)


def loader(sources: Sources, request: ChartRequest) -> Callable[[], LoadedChart | Fault]:
    """Asks the cluster now. What it gives is safe to run in another thread."""
    cluster, spec = sources.index.cluster, request.spec
    if unknown := unknown_place(request.holder.label, spec.get("chart"), spec.get("version")):
        return lambda: unknown
    fetcher = partial(cluster.context.downloader.fetcher, cluster.tree.blobs)
    tracks_digests = not cluster.flux[HELM].gates.get("DisableChartDigestTracking")
    if request.inline:
        return partial(_from_registry, fetcher, request, request.inline, tracks_digests)
    if request.source.kind == "HelmRepository":
        found = sources.index.applied(request.source)
        if not found:
            return lambda: _undefined(request.source)
        return partial(_from_repository, fetcher, request, found)
    artifact = sources.resolve(request.source)
    if isinstance(artifact, Fault):
        return lambda: artifact
    gaps = sources.gaps(request.source)
    revision = sources.revisions.get(request.source, _REVISION)
    tag, _, digest = revision.rpartition("@")
    if not request.is_whole_source:
        suffix = _REVISION if spec.get("reconcileStrategy") == "Revision" else ""
    elif not tracks_digests:
        suffix = ""
    else:
        suffix = digest.rpartition(":")[2][: len(_REVISION)]
    tagged = sources.index.applied(request.source) if tag and request.is_whole_source else None
    load = _InArtifact(fetcher, request, artifact, gaps, suffix).load
    if request.is_whole_source:
        load = _shared(cluster.context.downloader, (artifact, suffix), load)
    return (lambda: _as_tagged(load(), tagged, tag)) if isinstance(tagged, Manifest) else load


def _shared(
    downloader: Downloader, key: object, load: Callable[[], LoadedChart | Fault]
) -> Callable[[], LoadedChart | Fault]:
    """A hundred releases may have one chart. A fault names its own release."""

    def loaded() -> LoadedChart | Fault:
        first = downloader.once(("chart", key), load)
        return first if isinstance(first, LoadedChart) else load()

    return loaded


def last_resolved(sources: Sources, request: ChartRequest) -> LoadedChart | None:
    """From the cache, for a chart in a Helm repository or a registry."""
    cluster, source = sources.index.cluster, request.inline or sources.index.applied(request.source)
    fetcher = partial(cluster.context.downloader.last_resolved, cluster.tree.blobs)
    loaded: LoadedChart | Fault | None = None
    if source and source.id.kind == "HelmRepository":
        loaded = _from_repository(fetcher, request, source)
    elif source and source.id.kind in DOWNLOADS:
        loaded = _from_registry(fetcher, request, source, tracks_digests=False)
    return loaded if isinstance(loaded, LoadedChart) else None


def _from_registry(
    fetcher: Callable[[], "Fetcher"], request: ChartRequest, source: Manifest, tracks_digests: bool
) -> LoadedChart | Fault:
    """Not by way of the cluster's sources: it is declared inline, or is an earlier version."""
    spec = map_at(source.data, "spec")
    if unknown := unknown_place(request.holder.label, spec.get("url"), spec.get("ref")):
        return unknown
    try:
        fetched = DOWNLOADS[source.id.kind](fetcher(), spec)
    except FetchFailed as failure:
        what = f"The chart {code(without_user(text_at(source.masked, 'spec', 'url')))}"
        loaded: LoadedChart | Fault = fault_of(failure, what, source, (source, ref_field(source)))
    else:
        suffix = fetched.revision.rpartition(":")[2][: len(_REVISION)] if tracks_digests else ""
        artifact = replace(archive(fetched.tree), origins={})
        loaded = _InArtifact(fetcher, request, artifact, {}, suffix).load()
        loaded = _as_tagged(loaded, source, fetched.tag)
    if isinstance(loaded, SourceFailed) and loaded.source is request.inline:
        return replace(loaded, source=request.holder, field=(*request.field, *loaded.field[1:]))
    return loaded


def _as_tagged(loaded: LoadedChart | Fault, source: Manifest, tag: str) -> LoadedChart | Fault:
    """helm-controller refuses a chart whose OCIRepository has the tag of another version."""
    named = SemVer.parse_loosely(tag.replace("_", "+"))
    if isinstance(loaded, Fault) or named in (None, SemVer.parse_loosely(loaded.version)):
        return loaded
    failure = Broken(
        f"its tag {code(tag)} does not match the chart's version {code(loaded.version)}",
        "Use the tag that is the chart's version, or a `digest`.",
    )
    return fault_of(
        failure, f"The source {code(source.label)}", source, (source, ref_field(source))
    )


def _request(holder: Manifest, field: FieldPath) -> ChartRequest:
    reference = map_at(holder.data, *field, "sourceRef") or map_at(holder.data, *field)
    return ChartRequest(holder, field, source_named(holder.id, reference))


def _undefined(source: ObjectId) -> NotChecked:
    said = f"source {code(source)} is not defined in git."
    said = said if source.name else "spec names no source."
    return SourceNotFound("source", f"Its {said}", reason=f"Their {said}", wanted=source)


def _from_repository(
    fetcher: Callable[[], "Fetcher"], request: ChartRequest, repository: Manifest
) -> LoadedChart | Fault:
    name, version = text_at(request.spec, "chart"), text_at(request.spec, "version")
    spec = map_at(repository.data, "spec")
    url = text_at(spec, "url")
    if unknown := unknown_place(repository.label, url):
        return unknown
    if url.startswith("oci://") != (spec.get("type") == "oci"):
        message = f"{code(repository.label)} needs an `oci://` URL and `type: oci`, or neither."
        return SourceFailed(repository, ("spec", "url"), message, "Make the two agree.")
    try:
        chart = Chart(fetcher().chart(url, name, version, spec.get("insecure") is True).tree)
    except FetchFailed as failure:
        key = "version" if version and "has no chart" not in failure.message else "chart"
        at = request.holder, (*request.field, key)
        return fault_of(failure, f"The chart {code(name)}", repository, at)
    return _with_values_files(request, chart, None, "")


def _with_values_files(
    request: ChartRequest, chart: Chart, artifact: Artifact | None, suffix: str
) -> LoadedChart | Fault:
    """Their paths start at the artifact's root or, without one, at the chart's."""
    tree, files, inputs = artifact.tree if artifact else chart.tree, [], []
    names = [clean(text_at(each)) for each in list_at(request.spec, "valuesFiles")]
    names = [] if names == ["values.yaml"] else names
    for index, path in enumerate(names):
        at = (*request.field, "valuesFiles", index)
        inputs += [artifact.origin(path) or path] if artifact else []
        if path not in tree.files:
            if request.spec.get("ignoreMissingValuesFiles") is not True:
                return ChartFileMissing(request.holder, at, path, artifact)
            continue
        try:
            files.append(read_values(tree.read(path)))
        except BadValues as error:
            message = f"The values file {code(path)} {error.problem}."
            return SourceFailed(request.holder, at, message, "Correct the file.")
    version = chart.version
    origins = [each for each in chart.origins.values() if each.endswith("Chart.yaml")]
    if files:
        found = ((artifact.origin(p), tree.files[p]) for p in names if artifact and p in tree.files)
        own = tuple((origin, blob) for origin, blob in found if origin)
        chart = replace(chart.with_values(files), values_files=own)
    if suffix := ".".join(filter(None, [suffix, _GENERATION * bool(names)])):
        chart = chart.with_version_suffix(suffix)
    return LoadedChart(
        chart, version, (*map(posixpath.dirname, origins), *chart.origins.values(), *inputs)
    )


@struct
class _InArtifact:
    fetcher: Callable[[], "Fetcher"]
    request: ChartRequest
    artifact: Artifact
    gaps: dict[str, NotChecked]
    # What Flux adds to the chart's version.
    suffix: str

    def load(self) -> LoadedChart | Fault:
        request = self.request
        at = (*request.field, "name" if request.is_whole_source else "chart")
        try:
            chart = self._whole() if request.is_whole_source else self._at_path(at)
            if isinstance(chart, Fault):
                return chart
            chart = self._unpacked(chart)
        except FetchFailed as failure:
            what = f"The chart of {code(request.holder.label)}, or one of its dependencies,"
            return fault_of(failure, what, None, (request.holder, at))
        packed_at_path = clean(text_at(request.spec, "chart")) in self.artifact.tree.files
        artifact = None if packed_at_path else self.artifact
        return _with_values_files(request, chart, artifact, self.suffix)

    def _whole(self) -> Chart:
        tree = self.artifact.unfiltered
        for folder in ("", *tree.entries("")):
            if posixpath.join(folder, "Chart.yaml") in tree.files:
                is_packaged = not self.artifact.origins and self.artifact.origins is not None
                if is_packaged:  # its .helmignore was applied when it was packaged
                    files = {p: b for p, b in tree.files.items() if not p.endswith(".helmignore")}
                    return chart_in(replace(tree, files=files), folder)
                return self._with_dependencies(self._folder(folder), folder)
        raise Broken(f"{code(self.request.source)} holds no `Chart.yaml`")

    def _at_path(self, at: FieldPath) -> Chart | Fault:
        path, tree = clean(text_at(self.request.spec, "chart")), self.artifact.tree
        for folder, gap in self.gaps.items():
            if is_among(path, [folder]) or is_among(folder, [path]):
                return gap
        if path in tree.files:
            origin = self.artifact.origin(path)
            return Chart(self.fetcher().unpack(tree.read(path)), {"": origin} if origin else {})
        if (file := posixpath.join(path, "Chart.yaml")) not in tree.files:
            missing = file if tree.is_folder(path) else path
            return ChartFileMissing(self.request.holder, at, missing, self.artifact)
        return self._with_dependencies(self._folder(path), path)

    def _folder(self, folder: str) -> Chart:
        return chart_in(self.artifact.tree, folder, self.artifact.origin)

    def _unpacked(self, chart: Chart) -> Chart:
        for path in chart.packed_subcharts():
            packed = Chart(self.fetcher().unpack(chart.tree.read(path)))
            chart = chart.with_subchart(packed, instead_of=path)
        return chart

    def _with_dependencies(self, chart: Chart, folder: str) -> Chart:
        chart = self._unpacked(chart)  # what `helm dependency build` has left is not missing
        for dependency in chart.missing_dependencies():
            chart = chart.with_subchart(self._dependency(dependency, folder))
        return chart

    def _dependency(self, wanted: Dependency, start: str) -> Chart:
        if wanted.folder is None:
            if "://" not in wanted.repository:
                raise Broken(f"Flux knows no repository by the name {code(wanted.repository)}")
            return Chart(self.fetcher().chart(wanted.repository, wanted.name, wanted.version).tree)
        path, tree = clean(f"{start}/{wanted.folder}"), self.artifact.tree
        if path in tree.files:
            return Chart(self.fetcher().unpack(tree.read(path)))
        for folder, gap in self.gaps.items():
            if is_among(path, [folder]):
                failure = Unreachable if gap.transient else Unavailable
                raise failure(f"{code(path)} is filled by another repository")
        if posixpath.join(path, "Chart.yaml") not in tree.files:
            raise Broken(f"the dependency {code(wanted.name)} is not at {code(path)}")
        chart = self._folder(path)
        version = SemVer.parse(chart.version)
        if not wanted.version:
            raise Broken(
                f"the dependency {code(wanted.name)} is listed without a `version`",
                "Flux needs one, even for a folder. `*` takes any.",
            )
        if version and not Range(wanted.version).allows(version):
            raise Broken(
                f"the dependency {code(wanted.name)} has the version {code(chart.version)}, "
                f"and {code(wanted.version)} is asked for",
                "Update the version in `Chart.yaml`, and in `Chart.lock` if there is one.",
            )
        return chart
