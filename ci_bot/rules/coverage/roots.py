"""Which clusters there are is not stated in git."""

from collections.abc import Iterator

from ci_bot.core.config.settings import FILE_NAME
from ci_bot.core.markers import unknown_names
from ci_bot.core.report import is_among
from ci_bot.core.text import code, listing
from ci_bot.rules.api import (
    NEWEST,
    Change,
    Draft,
    FleetChange,
    Validator,
    check,
    named,
    not_checked,
    notice,
)
from ci_bot.rules.coverage.kustomizations import VALUE_NOT_CHECKED

ROOT_INFERRED = notice(
    "root-inferred",
    summary="A cluster's root is inferred from the repository's layout",
    example="Terraform makes the root, and `clusters/prod` holds only what it applies",
    remedy="name the cluster and its `path` in `.ci-bot.yaml`",
)
OTHER_VERSION = notice(
    "checked-as-other-version",
    summary="The cluster's Flux or Kubernetes is of a version that ci-bot does not have",
    example="Kubernetes 1.37 under `--offline`",
    remedy="upgrade ci-bot, or run with the network",
)
TEMPLATE_NOT_CHECKED = not_checked(
    "template-not-checked",
    summary="The repository has no cluster, only templates of other repositories",
    example="`templates/fleet/clusters/one` has a `gotk-sync.yaml` with `path: ./clusters/one`",
    remedy="check a template with `--path`",
)


@check.fleet
def inferred_roots(fleet: FleetChange) -> Iterator[Draft]:
    reached = (each for each in fleet.clusters if each.before or each.after or each.releases)
    roots = {c.name: c.head.cluster.root for c in reached if c.head.cluster.root.inferred}
    if not roots or fleet.comparison.host:
        return
    first, *others = roots.values()
    message = f"The root {code(first.path)} is inferred: {first.inferred}."
    if others:
        message += f" So {'are' if others[1:] else 'is'} {listing([e.path for e in others], 3)}."
    hint = f"To confirm it, give each cluster its `path` in {code(FILE_NAME)}; or `ignore` it."
    yield ROOT_INFERRED.at(None, message, hint, key="inferred").on(*roots)


@check.cluster
def applied_by_hand(change: Change) -> Iterator[Draft]:
    for owner in (each.kustomization for each in change.after.values()):
        if owner.is_inferred:
            yield ROOT_INFERRED.at(
                owner.declared_at,
                f"Nothing in git applies Kustomization {code(owner.label)}. It is inferred to be "
                "applied by hand, so what it would get wrong is only a warning.",
                "List its file in the root's kustomization, for errors to block.",
                key=owner.label,
            ).about(owner)


@check.fleet
def named_like_a_base(fleet: FleetChange) -> Iterator[Draft]:
    changed = fleet.comparison.changed_paths
    if fleet.narrowed or fleet.comparison.host or not fleet.settings.discover:
        return
    for root, folders in fleet.passed_over():
        if fleet.everything or any(is_among(path, folders) for path in changed):
            yield ROOT_INFERRED.at(
                None,
                f"{code(root.path)} could be a cluster's root, but by its name it is taken "
                "for a shared base. Nothing in git applies it, so it was not checked.",
                f"If it is one, give it its `path` under `clusters` in {code(FILE_NAME)}.",
                key=root.path,
            )


@check.cluster
def altered_by_a_webhook(change: Change) -> Iterator[Draft]:
    mutator, written = change.head.cluster.mutator, (each for each, _ in change.applied)
    if mutator and any(unknown_names(each.document.text) for each in written):
        yield VALUE_NOT_CHECKED.at(
            mutator.at("metadata", "name"),
            f"The webhook of {named(mutator)} alters Kustomizations, so a variable that git "
            "lacks is taken to be unknown, not undefined.",
            f"Write what it does under `patches` in {code(FILE_NAME)}; `ci-bot init` shows how.",
            key="webhook",
        ).about()


@check.with_server
def beyond_our_knowledge(change: Change, validator: Validator) -> Iterator[Draft]:
    cluster = change.head.cluster
    if change.applied and cluster.flux.minor > NEWEST:
        message = f"Flux 2.{cluster.flux.minor} was taken for 2.{NEWEST}, the newest that is known."
        yield OTHER_VERSION.at(None, message, "Upgrade ci-bot.")
    if change.applied and validator.has_server:
        wanted, served = cluster.kubernetes, change.head.cluster.served_kubernetes
        if served != wanted:
            yield OTHER_VERSION.at(
                None,
                f"The cluster's Kubernetes is taken to be 1.{wanted[1]}. The API server of "
                f"1.{served[1]} judged its objects, as the nearest that could be had.",
                "Let ci-bot reach the releases of Kubernetes, or set `kubernetes_version`.",
            )


@check.fleet
def only_templates(fleet: FleetChange) -> Iterator[Draft]:
    if fleet.templates:
        yield TEMPLATE_NOT_CHECKED.at(
            None,
            f"The paths in {listing(fleet.templates, 3)} start from there and not from this "
            "repository's top, so it is taken for a template that no Flux syncs.",
            f"To check it all the same, pass {code('--path ' + fleet.templates[0])}.",
            key="templates",
        )
