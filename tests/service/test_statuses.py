"""The forge ends up showing the right status, whatever it lacks or refuses. Jobs run in-process."""

import shutil
from dataclasses import replace
from itertools import count

import pytest

from ci_bot.core.config.service_loader import load
from ci_bot.core.config.sources import SourceSettings
from ci_bot.core.git.command import GitError
from ci_bot.core.git.mirror import MirrorFetchFailed
from ci_bot.forges.errors import ForgeError
from ci_bot.forges.events import Event, EventKind
from ci_bot.forges.protocol import State, Status
from ci_bot.review.pipeline import Options
from ci_bot.service.conversation import dispatch
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.store.tasks import Task, Tasks
from tests.support.damage import damage
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab, Pipeline
from tests.support.hosts import Host
from tests.support.repos import config_map, manifest
from tests.support.service import bump, hosted, replies, summary, with_a_chart
from tests.support.small_fleet import BROKEN, DOCS_ONLY, RECOLOURED, REPAIR

KINDS = {
    "token": lambda folder: GitHub(folder, as_app=False),
    "app": lambda folder: GitHub(folder, as_app=True),
    "gitlab": GitLab,
}


def on(*kinds):
    return pytest.mark.parametrize("project", kinds, indirect=True)


@pytest.fixture
def project(request, tmp_path):
    with KINDS[request.param](tmp_path) as forge:
        yield hosted(forge, tmp_path)


@pytest.fixture
def job(project, valkey):
    name = project.forge.name
    own = {f"CI_BOT_{name.upper()}_WATCH": "none", "CI_BOT_SWEEP_INTERVAL": "0"}
    own[f"CI_BOT_{name.upper()}_REPOSITORIES"] = project.path
    settings = load(None, project.forge.settings | own)

    def job(kind, failures=0, attempts=0, status_name="ci-bot", **ids):
        event = Event(kind=kind, repository=project.path, **ids)
        task = Task(forge=name, event=event, failures=failures, attempts=attempts)
        return JobContext(settings.model_copy(update={"status_name": status_name}), valkey, task)

    return job


def run(job):
    """Does a task, and then those that it queues."""
    dispatch.handle(job)
    for done in count():
        assert done < 10
        if not (jobs := [each for queue in Tasks(job.valkey).queues for each in queue.jobs]):
            return
        jobs[0].delete()
        dispatch.handle(JobContext(job.settings, job.valkey, Task.model_validate(*jobs[0].args)))


@on("token", "app", "gitlab")
def test_a_forge_that_lists_no_statuses_and_gives_few_fields_gets_its_result(project, job):
    project.forge.fail("GET .*/(statuses|check-runs|discussions.*)$", 404, times=100)
    project.forge.left_out = {"html_url", "web_url", "project_id", "system", "username"}
    request = project.open(BROKEN)

    for kind in (EventKind.LOOK, EventKind.RERUN):
        run(job(kind, number=1))

    assert request.status().state == "failure"
    assert f"({project.url}/" in summary(request)
    if project.forge.name == "gitlab":
        comment = request.say("reader", "/ci-bot help")
        run(job(EventKind.COMMAND, number=1, comment=f"{comment.id:040x}/{comment.id}"))
        assert len(replies(request, comment)) == 1
    else:
        assert all(each["status"] == "completed" for each in project.runs)


@on("gitlab")
def test_threads_hold_the_status_back_only_briefly_and_a_sweep_opens_them(project, job):
    project.forge.left_out = {"diff_refs"}
    request = project.open(BROKEN)
    with pytest.raises(ForgeError, match="not yet made the diff"):
        run(job(EventKind.LOOK, number=1))
    run(job(EventKind.LOOK, failures=2, number=1))
    assert "1 error" in request.status().description

    project.forge.left_out = set()
    run(job(EventKind.SWEEP))
    assert len(request.threads()) == 1

    request.run_pipeline()  # and its webhook is lost
    run(job(EventKind.SWEEP))
    assert request.status().state == "failure"


@on("token")
def test_a_sweep_sets_a_status_that_was_refused(project, job):
    request = project.open(DOCS_ONLY)
    project.forge.fail("POST .*/statuses/", 403, times=2)
    run(job(EventKind.LOOK, number=1))
    assert request.status() is None

    run(job(EventKind.SWEEP))

    assert request.status().state == "success"


