"""One suite for both stand-ins and a real Gitea, through the real service."""

import re

import pytest

from tests.support.bot import eventually
from tests.support.repos import config_map, kustomization, manifest
from tests.support.service import ask, hosted, metric, summaries, summary, verdict
from tests.support.small_fleet import BROKEN, DOCS_ONLY, FILES, RECOLOURED, REPAIR

on_every_forge = pytest.mark.parametrize("name", ["github", "gitlab", "gitea"])


@on_every_forge
def test_an_error_blocks_the_merge_until_a_push_fixes_it(host, name):
    request = host(name).open(BROKEN)

    assert "1 error" in verdict(request, "failure").description
    [comment] = summaries(request)
    assert "cache.yaml" in comment.body
    assert f"{request.head}/apps/kustomization.yaml#L6" in comment.body
    [thread] = request.threads()
    assert (thread.path, thread.line) == ("apps/kustomization.yaml", 6)
    assert not request.can_merge()

    moved = "# The apps.\n" + BROKEN["apps/kustomization.yaml"]
    request.push({"apps/kustomization.yaml": moved})
    verdict(request, "failure")
    [kept] = request.threads()
    assert (kept.id, len(kept.notes), kept.resolved) == (thread.id, 1, False)

    request.push(REPAIR)
    verdict(request, "success")
    [edited] = summaries(request)
    assert edited.id == comment.id
    assert "ConfigMap default/cache" in edited.body
    assert "❌" not in edited.body
    [fixed] = request.threads()
    assert "**Fixed**" in fixed.notes[0].body
    assert fixed.resolved or name == "gitea"  # its API cannot resolve
    assert request.can_merge()


@on_every_forge
def test_applying_the_suggestion_turns_it_green(shared, name):
    misspelt = FILES["apps/kustomization.yaml"].replace("login.yaml", "logins.yaml")
    request = shared(name).open({"apps/kustomization.yaml": misspelt})
    verdict(request, "failure")
    [thread] = request.threads()

    fence = {"github": "suggestion", "gitlab": r"suggestion:-0\+0", "gitea": "yaml"}[name]
    suggested = re.search(rf"\n```{fence}\n([^`]*)\n```$", thread.notes[0].body)[1]
    lines = misspelt.split("\n")
    lines[(thread.first or thread.line) - 1 : thread.line] = [suggested]
    request.push({thread.path: "\n".join(lines)})

    verdict(request, "success")
    assert "```" not in request.threads()[0].notes[0].body


def test_an_error_is_called_fixed_beside_another_but_not_behind_one(shared):
    def misspelt(name):
        return {f"apps/{name}.yaml": manifest("v1", "ConfigMap", name, "default", immutable="yes")}

    def said():
        verdict(request, "failure")
        bodies = {thread.path: thread.notes[0].body for thread in request.threads()}
        return bodies["apps/login.yaml"], bodies["apps/web.yaml"]

    request = shared("github").open(misspelt("login") | misspelt("web"))
    said()

    request.push(BROKEN)
    assert all("**Not checked** on `dev` and `prod`" in body for body in said())

    request.push(REPAIR | RECOLOURED)
    login, web = said()
    assert ("Not checked" in login, "Fixed" in login, "**Fixed**" in web) == (False, False, True)


def test_a_change_to_no_manifest_gets_a_status_and_no_comment(shared):
    request = shared("gitlab").open(DOCS_ONLY)

    assert "No errors" in verdict(request, "success").description
    assert request.comments() == []


def test_a_fork_is_rendered_one_trusted_commit_at_a_time(shared):
    request = shared("github").open(RECOLOURED, fork=True)

    assert "fork" in verdict(request, "failure").description
    assert "/ci-bot recheck" in summary(request)
    assert "comes from a fork" in ask(request, "reader", "/ci-bot diff")
    assert "nothing to override" in ask(request, "maintainer", "/ci-bot override it is fine")
    assert not any("green" in note.body for note in request.comments())

    assert "may not be the commit" in ask(request, "maintainer", "/ci-bot recheck 0000000")
    ask(request, "maintainer", "/ci-bot recheck")
    verdict(request, "success")
    assert "colour: green" in summary(request)

    request.push(DOCS_ONLY)
    assert "fork" in verdict(request, "failure").description


def test_gitea_tells_a_fork_too(shared):
    assert "fork" in verdict(shared("gitea").open(RECOLOURED, fork=True), "failure").description


@on_every_forge
def test_the_result_follows_the_target_branch(host, bot, name):
    project = host(name)
    listed = {"apps/kustomization.yaml": kustomization("web.yaml", "login.yaml", "spare.yaml")}
    request = project.open(listed)
    verdict(request, "failure")

    project.push({"apps/spare.yaml": config_map("spare")}, branch="release")
    request.retarget("release")
    eventually(lambda: "No cluster follows release" in request.status().description)
    # Only this Gitea has the status required on main and not on release.
    assert request.status().state == ("pending" if name == "gitea" else "success")
    request.retarget("main")
    assert name != "gitea" or not request.can_merge()
    verdict(request, "failure")

    project.push({"apps/spare.yaml": config_map("spare")})
    verdict(request, "success")
    assert "ConfigMap default/spare" in summary(request)

    bot.settle()
    reviews = metric(bot, "reviews")
    request.set_open(False)
    bot.settle()
    request.set_open(True)
    eventually(lambda: metric(bot, "reviews") > reviews)


def test_a_review_that_cannot_run_fails_and_says_why(forges, tmp_path):
    request = hosted(forges["github"], tmp_path, {".ci-bot.yaml": "# To come.\n"}).open(RECOLOURED)

    assert "Could not check" in verdict(request, "failure").description
    assert "cluster" in summary(request).partition("Could not check")[2]
