"""A route that its Gateway does not take, and a reference across namespaces without a grant."""

from collections.abc import Iterator

from ci_bot.core.matching import nearest
from ci_bot.core.objects import ANY, Json, list_at, map_at, text_at, value_at
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import set_value
from ci_bot.flux.relations import GATEWAYS, ROUTES
from ci_bot.rules.api import Change, Draft, Inventory, Link, Manifest, check, locate, named, warning
from ci_bot.rules.references.ports import names
from ci_bot.rules.references.selectors import may_match
from ci_bot.rules.references.wiring import Wire, Wiring, has_unknown, items_at, labels_of

ROUTE_NOT_ATTACHED = warning(
    "route-not-attached",
    summary="No listener of its Gateway takes a route",
    example="`sectionName` is misspelt, or the listener admits only its own namespace",
    remedy="correct `parentRefs`, or the listener's `allowedRoutes`",
)
REFERENCE_NOT_GRANTED = warning(
    "reference-not-granted",
    summary="A route or Gateway reaches into another namespace without a ReferenceGrant",
    example="`backendRefs` names a Service of another namespace",
    remedy="add a ReferenceGrant beside the target",
)

# What a listener takes, unless `allowedRoutes.kinds` says.
_KINDS_BY_PROTOCOL = {
    "HTTP": ("HTTPRoute", "GRPCRoute"),
    "HTTPS": ("HTTPRoute", "GRPCRoute"),
    "TLS": ("TLSRoute", "TCPRoute"),
    "TCP": ("TCPRoute",),
    "UDP": ("UDPRoute",),
}


@check.cluster
def detached_routes(change: Change) -> Iterator[Draft]:
    def attaches_through(side: Inventory, route: Manifest, end: Manifest) -> bool:
        return route.id.home == end.id or names(side, route, end)

    def needs(side: Inventory, subject: Manifest, grant: Manifest) -> bool:
        return any(each.target.home == grant.id.home for each in _crossing(side, subject))

    yield from Wiring(ROUTES, _parents, ("Gateway", "Namespace"), attaches_through).drafts(change)
    yield from Wiring((*ROUTES, "Gateway"), _grants, ["ReferenceGrant"], needs).drafts(change)


def _parents(side: Inventory, route: Manifest) -> Iterator[Wire]:
    for link in (each for each in side.relations.links(route) if each.target.kind == "Gateway"):
        reference = map_at(route.masked, *link.field[:-1])
        if has_unknown(reference) or not (gateway := side.get(link.target)):
            continue
        key = f"{gateway.label} {text_at(reference, 'sectionName')}"
        yield Wire(key, _refusal(side, link, gateway), gateway.at("spec", "listeners"))


def _refusal(side: Inventory, link: Link, gateway: Manifest) -> Draft | None:
    """Narrows the listeners as a controller does, and says at which step none is left."""
    route, parent = link.manifest, link.field[:-1]
    listeners = [each for _, each in items_at(gateway, "spec", "listeners")]
    if not listeners:
        return None

    for field, own, words in (("sectionName", "name", "named"), ("port", "port", "on port")):
        wanted, offered = value_at(route.masked, *parent, field), [e.get(own) for e in listeners]
        if not wanted or has_unknown(offered):
            continue
        listeners = [each for each in listeners if each.get(own) == wanted]
        if not listeners:
            at = locate(route, *parent, field)
            close = nearest(str(wanted), map(str, offered)) if own == "name" else None
            return ROUTE_NOT_ATTACHED.at(
                at,
                _serves_nothing(route, gateway, f"has no listener {words} {code(wanted)}"),
                f"Did you mean {code(close)}?" if close else f"It has {listing(offered)}.",
                object=route,
                fix=set_value(side.tree, at, str(wanted), close) if close else None,
            )
    if not (listeners := [each for each in listeners if _takes_kind(each, route.id.kind)]):
        why = f"has no such listener that takes a {route.id.kind}"
        hint = "Attach it to a listener of the right `protocol`."
    elif not (listeners := [each for each in listeners if _admits(side, gateway, each, route)]):
        why = f"has no such listener that admits routes from {code(route.id.namespace)}"
        hint = "Set `allowedRoutes.namespaces` on the listener, or label the namespace as it asks."
    elif not any(_shares_a_host(each, route) for each in listeners):
        why = f"listens there only for {listing(text_at(e, 'hostname') for e in listeners)}"
        hint = "Correct the route's `hostnames`, or attach it to another listener."
    else:
        return None
    return ROUTE_NOT_ATTACHED.at(route.at(*link.field), _serves_nothing(route, gateway, why), hint)


