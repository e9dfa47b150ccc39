"""The Action and the component. tests/service/test_post.py has them comment and fail the job."""

import pytest

from tests.support.ci import run_job
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.hosts import Host
from tests.support.service import bump, hosted, summary, with_a_chart
from tests.support.small_fleet import BROKEN, DOCS_ONLY, PRIVILEGED


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path, as_app=False) as forge:
        yield forge


@pytest.fixture(params=["github", "gitlab"])
def forge(request, tmp_path):
    with GitHub(tmp_path, as_app=False) if request.param == "github" else GitLab(tmp_path) as forge:
        yield forge


def test_a_warning_holds_only_the_request_of_a_bot(forge, tmp_path):
    request = hosted(forge, tmp_path).open(PRIVILEGED)

    def status(inputs=None, **variables):
        return run_job(request, request.head, inputs, **variables).returncode

    on_github = forge.name == "github"
    branch = "GITHUB_HEAD_REF" if on_github else "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"
    account = {"AUTHOR": "updater[bot]"} if on_github else {"GITLAB_USER_LOGIN": "project_7_bot_a1"}
    assert status() == 0
    assert status(**{branch: "renovate/agent"}) == 1
    assert "Held" in summary(request)
    assert status(**account) == 1
    assert status({"unattended": "false"}, **account) == 0


def test_charts_are_cached_and_builds_are_not(forge, tmp_path):
    with Host(tmp_path / "charts") as charts:
        request = hosted(forge, tmp_path, with_a_chart(charts)).open(bump("1.1.0") | BROKEN)
        first = run_job(request, request.head)
        assert first.returncode == 1, first.stderr
        [kept] = first.saved.values()
        assert kept.name == "sources"
        assert any(charts.files["/charts/web-1.1.0.tgz"] in f.read_bytes() for f in kept.iterdir())
        if forge.name == "github":
            charts.requests.clear()
            assert run_job(request, request.head, cache=first.saved).saved == {}
            assert not charts.downloads()
            public = {"github.event.repository.private": "false"}
            assert run_job(request, request.head, context=public).saved == {}


def test_the_actions_other_events(github, tmp_path):
    project = hosted(github, tmp_path)
    request = project.open(BROKEN)

    def on(event, commit=request.head):
        context = {"github.event_name": event, "github.event.pull_request.head.sha": ""}
        context["github.event.merge_group.base_sha"] = project.tip()
        return run_job(request, commit, context=context)

    assert on("merge_group").returncode == 1
    assert on("merge_group", project.open(DOCS_ONLY).head).returncode == 0
    filling = on("schedule")
    assert (filling.returncode, "cache.yaml" in filling.stdout) == (0, True)
    assert on("push").returncode == 2
    assert request.comments() == []
