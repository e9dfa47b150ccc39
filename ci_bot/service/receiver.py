"""The web server. It turns a webhook into a queued task, without asking the forge anything."""

import json
import logging
import socket

from flask import Flask, Response, jsonify, request
from flask.typing import ResponseReturnValue
from gunicorn.app.base import BaseApplication  # type: ignore[import-untyped]
from redis import Redis, RedisError
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException, Unauthorized

from ci_bot.core.config.service import Settings
from ci_bot.core.config.service_loader import advice, forge_setting, forge_variable
from ci_bot.core.config.service_logging import about
from ci_bot.core.config.source_loader import idle_credentials
from ci_bot.core.errors import CiBotError
from ci_bot.forges.events import Event, EventKind, Headers, Hooks
from ci_bot.forges.registry import FORGES
from ci_bot.service import metrics, report_pages
from ci_bot.service.store.connection import connect, trouble
from ci_bot.service.store.tasks import Task, Tasks

log = logging.getLogger(__name__)

# The most that GitHub and GitLab send.
_LARGEST_WEBHOOK = 25 * 1024 * 1024
_LONGEST_DELIVERY_ID = 100

Answer = tuple[dict[str, str], int]


def create_app(settings: Settings) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_WEBHOOK
    valkey = connect(settings, timeout=3)

    @app.post(
        f"/webhooks/<any({', '.join(map(repr, settings.forges))}):forge>", strict_slashes=False
    )
    def webhook(forge: str) -> ResponseReturnValue:
        return receive(settings.through(forge), valkey, forge)

    @app.get("/healthz")
    def health() -> ResponseReturnValue:
        return {"status": "ok"}

    @app.get("/readyz")
    def readiness() -> ResponseReturnValue:
        Tasks(valkey).rehearse()
        return {"status": "ok"}

    @app.get("/metrics")
    def totals() -> ResponseReturnValue:
        return Response(metrics.exposition(valkey), content_type=metrics.CONTENT_TYPE)

    @app.get("/reports/", defaults={"report_id": ""})
    @app.get("/reports/<path:report_id>")
    def report(report_id: str) -> ResponseReturnValue:
        return report_pages.answer(settings, valkey, report_id)

    @app.errorhandler(RedisError)
    def unavailable(error: RedisError) -> ResponseReturnValue:
        reason, remedy = trouble(error)
        log.error("%s %s (%s)", reason, remedy, error)
        if request.endpoint == "report":
            return report_pages.notice(503, "Reports are unavailable", "Try again in a minute.")
        return {"status": "unavailable", "reason": reason}, 503, {"Retry-After": "10"}

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> ResponseReturnValue:
        return jsonify(status="refused", reason=error.description), error.code or 500

    return app


def receive(settings: Settings, valkey: Redis, forge: str) -> Answer:
    """What is ignored still gets a 2xx, since GitLab turns off a webhook that keeps failing."""
    own = settings.forge(forge)
    hooks = FORGES[own.kind].hooks
    if not own.can_verify:
        secret = forge_variable(forge, "webhook_secret")
        raise Forbidden(f"No webhook is accepted until {secret} is set.")
    headers = {name.lower(): value for name, value in request.headers}
    if not hooks.is_genuine(settings, headers, request.get_data()):
        log.warning("Refused a %s webhook: it does not match the webhook secret", forge)
        raise Unauthorized("The signature or token does not match the bot's webhook secret.")
    if not own.can_log_in:
        raise Forbidden(f"The bot cannot log in to {forge}. Its log says what to set.")
    if not (event := _read(settings, hooks, headers)):
        return {"status": "ignored", "reason": "This event needs no action."}, 200
    if not own.allows(event.repository):
        listed = forge_setting(forge, "repositories")
        log.warning("Ignored %s, which is not in %s", event.repository, listed)
        return {"status": "ignored", "reason": "The repository is not on the allow-list."}, 200
    delivery = next(filter(None, map(headers.get, hooks.DELIVERY_HEADERS)), "")
    task = Task(forge=forge, event=event, delivery=delivery[:_LONGEST_DELIVERY_ID])
    return _enqueue(settings, valkey, task)


def _read(settings: Settings, hooks: Hooks, headers: Headers) -> Event | None:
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
    if task.event.kind is EventKind.PUSH:
        tasks.add_once(task, settings.refresh_delay)
    else:
        tasks.add(task)
    tasks.mark_delivered(task)
    metrics.add(valkey, "webhooks", forge=task.forge, kind=task.event.kind)
    with about(delivery=task.delivery, subject=task.subject):
        log.info("Queued: %s", task.event.kind)
    return {"status": "queued"}, 202


def listen(settings: Settings) -> socket.socket:
    """gunicorn would retry a port that is taken, and then name no remedy."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise CiBotError(
            f"Cannot listen on {settings.host} port {settings.port}: "
            f"{str(error.strerror).partition(' (')[0]}. Set CI_BOT_HOST or CI_BOT_PORT."
        ) from None


def serve(settings: Settings) -> None:
    app = create_app(settings)
    options = {
        "bind": f"fd://{listen(settings).detach()}",
        "worker_class": "gthread",
        "threads": 16,
        "graceful_timeout": 5,
        "loglevel": "warning",
        "control_socket_disable": True,
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name in options.keys() & self.cfg.settings.keys():
                self.cfg.set(name, options[name])

        def load(self) -> Flask:
            return app

    _announce(settings)
    Server().run()


def _announce(settings: Settings) -> None:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    address = f"http://{host}:{settings.port}"
    log.info("Listening on %s", address)
    for name, forge in settings.forges.items():
        if forge.can_log_in and forge.poll_seconds:
            log.info("Workers poll %s every %d s", forge.url, forge.poll_seconds)
        if forge.can_log_in and forge.can_verify:
            url = f"{settings.public_url or address}/webhooks/{name}"
            log.info("Point the webhooks of %s at %s", forge.url, url)
    for line in (*advice(settings), *idle_credentials(settings)):
        log.warning("%s", line)
