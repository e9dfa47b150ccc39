"""Starts Gitea and the bot, and opens the demo's pull requests."""

import os
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ci_bot.cli.demo import gitea
from ci_bot.cli.demo.scenes import SCENES, Scene
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.command import Git
from ci_bot.core.tools.programs import KUSTOMIZE, VALKEY
from ci_bot.forges.model import State
from workers.supervisor import Part, accepts, running

REPOSITORY = "shop/fleet"
_BOT, _AUTHOR = "ci-bot", "author"
_PATIENCE = 600


@dataclass(frozen=True)
class Result:
    """As read back from Gitea."""

    scene: Scene
    url: str
    state: str
    description: str
    summary: str
    threads: list[str]

    @property
    def is_right(self) -> bool:
        return self.state == self.scene.state and self.scene.mentions in self.summary


@dataclass(frozen=True)
class Stage:
    server: gitea.Server
    log: Path

    def results(self) -> Iterator[Result]:
        api = self.server.api(root=f"/repos/{REPOSITORY}")
        for number, scene in enumerate(SCENES, 1):
            deadline = time.monotonic() + _PATIENCE
            pull = api.call("GET", f"/pulls/{number}")
            path = f"/commits/{pull['head']['sha']}/status"
            while (combined := api.call("GET", path))["state"] in ("", State.PENDING):
                if time.monotonic() > deadline:
                    raise CiBotError(f"The bot did not answer:\n{self.log.read_text()[-4000:]}")
                time.sleep(0.2)
            comments = api.call("GET", f"/issues/{number}/comments")
            threads = [
                f"{comment['path']}:{comment['position'] or comment['original_position']}"
                for review in api.call("GET", f"/pulls/{number}/reviews")
                for comment in api.call("GET", f"/pulls/{number}/reviews/{review['id']}/comments")
            ]
            summary = "\n".join(comment["body"].partition("-->")[2].strip() for comment in comments)
            description = combined["statuses"][0]["description"]
            yield Result(scene, pull["html_url"], combined["state"], description, summary, threads)


@contextmanager
def staged(progress: Callable[[str], None]) -> Iterator[Stage]:
    """Everything is gone afterwards, except for the installed programs."""
    for program in (KUSTOMIZE, VALKEY):  # here, where the user sees why it takes a while
        program.path()
    os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ci-bot-demo-")))
        progress("Starting Gitea")
        server = stack.enter_context(gitea.throw_away())
        for user in (_BOT, _AUTHOR):
            server.add_user(user)
        progress("Starting the bot")
        port, secret, log = gitea.free_port(), secrets.token_hex(), folder / "bot.log"
        stack.enter_context(_bot(server, port, secret, log))
        progress(f"Pushing a fleet of three clusters, and opening {len(SCENES)} pull requests")
        webhook = f"http://127.0.0.1:{port}/webhooks/gitea"
        server.host(REPOSITORY, {_BOT: "admin", _AUTHOR: "write"}, webhook, secret)
        _propose(server, folder / "fleet")
        yield Stage(server, log)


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
        bot = Part("The bot", command, environment, log.parent, output=output)
        with running([bot], patience=90):
            try:
                bot.wait_until(lambda: accepts("127.0.0.1", port))
            except CiBotError:
                raise CiBotError(f"The bot did not start:\n{log.read_text()[-4000:]}") from None
            yield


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
    for scene in SCENES:
        git.run("switch", "--create", scene.branch, "main")
        for edit in scene.edits:
            file = work / edit.file
            file.write_text(file.read_text().replace(edit.old, edit.new) if edit.old else edit.new)
        commit(scene.title)
    git.run("push", remote.url, *(scene.branch for scene in SCENES))
    for scene in SCENES:
        pull = {"base": "main", "head": scene.branch, "title": scene.title}
        body = {"body": f"This one shows {scene.lesson}."}
        server.api(_AUTHOR).call("POST", f"/repos/{REPOSITORY}/pulls", pull | body)
