"""A bot with no webhook and no secret. With TEST_THOROUGH=1, it has every conversation."""

from functools import cache, partial

import pytest
import requests
from click.testing import CliRunner

from ci_bot.cli.doctor import command as doctor
from tests.service import test_commands, test_holds, test_reviews, test_watching
from tests.support.bot import PollingBot, eventually
from tests.support.data import THOROUGH
from tests.support.forges.gitea import Gitea
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.service import hosted, replies, summaries, verdict
from tests.support.small_fleet import BROKEN, REPAIR

test_a_hold = test_holds.test_a_hold_waits_for_a_person_and_their_word_lasts_until_a_further_loss
if THOROUGH:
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
        with PollingBot(folder, every.values(), gitea_repositories="polled-*", retries=1) as bot:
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


def test_a_review_a_command_and_a_push_are_each_handled_once(forges, bot, tmp_path):
    """The three forges go through each step together, so that they share its round of polls."""
    names = "github", "gitlab", "gitea"
    projects = [hosted(forges[name], tmp_path / name, called="watched") for name in names]
    opened = [project.open(BROKEN) for project in projects]
    questions = []
    for request in opened:
        verdict(request, "failure")
        for thread in (None, *request.threads()):
            questions.append((request, request.say("reader", "/ci-bot help", thread)))
    for request, question in questions:
        assert "lists the commands" in eventually(partial(replies, request, question))[0].body
    repairs = [project.push(REPAIR) for project in projects]

    for name, request, repair in zip(names, opened, repairs, strict=True):
        verdict(request.project, "success", repair)
        verdict(request, "success")
        assert len(summaries(request)) == 1
        arguments = [request.project.path, "--forge", name]
        said = CliRunner().invoke(doctor, arguments, env=bot.environment).output
        assert "ok       webhook: None is needed" in said
        assert f"ok       {name}: Of " in said
        assert "settings are missing" not in said
        assert requests.post(f"{bot.url}/webhooks/{name}", json={}, timeout=60).status_code == 403
    assert [len(replies(*each)) for each in questions] == [1] * 6
    for project in projects:
        project.delete()
