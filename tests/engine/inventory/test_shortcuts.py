"""Each way in which an edit bears on what it does not touch.

In every row the edit renames the claim `one` to `two`. The review must reach that claim, and no
summary of the base may answer for the head.
"""

import json

import pytest
import yaml

from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import ObjectId
from ci_bot.engine.discovery.clusters import clusters_of
from tests.support.both_ways import forget_summaries
from tests.support.charts import OWN, SOURCES, own_chart, release, source, under
from tests.support.generated_charts import crd
from tests.support.hosts import chart_files, package
from tests.support.objects import claim
from tests.support.repos import (
    bootstrap,
    config_map,
    flux_kustomization,
    manifest,
    secret,
)
from tests.support.reviews import QUICK, fleet, reviewed

KIND = "PersistentVolumeClaim"
OPERATOR = "fluxcd.controlplane.io/v1"
BY_VALUE = claim("NAME", "shop").replace("NAME", "{{ .Values.name }}")
BY_VARIABLE = {"apps/claim.yaml": claim("${NAME}", "shop")}


def chart(name="none", text=BY_VALUE):
    return chart_files(templates={"claim.yaml": text}, values=f"name: {name}\n")


def chart_that_asks(condition):
    return chart(text=BY_VALUE.replace(".Values.name", f'ternary "two" "one" ({condition})'))


def reading(*sources):
    return {"substituteFrom": [{"kind": kind, "name": name} for kind, name in sources]}


def variables(name, called="vars"):
    return config_map(called, "flux-system", NAME=name)


def beside(name, text, **spec):
    """In a Kustomization of its own."""
    return {
        f"clusters/prod/{name}.yaml": flux_kustomization(name, f"./{name}", **spec),
        f"{name}/all.yaml": text,
    }


def generator(namespace, *copies):
    artifact = {
        "name": "made",
        "copy": [{"from": f"@r/{a}", "to": f"@artifact/{b}"} for a, b in copies],
    }
    spec = {"sources": [{"alias": "r", **OWN}], "artifacts": [artifact]}
    api = "source.extensions.fluxcd.io/v1beta1"
    return manifest(api, "ArtifactGenerator", "made", namespace, spec=spec)


def helm_chart(**spec):
    spec = {"interval": "1m", "chart": "./charts/web", "sourceRef": OWN} | spec
    return manifest(SOURCES, "HelmChart", "web", "flux-system", spec=spec).replace(
        "    namespace: flux-system\n", ""
    )


def resource_set(resource, **spec):
    return manifest(
        OPERATOR, "ResourceSet", "set", spec={"resources": [yaml.safe_load(resource)]} | spec
    )


def provider(name):
    spec = {"type": "Static", "defaultValues": {"name": name}}
    return manifest(OPERATOR, "ResourceSetInputProvider", "names", spec=spec)


def only_for_two(name, files):
    return files if name == "two" else {}


