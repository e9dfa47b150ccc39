"""The whole service on one machine."""

import logging
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from ci_bot.core.config.service import Settings
from ci_bot.core.folders import data_folder
from ci_bot.core.tools.programs import KUSTOMIZE
from ci_bot.service.receiver.server import listen
from workers import valkey
from workers.supervisor import Part, accepts, running

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 60


def serve(settings: Settings, config: Path | None) -> None:
    """Until it is interrupted. A job that the end cuts short runs again at the next start."""
    listen(settings).close()
    KUSTOMIZE.path()
    with ExitStack() as stack:
        parts, environment = [], dict(os.environ)
        if not settings.redis_url:
            folder = settings.valkey_dir or data_folder() / "valkey"
            server, environment["CI_BOT_REDIS_URL"] = stack.enter_context(valkey.embedded(folder))
            parts.append(server)
        program = [sys.executable, "-P", "-m", "ci_bot"]
        options = ["--config", str(config.absolute())] if config else []
        own = [
            Part(f"ci-bot {name}", [*program, name, *options], environment)
            for name in ("web", *["worker"] * settings.workers)
        ]
        stack.enter_context(running(own, _DRAIN_SECONDS))
        stack.callback(log.info, "Stopping once running jobs have finished")
        own[0].wait_until(lambda: accepts(settings.host, settings.port))
        while True:
            time.sleep(0.5)
            for part in (*parts, *own):
                part.revive()
