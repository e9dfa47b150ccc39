"""New powers over a node or the whole cluster."""

from collections.abc import Iterator

from ci_bot.core.objects import (
    ANY,
    FieldPath,
    Json,
    ObjectId,
    containers_in,
    is_workload,
    list_at,
    text_at,
    value_at,
)
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.rules.api import Change, Draft, Inventory, Manifest, check, named, warning

PRIVILEGED_CONTAINER = warning(
    "privileged-container",
    summary="A container becomes privileged",
    example="`privileged: true` is added",
    remedy="grant single `capabilities`",
)
CLUSTER_ADMIN_BINDING = warning(
    "cluster-admin-binding",
    summary="Someone is given `cluster-admin`",
    example="a subject is bound to `cluster-admin`",
    remedy="bind a narrower role",
)

EVERY_RIGHT = warning(
    "role-grants-everything",
    summary="A role comes to allow every verb on every resource",
    example="a ClusterRole gains a rule with `*` three times",
    remedy="name the groups, resources and verbs",
)
DEFAULT_DENY_DELETED = warning(
    "default-deny-deleted",
    summary="A namespace loses the NetworkPolicy that denies by default",
    example="the only policy with an empty `podSelector` is deleted",
    remedy="keep it, or put another in its place",
)

_RBAC = "rbac.authorization.k8s.io"
# These describe or forbid containers; they run none.
_NO_WORKLOADS = ("Policy", "CustomResourceDefinition")


@check.cluster
def privileged_containers(change: Change) -> Iterator[Draft]:
    for each in change.with_action(Action.ADDED, Action.CHANGED):
        manifest = each.manifest
        if "privileged" not in manifest.document.text or each.id.kind.endswith(_NO_WORKLOADS):
            continue
        before = change.predecessor(manifest)
        known = dict(_privileged(before.masked)) if before else {}
        for name, path in _privileged(manifest.masked):
            if name not in known:
                yield PRIVILEGED_CONTAINER.at(
                    manifest.at(*path),
                    f"The container {code(name)} of {named(manifest)} now runs privileged, with "
                    "full access to its node.",
                    "If it needs less, grant single `capabilities` instead.",
                )


def _privileged(data: Json) -> Iterator[tuple[str, FieldPath]]:
    for path, container in containers_in(data):
        if value_at(container, "securityContext", "privileged") is True:
            yield (
                text_at(container, "name") or str(path[-1]),
                (*path, "securityContext", "privileged"),
            )


@check.cluster
def cluster_admins(change: Change) -> Iterator[Draft]:
    for each in change.with_action(Action.ADDED, Action.CHANGED):
        manifest = each.manifest
        if each.id.group != _RBAC or _is_fluxs_own(manifest.data):
            continue
        known = _admins(each.before.masked) if each.before else {}
        if added := {name: i for name, i in _admins(manifest.masked).items() if name not in known}:
            reach = "its namespace" if each.id.kind == "RoleBinding" else "the whole cluster"
            field = ("subjects", min(added.values())) if known else ("roleRef", "name")
            yield CLUSTER_ADMIN_BINDING.at(
                manifest.at(*field),
                f"{named(manifest)} gives {listing(added)} `cluster-admin`: every right in "
                f"{reach}.",
                "If fewer rights will do, bind a narrower role.",
            )


@check.each("Role", "ClusterRole")
def every_right(role: Manifest, cluster: Inventory) -> Iterator[Draft]:
    for index, rule in enumerate(list_at(role.data, "rules")):
        if all("*" in list_at(rule, key) for key in ("apiGroups", "resources", "verbs")):
            yield EVERY_RIGHT.at(
                role.at("rules", index),
                f"{named(role)} allows every verb on every resource.",
                "If fewer rights will do, name them.",
                key=role.label,
            )


@check.cluster
def default_denials(change: Change) -> Iterator[Draft]:
    for gone in (each.manifest for each in change.with_action(Action.REMOVED)):
        if not (_denies_by_default(gone) and change.base):
            continue
        there = change.head.of_kind(ANY, ANY, gone.id.home)
        if any(is_workload(e.id.kind) for e in there) and not any(map(_denies_by_default, there)):
            yield DEFAULT_DENY_DELETED.at(
                change.removal_of(gone),
                f"Deletes {named(gone)}, so a pod there that no other policy selects is open to "
                "all traffic.",
                "Keep it, or put another with an empty `podSelector` in its place.",
                object=gone,
            )


def _denies_by_default(policy: Manifest) -> bool:
    return policy.id.kind == "NetworkPolicy" and value_at(policy.data, "spec", "podSelector") == {}


def _admins(binding: Json) -> dict[str, int]:
    role = text_at(binding, "roleRef", "kind"), text_at(binding, "roleRef", "name")
    if role != ("ClusterRole", "cluster-admin"):
        return {}
    subjects = (
        ObjectId.of({"kind": text_at(s, "kind"), "metadata": s})
        for s in list_at(binding, "subjects")
    )
    return {f"{each.kind} {each.qualified_name}": index for index, each in enumerate(subjects)}


def _is_fluxs_own(binding: Json) -> bool:
    """Every bootstrap brings this one."""
    subjects = {text_at(each, "name") for each in list_at(binding, "subjects")}
    is_reconciler = text_at(binding, "metadata", "name").startswith("cluster-reconciler")
    return is_reconciler and subjects <= {"kustomize-controller", "helm-controller"}