WITH_VARS = fleet(postBuild=reading(("ConfigMap", "vars"))) | BY_VARIABLE
MADE = {"kind": "ExternalArtifact", "name": "made"}
HELM_CHART = {"kind": "HelmChart", "name": "web", "namespace": "flux-system"}
HAS_TOYS = '.Capabilities.APIVersions.Has "toys.example.com/v1"'
COPY = {"annotations": {"fluxcd.controlplane.io/copyFrom": "flux-system/original"}}
# Each gives the fleet in which the claim has that name.
FLEETS = {
    "file": lambda name: fleet() | {"apps/claim.yaml": claim(name, "shop")},
    "spec": lambda name: fleet(postBuild={"substitute": {"NAME": name}}) | BY_VARIABLE,
    "ConfigMap": lambda name: WITH_VARS | beside("vars", variables(name)),
    "Secret": lambda name: (
        fleet(postBuild=reading(("Secret", "vars")))
        | BY_VARIABLE
        | beside("vars", secret("vars", "flux-system", NAME=name))
    ),
    "variable of a variable": lambda name: (
        WITH_VARS
        | beside("vars", variables("${NAME}"), postBuild=reading(("ConfigMap", "first")))
        | beside("first", variables(name, "first"))
    ),
    "variable that a ResourceSet copies": lambda name: (
        WITH_VARS
        | beside("set", resource_set(manifest("v1", "ConfigMap", "vars", metadata=COPY)))
        | beside("original", variables(name, "original"))
    ),
    "variable from a chart": lambda name: (
        WITH_VARS
        | under("charts/web", chart(text=variables("X").replace("X", "{{ .Values.name }}")))
        | beside("web", release(values={"name": name}))
    ),
    "input of a ResourceSet": lambda name: (
        bootstrap("prod")
        | beside("names", provider(name))
        | beside(
            "set",
            resource_set(
                claim("X", "shop").replace("X", "<< inputs.name >>"),
                inputsFrom=[{"kind": "ResourceSetInputProvider", "name": "names"}],
            ),
        )
    ),
    "generated artifact": lambda name: (
        fleet(path="./", sourceRef=MADE)
        | {f"{each}/claim.yaml": claim(each, "shop") for each in ("one", "two")}
        | beside("made", generator("flux-system", (f"{name}/**", "")))
    ),
    "values": lambda name: own_chart(chart(), values={"name": name}),
    "values from a ConfigMap": lambda name: (
        own_chart(chart(), valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
        | beside("values", config_map("values", "shop", **{"values.yaml": f"name: {name}"}))
    ),
    "values from a Secret": lambda name: (
        own_chart(
            chart_that_asks('eq .Values.name "is-two"'),
            valuesFrom=[{"kind": "Secret", "name": "values"}],
        )
        | beside("values", secret("values", "shop", **{"values.yaml": f"name: is-{name}"}))
    ),
    "values from a chart": lambda name: (
        own_chart(chart(), valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
        | under(
            "charts/values",
            chart(text=config_map("values", "shop", **{"values.yaml": "name: {{ .Values.name }}"})),
        )
        | beside("values", release("values", {"chart": "./charts/values"}, values={"name": name}))
    ),
    "values file": lambda name: (
        fleet()
        | under("charts/web", chart())
        | {"apps/web.yaml": release(chart={"valuesFiles": ["envs/prod.yaml"]})}
        | {"envs/prod.yaml": f"name: {name}\n"}
    ),
    "name of the release": lambda name: (
        own_chart(chart(text=BY_VALUE.replace(".Values.name", ".Release.Name")))
        | {"apps/web.yaml": release(name)}
    ),
    "folder that CI publishes": lambda name: (
        own_chart(chart(name), chartRef={"kind": "OCIRepository", "name": "web"})
        | beside("source", source("OCIRepository", "web", "oci://registry.example.invalid/web"))
        | {".ci-bot.yaml": "sources: [{kind: OCIRepository, name: web, path: charts/web}]\n"}
    ),
    "defaults": lambda name: own_chart(chart(name)),
    "packed chart": lambda name: (
        fleet()
        | {"charts/web.tgz": package(chart(name))}
        | {"apps/web.yaml": release(chart={"chart": "./charts/web.tgz"})}
    ),
    "ignored file": lambda name: (
        own_chart(chart_that_asks('empty (.Files.Get "switch")') | {"switch": "on"})
        | only_for_two(name, {".sourceignore": "switch\n"})
    ),
    "HelmChart": lambda name: (
        own_chart(chart("one"), chartRef=HELM_CHART)
        | under("charts/next", chart("two"))
        | beside("chart", helm_chart(chart="./charts/next" if name == "two" else "./charts/web"))
    ),
    "values file of a HelmChart": lambda name: (
        own_chart(chart(), chartRef=HELM_CHART)
        | beside("chart", helm_chart(valuesFiles=["envs/prod.yaml"]))
        | {"envs/prod.yaml": f"name: {name}\n"}
    ),
    "source of a HelmChart": lambda name: (
        own_chart(
            chart_that_asks('empty (.Files.Get "switch")') | {"switch": "on"}, chartRef=HELM_CHART
        )
        | beside("chart", helm_chart())
        | only_for_two(name, bootstrap("prod", ignore="switch\n"))
    ),
    "generated chart": lambda name: (
        own_chart(chart("one"), chartRef=MADE)
        | under("charts/two", chart("two"))
        | beside("made", generator("shop", (f"charts/{name.replace('one', 'web')}/**", "web/")))
    ),
    "file in a generated chart": lambda name: (
        own_chart(chart(), chartRef=MADE)
        | beside(
            "made", generator("shop", ("charts/web/**", "web/"), ("prod.yaml", "web/values.yaml"))
        )
        | {"prod.yaml": f"name: {name}\n"}
    ),
    "version of Kubernetes": lambda name: (
        own_chart(chart_that_asks('eq .Capabilities.KubeVersion.Minor "34"'))
        | {".ci-bot.yaml": json.dumps({"kubernetes_version": {"one": "1.33", "two": "1.34"}[name]})}
    ),
}
# Flux renders no release again for these, so only a question about the cluster sees them.
ON_THE_NEXT_UPGRADE = {
    "CRD in git": lambda name: (
        own_chart(chart_that_asks(HAS_TOYS))
        | only_for_two(name, beside("crds", crd("toys.example.com")))
    ),
    "CRD in a chart": lambda name: (
        own_chart(chart_that_asks(HAS_TOYS))
        | under("charts/toys", chart(text=crd("toys.example.com")))
        | only_for_two(name, beside("toys", release("toys", {"chart": "./charts/toys"})))
    ),
}


def claims_found(files):
    """By a question for each name, which a summary can answer with no."""
    with QUICK.context() as context:
        [view] = clusters_of(Tree.of(files), context)
        patterns = (ObjectId("", KIND, "shop", name) for name in ("one", "two"))
        return [found.id.name for each in patterns for found in view.matching(each)]


@pytest.mark.parametrize("way", FLEETS)
def test_the_review_reaches_the_claim(way):
    before, after = (FLEETS[way](name) for name in ("one", "two"))

    report = reviewed(before, after)

    # A name that comes from a Secret is masked.
    actions = [each.action for each in report.changes if each.object.startswith(KIND)]
    assert sorted(actions) == ["added", "removed"]


@pytest.mark.parametrize("way", FLEETS | ON_THE_NEXT_UPGRADE)
def test_no_summary_outlives_what_it_rests_on(way):
    files = (FLEETS | ON_THE_NEXT_UPGRADE)[way]
    forget_summaries()

    found = [claims_found(files(name)) for name in ("one", "two", "one")]

    assert found == [["one"], ["two"], ["one"]]
