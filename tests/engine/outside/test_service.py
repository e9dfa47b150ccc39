"""The real service, with a stand-in forge and a private Helm repository."""

import json

from tests.support.bot import Bot
from tests.support.charts import from_repository, greeter, source
from tests.support.forges.github import GitHub
from tests.support.hosts import PASSWORD, USER
from tests.support.reviews import fleet
from tests.support.service import hosted, summary, verdict


def test_forks_and_other_repositories_get_no_credentials_nor_what_they_fetched(plain, tmp_path):
    plain.publish(greeter("private greeting"))
    plain.private = True
    login = {"host": plain.authority, "username": USER, "password": PASSWORD}
    credentials = [login | {"repositories": ["team/fleet-*"]}]
    settings = {"sources_allow": plain.url, "sources_credentials": json.dumps(credentials)}
    charts = source("HelmRepository", "charts", f"{plain.url}/charts", secretRef={"name": "login"})
    files = fleet() | {"apps/source.yaml": charts}
    change = {"apps/web.yaml": from_repository("1.0.0")}
    for name in ("forge", "bot"):
        (tmp_path / name).mkdir()

    with (
        GitHub(tmp_path / "forge", as_app=False) as forge,
        Bot(tmp_path / "bot", [forge], offline=False, render_forks=True, **settings) as bot,
    ):
        bot.start("serve")
        project = hosted(forge, tmp_path, files)
        own = project.open(change)
        verdict(own, "success")
        assert "private greeting" in summary(own)

        plain.requests.clear()
        fork = project.open(change | {"README.md": ""}, fork=True)
        verdict(fork)
        assert "A fork gets none" in summary(fork)
        assert "private greeting" not in summary(fork)

        stranger = hosted(forge, tmp_path / "stranger", files, "other").open(change)
        verdict(stranger)
        assert "with this repository under their" in summary(stranger)
        assert "private greeting" not in summary(stranger)
        assert {request.authorization for request in plain.requests} == {None}
        assert PASSWORD not in bot.log
