"""An App on every repository: silence, filters and the rate limit. Jobs run in this process."""

import time
from functools import cache

import pytest

from ci_bot.core.config.service_loader import load
from ci_bot.core.git.mirror import Mirror
from ci_bot.forges.events import Event, EventKind
from ci_bot.forges.registry import connect
from ci_bot.service.store.allowance import Allowance
from ci_bot.service.store.tasks import Task
from tests.support.forges.base import TOKEN
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.forges.limits import CALLS_AN_HOUR, HOUR, Limits
from tests.support.organisation import Worker, organisation
from tests.support.repos import git
from tests.support.service import (
    DROPS_SPARE,
    SPARE,
    USES_SPARE,
    hosted,
    replies,
    summaries,
    summary,
)
from tests.support.small_fleet import BROKEN, DOCS_ONLY, FILES, RECOLOURED, REPAIR
from workers.upkeep import Upkeep

CODE = {"main.go": "package main\n"}


class Scene:
    """A repository, and a worker with these settings for its forge."""

    def __init__(self, project, valkey, **settings):
        self.project, self.forge, name = project, project.forge, project.forge.name
        own = {f"CI_BOT_{name}_{key}".upper(): str(value) for key, value in settings.items()}
        own |= {"CI_BOT_RETRIES": "0", "CI_BOT_WARM_CACHE": "false", "CI_BOT_REFRESH_DELAY": "0"}
        self.worker = Worker(valkey, load(None, self.forge.settings | own))
        self.client = connect(self.worker.settings, name, project.path)

    def add(self, kind, **ids):
        event = Event(kind=kind, repository=self.project.path, **ids)
        self.worker.tasks.add(Task(forge=self.forge.name, event=event))

    def run(self, kind, **ids):
        self.add(kind, **ids)
        self.worker.drain()

    def open(self, files, **details):
        request = self.project.open(files, **details)
        self.run(EventKind.LOOK, number=request.number)
        return request


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with (
        GitHub(tmp_path_factory.mktemp("github"), as_app=True) as github,
        GitLab(tmp_path_factory.mktemp("gitlab")) as gitlab,
    ):
        yield {"github": github, "gitlab": gitlab}


@pytest.fixture
def scene(servers, valkey, tmp_path):
    """Calls with the same files share their repository."""
    projects = cache(lambda name, files: hosted(servers[name], tmp_path, dict(files)))
    yield lambda name, files=FILES, **own: Scene(
        projects(name, tuple(files.items())), valkey, **own
    )
    for forge in servers.values():
        forge.faults.clear()
        forge.calls.clear()
        forge.limits = None


@pytest.mark.parametrize("name", ["github", "gitlab"])
def test_without_flux_it_is_silent_until_a_side_has_some(scene, name):
    own = scene(name, DOCS_ONLY)
    plain, fork = own.open(CODE), own.open(CODE, fork=True)
    own.project.push({"NOTES.md": "Later.\n"})
    own.run(EventKind.PUSH, branch="main")
    own.run(EventKind.SWEEP)
    assert own.forge.writes() == []
    assert not Mirror(own.client.remote).path.exists()

    assert own.open(FILES | BROKEN).status().state == "failure"

    own.project.push(FILES)
    own.run(EventKind.PUSH, branch="main")
    assert plain.status().state == "success"
    assert "fork" in summary(fork)


def test_a_failure_is_told_unless_the_target_is_known_to_have_no_flux(scene):
    own = scene("github", DOCS_ONLY)
    own.forge.fail("info/refs", 500)
    first = own.open(CODE)
    assert "Could not check" in first.status().description

    own.run(EventKind.REFRESH, number=first.number)
    assert (first.status().state, "❌" in summary(first)) == ("success", False)
    assert "Nothing to check" in first.status().description

    own.forge.fail("info/refs", 500)
    assert own.open(CODE).status() is None


def test_a_repository_named_in_full_must_have_a_cluster(scene):
    path = scene("github", DOCS_ONLY).project.path
    request = scene("github", DOCS_ONLY, repositories=path.upper()).open(CODE)

    assert request.status().state == "failure"
    assert "No Flux cluster" in summary(request)


