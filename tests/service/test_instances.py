"""Several servers of one forge, and several logins to one server."""

from ci_bot.core.config.service_loader import load
from ci_bot.service.receiver import create_app
from tests.support.forges.base import SECRET
from tests.support.forges.github import GitHub
from tests.support.organisation import Worker
from tests.support.service import hosted
from tests.support.small_fleet import BROKEN, DOCS_ONLY
from workers.upkeep import Upkeep


def as_instance(name, settings):
    prefix = f"CI_BOT_INSTANCES_{name}_"
    renamed = {key.replace("CI_BOT_GITHUB_", prefix): value for key, value in settings.items()}
    return renamed | {f"{prefix}FORGE": "github"}


def test_each_server_has_its_own_route_secret_and_records(tmp_path, valkey, valkey_url):
    (tmp_path / "a").mkdir(), (tmp_path / "b").mkdir()
    with GitHub(tmp_path / "a", as_app=False) as old, GitHub(tmp_path / "b", as_app=True) as new:
        own = {"CI_BOT_REDIS_URL": valkey_url, "CI_BOT_GITHUB_WEBHOOK_SECRET": f"not {SECRET}"}
        settings = load(None, old.settings | as_instance("CORP_EU", new.settings) | own)
        receiver, sent = create_app(settings).test_client(), []
        new.webhook_url, new.courier = "nowhere", lambda _, webhook: sent.append(webhook)
        request = hosted(new, tmp_path).open(BROKEN)

        routes = ("github", "corp-eu", "corp")
        answers = [receiver.post(f"/webhooks/{route}", **sent[0]) for route in routes]
        Worker(valkey, settings).drain()

        assert [answer.status_code for answer in answers] == [401, 202, 404]
        assert (request.status().state, old.calls) == ("failure", [])
        assert valkey.exists(f"ci-bot:record:corp-eu:{request.project.path}:1")


def test_what_two_logins_could_poll_is_left_to_one(tmp_path, valkey, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path / "cache"))
    with GitHub(tmp_path, as_app=False) as forge:
        both, only = (hosted(forge, tmp_path / name, DOCS_ONLY).path for name in "ab")
        first = forge.settings | {"CI_BOT_GITHUB_POLL_SECONDS": "60"}
        second = as_instance("TEAM", first | {"CI_BOT_GITHUB_REPOSITORIES": both})
        settings = load(None, first | second | {"CI_BOT_GITHUB_REPOSITORIES": f"{both},{only}"})

        Upkeep(settings, valkey).run()

        waiting = Worker(valkey, settings).waiting()
        assert {(t.forge, t.event.repository) for t in waiting} == {
            ("team", both),
            ("github", only),
        }
