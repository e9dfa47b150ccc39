"""The order and grouping in which people read a report, whatever its format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from ci_bot.core.findings import Finding, Severity
from ci_bot.core.objects import CRD, is_workload
from ci_bot.core.report import Action, ObjectDiff, Report
from ci_bot.core.text import code

# Unchanged lines and line numbers. The field path that follows a hunk's numbers is kept.
_SURROUNDINGS = re.compile(r"^ .*\n?|^@@ [^@]*@@", re.MULTILINE)


@dataclass
class Outline:
    """Each finding is in exactly one of the lists."""

    errors: list[Finding] = field(default_factory=list)  # those that block
    held: list[Finding] = field(default_factory=list)  # also once they are accepted
    warnings: list[Finding] = field(default_factory=list)
    notices: list[Finding] = field(default_factory=list)
    existing: list[Finding] = field(default_factory=list)  # already on the target branch
    unchecked: list[Finding] = field(default_factory=list)
    changes: list[ObjectDiff] = field(default_factory=list)

    @classmethod
    def of(cls, report: Report) -> "Outline":
        outline = cls(changes=arranged(report.changes))
        for finding in report.findings:
            outline._list_for(finding).append(finding)
        return outline

    def _list_for(self, finding: Finding) -> list[Finding]:
        if finding.blocks:
            return self.errors
        if finding.stakes:
            return self.held
        if finding.unchecked:
            return self.unchecked
        if not finding.new:
            return self.existing
        return self.warnings if finding.severity is Severity.WARNING else self.notices


def arranged(changes: Sequence[ObjectDiff]) -> list[ObjectDiff]:
    """Deletions first, a chart's objects after their HelmRelease, a new hash as one edit."""
    replaced = {change.replaces for change in changes}
    edits = _once_each(
        _as_edit(change)
        for change in changes
        if not (change.is_noise or (change.replaced_by and change.object in replaced))
    )
    charts: dict[str, list[ObjectDiff]] = defaultdict(list)
    for change in sorted(edits, key=lambda each: (_gravity(each), _interest(each))):
        if change.release:
            charts[f"HelmRelease/{change.release}"].append(change)
    groups: dict[str, list[ObjectDiff]] = defaultdict(list)
    for change in edits:
        if not change.release:
            groups[change.object].append(change)
    for release, made in charts.items():
        groups[release] += made
    ordered = sorted(
        groups.items(),
        key=lambda group: (min(map(_gravity, group[1])), _is_crd(group[0]), group[0] in charts),
    )
    return [change for _, group in ordered for change in group]


def _once_each(changes: Iterable[ObjectDiff]) -> list[ObjectDiff]:
    """The same edit is one change, even where the lines around it differ between clusters."""
    alike: dict[ObjectDiff, list[ObjectDiff]] = defaultdict(list)
    for change in changes:
        edit = "" if _is_gone(change) else _SURROUNDINGS.sub("", change.diff)
        alike[replace(change, clusters=(), kustomization="", diff=edit)].append(change)
    return [_joined(group) if len(group) > 1 else group[0] for group in alike.values()]


def _joined(changes: Sequence[ObjectDiff]) -> ObjectDiff:
    first = changes[0]
    clusters = sorted({name for change in changes for name in change.clusters})
    lines = "The lines" if _is_gone(first) else "The unchanged lines"
    note = f"{first.note} {lines} are those of {code(first.clusters[0])}."
    return replace(first, clusters=tuple(clusters), note=note.strip(), variants=tuple(changes))


def _is_gone(change: ObjectDiff) -> bool:
    return change.action in (Action.REMOVED, Action.ORPHANED)


def _as_edit(change: ObjectDiff) -> ObjectDiff:
    if not change.replaces:
        return change
    old_name = code(change.replaces.rpartition("/")[2])
    note = f"Its generated name follows its content, and was {old_name}. {change.note}"
    return replace(change, action=Action.CHANGED, note=note.strip())


def _interest(change: ObjectDiff) -> tuple[bool, bool]:
    """Workloads first, and CRDs last."""
    return not is_workload(change.object.partition("/")[0]), _is_crd(change.object)


def _is_crd(label: str) -> bool:
    return label.startswith(f"{CRD[1]}/")


def _gravity(change: ObjectDiff) -> int:
    return {Action.REMOVED: 0, Action.ORPHANED: 1}.get(change.action, 2)
