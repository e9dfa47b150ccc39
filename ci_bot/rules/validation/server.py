"""Puts what the API server said into words, and what `force` makes of it."""

import re
from dataclasses import replace

from ci_bot.core import markers
from ci_bot.core.findings import Severity
from ci_bot.core.objects import map_at, value_at
from ci_bot.core.text import listing
from ci_bot.flux.helm.release import upgrades_on_server
from ci_bot.rules.api import Blame, Cause, Subject, When, named
from ci_bot.rules.pruning.data import loss
from ci_bot.rules.validation.schema import (
    FORCED_RECREATION,
    FORCED_RECREATION_LOSES_DATA,
    IMMUTABLE_FIELD,
    MISSING_FIELD,
    REJECTED_BY_APISERVER,
    Words,
)

_HINTS = {
    "NotFound": "Define what it refers to, or correct the name.",
    "does not match template": "Give the pod template every label that the selector asks for.",
    "limit of": "Lower the request, or raise the limit.",
    "a valid label": "Use letters, digits, `-`, `_` and `.`, or make it an annotation.",
    "expected exactly 5 fields": "Write minute, hour, day, month and weekday, without seconds.",
}
# A Job that stays longer than this blocks its Kustomization for too long.
_BRIEF_SECONDS = 3600
NEVER_CHANGES = re.compile("immutable|(may not|cannot) change|updates to .* are forbidden")


def refused(blame: Blame, cause: Cause) -> Words | None:
    field = blame.field
    if blame.problem.when is When.UPDATE:
        return _unchangeable(blame, cause)
    if cause.reason == "Required":
        why = f": {field.retold(cause.detail)}" if cause.detail else ""
        return Words(MISSING_FIELD, f"{field.name} is required{why}.", "Add it.")
    what = f"{field.name}, which is {field.shown}" if field.shown else field.name
    reason = field.retold(cause.detail or cause.reason)
    hints = (hint for words, hint in _HINTS.items() if words in f"{cause.reason} {cause.detail}")
    hint = next(hints, "Change the value so that it meets this rule.")
    message = f"The API server rejects {what if field.path else 'it'}: {reason}."
    return Words(REJECTED_BY_APISERVER, message, hint)


def _unchangeable(blame: Blame, cause: Cause) -> Words | None:
    if cause.path[:2] == ("status", "storedVersions") and not blame.subject.is_forced:
        return Words(
            IMMUTABLE_FIELD,
            "A CRD cannot drop a version that its objects have been stored in: "
            f"{blame.field.retold(cause.detail)}.",
            "Keep the old version, with `storage: false`. Remove it only after migrating the "
            "objects and taking it out of `status.storedVersions` in the cluster.",
        )
    subject, never = blame.subject, NEVER_CHANGES.search(cause.detail)
    sides = filter(None, (subject.manifest, subject.before))
    is_default = not never and all(value_at(side.data, *cause.path) is None for side in sides)
    changed = f"{blame.culprit.name} {'is immutable' if never else 'cannot change like this'}"
    release, flux = subject.manifest.release, blame.view.cluster.flux
    is_patched = release and upgrades_on_server(release.data, flux) is False
    if is_default and is_patched and cause.path[:2] == ("spec", "strategy"):
        return None  # a strategic merge patch drops the default
    if is_default:
        changed = f"This clashes with the default that the cluster stored for {blame.field.name}"
    if subject.is_forced and cause.triggers_force:
        return _recreated(blame, changed)
    message = f"{changed}: the API server rejects this update"
    message += f" with {blame.field.retold(cause.detail)}." if cause.detail else "."
    kept = subject.before and value_at(subject.before.data, "spec", "ttlSecondsAfterFinished")
    is_a_job = subject.manifest.id.group_kind == ("batch", "Job")
    if is_a_job and isinstance(kept, int) and kept <= _BRIEF_SECONDS:
        return Words(
            replace(IMMUTABLE_FIELD, severity=Severity.WARNING),
            f"{message} That ends when the old Job is deleted, {kept} s after it has finished.",
            "Expect a delay, or rename the Job.",
        )
    is_selector = blame.culprit.path[:2] == ("spec", "selector")
    if is_selector and blame.bump:
        message = (
            "`spec.selector` is immutable, and the new chart changes it, so the upgrade fails."
        )
    hint = _way_out(blame, is_selector, is_default)
    return Words(IMMUTABLE_FIELD, message, hint, detail=_selectors(subject) if is_selector else "")


