"""An entry of `healthChecks` that names nothing. Its Kustomization then never becomes ready."""

from collections.abc import Iterator

from ci_bot.core.markers import for_people, is_unknown
from ci_bot.core.matching import is_a_typo_of
from ci_bot.core.objects import ANY, FieldPath, ObjectId, is_workload, map_at
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.flux.metadata import dependencies_of, health_checks
from ci_bot.rules.api import (
    Change,
    Draft,
    Found,
    Inventory,
    Kustomization,
    Link,
    Manifest,
    Unknown,
    check,
    error,
    hold,
    locate,
    named,
    not_checked,
)
from ci_bot.rules.ordering.needs import is_applier
from ci_bot.rules.policy.gates import resource_of
from ci_bot.rules.references.near import advice, meant_by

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
    if isinstance(answer := change.head.find(gone.id), Found):
        return
    added = (each.manifest for each in change.with_action(Action.ADDED))
    alike = [each for each in added if each.id.group_kind == gone.id.group_kind]
    draft = HEALTH_CHECK_TARGET_DELETED.at(
        locate(owner, *field[1:]),
        f"Kustomization {code(owner.label)} has a health check on {named(gone)}, which this "
        f"change deletes. {_outcome(change.head, owner)}",
        _advice(gone.id, alike) or "Remove the entry too, or keep what it names.",
        key=f"{owner.label} {gone.label}",
        related={"where it was defined": locate(gone, "metadata", "name")},
    ).about(owner)
    makers = (
        [answer.operator, *(e.manifest for e in answer.releases)]
        if isinstance(answer, Unknown)
        else []
    )
    is_unsure = any(each and each.id in change.by_id for each in makers)
    yield draft.as_hold() if is_unsure else draft


def _absent(
    change: Change, owner: Kustomization, field: FieldPath, target: ObjectId
) -> Iterator[Draft]:
    view = change.head
    if view.has(target) or (change.base and change.base.has(target)):  # or it is left behind
        return
    own = view.render(owner)
    namesakes = [
        e for e in view.of_kind(*target.group_kind) if e.id.fits(target._replace(namespace=ANY))
    ]
    if any(
        not e.id.namespace or not (target.namespace or view.is_namespaced(e)) for e in namesakes
    ):
        return  # kustomize and authors give namespaces to objects that have none
    at, wanted = locate(owner, *field[1:]), _shown(owner, field)
    subject = f"Kustomization {code(owner.label)} has a health check on {wanted}"
    key = f"{owner.label} {wanted}"
    if not target.namespace and (is_workload(target.kind) or is_applier(target) or namesakes):
        yield HEALTH_CHECK_NAMES_NOTHING.at(
            at,
            f"{subject} without a namespace, and Flux has no default. {_outcome(view, owner)}",
            _advice(target, namesakes) or "Add `namespace`.",
            key=key,
        ).about(owner)
        return
    near = [*own.manifests.values(), *view.of_kind(ANY, ANY, target.home), *namesakes]
    answer = view.find(target)
    if not own.ok or (isinstance(answer, Unknown) and _could_have_it(view, answer, target)):
        yield HEALTH_CHECK_NOT_CHECKED.at(
            at,
            f"{subject}, which is not among what could be rendered.",
            "Check the name by hand.",
            key=key,
        ).about(owner)
        return
    # An operator or the platform may make it, unless git is plainly where such things come from.
    is_an_app = is_workload(target.kind) and not target.namespace.startswith("kube-")
    is_of_git = (
        is_applier(target)
        or is_an_app
        or any(each.id.kind == target.kind or _is_mistaken_for(each.id, target) for each in near)
    )
    if is_of_git and target.namespace and not (isinstance(answer, Unknown) and answer.operator):
        alike = [each for each in near if each.owner is owner or each.id.name == target.name]
        yield HEALTH_CHECK_NAMES_NOTHING.at(
            at,
            f"{subject}, which nothing in git makes. {_outcome(view, owner)}",
            _advice(target, alike) or "Correct the entry, or remove it.",
            key=key,
        ).about(owner)


def _could_have_it(view: Inventory, unknown: Unknown, target: ObjectId) -> bool:
    holders = view.candidates(target.kind, target.name)
    return bool(unknown.releases) or any(each in holders for each in unknown.kustomizations)


def _is_mistaken_for(known: ObjectId, target: ObjectId) -> bool:
    """A Deployment for a StatefulSet, or `deployment`, `deployments.apps` or `Deploymnt`."""
    written = target.kind.lower().partition(".")[0]
    is_alike = written in (known.kind.lower(), resource_of(known.kind))
    is_alike |= is_a_typo_of(known.kind, target.kind)
    is_alike |= is_workload(known.kind) and is_workload(target.kind)
    return is_alike and known.qualified_name == target.qualified_name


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
    alike = [Link(each, (), each.id) for each in others if each.id.kind == target.kind]
    meant = meant_by(target, (Link(each, (), each.id) for each in others), loosely=True)
    meant = meant or (alike[0] if len({each.target for each in alike}) == 1 else None)
    return advice(target, meant) if meant else ""
