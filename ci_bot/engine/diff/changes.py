"""The changes of a report: each distinct diff and new version once, with its clusters."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ci_bot.core import markers
from ci_bot.core.objects import Json, ObjectId, images_in, map_at, text_at, value_at
from ci_bot.core.report import Action, ObjectDiff, VersionChange
from ci_bot.core.text import count, listing
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.hunks import Diff, folded_diff
from ci_bot.engine.diff.masking import shown
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux.secrets import as_value, without_hash

_GENERATED = (("", "ConfigMap"), ("", "Secret"))
_STALE = "Not deployed until the chart's version changes."
_IMAGE = re.compile(r"(?P<name>\S+?)(?::(?P<tag>[^\s:/@]+))?(?:@(?P<digest>\S+))?")
_MAJOR = re.compile(r"v?(\d{1,3})\.\d")
_DIGEST = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]+")


def grouped_changes(clusters: Iterable[Change], differ: "Differ") -> tuple[ObjectDiff, ...]:
    groups: dict[ObjectDiff, dict[str, None]] = {}
    first_owner: dict[ObjectDiff, str] = {}
    for cluster in clusters:
        for change in _described(cluster, differ):
            alike = replace(change, kustomization="")
            groups.setdefault(alike, {})[cluster.name] = None
            first_owner.setdefault(alike, change.kustomization)
    changes = (
        replace(change, clusters=tuple(names), kustomization=first_owner[change])
        for change, names in groups.items()
    )
    return tuple(
        sorted(
            changes,
            key=lambda each: (each.kustomization, each.object, each.clusters, each.destination),
        )
    )


def _described(cluster: Change, differ: "Differ") -> list[ObjectDiff]:
    gone = _by_unhashed_name(cluster.with_action(Action.REMOVED, Action.ORPHANED))
    come = _by_unhashed_name(cluster.with_action(Action.ADDED))
    described = []
    for change in cluster.objects:
        name = _unhashed(change.id)
        paired = name in gone and name in come and change.manifest in (gone[name], come[name])
        replaced = gone[name] if paired and change.after else None
        successor = come[name] if paired and not change.after else None
        manifest = change.manifest
        diff = differ.diff(replaced or change.before, change.after)
        each = ObjectDiff(
            change.action,
            manifest.label,
            clusters=(),
            diff=diff.text,
            kustomization=manifest.owner.label,
            replaces=replaced.label if replaced else None,
            replaced_by=successor.label if successor else None,
            release=manifest.release.label.partition("/")[2] if manifest.release else None,
            note=diff.note,
            destination=manifest.id.destination,
        )
        described.append((each, diff))
    return with_release_notes(cluster, described)


def _unhashed(identity: ObjectId) -> ObjectId:
    return identity._replace(name=without_hash(identity.name))


def _by_unhashed_name(changes: Iterable[ObjectChange]) -> dict[ObjectId, Manifest]:
    generated = (each for each in changes if each.id.group_kind in _GENERATED)
    return {_unhashed(each.id): each.manifest for each in generated}


class Differ:
    """Clusters mostly have the same texts, so each pair is compared once."""

    def __init__(self) -> None:
        self._diffs: dict[object, Diff] = {}

    def diff(self, before: Manifest | None, after: Manifest | None) -> Diff:
        moved = bool(before and after and _maker(before) != _maker(after))
        key = (_essence(before, moved), _essence(after, moved))
        if key not in self._diffs:
            sides = [m and (m.with_owner(shown(m)) if moved else shown(m)) for m in (before, after)]
            from_chart = bool(after and after.release)
            self._diffs[key] = folded_diff(sides[0] or None, sides[1] or None, from_chart)
        return self._diffs[key]


def _maker(manifest: Manifest) -> object:
    return manifest.release.id if manifest.release else manifest.owner.key


def _essence(manifest: Manifest | None, with_owner: bool) -> object:
    return manifest and (
        manifest.document,
        manifest.masked_text,
        manifest.hidden,
        repr(manifest.owner.spec.get("commonMetadata")),
        with_owner and _maker(manifest),
        manifest.release is None,
    )


def with_release_notes(
    cluster: Change, described: list[tuple[ObjectDiff, Diff]]
) -> list[ObjectDiff]:
    """Without the objects in which nothing but version labels change."""
    stale = {
        each.after.manifest.label for each in cluster.releases if each.after and each.chart_is_stale
    }
    by_release: dict[str, list[tuple[ObjectDiff, Diff]]] = {}
    for change, diff in described:
        if change.release:
            by_release.setdefault(f"HelmRelease/{change.release}", []).append((change, diff))
    notes = {label: _hidden(own) for label, own in by_release.items()}
    changes = [_noted(c, notes.pop(c.object, "")) for c, _ in described if not c.release]
    for label, own in by_release.items():
        kept = [change for change, diff in own if diff.text or not diff.hidden_labels]
        if notes.get(label):  # the HelmRelease itself has no diff to carry it
            first, *rest = kept or [max(own, key=lambda each: each[1].restarts)[0]]
            kept = [_noted(first, notes[label]), *rest]
        changes += [_noted(each, (_STALE if label in stale else "")) for each in kept]
    return changes


def _hidden(own: list[tuple[ObjectDiff, Diff]]) -> str:
    labels = sum(diff.hidden_labels for _, diff in own)
    if not labels:
        return ""
    objects = count(sum(bool(diff.hidden_labels) for _, diff in own), "object")
    restarted = [change.object.replace("/", " ", 1) for change, diff in own if diff.restarts]
    effect = f" They restart the pods of {listing(restarted, 3)}." if restarted else ""
    return f"Hidden: {count(labels, 'chart-version label')} on {objects} of the chart.{effect}"


def _noted(change: ObjectDiff, note: str) -> ObjectDiff:
    return replace(change, note=f"{change.note} {note}".strip()) if note else change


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
