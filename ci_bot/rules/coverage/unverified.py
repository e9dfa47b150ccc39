"""Says what could not be checked, once for each kind and not for each object."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.objects import CRD, ObjectId, text_at
from ci_bot.core.text import code, listing
from ci_bot.flux.artifact import clean
from ci_bot.rules.api import (
    Change,
    Draft,
    Inventory,
    Kinds,
    NoSchema,
    Rule,
    Subject,
    Validator,
    faults,
    normally_runs,
)
from ci_bot.rules.coverage.hindrances import Hindrance, hindered, hindrance_to
from ci_bot.rules.validation.schema import APISERVER_NOT_CHECKED, SCHEMA_NOT_CHECKED


def without_schema(
    change: Change, kinds: Kinds, reason: NoSchema, subjects: list[Subject]
) -> Iterator[Draft]:
    if not subjects:
        return
    folders = kinds.view.cluster.settings.crd_folders
    why = "its CRD is not among the cluster's manifests"
    hint = "To check it, name its CRD under `crd_urls` or `crd_folders`, in `.ci-bot.yaml`."
    if absent := [
        each for each in folders if not kinds.view.cluster.settings_tree.is_folder(clean(each))
    ]:
        hint = f"`crd_folders` names {listing(absent)}, which the repository does not have."
    if unfetched := kinds.view.named_crds.failure:
        hint = unfetched
    if reason.product:
        why = f"ci-bot has no schema for that version of the {reason.product} API"
        hint = "Make sure that the cluster serves it."
    for draft, some in _by_kind(SCHEMA_NOT_CHECKED, subjects, f"was not checked: {why}.", hint):
        unseen = {
            path for each in some if each.affected for path in change.behind_object(each.manifest)
        }
        hindrance = (
            _hindrance_to_crds(kinds.view, some[0].manifest.id)
            if draft.new and not reason.product
            else None
        )
        yield hindered(replace(draft, unseen=tuple(unseen)), hindrance)


def _hindrance_to_crds(view: Inventory, instance: ObjectId) -> Hindrance | None:
    """Any chart could hold it, but one host that is down must not stop every custom resource."""
    if view.named_crds.transient:
        return Hindrance(True, view.named_crds.failure)
    doubt = view.doubt(ObjectId(*CRD, "", f"*.{instance.group}", instance.destination))
    words = set(re.findall("[a-z]{4,}", instance.group)) | {"crd"}
    for release in doubt.releases if doubt else ():
        chart = repr(
            release.request and (release.request.source.name, release.request.spec.get("chart"))
        )
        if (outage := faults.first_transient(release.faults)) and any(
            each in chart for each in words
        ):
            return Hindrance(True, f"A chart may hold it. {outage.message}")
    return hindrance_to(view, CRD[1])


def without_verdict(validator: Validator, subjects: list[Subject]) -> Iterator[Draft]:
    if not subjects:
        return
    if validator.has_server and not validator.failure:
        why = "was checked against its schema only: the throw-away API server cannot serve it."
        hint = "It may need a feature gate, or its CRD may be invalid."
        yield from (each for each, _ in _by_kind(APISERVER_NOT_CHECKED, subjects, why, hint))
        return
    why, hint = "is switched off", "Leave out `--no-apiserver` to check them."
    if validator.failure:
        why, hint = f"could not run: {code(validator.failure)}", "`ci-bot doctor` can tell more."
    message = (
        "Kubernetes' own validation, CEL rules and immutable fields were not checked, because "
        f"the throw-away API server {why}."
    )
    found = APISERVER_NOT_CHECKED.at(None, message, hint)
    if validator.failure and normally_runs():
        yield hindered(found, Hindrance(True))
    else:
        yield found.new_if(any(subject.affected for subject in subjects))


def _by_kind(
    rule: Rule, subjects: list[Subject], words: str, hint: str
) -> Iterator[tuple[Draft, list[Subject]]]:
    groups: dict[tuple[str, str, bool], list[Subject]] = {}
    for subject in subjects:
        data = subject.manifest.masked
        key = (text_at(data, "kind"), text_at(data, "apiVersion"), subject.affected)
        groups.setdefault(key, []).append(subject)
    for (kind, api_version, affected), (first, *others) in groups.items():
        message = f"{code(kind)} of {code(api_version)} {words}"
        if affected and not others:
            only = first.manifest
            yield rule.at(only.at("kind"), message, hint).about(), [first]
        else:
            yield rule.at(None, message, hint).new_if(affected), [first, *others]
