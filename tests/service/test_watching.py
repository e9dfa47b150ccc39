"""Pushes straight to a branch that clusters follow."""

import re
from itertools import pairwise

import pytest

from tests.support.repos import bootstrap, config_map
from tests.support.service import ask, hosted, summary, verdict
from tests.support.small_fleet import BROKEN, DOCS_ONLY, FILES, RECOLOURED, REPAIR


@pytest.mark.parametrize("name", ["github", "gitlab", "gitea"])
def test_main_is_red_from_the_commit_that_breaks_it_until_the_repair(host, bot, name):
    project = host(name, "watched")

    breaking = project.push(BROKEN)
    assert "1 error" in verdict(project, "failure", breaking).description
    [comment] = project.notes_on(breaking)
    assert f"{breaking}/apps/kustomization.yaml#L6" in comment.body

    unrelated = project.push(DOCS_ONLY)
    shown = verdict(project, commit=unrelated)
    assert (shown.state, f"Broken since {breaking[:7]}" in shown.description) == ("failure", True)

    assert "cache.yaml" in bot.get(shown.url.removeprefix(bot.url)).text

    moved = project.push(
        {"apps/kustomization.yaml": "# Apps\n" + BROKEN["apps/kustomization.yaml"]}
    )
    verdict(project, "failure", moved)
    assert f"{moved}/apps/kustomization.yaml#L7" in project.notes_on(breaking)[0].body

    repair = project.push(REPAIR)
    assert verdict(project, commit=repair).state == "success"
    assert [len(project.notes_on(each)) for each in (breaking, unrelated, repair)] == [1, 0, 0]
    assert f"**No longer reported** as of `{repair[:7]}`" in project.notes_on(breaking)[0].body


@pytest.mark.parametrize("name", ["github", "gitlab", "gitea"])
def test_a_merge_that_breaks_main_is_named_with_its_override(host, name):
    project = host(name, "watched")
    project.app_may_write_contents = False
    request = project.open(BROKEN)
    verdict(request, "failure")
    ask(request, "maintainer", "/ci-bot override the file comes next")
    verdict(request, "success")

    verdict(project, "failure", merged := request.merge())

    def told():
        notes = request.comments() if name == "github" else project.notes_on(merged)
        [only] = [each.body for each in notes if "ci-bot:v1 commit" in each.body]
        return only

    assert re.search(r"Merging \[`[#!]1`\]\(\S+/1\) broke `main`", told())
    assert "overridden by `maintainer`: `the file comes next`" in told()
    verdict(project, "success", project.push(REPAIR))
    assert "No longer reported" in told()


def test_an_app_that_may_not_comment_on_a_direct_push_has_its_check_tell(host):
    project = host("github", "watched")
    project.app_may_write_contents = False

    verdict(project, "failure", pushed := project.push(BROKEN))

    assert project.notes_on(pushed) == []
    assert "cache.yaml" in project.runs[-1]["output"]["summary"]


def test_an_error_that_replaces_another_takes_over_the_blame(host):
    project = host("github", "watched")
    verdict(project, "failure", first := project.push(BROKEN))

    second = project.push(REPAIR | {"apps/web.yaml": "a: [\n"})

    assert "Broken since" not in verdict(project, "failure", second).description
    assert "No longer reported" in project.notes_on(first)[0].body
    assert "apps/web.yaml" in project.notes_on(second)[0].body


def test_a_burst_is_checked_once_and_the_comment_goes_to_its_culprit(host, bot):
    project = host("github", "watched")
    commits = [project.tip()]
    for files in (RECOLOURED, BROKEN, DOCS_ONLY, {"NOTES.md": "Later.\n"}):
        commits.append(project.commit(commits[-1], files))
    project.upload(commits[-1], "refs/heads/main")

    for before, after in pairwise(commits[:3]):
        project.announce_push({"ref": "refs/heads/main", "before": before, "after": after})
    bot.settle()

    states = [(shown := project.status(commit)) and shown.state for commit in commits[1:]]
    assert states == [None, "failure", None, "failure"]
    assert [len(project.notes_on(commit)) for commit in commits[1:]] == [0, 1, 0, 0]

    project.work.git("commit", "--allow-empty", "-m", "Accept\n\n/ci-bot override done by hand")
    project.upload(accepted := project.work.git("rev-parse", "HEAD"), "refs/heads/main")
    project.announce_push({"ref": "refs/heads/main", "before": commits[-1], "after": accepted})
    assert verdict(project, commit=accepted).state == "success"


def test_only_branches_that_a_cluster_follows_are_watched(forges, bot, tmp_path):
    files = FILES | bootstrap("prod", ref={"branch": "live"})
    project = hosted(forges["github"], tmp_path, files, "watched")

    feature = project.push(BROKEN | {"a.yaml": config_map("a")}, branch="feature")
    live = project.push(BROKEN, branch="live")
    bot.settle()

    assert "on prod" in project.status(live, "ci-bot/live").description
    assert [run for run in project.runs if run["head_sha"] == feature] == []


def test_in_advisory_mode_it_comments_and_never_fails(host):
    project = host("github", "watched-advisory")
    request = project.open(BROKEN)

    shown = verdict(request)
    assert (shown.state, "would fail: 1 error" in shown.description) == ("success", True)
    assert "cache.yaml" in summary(request)
    assert "only advisory" in summary(request)

    pushed = project.push(BROKEN)
    assert verdict(project, commit=pushed).state == "success"
    assert len(project.notes_on(pushed)) == 1
