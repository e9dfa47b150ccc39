"""A real Gitea, with the status required, merges nothing that the bot could not see."""

import re
from copy import copy
from importlib.resources import files

from ci_bot.cli.demo.changes import CHANGES
from ci_bot.service.store.records import Records
from tests.support.bot import Bot, eventually
from tests.support.hosts import Host
from tests.support.service import (
    DROPS_SPARE,
    ONLINE,
    SPARE,
    USES_SPARE,
    ask,
    bump,
    hosted,
    summary,
    verdict,
    with_a_chart,
)
from tests.support.small_fleet import DOCS_ONLY, FILES

FOLDER = files("ci_bot.cli.demo") / "fleet"
DEMO = {str(path.relative_to(FOLDER)): path.read_text() for path in FOLDER.rglob("*.yaml")}
SHOWN = {change.branch: change for change in CHANGES}


def answer(request, commit=None):
    """The status, once it is neither pending nor for want of a check."""

    def real():
        shown = verdict(request, commit=commit)
        return "Could not check" not in shown.description and shown

    return eventually(real)


def propose(project, change):
    return project.open(
        {e.file: DEMO[e.file].replace(e.old, e.new) if e.old else e.new for e in change.edits}
    )


def test_a_thread_stays_open_until_its_fault_is_fixed_on_the_last_cluster(forges, tmp_path):
    request = propose(hosted(forges["gitea"], tmp_path, DEMO), SHOWN["account"])
    verdict(request, "failure")

    def fix_on(cluster):
        file = f"clusters/{cluster}/sync.yaml"
        request.push({file: re.sub(r'(ACCOUNT_ID: ")(\d+)', r"\1'\2'", DEMO[file])})
        verdict(request)
        [thread] = request.threads()
        return thread.notes[0].body.partition("-->")[2]

    said = fix_on("dev")
    assert ("Fixed" in said, "on `prod`" in said, "on `staging`" in said) == (False, True, True)
    said = fix_on("prod")
    assert ("Fixed" in said, "on `staging`" in said, "Also on" in said) == (False, True, False)
    assert "**Fixed**" in fix_on("staging")


def test_a_fault_that_is_let_into_main_hides_no_other(forges, bot, tmp_path):
    project = hosted(forges["gitea"], tmp_path, DEMO)
    paging = propose(project, SHOWN["alerts"])
    others = {SHOWN[name]: propose(project, SHOWN[name]) for name in ("account", "standby", "tidy")}
    verdict(paging, "failure")
    ask(paging, "maintainer", "/ci-bot override the next change repairs it")
    verdict(paging, "success")
    assert paging.can_merge()

    records, tip = Records(bot.valkey, "gitea", project.path), project.tip()
    for change, request in others.items():
        eventually(lambda n=request.number: (record := records.get(n)) and record.base == tip)
        assert verdict(request).state == change.state
        assert change.mentions in summary(request)
        assert not any("Fixed" in thread.notes[0].body for thread in request.threads())
        assert not request.can_merge()


def test_a_pass_is_withdrawn_when_main_starts_to_use_what_the_change_removes(forges, tmp_path):
    project = hosted(forges["gitea"], tmp_path, FILES | SPARE)
    request = project.open(DROPS_SPARE)
    verdict(request, "success")

    project.push(USES_SPARE)
    verdict(request, "failure")
    assert not request.can_merge()

    project.push(dict.fromkeys(USES_SPARE))
    verdict(request, "success")
    # The setting that the doctor names leaves no time between a push and its refresh.
    project.call("PATCH", "/branch_protections/main", {"block_on_outdated_branch": True})
    assert not request.can_merge()
    project.call("PATCH", "/branch_protections/main", {"block_on_outdated_branch": False})
    assert request.can_merge()


def test_an_outage_passes_nothing_and_the_answers_come_by_themselves(forges, tmp_path):
    gitea = copy(forges["gitea"])
    with Host(tmp_path / "charts") as charts, Bot(tmp_path, [gitea], **ONLINE) as bot:
        bot.start("serve")
        charts.failures_left = 10**6
        project = hosted(gitea, tmp_path, with_a_chart(charts), "watched")
        pushed = project.push(DOCS_ONLY | bump("1.1.0"))
        sound, wrong, urgent = (project.open(bump(each)) for each in ("1.0.0", "9.9.9", "9.9.8"))

        for request in (sound, wrong, urgent):
            assert "Could not check" in verdict(request, "failure").description
            assert not request.can_merge()
        assert "Could not check" in verdict(project, "failure", pushed).description
        assert "503" in bot.log
        ask(urgent, "maintainer", "/ci-bot override it cannot wait")
        verdict(urgent, "success")

        charts.failures_left = 0
        bot.hurry()

        assert answer(project, pushed).state == "success"
        assert project.notes_on(pushed) == []
        assert [answer(each).state for each in (wrong, urgent)] == ["failure", "failure"]
        assert "9.9.9" in summary(wrong)
        assert not wrong.can_merge()
        assert answer(sound).state == "success"
        assert sound.can_merge()
