"""A port that the pod or Service at the other end does not have."""

from collections.abc import Iterator

from ci_bot.core.objects import PODS, FieldPath, Json, containers_in, list_at, text_at, value_at
from ci_bot.core.text import code, listing
from ci_bot.flux.conventions import ADDRESS
from ci_bot.flux.relations import ROUTES, fields_of
from ci_bot.rules.api import Change, Draft, Field, Inventory, Manifest, check, named, warning
from ci_bot.rules.references.objects import is_of_the_values
from ci_bot.rules.references.selectors import Selector, selectors_of, selects
from ci_bot.rules.references.wiring import PROBES, WORKLOADS, Wire, Wiring, has_unknown, items_at

WRONG_PORT = warning(
    "wrong-port",
    summary="A route, Service, probe, monitor or policy names a port that is not there",
    example="a route gives the container's port 8080, and the Service offers 80",
    remedy="use a port that the other end has",
)

# Of the kinds that select, the field that names a port of what they select.
_PORT_FIELDS = {
    "Service": "spec.ports[].targetPort",
    "ServiceMonitor": "spec.endpoints[].port",
    "PodMonitor": "spec.podMetricsEndpoints[].port",
    "NetworkPolicy": "spec.ingress[].ports[].port",
}
# A sidecar that is added on admission brings these.
_INJECTED_PORTS = ("http-envoy-prom", "linkerd-admin", "dapr-metrics")


@check.cluster
def wrong_ports(change: Change) -> Iterator[Draft]:
    for wiring in (
        Wiring((*ROUTES, "Ingress"), _backends, ["Service"], names),
        Wiring((*WORKLOADS, "ConfigMap"), _addresses, ["Service"], names),
        Wiring(_PORT_FIELDS, _selected, (*WORKLOADS, "Service"), selects),
        Wiring(WORKLOADS, _probes),
    ):
        yield from wiring.drafts(change)


def names(side: Inventory, subject: Manifest, other: Manifest) -> bool:
    return any(each.names(other.id) for each in side.relations.all_links(subject))


def _addresses(side: Inventory, caller: Manifest) -> Iterator[Wire]:
    for link in filter(is_of_the_values, side.relations.links(caller, "calls")):
        service = side.get(link.target)
        ports = [each for _, each in items_at(service, "spec", "ports")] if service else []
        offered = [each.get("port") for each in ports]
        # The name of a headless Service leads to the pods, on any port.
        if not service or not ports or value_at(service.data, "spec", "clusterIP") == "None":
            continue
        for found in ADDRESS.finditer(text_at(caller.masked, *link.field)):
            is_it = (found["name"], found["namespace"]) == (service.id.name, service.id.namespace)
            if not (is_it and (port := found["port"])) or has_unknown(offered):
                continue
            draft = WRONG_PORT.at(
                caller.at(*link.field),
                f"{named(caller)} calls port {code(port)} of {named(service)}, which does not "
                "offer it.",
                _it_has(offered),
            )
            fault = None if port in map(str, offered) else draft
            yield Wire(f"{service.label} {port}", fault, service.at("spec", "ports"))


def _backends(side: Inventory, route: Manifest) -> Iterator[Wire]:
    for link in (each for each in side.relations.links(route) if each.target.kind == "Service"):
        field: FieldPath = (*link.field[:-1], "port")
        if isinstance(port := value_at(route.masked, *field), dict):
            field += ("number" if "number" in port else "name",)
        port = value_at(route.masked, *field)
        service = side.get(link.target) if port else None
        if not service or text_at(service.data, "spec", "type") == "ExternalName":
            continue
        ports = [each for _, each in items_at(service, "spec", "ports")]
        offered = [each.get("name" if field[-1] == "name" else "port") for each in ports]
        if not ports or has_unknown([port, offered]):
            continue
        key = f"{service.label} {port}"
        if str(port) in map(str, offered):
            yield Wire(key)
            continue
        hint = _it_has(offered)
        if front := [each.get("port") for each in ports if each.get("targetPort") == port]:
            hint = f"That is the pod's port. Write the Service's, {code(front[0])}."
        message = (
            f"{named(route)} sends requests to port {code(port)} of {named(service)}, which does "
            "not offer it."
        )
        yield Wire(key, WRONG_PORT.at(route.at(*field), message, hint), service.at("spec", "ports"))


