"""New powers over a node or the whole cluster."""

from collections.abc import Iterator

from ci_bot.core.objects import FieldPath, Json, ObjectId, containers_in, list_at, text_at, value_at
from ci_bot.core.report import Action
from ci_bot.core.text import code, listing
from ci_bot.rules.api import Change, Draft, check, named, warning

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
