"""Held until a person accepts: on every forge through the real service, then its corners."""

import json
from functools import partial

import pytest

from ci_bot.forges.events import EventKind
from ci_bot.service.conversation import dispatch
from tests.service.test_statuses import KINDS, job, on, run  # noqa: F401
from tests.support.bot import eventually
from tests.support.forges.base import MARKED_BOT, NAMED_BOT
from tests.support.repos import ci_bot
from tests.support.service import hosted, replies, summary, verdict
from tests.support.small_fleet import (
    BACKUPS,
    BROKEN,
    DOCS_ONLY,
    PRIVILEGED,
    RECOLOURED,
    UPLOADS,
    WITH_DATA,
)

ONE_LOSS, ANOTHER_LOSS = {UPLOADS: None}, {BACKUPS: None}


def test_a_hold_waits_for_a_person_and_their_word_lasts_until_a_further_loss(forges, tmp_path):
    """The forges take each step together, so that they share a round of polls."""
    names = "github", "gitlab", "gitea"
    opened = [hosted(forges[n], tmp_path / n, WITH_DATA).open(ONE_LOSS) for n in names]

    def answers(*users):
        said = [(each, each.say(user, "/ci-bot accept")) for each in opened for user in users]
        return [eventually(partial(replies, *each))[0].body for each in said]

    def is_held(request, name):
        shown = verdict(request)
        assert (shown.state, shown.description[:4]) == ("failure", "Held")
        assert name in shown.description
        assert "`/ci-bot accept`" in summary(request)
        return not request.can_merge()

    assert all(is_held(request, "uploads") for request in opened)
    refusals = answers(NAMED_BOT, "reader")
    assert all("is a bot's account" in each for each in refusals[::2])
    assert all("Only members with write access" in each for each in refusals[1::2])
    assert all(is_held(request, "uploads") for request in opened)

    assert all("Accepted." in each for each in answers("author"))
    for request in opened:
        assert verdict(request, "success").description.startswith("Accepted by author: Deletes")
        assert "Accepted by `author`" in summary(request)
        [thread] = request.threads()
        assert "Accepted by `author`" in thread.notes[0].body
        assert thread.resolved or request.forge.name == "gitea"

    for request in opened:  # a rebase, on a target that has moved
        request.push(ONE_LOSS | DOCS_ONLY, onto=request.project.push(RECOLOURED))
    assert [verdict(request).state for request in opened] == ["success"] * 3

    for request in opened:
        request.push(ANOTHER_LOSS)
    assert all(is_held(request, "backups") for request in opened)

    answers("maintainer")
    for request in opened:
        assert "author and maintainer" in verdict(request, "success").description
        assert request.can_merge()
        request.project.delete()


@pytest.fixture
def project(request, tmp_path):
    with KINDS[request.param](tmp_path) as forge:
        yield hosted(forge, tmp_path, WITH_DATA)


@pytest.fixture
def look(job):  # noqa: F811
    def look(request):
        run(job(EventKind.LOOK, number=request.number))
        return request.status()

    return look


@pytest.fixture
def command(job):  # noqa: F811
    """Comments now. The function that it returns has the bot read that, and gives the answer."""

    def command(request, user, text="accept"):
        note = request.say(user, f"/ci-bot {text}")
        place = "issue" if request.forge.name == "github" else f"{note.id:040x}"
        task = job(EventKind.COMMAND, number=request.number, comment=f"{place}/{note.id}")

        def answer():
            run(task)
            return replies(request, note)[0].body

        return answer

    return command


@pytest.fixture
def queue(job):  # noqa: F811
    def queue(request, ahead=None):
        commit, base = request.enqueue(ahead), ahead or request.project.tip()
        ref = f"refs/heads/gh-readonly-queue/main/pr-{request.number}-{base}"
        ids = {"number": request.number, "branch": "main", "commit": commit, "ref": ref}
        dispatch.handle(job(EventKind.QUEUE, base=base, **ids))
        return commit, request.status(commit).state

    return queue


@on("token")
def test_an_acceptance_covers_only_what_was_held_when_it_was_said(project, look, command):
    request = project.open(ONE_LOSS)
    too_early = command(request, "author")
    look(request)
    assert "was not in when you commented" in too_early()
    assert request.status().state == "failure"

    overtaken = command(request, "author")
    request.push(ANOTHER_LOSS)
    look(request)

    assert "More is held now" in overtaken()
    shown = request.status()
    assert (shown.state, "backups" in shown.description) == ("failure", True)
    assert [(t.path, t.resolved) for t in request.threads()] == [(UPLOADS, True), (BACKUPS, False)]


