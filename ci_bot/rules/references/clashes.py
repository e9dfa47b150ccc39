"""Two objects that claim one host and path, or one address."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ci_bot.core.markers import for_people, unknown_names
from ci_bot.core.objects import FieldPath, list_at, map_at, text_at, value_at
from ci_bot.core.report import Action
from ci_bot.core.text import code
from ci_bot.core.yaml.printing import as_json
from ci_bot.flux.relations import GATEWAYS, NETWORKING
from ci_bot.rules.api import Change, Draft, Inventory, Manifest, check, error, named, warning
from ci_bot.rules.references.wiring import has_unknown, items_at

CLAIMED_TWICE = warning(
    "claimed-twice",
    summary="Two objects claim one host and path, or one address",
    example="a copied Service asks for the load balancer address of the original",
    remedy="give one of them another",
)
INGRESS_REFUSED = error(
    "ingress-refused",
    summary="ingress-nginx's webhook refuses an Ingress whose host and path are taken",
    example="a copied Ingress keeps its host",
    remedy="change the host or path, or remove the other Ingress first",
)

_WEBHOOKS, _NGINX_WEBHOOK = "ValidatingWebhookConfiguration", "validate.nginx.ingress.kubernetes.io"
_CANARY = "nginx.ingress.kubernetes.io/canary"
# Annotations by which a controller tells apart Ingresses with one host and path.
_SETS_APART = ("/canary", "/router.entrypoints", "/listen-ports", "/conditions.", "/group.order")
_ADDRESSES = (
    "lbipam.cilium.io/ips",
    "io.cilium/lb-ipam-ips",
    "metallb.io/loadBalancerIPs",
    "metallb.universe.tf/loadBalancerIPs",
    "kube-vip.io/loadbalancerIPs",
)
_SHARING_KEYS = ("sharing-key", "allow-shared-ip")


class _Claim(NamedTuple):
    # Equal for two objects that cannot both have it.
    identity: object
    shown: str
    field: FieldPath


_Claimants = dict[tuple[str, object], list[tuple[Manifest, _Claim]]]


@check.cluster
def double_claims(change: Change) -> Iterator[Draft]:
    head, told = change.head, set()
    claimants: dict[tuple[str, str], _Claimants] = {}
    for manifest, before in change.applied:
        kind = manifest.id.group_kind
        if not (claims_of := _CLAIMS.get(kind)) or manifest.is_in_doubt:
            continue
        old = {claim.identity for claim in claims_of(before)} if before else set()
        fresh = [claim for claim in claims_of(manifest) if claim.identity not in old]
        for claim in () if change.was_hidden(manifest.owner.key) else fresh:
            if kind not in claimants:
                claimants[kind] = _claimants(change, kind)
            for rival, theirs in claimants[kind].get((manifest.id.destination, claim.identity), ()):
                if rival.id == manifest.id or (pair := frozenset((manifest.id, rival.id))) in told:
                    continue
                if draft := _clash(change, head, manifest, claim, rival, theirs):
                    told.add(pair)
                    yield draft


def _claimants(change: Change, kind: tuple[str, str]) -> _Claimants:
    leaving = (each.manifest for each in change.with_action(Action.REMOVED, Action.ORPHANED))
    found: _Claimants = {}
    for each in (*change.head.of_kind(*kind), *leaving):
        for claim in (
            _CLAIMS[kind](each) if each.id.group_kind == kind and not each.is_in_doubt else ()
        ):
            found.setdefault((each.id.destination, claim.identity), []).append((each, claim))
    return found


def _clash(
    change: Change,
    head: Inventory,
    manifest: Manifest,
    claim: _Claim,
    rival: Manifest,
    theirs: _Claim,
) -> Draft | None:
    fate = change.by_id.get(rival.id)
    is_pruned = fate is not None and fate.action is Action.REMOVED
    was = fate.before if fate else rival
    both = f"{named(manifest)} claims {claim.shown}, which {named(rival)} has too."
    rule, hint = CLAIMED_TWICE, "Give one of them another, or remove it."
    # The webhook compares with the Ingresses that the cluster already has.
    is_there = was and any(e.identity == claim.identity for e in _CLAIMS[was.id.group_kind](was))
    if is_pruned and manifest.applier != rival.applier:
        return None
    if is_there and change.base and _is_refused(head, manifest, rival, claim):
        rule, effect = INGRESS_REFUSED, "The webhook of ingress-nginx refuses it."
        if is_pruned:
            effect += " The old one is only deleted once the new one has been applied."
            hint = "Keep the old name, or remove the old Ingress in an earlier change."
    elif is_pruned or _can_share(manifest, rival, claim):
        return None
    else:
        effect = "Only one of them gets it."
    return rule.at(
        manifest.at(*claim.field),
        f"{both} {effect}",
        hint,
        key=f"{manifest.label} {rival.label}",
        related={"the other one": rival.at(*theirs.field)},
    )


def _maker(manifest: Manifest) -> object:
    return manifest.release and manifest.release.id


def _notes(manifest: Manifest, *parts: str) -> dict[str, object]:
    notes = map_at(manifest.masked, "metadata", "annotations")
    return {key: value for key, value in notes.items() if any(e in str(key) for e in parts)}


def _can_share(one: Manifest, other: Manifest, claim: _Claim) -> bool:
    if one.id.kind != "Service":
        return _notes(one, *_SETS_APART) != _notes(other, *_SETS_APART)
    if claim.field[-1] in ("nodePort", "clusterIP") or _ports(one) & _ports(other):
        return False
    keys = [set(map(str, _notes(each, *_SHARING_KEYS).values())) for each in (one, other)]
    # These two need a common key. Other load balancers share an address as it comes.
    needs_a_key = any(_notes(each, "cilium", "metallb") for each in (one, other))
    return bool(keys[0] & keys[1]) or not needs_a_key


def _ports(service: Manifest) -> set[str]:
    ports = (each for _, each in items_at(service, "spec", "ports"))
    return {f"{each.get('port')}/{each.get('protocol') or 'TCP'}" for each in ports}


def _is_refused(head: Inventory, ingress: Manifest, rival: Manifest, claim: _Claim) -> bool:
    if ingress.id.kind != "Ingress" or unknown_names(str(claim.identity)):
        return False
    if any(each.guesses(claim.shown) for each in (ingress, rival)):
        return False
    canaries = [_notes(each, _CANARY).get(_CANARY) for each in (ingress, rival)]
    if canaries not in ([None, None], ["true", "true"]):
        return False
    found = head.of_kinds(("IngressClass", _WEBHOOKS))
    near = [e for e in found if e.id.destination == ingress.id.destination and not e.is_in_doubt]
    # Each installation judges only its own class.
    installations = {
        _maker(each)
        for each in near
        if each.id.name == _class_of(ingress)
        and "ingress-nginx" in text_at(each.data, "spec", "controller")
    }
    return any(
        hook.get("name") == _NGINX_WEBHOOK
        and not (hook.get("namespaceSelector") or hook.get("objectSelector"))
        for each in near
        if _maker(each) in installations
        for _, hook in items_at(each, "webhooks")
    )


def _class_of(ingress: Manifest) -> str:
    data = ingress.masked
    return text_at(data, "spec", "ingressClassName") or text_at(
        data, "metadata", "annotations", "kubernetes.io/ingress.class"
    )


def _host_claim(scope: object, host: str, path: str, field: FieldPath) -> Iterator[_Claim]:
    """A domain from outside git is taken to be the same everywhere; the part before it is not."""
    word = host.removeprefix("*.").partition(".")[0]
    if word and not has_unknown([word, path, scope]):
        yield _Claim((as_json(scope), host, path), code(for_people(host + path)), field)


def _of_ingress(ingress: Manifest) -> Iterator[_Claim]:
    for field, rule in items_at(ingress, "spec", "rules"):
        for each in list_at(rule, "http", "paths"):
            host, path = text_at(rule, "host"), text_at(each, "path") or "/"
            yield from _host_claim(_class_of(ingress), host, path, (*field, "host"))


def _of_route(route: Manifest) -> Iterator[_Claim]:
    spec = map_at(route.masked, "spec")
    rules = list_at(spec, "rules")
    matches = [map_at(each) for rule in rules for each in list_at(rule, "matches") or [{}]]
    for _, parent in items_at(route, "spec", "parentRefs"):
        gateway = {"namespace": route.id.namespace, "kind": "Gateway", "group": GATEWAYS} | parent
        for index, host in enumerate(list_at(spec, "hostnames")):
            for match in matches:
                how = value_at(match, "path", "type") or "PathPrefix"
                path = text_at(match, "path", "value") or "/"
                scope = [sorted(map(str, gateway.items())), match | {"path": how}]
                yield from _host_claim(scope, str(host), path, ("spec", "hostnames", index))


def _of_service(service: Manifest) -> Iterator[_Claim]:
    for field, port in items_at(service, "spec", "ports"):
        if isinstance(number := port.get("nodePort"), int) and number:
            identity = number, port.get("protocol") or "TCP"
            shown = f"the node port {code(number)}"
            yield _Claim(identity, shown, (*field, "nodePort"))
    own = text_at(service.masked, "spec", "clusterIP")
    if own not in ("", "None") and not has_unknown(own):
        yield _Claim(own, f"the address {code(own)}", ("spec", "clusterIP"))
    if text_at(service.masked, "spec", "type") != "LoadBalancer":
        return
    notes = (("metadata", "annotations", each) for each in _ADDRESSES)
    for field in (*notes, ("spec", "loadBalancerIP")):
        for address in map(str.strip, text_at(service.masked, *field).split(",")):
            # kube-vip takes the last for a request to ask DHCP.
            if address and not has_unknown(address) and address != "0.0.0.0":
                yield _Claim(address, f"the address {code(address)}", field)


_CLAIMS: dict[tuple[str, str], Callable[[Manifest], Iterator[_Claim]]] = {
    (NETWORKING, "Ingress"): _of_ingress,
    (GATEWAYS, "HTTPRoute"): _of_route,
    ("", "Service"): _of_service,
}
