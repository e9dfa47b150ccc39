"""Gives findings their excerpts, and moves them to the lines that their author sees."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ci_bot.core.findings import Finding, Fix, Location
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.git.tree import same_line
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.objects.secret_values import excerpt, secret_files


def as_the_author_sees(findings: Iterable[Finding], change: FleetChange) -> Iterator[Finding]:
    comparison = change.comparison
    secret_paths: set[str] | None = None
    for finding in findings:
        location, line = finding.location, ""
        if location and not finding.unchecked:
            secret_paths = _secret_paths(change) if secret_paths is None else secret_paths
            tree = comparison.head if location.side == "head" else comparison.base
            line = excerpt(tree, location, secret_paths)
        # A suggestion repeats its line, so none is made for a line that may not be shown.
        fix = finding.fix
        if fix and not _may_be_shown(fix, comparison, secret_paths or set()):
            fix = None
        yield replace(
            finding,
            excerpt=line,
            location=location and in_authors_files(location, comparison),
            related=tuple(in_authors_files(each, comparison) for each in finding.related),
            fix=fix and _moved_fix(fix, comparison),
            variants=tuple(_variant(each, comparison) for each in finding.variants),
        )


def _variant(finding: Finding, comparison: Comparison) -> Finding:
    related = tuple(in_authors_files(each, comparison) for each in finding.related)
    return replace(finding, related=related, fix=None)


def _secret_paths(change: FleetChange) -> set[str]:
    sides = (side for each in change.clusters for side in (each.base, each.head) if side)
    plans = {side.prepared(each).plan for side in sides for each in side.kustomizations.values()}
    return {
        plan.artifact.origin(path) or "" for plan in plans if plan for path in secret_files(plan)
    }


def _may_be_shown(fix: Fix, comparison: Comparison, secret_paths: set[str]) -> bool:
    lines = comparison.head.lines(fix.file)
    return all(
        excerpt(comparison.head, Location(fix.file, n), secret_paths)
        == lines[n - 1].removesuffix("\r")
        for n in range(fix.line, fix.last_line + 1)
    )


def in_authors_files(location: Location, comparison: Comparison) -> Location:
    if location.side == "base":
        return location
    if line := same_line(comparison.head, comparison.proposed, location.file, location.line):
        return Location(location.file, line)
    if line := same_line(comparison.head, comparison.base, location.file, location.line):
        return Location(location.file, line, "base")
    return location


def _moved_fix(fix: Fix, comparison: Comparison) -> Fix | None:
    lines = (fix.line, fix.last_line)
    first, last = (same_line(comparison.head, comparison.proposed, fix.file, n) for n in lines)
    whole = first and last and last - first == fix.last_line - fix.line
    return fix._replace(line=first, last_line=last) if first and last and whole else None
