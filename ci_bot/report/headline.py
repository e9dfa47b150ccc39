"""The verdict in one line."""

import re
from collections.abc import Sized
from typing import Literal

from ci_bot.core.findings import Severity
from ci_bot.core.report import Action, Report
from ci_bot.core.text import count, listing
from ci_bot.report.outline import Outline
from ci_bot.report.wording import clusters_of, gist, target, unmarked, where

# GitHub refuses a status whose description is longer, or has a character above U+FFFF.
_LONGEST = 140
_NAMED_CLUSTERS = 4

Tone = Literal["error", "held", "warning", "notice", "pass"]


def headline(report: Report) -> str:
    """Plain text that every forge accepts as the description of a status."""
    outline = Outline.of(report)
    for most in (_NAMED_CLUSTERS, 0):
        line = unmarked(" · ".join(phrases(report, outline, most)))
        if len(line) <= _LONGEST:
            break
    else:
        line = line[: _LONGEST - 1] + "…"
    return re.sub("[\U00010000-\U0010ffff]", "\ufffd", line)


def tone(report: Report, outline: Outline) -> Tone:
    if outline.errors:
        return "error"
    if report.held:
        return "held"
    if outline.held or outline.warnings or not (report.clusters or report.unaffected):
        return "warning"
    return "pass" if report.clusters and not report.unchecked_files else "notice"


def phrases(report: Report, outline: Outline, most: int = _NAMED_CLUSTERS) -> list[str]:
    """The verdict, then what else matters, as messages that name up to `most` clusters."""
    old_errors = sum(finding.severity is Severity.ERROR for finding in outline.existing)
    deleted = {change.object for change in outline.changes if change.action is Action.REMOVED}
    parts = [
        *_verdict(report, outline, most, "new errors" if old_errors else "errors"),
        outline.errors and report.holding and f"{len(report.holding):,} held",
        outline.warnings and count(len(outline.warnings), "warning"),
        report.revisions.conflict and f"conflicts with {target(report)}",
        (report.versions or not outline.errors) and _nature(report),
        _extent(report, outline, most),
        deleted and f"deletes {count(len(deleted), 'object')}",
        old_errors and f"{count(old_errors, 'error')} already on {target(report)}",
        outline.unchecked
        and not _leads_with_gaps(report, outline)
        and f"{len(outline.unchecked):,} not checked",
    ]
    return [str(part) for part in parts if part]


def _verdict(report: Report, outline: Outline, most: int, errors: str) -> list[str]:
    unfinished = [each for each in report.unfinished if each.new]
    if real := [each for each in outline.errors if each not in unfinished]:
        verdict, clusters = count(len(real), "error"), clusters_of(real)
        if clusters:
            verdict += f" on {where(clusters, report, _few(clusters, most))}"
        return [verdict, "could not check everything"] if unfinished else [verdict]
    if unfinished:
        return [f"Could not check: {unfinished[0].message.removesuffix('.')}"]
    if outline.held:
        return [_at_stake(report, outline, most)]
    if report.is_mostly_unchecked:
        unchecked = [each.path for each in report.unchecked_files]
        files = (
            listing(unchecked) if len(unchecked) == 1 and most else count(len(unchecked), "file")
        )
        return [f"Not checked: {files}", f"no {errors} in the rest"]
    if report.clusters:
        return [f"No {errors}" + (" in what was checked" if report.unchecked_files else "")]
    if report.unaffected:
        return [f"No cluster follows {target(report)}, so nothing was checked"]
    return ["No Flux cluster found, so nothing was checked"]


def _at_stake(report: Report, outline: Outline, most: int) -> str:
    first, *others = findings = report.holding or outline.held
    people = sorted({name for each in outline.held for name in each.accepted_by})
    waits = "At stake" if report.revisions.pushed else "Held"
    lead = waits if report.held else f"Accepted by {listing(people)}"
    if report.held and (clusters := clusters_of(findings)):
        lead += f" on {where(clusters, report, _few(clusters, most))}"
    return f"{lead}: {gist(first)}" + (f", and {len(others):,} more" if others else "")


def _leads_with_gaps(report: Report, outline: Outline) -> bool:
    return report.is_mostly_unchecked and not outline.errors and not outline.held


def _nature(report: Report) -> str:
    digest = report.digest
    if digest.routine:
        return "" if report.has_errors else "routine, only versions"
    if digest.touches:
        *first, last = digest.touches
        touches = f"touches {', '.join(first)}{' and ' if first else ''}{last}"
        return f"not routine: {touches}" if report.versions else touches
    # With a gap, the points may be those of a routine change.
    is_more = report.versions and report.changes and digest.points and not report.unchecked_files
    return "not routine: more than versions" if is_more else ""


def _extent(report: Report, outline: Outline, most: int) -> str:
    if changes := [each for each in outline.changes if not each.is_deferred]:
        objects = len({change.object for change in changes})
        clusters = clusters_of(changes)
        changing = count(objects, "object changes", "objects change")
        return f"{changing} on {where(clusters, report, _few(clusters, most))}"
    # What failed to build may well have changed.
    if outline.errors or not report.clusters:
        return ""
    has_failed = any(each.state == "failed" for each in report.kustomizations)
    if outline.unchecked or report.unchecked_files or has_failed:
        return "no changes in what could be rendered"
    yet = " for now" if outline.changes else ""
    return f"nothing changes{yet} on {where(report.clusters, None, _few(report.clusters, most))}"


def _few(clusters: Sized, most: int) -> int:
    """A headline names all of its clusters or only counts them."""
    return most if len(clusters) <= most else 0
