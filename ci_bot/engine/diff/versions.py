"""Deliberate work, for a table: new image and chart versions, and scaling to zero."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ci_bot.core import markers
from ci_bot.core.objects import Json, images_in, map_at, text_at, value_at
from ci_bot.core.report import Action, VersionChange
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.masking import shown
from ci_bot.engine.manifest import Manifest
from ci_bot.flux.secrets import as_value

_IMAGE = re.compile(r"(?P<name>\S+?)(?::(?P<tag>[^\s:/@]+))?(?:@(?P<digest>\S+))?")
_MAJOR = re.compile(r"v?(\d{1,3})\.\d")
_DIGEST = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]+")


def version_changes(clusters: Iterable[Change]) -> tuple[VersionChange, ...]:
    groups: dict[VersionChange, dict[str, None]] = {}
    known: dict[object, list[VersionChange]] = {}
    for cluster in clusters:
        for change in cluster.with_action(Action.CHANGED):
            assert change.before
            key = (change.before.document, change.manifest.document, change.manifest.secrets)
            if key not in known:
                known[key] = list(_between(change.before, change.manifest))
            for each in known[key]:
                groups.setdefault(each, {})[cluster.name] = None
        for each in _own_charts(cluster):
            groups.setdefault(each, {})[cluster.name] = None
    rows = (replace(each, clusters=tuple(names)) for each, names in groups.items())
    return tuple(sorted(rows, key=lambda row: (row.kind, row.name, row.clusters)))


def _own_charts(cluster: Change) -> Iterator[VersionChange]:
    """The version of a chart in git is written in no object."""
    for each in cluster.releases:
        old, new = (side and side.loaded for side in (each.before, each.after))
        request = each.after and each.after.request
        in_git = request and request.source.kind == "GitRepository"
        if (
            in_git
            and old
            and new
            and old.chart.name == new.chart.name
            and old.version != new.version
        ):
            yield _row("chart", new.chart.name, old.version, new.version)


def _between(before: Manifest, after: Manifest) -> Iterator[VersionChange]:
    if after.id.kind in ("Secret", "ConfigMap", "CustomResourceDefinition"):
        return
    old, new = shown(before), shown(after)
    old_images, new_images = _images(old), _images(new)
    for name in old_images.keys() & new_images.keys():
        gone, come = old_images[name] - new_images[name], new_images[name] - old_images[name]
        if gone and come:
            yield _row("image", name, min(gone), min(come))
    (name, old_version), (new_name, new_version) = _chart(old), _chart(new)
    if name and name == new_name and old_version != new_version:
        yield _row("chart", name, old_version or "latest", new_version or "latest")
    replicas = value_at(old, "spec", "replicas")
    if value_at(new, "spec", "replicas") == 0 and replicas != 0:
        yield VersionChange("replicas", after.label, as_value(replicas) or "unset", "0", ())


def _row(kind: Any, name: str, before: str, after: str) -> VersionChange:
    majors = [_MAJOR.match(version) for version in (before, after)]
    major = all(majors) and len({each[1] for each in majors if each}) == 2
    tags = [version.partition("@")[0] for version in (before, after)]
    # The digest only tells something where the tag stays.
    versions = tags if all(tags) and tags[0] != tags[1] else [before, after]
    before, after = (markers.for_people(_DIGEST.sub(r"\1", each)) for each in versions)
    return VersionChange(kind, markers.for_people(name), before, after, (), major)


def _images(value: Any) -> dict[str, set[str]]:
    images: dict[str, set[str]] = {}
    for written in images_in(value):
        if parts := _IMAGE.fullmatch(written):
            version = (parts["tag"] or "") + (f"@{parts['digest']}" if parts["digest"] else "")
            images.setdefault(parts["name"], set()).add(version or "latest")
    return images


def _chart(data: Json) -> tuple[str, str]:
    if data.get("kind") == "OCIRepository":
        ref = map_at(data, "spec", "ref")
        digest = f"@{ref['digest']}" if ref.get("digest") else ""
        version = as_value(ref.get("semver") or ref.get("tag")) + digest
        return text_at(data, "spec", "url").removeprefix("oci://"), version
    spec = map_at(data, "spec", "chart", "spec") if data.get("kind") == "HelmRelease" else {}
    spec = map_at(data, "spec") if data.get("kind") == "HelmChart" else spec
    return text_at(spec, "chart"), as_value(spec.get("version"))
