"""Whether a controller makes, or may make, an object that no file and no chart holds."""

from collections.abc import Iterable, Iterator

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import ObjectId, map_at
from ci_bot.flux.relations import EXTERNAL_SECRETS, PODS
from ci_bot.rules.api.objects import Manifest, Search
from ci_bot.rules.references.table import Table

_MADE_BY_KUBERNETES = {
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("Service", "kubernetes"),
    ("Service", "kube-dns"),
    ("PriorityClass", "system-cluster-critical"),
    ("PriorityClass", "system-node-critical"),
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


def makers_of(table: Table, side: Search, target: ObjectId) -> list[Manifest]:
    """Those that the table says make it, apart from charts that are not at hand."""
    kinds = table.kinds_that("makes", target.kind)
    every = {each.id: each for each in (*side.in_git(kinds, target.name), *side.at_hand(kinds))}
    return [each for each in every.values() if makes(table, each, target)]


def makes(table: Table, maker: Manifest, target: ObjectId) -> bool:
    for made in (each.target for each in table.products(maker)):
        is_there = made.namespace in ("", target.namespace)
        if not is_there or (made.kind, made.destination) != (target.kind, target.destination):
            continue
        if maker.id.kind == "StatefulSet":
            if made.name.removesuffix("0") == target.name.rstrip("0123456789"):
                return True
        elif made.name == target.name:
            return True
    return False


def operators_among(table: Table, manifests: Iterable[Manifest]) -> Iterator[Manifest]:
    """Custom objects of which the table cannot tell what is made of them."""
    for each in manifests:
        group = each.id.group
        is_custom = "." in group and not group.endswith((".k8s.io", ".toolkit.fluxcd.io"))
        is_known = (
            each.id.kind in _IDLE_KINDS
            or group == EXTERNAL_SECRETS
            or each.id.group_kind in PODS
            or table.rows("makes", each.id)
        )
        if is_custom and not is_known:
            yield each


def may_be_made_by(table: Table, target: ObjectId, makers: Iterable[Manifest]) -> bool:
    return any(_may_make(table, each, target) for each in makers)


def _may_make(table: Table, maker: Manifest, target: ObjectId) -> bool:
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
    if not any(operators_among(table, [maker])):
        return False
    if any(each.names(target) or each.target == target for each in table.links(maker)):
        return False
    # An operator names what it makes after its own object or kind, or as that object says.
    return is_mentioned or maker.id.name in target.name or maker.id.kind.lower() in target.name
