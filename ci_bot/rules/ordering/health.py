"""An entry of `healthChecks` that names nothing. Its Kustomization then never becomes ready."""

from collections.abc import Iterator

from ci_bot.core.markers import for_people, is_unknown
from ci_bot.core.matching import nearest
from ci_bot.core.objects import FieldPath, ObjectId, map_at
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.flux.helm.release import Identity
from ci_bot.flux.metadata import dependencies_of
from ci_bot.rules.api import Change, Draft, check, error, hold, not_checked
from ci_bot.rules.api.lines import locate, locate_spec
from ci_bot.rules.api.objects import (
    HELM_RELEASE,
    Inventory,
    Kustomization,
    Manifest,
    is_namespaced,
    named,
)
from ci_bot.rules.ordering.needs import WORKLOADS, brings, health_checks, is_applier
from ci_bot.rules.ordering.running import is_in_snapshot
from ci_bot.rules.references.makers import may_be_made_by
from ci_bot.rules.references.table import Table
from ci_bot.rules.references.targets import is_root

HEALTH_CHECK_TARGET_DELETED = error(
    "health-check-target-deleted",
    summary="The change deletes an object that a health check names",
    example="a Deployment is renamed, and `healthChecks` is not",
    remedy="change the entry too",
)
HEALTH_CHECK_NAMES_NOTHING = hold(
    "health-check-names-nothing",
    summary="A health check names an object that nothing in git makes",
    example="the entry has no `namespace`; the chart gives the Deployment another name",
    remedy="write the object's kind, name and namespace",
)
HEALTH_CHECK_NOT_CHECKED = not_checked(
    "health-check-not-checked",
    summary="What a new health check names may be out of sight",
    example="it may come from a chart that was not fetched",
    remedy="check the name by hand",
)


@check.cluster
def health_checks_of_nothing(change: Change) -> Iterator[Draft]:
    removed = {each.id: each.manifest for each in change.with_action(Action.REMOVED)}
    for key, owner in change.head.kustomizations.items():
        before = change.base.kustomizations.get(key) if change.base else None
        old = dict(health_checks(before.spec, before.destination)).values() if before else ()
        drafts: list[Draft] = []
        for field, target in health_checks(owner.spec, owner.destination):
            if any(is_unknown(each) or "${" in each for each in target):
                continue
            if target in removed:
                yield from _deleted(change, owner, field, removed[target])
            elif target not in old or change.everything:
                absent = _absent(change, owner, field, target)
                drafts += (each.new_if(target not in old) for each in absent)
        # One chart that is out of sight hides many objects.
        yield from [each for each in drafts if each.rule.unchecked][:1]
        yield from (each for each in drafts if not each.rule.unchecked)


def _deleted(
    change: Change, owner: Kustomization, field: FieldPath, gone: Manifest
) -> Iterator[Draft]:
    table = Table.of(change)
    written = [each.after for each in change.objects if each.after]
    if any(gone.id in brings(table, each) for each in written):
        return
    added = (each.manifest for each in change.with_action(Action.ADDED))
    alike = [each for each in added if each.id.group_kind == gone.id.group_kind]
    draft = HEALTH_CHECK_TARGET_DELETED.at(
        locate_spec(owner, *field[1:]),
        f"Kustomization {code(owner.label)} has a health check on {named(gone)}, which this "
        f"change deletes. {_outcome(change.head, owner)}",
        _advice(gone.id, alike) or "Remove the entry too, or keep what it names.",
        key=f"{owner.label} {gone.label}",
        related={"where it was defined": locate(gone, "metadata", "name")},
    ).about(owner)
    unseen = (each.after for each in change.releases if each.after and not each.after.ok)
    is_unsure = may_be_made_by(table, gone.id, written) or any(
        Identity.of(each.manifest.data).namespace == gone.id.namespace for each in unseen
    )
    yield draft.as_hold() if is_unsure else draft