@on("token")
def test_an_acceptance_passes_no_error_and_an_override_passes_both(project, look, command):
    request = project.open(BROKEN)
    look(request)
    assert "An error needs `/ci-bot override REASON`" in command(request, "author")()

    request.push(ONE_LOSS)
    look(request)
    assert "is a bot's account" in command(request, MARKED_BOT, "override it is fine")()
    command(request, "maintainer", "override it is fine")()
    assert request.status().state == "success"

    request.push(DOCS_ONLY)
    look(request)
    command(request, "author")()
    assert request.status().description.startswith("1 error")
    assert "is accepted, by `author`" in command(request, "maintainer")()


@on("token")
def test_the_line_for_a_commit_message_and_another_requests_word_count_for_nothing(
    project, look, command
):
    request = project.open(ONE_LOSS)
    said = ci_bot(project.work.path, "check", "--offline", "--base", project.tip()).stdout
    [line] = [each.strip() for each in said.splitlines() if "Ci-bot-accept:" in each]
    request.move_to(project.work.commit({}, f"Meant\n\n{line}"))
    assert look(request).state == "failure"

    twin = project.propose(request.head)
    look(twin)
    command(request, "author")()
    assert "also proposed in request 2: Held" in request.status().description
    command(twin, "author")()
    assert request.status().state == "success"


@on("token", "gitlab")
def test_a_warning_holds_where_nobody_would_read_it(project, look, command):
    assert look(project.open(PRIVILEGED)).state == "success"
    for details in ({"author": NAMED_BOT}, {"branch": "renovate/agent"}, {"author": MARKED_BOT}):
        request = project.open(PRIVILEGED, **details)
        assert look(request).description.startswith("Held")

    assert "is a bot's account" in command(request, MARKED_BOT)()
    command(request, "author")()
    assert request.status().state == "success"


@on("token")
def test_a_pass_from_before_there_were_holds_is_redone(project, look, job, valkey):  # noqa: F811
    request = project.open(ONE_LOSS)
    passed = {"state": "success", "description": "No errors"}
    project.statuses[request.head] = [passed | {"context": "ci-bot", "id": 1}]
    record = {"head": request.head, "target_branch": "main", "base": project.tip()}
    valkey.set(f"ci-bot:record:github:{project.path}:1", json.dumps(record | {"status": passed}))

    run(job(EventKind.SWEEP))

    assert request.status().description.startswith("Held")


@on("app")
def test_a_queue_honours_each_entrys_acceptance_and_no_more(project, look, command, queue):
    meant, other, harmless = map(project.open, (ONE_LOSS, ANOTHER_LOSS, DOCS_ONLY))
    look(meant)
    command(meant, "author")()

    first, state = queue(meant)
    assert (state, queue(harmless, first)[1]) == ("success", "success")
    second, state = queue(other, first)
    assert (state, queue(harmless, second)[1]) == ("failure", "failure")


@on("app")
def test_in_a_queue_only_a_bots_warning_holds(project, queue):
    persons, bots = project.open(PRIVILEGED), project.open(PRIVILEGED, author=MARKED_BOT)
    behind = project.open(DOCS_ONLY, author=MARKED_BOT)

    for ahead, expected in ((persons, "success"), (bots, "failure")):
        first, state = queue(ahead)
        assert (state, queue(behind, first)[1]) == (expected, expected)


def test_a_watched_branch_and_advisory_mode_tell_of_a_hold_and_pass(forges, tmp_path):
    project = hosted(forges["github"], tmp_path / "a", WITH_DATA, "watched")
    advisory = hosted(forges["github"], tmp_path / "b", WITH_DATA, "advisory").open(ONE_LOSS)

    shown = verdict(project, commit=(pushed := project.push(ONE_LOSS)))
    assert (shown.state, "Deletes" in shown.description) == ("success", True)
    later = verdict(project, commit=project.push(DOCS_ONLY))
    assert (later.state, "Deletes" in later.description) == ("success", False)
    assert project.notes_on(pushed) == []

    shown = verdict(advisory)
    assert (shown.state, "would fail: Held" in shown.description) == ("success", True)
    assert "only advisory" in summary(advisory)
