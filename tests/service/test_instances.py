"""Several servers of one forge, and several logins to one server."""

import json

import pytest

from ci_bot.core.config.service_loader import load
from ci_bot.service.receiver import create_app
from ci_bot.service.store.roster import Roster
from tests.support.forges.base import SECRET
from tests.support.forges.github import GitHub
from tests.support.organisation import Worker
from tests.support.service import hosted
from tests.support.small_fleet import BROKEN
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


def two_logins(first, second):
    login = {"CI_BOT_GITHUB_TOKEN": "token", "CI_BOT_GITHUB_POLL_SECONDS": "60"}

    def with_these(own):
        return login | {f"CI_BOT_GITHUB_{name.upper()}": value for name, value in own.items()}

    return load(None, with_these(first) | as_instance("TEAM", with_these(second)))


@pytest.mark.parametrize(
    ("first", "second", "pollers"),
    [
        ({"repositories": "a/b"}, {"repositories": "a/b"}, ["team"]),
        ({"repositories": "a/*"}, {}, ["team"]),
        ({"repositories": "a/b"}, {}, ["github"]),
        ({"repositories": "a/b", "poll_seconds": "0"}, {}, []),
        ({}, {"url": "https://github.example.com"}, ["github", "team"]),
    ],
)
def test_what_two_logins_could_poll_is_left_to_one(
    tmp_path, valkey, monkeypatch, first, second, pollers
):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path))
    settings = two_logins(first, second)
    for name in ("github", "team"):
        Roster(valkey, name).put_listed({"a/b": ""})
        Roster(valkey, name).note_flux("a/b")

    Upkeep(settings, valkey).run()

    waiting = Worker(valkey, settings).waiting()
    assert [task.forge for task in waiting if task.event.kind == "poll"] == pollers


def test_a_live_cluster_goes_with_its_repository_to_any_login_but_to_no_other_server():
    live = {"live": json.dumps([{"repository": "a/B", "cluster": "dev", "kubeconfig": "file"}])}

    def clusters(first, second, name):
        return [each.cluster for each in two_logins(first, second).live_clusters(name, "A/b")]

    assert clusters(live, {}, "team") == clusters({}, live, "team") == ["dev"]
    assert clusters(live, {"url": "https://github.example.com"}, "team") == []
