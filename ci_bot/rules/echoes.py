"""How one finding can follow from another, its cause. A rule names one as `follows_from`."""

import posixpath
import re

from ci_bot.core.findings import Finding
from ci_bot.rules.api import Trait, rule_of


def warns_at_an_error(finding: Finding, cause: Finding) -> bool:
    is_same_place = (finding.object, finding.location) == (cause.object, cause.location)
    return is_same_place and _is_an_error(cause) and not finding.blocks


def was_foreseen(finding: Finding, cause: Finding) -> bool:
    """The rules of validation say what a live dry run would, more exactly and with a fix."""
    is_of_validation = rule_of(cause).section == rule_of(finding).section
    is_alike = (is_of_validation or cause.rule == "admission-denied") and cause.rule != finding.rule
    return is_alike and _is_an_error(cause) and finding.object == cause.object


def lacks_its_source(finding: Finding, cause: Finding) -> bool:
    is_its_own = finding.object == cause.object or cause.is_about_owner_of(finding)
    return cause.rule == "source-missing" and _is_an_error(cause) and is_its_own


def of_a_failed_chart(finding: Finding, cause: Finding) -> bool:
    is_of_helm = Trait.OF_CHART in rule_of(cause).traits and _is_an_error(cause)
    return is_of_helm and finding.object == cause.object


def is_not_pruned(finding: Finding, cause: Finding) -> bool:
    """Its deletion is an error already, or a fault makes it only seem to be another object."""
    if cause.rule == "helm-reinstalls" and cause.holds and not finding.blocks:
        return finding.object == cause.object
    if finding.blocks or not _is_an_error(cause):
        return False
    if cause.rule in ("api-not-served", "namespace-not-specified"):
        names = {(each.object or "").rpartition("/")[2] for each in (finding, cause)}
        return finding.file == cause.file and len(names) == 1
    return cause.rule == "deleted-while-used" and finding.object == cause.object


def of_a_failing_kustomization(finding: Finding, cause: Finding) -> bool:
    is_shared = not set(cause.kustomizations).isdisjoint(finding.kustomizations)
    return is_shared and cause.blocks and not cause.unchecked and not finding.transient


def of_an_unseen_file(finding: Finding, cause: Finding) -> bool:
    """Or it lies beside a copied Kustomization whose `path` still leads to the original."""
    folder = posixpath.dirname(cause.file).removesuffix("/flux-system")
    is_of_a_path = "the `path` of" in cause.message + cause.hint
    is_bypassed = is_of_a_path and finding.file.startswith(f"{folder}/")
    return is_bypassed or (cause.rule == "could-not-check" and finding.file in cause.unseen)


def of_a_shared_release(finding: Finding, cause: Finding) -> bool:
    names = re.findall("`HelmRelease [^`]*`", cause.message)
    return cause.rule == "helm-release-shared" and all(e in finding.message for e in names)


def of_a_hopeless_source(finding: Finding, cause: Finding) -> bool:
    return cause.rule == "source-never-resolves" and finding.location == cause.location


def _is_an_error(finding: Finding) -> bool:
    return finding.blocks and bool(finding.object)
