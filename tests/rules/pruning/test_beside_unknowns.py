"""A loss is told, whatever else git does not show."""

import pytest

from tests.support.charts import from_repository, own_chart, release, source
from tests.support.hosts import chart_files
from tests.support.objects import claim, deployment, namespace
from tests.support.repos import config_map, dump, flux_kustomization, manifest
from tests.support.reviews import fleet, loud, reviewed

WEB, SETTINGS = "apps/web.yaml", "apps/settings.yaml"
# Git shows neither these variables nor these values.
FLEET = fleet(postBuild={"substituteFrom": [{"kind": "Secret", "name": "variables"}]})
FLEET |= {"apps/namespace.yaml": namespace("shop")}
UNSEEN = {"valuesFrom": [{"kind": "Secret", "name": "login"}]}
ON, OFF = ({"persistence": {"enabled": each}} for each in (True, False))
OPTIONAL = '{{- if eq "true" (toString .Values.persistence.enabled) }}\n%s{{- end }}\n'
NEEDY = config_map("login", "shop", key="X").replace("X", '{{ required "no key" .Values.key }}')
MOUNT = {"volumes": [{"name": "a", "configMap": {"name": "settings"}}]}
REMOTE = {"apps/source.yaml": source("HelmRepository", "charts", "https://charts.example.com")}


def charted(*templates, **spec):
    files = {f"{number}.yaml": each for number, each in enumerate(templates)}
    chart = chart_files(templates=files, values="persistence: {enabled: false}\n")
    return own_chart(chart, **spec) | FLEET


def with_a_claim(*more, **spec):
    return charted(OPTIONAL % claim("data", "shop"), *more, values=ON, **spec)


def generator(prune=True):
    spec = {
        "sources": [{"alias": "git", "kind": "GitRepository", "name": "flux-system"}],
        "pathPattern": "@git/teams/{team}",
        "artifacts": [
            {
                "name": "{team}",
                "namespace": "{team}",
                "copy": [{"from": "@git/teams/{team}/**", "to": "@artifact/"}],
            }
        ],
        "managedNamespaces": {"allowedNames": [".*"], "prune": prune},
    }
    text = manifest("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "teams", spec=spec)
    teams = {f"teams/{each}/a.yaml": config_map("a", each) for each in ("red", "blue")}
    return FLEET | teams | {"apps/teams.yaml": text}


LOSSES = {
    "a new variable beside it": (with_a_claim(), {WEB: release(values=OFF | {"host": "${HOST}"})}),
    "new unseen values beside it": (with_a_claim(), {WEB: release(values=OFF, **UNSEEN)}),
    "a chart that insists on an unseen value": (
        with_a_claim(NEEDY, **UNSEEN),
        {WEB: release(values=OFF, **UNSEEN)},
    ),
    "a chart that cannot be run": (
        charted(claim("data", "shop"), targetNamespace="${HOME}"),
        {WEB: None},
    ),
    "a chart that cannot be had": (
        FLEET | REMOTE | {WEB: from_repository("1.0.0", values=ON, **UNSEEN)},
        {WEB: from_repository("1.0.0", values=OFF, **UNSEEN)},
    ),
    "a Kustomization of a chart that insists": (
        charted(flux_kustomization("inner", "./inner"), NEEDY, **UNSEEN)
        | {"inner/claim.yaml": claim("data"), "inner/a.yaml": config_map("a")},
        {"inner/claim.yaml": None},
    ),
    "a path through a variable": (
        FLEET | {WEB: flux_kustomization("inner", "./stages/${STAGE}")},
        {WEB: None},
    ),
    "both ends spelt with one variable": (
        FLEET
        | {WEB: deployment(pod=MOUNT, namespace="${HOME}")}
        | {SETTINGS: config_map("settings", "${HOME}")},
        {SETTINGS: None},
    ),
    "a pod of a chart with unseen values": (
        charted(deployment(pod=MOUNT, namespace="shop"), **UNSEEN)
        | {SETTINGS: config_map("settings", "shop")},
        {SETTINGS: None},
    ),
    "a generator's last artifact in a namespace": (generator(), {"teams/red/a.yaml": None}),
    "the generator itself": (generator(), {"apps/teams.yaml": None}),
}
HARMLESS = {
    "the switch becomes a variable": (
        with_a_claim(),
        {WEB: release(values={"persistence": {"enabled": "${KEEPS}"}})},
    ),
    "the values move out of sight": (with_a_claim(), {WEB: release(**UNSEEN)}),
    "a generator that does not prune": (generator(prune=False), {"teams/red/a.yaml": None}),
    "a generator creates the namespace": (
        generator(),
        {"teams/green/a.yaml": config_map("a", "green"), SETTINGS: config_map("b", "green")},
    ),
}


@pytest.mark.parametrize(("base", "change"), LOSSES.values(), ids=LOSSES)
def test_a_loss_holds(base, change):
    assert reviewed(base, change).held


@pytest.mark.parametrize(("base", "change"), HARMLESS.values(), ids=HARMLESS)
def test_what_only_looks_like_one_passes(base, change):
    assert loud(reviewed(base, change)) == []


def test_the_crd_of_what_a_controller_keeps_data_in():
    names = {"kind": "Volume", "plural": "volumes"}
    spec = {"group": "longhorn.io", "scope": "Namespaced", "names": names}
    kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
    base = FLEET | {SETTINGS: manifest(*kind, "volumes.longhorn.io", "", spec=spec)}

    assert reviewed(base, {SETTINGS: None}).held


def test_a_release_without_its_chart_is_reached_by_values_from_another_build():
    def values(data):
        return {"infra/values.yaml": config_map("values", "shop", **{"values.yaml": dump(data)})}

    reader = from_repository("1.0.0", valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
    infra = {"clusters/prod/infra.yaml": flux_kustomization("infra", "./infra")}

    assert reviewed(FLEET | REMOTE | infra | {WEB: reader} | values(ON), values(OFF)).held
