"""Turns a webhook into a queued task, without asking the forge anything."""

import json
import logging

from flask import Request
from redis import Redis
from werkzeug.exceptions import BadRequest, Forbidden, Unauthorized

from ci_bot.core.config.service import ForgeName, Settings
from ci_bot.core.config.service_loader import variable
from ci_bot.core.config.service_logging import about
from ci_bot.forges.events import Event, Headers, Hooks, Kind
from ci_bot.forges.registry import FORGES
from ci_bot.service.store import counters
from ci_bot.service.store.tasks import Task, Tasks

log = logging.getLogger(__name__)

Answer = tuple[dict[str, str], int]


def receive(settings: Settings, valkey: Redis, forge: ForgeName, request: Request) -> Answer:
    """What is ignored still gets a 2xx, since GitLab turns off a webhook that keeps failing."""
    hooks, own = FORGES[forge].hooks, settings.forge(forge)
    if not own.can_verify:
        raise Forbidden(f"No webhook is accepted until {variable(forge, 'webhook_secret')} is set.")
    headers = {name.lower(): value for name, value in request.headers}
    if not hooks.is_genuine(settings, headers, request.get_data()):
        log.warning("Refused a %s webhook: it does not match the webhook secret", forge)
        raise Unauthorized("The signature or token does not match the bot's webhook secret.")
    if not own.can_log_in:
        raise Forbidden(f"The bot cannot log in to {forge}. Its log says what to set.")
    if not (event := _read(settings, hooks, headers, request)):
        return {"status": "ignored", "reason": "This event needs no action."}, 200
    if not own.allows(event.repository):
        log.warning("Ignored %s, which is not in %s.repositories", event.repository, forge)
        return {"status": "ignored", "reason": "The repository is not on the allow-list."}, 200
    task = Task(forge=forge, event=event, delivery=hooks.delivery(headers)[:100])
    return _enqueue(settings, valkey, task)


def _read(settings: Settings, hooks: Hooks, headers: Headers, request: Request) -> Event | None:
    body = request.get_data()
    try:
        payload = json.loads(request.form["payload"] if body.startswith(b"payload=") else body)
        return hooks.read(settings, headers, payload)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise BadRequest("The body is not this event's JSON payload.") from None


def _enqueue(settings: Settings, valkey: Redis, task: Task) -> Answer:
    tasks = Tasks(valkey)
    if task.delivery and tasks.was_delivered(task.forge, task.delivery):
        return {"status": "duplicate"}, 200
    if task.event.kind is Kind.PUSH:
        tasks.add_once(task, settings.refresh_delay)
    else:
        tasks.add(task)
    tasks.mark_delivered(task)
    counters.add(valkey, "webhooks", forge=task.forge, kind=task.event.kind)
    with about(delivery=task.delivery, subject=task.subject):
        log.info("Queued: %s", task.event.kind)
    return {"status": "queued"}, 202
