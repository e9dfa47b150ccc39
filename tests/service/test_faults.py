"""`ci-bot web` and `ci-bot worker` with a GitHub token, while things go wrong."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from ci_bot.service.store.records import Records
from tests.support.bot import Bot, eventually
from tests.support.forges.github import GitHub
from tests.support.repos import config_map, flux_kustomization
from tests.support.service import ask, hosted, metric, replies, summaries, summary, verdict
from tests.support.small_fleet import BROKEN, DOCS_ONLY, RECOLOURED, REPAIR
from workers.service import embedded

FETCH = "info/refs"


@pytest.fixture(scope="module")
def halves(tmp_path_factory):
    folder = tmp_path_factory.mktemp("halves")
    with GitHub(folder, as_app=False) as forge, embedded(folder / "valkey") as (_, url):
        own = {"redis_url": url, "retries": 1, "public_url": "", "commands_per_minute": 3}
        (folder / "token").write_text(forge.token)
        own |= {"github_token": "", "github_token_file": folder / "token", "turn_seconds": 0.001}
        with Bot(folder, [forge], commands_author_may_override=False, **own) as bot:
            bot.start("web")
            bot.worker = bot.start("worker")
            yield forge, bot


@pytest.fixture
def bot(halves):
    return halves[1]


@pytest.fixture
def forge(halves):
    yield halves[0]
    halves[0].faults.clear()


@pytest.fixture
def project(forge, bot, tmp_path):
    """The bot knows that it has Flux, so a job's first fetch is that of the review."""
    project = hosted(forge, tmp_path)
    Records(bot.valkey, "github", project.path).put_flux_on("main", "present")
    return project


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for listed in lists for child in listed.read_text().split()]


def job_of(worker):
    """The job leads a process group; RQ's scheduler does not."""
    [job] = [pid for pid in children(worker.pid) if os.getpgid(pid) == pid]
    return job


def has_ended(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


def test_a_superseded_result_is_never_posted(forge, project, bot):
    with forge.holding(FETCH) as arrivals:
        request = project.open(BROKEN)
        assert arrivals.acquire(timeout=120)
        old = request.head
        verdict(request, "pending")
        request.push(REPAIR)
    bot.settle()

    assert [status["state"] for status in project.statuses[old]] == ["pending", "error"]
    assert request.status().state == "success"
    assert request.status().url.endswith(f"#issuecomment-{summaries(request)[0].id}")
    assert (summaries(request)[0].edits, request.threads()) == (0, [])


def test_a_lost_answer_does_not_repeat_a_comment(forge, project, bot):
    forge.fail("POST .*/issues/1/comments", after_the_fact=True)
    request = project.open(BROKEN)
    verdict(request, "failure")
    forge.fail("POST .*/issues/1/comments", after_the_fact=True)
    question = request.say("reader", "/ci-bot help")
    bot.settle()

    assert "cache.yaml" in summary(request)
    assert len(replies(request, question)) == len(request.threads()) == 1


def test_a_rate_limit_holds_the_other_jobs_of_that_login_but_no_worker(forge, project, bot):
    reset = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 1800)}
    forge.fail("GET .*/pulls/1$", 403, reset)
    limited, other = project.open(DOCS_ONLY), project.open(RECOLOURED)

    eventually(lambda: bot.valkey.zcard("rq:scheduled:ci-bot") == 2)
    assert not any(call.endswith(f"{project.path}/pulls/2") for call in forge.calls)
    waiting = dict(bot.valkey.zrange("rq:scheduled:ci-bot", 0, -1, withscores=True))
    assert min(waiting.values()) >= int(reset["x-ratelimit-reset"])
    bot.valkey.delete("ci-bot:paused:github:")
    bot.hurry()
    verdict(limited, "success")
    verdict(other, "success")


def test_a_forge_that_keeps_failing_ends_as_a_failure(forge, project):
    forge.fail(FETCH, 500, times=100)
    request = project.open(DOCS_ONLY)

    assert verdict(request).state == "failure"
    assert "Cannot fetch" in summary(request)
    forge.faults.clear()
    ask(request, "author", "/ci-bot recheck")
    verdict(request, "success")
    assert "Cannot fetch" not in summary(request)


def test_a_job_that_is_killed_twice_fails_and_leaves_no_process(forge, project, bot):
    left = []
    with forge.holding(FETCH) as arrivals:
        request = project.open(DOCS_ONLY)
        for _ in range(2):
            assert arrivals.acquire(timeout=120)
            left += children(job := job_of(bot.worker))
            os.kill(job, signal.SIGKILL)
        assert verdict(request).state == "failure"
        assert len(left) == 2
        eventually(lambda: all(map(has_ended, left)), seconds=20)

    assert "was killed" in summary(request)
    assert "/ci-bot recheck" in summary(request)


