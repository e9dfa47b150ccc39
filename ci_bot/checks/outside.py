"""What lies outside the repository fails, or could not be looked at."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ci_bot.checks.coverage import behind_object, behind_release
from ci_bot.checks.hindrances import hindered, hindrance_of
from ci_bot.checks.naming import named
from ci_bot.checks.unchecked import BY_CAUSE, not_checked_at
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.flux import markers
from ci_bot.model.findings import Finding, Rule, Severity
from ci_bot.model.text import code, count, listing
from ci_bot.render.faults import NotChecked, RemoteFailed, SetNotRendered, first_transient
from ci_bot.render.manifest import Manifest
from ci_bot.render.rendering import Release, Rendering
from ci_bot.render.view import ClusterView
from ci_bot.sources.references import without_user
from ci_bot.trace.locate import locate, locate_reference, spot
from ci_bot.trace.made import chart_location
from ci_bot.trace.secrecy import scrubbed

REMOTE_FAILS = Rule("remote-base-fails", Severity.ERROR)
SET_FAILS = Rule("resource-set-fails", Severity.ERROR)
SET_NOT_CHECKED = Rule("resource-set-not-checked", Severity.NOTICE, unchecked=True)
CHART_NOT_CHECKED = Rule("chart-not-checked", Severity.NOTICE, unchecked=True)
VALUES_NOT_CHECKED = Rule("helm-values-not-checked", Severity.NOTICE, unchecked=True)
BASE_CHART_NOT_RENDERED = Rule("base-chart-not-rendered", Severity.NOTICE)

# More notices with the same reason become one.
_MOST_ALIKE = 2


def failed_remotes(view: ClusterView, rendering: Rendering) -> Iterator[Finding]:
    for fault in rendering.faults:
        if isinstance(fault, RemoteFailed) and rendering.plan:
            at = locate_reference(rendering.kustomization, rendering.plan, fault.reference)
            yield REMOTE_FAILS.at(
                at, fault.message, fault.hint, subject=without_user(fault.reference.written)
            )


def failed_sets(view: ClusterView, rendering: Rendering) -> Iterator[Finding]:
    for fault in rendering.set_faults:
        if fault.failed:
            yield _about_a_set(SET_FAILS, fault, "creates nothing", "Correct the template.")


def unrendered_sets(change: ClusterChange) -> Iterator[Finding]:
    changed = {each.id for each in change.objects}
    inputs_changed = any(each.kind == "ResourceSetInputProvider" for each in changed)
    for rendering in change.after.values():
        for fault in rendering.set_faults:
            matters = change.everything or inputs_changed or fault.resource_set.id in changed
            if matters and not fault.failed:
                finding = _about_a_set(SET_NOT_CHECKED, fault, "was not fully checked", "")
                unseen = behind_object(change, fault.resource_set)
                yield replace(finding, unseen=unseen).about(rendering.kustomization.label)


def _about_a_set(rule: Rule, fault: SetNotRendered, verdict: str, hint: str) -> Finding:
    found = spot(fault.resource_set, *fault.field)
    is_text = found and fault.line and found.node.is_block
    at = found.inner_place()(fault.line) if found and is_text else None
    return rule.at(
        at or locate(fault.resource_set, *fault.field),
        f"{named(fault.resource_set)} {verdict}. {fault.message}",
        hint,
        object=fault.resource_set.label,
    )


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


@dataclass(frozen=True)
class _Gap:
    """Something that was not checked, on one cluster."""

    rule: Rule
    kind: str
    name: str
    change: ClusterChange
    fault: NotChecked
    subject: Release | Rendering


def not_fetched(change: FleetChange) -> Iterator[Finding]:
    """One cause, such as `--offline` or a host that is down, can hold up hundreds of charts."""
    groups: dict[object, list[tuple[_Gap, Finding]]] = {}
    for gap in (gap for cluster in change.clusters for gap in _gaps(cluster)):
        finding = replace(_worded(gap), clusters=(gap.change.name,))
        cause = finding.rule, gap.fault.reason or gap.fault.message, gap.kind
        groups.setdefault(cause, []).append((gap, finding))
    for group in groups.values():
        names, (first, single) = list(dict.fromkeys(gap.name for gap, _ in group)), group[0]
        if len(names) <= _MOST_ALIKE or not first.fault.reason:
            yield from (finding for _, finding in group)
            continue
        named_ones = f"{count(len(names), first.kind)} {_verdict(first.subject, 'were')}"
        yield replace(
            single,
            message=f"{named_ones}: {listing(names, 4)}. {markers.for_people(first.fault.reason)}",
            subject=first.fault.reason,
            object=None,
            kustomizations=(),
            clusters=tuple(dict.fromkeys(gap.change.name for gap, _ in group)),
            unseen=tuple({path for _, finding in group for path in finding.unseen}),
        )


def _gaps(change: ClusterChange) -> Iterator[_Gap]:
    for rendering in change.after.values():
        for fault in rendering.faults:
            if isinstance(fault, NotChecked) and fault.reason:
                rule, name = BY_CAUSE[fault.cause], rendering.kustomization.label
                yield _Gap(rule, "Kustomization", name, change, fault, rendering)
    for each in change.releases:
        release = each.after or each.before
        assert release
        name = release.manifest.label.partition("/")[2]
        for rule, fault in _doubts(each.before, each.after):
            yield _Gap(rule, "HelmRelease", name, change, fault, release)


def _doubts(before: Release | None, after: Release | None) -> Iterator[tuple[Rule, NotChecked]]:
    release = after or before
    assert release
    faults = [each for each in (*release.faults, *release.doubts) if isinstance(each, NotChecked)]
    for fault in faults if release.status != "failed" else ():
        yield (VALUES_NOT_CHECKED if fault.cause == "value" else CHART_NOT_CHECKED), fault
    if not after or not after.ok:
        return
    if absent := [each for each in after.values.absent if not each.optional and not faults]:
        names = listing(f"{each.source.kind} {each.source.qualified_name}" for each in absent)
        why = "is encrypted" if all(each.encrypted for each in absent) else "git does not show"
        yield (
            VALUES_NOT_CHECKED,
            NotChecked(
                "value",
                f"Its chart was rendered without the values in {names}, which {why}.",
                at=("spec", "valuesFrom", absent[0].position),
                reason="Their charts were rendered without values that git does not show.",
            ),
        )
    if before and not before.ok and after.manifests and not first_transient(before.faults):
        said = (
            "on the target branch, so all objects are listed as added, and deletions are unknown."
        )
        fault = NotChecked("source", f"It does not render {said}", reason=f"None renders {said}")
        yield BASE_CHART_NOT_RENDERED, fault


def _worded(gap: _Gap) -> Finding:
    fault, subject = gap.fault, gap.subject
    if isinstance(subject, Rendering):
        return _fit(not_checked_at(gap.change, subject, fault), subject.kustomization.manifest)
    manifest = subject.manifest
    in_spec = isinstance(fault.at, tuple) and fault.at != ("spec", "sourceRef")
    at = locate(manifest, *map(_step, fault.at)) if in_spec else chart_location(subject, spot)
    message = f"HelmRelease {code(gap.name)} {_verdict(subject, 'was')}. {fault.message}"
    finding = gap.rule.at(at, message, fault.hint, object=manifest.label)
    if finding.unchecked:
        finding = replace(finding, unseen=behind_release(gap.change, subject))
    finding = hindered(finding.about(manifest.owner.label), hindrance_of(gap.change.head, fault))
    return _fit(finding, manifest)


def _verdict(subject: Release | Rendering, verb: str) -> str:
    is_partial = subject.is_shown if isinstance(subject, Rendering) else subject.ok
    return f"{verb} not fully checked" if is_partial else f"{verb} not checked"


def _step(step: object) -> str | int:
    return step if isinstance(step, int) else str(step)


def _fit(finding: Finding, manifest: Manifest | None) -> Finding:
    secrets = manifest.secrets if manifest else ()
    message, hint, subject = (
        scrubbed(text, secrets) for text in (finding.message, finding.hint, finding.subject)
    )
    return replace(finding, message=message, hint=hint, subject=subject)
