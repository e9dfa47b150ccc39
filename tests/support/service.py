"""Fixtures for the service's tests, and ways to wait for the bot."""

import json
import re
from functools import cache

import pytest
from redis import Redis

from ci_bot.cli.demo.gitea import ADMIN, throw_away
from tests.support import small_fleet
from tests.support.bot import Bot, eventually
from tests.support.charts import from_repository, greeter, source
from tests.support.forges.base import BOT, USERS
from tests.support.forges.gitea import Gitea
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.repos import Repo, config_map, flux_kustomization, manifest
from workers.service import embedded

# Nothing reads spare/ until USES_SPARE is on main. From then on, DROPS_SPARE breaks dev.
SPARE, DROPS_SPARE = {"spare/a.yaml": config_map("spare")}, {"spare/a.yaml": None}
USES_SPARE = {"clusters/dev/spare.yaml": flux_kustomization("spare", "./spare")}
# For a bot that may fetch from a host of the test's.
ONLINE = {"offline": False, "sources_allow": "http://127.0.0.1:*", "sources_attempts": 1}


@pytest.fixture(scope="session")
def valkey_url(tmp_path_factory):
    with embedded(tmp_path_factory.mktemp("valkey")) as (_, url):
        yield url


@pytest.fixture
def valkey(valkey_url):
    with Redis.from_url(valkey_url) as connection:
        connection.flushall()
        yield connection


@pytest.fixture(scope="session")
def gitea_server():
    with throw_away() as server:
        for user in USERS.keys() - {ADMIN}:
            server.add_user(user)
        yield server


@pytest.fixture(scope="session")
def forges(gitea_server, tmp_path_factory):
    """All three, with one bot listening to them."""
    with (
        GitHub(tmp_path_factory.mktemp("github"), as_app=True) as github,
        GitLab(tmp_path_factory.mktemp("gitlab")) as gitlab,
    ):
        every = {"github": github, "gitlab": gitlab, "gitea": Gitea(gitea_server)}
        fleets = json.dumps({"*/tenant-*": "team/landlord", "*/orphan-*": "team/nowhere"})
        own = {"github_fleets": fleets, "gitea_skip_labels": "no bot"}
        with Bot(tmp_path_factory.mktemp("bot"), every.values(), **own) as bot:
            bot.start("serve")
            yield every | {"bot": bot}


@pytest.fixture
def bot(forges):
    return forges["bot"]


@pytest.fixture
def host(forges, tmp_path):
    """Puts the small fleet on the forge of that name."""
    return lambda name, called="fleet": hosted(forges[name], tmp_path, called=called)


@pytest.fixture(scope="session")
def shared(forges, tmp_path_factory):
    """Like `host`, for the tests that leave main as it is."""
    return cache(lambda name: hosted(forges[name], tmp_path_factory.mktemp(name)))


def hosted(forge, folder, files=small_fleet.FILES, called="fleet"):
    work = Repo(folder / "work")
    work.commit(files)
    project = forge.host(work, called)
    project.app_may_write_contents = "watched" in called  # on GitHub, to comment on a direct push
    return project


def with_a_chart(charts):
    """The small fleet, with a release of 1.0.0 from that host, which also has 1.1.0."""
    charts.publish(greeter())
    charts.publish(greeter("welcome", version="1.1.0"))
    return (small_fleet.FILES | bump("1.0.0")) | {
        "clusters/dev/shop.yaml": manifest("v1", "Namespace", "shop", None),
        "clusters/dev/charts.yaml": source("HelmRepository", "charts", f"{charts.url}/charts"),
    }


def bump(version):
    return {"clusters/dev/release.yaml": from_repository(version)}


def verdict(request, state=None, commit=None):
    """The status, once it is `state`, or else once it is no longer pending."""

    def finished():
        shown = request.status(commit)
        return shown and (shown.state == state if state else shown.state != "pending") and shown

    return eventually(finished)


def metric(bot, name, labels=""):
    """The sum of the samples whose labels hold that text."""
    lines = re.findall(rf"^ci_bot_{name}(?:_total)?({{.*}}) (\S+)$", bot.get("/metrics").text, re.M)
    return sum(float(value) for shown, value in lines if labels in shown)


def summaries(request):
    return [note for note in request.comments() if note.body.startswith("<!-- ci-bot:v1 summary")]


def summary(request):
    [only] = summaries(request)
    assert only.author == BOT
    return only.body


def replies(request, to):
    notes = [*request.comments(), *(note for thread in request.threads() for note in thread.notes)]
    return [note for note in notes if f"&to={to.id} -->" in note.body and note.author == BOT]


def ask(request, user, text, thread=None):
    """The bot's answer to a comment."""
    comment = request.say(user, text, thread)
    [reply] = eventually(lambda: replies(request, comment))
    return reply.body
