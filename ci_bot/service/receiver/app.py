"""The routes."""

import gzip
import logging

from flask import Flask, Response, jsonify, request
from flask.typing import ResponseReturnValue
from redis import RedisError
from werkzeug.exceptions import HTTPException, NotFound

from ci_bot.core.config.service import FORGE_NAMES, ForgeName, Settings
from ci_bot.service.receiver import metrics, webhooks
from ci_bot.service.store import pages
from ci_bot.service.store.connection import connect

log = logging.getLogger(__name__)

# The most that GitHub and GitLab send.
_LARGEST_WEBHOOK = 25 * 1024 * 1024
_PRIVATE = {
    "Cache-Control": "private, no-store",
    "Referrer-Policy": "no-referrer",  # the address is all that guards a report
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "X-Robots-Tag": "noindex",
}


def create_app(settings: Settings) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_WEBHOOK
    valkey = connect(settings, timeout=3)

    @app.post(f"/webhooks/<any({', '.join(FORGE_NAMES)}):forge>", strict_slashes=False)
    def webhook(forge: ForgeName) -> ResponseReturnValue:
        return webhooks.receive(settings, valkey, forge, request)

    @app.get("/healthz")
    def health() -> ResponseReturnValue:
        return {"status": "ok"}

    @app.get("/readyz")
    def readiness() -> ResponseReturnValue:
        valkey.ping()
        return {"status": "ok"}

    @app.get("/metrics")
    def totals() -> ResponseReturnValue:
        return Response(metrics.exposition(valkey), content_type=metrics.CONTENT_TYPE)

    @app.get("/reports/<report_id>")
    def report(report_id: str) -> ResponseReturnValue:
        if not (page := pages.get(valkey, report_id)):
            again = f"{settings.commands.prefix} recheck"
            raise NotFound(f"No such report, or it has expired. Comment `{again}` for a new one.")
        headers = _PRIVATE | {"Content-Security-Policy": page.policy}
        if request.accept_encodings["gzip"]:
            return page.gzipped, headers | {"Content-Encoding": "gzip"}
        return gzip.decompress(page.gzipped), headers

    @app.errorhandler(RedisError)
    def unavailable(error: RedisError) -> ResponseReturnValue:
        log.error("Valkey is unavailable: %s", error)
        return {"status": "unavailable", "reason": "Valkey is down."}, 503, {"Retry-After": "10"}

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> ResponseReturnValue:
        return jsonify(status="refused", reason=error.description), error.code or 500

    return app
