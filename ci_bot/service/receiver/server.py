"""Serves the routes with gunicorn."""

import logging
import socket

from flask import Flask
from gunicorn.app.base import BaseApplication  # type: ignore[import-untyped]

from ci_bot.core.config.service import FORGE_NAMES, Settings
from ci_bot.core.config.service_loader import advice
from ci_bot.core.errors import CiBotError
from ci_bot.service.receiver.app import create_app

log = logging.getLogger(__name__)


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
    for name in FORGE_NAMES:
        if settings.forge(name).can_log_in and settings.forge(name).can_verify:
            url = f"{settings.public_url or address}/webhooks/{name}"
            log.info("Point the webhooks of %s at %s", settings.forge(name).url, url)
    for line in advice(settings):
        log.warning("%s", line)
