"""The webhooks that snapshots show, where they meet a changed object."""

from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.objects import Json, ObjectId, list_at, text_at
from ci_bot.core.text import code, listing
from ci_bot.rules.api import Change, Draft, FleetChange, Manifest, Snapshot, check
from ci_bot.rules.coverage.snapshots import WEBHOOKS_DIFFER
from ci_bot.rules.policy.gates import ADMISSION, rules_match, webhook_matches

_KINDS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")


class _Webhook(NamedTuple):
    configuration: ObjectId
    spec: Json

    @property
    def name(self) -> str:
        return text_at(self.spec, "name")


@check.fleet
def differing_webhooks(fleet: FleetChange) -> Iterator[Draft]:
    """Also against clusters that the change does not reach: they may run the objects already."""
    snapshots = {each.name: each.head.cluster.snapshot for each in fleet.clusters}
    known = {name: each for name, each in snapshots.items() if each and _shows_webhooks(each)}
    if len(known) < 2 or not any(each.objects for each in fleet.clusters):
        return
    webhooks = {name: list(_webhooks(each)) for name, each in known.items()}
    for change in (each for each in fleet.clusters if each.name in known):
        kinds = _changed_kinds(change)
        for webhook in webhooks[change.name]:
            # The first changed object of each kind, by the clusters that intercept that kind.
            met: dict[tuple[str, ...], list[Manifest]] = {}
            for manifests in kinds.values():
                having = tuple(
                    n for n, some in webhooks.items() if _has(some, webhook, manifests[0])
                )
                if len(having) < len(known) and (first := _first_met(change, webhook, manifests)):
                    met.setdefault(having, []).append(first)
            for having, manifests in met.items():
                yield WEBHOOKS_DIFFER.at(
                    manifests[0].at("kind"),
                    f"By their snapshots, the webhook {code(webhook.name)} intercepts "
                    f"{listing(each.id.kind for each in manifests)} on {listing(having)}, and not "
                    f"on {listing(name for name in known if name not in having)}.",
                    "The same object may fare differently there. Only a live dry run can tell.",
                    key=webhook.name,
                    related={"the webhook": known[change.name].place_of(webhook.configuration)},
                ).on(change.name)


def _shows_webhooks(snapshot: Snapshot) -> bool:
    return all(snapshot.objects(kind) is not None for kind in _KINDS)


def _webhooks(snapshot: Snapshot) -> Iterator[_Webhook]:
    for identity in (each for kind in _KINDS for each in snapshot.ids(kind)):
        yield from (_Webhook(identity, e) for e in list_at(snapshot.get(identity), "webhooks"))


def _has(webhooks: list[_Webhook], wanted: _Webhook, manifest: Manifest) -> bool:
    namesakes = (each.spec for each in webhooks if each.name == wanted.name)
    return any(rules_match(list_at(each, "rules"), manifest.id) for each in namesakes)


def _changed_kinds(change: Change) -> dict[tuple[str, str], list[Manifest]]:
    found: dict[tuple[str, str], list[Manifest]] = {}
    for each in (each.after for each in change.objects if each.after):
        if each.is_applied and not each.id.destination and each.id.group != ADMISSION:
            found.setdefault(each.id.group_kind, []).append(each)
    return found


def _first_met(change: Change, webhook: _Webhook, manifests: list[Manifest]) -> Manifest | None:
    if any(each.id == webhook.configuration and not each.after for each in change.objects):
        return None
    side = change.head
    return next((e for e in manifests if webhook_matches(side, webhook.spec, e) is not False), None)
