"""Verifies and reads GitLab's webhooks."""

import base64
import hashlib
import hmac
import time

from ci_bot.core.config.service import Settings
from ci_bot.core.objects import Json, map_at, text_at
from ci_bot.forges import events
from ci_bot.forges.events import Event, EventKind, Headers

DELIVERY_HEADERS: tuple[str, ...] = ("webhook-id", "idempotency-key")
# An update does not reliably say what changed, so the job compares with what it last reviewed.
_MERGE_REQUEST_ACTIONS = {
    "open": EventKind.LOOK,
    "update": EventKind.LOOK,
    "close": EventKind.LOOK,
    "merge": EventKind.LOOK,
    "reopen": EventKind.RERUN,
}
_SIGNATURE_SECONDS = 300


def is_genuine(settings: Settings, headers: Headers, body: bytes) -> bool:
    """Every proof that is configured must hold."""
    secret, key = settings.gitlab.webhook_secret, settings.gitlab.signing_token
    if secret and not events.matches(headers.get("x-gitlab-token", ""), secret.get_secret_value()):
        return False
    return _is_signed(key.get_secret_value(), headers, body) if key else bool(secret)


def read(settings: Settings, headers: Headers, payload: Json) -> Event | None:
    repository = text_at(payload, "project", "path_with_namespace")
    details = map_at(payload, "object_attributes")
    match payload.get("object_kind"):
        case "merge_request" if kind := _MERGE_REQUEST_ACTIONS.get(details.get("action", "update")):
            commit = text_at(details, "last_commit", "id")
            return Event(kind=kind, repository=repository, number=details["iid"], commit=commit)
        case "note" if _is_new_comment(details):
            reference = f"{text_at(details, 'discussion_id')}/{details['id']}"
            number = payload["merge_request"]["iid"]
            return events.command(settings, repository, number, reference, details["note"])
        case "push":
            return events.push(repository, payload)
        case "pipeline":
            return _pipeline(repository, details, map_at(payload, "merge_request"), payload)
    return None


def _is_new_comment(note: Json) -> bool:
    is_new = note.get("action", "create") == "create"
    return is_new and note["noteable_type"] == "MergeRequest" and not note.get("system")


def _pipeline(repository: str, pipeline: Json, request: Json, payload: Json) -> Event | None:
    """A new head pipeline has shed the status. An external one is made by a status itself."""
    if pipeline.get("source") in ("external", "parent_pipeline") or pipeline.get("tag"):
        return None
    if request and request.get("target_project_id") in (None, payload["project"].get("id")):
        return Event(kind=EventKind.LOOK, repository=repository, number=request["iid"])
    return Event(kind=EventKind.LOOK, repository=repository, commit=pipeline["sha"])


def _is_signed(token: str, headers: Headers, body: bytes) -> bool:
    sent = headers.get("webhook-timestamp", "")
    try:
        key = base64.b64decode(token.removeprefix("whsec_"), validate=True)
        if not key or abs(time.time() - int(sent)) > _SIGNATURE_SECONDS:
            return False
    except (ValueError, OverflowError):
        return False
    signed = f"{headers.get('webhook-id', '')}.{sent}.".encode() + body
    expected = "v1," + base64.b64encode(hmac.digest(key, signed, hashlib.sha256)).decode()
    return any(events.matches(s, expected) for s in headers.get("webhook-signature", "").split())
