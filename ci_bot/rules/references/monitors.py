"""A monitor or alerting rule that no Prometheus in git selects."""

from collections.abc import Iterator

from ci_bot.core.objects import map_at, value_at
from ci_bot.core.text import code
from ci_bot.flux.relations import MONITORING
from ci_bot.rules.api import Change, Draft, check, warning
from ci_bot.rules.api.objects import Manifest, Search, is_in_doubt, named
from ci_bot.rules.references.selectors import may_match, shown_labels
from ci_bot.rules.references.wiring import Wire, Wiring, labels_of

MONITOR_NOT_SELECTED = warning(
    "monitor-not-selected",
    summary="No Prometheus selects a monitor or an alerting rule",
    example="a PrometheusRule lacks the `release` label that `ruleSelector` asks for",
    remedy="add the label",
)

# How the two fields begin by which a Prometheus selects each kind.
_SELECTED_BY = {
    "ServiceMonitor": "serviceMonitor",
    "PodMonitor": "podMonitor",
    "Probe": "probe",
    "ScrapeConfig": "scrapeConfig",
    "PrometheusRule": "rule",
}
_SERVERS = ("Prometheus", "PrometheusAgent", "ThanosRuler")
# Signs of other programs that read these kinds, with selectors of their own.
_OTHER_READERS = ("victoria-metrics", "prometheus.operator.", ".rules.kubernetes", "prometheusCR")


@check.cluster
def unselected_monitors(change: Change) -> Iterator[Draft]:
    return Wiring(_SELECTED_BY, _wires, _SERVERS, lambda monitor, server: True).drafts(change)


def _wires(side: Search, monitor: Manifest) -> Iterator[Wire]:
    if monitor.id.group != MONITORING:
        return
    # Exporters and adapters carry the name too, so only the stack has to be seen.
    stacks = side.releases_of("kube-prometheus", monitor.id)
    releases = dict.fromkeys([*stacks, *side.releases_of("prometheus", monitor.id)])
    refusals: dict[Manifest, Wire] = {}
    for found in (side.at_hand(_SERVERS), side.in_git(_SERVERS), side.made_by(releases, _SERVERS)):
        for server in found:
            if (server.id.group, server.id.destination) != (MONITORING, monitor.id.destination):
                continue
            refusal = _refusal(side, server, monitor)
            if refusal is None:
                yield Wire("selected")
                return
            if is_in_doubt(server):
                if not _is_heeded_by_others(side, server, monitor):
                    return
                refusal = refusal._replace(other_end=None)
            refusals[server] = refusal
    serverless = (each for each in stacks if each not in {server.release for server in refusals})
    if not refusals or not side.shows_all_of(serverless):
        return
    holders = ("HelmRelease", "ConfigMap", "OpenTelemetryCollector")
    if not any(any(side.in_git(holders, word)) for word in _OTHER_READERS):
        yield next(iter(refusals.values()))


def _is_heeded_by_others(side: Search, server: Manifest, monitor: Manifest) -> bool:
    """Values outside git could lift a selector. Not so if git's other monitors carry its labels."""
    selector = map_at(server.masked, "spec", f"{_SELECTED_BY[monitor.id.kind]}Selector")
    if may_match(selector, labels_of(monitor)):
        return False
    return any(may_match(selector, labels_of(each)) for each in side.in_git([monitor.id.kind]))


def _refusal(side: Search, server: Manifest, monitor: Manifest) -> Wire | None:
    stem = _SELECTED_BY[monitor.id.kind]
    field, scope = f"{stem}Selector", f"{stem}NamespaceSelector"
    spec = map_at(server.masked, "spec")
    if value_at(spec, field) is None:
        why, hint = f"has no {code(field)}", f"Set {code(field + ': {}')} there to select all."
    elif not may_match(map_at(spec, field), labels_of(monitor)):
        wanted = map_at(spec, field, "matchLabels")
        why = f"selects only those with {shown_labels(wanted) if wanted else 'other labels'}"
        hint = f"Add the labels that its {code(field)} asks for."
    elif not _looks_into(side, server, value_at(spec, scope), monitor):
        why = f"does not look into the namespace {code(monitor.id.namespace)}"
        field, hint = scope, f"Widen its {code(scope)}, or label the namespace as that asks."
    else:
        return None
    message = f"{named(monitor)} has no effect: {named(server)} {why}."
    draft = MONITOR_NOT_SELECTED.at(monitor.at("metadata", "name"), message, hint)
    return Wire("selected", draft, server.at("spec", field))


def _looks_into(side: Search, server: Manifest, selector: object, monitor: Manifest) -> bool:
    if selector is None:
        return server.id.namespace == monitor.id.namespace
    namespace = side.view.named(monitor.id.home) if selector else None
    return namespace is None or may_match(map_at(selector), labels_of(namespace))
