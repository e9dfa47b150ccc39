"""What the rules about admission share: which objects are judged, and when a verdict is unsure."""

from collections.abc import Iterable, Iterator

from ci_bot.core.matching import labels_match
from ci_bot.core.objects import Json, ObjectId, list_at, map_at
from ci_bot.core.text import listing
from ci_bot.flux.metadata import is_ignored
from ci_bot.rules.api import Change, Draft, Place
from ci_bot.rules.api.admission import FromChart, Surroundings, rules_match
from ci_bot.rules.api.objects import Manifest, spaced
from ci_bot.rules.api.validation import Validator, normally_runs
from ci_bot.rules.coverage.hindrances import Hindrance, hindered
from ci_bot.rules.policy.admission import ADMISSION_NOT_CHECKED
from ci_bot.rules.policy.workloads import is_applied

ADMISSION = "admissionregistration.k8s.io"
NEEDS_SERVER = "needs the throw-away API server"


def judged(change: Change) -> Iterator[tuple[Manifest, Manifest | None]]:
    """Each object that is applied anew, with what the cluster holds now."""
    pairs = {each.after: each.before for each in change.objects if each.after}
    for manifest in change.reached if change.everything else ():
        pairs.setdefault(manifest, manifest)
    return (pair for pair in pairs.items() if is_applied(pair[0]) and not is_ignored(pair[0].data))


def has_unseen_values(manifest: Manifest) -> bool:
    """Whether its chart takes values from outside git, which may set anything."""
    return isinstance(manifest.made, FromChart) and bool(manifest.made.release.values.absent)


def webhook_matches(side: Surroundings, webhook: Json, manifest: Manifest) -> bool | None:
    """None if that depends on what git does not show."""
    if not rules_match(list_at(webhook, "rules"), manifest.id):
        return False
    labels = map_at(manifest.applied(), "metadata", "labels")
    if not labels_match(map_at(webhook, "objectSelector"), labels):
        return False
    selects = selects_namespace(side, map_at(webhook, "namespaceSelector"), manifest.id)
    return None if selects and list_at(webhook, "matchConditions") else selects


def selects_namespace(side: Surroundings, selector: Json, identity: ObjectId) -> bool | None:
    if not selector or not identity.namespace:
        return True
    labels = side.labels_of(identity.home)
    return None if labels is None else labels_match(selector, labels)


def may_be_mutated(change: Change, manifest: Manifest) -> bool:
    """Whether git has a webhook or policy that could alter a workload's pods first."""
    side, pod = Surroundings.after(change), manifest.id._replace(group="", kind="Pod")
    hooks = [
        hook
        for each in side.of_kind(ADMISSION, "MutatingWebhookConfiguration")
        for hook in list_at(each.data, "webhooks")
        if not map_at(hook, "objectSelector", "matchLabels")
        and selects_namespace(side, map_at(hook, "namespaceSelector"), pod) is not False
    ]
    kyverno = (
        r for each in side.of_group("kyverno.io") for r in list_at(each.data, "spec", "rules")
    )
    others = [
        *side.of_kind(ADMISSION, "MutatingAdmissionPolicy"),
        *side.of_kind("policies.kyverno.io", "MutatingPolicy"),
        *side.of_group("mutations.gatekeeper.sh"),
    ]
    return (
        any(rules_match(list_at(hook, "rules"), pod) for hook in hooks)
        or any(map_at(rule, "mutate") and "Pod" in str(rule.get("match")) for rule in kyverno)
        or any("pod" in str(each.data.get("spec")).lower() for each in others)
    )


def not_tried(place: Place, what: str, why: str, objects: Iterable[Manifest]) -> Draft:
    """`why` follows "which"."""
    names = listing(dict.fromkeys(map(spaced, objects)), most=3)
    message = f"{what}, which {why}, was not checked against {names}."
    return ADMISSION_NOT_CHECKED.at(place, message, key=f"{what} {why}")


def without_server(draft: Draft, validator: Validator) -> Draft:
    return hindered(draft, Hindrance(True) if validator.failure and normally_runs() else None)
