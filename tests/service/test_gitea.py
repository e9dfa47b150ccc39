"""What Gitea's pages do differently from its API."""

import re

import pytest
import requests

from ci_bot.core.git.command import Git
from tests.support.bot import eventually
from tests.support.service import replies, verdict
from tests.support.small_fleet import BROKEN, DOCS_ONLY, RECOLOURED


def test_a_command_sent_with_the_reply_button_is_answered(shared):
    request = shared("gitea").open(BROKEN)
    verdict(request, "failure")
    [review], [thread] = request.call("GET", f"/pulls/{request.number}/reviews"), request.threads()
    server, page = (
        request.forge.server,
        f"{request.forge.url}/{request.project.path}/pulls/{request.number}",
    )

    with requests.Session() as browser:
        browser.post(
            f"{server.url}/user/login", {"user_name": "reader", "password": server.password}
        )
        form = {
            "_csrf": re.search(r"csrfToken: '([^']+)'", browser.get(page).text)[1],
            "content": "/ci-bot help",
            "origin": "timeline",
            "reply": review["id"],
            "single_review": "true",
            "side": "proposed",
            "path": thread.path,
            "line": thread.line,
        }
        browser.post(f"{page}/files/reviews/comments", form).raise_for_status()

    question = request.threads()[0].notes[1]
    [answer] = eventually(lambda: replies(request, question))
    assert answer in request.threads()[0].notes


def test_taking_a_label_off_starts_the_review_that_it_kept_away(shared, bot):
    request = shared("gitea").open(DOCS_ONLY)
    verdict(request, "success")
    request.label("no bot")
    request.push(BROKEN)
    eventually(lambda: (shown := request.status()) and "for its labels" in shown.description)

    request.label()

    verdict(request, "failure")


@pytest.mark.parametrize(("user", "state"), [("stranger", "failure"), ("author", "success")])
def test_a_request_without_a_branch_is_a_forks_unless_its_author_may_write(shared, user, state):
    project = shared("gitea")
    commit, remote = (
        project.commit(project.tip(), RECOLOURED),
        project.forge.server.remote(project.path, user),
    )

    Git(project.work.path, remote.variables).run(
        "push", remote.url, f"{commit}:refs/for/main/{user}"
    )

    shown = eventually(
        lambda: (s := project.status(commit, "ci-bot")) and s.state != "pending" and s
    )
    assert (shown.state, "fork" in shown.description) == (state, user == "stranger")
