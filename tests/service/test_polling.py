"""A bot with no webhook and no secret. With TEST_THOROUGH=1, it has every conversation."""

import os
from functools import cache

import pytest
import requests
from click.testing import CliRunner

from ci_bot.cli.doctor import command as doctor
from tests.service import test_commands, test_reviews, test_watching
from tests.support.bot import PollingBot
from tests.support.forges.gitea import Gitea
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.service import ask, hosted, replies, summaries, verdict
from tests.support.small_fleet import BROKEN, REPAIR

if os.environ.get("TEST_THOROUGH"):
    red = test_commands.red
    for module in (test_reviews, test_commands, test_watching):
        globals().update((k, v) for k, v in vars(module).items() if k.startswith("test_"))


@pytest.fixture(scope="module")
def forges(gitea_server, tmp_path_factory):
    with (
        GitHub(tmp_path_factory.mktemp("github"), as_app=True) as github,
        GitLab(tmp_path_factory.mktemp("gitlab")) as gitlab,
    ):
        every = {"github": github, "gitlab": gitlab, "gitea": Gitea(gitea_server, "polled")}
        folder = tmp_path_factory.mktemp("bot")
        with PollingBot(folder, every.values(), gitea_repositories="polled-*") as bot:
            bot.start("serve")
            yield every | {"bot": bot}


@pytest.fixture(scope="module")
def shared(forges, tmp_path_factory):
    return cache(lambda name: hosted(forges[name], tmp_path_factory.mktemp(name)))


@pytest.fixture
def host(forges, bot, tmp_path):
    """Once the bot has found it. It is deleted afterwards, or each poll would take longer."""
    projects = []

    def host(name, called="fleet"):
        projects.append(hosted(forges[name], tmp_path, called=called))
        bot.wait_for_a_poll(projects[-1])
        return projects[-1]

    yield host
    for project in projects:
        project.delete()


@pytest.mark.parametrize("name", ["github", "gitlab", "gitea"])
def test_a_review_a_command_and_a_push_are_each_handled_once(host, bot, name):
    project = host(name, "watched")
    request = project.open(BROKEN)
    verdict(request, "failure")
    question = request.say("reader", "/ci-bot help")

    assert "lists the commands" in ask(request, "reader", "/ci-bot help", request.threads()[0])
    repair = project.push(REPAIR)
    verdict(project, "success", repair)
    verdict(request, "success")
    assert (len(summaries(request)), len(replies(request, question))) == (1, 1)

    done = CliRunner().invoke(doctor, [project.path, "--forge", name], env=bot.environment)
    assert "ok       webhook: None is needed" in done.output
    assert f"ok       {name}: Of " in done.output
    assert "settings are missing" not in done.output
    assert requests.post(f"{bot.url}/webhooks/{name}", json={}, timeout=60).status_code == 403
