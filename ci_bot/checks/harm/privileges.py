"""New powers over a node or the whole cluster."""

from collections.abc import Iterator
from typing import Any

from ci_bot.checks.naming import named
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.model.findings import Finding, Rule, Severity
from ci_bot.model.objects import FieldPath, Json, ObjectId, list_at, text_at, value_at
from ci_bot.model.report import Action
from ci_bot.model.text import code, listing
from ci_bot.trace.locate import locate

PRIVILEGED_CONTAINER = Rule("privileged-container", Severity.WARNING)
CLUSTER_ADMIN_BINDING = Rule("cluster-admin-binding", Severity.WARNING)

_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_RBAC = "rbac.authorization.k8s.io"
# These describe or forbid containers; they run none.
_NO_WORKLOADS = ("Policy", "CustomResourceDefinition")


def privileged_containers(change: ClusterChange) -> Iterator[Finding]:
    for each in change.with_action(Action.ADDED, Action.CHANGED):
        manifest = each.manifest
        if "privileged" not in manifest.document.text or each.id.kind.endswith(_NO_WORKLOADS):
            continue
        before = change.predecessor(manifest)
        known = dict(_privileged(before.masked)) if before else {}
        for name, path in _privileged(manifest.masked):
            if name not in known:
                yield PRIVILEGED_CONTAINER.at(
                    locate(manifest, *path),
                    f"The container {code(name)} of {named(manifest)} now runs privileged, with "
                    "full access to its node.",
                    "If it needs less, grant single `capabilities` instead.",
                    object=manifest.label,
                ).about(manifest.owner.label)


def _privileged(value: Any, path: FieldPath = ()) -> Iterator[tuple[str, FieldPath]]:
    is_container = len(path) > 1 and path[-2] in _CONTAINER_LISTS
    if is_container and value_at(value, "securityContext", "privileged") is True:
        yield text_at(value, "name") or str(path[-1]), (*path, "securityContext", "privileged")
    elif isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _privileged(each, (*path, step))


def cluster_admins(change: ClusterChange) -> Iterator[Finding]:
    for each in change.with_action(Action.ADDED, Action.CHANGED):
        manifest = each.manifest
        if each.id.group != _RBAC or _is_fluxs_own(manifest.data):
            continue
        known = _admins(each.before.masked) if each.before else {}
        if added := {name: i for name, i in _admins(manifest.masked).items() if name not in known}:
            reach = "its namespace" if each.id.kind == "RoleBinding" else "the whole cluster"
            field = ("subjects", min(added.values())) if known else ("roleRef", "name")
            yield CLUSTER_ADMIN_BINDING.at(
                locate(manifest, *field),
                f"{named(manifest)} gives {listing(added)} `cluster-admin`: every right in "
                f"{reach}.",
                "If fewer rights will do, bind a narrower role.",
                object=manifest.label,
            ).about(manifest.owner.label)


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
