"""`ci-bot web`"""

from pathlib import Path

import click

from ci_bot.cli.serve import config_option, start


@click.command()
@config_option
def command(config: Path | None) -> None:
    """Run only the receiver, which queues webhooks and serves reports."""
    from ci_bot.service.receiver.server import serve

    serve(start(config))