def test_a_filtered_request_is_reviewed_only_when_the_filter_lifts_or_someone_asks(scene):
    filters = {"skip_drafts": True, "skip_authors": "renovate[bot]", "only_targets": "ma*"}
    own = scene("github", watch="none", **filters)
    own.project.push(DOCS_ONLY, branch="other")
    draft = own.open(BROKEN, draft=True)
    robot = own.open(BROKEN, author="Renovate[bot]")
    own.open(BROKEN, target="other")
    own.run(EventKind.PUSH, branch="other")
    assert own.forge.writes() == []

    draft.draft = False  # and its webhook is lost
    own.run(EventKind.SWEEP)
    asked = robot.say("author", "/ci-bot recheck")
    own.run(EventKind.COMMAND, number=robot.number, comment=f"issue/{asked.id}")
    assert (draft.status().state, robot.status().state) == ("failure", "failure")


def test_a_label_neither_lets_a_commit_through_nor_leaves_a_pass_to_go_stale(scene):
    own = scene("gitlab", FILES | SPARE, skip_labels="no bot", watch="none")
    held, passed = own.open(BROKEN, labels=["No Bot"]), own.open(DROPS_SPARE)
    held.run_pipeline()
    own.run(EventKind.LOOK, number=held.number)
    assert (held.can_merge(), held.comments()) == (False, [])
    assert "Not checked, for its labels" in held.status().description

    passed.label("no bot")
    own.project.push(USES_SPARE)
    own.run(EventKind.PUSH, branch="main")
    assert passed.status().state == "failure"


@pytest.mark.parametrize("details", [{"draft": True}, {"labels": ["no bot"]}], ids=str)
def test_on_gitlab_no_pipeline_lets_a_filtered_request_through(scene, details):
    own = scene("gitlab", skip_drafts=True, skip_labels="no bot", watch="none")
    request = own.open(BROKEN, **details)
    held = request.run_pipeline("merge")  # and its webhook is lost
    own.run(EventKind.SWEEP)
    assert (held.state, request.comments()) == ("running", [])

    request.push(DOCS_ONLY)
    own.run(EventKind.LOOK, number=request.number)
    assert held.state == "canceled"


def test_a_filtered_commit_is_not_left_with_the_summary_of_an_earlier_one(scene):
    own = scene("github", skip_labels="no bot")
    request = own.open(RECOLOURED)
    request.label("no bot")
    request.push(BROKEN)

    own.run(EventKind.LOOK, number=request.number)

    assert "✅" not in summary(request)
    assert "Not checked, for its labels" in summary(request)
    asked = request.say("maintainer", "/ci-bot override it is fine")
    own.run(EventKind.COMMAND, number=request.number, comment=f"issue/{asked.id}")
    assert ("recheck` first" in replies(request, asked)[0].body, request.status()) == (True, None)


def test_settings_without_a_cluster_do_not_pass_as_nothing_to_check(scene):
    request = scene("github", DOCS_ONLY).open({".ci-bot.yaml": "# To come.\n"})

    assert request.status().state == "failure"
    assert "No Flux cluster" in summary(request)


def test_a_lapsed_override_is_told_after_the_wait_for_a_pipeline(scene):
    own = scene("gitlab", pipeline_wait=0)
    request = own.open(BROKEN)
    asked = request.say("maintainer", "/ci-bot override agreed")
    own.run(EventKind.COMMAND, number=request.number, comment=f"/{asked.id}")
    request.push(DOCS_ONLY)

    scene("gitlab", pipeline_wait=600).run(EventKind.LOOK, number=request.number)
    own.run(EventKind.LOOK, number=request.number)

    assert "has lapsed" in summary(request)


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_filtered_request_does_not_borrow_the_pass_of_its_commit(scene, is_closed):
    own = scene("github", skip_drafts=True)
    own.project.push(REPAIR, branch="other")
    commit = own.project.commit(own.project.tip(), BROKEN)
    harmless = own.project.propose(commit, target="other")
    if is_closed:
        own.run(EventKind.LOOK, number=1)
        harmless.set_open(False)
        own.run(EventKind.LOOK, number=1)
        assert harmless.can_merge()
    draft = own.project.propose(commit, draft=True)

    own.run(EventKind.LOOK, number=2)
    own.run(EventKind.LOOK, number=1)

    assert draft.status().state == "failure"
    assert [run["conclusion"] for run in own.project.runs].count("success") == is_closed


