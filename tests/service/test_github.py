"""What only GitHub has: check runs and merge queues."""

import requests

from tests.support.repos import config_map, kustomization
from tests.support.service import ask, summaries, verdict
from tests.support.small_fleet import BROKEN, DOCS_ONLY, RECOLOURED


def test_an_app_annotates_and_the_button_runs_it_again(host, bot):
    project = host("github")
    request = project.open(BROKEN)
    bot.settle()
    [run] = project.runs
    [annotation] = run["annotations"]
    assert (annotation["path"], annotation["start_line"]) == ("apps/kustomization.yaml", 6)
    assert annotation["annotation_level"] == "failure"

    project.send("check_run", action="rerequested", check_run=run)
    bot.settle()
    project.send("check_suite", action="rerequested", check_suite={"head_sha": request.head})
    bot.settle()

    assert [(r["conclusion"], len(r["annotations"])) for r in project.runs] == [("failure", 1)] * 3
    assert len(project.reviews) == 1
    assert summaries(request)[0].edits == 0


def test_the_button_checks_a_watched_branch_again(host, bot):
    project = host("github", "watched")
    verdict(project, "failure", breaking := project.push(BROKEN))
    bot.settle()

    project.send("check_run", action="rerequested", check_run=project.runs[-1])
    bot.settle()
    project.send("check_suite", action="rerequested", check_suite={"head_sha": breaking})
    bot.settle()

    assert [(r["head_sha"], r["conclusion"]) for r in project.runs] == [(breaking, "failure")] * 3
    assert len(project.notes_on(breaking)) == 1


def test_changes_that_break_only_together_fail_in_the_queue(host, bot):
    project = host("github")
    project.push({"apps/spare.yaml": config_map("spare")})
    removes = project.open({"apps/spare.yaml": None})
    uses = project.open({"apps/kustomization.yaml": kustomization("web.yaml", "spare.yaml")})
    assert verdict(removes).state == verdict(uses).state == "success"

    first = removes.enqueue()
    second = uses.enqueue(ahead=first)

    assert verdict(removes, commit=first).state == "success"
    assert verdict(uses, commit=second).state == "failure"
    assert uses.status().state == "success"


def test_an_override_carries_into_the_queue(host, bot):
    request = host("github").open(BROKEN)
    verdict(request, "failure")
    ask(request, "maintainer", "/ci-bot override the file comes next")
    verdict(request, "success")

    assert verdict(request, commit=request.enqueue()).state == "success"


def test_a_pass_in_the_queue_covers_the_entries_ahead_and_their_overrides(host, bot):
    project = host("github")
    broken, harmless = project.open(BROKEN), project.open(DOCS_ONLY)
    first = broken.enqueue()
    assert verdict(harmless, commit=harmless.enqueue(ahead=first)).state == "failure"

    ask(broken, "maintainer", "/ci-bot override the file comes next")
    verdict(broken, "success")
    behind = project.open({"NOTES.md": "Later.\n"})

    shown = verdict(behind, commit=behind.enqueue(ahead=first))
    assert (shown.state, "Overridden by maintainer" in shown.description) == ("success", True)


def test_a_push_to_main_writes_only_where_the_result_changed(host, bot):
    project = host("github")
    request = project.open(RECOLOURED)
    bot.settle()
    calls = project.forge.calls

    calls.clear()
    project.push({"apps/login.yaml": config_map("login")})
    bot.settle()
    assert any(call.endswith(f"/pulls/{request.number}") for call in calls)
    assert project.forge.writes() == []


def test_a_redelivery_is_dropped(host, bot):
    project = host("github")
    project.open(DOCS_ONLY)
    bot.settle()

    answer = requests.post(project.forge.webhook_url, **project.forge.last_webhook, timeout=60)

    assert answer.json() == {"status": "duplicate"}