def _selected(side: Inventory, manifest: Manifest) -> Iterator[Wire]:
    fields = list(fields_of(manifest.masked, _PORT_FIELDS[manifest.id.kind]))
    for selector in selectors_of(side, manifest) if fields else ():
        if ends := selector.selected(side):
            for field in fields:
                yield from _port_of_selected(side, selector, field, ends)


def _port_of_selected(
    side: Inventory, selector: Selector, field: FieldPath, ends: list[Manifest]
) -> Iterator[Wire]:
    manifest, end = selector.manifest, ends[0]
    port = value_at(manifest.masked, *field)
    declared = [each for one in ends for each in _ports_of(one)]
    offered = [
        each.get("name" if isinstance(port, str) else "containerPort") for _, each in declared
    ]
    is_a_range = value_at(manifest.masked, *field[:-1], "endPort")
    if has_unknown([port, offered]) or port in _INJECTED_PORTS or is_a_range:
        return
    if port in offered:
        yield Wire(str(port))
        return
    message = f"{named(manifest)} names the port {code(port)}, which {named(end)} does not have."
    hint = _it_has(offered)
    if isinstance(port, str):
        # A chart may list the ports of features that are off, and its user cannot help that.
        is_weak = manifest.release is not None and manifest.release is end.release
    else:
        # A pod can listen on a number that it does not declare.
        is_weak = True
        is_policy = manifest.id.kind == "NetworkPolicy"
        if is_policy and (behind := _behind_service_port(side, selector, port, end)):
            message += " A policy is matched against the pod's port, not the Service's."
            hint, is_weak = f"Write {code(behind)}.", False
        elif not declared:
            return
    at = declared[0][0] if declared else end.at("spec")
    yield Wire(str(port), WRONG_PORT.at(manifest.at(*field), message, hint), at, is_weak)


def _behind_service_port(side: Inventory, policy: Selector, port: object, pods: Manifest) -> object:
    """The pod's port, if the policy allows only the Service's port in front of it."""
    data = policy.manifest.masked
    allowed = [value_at(data, *each) for each in fields_of(data, _PORT_FIELDS["NetworkPolicy"])]
    numbers = {text_at(e, "name"): e.get("containerPort") for _, e in _ports_of(pods)}
    services = side.of_kind("", "Service", pods.id.home)
    for service in (each for each in services if selects(side, each, pods)):
        for _, each in items_at(service, "spec", "ports"):
            target = each.get("targetPort") or port
            number = numbers.get(target) if isinstance(target, str) else target
            if each.get("port") == port and target not in allowed and number not in allowed:
                return number
    return None


def _ports_of(manifest: Manifest) -> Iterator[tuple[Field, Json]]:
    holders: list[FieldPath] = [("spec",)]
    if manifest.id.group_kind in PODS:
        holders = [path for path, _ in containers_in(manifest.masked)]
    for holder in holders:
        for path, port in items_at(manifest, *holder, "ports"):
            yield manifest.at(*path), port


def _probes(side: Inventory, workload: Manifest) -> Iterator[Wire]:
    """The kubelet looks a port's name up in the probe's own container."""
    for path, container in containers_in(workload.masked):
        declared = list_at(container, "ports")
        for field in ((probe, way, "port") for probe in PROBES for way in ("httpGet", "tcpSocket")):
            port = value_at(container, *field)
            by = "name" if isinstance(port, str) else "containerPort"
            offered = [value_at(each, by) for each in declared]
            if not port or not (declared or by == "name") or has_unknown([port, offered]):
                continue
            name = text_at(container, "name")
            if port in offered or (by == "name" and port.isdigit()):
                yield Wire(f"{name} {port}")
                continue
            draft = WRONG_PORT.at(
                workload.at(*path, *field),
                f"A probe of {named(workload)} asks the port {code(port)}, which its container "
                f"{code(name)} does not have.",
                _it_has(offered),
            )
            yield Wire(f"{name} {port}", draft, is_weak=by != "name")


def _it_has(ports: list[object]) -> str:
    known = dict.fromkeys(map(str, filter(None, ports)))
    return (
        f"Use one that it has: {listing(known)}." if known else "Declare a port of that name there."
    )
