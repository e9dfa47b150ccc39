"""One cause gets one finding."""

from collections.abc import Set

from ci_bot.checks.applying import rules
from ci_bot.checks.building.substitution import UNDEFINED_VARIABLE
from ci_bot.checks.harm.deletions import PRUNES_DATA
from ci_bot.checks.harm.foundations import DELETED_WHILE_USED
from ci_bot.checks.harm.source_refs import SOURCE_MISSING
from ci_bot.checks.hindrances import UNFINISHED
from ci_bot.checks.mistakes.unread import FILE_NOT_READ
from ci_bot.checks.outside import CHART_NOT_CHECKED
from ci_bot.checks.unchecked import SOURCE_NOT_CHECKED
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.model.findings import Finding

# With these an object seems to be another one. Nothing is pruned after they have failed.
_MISTAKEN_IDENTITY = (rules.API_NOT_SERVED.id, rules.NAMESPACE_NOT_SPECIFIED.id)


def without_echoes(findings: list[Finding], change: FleetChange) -> list[Finding]:
    """Drops what only follows from a new error. Each finding must be of one cluster."""
    failing = {
        (each.clusters, key)
        for each in findings
        if each.blocks and not each.unchecked
        for key in each.kustomizations
    }
    findings = [
        each
        for each in findings
        if each.rule != UNFINISHED.id
        or each.transient
        or not any((each.clusters, key) in failing for key in each.kustomizations)
    ]
    unseen = {path for each in findings if each.rule == UNFINISHED.id for path in each.unseen}
    findings = [e for e in findings if e.rule != FILE_NOT_READ.id or _file(e) not in unseen]
    errors: dict[tuple[str, ...], list[Finding]] = {}
    for each in findings:
        if each.blocks and each.object:
            errors.setdefault(each.clusters, []).append(each)
    if not errors:
        return findings
    edited = change.comparison.base.changed_paths(change.comparison.head)
    running = {
        (each.name, key)
        for each in change.clusters
        if each.base
        for key in each.base.kustomizations
    }

    def is_echo(finding: Finding) -> bool:
        was_running = all((*finding.clusters, key) in running for key in finding.kustomizations)
        return any(
            _repeats(finding, error) or (was_running and _of_a_refused_spec(finding, error, edited))
            for error in errors.get(finding.clusters, ())
        )

    return [each for each in findings if not (each.new and is_echo(each))]


def _repeats(finding: Finding, error: Finding) -> bool:
    match finding.rule:
        case UNDEFINED_VARIABLE.id:
            same = (finding.object, finding.location) == (error.object, error.location)
            return same and not finding.blocks
        case SOURCE_NOT_CHECKED.id:
            return error.rule == SOURCE_MISSING.id and _is_about_its_owner(error, finding)
        case CHART_NOT_CHECKED.id:
            return error.rule == SOURCE_MISSING.id and finding.object == error.object
        case PRUNES_DATA.id if error.rule == DELETED_WHILE_USED.id:
            return finding.object == error.object and not finding.blocks
        case PRUNES_DATA.id if error.rule in _MISTAKEN_IDENTITY and not finding.blocks:
            files = {each.location and each.location.file for each in (finding, error)}
            names = {(each.object or "").rpartition("/")[2] for each in (finding, error)}
            return len(files) == len(names) == 1
    return False


def _of_a_refused_spec(finding: Finding, error: Finding, edited: Set[str]) -> bool:
    """A Kustomization with a misspelt field never runs without that field: it stays as it was."""
    return (
        error.rule == rules.UNKNOWN_FIELD.id
        and finding.object != error.object
        and _is_about_its_owner(error, finding)
        and finding.location is not None
        and finding.location.file not in edited
        and all(each.file not in edited or each.file == _file(error) for each in finding.related)
    )


def _file(finding: Finding) -> str:
    return finding.location.file if finding.location else ""


def _is_about_its_owner(error: Finding, finding: Finding) -> bool:
    return [error.object] == [f"Kustomization/{each}" for each in finding.kustomizations]
