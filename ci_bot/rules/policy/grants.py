"""The service account that Flux applies as, and the rights that git gives it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import Json, ObjectId, list_at, map_at, text_at
from ci_bot.flux.installation import HELM, KUSTOMIZE
from ci_bot.flux.kinds import HELM_RELEASE, RESOURCE_SET
from ci_bot.rules.api import RBAC, Grant, Inventory, Manifest

_BINDINGS = ("RoleBinding", "ClusterRoleBinding")
# Whatever installs Flux makes these administrators, so git need not show it.
_FLUXS_OWN = (KUSTOMIZE, HELM, "flux-operator")


class Account(NamedTuple):
    namespace: str
    name: str
    destination: str
    # It comes from the controller's --default-service-account.
    is_default: bool

    @property
    def id(self) -> ObjectId:
        return ObjectId("", "ServiceAccount", self.namespace, self.name, self.destination)


def account_of(view: Inventory, applier: Json, destination: str) -> Account | None:
    """For a Kustomization, HelmRelease or ResourceSet. None with the controller's own rights."""
    flux, identity = view.cluster.flux, ObjectId.of(applier)
    controller = flux[HELM if identity.group_kind == HELM_RELEASE else KUSTOMIZE]
    own = text_at(applier, "spec", "serviceAccountName")
    # The operator has a default of its own, which is not read.
    is_a_set = identity.group_kind == RESOURCE_SET
    name = own if own or is_a_set else controller.value("default-service-account")
    if not name or (name in _FLUXS_OWN and identity.namespace == (flux.namespace or "flux-system")):
        return None
    return Account(identity.namespace, name, destination, not own)


@dataclass
class Rights:
    bindings: list[Manifest] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)
    cluster_roles: list[Json] = field(default_factory=list)
    # A binding names a Role that git lacks, or has a value that git does not show.
    is_partial: bool = False

    @property
    def is_admin(self) -> bool:
        return Grant("", "cluster-admin", []) in self.grants


def rights_of(side: Inventory, account: Account) -> Rights:
    found = side.of_kinds(_BINDINGS)
    rights = Rights()
    for binding in dict.fromkeys(found):
        if binding.id.destination == account.destination and _binds(binding, account):
            _add(side, binding, rights)
    named = {each.cluster_role for each in rights.grants} - {"", "cluster-admin"}
    if named and not rights.is_admin:
        roles = side.of_kind(RBAC, "ClusterRole")
        rights.cluster_roles = [e.data for e in roles if e.id.destination == account.destination]
    return rights


def _binds(binding: Manifest, account: Account) -> bool:
    namespace = account.namespace
    others = {
        ("User", f"system:serviceaccount:{namespace}:{account.name}"),
        ("Group", f"system:serviceaccounts:{namespace}"),
        ("Group", "system:serviceaccounts"),
        ("Group", "system:authenticated"),
    }
    for subject in list_at(binding.data, "subjects"):
        who = text_at(subject, "kind"), text_at(subject, "name")
        where = text_at(subject, "namespace") or binding.id.namespace
        is_there = where == namespace or is_unknown(where)
        if who in others or (who == ("ServiceAccount", account.name) and is_there):
            return True
    return False


def _add(side: Inventory, binding: Manifest, rights: Rights) -> None:
    rights.bindings.append(binding)
    reference = map_at(binding.data, "roleRef")
    name = text_at(reference, "name")
    namespace = binding.id.namespace if binding.id.kind == "RoleBinding" else ""
    if is_unknown(f"{name} {namespace}") or (binding.id.kind == "RoleBinding" and not namespace):
        rights.is_partial = True
    elif text_at(reference, "kind") == "ClusterRole":
        rights.grants.append(Grant(namespace, name, []))
    else:
        roles = side.of_kind(RBAC, "Role", binding.id.home)
        role = next((each for each in roles if each.id.name == name), None)
        rights.is_partial |= role is None or is_unknown(str(role.data.get("rules")))
        if role:
            rights.grants.append(Grant(namespace, "", list_at(role.data, "rules")))
