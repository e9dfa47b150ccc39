"""Edits that Flux does not apply, or not yet."""

import pytest

from ci_bot.report import json as json_format
from tests.support.charts import change_of, notices
from tests.support.objects import deployment
from tests.support.repos import bootstrap, config_map, flux_kustomization, git_repository, manifest
from tests.support.reviews import changes, fleet, loud, only, reviewed

GROUP = "kustomize.toolkit.fluxcd.io"


def marked(switch, value, kind="ConfigMap", **fields):
    notes = {"annotations": {f"{GROUP}/{switch}": value}} if switch else {}
    return {"apps/a.yaml": manifest("v1", kind, "a", "default", metadata=notes, **fields)}


@pytest.mark.parametrize(
    ("before", "after", "is_applied"),
    [
        (("", ""), ("ssa", "IfNotPresent"), False),
        (("ssa", "IfNotPresent"), ("", ""), True),
        (("ssa", "Ignore"), ("ssa", "Ignore"), False),
        (("reconcile", "disabled"), ("", ""), True),
        (("ssa", "Merge"), ("ssa", "Merge"), True),
    ],
)
def test_a_switch_on_the_object(before, after, is_applied):
    report = reviewed(fleet() | marked(*before, data={"k": "a"}), marked(*after, data={"k": "b"}))

    assert bool(report.changes) == is_applied
    assert len(notices(report, "not-updated")) == (not is_applied)


def test_a_secret_that_is_not_updated_is_still_committed():
    base = fleet() | marked("ssa", "IfNotPresent", "Secret", stringData={"k": "first-value"})
    report = reviewed(base, marked("ssa", "IfNotPresent", "Secret", stringData={"k": "hunter-two"}))

    only(report, "plaintext-secret")
    assert "hunter-two" not in json_format.render(report)


def ignoring(path, **target):
    return fleet(ignore=[{"paths": [path], "target": target}])


def test_an_ignored_field_keeps_its_value_and_is_validated_all_the_same():
    base = ignoring("/spec/replicas", kind="Deploy.*", name="web")
    base |= {f"apps/{name}.yaml": deployment(name, replicas=1) for name in ("web", "api")}

    report = reviewed(base, {f"apps/{n}.yaml": deployment(n, replicas=2) for n in ("web", "api")})
    assert [each.object.split("/")[-1] for each in report.changes] == ["api"]
    assert "spec.ignore" in notices(report, "not-updated")[0].message

    only(reviewed(base, {"apps/web.yaml": deployment("web", replicas="x")}), "wrong-type")


def test_the_other_fields_of_the_object_are_updated():
    base = ignoring("/data/a") | {"apps/a.yaml": config_map("a", a="one", b="one")}
    report = reviewed(base, {"apps/a.yaml": config_map("a", a="two", b="two")})

    diff = change_of(report, "ConfigMap/default/a").diff
    assert [line for line in diff.splitlines() if line.startswith("+ ")] == ["+  b: two"]


def test_a_secrets_ignored_value_is_never_printed():
    base = ignoring("/stringData") | marked("", "", "Secret", stringData={"k": "first-value"})
    report = reviewed(base, marked("", "", "Secret", stringData={"k": 918273645}))

    assert "wrong-type" in {each.rule for each in loud(report)}
    assert "918273645" not in json_format.render(report)


def test_a_suspended_source_holds_up_its_files_but_not_its_users_spec():
    apps = "clusters/prod/apps.yaml"
    base = fleet(source="apps") | {"apps/a.yaml": config_map("a")}
    base["clusters/prod/source.yaml"] = git_repository("apps", suspend=True)

    only(reviewed(base, {"apps/a.yaml": config_map("a", k="v")}), "suspended")
    renamed = flux_kustomization("apps", "./apps", source="apps", nameSuffix="-2")
    assert loud(reviewed(base, {apps: renamed})) == []


def test_the_roots_source_takes_the_commit_that_suspends_it_but_not_the_one_that_resumes_it():
    base, asleep = fleet() | {"apps/a.yaml": config_map("a")}, bootstrap("prod", suspend=True)

    assert only(reviewed(base, asleep), "cuts-off-cluster").holds
    assert "flux resume" in only(reviewed(base | asleep, bootstrap("prod")), "suspended").hint


def test_a_disabled_resource_set_applies_and_deletes_nothing():
    def disabled(value):
        notes = {"annotations": {"fluxcd.controlplane.io/reconcile": "disabled"}}
        spec = {"resourcesTemplate": config_map("made", k=value)}
        text = manifest("fluxcd.controlplane.io/v1", "ResourceSet", "s", metadata=notes, spec=spec)
        return {"apps/set.yaml": text}

    base = fleet() | {"apps/a.yaml": config_map("a")} | disabled("a")

    only(reviewed(base, disabled("b")), "suspended")
    gone = reviewed(base, {"apps/set.yaml": None})
    assert "prod orphaned ConfigMap/default/made" in changes(gone)