def _serves_nothing(route: Manifest, gateway: Manifest, why: str) -> str:
    return f"{named(route)} serves nothing through {named(gateway)}, which {why}."


def _takes_kind(listener: Json, kind: str) -> bool:
    listed = [text_at(each, "kind") for each in list_at(listener, "allowedRoutes", "kinds")]
    kinds = listed or _KINDS_BY_PROTOCOL.get(text_at(listener, "protocol"), ROUTES)
    return kind in kinds or has_unknown(listed)


def _admits(side: Inventory, gateway: Manifest, listener: Json, route: Manifest) -> bool:
    allowed = map_at(listener, "allowedRoutes", "namespaces")
    source = allowed.get("from") or "Same"
    if source == "Same":
        return route.id.namespace == gateway.id.namespace
    namespace = side.get(route.id.home) if source == "Selector" else None
    return namespace is None or may_match(map_at(allowed, "selector"), labels_of(namespace))


def _shares_a_host(listener: Json, route: Manifest) -> bool:
    own, hosts = text_at(listener, "hostname"), list_at(route.masked, "spec", "hostnames")
    if not own or not hosts or has_unknown([own, hosts]):
        return True
    return any(_covers(own, str(each)) or _covers(str(each), own) for each in hosts)


def _covers(pattern: str, host: str) -> bool:
    return pattern == host or (pattern.startswith("*.") and host.endswith(pattern[1:]))


def _crossing(side: Inventory, manifest: Manifest) -> Iterator[Link]:
    for link in side.relations.links(manifest) if manifest.id.group == GATEWAYS else ():
        if has_unknown(map_at(manifest.masked, *link.field[:-1])):
            continue
        if link.target.kind in ("Service", "Secret") and link.target.home != manifest.id.home:
            yield link


def _grants(side: Inventory, manifest: Manifest) -> Iterator[Wire]:
    for link in _crossing(side, manifest):
        target = link.target
        if any(
            _allows(each, link) for each in side.of_kind(GATEWAYS, "ReferenceGrant", target.home)
        ):
            yield Wire(str(target))
        elif not side.doubt(target.beside(GATEWAYS, "ReferenceGrant", ANY)):
            draft = REFERENCE_NOT_GRANTED.at(
                manifest.at(*link.field[:-1], "namespace"),
                f"{named(manifest)} names {named(target)}, and no "
                "ReferenceGrant in that namespace allows it.",
                f"Add one there, from {manifest.id.kind}s of {code(manifest.id.namespace)} to "
                f"{target.kind}s.",
            )
            # Whoever makes the namespace outside git may make the grant too.
            is_in_git = side.get(target.home) or side.get(target)
            yield Wire(str(target), draft, is_weak=not is_in_git)


def _allows(grant: Manifest, link: Link) -> bool:
    source, target, spec = link.manifest.id, link.target, map_at(grant.masked, "spec")
    is_from = any(
        [text_at(each, key) for key in ("group", "kind", "namespace")]
        == [source.group, source.kind, source.namespace]
        for each in list_at(spec, "from")
    )
    is_to = any(
        text_at(each, "kind") == target.kind
        and text_at(each, "group") in ("", "core")
        and text_at(each, "name") in ("", target.name)
        for each in list_at(spec, "to")
    )
    return (is_from and is_to) or has_unknown(spec)
