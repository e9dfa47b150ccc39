"""The HelmReleases of one side, each with a digest of all that decides what its chart makes."""

import posixpath
import re
import time
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import ObjectId, list_at, map_at, text_at
from ci_bot.engine.charts.loading import first_request
from ci_bot.engine.charts.values import value_sources
from ci_bot.engine.discovery.cluster import Cluster
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.inventory.summaries import BuildSummaries, digest
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux.artifact import IGNORE_FILE
from ci_bot.flux.helm.release import Identity
from ci_bot.flux.kinds import GENERATOR, HELM_RELEASE
from ci_bot.flux.metadata import is_ignored
from ci_bot.flux.secrets import without_hash
from ci_bot.flux.sources import (
    CONTENT_FIELDS,
    GROUP,
    LOGIN_FIELDS,
    REF_FIELDS,
    source_named,
    winning_ref,
)

_EXACT = re.compile(r"v?\d+\.\d+\.\d+([-+_][\w.+-]+)?")
_PINS = ("digest", "commit")
# A range or a branch can move, so what is known of its chart is looked at again this often.
_FRESH_SECONDS = 3600


class Input(NamedTuple):
    """A HelmRelease, or an object that one reads, as a summary holds it."""

    id: ObjectId
    digest: str
    reads: list[ObjectId]
    values_files: list[str]
    floats: bool
    # For a HelmRelease, the Namespace that it installs into.
    home: ObjectId


class Listed(NamedTuple):
    id: ObjectId
    home: ObjectId
    # Equal for releases whose chart makes the same.
    key: str
    # Of its spec, values and sources; and of all charts in this repository, if its own may be one.
    inputs: str
    own_charts: str
    # Its `valuesFrom` that git does not have.
    lacks: list[ObjectId]


