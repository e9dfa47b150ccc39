"""Runs the checks, unless the change can concern none of them."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from ci_bot.checks.applying.validator import Validator
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.model.findings import Finding
from ci_bot.model.report import PROSE


class Checked(NamedTuple):
    change: FleetChange
    findings: list[Finding]
    # Also those that the settings switch off, or that another finding explains.
    everything_found: list[Finding]


def checked(
    change: FleetChange,
    validator: Validator,
    as_last_built: Callable[[Mapping[str, Collection[str]]], FleetChange],
) -> Checked:
    if _is_only_prose(change):
        return Checked(change, [], [])
    # Loading the rules takes longer than all the rest of such a review.
    from ci_bot.checks import baseline, run

    found = run.everything_found(change, validator)
    if repaired := {each.name: each.repaired for each in change.clusters if each.repaired}:
        change = as_last_built(repaired)
        found = baseline.inherited(run.everything_found(change, validator), found)
    return Checked(change, run.worth_reporting(found, change), found)


def _is_only_prose(change: FleetChange) -> bool:
    reached = any(each.before or each.after or each.releases for each in change.clusters)
    paths = change.comparison.changed_paths
    return not (reached or change.everything) and all(path.endswith(PROSE) for path in paths)