def test_the_last_calls_are_kept_for_reviews_and_a_limit_holds_all_jobs(scene):
    own = scene("github")
    own.forge.limits = limits = Limits()
    limits.used, limits.reset = CALLS_AN_HOUR - 100, int(time.time()) + 1800
    first = own.open(DOCS_ONLY)
    own.forge.calls.clear()
    for _ in range(3):
        own.run(EventKind.SWEEP)
        own.run(EventKind.REFRESH, number=1)
    assert own.forge.calls == []
    assert sorted(task.event.kind for task in own.worker.waiting()) == ["refresh", "sweep"]

    limits.used = CALLS_AN_HOUR
    later = [own.open(CODE), own.open(CODE)]
    assert (first.status().state, [each.status() for each in later]) == ("success", [None] * 2)
    assert limits.refused == 1


@pytest.mark.parametrize(("verb", "free"), [("POST", 40), ("GET", 181)])
def test_refreshes_leave_part_of_a_minutes_writes_and_points(valkey, verb, free):
    allowance = Allowance(valkey, load(None, {"CI_BOT_GITHUB_TOKEN": "a"}), "github", "team/a")
    limits = Limits()
    limits.refusal(is_write=False)
    look = Task(forge="github", event=Event(kind=EventKind.LOOK, repository="team/a", number=1))
    waits = []
    for _ in range(free + 1):
        waits.append(min(allowance.wait(look.then(kind)) for kind in ("refresh", "watch")))
        if verb == "POST":
            valkey.delete("ci-bot:points:github:")  # or they would run out first
        allowance.note_answer(verb, limits.headers())

    assert (max(waits[:free]), waits[free] > 0, allowance.wait(look)) == (0, True, 0)


def test_in_a_rush_a_pass_is_taken_back_first_and_its_comments_follow(scene, valkey):
    own = scene("github", FILES | SPARE, watch="none")
    request, writes = own.open(DROPS_SPARE), "ci-bot:writes:github:team"
    valkey.zadd(writes, dict.fromkeys(range(50), time.time() - 100))
    own.project.push(USES_SPARE)
    own.forge.calls.clear()

    own.run(EventKind.PUSH, branch="main")
    own.run(EventKind.SWEEP)
    assert (request.status().state, len(own.forge.writes())) == ("failure", 1)

    valkey.delete(writes)
    own.run(EventKind.SWEEP)
    assert "❌" in summary(request)


def test_a_refresh_that_joins_a_waiting_one_is_not_taken_for_done(scene):
    own = scene("github")
    request = own.project.open(BROKEN)
    own.add(EventKind.REFRESH, number=1)
    own.add(EventKind.LOOK, number=1)
    assert own.worker.run_one()
    own.project.push(REPAIR)

    own.run(EventKind.REFRESH, number=1)

    assert request.status().state == "success"


def test_a_token_is_kept_unreadably_and_replaced_when_the_app_is_installed_anew(scene, valkey):
    own = scene("github")
    own.open(DOCS_ONLY)
    own.run(EventKind.SWEEP)
    assert sum("access_tokens" in call for call in own.forge.calls) == 1
    assert not any(TOKEN.encode() in valkey.get(key) for key in valkey.keys("ci-bot:memory:*"))

    own.forge.tokens.clear()
    own.forge.installation += 1
    request = own.open(CODE)
    own.run(EventKind.SWEEP)
    assert request.status().state == "success"


def test_a_comment_after_a_full_page_is_seen(scene, valkey, monkeypatch):
    own = scene("github")
    monkeypatch.setattr(own.forge, "longest_page", 100)
    memory = Allowance(valkey, own.worker.settings, "github", own.project.path)
    client = connect(own.worker.settings, "github", own.project.path, memory)
    request = own.project.open(CODE)
    for total in (100, 101):
        while len(request.notes) < total:
            request.say("reader", "Hello")
        assert len(client.comments(client.merge_request(1))) == total


@pytest.mark.parametrize("words", ["was submitted too quickly", "is in words that are new"])
def test_a_summary_that_is_throttled_comes_later(scene, valkey, words):
    own = scene("github", watch="none")
    errors = [{"resource": "IssueComment", "code": "custom", "message": words}]
    own.forge.fail("POST .*/comments", 422, body={"message": "Validation Failed", "errors": errors})
    request = own.open(RECOLOURED)
    assert summaries(request) == []
    assert bool(valkey.delete("ci-bot:paused:github:team")) == ("quickly" in words)

    own.run(EventKind.SWEEP)

    assert "colour: green" in summary(request)