class ReleaseList:
    def __init__(self, index: ObjectIndex, summaries: BuildSummaries) -> None:
        self._index, self._summaries = index, summaries
        self._inputs: dict[str, dict[ObjectId, Input]] = {}
        self._owners: dict[ObjectId, str] = {}

    @cached_property
    def releases(self) -> list[Listed]:
        return list(map(self._listed, self._of_kind(HELM_RELEASE[1]).values()))

    def manifest(self, release: Listed) -> Manifest:
        index = self._index
        rendering = index.rendered(self._owners.get(release.id, ""))
        return rendering.manifests[release.id] if rendering else index.followed[release.id]

    def _listed(self, release: Input) -> Listed:
        cluster = self._index.cluster
        read = {release.id: [release]}
        waiting = list(release.reads)
        for wanted in waiting:
            if wanted not in read:
                read[wanted] = self._find(wanted)
                waiting += (further for each in read[wanted] for further in each.reads)
        found = [each for some in read.values() for each in some]
        files = [self._blobs_named(name) for each in found for name in each.values_files]
        inputs = digest([[each.digest for each in some] for some in read.values()], files)
        is_local = any(each.kind not in _ALWAYS_REMOTE for each in read) or cluster.settings.sources
        # An ArtifactGenerator can copy any file into a chart.
        is_generated = any(each.kind == "ExternalArtifact" for each in read)
        own_charts = chart_files(cluster, is_generated) if is_local else ""
        moves = any(each.floats and each.id != cluster.own_source.id for each in found)
        hour = moves and cluster.context.once("hour", lambda: time.time() // _FRESH_SECONDS)
        # Offline, a range stands at the version that it last had.
        age = hour and (hour, cluster.context.downloader.settings.offline)
        key = digest(self._summaries.common, release.id, inputs, own_charts, age)
        lacks = [each for each, some in read.items() if not each.group and not some]
        return Listed(release.id, release.home, key, inputs, own_charts, lacks)

    def _find(self, wanted: ObjectId) -> list[Input]:
        if wanted.kind == "ExternalArtifact":
            return list(self._of_kind(GENERATOR[1]).values())
        found = self._of_kind(wanted.kind).get(wanted) if wanted.kind in _READ else None
        return [found] if found else []

    def _of_kind(self, kind: str) -> dict[ObjectId, Input]:
        def summarise(manifests: Iterable[Manifest]) -> list[Input]:
            alike = (each for each in manifests if each.id.kind == kind)
            return [
                _input(each) for each in alike if kind != HELM_RELEASE[1] or _is_installed(each)
            ]

        if kind not in self._inputs:
            owners = self._index.candidates(kind)
            stored = self._summaries.facts(owners, f"inputs {kind}", summarise)
            keys = [each.key for each in owners]
            found: dict[ObjectId, Input] = {}
            made = summarise(self._index.followed.values())
            for key, some in (*zip(keys, stored, strict=True), ("", made)):
                for each in map(_restored, some):
                    self._owners.setdefault(each.id, key)
                    found.setdefault(each.id, each)
            self._inputs[kind] = dict(_by_generators_name(found)) | found
        return self._inputs[kind]

    def _blobs_named(self, name: str) -> list[str]:
        """A source may start from any folder, so every file of that name counts."""
        tree = self._index.cluster.tree
        ending = posixpath.basename(name)
        return self._index.cluster.context.once(
            ("blobs named", tree, ending), lambda: [tree.files[e] for e in tree.ending_in(ending)]
        )


_READ = ("ConfigMap", "Secret", *REF_FIELDS)
_ALWAYS_REMOTE = (HELM_RELEASE[1], "ConfigMap", "Secret", "HelmRepository", "OCIRepository")


def chart_files(cluster: Cluster, of_any_file: bool) -> str:
    """A digest of whatever a chart in this repository can be made of."""

    def of_tree(tree: Tree) -> str:
        folders = {posixpath.dirname(each) for each in tree.ending_in("Chart.yaml")}
        paths = {path for folder in folders for path in tree.files_under(folder)}
        paths.update(tree.files if of_any_file else tree.ending_in(".tgz", IGNORE_FILE))
        return digest(sorted((path, tree.files[path]) for path in paths), tree.submodules)

    trees = dict.fromkeys((cluster.tree, cluster.own_tree))
    return "".join(
        cluster.context.once(("charts", e, of_any_file), partial(of_tree, e)) for e in trees
    )


def edited_alone(
    base: ObjectIndex, head: ObjectIndex, keys: list[str]
) -> list[tuple[Manifest | None, Manifest | None]] | None:
    """The releases that these builds edit. None if they also edit what a release may read."""
    sides = base, head
    built = [list(filter(None, map(side.rendered, keys))) for side in sides]
    old, new = (
        {
            (each.kustomization.key, manifest.id): manifest.document.text
            for each in some
            for kind in (*_READ, GENERATOR[1])
            for manifest in each.of_kind(kind)
        }
        for some in built
    )
    if old != new or not all(each.ok for some in built for each in some):
        return None
    ids = {m.id: None for some in built for e in some for m in e.of_kind(HELM_RELEASE[1])}
    pairs = []
    for identity in ids:
        was, now = (m if (m := e.applied(identity)) and _is_installed(m) else None for e in sides)
        if (was and [was.data.get("spec")]) != (now and [now.data.get("spec")]):
            pairs.append((was, now))
    return pairs


def _is_installed(release: Manifest) -> bool:
    return release.id.group_kind == HELM_RELEASE and not is_ignored(release.data)


def _input(manifest: Manifest) -> Input:
    own = manifest.id
    if not own.group:
        return Input(own, digest(manifest.document.text), [], [], False, own.home)
    spec, home = map_at(manifest.data, "spec"), own.home
    content: object = spec
    chart = spec if own.kind == "HelmChart" else map_at(spec, "chart", "spec")
    reads = [source_named(own, each) for each in list_at(spec, "sources")]
    if own.group_kind == HELM_RELEASE:
        reads = [first_request(manifest).source, *value_sources(manifest)]
        home = home._replace(name=Identity.of(manifest.data).namespace).on(manifest.sends_to)
    elif own.kind == "HelmChart":
        reads = [source_named(own, spec.get("sourceRef"))]
    elif own.group == GROUP:
        content = [spec.get(name) for name in (*CONTENT_FIELDS, *LOGIN_FIELDS)]
        included = (text_at(each, "repository", "name") for each in list_at(spec, "include"))
        reads = [own._replace(name=each) for each in included]
    values_files = list(map(text_at, list_at(chart, "valuesFiles")))
    return Input(own, digest(content), reads, values_files, _floats(own.kind, spec, chart), home)


def _floats(kind: str, spec: object, chart: object) -> bool:
    if text_at(chart, "sourceRef", "kind") == "HelmRepository":
        return not _EXACT.fullmatch(text_at(chart, "version"))
    if REF_FIELDS.get(kind) or text_at(chart, "url"):
        field, name = winning_ref(kind if REF_FIELDS.get(kind) else "OCIRepository", chart or spec)
        return field not in _PINS and not (field == "tag" and _EXACT.search(name))
    return False


def _restored(stored: Input) -> Input:
    """JSON has made lists of the ids."""
    own, text, reads, files, floats, home = stored
    return Input(
        ObjectId(*own), text, [ObjectId(*e) for e in reads], files, floats, ObjectId(*home)
    )


def _by_generators_name(found: dict[ObjectId, Input]) -> Iterator[tuple[ObjectId, Input]]:
    """A `valuesFrom` that names a generated object without its hash fails for it."""
    for identity, each in found.items():
        if not identity.group:
            yield identity._replace(name=without_hash(identity.name)), each
