"""Every changed file is accounted for, and the headline follows from that."""

import json

import pytest

from ci_bot.core.config.sources import Credential
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.core.tools.programs import HELM, KUBE_APISERVER
from ci_bot.kube.apiserver.server import ApiServer
from ci_bot.report import markdown
from ci_bot.report.headline import headline
from ci_bot.review.pipeline import review
from tests.support.charts import from_repository, greeter, online, own_chart, release, source
from tests.support.full_disk import with_a_full_disk
from tests.support.objects import claim, deployment, scaled
from tests.support.repos import ci_bot, config_map, flux_kustomization, git, kustomization
from tests.support.reviews import QUICK, changes, fleet, loud, only, reviewed

REMOTE = "https://git.example.invalid/base//install?ref=v1"
LIST, WEB, DATA, NOTES = (f"apps/{n}.yaml" for n in ("kustomization", "web", "data", "notes"))
APPS = fleet() | {
    LIST: kustomization("web.yaml", "data.yaml", "notes.yaml"),
    WEB: deployment(),
    DATA: claim("data"),
    NOTES: config_map("notes"),
}
BROKEN_NOTES = {NOTES: config_map("notes") + "data: [\n"}
SCALED = {WEB: deployment(replicas=2)}


def states(report):
    return {each.path: each.state for each in report.files}


def with_history(repo, *commits):
    """The last commit is the change."""
    for files in commits:
        repo.commit(files)
    with open_repository(repo.path) as repository:
        return review(compare(repository, "HEAD^", "HEAD", "main"), QUICK)


def bump(url):
    base = fleet() | {"apps/source.yaml": source("HelmRepository", "charts", url)}
    return base | {WEB: from_repository("1.0.0")}, {WEB: from_repository("2.0.0")}


def test_a_file_is_checked_unread_or_not_checked():
    base, change = bump("https://charts.example.invalid")
    report = reviewed(base, change | {NOTES: config_map("notes"), "README.md": "Hello"})
    assert states(report) == {WEB: "not-checked", NOTES: "checked", "README.md": "unread"}
    assert "could not be fetched" in report.unchecked_files[0].reason
    assert headline(report).startswith("Not checked: apps/web.yaml · no errors in the rest")
    assert "✅" not in markdown.render(report)
    assert "nothing changes" in headline(reviewed(base, {"README.md": "Hello"}))


def test_switching_a_notice_off_leaves_the_account_as_it_is():
    base, change = bump("https://charts.example.invalid")
    settings = {".ci-bot.yaml": "rules: [{rule: chart-not-checked, severity: 'off'}]"}
    assert states(reviewed(base | settings, change)) == {WEB: "not-checked"}


def test_a_remote_hides_only_the_patches_that_may_be_for_it():
    base = APPS | {LIST: kustomization("web.yaml", REMOTE)}
    assert states(reviewed(base, SCALED)) == {WEB: "checked"}
    patched = kustomization("web.yaml", REMOTE, patches=[{"path": "theirs.yaml"}])
    report = reviewed(base, {LIST: patched, "apps/theirs.yaml": scaled("theirs", 0)})
    assert (report.verdict, states(report)["apps/theirs.yaml"]) == ("pass", "not-checked")


def test_a_file_that_only_something_out_of_sight_could_read_is_not_called_unread():
    base = APPS | {LIST: kustomization("web.yaml", REMOTE)}
    change = {"tenants/web.yaml": deployment("shop"), "Taskfile.yaml": "version: 3"}
    expected = {"tenants/web.yaml": "not-checked", "Taskfile.yaml": "unread"}
    assert states(reviewed(base, change)) == expected
    assert reviewed(base | {".ci-bot.yaml": "unchecked_blocks: true"}, change).verdict == "fail"


@pytest.mark.parametrize(
    "change",
    [
        {NOTES: config_map("notes", more="text") + "data: [\n"},
        {
            LIST: kustomization(
                "web.yaml", "data.yaml", "notes.yaml", patches=[{"patch": scaled("wbe", 0)}]
            )
        },
    ],
)
def test_what_a_fault_on_main_hides_could_not_be_checked(change):
    report = reviewed(APPS | BROKEN_NOTES, change)
    assert only(report, "could-not-check").unseen == tuple(change)
    assert not report.transient
    assert headline(report).startswith("Could not check: Kustomization flux-system/apps fails")
    lowered = {".ci-bot.yaml": "rules: [{rule: could-not-check, severity: warning}]"}
    assert reviewed(APPS | BROKEN_NOTES | lowered, change).verdict == "pass"


def test_an_old_unreadable_field_does_not_hide_what_the_server_says():
    typo = {"terminationGracePeriodSeconds": "long"}
    base = APPS | {WEB: deployment(pod=typo)}
    other = deployment(pod=typo, container={"name": "Not_Valid"})
    with ApiServer() as server:
        assert loud(reviewed(base, {WEB: deployment(pod=typo, replicas=2)}, apiserver=server)) == []
        assert reviewed(base, {WEB: other}, apiserver=server).verdict == "fail"


