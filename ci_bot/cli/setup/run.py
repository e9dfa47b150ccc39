"""The steps of `ci-bot setup`. Each can be repeated."""

import os
import re
import secrets
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
from pydantic import SecretStr

from ci_bot.cli.serve import config_option
from ci_bot.cli.setup import github_app, saving
from ci_bot.core.config.service import (
    FORGE_NAMES,
    INSTANCE_NAME,
    REPOSITORY_PATH,
    ForgeName,
    ForgeSettings,
    Settings,
    one_word,
    section_of,
)
from ci_bot.core.config.service_loader import Key, forge_variable, load
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.mirror import Mirror
from ci_bot.core.objects import Json
from ci_bot.core.text import printable
from ci_bot.forges.administration import Administration
from ci_bot.forges.errors import Refused
from ci_bot.forges.gitea.administration import GiteaAdministration
from ci_bot.forges.github.administration import GitHubAdministration
from ci_bot.forges.gitlab.administration import GitLabAdministration
from ci_bot.forges.registry import connect

_ADMINISTRATIONS: dict[ForgeName, type[Administration]] = {
    "github": GitHubAdministration,
    "gitlab": GitLabAdministration,
    "gitea": GiteaAdministration,
}
_ADMIN_TOKEN = "CI_BOT_SETUP_TOKEN"
# What the bot needs in order to reach its forge, wherever it was given.
_SAVED = (
    "url api_url ca_file poll_seconds app_id private_key token webhook_secret signing_token"
).split()


@dataclass
class Setup:
    kind: ForgeName
    # Of the instance.
    name: str
    config: Path
    env_file: Path | None
    # What the options, the user's answers and the forge have added to the settings.
    given: dict[Key, saving.Value] = field(default_factory=dict)
    admin_token: str = field(default_factory=lambda: os.environ.get(_ADMIN_TOKEN, ""), repr=False)

    @property
    def settings(self) -> Settings:
        saved = saving.read_environment(self.env_file) if self.env_file else {}
        environment = saved | dict(os.environ) | saving.as_variables(self.given)
        return load(self.config if self.config.exists() else None, environment)

    @property
    def own(self) -> ForgeSettings:
        return self.settings.forge(self.name)

    @property
    def webhook(self) -> str:
        """Empty for a bot that only polls."""
        if self.own.poll_seconds and not self.own.can_verify:
            return ""
        return f"{self.settings.public_url}/webhooks/{self.name}"

    def give(self, **values: saving.Value | None) -> None:
        for setting, value in values.items():
            if value is not None:
                self.given[(*section_of(self.name), setting)] = value

    def complete(self, repositories: tuple[str, ...]) -> None:
        """Asks for what is missing. Where GitHub has no token, an App is to be registered."""
        if not self.own.url:
            self.give(url=_ask("The forge's address", "Give --url."))
        if self.webhook and not self.settings.public_url:
            remedy = "Give --public-url, or --poll if the forge cannot reach the bot."
            self.given["public_url",] = _ask("Where the forge reaches the bot", remedy)
        if self.kind != "github" and not self.own.token:
            remedy = f"Set {forge_variable(self.name, 'token')} (docs/{self.kind}.md)."
            self.give(token=SecretStr(_ask("The bot's token", remedy, hide_input=True)))
        if self.webhook and self.own.token and not self.own.can_verify:
            self.give(webhook_secret=SecretStr(secrets.token_hex()))
        # Named in full, a repository gets its status even while it has no cluster.
        unnamed = [each for each in repositories if each.lower() not in self.own.named]
        self.give(repositories=[*self.own.repositories, *unnamed])

    def save(self) -> None:
        own, values = self.own, dict(self.given)
        for setting in (each for each in _SAVED if getattr(own, each, None)):
            value = getattr(own, setting)
            values[(*section_of(self.name), setting)] = (
                str(value.absolute()) if isinstance(value, Path) else value
            )
        if public_url := self.settings.public_url:
            values["public_url",] = public_url
        if self.env_file:
            files = saving.save_environment(self.env_file, values)
        else:
            files = saving.save_settings(self.config, values)
        _done(f"Wrote {', '.join(map(str, files))}.")

    def register_app(self, owner: str, port: int) -> None:
        def save(app: Json) -> None:
            secret = SecretStr(app["webhook_secret"]) if self.webhook else None
            self.give(app_id=app["id"], private_key=SecretStr(app["pem"]), webhook_secret=secret)
            _done(f"Created the App {app['html_url']}.")
            self.save()

        # GitHub gives out the key once, so a place that cannot be written to must show before.
        self.save()
        github = self.settings.through(self.name).github
        page = github_app.register(github, owner, self.webhook, port, save)
        click.echo(f"Install it on the repositories, at {printable(page)}")

    def as_admin(self, step: Callable[[Settings], None], what: str) -> None:
        """With the bot's own token if that is enough, and otherwise with an administrator's."""
        reason = "The App may not do that itself."
        if self.admin_token or not self.own.is_app:
            try:
                return step(self._with_the_admin_token())
            except Refused as refusal:
                if self.admin_token or refusal.status not in (403, 404):
                    raise CiBotError(f"Could not {what}. {refusal}") from None
                reason = "The bot's own token may not do that."
        remedy = f"{reason} Set {_ADMIN_TOKEN} to an administrator's, and run this again."
        question = f"To {what}, a token that administers the repository (it is not saved)"
        self.admin_token = _ask(question, f"Could not {what}. {remedy}", hide_input=True)
        return self.as_admin(step, what)

    def _with_the_admin_token(self) -> Settings:
        settings = self.settings.through(self.name)
        if not self.admin_token:
            return settings
        try:
            token = one_word(SecretStr(self.admin_token.strip()))
        except ValueError as error:
            raise CiBotError(f"The administrator's token {error}.") from None
        login = {"token": token, **({"app_id": None} if self.own.is_app else {})}
        return settings.model_copy(update={self.kind: self.own.model_copy(update=login)})

    def check_access(self, repository: str, branch: str) -> None:
        forge = connect(self.settings, self.name, repository)
        try:
            forge.home()
        except Refused as refusal:
            raise CiBotError(
                f"The bot cannot see {repository} at {self.own.url}. Check the spelling, and give "
                f"it access (docs/{self.kind}.md). {refusal}"
            ) from None
        if branch:  # a rule for a misspelt one would protect nothing
            Mirror(forge.remote).probe(branch)
        _done(f"{forge.me.name} can read {repository}.")

    def add_webhook(self, repository: str) -> None:
        administration = _ADMINISTRATIONS[self.kind]
        self.as_admin(
            lambda settings: administration(settings, repository).set_webhook(self.webhook),
            f"add the webhook to {repository}",
        )
        _done(f"{repository} sends its webhooks to {self.webhook}.")

    def offer_to_require(self, repository: str, branch: str, agreed: bool | None) -> None:
        administration, status = _ADMINISTRATIONS[self.kind], self.settings.status_name
        if agreed is None and sys.stdin.isatty():
            click.echo(administration.side_effects)
            agreed = click.confirm(f"Make merges into {repository} wait for {status}?")
        elif agreed:
            click.echo(administration.side_effects)
        if not agreed:
            click.echo(f"Left the merge rules of {repository} as they are. --require changes them.")
            return

        def require(settings: Settings) -> None:
            forge = connect(settings, self.kind, repository)
            target = branch or forge.home().default_branch
            if not forge.requires_status(target):
                app_id = self.settings.through(self.name).github.app_id
                administration(settings, repository).require(target, app_id)
            _done(f"Merges into {target} of {repository} wait for {status}.")

        self.as_admin(require, f"require {status} in {repository}")


