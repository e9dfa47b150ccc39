"""Starts Gitea and the bot, opens the demo's pull requests, and shows what the bot says."""

import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click

from ci_bot.cli.demo import gitea
from ci_bot.cli.demo.changes import CHANGES, DemoChange
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.command import Git
from ci_bot.core.tools.programs import KUSTOMIZE, VALKEY
from ci_bot.forges.protocol import State
from workers.supervisor import Process, accepts, running

REPOSITORY = "shop/fleet"
_BOT, _AUTHOR = "ci-bot", "author"
_ANSWER_SECONDS = 600


@dataclass(frozen=True)
class Result:
    """As read back from Gitea."""

    change: DemoChange
    url: str
    state: str
    description: str
    summary: str
    threads: list[str]

    @property
    def is_right(self) -> bool:
        return self.state == self.change.state and self.change.mentions in self.summary


@dataclass(frozen=True)
class Demo:
    server: gitea.Server
    log: Path

    def results(self) -> Iterator[Result]:
        api = self.server.api(root=f"/repos/{REPOSITORY}")
        for number, change in enumerate(CHANGES, 1):
            deadline = time.monotonic() + _ANSWER_SECONDS
            pull = api.call("GET", f"/pulls/{number}")
            path = f"/commits/{pull['head']['sha']}/status"
            while (combined := api.call("GET", path))["state"] in ("", State.PENDING):
                if time.monotonic() > deadline:
                    raise CiBotError(f"The bot did not answer:\n{gitea.end_of(self.log)}")
                time.sleep(0.2)
            comments = api.call("GET", f"/issues/{number}/comments")
            threads = [
                f"{comment['path']}:{comment['position'] or comment['original_position']}"
                for review in api.call("GET", f"/pulls/{number}/reviews")
                for comment in api.call("GET", f"/pulls/{number}/reviews/{review['id']}/comments")
            ]
            summary = "\n".join(comment["body"].partition("-->")[2].strip() for comment in comments)
            description = combined["statuses"][0]["description"]
            yield Result(change, pull["html_url"], combined["state"], description, summary, threads)


@contextmanager
def _running_demo() -> Iterator[Demo]:
    """Everything is gone afterwards, except for the installed programs."""
    for program in (KUSTOMIZE, VALKEY):  # here, where the user sees why it takes a while
        program.path()
    os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ci-bot-demo-")))
        _progress("Starting Gitea")
        server = stack.enter_context(gitea.throw_away())
        for user in (_BOT, _AUTHOR):
            server.add_user(user)
        _progress("Starting the bot")
        port, secret, log = gitea.free_port(), secrets.token_hex(), folder / "bot.log"
        stack.enter_context(_bot(server, port, secret, log))
        _progress(f"Pushing a fleet of three clusters, and opening {len(CHANGES)} pull requests")
        webhook = f"http://127.0.0.1:{port}/webhooks/gitea"
        server.host(REPOSITORY, {_BOT: "admin", _AUTHOR: "write"}, webhook, secret)
        _propose(server, folder / "fleet")
        yield Demo(server, log)


@contextmanager
def _bot(server: gitea.Server, port: int, secret: str, log: Path) -> Iterator[None]:
    # None of the user's own settings: they could point the demo at a real queue or forge.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("CI_BOT_") or name.endswith(("_PATH", "_DATA_DIR"))
    }
    own = {
        "PORT": str(port),
        "PUBLIC_URL": f"http://127.0.0.1:{port}",
        "OFFLINE": "true",
        "REFRESH_DELAY": "2",
        "VALKEY_DIR": str(log.with_name("valkey")),
        "CACHE_DIR": str(log.with_name("cache")),
        "GITEA_URL": server.url,
        "GITEA_TOKEN": server.token(_BOT, gitea.BOT_SCOPES),
        "GITEA_WEBHOOK_SECRET": secret,
    }
    environment = inherited | {f"CI_BOT_{name}": value for name, value in own.items()}
    with log.open("wb") as output:
        command = [sys.executable, "-m", "ci_bot", "serve"]
        bot = Process("The bot", command, environment, log.parent, output=output)
        with running([bot], grace=90):
            try:
                bot.wait_until(lambda: accepts("127.0.0.1", port))
            except CiBotError:
                raise CiBotError(f"The bot did not start:\n{gitea.end_of(log)}") from None
            yield


def _progress(step: str) -> None:
    click.echo(f"{step}…", err=True)


def _propose(server: gitea.Server, work: Path) -> None:
    shutil.copytree(Path(__file__).with_name("fleet"), work)
    remote = server.remote(REPOSITORY)
    git = Git(work, {**remote.variables, "GIT_CONFIG_GLOBAL": os.devnull})
    identity = ("-c", f"user.name={_AUTHOR}", "-c", f"user.email={_AUTHOR}@example.com")

    def commit(message: str) -> None:
        git.run("add", "--all")
        git.run(*identity, "commit", "--message", message)

    git.run("init", "--initial-branch=main")
    commit("Run the shop on three clusters")
    git.run("push", remote.url, "main")
    server.protect(REPOSITORY, "ci-bot")
    for change in CHANGES:
        git.run("switch", "--create", change.branch, "main")
        for edit in change.edits:
            file = work / edit.file
            file.parent.mkdir(exist_ok=True)
            file.write_text(file.read_text().replace(edit.old, edit.new) if edit.old else edit.new)
        commit(change.title)
    git.run("push", remote.url, *(change.branch for change in CHANGES))
    for change in CHANGES:
        pull = {"base": "main", "head": change.branch, "title": change.title}
        body = {"body": f"This one shows {change.lesson}."}
        server.api(_AUTHOR).call("POST", f"/repos/{REPOSITORY}/pulls", pull | body)


@click.command()
@click.option("--once", is_flag=True, help="Print the comments and statuses, then stop everything.")
def command(once: bool) -> int:
    """Watch the bot review pull requests on a throw-away Gitea. Needs no account.

    Exits with 0 only if each verdict was the right one.
    """
    with _running_demo() as demo:
        wrong = 0
        for result in demo.results():
            _show(result, once)
            wrong += not result.is_right
        if not once:
            click.echo(
                f"\nOpen {demo.server.url}/{REPOSITORY}/pulls\n"
                f"To push a fix, or comment `/ci-bot accept` or `/ci-bot help`, sign in as "
                f"{gitea.ADMIN} with the password {demo.server.password}.\n"
                "Ctrl-C stops everything and removes it."
            )
            with suppress(KeyboardInterrupt):
                while True:
                    signal.pause()
    return int(wrong > 0)


def _show(result: Result, in_full: bool) -> None:
    colour = "green" if result.state == "success" else "red"
    click.secho(f"\n{result.change.title}: {result.change.lesson}", bold=True)
    click.echo(f"  {click.style(result.state, fg=colour)}: {result.description}\n  {result.url}")
    if not result.is_right:
        expected = f"{result.change.state}, mentioning {result.change.mentions}"
        click.secho(f"  WRONG: this should be a {expected}", fg="red", bold=True)
    if in_full:
        for thread in result.threads:
            click.echo(f"  thread on {thread}")
        click.echo("".join(f"\n  │ {line}".rstrip() for line in result.summary.split("\n")))
