"""Whether a controller makes, or may make, an object that no file and no chart holds."""

from collections.abc import Iterable

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import ANY, PODS, ObjectId, map_at
from ci_bot.engine.inventory.relations import Relations
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux.relations import EXTERNAL_SECRETS

_MADE_BY_KUBERNETES = {
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("Service", "kubernetes"),
    ("Service", "kube-dns"),
    ("PriorityClass", "system-cluster-critical"),
    ("PriorityClass", "system-node-critical"),
    *(("Namespace", each) for each in ("default", "kube-system", "kube-public", "kube-node-lease")),
    ("Role", "extension-apiserver-authentication-reader"),
}
# Custom kinds that only describe: nothing that others name is made of them.
_IDLE_KINDS = (
    "ServiceMonitor",
    "PodMonitor",
    "PrometheusRule",
    "ReplicationSource",
    "CiliumNetworkPolicy",
    "GrafanaDashboard",
)
_ASKS_FOR_A_CERTIFICATE = ("cert-manager.io/", "kubernetes.io/tls-acme")


def is_made_by_kubernetes(target: ObjectId) -> bool:
    return (target.kind, target.name) in _MADE_BY_KUBERNETES


def makes(table: Relations, maker: Manifest, target: ObjectId) -> bool:
    for made in (each.target for each in table.products(maker)):
        is_there = made.namespace in ("", target.namespace)
        if not is_there or (made.kind, made.destination) != (target.kind, target.destination):
            continue
        if made.group != target.group and ANY not in (made.group, target.group):
            continue
        if maker.id.kind == "StatefulSet":
            if made.name.removesuffix("0") == target.name.rstrip("0123456789"):
                return True
        elif made.name == target.name:
            return True
    return False


def has_an_operator(table: Relations, manifest: Manifest) -> bool:
    """Whether it is a custom object, and the table cannot tell what is made of it."""
    own = manifest.id
    is_custom = "." in own.group and not own.group.endswith((".k8s.io", ".toolkit.fluxcd.io"))
    is_idle = own.kind in _IDLE_KINDS or own.group == EXTERNAL_SECRETS or own.group_kind in PODS
    return is_custom and not is_idle and not table.rows("makes", own)


def likely_maker(table: Relations, target: ObjectId, others: Iterable[Manifest]) -> Manifest | None:
    return next((each for each in others if _may_make(table, each, target)), None)


def _may_make(table: Relations, maker: Manifest, target: ObjectId) -> bool:
    if makes(table, maker, target):
        return True
    if target.namespace and maker.id.namespace not in ("", target.namespace):
        return False
    named_in_cluster = (maker.id, *(each.target for each in table.products(maker)))
    if any(each.kind == target.kind and is_unknown(each.name) for each in named_in_cluster):
        return True
    if maker.id.kind.removeprefix("Cluster") == target.kind.removeprefix("Cluster"):
        return False
    is_mentioned = target.name in maker.document.text
    if maker.id.kind in ("Gateway", "Ingress"):
        notes = map(str, map_at(maker.data, "metadata", "annotations"))
        if target.kind == "Secret":
            return is_mentioned and any(each.startswith(_ASKS_FOR_A_CERTIFICATE) for each in notes)
        return maker.id.kind == "Gateway" and maker.id.name in target.name
    if not has_an_operator(table, maker):
        return False
    if any(each.names(target) for each in table.all_links(maker)):
        return False
    # An operator names what it makes after its own object or kind, or as that object says.
    return is_mentioned or maker.id.name in target.name or maker.id.kind.lower() in target.name
