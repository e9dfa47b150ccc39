import pytest

from ci_bot.core.errors import CiBotError
from ci_bot.engine.diff.crds import crd_change
from ci_bot.engine.diff.hunks import unified
from ci_bot.review import explain
from tests.support.objects import deployment
from tests.support.repos import config_map, kustomization, manifest
from tests.support.reviews import QUICK, comparison, fleet, line_of, loud, reviewed


def test_the_same_diff_on_several_clusters_appears_once():
    report = reviewed(
        fleet("dev", "prod") | {"apps/a.yaml": config_map("a")},
        {"apps/a.yaml": config_map("a", key="x")},
    )

    assert [each.clusters for each in report.changes] == [("dev", "prod")]


@pytest.mark.parametrize("ending", ["\n", " \n", "\r\n"])
def test_text_of_several_lines_is_diffed_by_line(ending):
    text = "".join(f"line {number}{ending}" for number in range(50))

    report = reviewed(
        fleet() | {"apps/a.yaml": config_map("a", text=text)},
        {"apps/a.yaml": config_map("a", text=text.replace("line 30", "edited"))},
    )

    (change,) = report.changes
    assert (change.lines_added, change.lines_removed) == (1, 1)
    assert change.diff.split("\n")[0].endswith("@@ data.text")


def test_encrypting_again_is_no_change():
    def sealed(mac):
        data = {"key": "ENC[AES256_GCM,data:eA==]"}
        return {"apps/s.yaml": manifest("v1", "Secret", "s", stringData=data, sops={"mac": mac})}

    assert reviewed(fleet(decryption={"provider": "sops"}) | sealed("a"), sealed("b")).changes == ()


def test_deliberate_work_goes_in_a_table_and_gets_no_warning():
    def release(version):
        chart = {
            "spec": {
                "chart": "redis",
                "version": version,
                "sourceRef": {"kind": "HelmRepository", "name": "r"},
            }
        }
        return manifest(
            "helm.toolkit.fluxcd.io/v2", "HelmRelease", "r", spec={"interval": "1h", "chart": chart}
        )

    report = reviewed(
        fleet()
        | {
            "apps/web.yaml": deployment("web", {"image": "host:5000/web:1.9.0"}),
            "apps/r.yaml": release("1.0.0"),
        },
        {
            "apps/web.yaml": deployment("web", {"image": "host:5000/web:2.0.0"}, replicas=0),
            "apps/r.yaml": release("1.1.0"),
        },
    )

    assert loud(report) == []
    assert [
        (each.kind, each.name, each.before, each.after, each.major) for each in report.versions
    ] == [
        ("chart", "redis", "1.0.0", "1.1.0", False),
        ("image", "host:5000/web", "1.9.0", "2.0.0", True),
        ("replicas", "Deployment/default/web", "1", "0", False),
    ]


FILES = fleet(postBuild={"substitute": {"TAG": "v2"}}) | {
    "apps/kustomization.yaml": kustomization("../base/web.yaml", patches=[{"path": "scale.yaml"}]),
    "apps/scale.yaml": manifest("apps/v1", "Deployment", "web", "default", spec={"replicas": 3}),
    "base/web.yaml": deployment("web", {"image": "web:${TAG}"}),
}


def test_why_lists_what_made_an_object_with_lines():
    steps = explain.why(comparison(FILES, {}), "prod", "deployment/web", QUICK)

    assert [(step.message, step.location.file) for step in steps[1:]] == [
        ("Kustomization `flux-system/apps` builds `./apps`", "clusters/prod/apps.yaml"),
        ("It is defined here", "base/web.yaml"),
        ("A patch sets `spec.replicas`", "apps/scale.yaml"),
        ("`${TAG}` gives `v2`", "clusters/prod/apps.yaml"),
    ]
    assert steps[-1].location.line == line_of(FILES["clusters/prod/apps.yaml"], "TAG")


def test_an_unknown_object_gets_the_nearest_one():
    with pytest.raises(CiBotError, match="Did you mean `Deployment web`"):
        explain.rendered(comparison(FILES, {}), "prod", "Deployment/wbe", QUICK)


@pytest.mark.parametrize("second", [{"e": 2}, {"e": 1, "f": 1}, {"d": 1, "e": 1}])
def test_a_hunk_is_headed_by_the_field_of_its_edit(second):
    before = {"a": {"b": dict.fromkeys("wxyz", 1), "c": {"e": 1}}, "g": {"h": 1}}
    after = before | {"a": before["a"] | {"c": second}}

    for sides in ((before, after), (after, before)):
        assert unified(*sides).split("\n")[0].endswith("@@ a.c")


def test_a_crd_summary_shows_only_the_entries_of_a_list_that_differ():
    def crd(*sizes):
        schema = {"properties": {"size": {"enum": list(sizes)}}}
        return {"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]}}

    assert crd_change(crd("s", "m"), crd("s", "m", "l")).lines == ["+v1: size (enum: ['l'])"]