def _absent(
    change: Change, owner: Kustomization, field: FieldPath, target: ObjectId
) -> Iterator[Draft]:
    view, table = change.head, Table.of(change)
    if is_root(view, target) or view.owners(target) or is_in_snapshot(view, target):
        return
    if change.base and change.base.owners(target):  # it is left behind, and still there
        return
    own = view.render(owner)
    near = [*own.manifests.values(), *view.around(target.namespace)] if target.namespace else []
    near = near or list(own.manifests.values())
    releases = view.releases.render_all(
        each
        for each in dict.fromkeys(near)
        if each.id.group_kind == HELM_RELEASE and not is_applier(target)
        if target.namespace in ("", Identity.of(each.data).namespace) or each.owner is owner
    )
    near += (each for release in releases for each in release.manifests.values())
    near += view.mentioning([target.kind], target.name)
    near = [each for each in near if each.id.destination == target.destination]
    if any(target in brings(table, each) or _is_the_same(view, each, target) for each in near):
        return
    at, wanted = locate_spec(owner, *field[1:]), _shown(owner, field)
    subject = f"Kustomization {code(owner.label)} has a health check on {wanted}"
    key = f"{owner.label} {wanted}"
    namesakes = (e for e in near if e.id._replace(namespace="") == target)
    if not target.namespace and (target.kind in WORKLOADS or is_applier(target) or any(namesakes)):
        yield HEALTH_CHECK_NAMES_NOTHING.at(
            at,
            f"{subject} without a namespace, and Flux has no default. {_outcome(view, owner)}",
            _advice(target, [e for e in near if e.id.name == target.name]) or "Add `namespace`.",
            key=key,
        ).about(owner)
        return
    is_hidden = not all(each.ok and each.values.is_certain for each in releases)
    if is_hidden or not own.ok or view.could_hide(target):
        yield HEALTH_CHECK_NOT_CHECKED.at(
            at,
            f"{subject}, which is not among what could be rendered.",
            "Check the name by hand.",
            key=key,
        ).about(owner)
        return
    # An operator or the platform may make it, unless git is plainly where such things come from.
    is_of_git = is_applier(target) or any(
        each.id.kind == target.kind or _is_mistaken_for(each.id, target) for each in near
    )
    if is_of_git and target.namespace and not may_be_made_by(table, target, near):
        alike = [each for each in near if each.owner is owner or each.id.name == target.name]
        yield HEALTH_CHECK_NAMES_NOTHING.at(
            at,
            f"{subject}, which nothing in git makes. {_outcome(view, owner)}",
            _advice(target, alike) or "Correct the entry, or remove it.",
            key=key,
        ).about(owner)


def _is_mistaken_for(known: ObjectId, target: ObjectId) -> bool:
    """A Deployment for a StatefulSet, or `deployment`."""
    is_alike = {known.kind, target.kind} <= {
        *WORKLOADS
    } or known.kind.lower() == target.kind.lower()
    return is_alike and known.qualified_name == target.qualified_name


def _is_the_same(view: Inventory, manifest: Manifest, target: ObjectId) -> bool:
    """kustomize and authors give namespaces to objects that have none."""
    if manifest.id._replace(namespace=target.namespace) != target:
        return False
    return not manifest.id.namespace or (not is_namespaced(manifest, view) and not target.namespace)


def _shown(owner: Kustomization, field: FieldPath) -> str:
    entry = map_at(owner.manifest.masked if owner.manifest else owner.data, *field[:-1])
    return code(
        for_people(f"{entry.get('kind')} {ObjectId.of({'metadata': entry}).qualified_name}")
    )


def _outcome(view: Inventory, owner: Kustomization) -> str:
    kustomizations = view.kustomizations.values()
    waiting = [e.label for e in kustomizations if owner.id in dependencies_of(e.id, e.data)]
    if not waiting:
        return "It never becomes ready."
    return f"It never becomes ready, which holds up {listing(waiting)}."


def _advice(target: ObjectId, others: list[Manifest]) -> str:
    alike = {each.id.name: each for each in others if each.id.kind == target.kind}
    if (same := alike.get(target.name)) and same.id.group != target.group:
        return f"There is {named(same)}, with `apiVersion` {code(same.masked.get('apiVersion'))}."
    close = target.name if same else nearest(target.name, alike)
    if close or len(alike) == 1:
        return f"Did you mean {named(alike[close or next(iter(alike))])}?"
    namesake = next((each for each in others if each.id.name == target.name), None)
    return f"Did you mean {named(namesake)}?" if namesake else ""