def _way_out(blame: Blame, is_selector: bool, is_default: bool) -> str:
    subject = blame.subject
    if subject.manifest.id.group_kind == ("apps", "StatefulSet") and not is_selector:
        hint = _for_a_stateful_set(blame)
    elif data := lost_data(blame):
        hint = (
            f"Undo the change, or make an object of another name. Deleting this one loses {data}."
        )
    elif is_default:
        hint = "Write that default into the manifest in one change, and replace it in the next."
    elif subject.manifest.release and is_selector:
        hint = (
            "Delete each workload just before the upgrade, which stops its pods until Helm has "
            "made it again. Or keep the old labels, with the chart's values or a post-renderer."
        )
    elif subject.manifest.release and subject.manifest.id.kind == "Secret":
        hint = "Undo the change. If it is deleted, the chart may not make the same values again."
    elif subject.manifest.release:
        hint = "Undo the change, or delete the object just before the upgrade."
    else:
        hint = (
            f"Rename the object, or give it the annotation `{subject.manifest.switch_group}/force: "
            "enabled` so that Flux deletes it and creates it again."
        )
    return hint


def _selectors(subject: Subject) -> str:
    """The labels that differ between the old selector and the new one."""
    sides = (subject.before or subject.manifest, subject.manifest)
    old, new = (map_at(side.masked, "spec", "selector", "matchLabels") for side in sides)
    gone = {key: value for key, value in old.items() if new.get(key) != value}
    come = {key: value for key, value in new.items() if old.get(key) != value}
    if len(gone) == 1 and list(gone.values()) == list(come.values()):
        return f"The label {listing(gone)} is renamed to {listing(come)}."
    lost, gained = (
        listing(markers.for_people(f"{key}: {value}") for key, value in labels.items())
        for labels in (gone, come)
    )
    clauses = [f"{verb} {text}" for verb, text in (("loses", lost), ("gains", gained)) if text]
    return f"The selector {' and '.join(clauses)}." if clauses else ""


def _for_a_stateful_set(blame: Blame) -> str:
    """Its pods and claims can outlive it, and the next one adopts them."""
    replace_it = (
        "`kubectl delete statefulset --cascade=orphan` just before the merge. That keeps its pods "
        "and claims, and the new StatefulSet adopts them."
    )
    path = blame.culprit.path
    if path[-2:] == ("requests", "storage"):
        return f"Resize each existing claim, which can only grow, then run {replace_it}"
    if "volumeClaimTemplates" in path:
        return f"Undo the change, or run {replace_it} Existing claims stay as they are."
    hint, manifest = f"Undo the change, or run {replace_it}", blame.subject.manifest
    if manifest.release or lost_data(blame):
        return hint
    return f"{hint} With `{manifest.switch_group}/force: enabled`, Flux replaces it and its pods."


def _recreated(blame: Blame, changed: str) -> Words | None:
    subject = blame.subject
    message = (
        f"{changed}, so with `force` Flux deletes {named(subject.manifest)} and creates it again"
    )
    if data := lost_data(blame):
        hint = "Undo the change, or copy the data to an object of another name first."
        return Words(FORCED_RECREATION_LOSES_DATA, f"{message}, which loses {data}.", hint)
    if subject.manifest.id.group_kind == ("batch", "Job"):
        return None  # the usual way to run one again
    return Words(FORCED_RECREATION, f"{message}.", "Expect a short interruption.")


def lost_data(blame: Blame) -> str:
    """What goes when the object that the cluster holds is deleted."""
    subject = blame.subject
    return loss(blame.view.previous or blame.view, subject.before or subject.manifest)
