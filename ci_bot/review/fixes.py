"""Proves each proposed fix in a copy."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ci_bot.core.findings import Finding, Fix, Severity
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.objects import differences, value_at
from ci_bot.core.text import listing
from ci_bot.core.yaml.edits import applied
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.review.checking import Checked

# Each proof is one more review, though one that finds nearly everything built.
_MOST_PROOFS = 10


def with_proven_fixes(
    checked: Checked, comparison: Comparison, check: Callable[[Comparison], Checked]
) -> list[Finding]:
    findings = checked.findings
    proposed = {each.fix: each.fix_keeps_strings for each in findings if each.fix and each.new}
    known = _loud(findings)
    remaining: dict[Fix, set[tuple[str, str]]] = {}
    harmed: dict[Fix, list[str]] = {}
    # Too many to prove one by one are proved together.
    plain = _apart([each for each, keeps_strings in proposed.items() if not keeps_strings])
    trials = [plain] if len(proposed) > _MOST_PROOFS and plain else []
    together = set[Fix](*trials)
    trials += [[each] for each in proposed if each not in together]
    for fixes in trials[:_MOST_PROOFS]:
        head = comparison.head
        edited: dict[str, bytes] = {}
        for fix in sorted(fixes, reverse=True):
            edited[fix.file] = applied(edited.get(fix.file) or head.read(fix.file), fix)
        copy = check(replace(comparison, head=head.with_files(edited)))
        remaining |= dict.fromkeys(fixes, _loud(copy.findings))
        if proposed[fixes[0]]:
            harmed[fixes[0]] = sorted(set(_with_other_strings(checked.change, copy.change)))

    def proven(finding: Finding) -> Finding:
        if not (finding.fix and finding.new and finding.fix in remaining):
            return replace(finding, fix=None)
        if clusters := harmed.get(finding.fix):
            caution = f"But on {listing(clusters)} that alters or breaks a value: look there first."
            variants = tuple(replace(e, hint=f"{e.hint} {caution}") for e in finding.variants)
            return replace(finding, hint=f"{finding.hint} {caution}", fix=None, variants=variants)
        left = remaining[finding.fix]
        works = left <= known and left.isdisjoint(_loud([finding]))
        return finding if works else replace(finding, fix=None)

    return list(map(proven, findings))


def _apart(fixes: list[Fix]) -> list[Fix]:
    """Without those that would replace a line of another."""
    kept: list[Fix] = []
    for each in sorted(fixes):
        if not kept or kept[-1].file != each.file or kept[-1].last_line < each.line:
            kept.append(each)
    return kept


def _loud(findings: Iterable[Finding]) -> set[tuple[str, str]]:
    loud = (each for each in findings if each.new and each.severity is not Severity.NOTICE)
    return {(each.identity, cluster) for each in loud for cluster in each.clusters or ("",)}


def _with_other_strings(proposed: FleetChange, fixed: FleetChange) -> Iterator[str]:
    """The clusters on which a fix changes a value that was a string already, or fails a build."""
    copies = {each.name: each for each in fixed.clusters}
    for change in (each for each in proposed.clusters if each.name in copies):
        copy = copies[change.name]
        for key in change.after.keys() | copy.after.keys():
            before, after = change.head.rendered(key), copy.head.rendered(key)
            if before and before.ok and after and (not after.ok or _alters_a_string(before, after)):
                yield change.name


def _alters_a_string(before: Rendering, after: Rendering) -> bool:
    """Of those that substitution makes. The variable's own line may be what the fix edits."""
    for identity in before.manifests.keys() & after.manifests.keys():
        old, new = before.manifests[identity], after.manifests[identity]
        for path in differences(old.data, new.data):
            value = value_at(old.data, *path)
            if isinstance(value, str) and value != value_at(old.built.data, *path):
                return True
    return False
