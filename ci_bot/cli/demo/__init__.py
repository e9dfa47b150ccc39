"""`ci-bot demo`: a real forge, a small fleet and the bot, all on this machine."""

import signal
from contextlib import suppress
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ci_bot.cli.demo.stage import Result


@click.command()
@click.option("--once", is_flag=True, help="Print the comments and statuses, then stop everything.")
def command(once: bool) -> int:
    """Watch the bot review pull requests on a throw-away Gitea. Needs no account.

    Exits with 0 only if each verdict was the right one.
    """
    from ci_bot.cli.demo.gitea import ADMIN
    from ci_bot.cli.demo.stage import REPOSITORY, staged

    with staged(lambda step: click.echo(f"{step}…", err=True)) as stage:
        wrong = 0
        for result in stage.results():
            _show(result, once)
            wrong += not result.is_right
        if not once:
            click.echo(
                f"\nOpen {stage.server.url}/{REPOSITORY}/pulls\n"
                f"To push a fix or comment `/ci-bot help`, sign in as {ADMIN} with the password "
                f"{stage.server.password}.\nCtrl-C stops everything and removes it."
            )
            with suppress(KeyboardInterrupt):
                while True:
                    signal.pause()
    return int(wrong > 0)


def _show(result: "Result", in_full: bool) -> None:
    colour = "green" if result.state == "success" else "red"
    click.secho(f"\n{result.scene.title}: {result.scene.lesson}", bold=True)
    click.echo(f"  {click.style(result.state, fg=colour)}: {result.description}\n  {result.url}")
    if not result.is_right:
        expected = f"{result.scene.state}, mentioning {result.scene.mentions}"
        click.secho(f"  WRONG: this should be a {expected}", fg="red", bold=True)
    if in_full:
        for thread in result.threads:
            click.echo(f"  thread on {thread}")
        click.echo("".join(f"\n  │ {line}".rstrip() for line in result.summary.split("\n")))
