"""Runs the checks: not at all for prose, and for a repair again, against what last built."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from ci_bot.core.findings import Finding, RuleText
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.validation.validator import Validator
from ci_bot.review.redactor import Redactor


class Checked(NamedTuple):
    change: FleetChange
    findings: list[Finding]
    # Also those that the settings switch off, or that another finding explains.
    everything_found: list[Finding]
    rules: tuple[RuleText, ...] = ()


def load_rules() -> None:
    from ci_bot.rules.api import all_rules

    all_rules()


def run_checks(
    change: FleetChange,
    validator: Validator,
    as_last_built: Callable[[Mapping[str, Collection[str]]], FleetChange],
    unattended: bool,
) -> Checked:
    if _is_only_prose(change):
        return Checked(change, [], [])
    # Loading the rules takes longer than all the rest of such a review.
    from ci_bot.review import baseline, runner, sifting
    from ci_bot.rules.api import all_rules

    def found_in(fleet: FleetChange) -> list[Finding]:
        # Masked at once, so that words which differ only in a Secret's value become one finding.
        redactor = Redactor(fleet)
        found = runner.everything_found(fleet, validator)
        if any(each.head.cluster.snapshot for each in fleet.clusters):
            from ci_bot.review.staleness import with_its_snapshot

            found = (with_its_snapshot(fleet, each) for each in found)
        return [redactor.finding(each) for each in found]

    found = found_in(change)
    if repaired := {each.name: each.repaired for each in change.clusters if each.repaired}:
        change = as_last_built(repaired)
        resumed = {key for each in change.clusters for key in each.resumed}
        found = baseline.inherited(found_in(change), found, resumed)
    findings = sifting.worth_reporting(found, change, unattended)
    rules = (all_rules().get(each) for each in sorted({each.rule for each in findings}))
    return Checked(change, findings, found, tuple(each.text for each in rules if each))


def _is_only_prose(change: FleetChange) -> bool:
    reached = any(each.before or each.after or each.releases for each in change.clusters)
    return not (reached or change.everything) and change.comparison.is_only_prose
