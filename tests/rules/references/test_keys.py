import pytest

from tests.support.objects import deployment
from tests.support.repos import config_map, flux_kustomization, kustomization, manifest
from tests.support.reviews import fleet, line_of, loud, only, reviewed

WEB, SETTINGS = "apps/web.yaml", "config/settings.yaml"


def reading(key, **reference):
    source = {"configMapKeyRef": {"name": "settings", "key": key} | reference}
    return {WEB: deployment(container={"env": [{"name": "A", "valueFrom": source}]})}


def holding(*keys):
    return {SETTINGS: config_map("settings", **dict.fromkeys(keys, "x"))}


BASE = fleet() | reading("colour") | holding("colour", "size")
BASE["clusters/prod/config.yaml"] = flux_kustomization("config", "./config")


@pytest.mark.parametrize("change", [reading("color"), holding("color", "size")])
def test_the_key_and_its_reader_part_ways(change):
    found = only(reviewed(BASE, change), "broken-reference")

    assert found.location[:2] == (WEB, line_of((BASE | change)[WEB], "key:"))
    assert "Did you mean" in found.hint


def test_a_generated_config_map_loses_the_key():
    def generating(literal):
        generator = {"name": "settings", "namespace": "default", "literals": [literal]}
        return {
            "apps/kustomization.yaml": kustomization("web.yaml", configMapGenerator=[generator])
        }

    base = fleet() | reading("colour") | generating("colour=red")

    only(reviewed(base, generating("size=1")), "broken-reference")
    assert loud(reviewed(base, generating("colour=blue"))) == []


@pytest.mark.parametrize(
    ("base", "change"),
    [
        ({}, holding("colour")),
        ({}, reading("other", optional=True)),
        ({}, reading("color") | holding("color")),
        (reading("none"), holding("size")),
        ({SETTINGS: manifest("v1", "ConfigMap", "settings", "default")}, reading("injected")),
    ],
)
def test_near_misses(base, change):
    assert loud(reviewed(BASE | base, change)) == []
