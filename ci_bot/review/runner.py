"""Runs every check, and makes findings of their drafts."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ci_bot.core import markers
from ci_bot.core.findings import Finding, Severity, stake_id
from ci_bot.core.objects import value_at
from ci_bot.core.text import printable
from ci_bot.engine.discovery.clusters import side_by_side
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.objects.rendering import Release, Rendering
from ci_bot.engine.objects.secret_values import scrubbed
from ci_bot.engine.trace.edited import edited_child
from ci_bot.engine.trace.locate import locate
from ci_bot.engine.validation.validator import Validator
from ci_bot.review.baseline import Baseline
from ci_bot.rules.api import Change, Draft, FleetChange, ObjectCheck, all_rules, check


def everything_found(fleet: FleetChange, validator: Validator) -> Iterator[Finding]:
    """Each on one cluster, and before the repository's settings have their say."""
    all_rules()  # before the threads start
    found = [each for some in side_by_side(_on_cluster, fleet.clusters) for each in some]
    found += map(finding_of, check.fleet.run(fleet))
    found += map(finding_of, check.live.run(fleet, validator))
    # Clusters of one version in a row, since a server acts as one at a time.
    for change in sorted(fleet.clusters, key=lambda c: c.head.cluster.kubernetes):
        found += _findings(change.head, check.with_server.run(change, validator))
        found += _findings(change.head, check.last.run(change))
    baselines = {each.name: Baseline(each) for each in fleet.clusters}
    for finding in found:
        for name in finding.clusters:
            stakes = tuple(stake_id(finding.rule, name, each) for each in finding.stakes)
            single = replace(finding, clusters=(name,), stakes=stakes)
            if baseline := baselines.get(name):
                single = baseline.if_suspended(
                    baseline.of_a_chart(baseline.unless_uncovered(single))
                )
            yield single
        if not finding.clusters:
            yield replace(finding, stakes=tuple(map(stake_id, finding.stakes)))


def failures_of(view: Inventory, subject: Rendering | Release) -> list[Finding]:
    """Why a Kustomization or a chart gives no output."""
    if isinstance(subject, Release):
        return _findings(view, check.release.run(view, subject))
    return _findings(
        view, (e.about(subject.kustomization) for e in check.failure.run(view, subject))
    )


def finding_of(draft: Draft) -> Finding:
    is_a_guess = draft.owners and all(each.is_inferred for each in draft.owners)
    if is_a_guess and draft.rule.severity is not Severity.NOTICE and not draft.transient:
        draft = draft.as_warning()
    rule, location, label = draft.rule, draft.location, draft.object.label if draft.object else None
    others = ((locate(place), role) for place, role in draft.related)
    related = {at: role for at, role in others if at and at != location}
    # An id must not let anyone try out guesses at a Secret's value.
    secrets = {*(draft.object.secrets if draft.object else ())}
    secrets.update(text for each in draft.owners for text in each.secrets_in_build)
    subject = draft.key or draft.message
    subject = scrubbed(subject, secrets) if secrets else subject
    quoted = sorted(set(re.findall("`[^`]*`", markers.for_people(subject))))
    destinations = (
        [draft.object.id.destination]
        if draft.object
        else [each.destination for each in draft.owners]
    )
    finding = Finding(
        rule.id,
        rule.severity,
        printable(draft.message),
        printable(draft.hint),
        location,
        related=tuple(related),
        roles=tuple(related.values()),
        clusters=draft.clusters,
        kustomizations=tuple(dict.fromkeys(each.label for each in draft.owners)),
        destinations=tuple(filter(None, dict.fromkeys(destinations))),
        object=label,
        new=draft.new,
        unchecked=rule.unchecked,
        unseen=draft.unseen,
        transient=draft.transient,
        subject=subject,
        facts="" if draft.key else f"{label} {quoted}",
        detail=printable(draft.detail),
        fix=draft.fix,
        fix_keeps_strings=draft.fix_keeps_strings,
    )
    stakes = tuple(scrubbed(each, secrets) for each in draft.stakes) or (finding.key,)
    return replace(finding, stakes=stakes) if rule.holds else finding


def _on_cluster(change: Change) -> list[Finding]:
    found: list[Finding] = []
    baseline = Baseline(change)
    for rendering in change.after.values():
        after = _of_kustomization(change.head, rendering)
        if change.base and not rendering.ok:
            after = [_at_the_edit(each, change.base, change.head) for each in after]
        found += baseline.of_kustomization(rendering, after, _of_kustomization)
    for each in change.releases:
        if each.after:
            found += baseline.of_release(each, check.release.run, _findings)
    for one in sorted(check.objects, key=lambda each: each.run.__module__):
        for manifest in _subjects(change, one):
            found += baseline.of_object(manifest, one.run, _findings)
    found += baseline.of_state(lambda view: _findings(view, check.state.run(view)))
    return found + _findings(change.head, check.cluster.run(change))


def _subjects(change: Change, one: ObjectCheck) -> list[Manifest]:
    head, base = change.head, change.base
    found = [manifest for manifest, _ in change.applied]
    # Flux's own flags bear on objects that the change does not touch.
    if not head.cluster.context.shortcuts or (base and base.cluster.flux != head.cluster.flux):
        found += (each for each in change.reached if each.is_applied)
    for each in change.objects if one.reads else ():
        old, new = (side and value_at(side.data, *one.reads) for side in (each.before, each.after))
        if old != new:
            found += (link.manifest for link in head.referring_to(each.id))
    return [e for e in dict.fromkeys(found) if not one.kinds or e.id.kind in one.kinds]


def _of_kustomization(view: Inventory, rendering: Rendering) -> list[Finding]:
    drafts = (
        each.about(rendering.kustomization) for each in check.kustomization.run(view, rendering)
    )
    return failures_of(view, rendering) + _findings(view, drafts)


def _findings(view: Inventory, drafts: Iterable[Draft]) -> list[Finding]:
    found = (finding_of(each.on(view.name)) for each in drafts)
    return [replace(each, subject=_digest(each.subject)) for each in found]


def _digest(subject: str) -> str:
    """The ids of one cluster's findings were released with this step in them."""
    return hashlib.sha256(ascii(markers.for_people(subject)).encode()).hexdigest()


def _at_the_edit(finding: Finding, base: Inventory, head: Inventory) -> Finding:
    at = finding.location
    return replace(finding, location=at and edited_child(at, base.tree, head.tree))
