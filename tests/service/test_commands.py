"""Slash commands on both stand-ins and a real Gitea, through the real service."""

import re
from functools import cache

import pytest

from tests.support.bot import eventually
from tests.support.service import ask, replies, summary, verdict
from tests.support.small_fleet import BROKEN, DOCS_ONLY, PASSWORD, RECOLOURED, REPAIR

on_every_forge = pytest.mark.parametrize("name", ["github", "gitlab", "gitea"])


@pytest.fixture(scope="module")
def red(shared):
    """A failing merge request, for the tests that leave it so."""

    @cache
    def opened(name):
        request = shared(name).open(BROKEN)
        verdict(request, "failure")
        return request

    return opened


def test_members_can_look_closer(shared):
    request = shared("github").open(RECOLOURED | BROKEN | REPAIR)
    verdict(request, "success")

    def answer(command):
        return ask(request, "reader", f"/ci-bot {command}")

    assert "`/ci-bot override REASON`" in answer("help")
    assert "Did you mean `/ci-bot recheck`?" in answer("rechek")
    everything, filtered = answer("diff"), answer("diff prod ConfigMap/web")
    assert "default/cache" in everything
    assert "colour: green" in filtered
    assert "default/cache" not in filtered
    assert "`dev`" in answer("diff staging web")
    for where in (" on `prod`", " on `dev` and `prod`"):
        as_printed = f"diff `ConfigMap default/web`{where}"
        assert "colour: green" in (shown := answer(as_printed))
        assert f"`/ci-bot {as_printed.replace('`', '')}`\n" in shown  # the question, quoted
        assert "default/cache" not in shown
    assert "stage: prod" in answer("render prod ConfigMap/default/web")
    for both in ("on dev and prod", "on all 2 clusters"):
        assert re.findall("stage: (.*)", answer(f"render ConfigMap web {both}")) == ["dev", "prod"]
    assert "No cluster matches `staging`" in answer("diff on dev and staging")
    assert "stage: dev" in (shown := answer("diff on all clusters but `prod`").split("\n", 3)[3])
    assert "prod" not in shown
    masked = answer("render dev Secret default/login")
    assert "password:" in masked
    assert PASSWORD not in masked
    assert "clusters/dev/apps.yaml#L" in answer("why dev ConfigMap/default/web")
    for without_a_cluster in ("why", "why ConfigMap default/web"):
        assert "`/ci-bot why CLUSTER OBJECT`" in answer(without_a_cluster)


@on_every_forge
def test_rights_come_from_the_forge(red, name):
    request = red(name)

    others = ["recheck", "diff", "render dev web", "why dev web", "override now"]
    for command in ["help", *others * (name == "github")]:
        assert "Only members of" in ask(request, "stranger", f"/ci-bot {command}")
    assert "Only members with write access" in ask(request, "reader", "/ci-bot recheck")
    refused = request.say("author", "/ci-bot override I am in a hurry")
    accepted = request.say("author", "Let me try.\n/ci-bot recheck")

    assert "Only maintainers" in eventually(lambda: replies(request, refused))[0].body
    assert "again" in eventually(lambda: replies(request, accepted))[0].body
    assert (request.reactions(refused), request.reactions(accepted)) == (["confused"], ["eyes"])
    assert verdict(request).state == "failure"


def test_an_override_holds_for_one_commit_and_its_errors(shared, bot):
    request = shared("gitlab").open(BROKEN)
    verdict(request, "failure")

    assert "needs a reason" in ask(request, "maintainer", "/ci-bot override")
    ask(request, "maintainer", "/ci-bot override agreed with @everyone <b>today</b>")
    assert verdict(request, "success").description.startswith("Overridden by maintainer")
    assert "`maintainer`" in summary(request)
    assert "`agreed with @everyone <b>today</b>`" in summary(request)
    first, link = request.head, verdict(request).url.removeprefix(bot.url)
    assert "Overridden by <code>maintainer</code>" in bot.get(link).text
    assert f'/-/merge_requests/{request.number}"' in bot.get(link).text
    assert "superseded" not in bot.get(link).text

    request.push(DOCS_ONLY)
    assert verdict(request).state == "failure"
    assert "Overridden" not in summary(request)
    assert f"has lapsed: it was for `{first[:7]}` only" in summary(request)
    assert f"superseded. The newest commit is <code>{request.head[:7]}" in bot.get(link).text


@on_every_forge
def test_only_new_plain_comments_are_obeyed_and_threads_are_answered_in_place(red, bot, name):
    request = red(name)
    [thread] = request.threads()
    edited = request.say("reader", "Hello")
    request.edit(edited, "/ci-bot help")
    texts = ["> /ci-bot help", "```\n/ci-bot help\n```", "Try /ci-bot help", "/ci-bots help"]
    ignored = [edited, request.say("ci-bot", "/ci-bot help")]
    ignored += [request.say("reader", "\n\n".join(texts))]

    assert "lists the commands" in ask(request, "reader", "/ci-bot help", thread)

    bot.settle()
    assert [note.author for note in request.threads()[0].notes] == ["ci-bot", "reader", "ci-bot"]
    assert [reply for note in ignored for reply in replies(request, note)] == []


@pytest.mark.parametrize("event", ["COMMENT", "REQUEST_CHANGES"])
def test_the_text_of_a_review_on_gitea_is_a_command_too(red, event):
    request, text = red("gitea"), f"Let me see.\n/ci-bot help {event}"
    review = {"event": event, "body": text}
    request.call("POST", f"/pulls/{request.number}/reviews", review, "reader")

    [answer] = eventually(lambda: [n for n in request.comments() if f"help {event}`" in n.body])

    assert "lists the commands" in answer.body
    assert "> [`reader`](" in answer.body