def test_an_installations_token_knows_its_own_comments(scene):
    forge = scene("github").forge
    own = scene("github", app_id="", private_key="", token=forge.token)
    request = own.open(BROKEN)
    own.run(EventKind.RERUN, number=1)

    assert (len(summaries(request)), len(request.threads())) == (1, 1)


@pytest.mark.parametrize("least_role", [30, 40])
def test_a_protected_source_branch_is_left_no_pipeline_that_never_ends(scene, least_role):
    own = scene("gitlab")
    own.project.protected = {"change-1": least_role}
    request = own.open(BROKEN)

    may = least_role == 30
    assert [each.state for each in own.project.pipelines] == ["failed"] * may
    assert ("allowed to merge into the source branch" in summary(request)) != may


def test_a_mirror_keeps_no_ref_of_a_closed_request(scene):
    own = scene("github", watch="none")
    told, untold, kept = (own.open({f"{name}.md": "Text\n"}) for name in "abc")

    def tips():
        path = Mirror(own.client.remote).path
        return set(git(path, "for-each-ref", "--format=%(objectname)").split()) - {
            own.project.tip()
        }

    told.is_open = untold.is_open = False
    own.run(EventKind.LOOK, number=told.number)
    assert tips() == {untold.head, kept.head}
    own.run(EventKind.SWEEP)
    assert tips() == {kept.head}


def test_a_polled_override_is_for_the_result_that_its_author_saw(scene):
    own = scene("github", poll_seconds=60, watch="none")
    request = own.open(BROKEN)
    early = request.say("maintainer", "/ci-bot override I have read it")
    early.created -= 5  # before the result, though the poll comes after it
    forged = request.review("maintainer", "Looks good")
    forged.body, forged.edited = "/ci-bot override not my words", time.time()
    own.run(EventKind.POLL)
    assert "was not in when you commented" in replies(request, early)[0].body
    assert (request.status().state, replies(request, forged)) == ("failure", [])

    request.review("maintainer", "/ci-bot override now I have")
    own.run(EventKind.POLL)
    assert request.status().state == "success"

    own.worker.valkey.flushall()
    own.forge.calls.clear()
    own.run(EventKind.POLL)
    assert not any("/comments" in call and "POST" in call for call in own.forge.writes())


def test_however_slow_polls_are_other_work_gets_a_turn(scene, valkey, tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path / "cache"))
    own = scene("github", poll_seconds=60, watch="none", repositories=scene("github").project.path)
    upkeep = Upkeep(own.worker.settings, valkey)
    upkeep.run()
    valkey.delete("ci-bot:polls:github")  # as if the round had taken over a minute
    assert own.worker.run_one()

    upkeep.run()

    assert [task.event.kind for task in own.worker.waiting()] == ["sweep", "push"]


def test_polling_follows_the_head_pipeline(scene):
    own = scene("gitlab", poll_seconds=60, watch="none")
    request = own.open(BROKEN)
    own.run(EventKind.POLL)
    pipeline = request.run_pipeline("merge")
    own.run(EventKind.POLL)
    assert pipeline.state == "failed"


def test_polling_finds_a_merge_queues_entry_once(scene):
    own = scene("github", poll_seconds=60, watch="none")
    request = own.open(BROKEN)
    commit = request.enqueue()
    for _ in range(2):
        own.run(EventKind.POLL)

    assert [run["conclusion"] for run in own.project.runs if run["head_sha"] == commit] == [
        "failure"
    ]


def test_an_idle_hour_costs_under_one_call_for_each_repository(tmp_path, valkey, monkeypatch):
    """`python -m bench.organisation` has 500 of them."""
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path / "cache"))
    with organisation(tmp_path, valkey, size=10) as simulated:
        simulated.run_until(lambda: simulated.all_show("success"))
        simulated.step = 200
        simulated.run_for(HOUR * 0.75)

        assert 0 < sum(simulated.calls_in(HOUR)) < 10 + 4  # the day's sweep may fall on a few
        assert [each.runs for each in simulated.others] == [[]] * 9
