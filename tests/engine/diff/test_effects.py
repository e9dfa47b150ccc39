"""`changes` is what Flux does. That can be less than the edit, or more, and rests on history."""

import json
from dataclasses import replace

import pytest

from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.report import json as json_format
from ci_bot.report import markdown
from ci_bot.review.pipeline import review
from tests.support.charts import own_chart, release
from tests.support.hosts import chart_files
from tests.support.objects import claim, deployment
from tests.support.repos import Repo, config_map, flux_kustomization, kustomization, secret
from tests.support.reviews import QUICK, fleet, loud

TEMPLATE, ABOUT, APPS = (
    "charts/web/templates/a.yaml",
    "charts/web/Chart.yaml",
    "clusters/prod/apps.yaml",
)
GREETING = config_map("a", "shop", text="X").replace("X", "{{ .Values.text }}")
CHART = own_chart(chart_files(templates={"a.yaml": GREETING}, values="text: hello\n"))
BUMP = {ABOUT: CHART[ABOUT].replace("1.0.0", "1.1.0")}
BROKEN = {TEMPLATE: '{{ fail "no" }}'}
OTHER_VALUES = {"apps/web.yaml": release(values={"text": "welcome"})}
APP = fleet() | {"apps/a.yaml": config_map("a", text="hello")}
SUSPEND = {APPS: flux_kustomization("apps", "./apps", suspend=True)}
RESUME = {APPS: APP[APPS]}
EDIT = {"apps/a.yaml": config_map("a", text="welcome")}


@pytest.fixture
def last(tmp_path):
    """Reviews the last of some commits."""

    def reviewed(*commits):
        repo = Repo(tmp_path)
        *_, base, head = [repo.commit(each) for each in commits]
        with open_repository(repo.path) as repository:
            return review(compare(repository, base, head), QUICK)

    return reviewed


def listed(report, field="changes"):
    entries = json.loads(json_format.render(report))[field]
    return [f"{each['action']} {each['object']}" for each in entries]


def unreleased(number):
    return [{TEMPLATE: f"{GREETING}  step: s{each}\n"} for each in range(number)]


def test_an_edit_of_a_chart_waits_for_its_version(last):
    report = last(CHART, *unreleased(1))

    assert (listed(report), listed(report, "deferred")) == ([], ["changed ConfigMap/shop/a"])
    assert "nothing changes for now" in markdown.render(replace(report, findings=()))
    assert "+  step: s0" in markdown.render(report)


def test_a_new_version_brings_all_edits_since_the_last_one(last):
    report = last(CHART, *unreleased(5), BUMP)

    [change] = report.changes
    assert (change.lines_added, change.lines_removed, change.is_deferred) == (1, 0, False)


def test_a_new_version_brings_the_faults_of_those_edits(last):
    report = last(CHART, BROKEN, BUMP)

    assert [(each.rule, each.blocks) for each in loud(report)] == [("helm-template-fails", True)]


def test_other_values_meet_the_chart_as_it_was_packaged(last):
    report = last(CHART, BROKEN, OTHER_VALUES)

    assert report.verdict == "pass"
    assert listed(report) == ["changed ConfigMap/shop/a", "changed HelmRelease/shop/web"]


def test_a_chart_that_never_gets_a_version_is_taken_as_git_has_it(last):
    report = last(CHART, *unreleased(13), OTHER_VALUES)

    assert " step: s12" in report.changes[0].diff


def test_to_undo_an_edit_that_waits_changes_nothing(last):
    report = last(CHART, *unreleased(1), {TEMPLATE: GREETING})

    assert (report.changes, loud(report)) == ((), [])


def test_an_edit_waits_while_its_kustomization_is_suspended(last):
    report = last(APP, SUSPEND, EDIT)

    assert (listed(report), listed(report, "deferred")) == ([], ["changed ConfigMap/default/a"])


def test_to_resume_applies_what_has_waited(last):
    assert "changed ConfigMap/default/a" in listed(last(APP, SUSPEND, EDIT, RESUME))


def test_to_resume_a_release_applies_what_has_waited(last):
    paused = [{"apps/web.yaml": release(suspend=True, values=e)} for e in ({}, {"text": "welcome"})]

    assert "changed ConfigMap/shop/a" in listed(last(CHART, *paused, OTHER_VALUES))


