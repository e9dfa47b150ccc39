"""Says what could not be checked, once for each kind and not for each object."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core import markers
from ci_bot.core.matching import ALIKE_FIELDS, nearest
from ci_bot.core.objects import CRD, text_at
from ci_bot.core.text import code, listing
from ci_bot.flux.artifact import clean
from ci_bot.rules.api import Change, Draft, Rule
from ci_bot.rules.api.admission import will_have_namespace
from ci_bot.rules.api.lines import locate
from ci_bot.rules.api.objects import (
    Inventory,
    Missing,
    behind_object,
    first_transient,
    is_namespaced,
)
from ci_bot.rules.api.snapshots import Snapshot
from ci_bot.rules.api.validation import (
    FieldValue,
    Kinds,
    NoSchema,
    Subject,
    Validator,
    normally_runs,
)
from ci_bot.rules.coverage.hindrances import Hindrance, hindered, hindrance_to
from ci_bot.rules.validation.absent_apis import may_bring_anything
from ci_bot.rules.validation.schema import (
    APISERVER_NOT_CHECKED,
    NAMESPACE_NOT_IN_GIT,
    SCHEMA_NOT_CHECKED,
)

_ALWAYS_THERE = ("", "default", "flux-system", "kube-node-lease", "kube-public", "kube-system")


def without_schema(
    change: Change, kinds: Kinds, reason: NoSchema, subjects: list[Subject]
) -> Iterator[Draft]:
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
            path for each in some if each.affected for path in behind_object(change, each.manifest)
        }
        hindrance = _hindrance_to_crds(kinds.view) if draft.new and not reason.product else None
        yield hindered(replace(draft, unseen=tuple(unseen)), hindrance)


def _hindrance_to_crds(view: Inventory) -> Hindrance | None:
    if view.named_crds.transient:
        return Hindrance(True, view.named_crds.failure)
    if outage := first_transient(view.charts):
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


def unknown_namespaces(change: Change, subjects: list[Subject]) -> Iterator[Draft]:
    """Only a notice, since a namespace can be made outside git. Most often it is a typo."""
    added = {s.manifest.id.home: s.manifest for s in reversed(subjects) if not s.before}
    in_use = {each.home for old in change.before.values() for each in old.manifests}
    for wanted, manifest in added.items():
        name = wanted.name
        if (
            name in _ALWAYS_THERE
            or wanted in in_use
            or markers.is_unknown(name)
            or manifest.release
        ):
            continue
        field = FieldValue(manifest, ("metadata", "namespace"))
        snapshot = change.head.cluster.snapshot
        if snapshot and field.shown and snapshot.has(wanted) is not None:
            yield from _absent_namespace(change, snapshot, field)
            continue
        if not field.shown or not change.head.candidates("Namespace"):
            continue
        if change.head.find(wanted) is Missing.ABSENT:
            known = change.head.of_kind("", "Namespace")
            close = nearest(
                name, [each.id.name for each in known if not each.secrets], ALIKE_FIELDS
            )
            yield NAMESPACE_NOT_IN_GIT.at(
                locate(manifest, *field.path),
                f"No manifest of this cluster creates the namespace {field.shown}. Flux fails "
                "until it exists.",
                f"Did you mean {code(close)}?" if close else "Add it, unless it is made elsewhere.",
            ).about(manifest.owner)


def _absent_namespace(change: Change, snapshot: Snapshot, field: FieldValue) -> Iterator[Draft]:
    manifest = field.manifest
    wanted = manifest.id.home
    if snapshot.has(wanted) or is_namespaced(manifest, change.head) is False:
        return
    if will_have_namespace(change, wanted):
        return
    close = nearest(wanted.name, [each.name for each in snapshot.ids("Namespace")], ALIKE_FIELDS)
    draft = NAMESPACE_NOT_IN_GIT.at(
        locate(manifest, *field.path),
        f"Neither git nor the cluster has the namespace {field.shown}. Flux fails until it exists.",
        f"Did you mean {code(close)}?" if close else "Add it.",
        related={"the snapshot": snapshot.place_of(wanted)},
    ).about(manifest.owner)
    yield draft if may_bring_anything(change) else draft.as_hold()