@on("token")
def test_a_pass_for_one_branch_does_not_let_the_commit_into_another(project, job):
    project.push(REPAIR | {"spare.yaml": config_map("spare")}, branch="staging")
    to_main = project.open(BROKEN)
    to_staging = project.propose(to_main.head)
    to_staging.retarget("staging")

    for number in (1, 2):
        run(job(EventKind.LOOK, number=number))
    assert not to_main.can_merge()
    assert "also proposed for main: 1 error" in to_staging.status().description

    to_main.set_open(False)  # and its webhook is lost
    run(job(EventKind.SWEEP))
    assert to_staging.can_merge()


@on("token", "app", "gitlab")
def test_a_sweep_writes_only_when_the_forge_shows_something_else(project, job):
    request, forge = project.open(BROKEN), job(EventKind.LOOK).forge
    run(job(EventKind.LOOK, number=1))
    project.forge.calls.clear()
    run(job(EventKind.SWEEP))
    assert project.forge.writes() == []

    # A write that timed out long ago takes effect only now.
    forge.set_status(forge.merge_request(1), Status(State.PENDING, "Late"))
    run(job(EventKind.SWEEP))
    assert request.status().state == "failure"

    renamed = job(EventKind.SWEEP, status_name="flux")
    wanted = forge.merge_request(1), renamed.records.get(1).status
    assert not renamed.forge.shows(*wanted)
    run(renamed)
    assert renamed.forge.shows(wanted[0], renamed.records.get(1).status)


@on("token")
def test_two_requests_of_one_commit_and_target_settle_on_one_status(project, job):
    first = project.open(RECOLOURED)
    second, fork = project.propose(first.head), project.propose(first.head, fork=True)
    for request in (first, second, fork):
        run(job(EventKind.LOOK, number=request.number))
    assert first.can_merge()
    project.forge.calls.clear()
    run(job(EventKind.SWEEP))
    assert project.forge.writes() == []

    project.forge.fail("info/refs", 500)
    with pytest.raises(MirrorFetchFailed):
        run(job(EventKind.RERUN, number=second.number))
    second.set_open(False)  # while its review is pending, and its webhook is lost
    run(job(EventKind.SWEEP))
    assert first.can_merge()


@on("token")
def test_a_result_is_refreshed_when_main_starts_to_use_what_it_removes(project, job):
    namespace = "clusters/dev/spare.yaml"
    project.push({namespace: manifest("v1", "Namespace", "spare", None)})
    request = project.open({namespace: None})
    run(job(EventKind.LOOK, number=1))
    before = request.status().description

    project.push({"apps/login.yaml": config_map("login", "spare")})
    run(job(EventKind.PUSH, branch="main"))

    assert request.status().description != before
    assert [each["state"] for each in project.statuses[request.head]].count("pending") == 1


@on("token")
def test_one_review_serves_every_refresh_that_was_asked_for_before_it(project, job):
    project.open(DOCS_ONLY)
    first, second = job(EventKind.REFRESH, number=1), job(EventKind.REFRESH, number=1)
    run(first)
    project.forge.calls.clear()

    run(second)

    assert project.forge.calls == [f"GET /api/v3/repos/{project.path}/pulls/1"]


@on("app")
def test_a_branch_that_no_cluster_follows_gets_a_pass_only_if_it_waits_for_one(project, job):
    project.required = {"main": ["ci-bot"]}
    project.push(DOCS_ONLY, branch="feature")
    request = project.open(BROKEN)
    request.retarget("feature")
    run(job(EventKind.LOOK, number=1))
    assert request.status().state == "pending"
    assert "blocks no merge into this branch" in summary(request)
    project.forge.calls.clear()
    run(job(EventKind.SWEEP))
    assert project.forge.writes() == []

    project.required["feature"] = ["ci-bot"]
    run(job(EventKind.SWEEP))
    assert request.can_merge()


@on("gitlab")
@pytest.mark.parametrize(
    ("ci_jobs", "state"), [((), "skipped"), ((), "failed"), (("skipped",), "skipped")]
)
def test_a_pipeline_that_ran_no_job_is_never_turned_green(project, job, ci_jobs, state):
    request = project.open(DOCS_ONLY)
    pipeline = request.run_pipeline(ci_jobs=ci_jobs, without_jobs=state)

    for kind in (EventKind.LOOK, EventKind.RERUN, EventKind.SWEEP):
        run(job(kind, number=1))
        assert pipeline.state == state
    assert "would turn it green" in summary(request)

    request.run_pipeline()
    run(job(EventKind.LOOK, number=1))
    assert request.can_merge()
    assert "would turn it green" not in summary(request)


