"""Webhooks and constraints that judge a changed object, and that nothing here runs."""

from collections.abc import Iterator

from ci_bot.core.matching import matches
from ci_bot.core.objects import ANY, list_at, map_at, text_at
from ci_bot.rules.api import Change, Draft, Inventory, Manifest, Validator, Workload, check, named
from ci_bot.rules.policy.gates import ADMISSION, not_tried, selects_namespace, webhook_matches
from ci_bot.rules.policy.promql import checks_rules

_VALIDATING = "ValidatingWebhookConfiguration"
_ONLY_THERE = "only the cluster can run"
# Gatekeeper's webhook matches everything, and says only what its constraints do.
_GATEKEEPER = "gatekeeper.sh"


@check.with_server
def other_gates(change: Change, validator: Validator) -> Iterator[Draft]:
    changed = [each.after for each in change.objects if each.after and each.after.is_applied]
    if not changed:
        return
    side = change.head
    webhooks = side.webhooks_for(_VALIDATING, {each.id.group for each in changed})
    for gate in dict.fromkeys([*webhooks, *side.of_kind(f"constraints.{_GATEKEEPER}", ANY)]):
        applies = _calls if gate.id.group == ADMISSION else _constrains
        near = (each for each in changed if each.id.destination == gate.id.destination)
        if gate.id.group == ADMISSION and gate not in changed:
            near = (each for each in near if each not in validator.judged_live)
        if met := [
            each for each in near if each.id.group != ADMISSION and applies(side, gate, each)
        ]:
            yield not_tried(gate.at("metadata", "name"), named(gate), _ONLY_THERE, met)


def _calls(side: Inventory, configuration: Manifest, manifest: Manifest) -> bool:
    return any(
        webhook_matches(side, each, manifest) is not False
        for each in list_at(configuration.data, "webhooks")
        if not checks_rules(each) and not text_at(each, "name").endswith(_GATEKEEPER)
    )


def _constrains(side: Inventory, constraint: Manifest, manifest: Manifest) -> bool:
    spec, identity = map_at(constraint.data, "spec"), manifest.id
    if text_at(spec, "enforcementAction") in ("dryrun", "warn"):
        return False
    kinds = [identity.group_kind, *([("", "Pod")] if Workload(manifest).makes_pods else [])]
    entries = list_at(spec, "match", "kinds")
    has_kind = not entries or any(
        _lists(entry, "apiGroups", group) and _lists(entry, "kinds", kind)
        for entry in entries
        for group, kind in kinds
    )
    match = map_at(spec, "match")
    excluded = list_at(match, "excludedNamespaces")
    return (
        has_kind
        and (not identity.namespace or _lists(match, "namespaces", identity.namespace))
        and not any(matches(str(each), identity.namespace) for each in excluded)
        and selects_namespace(side, map_at(match, "namespaceSelector"), identity) is not False
    )


def _lists(holder: object, field: str, name: str) -> bool:
    """An empty list stands for all."""
    return any(matches(str(each), name) for each in list_at(holder, field) or ["*"])