def _ask(question: str, remedy: str, **options: Any) -> str:
    """`remedy` is for where nobody can answer."""
    if not sys.stdin.isatty():
        raise CiBotError(remedy)
    return str(click.prompt(question, **options)).strip()


def _done(message: str) -> None:
    click.echo(f"{click.style('✓', fg='green')} {printable(message)}")


@click.command()
@click.argument("forge", type=click.Choice(FORGE_NAMES))
@click.argument("repositories", metavar="REPOSITORY...", nargs=-1, required=True)
@click.option("--url", help="The forge's address. [default: github.com or gitlab.com]")
@click.option("--public-url", help="Where the forge and people reach the bot.")
@click.option(
    "--poll",
    type=click.IntRange(min=0),
    metavar="SECONDS",
    help="Ask the forge this often, and add no webhook. 0 goes back to webhooks.",
)
@click.option(
    "--require/--no-require", default=None, help="Make merges wait for the status. [default: ask]"
)
@click.option("--branch", default="", help="The branch to protect. [default: the default branch]")
@click.option("--instance", metavar="NAME", help="Set up a further server or login, by this name.")
@click.option(
    "--env-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write variables for a container or systemd, and leave app.yaml alone.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="For the page on 127.0.0.1 that creates a GitHub App. [default: any]",
)
@config_option
def command(
    forge: ForgeName,
    repositories: tuple[str, ...],
    url: str | None,
    public_url: str | None,
    poll: int | None,
    require: bool | None,
    branch: str,
    instance: str | None,
    env_file: Path | None,
    port: int,
    config: Path | None,
) -> None:
    """Connect the bot to REPOSITORY (such as team/fleet), and write its settings.

    It creates a GitHub App or a webhook, and offers to make the status required. It asks for what
    the options and the environment do not give.
    """
    if not all(re.fullmatch(REPOSITORY_PATH, each) for each in repositories):
        raise click.UsageError("Name a repository by its path on the forge, such as team/fleet.")
    setup = Setup(forge, instance or forge, config or Path("app.yaml"), env_file)
    if instance:
        if instance in FORGE_NAMES or not re.fullmatch(INSTANCE_NAME, instance):
            raise click.UsageError("--instance takes a name of your own, such as corp or eu-2.")
        setup.give(forge=forge)
    setup.give(url=url, poll_seconds=poll)
    if public_url:
        setup.given["public_url",] = public_url
    setup.complete(repositories)
    if setup.own.can_log_in:
        for repository in repositories:
            setup.check_access(repository, branch)
        setup.save()
    else:
        owners = {each.partition("/")[0].lower() for each in repositories}
        if len(owners) > 1:
            raise click.UsageError("An App serves one owner. Set the others up with --instance.")
        setup.register_app(repositories[0].partition("/")[0], port)
        if sys.stdin.isatty():
            click.pause("Press any key once it is installed.")
    if not setup.webhook:
        _done(f"The bot polls every {setup.own.poll_seconds} s, so it needs no webhook.")
    for repository in repositories:
        if setup.webhook and not setup.own.is_app:
            setup.add_webhook(repository)
        setup.offer_to_require(repository, branch, require)
    _say_what_is_next(setup, repositories[0])


def _say_what_is_next(setup: Setup, repository: str) -> None:
    config = (
        "" if setup.config == Path("app.yaml") else f" --config {shlex.quote(str(setup.config))}"
    )
    start = (
        f"with the variables in {setup.env_file}"
        if setup.env_file
        else f"with `ci-bot serve{config}`"
    )
    click.echo(
        f"\nStart the bot {start}. Once it runs, "
        f"`ci-bot doctor {repository} --forge {setup.name}{config}` checks it all."
    )
