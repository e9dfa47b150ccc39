"""What git cannot show. It is said, and never guessed."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core import markers
from ci_bot.core.findings import Location
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.flux.kustomize.reads import Reference
from ci_bot.rules import echoes
from ci_bot.rules.api import (
    Change,
    Draft,
    Manifest,
    PlannedBuild,
    Rendering,
    check,
    faults,
    locate,
    named,
    not_checked,
    notice,
)
from ci_bot.rules.coverage.hindrances import REPAIR_FIRST, RUN_IT_AGAIN, UNFINISHED
from ci_bot.rules.coverage.unseen import is_worth_a_retry, weighed

SOURCE_NOT_CHECKED = not_checked(
    "source-not-checked",
    summary="A Kustomization's source could not be had",
    example="it is a Bucket, or is not defined in git",
    remedy="set what the hint names",
    follows_from=echoes.lacks_its_source,
)
REMOTE_NOT_CHECKED = not_checked(
    "remote-not-checked",
    summary="A remote base could not be had",
    example="a remote base under `--offline`",
    remedy="run with the network",
)
VALUE_NOT_CHECKED = not_checked(
    "value-not-checked",
    summary="Something depends on a variable that git does not show",
    example="the variable is encrypted, or set outside git",
    remedy="supply an example under `variables`",
)
BASE_NOT_RENDERED = notice(
    "base-not-rendered",
    summary="There is no earlier output of a Kustomization to compare with",
    example="the change repairs one that has not built for long",
    remedy="fetch more history, or read the added objects as all that it holds",
)

BY_CAUSE = {"source": SOURCE_NOT_CHECKED, "remote": REMOTE_NOT_CHECKED, "value": VALUE_NOT_CHECKED}


@check.cluster
def unrendered(change: Change) -> Iterator[Draft]:
    """Those with a reason that many may share are told for the whole fleet at once."""
    for rendering in change.after.values():
        for fault in rendering.faults:
            if isinstance(fault, faults.NotChecked) and not fault.reason:
                yield not_checked_at(change, rendering, fault)


def not_checked_at(change: Change, rendering: Rendering, fault: faults.NotChecked) -> Draft:
    kustomization = rendering.kustomization
    if isinstance(fault.at, Reference):
        assert rendering.plan
        at = PlannedBuild(kustomization, rendering.plan).reference_at(fault.at)
    else:
        at = locate(kustomization, *fault.at[1:])
    name, fully = code(kustomization.label), "fully " if rendering.partial else ""
    draft = BY_CAUSE[fault.cause].at(
        at,
        f"Kustomization {name} was not {fully}checked. {fault.message}",
        fault.hint,
        key=f"Kustomization {name} was not checked. {fault.message}",  # as released
    )
    unseen = change.behind_faults(rendering)
    draft = replace(draft.about(kustomization), unseen=unseen or ())
    if unseen is None and not change.everything:
        return draft
    return weighed(change, draft, fault, change.head.on_base(kustomization), rendering)


@check.cluster
def hidden_by_old_faults(change: Change) -> Iterator[Draft]:
    """The change edits the very part that fails already. An error of its own is said instead."""
    for rendering in change.after.values():
        is_old = rendering.status == "failed" and rendering.partial
        if is_old and (unseen := change.behind_faults(rendering)) is not None:
            owner = rendering.kustomization
            message = (
                f"Kustomization {code(owner.label)} fails on the target branch, which hides what "
                f"this change does{f' with {listing(unseen, 3)}' if unseen else ''}."
            )
            at = locate(rendering.kustomization, "path")
            yield replace(_behind_a_fault(at, message), unseen=unseen).about(owner)
    for each in change.releases:
        old, new = each.before, each.after
        is_applied = each.alters_inputs and not each.chart_is_stale
        if old and new and old.status == new.status == "failed" and is_applied:
            manifest = new.manifest
            message = (
                f"{named(manifest)} fails on the target branch, which hides this change to it."
            )
            draft = _behind_a_fault(locate(manifest, "metadata", "name"), message, manifest)
            yield replace(draft, unseen=change.behind_release(new)).about(manifest.owner)


def _behind_a_fault(at: Location | None, message: str, manifest: Manifest | None = None) -> Draft:
    return UNFINISHED.at(
        at, message, REPAIR_FIRST, key=f"old fault {manifest and manifest.label}", object=manifest
    )


@check.cluster
def outages_on_the_base(change: Change) -> Iterator[Draft]:
    """Without the base there is no telling what is deleted, or what cannot be changed."""
    for key, rendering in change.before.items():
        now, outage = change.after.get(key), faults.first_transient(rendering.faults)
        if outage and now and is_worth_a_retry(change, rendering, now):
            owner = now.kustomization
            at, what = locate(owner, "path"), f"Kustomization {code(owner.label)}"
            yield _without_a_base(change, at, what, outage).about(owner)
    for each in change.releases:
        outage = faults.first_transient(each.before.faults if each.before else ())
        if (
            outage
            and each.before
            and each.after
            and is_worth_a_retry(change, each.before, each.after)
        ):
            manifest = each.after.manifest
            at = locate(manifest, "metadata", "name")
            draft = _without_a_base(change, at, named(manifest), outage)
            yield replace(draft, object=manifest).about(manifest.owner)


def _without_a_base(
    change: Change, at: Location | None, what: str, outage: faults.NotChecked
) -> Draft:
    message = f"{what} could not be compared with the target branch. {outage.message}"
    draft = UNFINISHED.at(at, message, RUN_IT_AGAIN, key=f"base of {what}")
    unseen = tuple({at.file} & change.changed_files) if at else ()
    return replace(draft, transient=True, unseen=unseen)


@check.cluster
def unknown_values(change: Change) -> Iterator[Draft]:
    """Only where the change brings an unknown value, not wherever it edits beside one."""
    for each in change.with_action(Action.ADDED, Action.CHANGED):
        if each.manifest.made:  # said of the HelmRelease or the ResourceSet already
            continue
        text = each.manifest.document.text
        old = markers.unknown_names(each.before.document.text) if each.before else []
        if names := [name for name in markers.unknown_names(text) if name not in old]:
            owner = each.manifest.owner
            yield VALUE_NOT_CHECKED.at(
                locate(owner, "postBuild") or locate(each.manifest),
                f"What depends on {listing(names)} was not checked: the value is encrypted, or "
                "set outside git.",
                "To check it, supply an example under `variables` in `.ci-bot.yaml`.",
            ).about(owner)


@check.cluster
def nothing_to_compare_with(change: Change) -> Iterator[Draft]:
    for key, rendering in change.after.items():
        if not (rendering.ok and rendering.manifests and key in change.before):
            continue
        old = change.before[key]
        if not change.was_hidden(key) or is_worth_a_retry(change, old, rendering):
            continue
        label, hint = rendering.kustomization.label, ""
        if change.history and change.before[key].status == "failed":
            hint = change.history.why_not_found
        yield BASE_NOT_RENDERED.at(
            locate(rendering.kustomization, "path"),
            f"Kustomization {code(label)} does not render in full on the target branch, so the "
            "objects that it hides there are listed as added, and what it would delete is unknown.",
            hint,
            # The released wording, which stored ids were made from.
            key=f"Kustomization {code(label)} does not render on the target branch, so all its "
            "objects are listed as added, and what it would delete is unknown.",
        ).about(rendering.kustomization)
