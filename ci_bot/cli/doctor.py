"""`ci-bot doctor`"""

import re
from pathlib import Path

import click

from ci_bot.cli.serve import config_option
from ci_bot.core.config.service import REPOSITORY_PATH, Settings
from ci_bot.core.config.service_loader import load
from ci_bot.core.text import printable
from ci_bot.service.doctor import diagnoses, in_use

_COLOURS = {"ok": "green", "unknown": "blue", "warning": "yellow", "problem": "red"}


@click.command()
@click.argument("repository", required=False)
@click.option(
    "--forge",
    metavar="NAME",
    help="Where REPOSITORY is: github, gitlab, gitea or one of `instances`. "
    "[default: the only forge in use]",
)
@click.option("--branch", default="", help="The branch to protect. [default: the default branch]")
@config_option
def command(repository: str | None, forge: str | None, branch: str, config: Path | None) -> int:
    """Check the bot's set-up, and that of REPOSITORY (such as team/fleet)."""
    settings, levels = load(config), set()
    if forge and forge not in settings.forges:
        raise click.UsageError(f"--forge takes one of {', '.join(settings.forges)}.")
    if repository:
        forge = _forge_of(repository, forge, settings)
    for level, subject, message, remedy in diagnoses(settings, forge, repository, branch):
        levels.add(level)
        label = click.style(f"{level:7}", fg=_COLOURS[level])
        click.echo(f"{label}  {subject}: {printable(message)}")
        for line in remedy.splitlines():
            click.echo(f"{'':9}{printable(line)}")
    if not repository:
        click.echo("Name a repository to check its webhook, the bot's rights and the blocking.")
    return int("problem" in levels)


def _forge_of(repository: str, named: str | None, settings: Settings) -> str | None:
    used = in_use(settings)
    if not re.fullmatch(REPOSITORY_PATH, repository):
        raise click.UsageError("Name the repository by its path on the forge, such as team/fleet.")
    if named and named not in used:
        page = f"docs/{settings.forge(named).kind}.md"
        raise click.UsageError(f"The bot has no credentials for {named}. See {page}.")
    if not named and len(used) > 1:
        raise click.UsageError(f"Say where it is with --forge: {', '.join(used)}.")
    return named or next(iter(used), None)
