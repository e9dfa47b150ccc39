"""What lies outside the repository fails, or could not be looked at."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core import markers
from ci_bot.core.structs import struct
from ci_bot.core.text import code, count, listing
from ci_bot.flux.sources import without_user
from ci_bot.rules import echoes
from ci_bot.rules.api import (
    Change,
    Draft,
    FleetChange,
    Inventory,
    PlannedBuild,
    Release,
    ReleaseChange,
    Rendering,
    Rule,
    check,
    error,
    faults,
    locate,
    named,
    not_checked,
    notice,
    spaced,
    spot,
)
from ci_bot.rules.build.paths import SOURCE_FAILS
from ci_bot.rules.coverage.kustomizations import BY_CAUSE, not_checked_at
from ci_bot.rules.coverage.unseen import is_worth_a_retry, weighed

REMOTE_FAILS = error(
    "remote-base-fails",
    summary="kustomize-controller cannot fetch a remote base",
    example="a new remote base is private",
    remedy="use a GitRepository with a `secretRef`",
)
SET_FAILS = error(
    "resource-set-fails",
    summary="A ResourceSet's template fails",
    example="a template uses an input that one entry lacks",
    remedy="add the input, or use `get` and `default`",
)
SET_NOT_CHECKED = not_checked(
    "resource-set-not-checked",
    summary="A ResourceSet has inputs that git does not show",
    example="inputs come from pull requests",
    remedy="try the template with static inputs",
)
CHART_NOT_CHECKED = not_checked(
    "chart-not-checked",
    summary="A chart could not be had",
    example="the registry asks for credentials",
    remedy="set what the hint names",
    follows_from=echoes.lacks_its_source,
)
VALUES_NOT_CHECKED = not_checked(
    "helm-values-not-checked",
    summary="A chart was rendered without some of its values",
    example="`valuesFrom` names a Secret that is encrypted, or made in the cluster",
    remedy="supply what is not secret under `variables`",
    follows_from=echoes.of_a_failed_chart,
)
BASE_CHART_NOT_RENDERED = notice(
    "base-chart-not-rendered",
    summary="There is no earlier output of a chart to compare with",
    example="the old version is gone from its repository",
    remedy="read the added objects as the whole release",
)

# More notices with the same reason become one.
_MOST_ALIKE = 2


@check.failure
def failed_remotes(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    for fault in rendering.faults:
        if isinstance(fault, faults.RemoteFailed) and rendering.plan:
            at = PlannedBuild(rendering.kustomization, rendering.plan).reference_at(fault.reference)
            yield REMOTE_FAILS.at(
                at, fault.message, fault.hint, key=without_user(fault.reference.written)
            )


@check.failure
def failed_sets(view: Inventory, rendering: Rendering) -> Iterator[Draft]:
    for fault in rendering.set_faults:
        if fault.failed:
            yield _about_a_set(SET_FAILS, fault, "creates nothing", "Correct the template.")


@check.cluster
def unrendered_sets(change: Change) -> Iterator[Draft]:
    changed = {each.id for each in change.objects}
    inputs_changed = any(each.kind == "ResourceSetInputProvider" for each in changed)
    for rendering in change.after.values():
        for fault in rendering.set_faults:
            matters = change.everything or inputs_changed or fault.resource_set.id in changed
            if matters and not fault.failed:
                draft = _about_a_set(SET_NOT_CHECKED, fault, "was not fully checked", "")
                unseen = change.behind_object(fault.resource_set)
                yield replace(draft, unseen=unseen).about(rendering.kustomization)


def _about_a_set(rule: Rule, fault: faults.SetNotRendered, verdict: str, hint: str) -> Draft:
    found = spot(fault.resource_set, *fault.field)
    is_text = found and fault.line and found.node.is_block
    at = found.inner_place()(fault.line) if found and is_text else None
    return rule.at(
        at or locate(fault.resource_set, *fault.field),
        f"{named(fault.resource_set)} {verdict}. {fault.message}",
        hint,
        object=fault.resource_set,
    )


@struct
class _Gap:
    """Something that was not checked, on one cluster."""

    rule: Rule
    kind: str
    name: str
    change: Change
    fault: faults.NotChecked
    subject: Release | Rendering
    sides: ReleaseChange | None = None


@check.last
def stand_ins(change: Change) -> Iterator[Draft]:
    reached = {each.after.manifest.id for each in change.releases if each.after}
    used = change.head.charts.stood_in if change.head.has_releases else []
    if some := [e for e in used if e.loaded and e.manifest.id not in reached]:
        names = listing((f"{e.chart.name} {e.loaded.version}" for e in some if e.loaded), 4)
        yield CHART_NOT_CHECKED.at(
            None,
            f"A repository does not answer, so what the cluster has of {names} is taken from the "
            "version that was last fetched.",
            key="last fetched",
        )


@check.fleet
def not_fetched(change: FleetChange) -> Iterator[Draft]:
    """One cause, such as `--offline` or a host that is down, can hold up hundreds of charts."""
    groups: dict[object, list[tuple[_Gap, Draft]]] = {}
    for gap in (gap for cluster in change.clusters for gap in _gaps(cluster)):
        draft = _worded(gap).on(gap.change.name)
        cause = draft.rule, gap.fault.reason or gap.fault.message, gap.kind
        groups.setdefault(cause, []).append((gap, draft))
    for group in groups.values():
        names, (first, single) = list(dict.fromkeys(gap.name for gap, _ in group)), group[0]
        if len(names) <= _MOST_ALIKE or not first.fault.reason or single.rule is SOURCE_FAILS:
            yield from (draft for _, draft in group)
            continue
        named_ones = f"{count(len(names), first.kind)} {_verdict(first.subject, 'were')}"
        yield replace(
            single,
            message=f"{named_ones}: {listing(names, 4)}. {markers.for_people(first.fault.reason)}",
            key=first.fault.reason,
            object=None,
            owners=(),
            clusters=tuple(dict.fromkeys(gap.change.name for gap, _ in group)),
            unseen=tuple({path for _, draft in group for path in draft.unseen}),
            stakes=tuple(stake for _, draft in group for stake in draft.stakes),
        )


def _gaps(change: Change) -> Iterator[_Gap]:
    for rendering in change.after.values():
        for fault in rendering.faults:
            if isinstance(fault, faults.NotChecked) and fault.reason:
                rule, name = BY_CAUSE[fault.cause], rendering.kustomization.label
                yield _Gap(rule, "Kustomization", name, change, fault, rendering)
    for each in change.releases:
        release = each.after or each.before
        assert release
        name = release.manifest.label.partition("/")[2]
        for rule, fault in _doubts(change, each.before, each.after):
            yield _Gap(rule, "HelmRelease", name, change, fault, release, each)


def _doubts(
    change: Change, before: Release | None, after: Release | None
) -> Iterator[tuple[Rule, faults.NotChecked]]:
    release = after or before
    assert release
    doubts = [
        each for each in (*release.faults, *release.doubts) if isinstance(each, faults.NotChecked)
    ]
    if release.status == "failed":
        return
    for fault in doubts:
        yield (VALUES_NOT_CHECKED if fault.cause == "value" else CHART_NOT_CHECKED), fault
    if not after or not after.ok:
        return
    if absent := [each for each in after.values.absent if not each.optional and not doubts]:
        names = listing(spaced(each.source) for each in absent)
        why = "is encrypted" if all(each.encrypted for each in absent) else "git does not show"
        yield (
            VALUES_NOT_CHECKED,
            faults.NotChecked(
                "value",
                f"Its chart was rendered without the values in {names}, which {why}.",
                at=("spec", "valuesFrom", absent[0].position),
                reason="Their charts were rendered without values that git does not show.",
            ),
        )
    if before and not before.ok and after.manifests and not is_worth_a_retry(change, before, after):
        said = (
            "on the target branch, so all objects are listed as added, and deletions are unknown."
        )
        fault = faults.NotChecked(
            "source", f"It does not render {said}", reason=f"None renders {said}"
        )
        yield BASE_CHART_NOT_RENDERED, fault


def _worded(gap: _Gap) -> Draft:
    fault, subject = gap.fault, gap.subject
    if isinstance(subject, Rendering):
        return not_checked_at(gap.change, subject, fault)
    manifest = subject.manifest
    in_spec = isinstance(fault.at, tuple) and fault.at != ("spec", "sourceRef")
    at = locate(manifest, *map(_step, fault.at)) if in_spec else locate(subject)
    message = f"HelmRelease {code(gap.name)} {_verdict(subject, 'was')}. {fault.message}"
    draft = gap.rule.at(at, message, fault.hint, object=manifest)
    if draft.rule.unchecked:
        draft = replace(draft, unseen=gap.change.behind_release(subject))
    assert gap.sides
    return weighed(gap.change, draft, fault, gap.sides.before, gap.sides.after)


def _verdict(subject: Release | Rendering, verb: str) -> str:
    is_partial = subject.is_shown if isinstance(subject, Rendering) else subject.ok
    return f"{verb} not fully checked" if is_partial else f"{verb} not checked"


def _step(step: object) -> str | int:
    return step if isinstance(step, int) else str(step)
