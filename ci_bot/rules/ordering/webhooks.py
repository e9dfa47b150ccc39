"""A webhook that cannot be reached refuses all that it intercepts, its own server included."""

from collections.abc import Iterator

from ci_bot.core.objects import Json, ObjectId, list_at, map_at, text_at
from ci_bot.rules.api import Inventory, Link, Manifest, Workload
from ci_bot.rules.policy.gates import ADMISSION, rules_match, selects_namespace, webhook_matches


def servers(view: Inventory, manifest: Manifest) -> Iterator[Link]:
    """The Services of those of its webhooks that fail closed."""
    for link in view.relations.links(manifest) if manifest.id.group == ADMISSION else ():
        if text_at(manifest.data, *link.field[:2], "failurePolicy") in ("", "Fail"):
            yield link


def intercepts(side: Inventory, server: Link, manifest: Manifest) -> bool:
    """False where git leaves a doubt."""
    webhook = _on_creation(server)
    return bool(manifest.id.namespace) and webhook_matches(side, webhook, manifest) is True


def intercepts_own_pods(side: Inventory, server: Link, workload: Manifest) -> bool:
    webhook = _on_creation(server)
    pod = ObjectId("", "Pod", workload.id.namespace, "", workload.id.destination)
    is_narrowed = webhook.get("objectSelector") or webhook.get("matchConditions")
    return (
        Workload(workload).makes_pods
        and workload.id.home == server.target.home
        and not is_narrowed
        and rules_match(webhook["rules"], pod)
        and selects_namespace(side, map_at(webhook, "namespaceSelector"), pod) is True
    )


def _on_creation(server: Link) -> Json:
    """The webhook, with only its rules for new objects in a namespace."""
    webhook = map_at(server.manifest.data, *server.field[:2])
    rules = [
        rule
        for rule in list_at(webhook, "rules")
        if any(each in list_at(rule, "operations") for each in ("CREATE", "*"))
        and text_at(rule, "scope") != "Cluster"
    ]
    return webhook | {"rules": rules}
