"""The changes of a report: each distinct diff once, with its clusters."""

from collections.abc import Iterable
from dataclasses import replace

from ci_bot.core.report import Action, ObjectDiff
from ci_bot.core.text import listing
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.effects import side_effects, why_deferred
from ci_bot.engine.diff.hunks import Diff, folded_diff
from ci_bot.engine.objects.manifest import Manifest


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
    described = []
    for change, note in (*((e, "") for e in cluster.objects), *side_effects(cluster)):
        other = cluster.other_hash.get(change.manifest)
        replaced, successor = (other, None) if change.after else (None, other)
        manifest, shared = change.manifest, cluster.is_shared_already(change)
        # The redactor knows only what the change reaches, so a side effect shows no content.
        diff = Diff("") if note else differ.diff(replaced or change.before, change.after)
        deferral = "" if note else why_deferred(cluster, change)
        note = "Another owner applies it already." if shared else note
        each = ObjectDiff(
            Action.CHANGED if shared else change.action,
            manifest.label,
            clusters=(),
            diff=diff.text,
            kustomization=manifest.owner.label,
            replaces=replaced.label if replaced else None,
            replaced_by=successor.label if successor else None,
            release=manifest.release.label.partition("/")[2] if manifest.release else None,
            note=" ".join(filter(None, [diff.note, note, deferral])),
            destination=manifest.id.destination,
            is_deferred=bool(deferral),
            is_noise=bool(diff.hidden_labels and not diff.text),
        )
        described.append((each, diff))
    return _with_release_notes(described)


class Differ:
    """Clusters mostly have the same texts, so each pair is compared once."""

    def __init__(self, unwanted: tuple[str, ...] = ()) -> None:
        self._unwanted = unwanted
        self._diffs: dict[object, Diff] = {}

    def diff(self, before: Manifest | None, after: Manifest | None) -> Diff:
        moved = bool(before and after and before.applier != after.applier)
        key = (_essence(before, moved), _essence(after, moved))
        if key not in self._diffs:
            sides = [m and (m.with_owner(m.shown) if moved else m.shown) for m in (before, after)]
            from_chart = bool(after and after.release)
            self._diffs[key] = folded_diff(
                sides[0] or None, sides[1] or None, from_chart, self._unwanted
            )
        return self._diffs[key]


def _essence(manifest: Manifest | None, with_owner: bool) -> object:
    return manifest and (
        manifest.document,
        manifest.masked_text,
        manifest.hidden,
        repr(manifest.owner.spec.get("commonMetadata")),
        with_owner and manifest.applier,
        manifest.release is None,
    )


def _with_release_notes(described: list[tuple[ObjectDiff, Diff]]) -> list[ObjectDiff]:
    by_release: dict[str, list[tuple[ObjectDiff, Diff]]] = {}
    for change, diff in described:
        if change.release:
            by_release.setdefault(f"HelmRelease/{change.release}", []).append((change, diff))
    notes = {label: _restarts(own) for label, own in by_release.items()}
    written = {change.object for change, _ in described}
    changes = [_noted(c, notes.pop(c.object, "")) for c, _ in described if not c.release]
    for label, own in by_release.items():
        made = [_noted(c, "Only version labels change." * c.is_noise) for c, _ in own]
        if label not in written:  # the HelmRelease itself has no diff to carry the note
            first = max(range(len(own)), key=lambda n: (not made[n].is_noise, own[n][1].restarts))
            made[first] = replace(_noted(made[first], notes[label]), is_noise=False)
        changes += made
    return changes


def _restarts(own: list[tuple[ObjectDiff, Diff]]) -> str:
    restarted = [change.object.replace("/", " ", 1) for change, diff in own if diff.restarts]
    return f"Version labels restart the pods of {listing(restarted, 3)}." if restarted else ""


def _noted(change: ObjectDiff, note: str) -> ObjectDiff:
    return replace(change, note=f"{change.note} {note}".strip()) if note else change
