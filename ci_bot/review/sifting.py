"""One finding for one cause, at the severity that the repository's settings give it."""

from collections.abc import Iterable
from dataclasses import replace

from ci_bot.core.config.settings import RepositorySettings, RuleSetting
from ci_bot.core.findings import Finding, Severity, stake_id
from ci_bot.core.matching import matches, matches_path
from ci_bot.core.text import listing
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.flux.artifact import clean
from ci_bot.review.causes import by_cause
from ci_bot.review.contrast import with_contrast
from ci_bot.rules.api import Trait, has_trait, rule_of

# In one message.
_MOST_OBJECTS = 40


def worth_reporting(
    found: Iterable[Finding], change: FleetChange, unattended: bool
) -> list[Finding]:
    settled = (adjusted(each, change.settings, unattended) for each in found)
    # An old error explains why nothing is applied. An old warning is only noise.
    kept = [
        e for e in settled if e and (e.new or e.severity is Severity.ERROR or change.everything)
    ]
    distinct = sorted(grouped(without_echoes(kept, change)), key=_worst_first)
    return list(with_contrast(by_cause(distinct, change.comparison), change))


def _worst_first(finding: Finding) -> tuple[object, ...]:
    is_mild = not has_trait(finding, Trait.URGENT)
    rank = not finding.blocks, not finding.holds, list(Severity).index(finding.severity), is_mild
    return not finding.new, rank, finding.location or ("", 0, ""), finding.message, finding.clusters


def adjusted(
    finding: Finding, settings: RepositorySettings, unattended: bool = False
) -> Finding | None:
    """For a finding on one cluster. None if it is switched off."""
    severity: str = finding.severity
    if finding.unchecked and settings.unchecked_blocks:
        severity = Severity.ERROR
    hold = None
    for setting in settings.rules:
        if not has_trait(finding, Trait.FIXED) and _selects(setting, finding):
            severity = setting.severity or severity
            hold = hold if setting.hold is None else setting.hold
    if severity == "off":
        return None
    if hold is None:
        # A rule that the repository has lowered to a notice is of no concern to it.
        is_lowered = severity == Severity.NOTICE != finding.severity
        is_unread = unattended and severity == Severity.WARNING
        hold = is_unread or (bool(finding.stakes) and not is_lowered)
    stakes: tuple[str, ...] = ()
    if hold and finding.new and severity != Severity.ERROR:
        stakes = finding.stakes or (stake_id(finding.key, *finding.clusters),)
    return replace(finding, severity=Severity(severity), stakes=stakes)


def _selects(setting: RuleSetting, finding: Finding) -> bool:
    places = [finding.location] if finding.location else []
    if has_trait(finding, Trait.DELETION):
        places += [each for each in finding.related if each.side == "base"]
    patterns = (f"{clean(path)}/**".lstrip("/") for path in setting.paths)
    in_paths = (matches_path(pattern, each.file) for pattern in patterns for each in places)
    on_clusters = (matches(each, name) for each in setting.clusters for name in finding.clusters)
    for_objects = (matches(each, finding.object or "") for each in setting.objects)
    return (
        matches(setting.rule, finding.rule)
        and (not setting.paths or any(in_paths))
        and (not setting.clusters or any(on_clusters))
        and (not setting.objects or any(for_objects))
    )


def without_echoes(findings: list[Finding], change: FleetChange) -> list[Finding]:
    """Drops what only follows from another finding. Each must be of one cluster, or of none."""
    alongside: dict[tuple[str, ...], list[Finding]] = {}
    for each in findings:
        alongside.setdefault(each.clusters, []).append(each)
    refused = [e for e in findings if e.blocks and has_trait(e, Trait.VOIDS_SPEC)]

    def is_echo(finding: Finding) -> bool:
        follows_from = rule_of(finding).follows_from
        causes = alongside[finding.clusters] if finding.clusters else findings
        if follows_from and any(follows_from(finding, e) for e in causes if e is not finding):
            return True
        return any(_of_a_refused_spec(finding, each, change) for each in refused)

    return [each for each in findings if not (each.new and is_echo(each))]


