"""Jobs run in this process, under conditions that a running bot cannot be put in."""

import json
from dataclasses import replace
from itertools import count

import pytest

from ci_bot.core.config.service_loader import load
from ci_bot.core.findings import Finding, Severity
from ci_bot.core.git.mirror import Mirror, MirrorFetchFailed
from ci_bot.core.tools import confine
from ci_bot.forges.events import Event, EventKind
from ci_bot.review.pipeline import review
from ci_bot.service.conversation import dispatch, merge_requests, watched_branches
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.store.records import Branch, Override, Records
from ci_bot.service.store.tasks import Task, Tasks
from tests.support import tenant
from tests.support.forges.github import GitHub
from tests.support.repos import bootstrap
from tests.support.service import hosted, replies, summary
from tests.support.small_fleet import BROKEN, DOCS_ONLY, RECOLOURED


@pytest.fixture
def project(tmp_path):
    with GitHub(tmp_path, as_app=False) as forge:
        yield hosted(forge, tmp_path)


@pytest.fixture
def run(project, valkey):
    """Does a task, and then those that it queues."""

    def run(kind, settings=(), **ids):
        named = {"CI_BOT_GITHUB_REPOSITORIES": project.path}
        own = load(None, project.forge.settings | named | dict(settings))
        tasks, queues = Tasks(valkey), Tasks(valkey).queues
        tasks.add(Task(forge="github", event=Event(kind=kind, repository=project.path, **ids)))
        for done in count():
            assert done < 10
            if not (jobs := [job for queue in queues for job in queue.jobs]):
                return
            jobs[0].delete()
            dispatch.handle(JobContext(own, valkey, Task.model_validate(*jobs[0].args)))

    return run


def test_without_landlock_no_fork_is_rendered_whoever_asks(project, run, monkeypatch):
    monkeypatch.setattr(confine, "landlock_version", lambda: 0)
    request = project.open(RECOLOURED, fork=True)

    def command(text):
        comment = request.say("maintainer", f"/ci-bot {text}")
        run(EventKind.COMMAND, number=1, comment=f"issue/{comment.id}")
        return replies(request, comment)[0].body

    run(EventKind.LOOK, {"CI_BOT_RENDER_FORKS": "true"}, number=1)
    command("recheck")

    assert request.status().state == "failure"
    assert "no Landlock" in summary(request)
    assert "no Landlock" in command("diff")
    assert not any("git-upload-pack" in call for call in project.forge.calls)
    command("override I have read it")
    assert request.status().state == "success"


def test_when_advisory_mode_ends_a_sweep_turns_what_it_passed_red(project, run):
    request = project.open(BROKEN)
    run(EventKind.LOOK, {"CI_BOT_GITHUB_ADVISORY": "*"}, number=1)
    assert request.status().state == "success"

    run(EventKind.SWEEP)

    assert request.status().state == "failure"
    assert "advisory" not in summary(request)


def test_a_tenant_follows_the_branch_of_the_fleet_that_its_cluster_does(tmp_path, project, run):
    project.push(tenant.FILES)
    files = tenant.fleet(f"{project.url}.git") | bootstrap("prod", ref={"branch": "live"})
    fleet = hosted(project.forge, tmp_path / "fleet", files)
    own = {"CI_BOT_GITHUB_FLEETS": json.dumps({"*": fleet.path}), "CI_BOT_GITHUB_WATCH": "none"}
    request = project.open(tenant.RECOLOURED)
    run(EventKind.LOOK, own, number=1)
    assert "changes on dev" in request.status().description

    untagged = files["clusters/prod/shop.yaml"].replace("tag: v1", "branch: main")
    fleet.push({"clusters/prod/shop.yaml": untagged}, branch="live")
    fleet.push(DOCS_ONLY)
    run(EventKind.SWEEP, own)

    assert "dev and prod" in request.status().description


def test_a_sweep_makes_up_for_an_outage_and_for_a_lost_push(project, run, valkey):
    request = project.open(RECOLOURED)
    event = Event(kind=EventKind.REFRESH, repository=project.path, number=1)
    task = Task(forge="github", event=event, attempts=300)  # the last of a day's
    dispatch.give_up(JobContext(load(None, project.forge.settings), valkey, task), "Down.", True)
    assert request.status().state == "failure"

    run(EventKind.SWEEP)
    assert request.status().state == "success"

    breaking = project.push(BROKEN)
    run(EventKind.SWEEP)
    assert project.status(breaking).state == "failure"
    assert "already on" in request.status().description


def test_an_override_stored_by_identity_counts_and_then_outlasts_a_rewording(
    project, run, valkey, monkeypatch
):
    found = [released := Finding("a-rule", Severity.ERROR, "Wrong.", subject="Wrong.", facts="a")]
    monkeypatch.setattr(
        merge_requests, "review", lambda *given: replace(review(*given), findings=tuple(found))
    )
    request, records = project.open(RECOLOURED), Records(valkey, "github", project.path)
    run(EventKind.LOOK, number=1)
    record = records.get(1)
    assert record.errors == [released.key] != [released.identity]
    record.errors = [released.identity]
    record.override = Override(user="maintainer", reason="Agreed", errors=record.errors)
    records.put(1, record)

    for words in ("Wrong.", "Not right."):
        found[0] = replace(released, message=words, subject=words)
        run(EventKind.RERUN, number=1)
        assert request.status().state == "success"
        assert "Overridden by `maintainer`" in summary(request)
        assert (records.get(1).override.errors, records.get(1).since) == (
            [released.key],
            record.since,
        )

    found.append(replace(released, subject="Another.", facts="b"))
    run(EventKind.RERUN, number=1)
    assert request.status().state == "failure"


def test_a_branch_that_the_forge_lacks_is_reported_but_not_in_an_outage(project, run, monkeypatch):
    request = project.open({".ci-bot.yaml": "clusters:\n  dev:\n    branch: live\n"})

    def down(*_):
        raise MirrorFetchFailed("Down.")

    with monkeypatch.context() as outage:
        outage.setattr(Mirror, "remote_refs", down)
        with pytest.raises(MirrorFetchFailed):
            run(EventKind.LOOK, number=1)
    assert request.status().state == "pending"

    run(EventKind.RERUN, number=1)
    assert "There is no branch `live`" in summary(request)

    project.push(DOCS_ONLY, branch="live")
    run(EventKind.RERUN, number=1)
    assert "There is no branch" not in summary(request)


def test_a_commit_stays_to_blame_for_an_error_stored_by_identity(project, run, valkey, monkeypatch):
    records = Records(valkey, "github", project.path)
    run(EventKind.WATCH, branch="main")
    blamed = {}
    for name in ("a", "b"):
        error = Finding("a-rule", Severity.ERROR, "Wrong.", subject=f"{name} is wrong.", facts=name)
        blamed[project.push({f"{name}.md": "Text\n"})] = error
    errors = {commit: [finding.identity] for commit, finding in blamed.items()}
    sound, tip = records.branch("main").tip, project.tip()
    records.put_branch("main", Branch(tip=tip, sound=sound, culprits=list(blamed), errors=errors))
    project.push(DOCS_ONLY)

    def reviewed(comparison, options):
        """The errors are new only against the last sound commit."""
        found = tuple(blamed.values()) if comparison.revisions.base == sound else ()
        return replace(review(comparison, options), findings=found)

    monkeypatch.setattr(watched_branches, "review", reviewed)
    run(EventKind.WATCH, branch="main")

    assert records.branch("main").errors == {commit: [each.key] for commit, each in blamed.items()}
