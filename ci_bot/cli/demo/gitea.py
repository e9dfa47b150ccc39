"""A throw-away Gitea on loopback."""

import os
import secrets
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import requests
from pydantic import SecretStr

from ci_bot.core.config.service import ForgeSettings
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.mirror import Remote
from ci_bot.core.tools.programs import GITEA
from ci_bot.forges.errors import TIMEOUT
from ci_bot.forges.gitea.client import GiteaApi
from workers.supervisor import Process, running

ADMIN = "maintainer"
BOT_SCOPES = ("write:repository", "write:issue", "read:user")
_LONGEST_LOG = 4000
_NOBODY = 65534
_SETTINGS = """\
APP_NAME = ci-bot demo
RUN_MODE = prod
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
GRACEFUL_HAMMER_TIME = 0
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 30
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


@dataclass(frozen=True)
class Server:
    url: str
    # Every account has this one.
    password: str
    tokens: dict[str, str] = field(default_factory=dict, repr=False)

    def add_user(self, name: str) -> None:
        account = {"username": name, "email": f"{name}@example.com", "password": self.password}
        self.api().call("POST", "/admin/users", account | {"must_change_password": False})

    def token(self, user: str, scopes: tuple[str, ...] = ("all",)) -> str:
        if user not in self.tokens:
            url, wanted = f"{self.url}/api/v1/users/{user}/tokens", {"name": "a", "scopes": scopes}
            answer = requests.post(url, json=wanted, auth=(user, self.password), timeout=TIMEOUT)
            answer.raise_for_status()
            self.tokens[user] = answer.json()["sha1"]
        return self.tokens[user]

    def api(self, user: str = ADMIN, root: str = "") -> GiteaApi:
        return GiteaApi(ForgeSettings(url=self.url, token=SecretStr(self.token(user))), root)

    def remote(self, repository: str, user: str = ADMIN) -> Remote:
        return Remote(f"{self.url}/{repository}.git", user, self.token(user))

    def host(self, repository: str, rights: dict[str, str], webhook: str, secret: str) -> None:
        """Create a public repository of a new organisation, with collaborators and a webhook."""
        owner, name = repository.split("/")
        self.api().call("POST", "/orgs", {"username": owner})
        self.api().call("POST", f"/orgs/{owner}/repos", {"name": name, "default_branch": "main"})
        api = self.api(root=f"/repos/{repository}")
        for user, permission in rights.items():
            api.call("PUT", f"/collaborators/{user}", {"permission": permission})
        config = {"url": webhook, "content_type": "json", "secret": secret}
        events = ["push", "pull_request"]  # the second includes comments and reviews
        api.call(
            "POST", "/hooks", {"type": "gitea", "active": True, "events": events, "config": config}
        )

    def protect(self, repository: str, status: str) -> None:
        rule = {"rule_name": "main", "enable_push": True, "block_admin_merge_override": True}
        required = {"enable_status_check": True, "status_check_contexts": [status]}
        self.api().call("POST", f"/repos/{repository}/branch_protections", rule | required)


@contextmanager
def throw_away() -> Iterator[Server]:
    """Gitea refuses to run as root, so for root it runs as nobody."""
    user, program, port = _NOBODY if os.geteuid() == 0 else None, GITEA.path(), free_port()
    server = Server(f"http://127.0.0.1:{port}", secrets.token_hex(6))
    # Root's own folders, its temporary one included, may be closed to that user.
    place = "/tmp" if user else None
    with tempfile.TemporaryDirectory(prefix="ci-bot-gitea-", dir=place) as name:
        folder = Path(name)
        settings, log = folder / "app.ini", folder / "gitea.log"
        settings.write_text(_SETTINGS.format(folder=folder, port=port))
        if user:
            program = Path(shutil.copy(program, folder))
            for path in (folder, settings, program):
                os.chown(path, user, user)
        environment = {"HOME": name, "PATH": os.environ.get("PATH", os.defpath)}
        with log.open("wb") as output:

            def gitea(*arguments: str) -> Process:
                command = [str(program), "--config", str(settings), *arguments]
                return Process("Gitea", command, environment, folder, user, output)

            with running([web := gitea("web")], grace=0):
                try:
                    web.wait_until(lambda: _answers(server.url))
                    account = ("--username", ADMIN, "--email", f"{ADMIN}@example.com", "--admin")
                    password = ("--password", server.password, "--must-change-password=false")
                    gitea("admin", "user", "create", *account, *password).run()
                except CiBotError:
                    raise CiBotError(f"Gitea did not start:\n{end_of(log)}") from None
                yield server


def end_of(log: Path) -> str:
    return log.read_text()[-_LONGEST_LOG:]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _answers(url: str) -> bool:
    try:
        return requests.get(f"{url}/api/healthz", timeout=TIMEOUT).ok
    except requests.ConnectionError:
        return False