@on("gitlab")
def test_a_skipped_pipeline_still_takes_a_failure_and_main_is_not_turned_green(project, job):
    """A project can count skipped pipelines as successful."""
    request = project.open(BROKEN)
    pipeline = request.run_pipeline(ci_jobs=(), without_jobs="skipped")
    project.pipelines.append(Pipeline(project.tip(), "main", project.id, without_jobs="skipped"))

    run(job(EventKind.LOOK, number=1))
    run(job(EventKind.WATCH, branch="main"))

    assert (pipeline.state, project.pipelines[1].state) == ("failed", "skipped")
    assert "CI was skipped" in project.status(project.tip()).description


@on("token")
@pytest.mark.parametrize(
    ("path", "how"), [("apps/kustomization.yaml", "truncated"), ("apps", "swapped")]
)
def test_a_damaged_mirror_gives_no_verdict_and_is_fetched_anew(project, job, path, how):
    request, own = project.open(BROKEN), job(EventKind.LOOK, number=1)
    own.fetch(own.forge.merge_request(1))
    damage(own.mirror.path, f"{request.head}:{path}", how)

    with pytest.raises(MirrorFetchFailed, match="damaged"):
        run(own)
    assert request.status().state == "pending"

    run(job(EventKind.LOOK, failures=1, number=1))
    assert "cache.yaml" in summary(request)


@on("token")
def test_a_passing_fault_is_tried_again_ever_later_by_one_job_at_a_time(project, job, valkey):
    request = project.open(DOCS_ONLY)
    for attempts in (7, 0):
        dispatch.give_up(job(EventKind.REFRESH, attempts=attempts, number=1), "Disk full.", True)

    assert "Could not check" in request.status().description
    assert "tries again by itself" in summary(request)
    background = Tasks(valkey).queues[1]
    [job] = map(background.fetch_job, background.scheduled_job_registry.get_job_ids())
    assert Task.model_validate(*job.args).attempts == 8
    due = background.scheduled_job_registry.get_scheduled_time(job)
    assert 250 < (due - job.created_at).total_seconds() < 300


@on("token")
def test_an_outage_is_tried_again_even_where_the_settings_let_it_pass(project, job, tmp_path):
    online = Options(sources=SourceSettings(allow=("http://127.0.0.1:*",), attempts=1))
    with Host(tmp_path / "charts") as charts:
        lowered = "rules: [{rule: could-not-check, severity: warning}]"
        project.push(with_a_chart(charts) | {".ci-bot.yaml": lowered})
        request, charts.failures_left = project.open(bump("9.9.9")), 100
        own = replace(job(EventKind.LOOK, number=1), options=online)
        run(own)
        assert request.status().state == "success"

        charts.failures_left, background = 0, own.tasks.queues[1]
        [job] = map(background.fetch_job, background.scheduled_job_registry.get_job_ids())
        run(replace(own, task=Task.model_validate(*job.args)))
        assert request.status().state == "failure"


@on("app")
def test_a_passing_fault_leaves_an_entry_in_the_queue_for_a_while(project, job):
    request = project.open(DOCS_ONLY)
    commit = request.enqueue()
    entry = {"number": 1, "branch": "main", "commit": commit}

    dispatch.give_up(job(EventKind.QUEUE, attempts=6, **entry), "Disk full.", True)
    assert request.status(commit).state == "failure"
    dispatch.give_up(job(EventKind.QUEUE, **entry), "Disk full.", True)
    assert request.status(commit).state == "pending"

    project.upload("", f"refs/heads/gh-readonly-queue/main/pr-1-{project.tip()}")
    run(job(EventKind.QUEUE, attempts=1, **entry))
    assert request.status(commit).state == "cancelled"


@on("app")
def test_the_last_resort_needs_no_comment_and_its_reason_stays_text(project, job):
    request = project.open(DOCS_ONLY)
    project.forge.fail("GET .*/comments$", 200)

    dispatch.give_up(job(EventKind.LOOK, number=1), "No `![x](//example.com/x) @all` here.")

    assert request.status().state == "failure"
    assert "`@all`" in project.runs[-1]["output"]["summary"]


@on("token")
def test_a_disk_that_git_finds_full_is_the_fault_of_the_machine(job):
    own = job(EventKind.LOOK, number=1)
    own.mirror.fetch("main")

    with pytest.raises(OSError, match="No space"), own.repository():
        raise GitError("git merge-tree failed: fatal: write error: No space left on device")


@on("token")
def test_a_mirror_that_another_worker_replaces_is_a_passing_fault(job):
    own = job(EventKind.LOOK, number=1)
    own.mirror.fetch("main")

    def read_while_it_is_replaced():
        with own.repository():
            shutil.rmtree(own.mirror.path)
            own.mirror.fetch("main")
            raise GitError("git ls-tree failed: fatal: not a tree object")

    with pytest.raises(MirrorFetchFailed):
        read_while_it_is_replaced()
