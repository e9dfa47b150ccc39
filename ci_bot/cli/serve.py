"""`ci-bot serve`, and its two halves: `web` and `worker`."""

import signal
from contextlib import suppress
from pathlib import Path

import click

from ci_bot.core.config import service_loader, service_logging
from ci_bot.core.config.service import Settings

config_option = click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="CI_BOT_CONFIG",
    default=lambda: "app.yaml" if Path("app.yaml").is_file() else None,
    help="The settings. [default: app.yaml, if there is one here]",
)


def _start(config: Path | None) -> Settings:
    settings = service_loader.load(config)
    service_logging.start(settings.log_format)
    return settings


@click.command()
@config_option
def serve(config: Path | None) -> None:
    """Run the bot: the receiver, the workers and, unless one is named, a Valkey."""
    from workers import service

    settings = _start(config)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        service.serve(settings, config)


@click.command()
@config_option
def web(config: Path | None) -> None:
    """Run only the receiver, which queues webhooks and serves reports."""
    from ci_bot.service import receiver

    receiver.serve(_start(config))


@click.command()
@config_option
def worker(config: Path | None) -> None:
    """Run only a worker, which reviews what receivers have queued."""
    from workers.worker import work

    work(_start(config), config)
