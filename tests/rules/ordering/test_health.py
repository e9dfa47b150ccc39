"""Health checks, and the expressions that say what is ready."""

import pytest

from ci_bot.core.tools import cel
from tests.support.repos import config_map, manifest
from tests.support.reviews import fleet, loud, reviewed

CHART = {"chart": "charts/web", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}
FILES = {
    "apps/map.yaml": config_map("settings"),
    "apps/other.yaml": config_map("other"),
    "charts/web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
    "charts/web/templates/map.yaml": config_map("of-the-chart"),
}


def release(**spec):
    spec = {"interval": "1h", "chart": {"spec": CHART}} | spec
    return {"apps/web.yaml": manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", spec=spec)}


def checking(name="settings", **entry):
    usual = {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "namespace": "default"}
    return {"healthChecks": [usual | entry]}


def expressions(*versions, kind="ConfigMap"):
    entries = [{"apiVersion": each, "kind": kind, "current": "has(data.a)"} for each in versions]
    return {"healthCheckExprs": entries}


NOTHING, IDLE = "health-check-names-nothing", "expression-never-evaluated"
GONE = {"apps/map.yaml": None}
CHANGES = {
    "an object of git": ({}, fleet(**checking()), None),
    "an object of a chart": (release(), fleet(**checking("of-the-chart")), None),
    "a slip in the name": ({}, fleet(**checking("setings")), NOTHING),
    "another namespace": ({}, fleet(**checking(namespace="flux-system")), NOTHING),
    "no apiVersion, which means apps/v1": ({}, fleet(**checking(apiVersion="")), NOTHING),
    "a kind in lower case": ({}, fleet(**checking(kind="configmap")), NOTHING),
    "an empty expression": (
        {},
        fleet(
            wait=True, healthCheckExprs=[{"apiVersion": "v1", "kind": "ConfigMap", "current": ""}]
        ),
        "invalid-expression",
    ),
    "wait overrides the list": ({}, fleet(wait=True, **checking("setings")), None),
    "what the platform makes": ({}, fleet(**checking("dns", kind="Service")), None),
    "a deleted object": (fleet(**checking()), GONE, "health-check-target-deleted"),
    "deleted with its entry": (fleet(**checking()), GONE | fleet(), None),
    "an object that is not pruned": (fleet(prune=False, **checking()), GONE, None),
    "expressions under wait": ({}, fleet(wait=True, **expressions("v1")), None),
    "expressions for a health check": ({}, fleet(**checking(), **expressions("v1")), None),
    "nothing waits": ({}, fleet(**expressions("v1")), IDLE),
    "the wrong group": ({}, fleet(wait=True, **expressions("v1", "apps/v1")), IDLE),
    "one kind twice": ({}, fleet(wait=True, **expressions("v1", "v2")), "invalid-expression"),
    "a release that polls": ({}, release(**expressions("v1")), None),
    "one that does not": ({}, release(waitStrategy={"name": "legacy"}, **expressions("v1")), IDLE),
}


@pytest.mark.parametrize(("base", "change", "rule"), CHANGES.values(), ids=CHANGES)
def test_health(base, change, rule):
    report = reviewed(fleet() | FILES | base, change)

    assert [each.rule for each in loud(report)] == ([rule] if rule else [])


def test_an_object_that_an_unfetched_chart_may_make_is_not_checked():
    source = {"kind": "HelmRepository", "name": "charts"}
    spec = {"interval": "1h", "url": "https://charts.example.com"}
    chart = {"spec": {"chart": "web", "sourceRef": source}}
    remote = release(chart=chart, targetNamespace="default") | {
        "apps/charts.yaml": manifest("source.toolkit.fluxcd.io/v1", **source, spec=spec)
    }

    report = reviewed(fleet() | FILES | remote, fleet(**checking("of-the-chart")))

    assert loud(report) == []
    assert "health-check-not-checked" in [each.rule for each in report.findings]


def test_expressions_compile_as_they_do_in_flux():
    compiles = {
        ("status.conditions.exists(c, c.?type.orValue('') == 'Ready')", "healthCheckExprs"): True,
        ("status.ready", "healthCheckExprs"): True,
        ("status.phase = 'Up'", "healthCheckExprs"): False,
        ("dep.metadata.labels['v'] == self.metadata.labels['v']", "readyExpr"): True,
        ("dep.status.conditions.filter(c, c.type == 'A').all(c, c.ok)", "readyExpr"): True,
        ("sets.contains(dep.spec.components, ['a'])", "readyExpr"): True,
        ("size(dep.status.history) < 2.5", "readyExpr"): True,
        ("status.observedGeneration > 0", "readyExpr"): False,
        ("dep.spec.wait", "readyExpr"): False,
    }

    assert [each is True for each in cel.evaluate(list(compiles))] == list(compiles.values())
