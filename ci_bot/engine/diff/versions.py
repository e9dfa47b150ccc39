"""The versions that a change moves, each once, with what the other clusters run."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ci_bot.core import markers
from ci_bot.core.objects import CRD, Json, images_in, map_at, text_at, value_at, walk
from ci_bot.core.report import Action, VersionChange
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux.fetching.semver import SemVer
from ci_bot.flux.helm.release import has_inline_source
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.flux.secrets import as_value

_IMAGE = re.compile(r"(?P<name>\S+?)(?::(?P<tag>[^\s:/@]+))?(?:@(?P<digest>\S+))?")
_MAJOR = re.compile(r"v?(\d{1,3})\.\d")
_DIGEST = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]+")
# Each costs a build.
_MOST_OTHER_CLUSTERS = 8

# For each kind and name, the versions that one object has of it.
_Versions = dict[tuple[Any, str], set[str]]


def version_changes(fleet: FleetChange) -> tuple[VersionChange, ...]:
    groups: dict[VersionChange, dict[str, None]] = {}
    holders: dict[VersionChange, Manifest] = {}
    known: dict[object, list[VersionChange]] = {}
    for cluster in fleet.clusters:
        for change in cluster.with_action(Action.CHANGED):
            assert change.before
            key = (change.before.document, change.manifest.document, change.manifest.secrets)
            if key not in known:
                known[key] = list(_between(change.before, change.manifest))
            is_a_source = change.id.kind in ("OCIRepository", "HelmChart")
            if known[key] and is_a_source and not cluster.head.is_referred_to(change.id):
                continue
            for each in known[key]:
                groups.setdefault(each, {})[cluster.name] = None
                if not change.manifest.release:
                    holders.setdefault(each, change.manifest)
        for each in _own_charts(cluster):
            groups.setdefault(each, {})[cluster.name] = None
    rows = []
    for row, names in groups.items():
        others = [] if fleet.comparison.host else [e for e in fleet.clusters if e.name not in names]
        found = _elsewhere(row, holders.get(row), others[:_MOST_OTHER_CLUSTERS])
        rows.append(replace(row, clusters=tuple(names), elsewhere=tuple(found)))
    return tuple(sorted(rows, key=lambda row: (row.kind, row.name, row.clusters)))


def _elsewhere(
    row: VersionChange, holder: Manifest | None, others: list[Change]
) -> Iterator[tuple[str, str]]:
    for each in others:
        same = each.head.applied(holder.id) if holder else None
        if same and (versions := _versions_in(same).get((row.kind, row.name))):
            version = min(versions)
            yield each.name, _short(version if "@" in row.after else version.partition("@")[0])


def _own_charts(cluster: Change) -> Iterator[VersionChange]:
    """The version of a chart in git is written in no object."""
    for each in cluster.releases:
        old, new = (side and side.loaded for side in (each.before, each.after))
        request = each.after and each.after.request
        is_the_same = old and new and old.chart.name == new.chart.name
        in_git = request and request.source.kind == "GitRepository"
        if in_git and is_the_same and old and new and old.version != new.version:
            yield _row("chart", new.chart.name, old.version, new.version)


def _between(before: Manifest, after: Manifest) -> Iterator[VersionChange]:
    if after.id.kind in ("Secret", "ConfigMap", CRD[1]):
        return
    old, new = _versions_in(before), _versions_in(after)
    for key in old.keys() & new.keys():
        gone, come = old[key] - new[key], new[key] - old[key]
        if gone and come:
            yield _row(*key, min(gone), min(come))
    replicas = value_at(before.shown, "spec", "replicas")
    if value_at(after.masked, "spec", "replicas") == 0 and replicas != 0:
        yield VersionChange("replicas", after.label, as_value(replicas) or "unset", "0", ())


def _versions_in(manifest: Manifest) -> _Versions:
    data, found = manifest.shown, _Versions()
    for written in images_in(data):
        if parts := _IMAGE.fullmatch(written):
            version = (parts["tag"] or "") + (f"@{parts['digest']}" if parts["digest"] else "")
            found.setdefault(("image", parts["name"]), set()).add(version or "latest")
    name, version = _chart(data)
    if name:
        found["chart", name] = {version or "latest"}
    elif "." in manifest.id.group and manifest.id.group_kind != HELM_RELEASE:
        own = (
            str(e)
            for path, e in walk(map_at(data, "spec"))
            if path[-1] == "version" and len(path) < 3
        )
        if versions := set(filter(_MAJOR.match, own)):
            found["version", manifest.label] = versions
    return found


def _row(kind: Any, name: str, before: str, after: str) -> VersionChange:
    majors = [_MAJOR.match(version) for version in (before, after)]
    major = all(majors) and len({each[1] for each in majors if each}) == 2
    tags = [version.partition("@")[0] for version in (before, after)]
    # What follows a dash is as often a variant or a commit as a prerelease.
    old, new = (SemVer.parse_loosely(each.partition("-")[0]) for each in tags)
    is_down = bool(all(majors) and old and new and new.numbers < old.numbers)
    # The digest only tells something where the tag stays.
    before, after = map(_short, tags if all(tags) and tags[0] != tags[1] else [before, after])
    return VersionChange(kind, markers.for_people(name), before, after, (), major, is_down)


def _short(version: str) -> str:
    return markers.for_people(_DIGEST.sub(r"\1", version))


def _chart(data: Json) -> tuple[str, str]:
    kind = data.get("kind")
    spec = map_at(data, "spec", "chart", "spec") if kind == "HelmRelease" else map_at(data, "spec")
    if kind == "OCIRepository" or has_inline_source(data):
        ref = map_at(spec, "ref")
        digest = f"@{ref['digest']}" if ref.get("digest") else ""
        version = as_value(ref.get("semver") or ref.get("tag")) + digest
        return text_at(spec, "url").removeprefix("oci://"), version
    is_a_chart = kind in ("HelmRelease", "HelmChart")
    return (text_at(spec, "chart"), as_value(spec.get("version"))) if is_a_chart else ("", "")
