"""Where threads go and what they offer, for reports made by the test."""

from dataclasses import replace

import pytest

from ci_bot.core.config.service_loader import load
from ci_bot.core.findings import COULD_NOT_CHECK, Finding, Fix, Location, Severity
from ci_bot.core.git.hunks import Hunks
from ci_bot.core.git.repository import open_repository
from ci_bot.core.report import Action, FileState, KustomizationState, ObjectDiff, Report, Revisions
from ci_bot.forges.registry import connect
from ci_bot.service.conversation import comments, threads
from ci_bot.service.conversation.comments import Conversation
from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.service import hosted, summaries

LINES = [f"key{number}: {number}\n" for number in range(1, 41)]
BEFORE = {"a.yaml": "".join(LINES), "old.yaml": "".join(LINES[::-1]), "other.yaml": "a: 1\n"}
# Two lines are added at the top, and line 20 is removed. A file is renamed and gains a line.
AFTER = {
    "a.yaml": "".join(["new1: 1\n", "new2: 2\n", *LINES[:19], *LINES[20:]]),
    "old.yaml": None,
    "né w.yaml": "".join([*LINES[::-1], "last: 1\n"]),
}


@pytest.fixture(scope="module", params=["github", "gitlab"])
def project(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with GitHub(folder, as_app=False) if request.param == "github" else GitLab(folder) as forge:
        yield hosted(forge, folder, BEFORE)


def error(file, line, side="head", **fields):
    fields = {"rule": "a-rule", "severity": Severity.ERROR, "message": "Wrong."} | fields
    return Finding(location=Location(file, line, side), **{"subject": f"{line}"} | fields)


def conversation_of(request, **settings):
    own = {f"CI_BOT_THREADS_{name.upper()}": str(value) for name, value in settings.items()}
    settings = load(None, request.forge.settings | own)
    forge = connect(settings, request.forge.name, request.project.path)
    return Conversation(settings, forge, forge.merge_request(request.number), "/ci-bot")


def report_of(request, *findings, **fields):
    return Report(
        Revisions(request.project.tip(), request.head, "main"), ("dev",), findings, **fields
    )


def post(request, *findings, cells=(), files=(), **settings):
    grid = tuple(KustomizationState(*cell) for cell in cells)
    report = report_of(request, *findings, kustomizations=grid, files=files)
    with open_repository(request.project.bare) as repository:
        hunks = Hunks(repository, report.revisions.base, request.head)
        threads.update(conversation_of(request, **settings), report, hunks)
    return request.threads()


def test_each_thread_goes_on_the_line_at_fault_or_on_its_cause(project):
    posted = post(
        project.open(AFTER),
        error("a.yaml", 1, clusters=("dev",)),
        error("a.yaml", 4),  # unchanged, with another number than before
        error("a.yaml", 20, "base"),
        error("né w.yaml", 41),
        error("other.yaml", 1, related=(Location("a.yaml", 5), Location("a.yaml", 2))),
        error("a.yaml", 12),  # outside the diff
        error("a.yaml", 3, new=False),
        error("a.yaml", 3, severity=Severity.WARNING, subject="a warning"),
        error("a.yaml", 1, subject="the same line, in other words", clusters=("prod",)),
    )

    assert [(thread.path, thread.line or -thread.old_line) for thread in posted] == [
        ("a.yaml", 1),
        ("a.yaml", 4),
        ("a.yaml", -20),
        ("né w.yaml", 41),
        ("a.yaml", 2),
    ]
    assert "`dev` and `prod`" in posted[0].notes[0].body


def test_the_limit_counts_open_threads_and_warnings_are_a_setting(project):
    request = project.open(AFTER)
    found = [error("a.yaml", line, severity=Severity.WARNING) for line in (1, 2, 3)]

    assert [t.line for t in post(request, *found, limit=2, warnings=True)] == [1, 2]
    assert len(post(request, *found, limit=2, warnings=True)) == 2
    later = post(request, *found[1:], limit=2, warnings=True)
    assert [(t.line, t.resolved, t.notes[0].edits) for t in later] == [
        (1, True, 1),
        (2, False, 0),
        (3, False, 0),
    ]


def test_an_error_that_comes_back_reopens_its_thread_but_a_person_may_close_one(project):
    request, finding = project.open(AFTER), error("a.yaml", 1)
    post(request, finding)
    post(request)

    [thread] = post(request, finding)
    assert not thread.resolved
    assert "Fixed" not in thread.notes[0].body

    thread.resolved = True
    assert [t.resolved for t in post(request, finding)] == [True]


def test_a_thread_says_fixed_only_when_its_place_was_checked_on_every_cluster(project):
    request, scope = project.open(AFTER), {"kustomizations": ("flux/apps",)}
    hidden_on_dev = [("dev", "flux/apps", "not-checked")]
    [thread] = post(request, error("a.yaml", 1, clusters=("dev", "prod"), **scope))
    note = thread.notes[0]

    on_prod = error("a.yaml", 1, clusters=("prod",), subject="in prod's words", **scope)
    assert post(request, on_prod) == [thread]
    assert ("`prod`" in note.body, "`dev`" in note.body, thread.resolved) == (True, False, False)

    post(request, on_prod, cells=hidden_on_dev)
    assert "**Not checked** on `dev`" in note.body

    outage = error("a.yaml", 2, rule=COULD_NOT_CHECK, clusters=("dev",))
    edits = note.edits
    assert post(request, cells=hidden_on_dev) == post(request, outage) == [thread]
    post(request, files=(FileState("a.yaml", "not-checked", ("dev",)),))
    assert (note.body.count("Not checked"), note.edits, thread.resolved) == (1, edits + 1, False)

    post(request, replace(on_prod, new=False))
    assert ("**Not fixed.**" in note.body, thread.resolved) == (True, False)

    post(request, cells=[("dev", "flux/other", "failed"), ("test", "flux/apps", "failed")])
    assert ("**Fixed**" in note.body, "Wrong." in note.body, thread.resolved) == (True,) * 3
    assert "Not " not in note.body


def test_a_thread_that_does_not_name_its_clusters_is_in_doubt_wherever_the_gap_is(project):
    request = project.open(AFTER)
    [thread] = post(request, finding := error("a.yaml", 1))
    marker = f"<!-- ci-bot:v1 thread name=ci-bot&finding={finding.identity}&lines=&digest=0a -->"
    thread.notes[0].body = f"{marker}\n\nWrong."

    post(request, cells=[("dev", "flux/apps", "failed")])
    assert ("Not checked" in thread.notes[0].body, thread.resolved) == (True, False)
    assert post(request)[0].resolved


def test_a_suggestion_covers_just_its_lines_for_as_long_as_they_stay(project):
    request = project.open(AFTER)
    finding = error("a.yaml", 1, fix=Fix("a.yaml", 1, 2, "new: ```"))
    beyond = error("a.yaml", 5, fix=Fix("a.yaml", 5, 9, "key: 1"))

    ranged, plain = post(request, finding, beyond)
    assert (ranged.first, ranged.line) == (1, 2)
    fence = "suggestion" if project.forge.name == "github" else "suggestion:-1+0"
    assert ranged.notes[0].body.endswith(f"````{fence}\nnew: ```\n````")
    assert plain.notes[0].body.endswith("Replace `a.yaml:5-9` with:\n\n```yaml\nkey: 1\n```")

    post(request, replace(finding, fix=Fix("a.yaml", 1, 1, "new: 1")))
    assert "`suggestion" not in ranged.notes[0].body
    assert "key: 1" not in plain.notes[0].body


def test_one_refused_position_loses_no_other_thread(project):
    request = project.open(AFTER)
    shown = request.diff()
    request.diff = lambda: [line for line in shown if line[1] != "a.yaml"]  # as for a huge file

    posted = post(request, error("a.yaml", 1), error("né w.yaml", 41))

    assert [thread.path for thread in posted] == ["né w.yaml"]


def test_the_summary_is_found_on_any_page_and_fits_the_forge(project):
    request = project.open(AFTER)
    for _ in range(9):
        pasted = request.say("author", "<!-- ci-bot:v1 summary name=ci-bot&digest=0 -->\n\nMine")
    diff = "@@ -1 +1 @@\n" + "+größe: 🚀\n" * 400
    changes = [
        ObjectDiff(Action.ADDED, f"ConfigMap/a/{n}", ("dev",), f"{diff}+{n}") for n in range(300)
    ]
    conversation = conversation_of(request)

    comments.show_report(
        conversation, report_of(request, error("a.yaml", 1), changes=tuple(changes))
    )
    own = summaries(request)[-1]
    assert len(own.body.encode()) <= conversation.forge.comment_limit
    assert "Wrong." in own.body

    for seconds in (1, 2):
        comments.show_report(conversation, report_of(request, seconds=seconds))
    assert (len(request.comments()), own.edits, pasted.edits) == (10, 1, 0)


@pytest.mark.parametrize("stored_as", ["identity", "key"])
def test_a_thread_is_known_by_either_id_and_then_outlasts_a_rewording(project, stored_as):
    request, finding = project.open(AFTER), error("a.yaml", 1, subject="Wrong.", facts="a")
    [thread] = post(request, finding)
    note = thread.notes[0]
    assert f"finding={finding.key}&" in note.body
    marker = f"name=ci-bot&finding={getattr(finding, stored_as)}&lines=&digest=0a"
    note.body = f"<!-- ci-bot:v1 thread {marker} -->\n\nWrong."

    assert post(request, finding) == [thread]
    assert (f"finding={finding.key}&" in note.body, thread.resolved) == (True, False)

    # On another line too, so that only its key can tell.
    reworded = error("a.yaml", 2, subject="Not right.", message="Not right.", facts="a")
    assert post(request, reworded) == [thread]
    assert ("Not right." in note.body, thread.resolved) == (True, False)
