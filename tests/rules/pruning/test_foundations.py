import pytest

from tests.support.charts import greeter, own_chart, release, under
from tests.support.objects import namespace
from tests.support.repos import config_map, flux_kustomization, manifest
from tests.support.reviews import fleet, loud, only, reviewed

VERSION = {
    "name": "v1",
    "served": True,
    "storage": True,
    "schema": {"openAPIV3Schema": {"type": "object"}},
}
NAMES = {"kind": "Widget", "plural": "widgets"}
CRD = manifest(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "widgets.example.com",
    "",
    spec={"group": "example.com", "scope": "Cluster", "names": NAMES, "versions": [VERSION]},
)
BASE = fleet() | {
    "clusters/prod/infra.yaml": flux_kustomization("infra", "./infra"),
    "infra/keep.yaml": config_map("keep"),
    "infra/namespace.yaml": namespace("shop"),
    "infra/crd.yaml": CRD,
    "apps/keep.yaml": config_map("other"),
    "apps/a.yaml": config_map("a", "shop"),
    "apps/widget.yaml": manifest("example.com/v1", "Widget", "blue", "shop"),
}


@pytest.mark.parametrize(
    ("file", "user"),
    [("infra/namespace.yaml", "`ConfigMap shop/a`."), ("infra/crd.yaml", "`Widget shop/blue`.")],
)
def test_untouched_objects_lose_what_they_stand_on(file, user):
    finding = only(reviewed(BASE, {file: None}), "deleted-while-used")

    assert finding.blocks
    assert finding.location == (file, 1, "base")
    assert user in finding.message


@pytest.mark.parametrize(
    "change",
    [
        {"infra/namespace.yaml": None, "apps/a.yaml": None},
        {"infra/crd.yaml": None, "apps/widget.yaml": None},
    ],
)
def test_deleting_the_objects_too_only_warns(change):
    only(reviewed(BASE, change), "prunes-data")


def test_a_namespace_that_is_not_pruned_stays():
    keeping = {"clusters/prod/infra.yaml": flux_kustomization("infra", "./infra", prune=False)}

    assert loud(reviewed(BASE | keeping, {"infra/namespace.yaml": None})) == []


@pytest.mark.parametrize(
    "maker",
    [
        own_chart(install={"createNamespace": True}),
        own_chart(greeter(templates={"namespace.yaml": namespace("shop")})),
        {"clusters/prod/tenant.yaml": flux_kustomization("tenant", "./", "elsewhere")},
    ],
)
def test_a_namespace_that_something_else_may_create_does_not_block(maker):
    report = reviewed(BASE, maker | {"infra/namespace.yaml": None})

    assert "deleted-while-used" not in [each.rule for each in report.findings]


def test_a_crd_that_moves_into_a_chart_is_no_error():
    chart = under("charts/web", greeter(templates={"crd.yaml": CRD}))

    report = reviewed(BASE, chart | {"apps/web.yaml": release(), "infra/crd.yaml": None})

    assert report.held  # Flux deletes it before Helm makes it again
