"""Objects that a chart renders, and CRDs that come with one."""

from tests.support.kubernetes import widget, widget_crd
from tests.support.repos import dump, flux_kustomization, manifest
from tests.support.reviews import fleet, loud, only, reviewed

CHART = {
    "charts/toys/Chart.yaml": "{apiVersion: v2, name: toys, version: 1.0.0}",
    "charts/toys/crds/widget.yaml": dump(widget_crd("{type: object}")),
    "charts/toys/templates/map.yaml": (
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: toys}\n{{ .Values.field }}: {}\n"
    ),
}
BASE = fleet() | CHART | {"apps/map.yaml": manifest("v1", "ConfigMap", "other")}


def release(field="data"):
    chart = {"chart": "charts/toys", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}
    spec = {"interval": "1h", "chart": {"spec": chart}, "values": {"field": field}}
    return {
        "apps/toys.yaml": manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "toys", spec=spec)
    }


def test_an_unknown_field_fails_a_new_release_and_may_fail_an_old_one():
    only(reviewed(BASE, release("dta")), "unknown-field")
    only(reviewed(BASE | release(), release("dta")), "helm-may-refuse")


def test_all_checks_what_an_unchanged_chart_renders():
    report = reviewed(BASE | release("dta"), {}, everything=True)
    assert [each.new for each in report.findings if each.rule == "helm-may-refuse"] == [False]


def test_a_crd_that_the_same_kustomization_would_install_never_arrives():
    beside = {"apps/widget.yaml": dump(widget("{}"))}
    only(reviewed(BASE, release() | beside), "crd-never-arrives")
    assert loud(reviewed(BASE | release(), beside)) == []
    apart = {
        "clusters/prod/later.yaml": flux_kustomization("later", "./later"),
        "later/widget.yaml": dump(widget("{}")),
    }
    assert loud(reviewed(BASE, release() | apart)) == []