def test_a_renamed_object_keeps_its_old_fault():
    old = deployment(replicas="two")
    report = reviewed(APPS | {WEB: old}, {WEB: old.replace("name: web", "name: shop")})
    assert [each.new for each in report.findings if each.rule == "wrong-type"] == [False]


def test_a_repair_shows_all_that_was_merged_since_the_last_commit_that_built(repo):
    moved = {
        "clusters/prod/apps.yaml": flux_kustomization("apps", "./next"),
        "next/web.yaml": deployment(replicas=5),
    }
    broken = {"clusters/prod/notes.yaml": "kind: [\n"}
    report = with_history(repo, APPS, broken, moved, {"clusters/prod/notes.yaml": None})
    assert changes(report) == {
        "prod changed Kustomization/flux-system/apps",
        "prod changed Deployment/default/web",
        "prod removed PersistentVolumeClaim/default/data",
        "prod removed ConfigMap/default/notes",
    }
    assert DATA in (each.file for each in only(report, "prunes-data").related)


def test_an_error_that_was_merged_while_main_was_broken_is_not_the_repairs(repo):
    wrong = {WEB: deployment(replicas="two")}
    report = with_history(repo, APPS, BROKEN_NOTES, wrong, {NOTES: config_map("notes")})
    assert report.verdict == "pass"
    assert [each.new for each in report.findings if each.rule == "wrong-type"] == [False]


def test_the_repair_of_a_chart_is_compared_with_what_is_installed(repo):
    template = "charts/web/templates/config.yaml"
    files = own_chart(chart={"reconcileStrategy": "Revision"}) | {
        "charts/web/templates/data.yaml": claim("data")
    }
    broken = {template: "{{ fail }", "charts/web/templates/data.yaml": None}
    only(with_history(repo, files, broken, {template: files[template]}), "prunes-data")


def test_a_shallow_clone_says_that_it_lacks_the_last_commit_that_built(repo, tmp_path):
    with_history(repo, APPS, BROKEN_NOTES, {NOTES: config_map("notes")})
    git(tmp_path, "clone", "--depth=2", f"file://{repo.path}", "shallow")
    done = ci_bot(tmp_path / "shallow", "check", "--base", "HEAD^", "--no-apiserver")
    assert "too shallow" in done.stdout


def test_a_branch_that_does_not_exist_is_a_mistake_and_hides_no_cluster(repo):
    settings = {".ci-bot.yaml": "clusters:\n  prod: {branch: mian}\n"}
    assert "`mian`" in only(with_history(repo, APPS, settings), "invalid-settings").message
    only(with_history(repo, {WEB: deployment(replicas="two")}), "wrong-type")


def test_an_outage_or_a_refused_login_is_never_an_answer(plain):
    plain.publish(greeter())
    sides = bump(f"{plain.url}/charts")
    plain.failures_left = 100
    assert only(online(*sides), "could-not-check").transient
    plain.failures_left, plain.private = 0, True
    assert online(*sides).held  # it is not set up to see this repository
    wrong = {"credentials": (Credential(plain.authority, "reader", "wrong"),)}
    assert online(*sides, wrong).transient
    plain.private = False
    only(online(*sides), "helm-chart-not-found")


@pytest.mark.parametrize("program", [HELM, KUBE_APISERVER], ids=lambda each: each.name)
def test_a_program_that_is_killed_gives_no_verdict(program, tmp_path, monkeypatch):
    (killed := tmp_path / "killed").write_text("#!/bin/sh\nkill -9 $$\n")
    killed.chmod(0o755)
    monkeypatch.setenv(program.setting, str(killed))
    with ApiServer() as server:
        report = reviewed(own_chart(), {WEB: release(values={"greeting": "hi"})}, apiserver=server)
    assert only(report, "could-not-check").transient


def test_a_full_disk_gives_no_verdict(tmp_path):
    script = (
        "import sys, tempfile; from tests.support.reviews import *\n"
        "tempfile.tempdir = sys.argv[1]\n"
        "print(only(reviewed(fleet(), {'apps/a.yaml': sys.argv[1]}), 'could-not-check').message)"
    )
    assert with_a_full_disk(tmp_path / "disk", script).strip() == "The disk is full."


def test_replay_counts_an_unchecked_change_apart(repo):
    for files in (*bump("https://charts.example.invalid"), {NOTES: config_map("notes")}):
        repo.commit(files)
    done = ci_bot(repo.path, "replay", "--offline", "--no-apiserver", "--format", "json")
    verdicts = [each["verdict"] for each in json.loads(done.stdout)["commits"]]
    assert verdicts == ["passed", "not-checked"]
