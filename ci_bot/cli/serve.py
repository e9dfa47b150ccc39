"""`ci-bot serve`, and the option that it shares with its two halves."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ci_bot.core.config.service import Settings

config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="CI_BOT_CONFIG",
    default=lambda: "app.yaml" if Path("app.yaml").is_file() else None,
    help="The settings. [default: app.yaml, if there is one here]",
)


def start(config: Path | None) -> "Settings":
    from ci_bot.core.config import service_loader, service_logging

    settings = service_loader.load(config)
    service_logging.start(settings.log_format)
    return settings


@click.command()
@config_option
def command(config: Path | None) -> None:
    """Run the bot: the receiver, the workers and, unless one is named, a Valkey."""
    from workers.service import serve

    settings = start(config)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(settings, config)
