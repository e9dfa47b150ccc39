"""Objects that a kubeConfig sends to another cluster."""

import json

import pytest

from ci_bot.report import html, markdown, terminal
from ci_bot.report import json as json_format
from tests.support.charts import greeter, release, under
from tests.support.objects import claim, namespace
from tests.support.repos import bootstrap, config_map, flux_kustomization, kustomization, manifest
from tests.support.reviews import changes, loud, only, reviewed


def to(name, **reference):
    return {"kubeConfig": {"secretRef": {"name": name, **reference}}}


def hub(**spokes):
    return bootstrap("hub") | {
        f"clusters/hub/{name}.yaml": flux_kustomization(name, f"./{name}", **spec)
        for name, spec in spokes.items()
    }


def destined(report):
    return {(each.action, each.object, each.destination) for each in report.changes}


SPOKES = hub(east=to("east"), west=to("west")) | {
    "east/a.yaml": config_map("a"),
    "west/a.yaml": config_map("a"),
}


def test_every_format_names_the_destination_beside_the_hub():
    both = {"east/data.yaml": claim("data"), "west/data.yaml": claim("data")}

    report = reviewed(SPOKES | both, {"east/data.yaml": None})

    assert only(report, "prunes-data").destinations == ("flux-system/east",)
    document = json.loads(json_format.render(report))
    assert [(e["clusters"], e["destination"]) for e in document["changes"]] == [
        (["hub"], "flux-system/east")
    ]
    assert markdown.render(report).count("→ ") == 2
    assert terminal.render(report, color=False, width=0).count(" → ") == 2
    assert "flux-system/east" in html.render(report)


def test_a_changed_destination_is_a_new_install_and_deletes_nothing():
    report = reviewed(SPOKES | {"east/data.yaml": claim("data")}, hub(east=to("north")))

    assert {each for each in destined(report) if "Claim" in each[1]} == {
        ("added", "PersistentVolumeClaim/default/data", "flux-system/north"),
        ("orphaned", "PersistentVolumeClaim/default/data", "flux-system/east"),
    }
    assert loud(report) == []


@pytest.mark.parametrize(
    ("third", "rules"),
    [
        (to("east"), ["two-owners"]),
        (to("east", key="value.yaml"), ["two-owners"]),
        (to("east", key="north"), []),
        ({"kubeConfig": {"configMapRef": {"name": "north"}}}, []),
        ({}, []),
    ],
)
def test_two_owners_contend_only_on_one_destination(third, rules):
    report = reviewed(SPOKES, hub(third=third) | {"third/a.yaml": config_map("a")})

    assert [each.rule for each in loud(report)] == rules


def test_an_object_that_goes_from_one_spoke_to_another_is_deleted_and_made_anew():
    moved = {"east/data.yaml": None, "west/data.yaml": claim("data")}

    report = reviewed(SPOKES | {"east/data.yaml": claim("data")}, moved)

    assert {(action, where) for action, _, where in destined(report)} == {
        ("removed", "flux-system/east"),
        ("added", "flux-system/west"),
    }
    only(report, "prunes-data")


def test_a_namespace_takes_along_only_what_its_own_cluster_has():
    files = {"east/shop.yaml": namespace("shop"), "west/b.yaml": config_map("b", "shop")}

    only(reviewed(SPOKES | files, {"east/shop.yaml": None}), "prunes-data")


def test_a_release_takes_its_values_from_the_hub_and_sends_its_objects_away():
    def remote(name):
        return {"apps/web.yaml": release(targetNamespace="shop", **to(name))}

    base = hub(apps={}) | under("charts/web", greeter()) | remote("east")

    assert {each for each in destined(reviewed(base, remote("west"))) if each[2]} == {
        ("added", "ConfigMap/shop/shop-web", "shop/west"),
        ("orphaned", "ConfigMap/shop/shop-web", "shop/east"),
    }


def test_what_a_spokes_kustomization_waits_for_may_come_from_the_spokes_own_root():
    child = flux_kustomization("apps", "./apps", dependsOn=[{"name": "infrastructure"}])
    files = {"east/apps.yaml": child, "apps/kustomization.yaml": kustomization("b.yaml")}

    report = reviewed(SPOKES, files | {"apps/b.yaml": config_map("b")})

    assert loud(report) == []
    assert ("added", "ConfigMap/default/b", "flux-system/east") in destined(report)
    assert "hub added Kustomization/flux-system/apps" in changes(report)


def test_a_release_that_goes_to_another_cluster_is_installed_and_nothing_is_uninstalled():
    guard = '{{ if .Release.IsUpgrade }}{{ fail "cannot upgrade" }}{{ end }}'
    base = bootstrap("hub") | under("charts/web", greeter() | {"templates/guard.yaml": guard})
    base["clusters/hub/web.yaml"] = release(**to("east"))

    for moved in (
        {"clusters/hub/web.yaml": release(values={"greeting": "hi"}, **to("west"))},
        {"clusters/hub/web.yaml": release(releaseName="other", **to("west"))},
        {"clusters/hub/web.yaml": release("other", releaseName="web", **to("west"))},
    ):
        assert loud(reviewed(base, moved)) == []


def test_a_chart_is_not_told_of_the_hubs_apis():
    asks = '{{ if .Capabilities.APIVersions.Has "a.io/v1" }}{{ fail "served" }}{{ end }}'
    base = bootstrap("hub") | under("charts/web", greeter() | {"templates/asks.yaml": asks})
    base["clusters/hub/thing.yaml"] = manifest("a.io/v1", "Thing", "a")

    assert loud(reviewed(base, {"clusters/hub/web.yaml": release(**to("east"))})) == []
    only(reviewed(base, {"clusters/hub/web.yaml": release()}), "helm-template-fails")


def test_a_spokes_flux_is_not_as_strict_as_the_hubs():
    spec = {"distribution": {"version": "2.9.x"}}
    base = hub(east=to("east")) | {
        "clusters/hub/flux.yaml": manifest(
            "fluxcd.controlplane.io/v1", "FluxInstance", "f", spec=spec
        ),
        "east/apps.yaml": flux_kustomization("apps", "apps", postBuild={"substitute": {"a": "b"}}),
        "apps/a.yaml": config_map("a"),
    }

    only(reviewed(base, {"apps/a.yaml": config_map("a", key="x${B}")}), "undefined-variable")
