"""What git cannot show. It is said, and never guessed."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.checks.coverage import behind_faults, behind_release, changed_files
from ci_bot.checks.hindrances import REPAIR_FIRST, RUN_IT_AGAIN, UNFINISHED, hindered, hindrance_of
from ci_bot.checks.naming import named
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.flux import markers
from ci_bot.model.findings import Finding, Location, Rule, Severity
from ci_bot.model.report import Action
from ci_bot.model.text import code, listing
from ci_bot.render.builds.references import Reference
from ci_bot.render.faults import NotChecked, first_transient
from ci_bot.render.rendering import Rendering
from ci_bot.trace.locate import locate, locate_reference, locate_spec

SOURCE_NOT_CHECKED = Rule("source-not-checked", Severity.NOTICE, unchecked=True)
REMOTE_NOT_CHECKED = Rule("remote-not-checked", Severity.NOTICE, unchecked=True)
VALUE_NOT_CHECKED = Rule("value-not-checked", Severity.NOTICE, unchecked=True)
BASE_NOT_RENDERED = Rule("base-not-rendered", Severity.NOTICE)

BY_CAUSE = {"source": SOURCE_NOT_CHECKED, "remote": REMOTE_NOT_CHECKED, "value": VALUE_NOT_CHECKED}


def unrendered(change: ClusterChange) -> Iterator[Finding]:
    """Those with a reason that many may share are told for the whole fleet at once."""
    for rendering in change.after.values():
        for fault in rendering.faults:
            if isinstance(fault, NotChecked) and not fault.reason:
                yield not_checked_at(change, rendering, fault)


def not_checked_at(change: ClusterChange, rendering: Rendering, fault: NotChecked) -> Finding:
    kustomization = rendering.kustomization
    if isinstance(fault.at, Reference):
        assert rendering.plan
        at = locate_reference(kustomization, rendering.plan, fault.at)
    else:
        at = locate_spec(kustomization, *fault.at[1:])
    name, fully = code(kustomization.label), "fully " if rendering.partial else ""
    finding = BY_CAUSE[fault.cause].at(
        at,
        f"Kustomization {name} was not {fully}checked. {fault.message}",
        fault.hint,
        subject=f"Kustomization {name} was not checked. {fault.message}",
    )
    unseen = behind_faults(change, rendering)
    finding = replace(finding.about(kustomization.label), unseen=unseen or ())
    if unseen is None and not change.everything:
        return finding
    return hindered(finding, hindrance_of(change.head, fault))


def hidden_by_old_faults(change: ClusterChange) -> Iterator[Finding]:
    """The change edits the very part that fails already. An error of its own is said instead."""
    for rendering in change.after.values():
        is_old = rendering.status == "failed" and rendering.partial
        if is_old and (unseen := behind_faults(change, rendering)) is not None:
            label = rendering.kustomization.label
            message = (
                f"Kustomization {code(label)} fails on the target branch, which hides what this "
                f"change does{f' with {listing(unseen, 3)}' if unseen else ''}."
            )
            at = locate_spec(rendering.kustomization, "path")
            yield replace(_behind_a_fault(at, message), unseen=unseen).about(label)
    for each in change.releases:
        old, new = each.before, each.after
        if old and new and old.status == new.status == "failed" and each.alters_inputs:
            manifest = new.manifest
            message = (
                f"{named(manifest)} fails on the target branch, which hides this change to it."
            )
            finding = _behind_a_fault(locate(manifest, "metadata", "name"), message, manifest.label)
            yield replace(finding, unseen=behind_release(change, new)).about(manifest.owner.label)


def _behind_a_fault(at: Location | None, message: str, label: str | None = None) -> Finding:
    return UNFINISHED.at(at, message, REPAIR_FIRST, subject=f"old fault {label}", object=label)


def outages_on_the_base(change: ClusterChange) -> Iterator[Finding]:
    """Without the base there is no telling what is deleted, or what cannot be changed."""
    for key, rendering in change.before.items():
        now, outage = change.after.get(key), first_transient(rendering.faults)
        if outage and not (now and first_transient(now.faults)):
            owner = (now or rendering).kustomization
            at, what = locate_spec(owner, "path"), f"Kustomization {code(owner.label)}"
            yield _without_a_base(change, at, what, outage).about(owner.label)
    for each in change.releases:
        outage = first_transient(each.before.faults if each.before else ())
        if outage and each.after and not first_transient(each.after.faults):
            manifest = each.after.manifest
            at = locate(manifest, "metadata", "name")
            finding = _without_a_base(change, at, named(manifest), outage)
            yield replace(finding, object=manifest.label).about(manifest.owner.label)


def _without_a_base(
    change: ClusterChange, at: Location | None, what: str, outage: NotChecked
) -> Finding:
    message = f"{what} could not be compared with the target branch. {outage.message}"
    finding = UNFINISHED.at(at, message, RUN_IT_AGAIN, subject=f"base of {what}")
    unseen = tuple({at.file} & changed_files(change)) if at else ()
    return replace(finding, transient=True, unseen=unseen)


def unknown_values(change: ClusterChange) -> Iterator[Finding]:
    """Only where the change brings an unknown value, not wherever it edits beside one."""
    for each in change.with_action(Action.ADDED, Action.CHANGED):
        if each.manifest.made:  # said of the HelmRelease or the ResourceSet already
            continue
        text = each.manifest.document.text
        old = markers.unknown_names(each.before.document.text) if each.before else []
        if names := [name for name in markers.unknown_names(text) if name not in old]:
            owner = each.manifest.owner
            yield VALUE_NOT_CHECKED.at(
                locate_spec(owner, "postBuild") or locate(each.manifest),
                f"What depends on {listing(names)} was not checked: the value is encrypted, or "
                "set outside git.",
                "To check it, supply an example under `variables` in `.ci-bot.yaml`.",
            ).about(owner.label)


def nothing_to_compare_with(change: ClusterChange) -> Iterator[Finding]:
    for key, rendering in change.after.items():
        if not (rendering.ok and rendering.manifests and key in change.before):
            continue
        if not change.was_hidden(key) or first_transient(change.before[key].faults):
            continue
        label, hint = rendering.kustomization.label, ""
        if change.history and change.before[key].status == "failed":
            hint = change.history.why_not_found
        yield BASE_NOT_RENDERED.at(
            locate_spec(rendering.kustomization, "path"),
            f"Kustomization {code(label)} does not render in full on the target branch, so the "
            "objects that it hides there are listed as added, and what it would delete is unknown.",
            hint,
            subject=f"Kustomization {code(label)} does not render on the target branch, so all its "
            "objects are listed as added, and what it would delete is unknown.",
        ).about(label)
