"""A monitor or alerting rule that no Prometheus in git selects."""

from collections.abc import Iterator

from ci_bot.core.objects import ANY, ObjectId, map_at, value_at
from ci_bot.core.text import code
from ci_bot.flux.relations import MONITORING
from ci_bot.rules.api import Change, Draft, Inventory, Manifest, check, named, warning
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
    return Wiring(_SELECTED_BY, _wires, _SERVERS, lambda *_: True).drafts(change)


def _wires(side: Inventory, monitor: Manifest) -> Iterator[Wire]:
    if monitor.id.group != MONITORING:
        return
    refusals = []
    for server in side.of_kinds(_SERVERS):
        if (server.id.group, server.id.destination) != (MONITORING, monitor.id.destination):
            continue
        refusal = _refusal(side, server, monitor)
        if refusal is None:
            yield Wire("selected")
            return
        if server.is_in_doubt:
            if not _is_heeded_by_others(side, server, monitor):
                return
            refusal = refusal._replace(other_end=None)
        refusals.append(refusal)
    if not refusals:
        return
    holders = side.of_kinds(("HelmRelease", "OpenTelemetryCollector", "VMAgent", "VMAlert"))
    configs = side.applied_of_kind("", "ConfigMap")
    if any(word in each.document.text for each in (*holders, *configs) for word in _OTHER_READERS):
        return
    # A chart that is not seen may have a further Prometheus, if its values speak of one.
    doubt = side.doubt(ObjectId(MONITORING, "Prometheus", ANY, ANY, monitor.id.destination))
    unseen = (each for each in doubt.releases if not each.loaded) if doubt else ()
    if not any("kube-prometheus" in repr(each.manifest.data.get("spec")) for each in unseen):
        yield refusals[0]


def _is_heeded_by_others(side: Inventory, server: Manifest, monitor: Manifest) -> bool:
    """Values outside git could lift a selector. Not so if git's other monitors carry its labels."""
    selector = map_at(server.masked, "spec", f"{_SELECTED_BY[monitor.id.kind]}Selector")
    if may_match(selector, labels_of(monitor)):
        return False
    return any(
        may_match(selector, labels_of(each))
        for each in side.applied_of_kind(MONITORING, monitor.id.kind)
    )


def _refusal(side: Inventory, server: Manifest, monitor: Manifest) -> Wire | None:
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


def _looks_into(side: Inventory, server: Manifest, selector: object, monitor: Manifest) -> bool:
    if selector is None:
        return server.id.namespace == monitor.id.namespace
    namespace = side.get(monitor.id.home) if selector else None
    return namespace is None or may_match(map_at(selector), labels_of(namespace))
