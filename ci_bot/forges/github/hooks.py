"""Verifies and reads GitHub's webhooks."""

import re

from ci_bot.core.config.service import Settings
from ci_bot.core.objects import Json, map_at, text_at
from ci_bot.forges import events
from ci_bot.forges.events import Event, EventKind, Headers

DELIVERY_HEADERS: tuple[str, ...] = ("x-github-delivery",)
_PULL_REQUEST_ACTIONS = {
    "opened": EventKind.LOOK,
    "synchronize": EventKind.LOOK,
    "ready_for_review": EventKind.LOOK,
    "closed": EventKind.LOOK,
    "reopened": EventKind.RERUN,
}
QUEUE_BRANCH = re.compile(r"gh-readonly-queue/(?P<target>.+)/pr-(?P<number>\d+)-[0-9a-f]+$")


def is_genuine(settings: Settings, headers: Headers, body: bytes) -> bool:
    signature = headers.get("x-hub-signature-256", "").removeprefix("sha256=")
    return events.is_signed(settings.github.webhook_secret, body, signature)


def read(settings: Settings, headers: Headers, payload: Json) -> Event | None:
    repository = text_at(payload, "repository", "full_name")
    match headers.get("x-github-event"), payload.get("action"):
        case "pull_request", _:
            return _pull_request(settings, repository, payload)
        case "issue_comment", "created" if "pull_request" in payload["issue"]:
            place, number, comment = "issue", payload["issue"]["number"], payload["comment"]
        case "pull_request_review_comment", "created":
            place, number, comment = "line", payload["pull_request"]["number"], payload["comment"]
        case "pull_request_review", "submitted":
            place, number, comment = "review", payload["pull_request"]["number"], payload["review"]
        case "push", _ if not QUEUE_BRANCH.search(payload["ref"]):
            return events.push(repository, payload)
        case ("check_run" | "check_suite") as name, "rerequested":
            return _rerun(settings, repository, payload[name])
        case "merge_group", "checks_requested":
            group = payload["merge_group"]
            return queue_event(repository, group["head_ref"], group["head_sha"], group["base_sha"])
        case _:
            return None
    reference = f"{place}/{comment['id']}"
    return events.command(settings, repository, number, reference, comment["body"] or "")


def _pull_request(settings: Settings, repository: str, payload: Json) -> Event | None:
    action = payload["action"]
    retargeted = action == "edited" and "base" in map_at(payload, "changes")
    relabelled = action in ("labeled", "unlabeled") and settings.github.filters_by_label
    if not (
        kind := EventKind.LOOK if retargeted or relabelled else _PULL_REQUEST_ACTIONS.get(action)
    ):
        return None
    pull = payload["pull_request"]
    return Event(
        kind=kind, repository=repository, number=pull["number"], commit=pull["head"]["sha"]
    )


def _rerun(settings: Settings, repository: str, check: Json) -> Event:
    branch = text_at(check.get("check_suite", check), "head_branch")
    if QUEUE_BRANCH.match(branch):
        return queue_event(repository, f"refs/heads/{branch}", check["head_sha"], "")
    name, of_a_branch = text_at(check, "name"), f"{settings.status_name}/"
    if name.startswith(of_a_branch):
        watched = name.removeprefix(of_a_branch)
        return Event(kind=EventKind.WATCH, repository=repository, branch=watched, asked=True)
    # GitHub lists no pull requests for a fork's commit, so the run carries the number itself.
    own = text_at(check, "external_id")
    number = int(own) if own.isdecimal() else 0
    return Event(
        kind=EventKind.RERUN,
        repository=repository,
        number=number,
        commit=check["head_sha"],
        asked=True,
    )


def queue_event(repository: str, ref: str, commit: str, base: str) -> Event:
    if not (parts := QUEUE_BRANCH.search(ref)):
        raise ValueError("not a merge queue's branch")
    return Event(
        kind=EventKind.QUEUE,
        repository=repository,
        number=int(parts["number"]),
        branch=parts["target"],
        ref=ref,
        commit=commit,
        base=base,
    )
