"""Verifies and reads Gitea's webhooks. Forgejo sends the same headers beside its own."""

from ci_bot.core.config.service import Settings
from ci_bot.core.objects import Json, text_at
from ci_bot.forges import events
from ci_bot.forges.events import Event, EventKind, Headers

DELIVERY_HEADERS: tuple[str, ...] = ("x-gitea-delivery",)
_PULL_REQUEST_ACTIONS = {
    "opened": EventKind.LOOK,
    "synchronized": EventKind.LOOK,
    "edited": EventKind.LOOK,  # a retarget, among others
    "closed": EventKind.LOOK,
    "reopened": EventKind.RERUN,
}


def is_genuine(settings: Settings, headers: Headers, body: bytes) -> bool:
    signature = headers.get("x-gitea-signature", "")
    return events.is_signed(settings.gitea.webhook_secret, body, signature)


def read(settings: Settings, headers: Headers, payload: Json) -> Event | None:
    repository = text_at(payload, "repository", "full_name")
    match headers.get("x-gitea-event"), text_at(payload, "action"):
        case "pull_request", action if kind := _PULL_REQUEST_ACTIONS.get(action):
            number, head = payload["number"], payload["pull_request"]["head"]["sha"]
            return Event(kind=kind, repository=repository, number=number, commit=head)
        case "pull_request", "label_updated" | "label_cleared" if settings.gitea.filters_by_label:
            return Event(kind=EventKind.LOOK, repository=repository, number=payload["number"])
        case "issue_comment", "created" if payload.get("is_pull"):
            number, comment = payload["issue"]["number"], payload["comment"]
            reference = f"issue/{comment['id']}"
            return events.command(settings, repository, number, reference, comment["body"])
        case "pull_request_comment" | "pull_request_approved" | "pull_request_rejected", "reviewed":
            # The payload names neither the review nor its comments, only who sent it and its text.
            reference, text = (
                f"reviewer/{payload['sender']['id']}",
                text_at(payload, "review", "content"),
            )
            number, of_text = payload["number"], f"{reference}/{events.fingerprint(text)}"
            return events.command(settings, repository, number, of_text, text) or Event(
                kind=EventKind.COMMAND, repository=repository, number=number, comment=reference
            )
        case "push", _:
            return events.push(repository, payload)
    return None
