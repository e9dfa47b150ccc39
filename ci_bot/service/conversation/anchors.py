"""Chooses the lines of the diff on which a finding's thread goes."""

from dataclasses import dataclass

from ci_bot.core.findings import Finding, Fix, Location
from ci_bot.core.git.hunks import DiffLine, Hunks


@dataclass(frozen=True)
class Anchor:
    last: DiffLine
    first: int | None = None
    # It covers just the lines that the finding's fix replaces.
    fits_fix: bool = False


def anchor(finding: Finding, hunks: Hunks) -> Anchor | None:
    """The line at fault, or else a changed line that takes part. None if the diff has neither."""
    fix, place = finding.fix, finding.location
    at_fault = hunks.find(place) if place else None
    on_fix = _whole_fix(fix, hunks) if fix else None
    if at_fault:
        return on_fix if on_fix and fix and _covers(fix, at_fault) else Anchor(at_fault)
    if on_fix and on_fix.last.changed:
        return on_fix
    causes = (hunks.find(other) for other in finding.related)
    return next((Anchor(line) for line in causes if line and line.changed), None)


def _whole_fix(fix: Fix, hunks: Hunks) -> Anchor | None:
    """Consecutive lines that are all in the diff are in one hunk, as a range must be."""
    lines = [hunks.find(Location(fix.file, n)) for n in range(fix.line, fix.last_line + 1)]
    if not (lines and all(lines) and lines[-1]):
        return None
    return Anchor(lines[-1], fix.line if len(lines) > 1 else None, fits_fix=True)


def _covers(fix: Fix, line: DiffLine) -> bool:
    return line.path == fix.file and fix.line <= (line.new or 0) <= fix.last_line