@pytest.mark.parametrize("fault", ["kind: [\n", config_map("A")], ids=["build", "validation"])
@pytest.mark.parametrize(("then", "blocks"), [([], False), ([RESUME], True)])
def test_a_fault_holds_while_suspended_and_blocks_the_resumption(last, fault, then, blocks):
    report = last(APP, SUSPEND, {"apps/b.yaml": fault}, *then)

    assert (report.verdict, report.has_errors) == ("fail", blocks)


def test_to_suspend_a_dependency_holds(last):
    more = flux_kustomization("more", "./more", dependsOn=[{"name": "apps"}])
    base = APP | {"clusters/prod/more.yaml": more, "more/b.yaml": config_map("b")}

    assert [(each.rule, each.holds) for each in loud(last(base, SUSPEND))] == [("suspended", True)]


@pytest.mark.parametrize("place", ["spec", "labels"])
def test_an_edit_that_the_cluster_drops_is_no_change(last, place):
    old = deployment()
    new = {
        "spec": deployment(replics=2),
        "labels": old.replace("metadata:\n", "metadata:\n  labels: {version: 1.0}\n", 1),
    }

    report = last(fleet() | {"apps/a.yaml": old}, {"apps/a.yaml": new[place]})

    assert (listed(report), len(listed(report, "deferred"))) == ([], 1)


def test_a_reinstall_lists_what_is_made_again(last):
    report = last(CHART, {"apps/web.yaml": release(storageNamespace="default")})

    assert "changed ConfigMap/shop/a" in listed(report)


def test_a_kustomization_that_the_root_has_dropped_is_not_taken_to_be_live(last):
    base = APP | {"spare/apps.yaml": APP[APPS]}

    assert last(base, {APPS: None}, EDIT).changes == ()


def test_what_was_added_suspended_is_checked_when_it_is_resumed(last):
    report = last(APP | SUSPEND, {"apps/b.yaml": config_map("A")}, RESUME)

    assert report.has_errors
    assert "added ConfigMap/default/a" in listed(report)


def test_a_release_that_was_added_suspended_is_checked_when_it_is_resumed(last):
    base = CHART | BROKEN | {"apps/web.yaml": release(suspend=True)}

    assert last(base, {"apps/web.yaml": release()}).has_errors


def test_a_chart_is_released_although_the_kustomization_of_its_release_is_suspended(last):
    assert last(CHART, SUSPEND, BROKEN | BUMP).has_errors


def test_the_child_of_a_suspended_parent_keeps_its_spec(last):
    def child(**spec):
        return {"apps/child.yaml": flux_kustomization("child", "./child", **spec)}

    base = APP | child() | {"child/a.yaml": claim("data"), "child/b.yaml": config_map("b")}

    report = last(base, SUSPEND, child(prune=False, suspend=True), {"child/a.yaml": None})

    assert report.held
    assert listed(report) == ["removed PersistentVolumeClaim/default/data"]


def test_a_rename_uninstalls_the_chart_as_it_was_packaged(last):
    kept = claim("data", "shop", annotations={"helm.sh/resource-policy": "keep"})
    base, renamed = CHART | {TEMPLATE: claim("data", "shop")}, flux_kustomization("new", "./apps")

    assert last(base, {TEMPLATE: kept}, {APPS: renamed}).held


@pytest.mark.parametrize(
    ("loss", "is_held"),
    [
        ({"apps/login.yaml": None}, True),
        ({}, True),
        ({APPS: flux_kustomization("apps", "./apps", prune=False)}, False),
    ],
    ids=["deleted", "unlisted", "not pruned"],
)
def test_new_pods_need_what_an_earlier_change_has_deleted(last, loss, is_held):
    web = deployment(container={"envFrom": [{"secretRef": {"name": "login"}}]})
    files = {"apps/web.yaml": web, "apps/login.yaml": secret("login")}
    listing = "apps/kustomization.yaml"
    base = fleet() | files | {listing: kustomization("web.yaml", "login.yaml")}
    rollout = {"apps/web.yaml": web.replace("1.0.0", "1.0.1")}

    assert last(base, loss | {listing: kustomization("web.yaml")}, rollout).held is is_held


def test_values_that_a_suspended_kustomization_would_delete_only_hold(last):
    values = {"apps/values.yaml": config_map("values", "shop", **{"values.yaml": "{}"})}
    reader = {"apps/web.yaml": release(valuesFrom=[{"kind": "ConfigMap", "name": "values"}])}

    report = last(CHART | values | reader, SUSPEND, {"apps/values.yaml": None})

    assert (report.held, report.has_errors) == (True, False)