def _of_a_refused_spec(finding: Finding, error: Finding, change: FleetChange) -> bool:
    """A Kustomization with a misspelt field never runs without that field: it stays as it was."""
    if finding.clusters != error.clusters or not error.is_about_owner_of(finding):
        return False
    edited = change.comparison.changed_paths
    bases = (each.base for each in change.clusters if each.name in finding.clusters)
    return (
        all(base and finding.kustomizations[0] in base.kustomizations for base in bases)
        and finding.object != error.object
        and finding.file not in ("", *edited)
        and all(each.file not in edited or each.file == error.file for each in finding.related)
    )


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    alike: dict[object, list[Finding]] = {}
    for each in findings:
        remedy = each.hint if each.detail else ""
        alike.setdefault((*_kind_and_place(each), each.message, remedy), []).append(each)
    # One line can fail in other words on each cluster, which has its own value for a variable.
    variants: dict[object, list[list[Finding]]] = {}
    for each in map(_of_one_cause, alike.values()):
        cause = (each.object or each.subject) if each.location else each.message
        groups = variants.setdefault((*_kind_and_place(each), cause), [])
        elsewhere = (
            group for group in groups if all(_is_elsewhere(each, other) for other in group)
        )
        if group := next(elsewhere, None):
            group.append(each)
        else:
            groups.append([each])
    return [
        replace(_one(group), variants=tuple(group)) if group[1:] else _one(group)
        for groups in variants.values()
        for group in groups
    ]


def _of_one_cause(group: list[Finding]) -> Finding:
    """Names the objects, where one line does the same to several."""
    one = _one(group)
    objects: dict[str, dict[str, None]] = {}
    for each in group:
        if each.object:
            objects.setdefault(each.detail, {})[each.object] = None
    if one.object or not any(objects):
        return replace(one, message=f"{one.message} {one.detail}".strip(), detail="")
    sentences = [
        f"{detail.removesuffix('.') or 'It is so'} in {_named(list(labels))}."
        for detail, labels in list(objects.items())[:_MOST_OBJECTS]
    ]
    if left_out := sum(map(len, list(objects.values())[_MOST_OBJECTS:])):
        sentences.append(f"It is alike in {left_out} more.")
    return replace(one, message=" ".join([one.message, *sentences]), detail="")


def _named(labels: list[str]) -> str:
    kinds = {label.partition("/")[0] for label in labels}
    if len(labels) > 1 and len(kinds) == 1:
        names = listing((label.partition("/")[2] for label in labels), _MOST_OBJECTS)
        return f"{len(labels)} {listing(kinds)} objects: {names}"
    return listing((label.replace("/", " ", 1) for label in labels), _MOST_OBJECTS)


def _kind_and_place(finding: Finding) -> tuple[object, ...]:
    return finding.rule, finding.severity, finding.new, finding.holds, finding.location


def _is_elsewhere(one: Finding, other: Finding) -> bool:
    return bool(one.clusters) and set(one.clusters).isdisjoint(other.clusters)


def _one(group: list[Finding]) -> Finding:
    first = group[0]
    clusters = tuple(sorted({name for each in group for name in each.clusters}))
    related = {at: role for each in group for at, role in each.related_roles.items()}
    varies = clusters != first.clusters and any(each.message != first.message for each in group)
    caveat = f" That is on {listing(first.clusters)}; the other clusters differ in detail."
    return replace(
        first,
        message=first.message + (caveat if varies else ""),
        clusters=clusters,
        kustomizations=tuple(dict.fromkeys(key for each in group for key in each.kustomizations)),
        destinations=tuple(sorted({name for each in group for name in each.destinations})),
        object=first.object if all(each.object == first.object for each in group) else None,
        stakes=tuple(sorted({stake for each in group for stake in each.stakes})),
        unseen=tuple(sorted({path for each in group for path in each.unseen})),
        related=tuple(related),
        roles=tuple(related.values()),
    )
