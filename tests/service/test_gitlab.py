"""What only GitLab has: a status counts only in the head pipeline."""

from tests.support.repos import config_map, kustomization
from tests.support.service import summary, verdict
from tests.support.small_fleet import BROKEN, DOCS_ONLY, RECOLOURED, REPAIR


def test_the_status_follows_the_head_pipeline(host, bot):
    project = host("gitlab")
    request = project.open(BROKEN)
    bot.settle()
    project.forge.calls.clear()

    for kind in ("head", "head", "merge"):
        pipeline = request.run_pipeline(kind)
        bot.settle()
        assert [job["status"] for job in pipeline.jobs] == ["failed"]
    assert not any("git-upload-pack" in call for call in project.forge.calls)

    request.push(REPAIR)
    bot.settle()
    assert [job["status"] for job in pipeline.jobs] == ["failed"]
    request.run_pipeline("merge")
    verdict(request, "success")


def test_a_pipeline_that_starts_during_the_review_gets_the_result(host, bot):
    project = host("gitlab")
    verdict(project.open(DOCS_ONLY))  # from now on, the bot knows that there is Flux
    project.pipelines.clear()
    with project.forge.holding("info/refs") as arrivals:
        request = project.open(BROKEN)
        assert arrivals.acquire(timeout=120)
        verdict(request, "pending")
        request.run_pipeline()
    bot.settle()

    assert [[job["status"] for job in p.jobs] for p in project.pipelines] == [["failed"]] * 2


def test_an_edit_costs_one_read(host, bot):
    project = host("gitlab")
    request = project.open(DOCS_ONLY)
    request.run_pipeline()
    bot.settle()
    project.forge.calls.clear()

    request.announce("edit")
    bot.settle()

    assert project.forge.calls == [f"GET /gitlab/api/v4/projects/{project.path}/merge_requests/1"]


def test_a_train_is_checked_with_the_cars_ahead(host, bot):
    project = host("gitlab")
    project.push({"apps/spare.yaml": config_map("spare")})
    removes = project.open({"apps/spare.yaml": None})
    uses = project.open({"apps/kustomization.yaml": kustomization("web.yaml", "spare.yaml")})
    assert verdict(removes).state == verdict(uses).state == "success"

    uses.run_pipeline("train", ahead=removes.run_pipeline("train").sha)
    bot.settle()

    assert (removes.status().state, uses.status().state) == ("success", "failure")


def test_the_summary_says_when_a_fork_cannot_take_the_status(host, bot):
    project = host("gitlab")
    request = project.open(RECOLOURED, fork=True)
    bot.settle()
    assert "does not block" in summary(request)
    assert project.pipelines == []

    request.run_pipeline()
    bot.settle()
    assert request.status().state == "failure"
    assert "does not block" not in summary(request)


def test_a_repository_cannot_make_the_bot_run_quick_actions(host, bot):
    project = host("gitlab")
    script = "```\n\n/approve\n\n````\n/close\n"
    request = project.open({"apps/web.yaml": config_map("web", script=script)})
    bot.settle()
    request.push({"apps/kustomization.yaml": kustomization("a\n\n/approve\n.yaml")})
    request.say("maintainer", "/ci-bot `/close`")
    bot.settle()

    assert "/approve" in summary(request)
    assert project.forge.quick_actions == []
