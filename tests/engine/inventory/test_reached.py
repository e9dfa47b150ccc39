"""Edits that change none of the objects of a Kustomization or release, and may change its fate."""

import pytest

from ci_bot.engine.diff.comparing import compare_fleet
from tests.support.charts import OWN, from_repository, own_chart, source
from tests.support.hosts import chart_files
from tests.support.objects import deployment
from tests.support.repos import bootstrap, config_map, flux_kustomization, kustomization, manifest
from tests.support.reviews import QUICK, comparison, fleet

APP = {"apps/a.yaml": config_map("a")}
OTHER = "clusters/prod/other.yaml"
OPTIONAL = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars", "optional": True}]}
GENERATED = [{"name": "vars", "namespace": "flux-system", "literals": ["A=b"]}]


def controller(*args):
    container = {
        "name": "manager",
        "image": "fluxcd/kustomize-controller:v1.7.0",
        "args": list(args),
    }
    return {OTHER: deployment("kustomize-controller", container, namespace="flux-system")}


def out_of_sight(tag):
    url = "https://git.example.invalid/apps"
    return {OTHER: source("GitRepository", "other", url, "flux-system", ref={"tag": tag})}


def generator():
    artifact = {"name": "made", "copy": [{"from": "@r/apps/**", "to": "@artifact/elsewhere/"}]}
    spec = {"sources": [{"alias": "r", **OWN}], "artifacts": [artifact]}
    api = "source.extensions.fluxcd.io/v1beta1"
    return {OTHER: manifest(api, "ArtifactGenerator", "made", spec=spec)}


KUSTOMIZATIONS = {
    "flags of Flux": (fleet() | controller(), controller("--no-cross-namespace-refs=true")),
    "settings": (
        fleet() | {".ci-bot.yaml": "kubernetes_version: '1.33'\n"},
        {".ci-bot.yaml": "kubernetes_version: '1.34'\n"},
    ),
    "source out of sight": (fleet(source="other") | out_of_sight("v1"), out_of_sight("v2")),
    "another fault": (
        fleet(sourceRef={"kind": "ExternalArtifact", "name": "made"}) | generator(),
        {OTHER: None},
    ),
    "folder that another repository fills": (
        fleet(path="./more")
        | out_of_sight("v1")
        | bootstrap("prod", include=[{"repository": {"name": "other"}, "toPath": "more"}]),
        {"more/b.yaml": config_map("b")},
    ),
    "variables with a hash": (
        fleet(postBuild=OPTIONAL)
        | {OTHER: flux_kustomization("vars", "./vars"), "vars/a.yaml": config_map("b")},
        {"vars/kustomization.yaml": kustomization("a.yaml", configMapGenerator=GENERATED)},
    ),
}
CHARTS = "https://charts.example.invalid"
RELEASES = {
    "login": (
        fleet()
        | {"apps/web.yaml": from_repository("1.0.0")}
        | {OTHER: source("HelmRepository", "charts", CHARTS)},
        {OTHER: source("HelmRepository", "charts", CHARTS, secretRef={"name": "login"})},
    ),
    "values with a hash": (
        own_chart(valuesFrom=[{"kind": "ConfigMap", "name": "vars"}])
        | {OTHER: flux_kustomization("vars", "./vars", targetNamespace="shop")},
        {"vars/kustomization.yaml": kustomization(configMapGenerator=GENERATED)},
    ),
    "chart is ignored": (own_chart(), {".sourceignore": "Chart.yaml\n"}),
    "chart is out of sight on both sides": (
        own_chart(chart_files(dependencies=[{"name": "db", "version": "1", "repository": CHARTS}])),
        {"charts/web/templates/b.yaml": config_map("b")},
    ),
    "chart loads on neither side": (
        own_chart() | {"charts/web/Chart.yaml": "name: [\n"},
        {"charts/web/Chart.yaml": "name: web\n"},
    ),
}


def reached(base, change, **options):
    with QUICK.context() as context:
        clusters = compare_fleet(comparison(base, change), context, **options).clusters
        return {
            *(each.kustomization.id.name for one in clusters for each in one.after.values()),
            *(each.after.manifest.id.name for one in clusters for each in one.releases),
        }


@pytest.mark.parametrize("name", KUSTOMIZATIONS)
def test_a_kustomization_is_reached(name):
    base, change = KUSTOMIZATIONS[name]

    assert "apps" in reached(APP | base, change)


@pytest.mark.parametrize("name", RELEASES)
def test_a_release_is_reached(name):
    assert "web" in reached(*RELEASES[name])


def test_nothing_else_is_reached_unless_all_is_asked_for():
    change = {OTHER: config_map("other")}

    assert reached(own_chart(), change) == {"flux-system"}
    assert reached(own_chart(), change, everything=True) == {"flux-system", "apps", "web"}
