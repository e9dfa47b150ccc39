"""One finding for one cause, at the severity that the repository's settings give it."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import replace

from ci_bot.core.config.settings import RepositorySettings, RuleSetting
from ci_bot.core.findings import Finding, Severity, stake_id
from ci_bot.core.matching import matches, matches_path
from ci_bot.core.text import listing
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.flux.artifact import clean
from ci_bot.review.contrast import with_contrast
from ci_bot.rules.api import all_rules
from ci_bot.rules.build.paths import SOURCE_FAILS
from ci_bot.rules.coverage.hindrances import UNFINISHED
from ci_bot.rules.coverage.kustomizations import SOURCE_NOT_CHECKED
from ci_bot.rules.coverage.outside import CHART_NOT_CHECKED
from ci_bot.rules.files.unread import FILE_NOT_READ
from ci_bot.rules.helm.failures import CHART_NOT_FOUND
from ci_bot.rules.policy.admission import ADMISSION_DENIED
from ci_bot.rules.pruning.data import PRUNES_DATA
from ci_bot.rules.pruning.deletions import DELETED_WHILE_USED, PRUNES_KUSTOMIZATION
from ci_bot.rules.references.revisions import SOURCE_NEVER_RESOLVES
from ci_bot.rules.references.sources import SOURCE_MISSING
from ci_bot.rules.substitution.failures import UNDEFINED_VARIABLE
from ci_bot.rules.substitution.wrong_values import SCRIPT_VARIABLE_BLANKED
from ci_bot.rules.validation.live import LIVE_REFUSED
from ci_bot.rules.validation.schema import API_NOT_SERVED, NAMESPACE_NOT_SPECIFIED, UNKNOWN_FIELD

# Whatever the file says, a mistake in it must be heard.
_FIXED = ("invalid-settings",)
# In one message.
_MOST_OBJECTS = 40
_DELETIONS = (PRUNES_DATA.id, PRUNES_KUSTOMIZATION.id, DELETED_WHILE_USED.id)
_FAILED_FETCHES = (SOURCE_FAILS.id, CHART_NOT_FOUND.id)
# With these an object seems to be another one. Nothing is pruned after they have failed.
_MISTAKEN_IDENTITY = (API_NOT_SERVED.id, NAMESPACE_NOT_SPECIFIED.id)
# These say what a live dry run would, more exactly and perhaps with a fix.
_FORESEEN_REFUSALS = {
    each.id for each in all_rules().values() if each.section == UNKNOWN_FIELD.section
} - {LIVE_REFUSED.id} | {ADMISSION_DENIED.id}


def worth_reporting(
    found: Iterable[Finding], change: FleetChange, unattended: bool
) -> list[Finding]:
    settled = (adjusted(each, change.settings, unattended) for each in found)
    # An old error explains why nothing is applied. An old warning is only noise.
    kept = [
        e for e in settled if e and (e.new or e.severity is Severity.ERROR or change.everything)
    ]
    return sorted(with_contrast(grouped(without_echoes(kept, change)), change), key=_worst_first)


def _worst_first(finding: Finding) -> tuple[object, ...]:
    # A script that loses a variable may run `rm -rf /`.
    is_mild = finding.rule != SCRIPT_VARIABLE_BLANKED.id
    rank = not finding.blocks, not finding.holds, list(Severity).index(finding.severity), is_mild
    return not finding.new, rank, finding.location or ("", 0, ""), finding.message, finding.clusters


def unless_values_are_unknown(change: FleetChange, finding: Finding) -> Finding:
    """What a chart made without some of its values proves nothing about the real thing."""
    if finding.severity is not Severity.ERROR or not finding.object:
        return finding
    clusters = (each for each in change.clusters if each.name in finding.clusters)
    for release in (each.after for cluster in clusters for each in cluster.releases if each.after):
        unsure = any(not each.optional for each in release.values.absent)
        if unsure and any(m.label == finding.object for m in release.manifests.values()):
            message = f"{finding.message} Values that git does not show may set this right."
            return replace(
                finding, severity=Severity.NOTICE, unchecked=True, message=message, fix=None
            )
    return finding


def unless_the_root_is_a_guess(change: FleetChange, finding: Finding) -> Finding:
    """Whatever makes a root outside git may give it a `targetNamespace`."""
    if finding.rule != NAMESPACE_NOT_SPECIFIED.id:
        return finding
    views = (each.head for each in change.clusters if each.name in finding.clusters)
    roots = (next(iter(each.kustomizations)) for each in views if each.cluster.root.is_guess)
    if not any(key in finding.kustomizations for key in roots):
        return finding
    message = f"{finding.message} The root, which git does not show, may set one."
    return replace(finding, message=message).as_hold()


def adjusted(
    finding: Finding, settings: RepositorySettings, unattended: bool = False
) -> Finding | None:
    """For a finding on one cluster. None if it is switched off."""
    severity: str = finding.severity
    if finding.unchecked and settings.unchecked_blocks:
        severity = Severity.ERROR
    hold = None
    for setting in settings.rules:
        if finding.rule not in _FIXED and _selects(setting, finding):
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
    if finding.rule in _DELETIONS:  # they stand at the removed entry, which may be far above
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
    """Drops what only follows from a new error. Each finding must be of one cluster."""
    findings = list(_unless_explained(findings))
    errors: dict[tuple[str, ...], list[Finding]] = {}
    for each in findings:
        if each.blocks and each.object:
            errors.setdefault(each.clusters, []).append(each)
    if not errors:
        return findings
    edited = change.comparison.changed_paths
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


def _unless_explained(findings: list[Finding]) -> Iterator[Finding]:
    errors = (each for each in findings if each.blocks and not each.unchecked)
    failing = {(each.clusters, key) for each in errors for key in each.kustomizations}
    hopeless = {(e.location, e.clusters) for e in findings if e.rule == SOURCE_NEVER_RESOLVES.id}
    unseen: set[str] = set()
    kept = []
    for each in findings:
        is_failing = any((each.clusters, key) in failing for key in each.kustomizations)
        if each.rule == UNFINISHED.id and is_failing and not each.transient:
            continue
        unseen.update(each.unseen if each.rule == UNFINISHED.id else ())
        if each.rule not in _FAILED_FETCHES or (each.location, each.clusters) not in hopeless:
            kept.append(each)
    return (e for e in kept if e.rule != FILE_NOT_READ.id or _file(e) not in unseen)


def _repeats(finding: Finding, error: Finding) -> bool:
    match finding.rule:
        case UNDEFINED_VARIABLE.id:
            same = (finding.object, finding.location) == (error.object, error.location)
            return same and not finding.blocks
        case LIVE_REFUSED.id if error.rule in _FORESEEN_REFUSALS:
            return finding.object == error.object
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
        error.rule == UNKNOWN_FIELD.id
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
