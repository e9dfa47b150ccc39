"""Target branches are rendered before any request needs them."""

import pytest

from ci_bot.core.config.service_loader import load
from ci_bot.core.tools import cache
from ci_bot.forges.events import Event, EventKind
from ci_bot.service.store.tasks import Task
from tests.support.forges.github import GitHub
from tests.support.organisation import Worker
from tests.support.service import SPARE, USES_SPARE, hosted
from tests.support.small_fleet import RECOLOURED
from workers.upkeep import Upkeep


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path / "cache"))
    with GitHub(tmp_path, as_app=False) as forge:
        yield hosted(forge, tmp_path)


def started(project, valkey, **own):
    own["github_watch"] = "team/another"
    own = {f"CI_BOT_{name.upper()}": value for name, value in own.items()}
    worker = Worker(valkey, load(None, project.forge.settings | own))
    Upkeep(worker.settings, valkey).warm_caches()
    return worker


def add(worker, project, kind, **ids):
    worker.tasks.add(Task(forge="github", event=Event(kind=kind, repository=project.path, **ids)))


def builds(tmp_path):
    return len(list(tmp_path.glob("cache/entries/builds-*/*")))


def test_a_new_service_finds_its_repository_and_renders_it_without_a_word(
    project, valkey, tmp_path
):
    worker = started(project, valkey)
    worker.drain()
    at_the_start = builds(tmp_path)
    assert at_the_start

    project.push(SPARE | USES_SPARE)
    add(worker, project, EventKind.PUSH, branch="main")
    worker.drain()
    assert builds(tmp_path) > at_the_start
    assert project.forge.writes() == []

    add(worker, project, EventKind.PUSH, branch="feature")
    worker.run_one()
    assert worker.waiting() == []


def test_it_makes_way_for_a_request_and_then_goes_on(project, valkey, monkeypatch):
    request = project.open(RECOLOURED)
    worker = started(project, valkey, github_repositories=project.path)
    arrivals = [lambda: add(worker, project, EventKind.LOOK, number=request.number)]
    monkeypatch.setattr(cache, "after_storing", [lambda: arrivals and arrivals.pop()()])

    worker.run_one()
    assert [(each.event.kind, each.turns) for each in worker.waiting()] == [
        ("look", 0),
        ("warm", 1),
    ]

    worker.drain()
    assert (request.status().state, worker.waiting()) == ("success", [])


def test_a_failure_is_left_to_the_next_review(project, valkey):
    project.forge.fail("info/refs", 500)
    worker = started(project, valkey, github_repositories=project.path)
    assert worker.run_one()
    assert (worker.waiting(), project.forge.writes()) == ([], [])


def test_it_can_be_turned_off(project, valkey):
    worker = started(project, valkey, warm_cache="false", github_repositories=project.path)
    add(worker, project, EventKind.PUSH, branch="main")
    worker.run_one()
    assert worker.waiting() == []
