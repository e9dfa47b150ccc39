"""Proves each proposed fix in a copy."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from ci_bot.core.findings import Finding, Fix, Severity
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.yaml.edits import applied

# Each proof is one more review, though one that finds nearly everything built.
_MOST_PROOFS = 10


def with_proven_fixes(
    findings: list[Finding], comparison: Comparison, check: Callable[[Comparison], list[Finding]]
) -> list[Finding]:
    proposed = list(dict.fromkeys(each.fix for each in findings if each.fix and each.new))
    known = _loud(findings)
    remaining: dict[Fix, set[tuple[str, str]]] = {}
    for fix in proposed[:_MOST_PROOFS]:
        head = comparison.head.with_files({fix.file: applied(comparison.head.read(fix.file), fix)})
        remaining[fix] = _loud(check(replace(comparison, head=head)))

    def works(finding: Finding) -> bool:
        left = remaining.get(finding.fix) if finding.fix and finding.new else None
        return left is not None and left <= known - _loud([finding])

    return [each if works(each) else replace(each, fix=None) for each in findings]


def _loud(findings: Iterable[Finding]) -> set[tuple[str, str]]:
    loud = (each for each in findings if each.new and each.severity is not Severity.NOTICE)
    return {(each.identity, cluster) for each in loud for cluster in each.clusters or ("",)}