def test_a_command_edited_by_someone_else_is_not_obeyed(forge, project, bot):
    request = project.open(BROKEN)
    verdict(request, "failure")
    with forge.holding("GET .*/issues/comments/") as arrivals:
        comment = request.say("maintainer", "/ci-bot help")
        assert arrivals.acquire(timeout=120)
        request.edit(comment, "/ci-bot override not my words")
    bot.settle()

    assert request.status().state == "failure"


def test_an_override_does_not_reach_a_commit_pushed_after_it(forge, project, bot):
    request = project.open(BROKEN)
    verdict(request, "failure")
    forge.fail("GET .*/issues/comments/", 429, {"Retry-After": "1800"})
    comment = request.say("maintainer", "/ci-bot override I have read it")
    eventually(lambda: bot.valkey.zrange("rq:scheduled:ci-bot", 0, -1))
    bot.valkey.delete("ci-bot:paused:github:")
    request.push(RECOLOURED)
    verdict(request, "failure")
    bot.hurry()
    bot.settle()

    assert "was not in when you commented" in replies(request, comment)[0].body
    assert request.status().state == "failure"


def test_commands_are_limited_and_authors_can_be_kept_from_overriding(project, bot):
    request = project.open(BROKEN, author="maintainer")
    verdict(request, "failure")
    comments = [request.say("maintainer", "/ci-bot override mine") for _ in range(5)]
    bot.settle()

    answers = [[reply.body for reply in replies(request, comment)] for comment in comments]
    assert all("their own changes" in answer for [answer] in answers[:3])
    assert "Wait a minute" in answers[3][0]
    assert answers[4] == []
    assert request.status().state == "failure"
    assert "lists the commands" in ask(request, "reader", "/ci-bot help")


def test_a_long_review_makes_way_for_a_short_one_and_then_finishes(forge, project, bot):
    names = [f"app-{number}" for number in range(12)]
    files = {f"clusters/dev/{name}.yaml": flux_kustomization(name, f"./{name}") for name in names}
    files |= {f"{name}/a.yaml": config_map(name) for name in names}
    with forge.holding(FETCH) as arrivals:
        long = project.open(files)
        assert arrivals.acquire(timeout=120)
        short = project.open(DOCS_ONLY)
        eventually(lambda: metric(bot, "queue_age_seconds", 'queue="ci-bot"') > 1)
    bot.settle()

    first, second = (project.statuses[each.head][-1] for each in (short, long))
    assert (first["state"], second["state"], first["id"] < second["id"]) == ("success",) * 2 + (
        True,
    )
    assert "24 objects change" in second["description"]
    assert metric(bot, "jobs", 'ending="made-way",kind="look"') >= 1


def test_a_token_that_is_replaced_in_its_file_is_used(forge, project, bot):
    forge.token = "the-next-token"
    request = project.open(DOCS_ONLY)
    eventually(lambda: metric(bot, "forge_errors", 'forge="github",status="401"'))

    (bot.folder / "token").write_text(forge.token)

    bot.settle()
    assert request.status()


def test_two_workers_never_share_a_merge_request_and_sigterm_drains(forge, project, bot):
    second = bot.start("worker")
    eventually(lambda: "ci_bot_workers 2.0" in bot.get("/metrics").text)
    with forge.holding(FETCH) as arrivals:
        request = project.open(BROKEN)
        assert arrivals.acquire(timeout=120)
        request.announce("reopen")
        eventually(lambda: bot.valkey.zcard("rq:scheduled:ci-bot"))
        assert not arrivals.acquire(blocking=False)
        for worker in (bot.worker, second):
            worker.terminate()
    assert (bot.worker.wait(120), second.wait(120)) == (0, 0)
    assert request.status().state == "failure"

    bot.worker = bot.start("worker")
    bot.settle()
    assert len(summaries(request)) == len(request.threads()) == 1


def test_a_sweep_finds_a_lost_webhook_and_a_job_that_hangs_fails(tmp_path, valkey, valkey_url):
    with GitHub(tmp_path, as_app=False) as forge, forge.holding(FETCH):
        request = hosted(forge, tmp_path).open(DOCS_ONLY)
        own = {"sweep_interval": 600, "github_repositories": request.project.path}
        with Bot(tmp_path, [forge], redis_url=valkey_url, job_timeout=3, **own) as bot:
            forge.webhook_url = None
            bot.start("worker")

            assert verdict(request).state == "failure"
            assert "did not finish in 3 s" in summary(request)
