"""A change to a repository that has no clusters of its own."""

from dataclasses import replace
from itertools import product

import pytest

from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Finding, Location
from ci_bot.core.git.comparison import HostFleet
from ci_bot.core.git.tree import Tree
from ci_bot.core.report import UnaffectedCluster
from ci_bot.engine.diff.comparing import compare_fleet
from ci_bot.report import json as json_format
from ci_bot.review import explain
from ci_bot.review.pipeline import review
from ci_bot.review.redactor import Redactor
from ci_bot.rules.api import all_rules
from tests.support import tenant
from tests.support.repos import (
    config_map,
    flux_kustomization,
    git_repository,
    kustomization,
    manifest,
)
from tests.support.reviews import QUICK, changes, comparison, loud

URL = "https://git.example.com/team/shop.git"
FLEET = tenant.fleet("ssh://git@git.example.com/team/shop")


def compared(change, fleet=FLEET, files=tenant.FILES):
    sides = comparison(files, change)
    return replace(sides, host=HostFleet(Tree.of(fleet, sides.base.blobs), (URL,)))


def test_only_the_clusters_that_take_the_branch_are_reviewed():
    report = review(compared(tenant.RECOLOURED), QUICK)

    assert changes(report) == {"dev changed ConfigMap/default/web"}
    assert "stage: dev" in report.changes[0].diff
    assert report.unaffected == (UnaffectedCluster("prod", "tag v1"),)
    assert [each.name for each in report.kustomizations] == ["flux-system/shop"]
    assert loud(report) == []
    assert tenant.PRIVATE not in repr(report)


def test_an_error_is_at_the_tenants_line_and_has_its_fix():
    [error] = loud(
        review(compared({"deploy/kustomization.yaml": kustomization("webs.yaml")}), QUICK)
    )

    assert (error.location, error.excerpt) == (
        Location("deploy/kustomization.yaml", 4),
        "- webs.yaml",
    )
    assert error.fix.text == "- web.yaml"


def test_an_error_never_points_into_the_fleet():
    moved = dict.fromkeys(tenant.FILES) | {f"new/{p}": text for p, text in tenant.FILES.items()}

    [error] = loud(review(compared(moved), QUICK))

    places = [place.file for place in (error.location, *error.related) if place]
    assert error.blocks
    assert places
    assert all(place.startswith("deploy/") for place in places)


@pytest.mark.parametrize(
    "source",
    [
        git_repository("mine"),
        git_repository(
            "mine",
            url=URL,
            include=[
                {
                    "repository": {"name": "flux-system"},
                    "fromPath": "platform",
                    "toPath": "platform",
                }
            ],
        ),
    ],
    ids=["by-url", "by-include"],
)
def test_a_tenant_cannot_have_the_fleets_files_built_for_it(source):
    builds = flux_kustomization("a", "./platform"), flux_kustomization("b", "./platform", "mine")
    change = {
        "deploy/kustomization.yaml": kustomization("web.yaml", "more.yaml"),
        "deploy/more.yaml": "---\n".join([source, *builds]),
    }

    report = review(compared(change), QUICK)

    assert tenant.PRIVATE not in repr(report)
    assert "not shown in a tenant's review" in repr(report.findings)


def test_commands_show_only_the_tenants_objects_and_clusters():
    sides = compared(tenant.RECOLOURED)

    assert "green" in explain.rendered(sides, "dev", "web", QUICK)
    steps = explain.why(sides, "dev", "web", QUICK)
    assert {step.location.file for step in steps if step.location} == {"deploy/web.yaml"}
    for cluster, name in (("dev", "platform"), ("dev", "ConfigMap/x"), ("other", "platform")):
        with pytest.raises(CiBotError) as refusal:
            explain.rendered(sides, cluster, name, QUICK)
        assert tenant.PRIVATE not in str(refusal.value)


def test_a_repository_that_holds_only_a_chart():
    source = {"kind": "GitRepository", "name": "shop"}
    chart = {"spec": {"chart": "./chart", "sourceRef": source, "reconcileStrategy": "Revision"}}
    spec = {"interval": "1h", "chart": chart}
    release = manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop", spec=spec)
    fleet = FLEET | {"clusters/dev/shop.yaml": f"{git_repository('shop', url=URL)}---\n{release}"}
    files = {
        "chart/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n",
        "chart/templates/web.yaml": config_map("web", colour="blue"),
    }
    change = {"chart/templates/web.yaml": config_map("web", colour="green")}

    assert changes(review(compared(change, fleet, files), QUICK)) == {
        "dev changed ConfigMap/default/web"
    }


def test_a_fleet_that_does_not_take_the_repository_is_no_pass():
    with pytest.raises(CiBotError, match="No cluster of the fleet has a GitRepository"):
        review(compared(tenant.RECOLOURED, tenant.fleet("https://git.example.com/a/b")), QUICK)


OTHER_TEAM = f"team-{tenant.PRIVATE}"


def service(name, address):
    spec = {"type": "LoadBalancer", "loadBalancerIP": address, "ports": [{"port": 80}]}
    return manifest("v1", "Service", name, "default", spec=spec)


@pytest.mark.parametrize(
    ("theirs", "ours", "rule"),
    [
        (service(OTHER_TEAM, "10.0.0.1"), service("web", "10.0.0.1"), "claimed-twice"),
        (config_map("shared", a=OTHER_TEAM), config_map("shared", a="b"), "two-owners"),
    ],
)
def test_a_finding_names_nothing_of_another_team(theirs, ours, rule):
    change = {"deploy/web.yaml": ours}

    report = review(compared(change, FLEET | {"platform/theirs.yaml": theirs}), QUICK)

    assert rule in [each.rule for each in report.findings]
    assert tenant.PRIVATE not in json_format.render(report)


def test_no_rule_can_say_what_only_the_fleet_has():
    with QUICK.context() as context:
        change = compare_fleet(compared(tenant.RECOLOURED), context, everything=True)
        redactor, said = Redactor(change), f"It clashes with `{tenant.PRIVATE}`."
        for rule, about in product(all_rules().values(), ("web", "platform")):
            finding = Finding(
                rule.id,
                rule.severity,
                said,
                said,
                clusters=("dev",),
                kustomizations=(f"flux-system/{tenant.PRIVATE}",),
                object=f"ConfigMap/default/{about}",
                contrast=said,
                detail=said,
            )
            shown = repr(redactor.finding(replace(finding, variants=(finding,))))
            assert tenant.PRIVATE not in shown
            assert "default/platform" not in shown
