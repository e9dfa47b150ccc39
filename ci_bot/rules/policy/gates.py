"""What the rules about admission share: which objects are judged, and when a verdict is unsure."""

from collections.abc import Iterable, Iterator

from ci_bot.core.matching import labels_match
from ci_bot.core.objects import ANY, Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.text import listing
from ci_bot.rules.api import (
    Draft,
    Inventory,
    Manifest,
    Place,
    Validator,
    normally_runs,
    not_checked,
    spaced,
)
from ci_bot.rules.coverage.hindrances import Hindrance, hindered

ADMISSION_NOT_CHECKED = not_checked(
    "admission-not-checked",
    summary="A policy, webhook, namespace's limits or account's rights could not be tried",
    example="a webhook matches a changed object; a policy's parameters are not in git",
    remedy="keep parameters and bindings in git",
)
ADMISSION = "admissionregistration.k8s.io"
NEEDS_SERVER = "needs the throw-away API server"


def reconciled(side: Inventory) -> Iterator[Manifest]:
    """Flux dry-runs every object on every pass, so a new policy also meets those that are there."""
    return (each for one in side.render_all() for each in one.current if each.is_applied)


def webhook_matches(side: Inventory, webhook: Json, manifest: Manifest) -> bool | None:
    """None if that depends on what git does not show."""
    if not rules_match(list_at(webhook, "rules"), manifest.id):
        return False
    labels = map_at(manifest.applied(), "metadata", "labels")
    if not labels_match(map_at(webhook, "objectSelector"), labels):
        return False
    selects = selects_namespace(side, map_at(webhook, "namespaceSelector"), manifest.id)
    return None if selects and list_at(webhook, "matchConditions") else selects


def selects_namespace(side: Inventory, selector: Json, identity: ObjectId) -> bool | None:
    if not selector or not identity.namespace:
        return True
    labels = side.labels_of_namespace(identity.home)
    return None if labels is None else labels_match(selector, labels)


def may_be_mutated(side: Inventory, manifest: Manifest) -> bool:
    """Whether git has a webhook or policy that could alter a workload's pods first."""
    pod = manifest.id._replace(group="", kind="Pod")
    hooks = [
        hook
        for each in side.of_kind(ADMISSION, "MutatingWebhookConfiguration")
        for hook in list_at(each.data, "webhooks")
        if not map_at(hook, "objectSelector", "matchLabels")
        and selects_namespace(side, map_at(hook, "namespaceSelector"), pod) is not False
    ]
    kyverno = (
        r for each in side.of_kind("kyverno.io", ANY) for r in list_at(each.data, "spec", "rules")
    )
    others = [
        *side.of_kind(ADMISSION, "MutatingAdmissionPolicy"),
        *side.of_kind("policies.kyverno.io", "MutatingPolicy"),
        *side.of_kind("mutations.gatekeeper.sh", ANY),
    ]
    return (
        any(rules_match(list_at(hook, "rules"), pod) for hook in hooks)
        or any(map_at(rule, "mutate") and "Pod" in str(rule.get("match")) for rule in kyverno)
        or any("pod" in str(each.data.get("spec")).lower() for each in others)
    )


def resource_of(kind: str, crd: Json | None = None) -> str:
    """Its name in a URL or a rule. Without a CRD, by the pattern that built-in kinds follow."""
    name = kind.lower()
    if crd or name == "endpoints":
        return text_at(crd, "spec", "names", "plural") or name
    if name.endswith("y") and not name.endswith(("ay", "ey")):
        return f"{name[:-1]}ies"
    return f"{name}es" if name.endswith("s") else f"{name}s"


def rules_match(rules: list[Json], identity: ObjectId) -> bool:
    """Whether the rules of a webhook, or of a policy in their form, cover applying an object."""
    wanted = {
        "apiGroups": (identity.group, "*"),
        "resources": (resource_of(identity.kind), "*", "*/*"),
        "operations": ("CREATE", "UPDATE", "*"),
    }
    return any(
        all(any(each in list_at(rule, field) for each in words) for field, words in wanted.items())
        for rule in rules
    )


def not_tried(place: Place, what: str, why: str, objects: Iterable[Manifest]) -> Draft:
    """`why` follows "which"."""
    names = listing(dict.fromkeys(map(spaced, objects)), most=3)
    message = f"{what}, which {why}, was not checked against {names}."
    return ADMISSION_NOT_CHECKED.at(place, message, key=f"{what} {why}")


def without_server(draft: Draft, validator: Validator) -> Draft:
    return hindered(draft, Hindrance(True) if validator.failure and normally_runs() else None)
