"""Whatever a manifest holds, a review ends in a report or in a `CiBotError`.

TEST_THOROUGH=1 tries fifty times as many.
"""

import copy
import random
from contextlib import suppress

import pytest
import yaml

from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Severity
from ci_bot.report import html, json, markdown, sarif, terminal
from tests.support.charts import greeter, release, under
from tests.support.data import THOROUGH
from tests.support.repos import (
    bootstrap,
    config_map,
    dump,
    flux_kustomization,
    git_repository,
    kustomization,
    manifest,
    secret,
)
from tests.support.reviews import reviewed

ROUNDS = 50 if THOROUGH else 1
ODD = [
    *(None, True, 0, -1, 1.5, 2**70, [], {}, [None], [[]], [{}], [1], ["a"], {"a": None}),
    *(
        {"a": {"b": 1}},
        {"name": []},
        "",
        " ",
        "é",
        "a\nb",
        "\0",
        "..",
        "/",
        "*",
        "(",
        "[",
        "a" * 300,
    ),
    *("${", "${NONE}", "${SIZE:1:-9}", "${SIZE}", "{{", "<< inputs >>", "ENC[", "http://[", "²"),
]
PATCH = {
    "target": {"kind": "Deployment", "name": "web", "labelSelector": "app=web"},
    "patch": dump([{"op": "add", "path": "/spec/replicas", "value": 2}]),
}
IMAGES = [{"name": "web", "newTag": "2.0.0"}]
META = {"labels": {"app": "web"}, "annotations": {"a": "b"}}
CONTAINER = {
    "name": "web",
    "image": "web:1.0.0",
    "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "login", "key": "word"}}}],
    "ports": [{"name": "http", "containerPort": 80}],
    "securityContext": {"privileged": False},
}
POD = {"containers": [CONTAINER], "volumes": [{"name": "a", "configMap": {"name": "made"}}]}
SCHEMA = {"type": "object", "properties": {"spec": {"type": "object", "required": ["size"]}}}
VERSION = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": SCHEMA}}
COPY = {"from": "@own/more/**", "to": "@artifact/", "exclude": ["*.md"]}
OWN = {"kind": "GitRepository", "name": "flux-system"}

RESOURCES = {
    "web": manifest(
        "apps/v1",
        "Deployment",
        "web",
        "shop",
        metadata=META,
        spec={
            "selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": POD},
        },
    ),
    "service": manifest(
        "v1",
        "Service",
        "web",
        "shop",
        spec={"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": "http"}]},
    ),
    "login": secret("login", "shop", word="${SIZE}"),
    "crd": manifest(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "cakes.example.com",
        "",
        spec={
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Cake", "plural": "cakes"},
            "versions": [VERSION],
        },
    ),
    "cake": manifest("example.com/v1", "Cake", "one", "shop", spec={"size": "${SIZE}"}),
    "release": release(
        chart={"version": "1.x", "valuesFiles": ["charts/web/values.yaml"]},
        values={"greeting": "hi"},
        valuesFrom=[{"kind": "Secret", "name": "login", "valuesKey": "word", "targetPath": "a"}],
        postRenderers=[{"kustomize": {"images": IMAGES}}],
        install={"crds": "Create"},
    ),
    "set": manifest(
        "fluxcd.controlplane.io/v1",
        "ResourceSet",
        "set",
        spec={"inputs": [{"a": "b"}], "resources": [yaml.safe_load(config_map("<< inputs.a >>"))]},
    ),
}
BASE = {
    **bootstrap("prod", ignore="*.md", sparseCheckout=["apps", "charts", "clusters", "more"]),
    **under("charts/web", greeter()),
    **{f"apps/{name}.yaml": text for name, text in RESOURCES.items()},
    "apps/kustomization.yaml": kustomization(
        *(f"{name}.yaml" for name in RESOURCES),
        patches=[PATCH],
        images=IMAGES,
        configMapGenerator=[{"name": "made", "namespace": "shop", "literals": ["a=b"]}],
    ),
    "more/more.yaml": config_map("more"),
    "clusters/prod/values.yaml": config_map("values", "flux-system", SIZE="large"),
    "clusters/prod/apps.yaml": flux_kustomization(
        "apps",
        "./apps",
        patches=[PATCH],
        images=IMAGES,
        components=[],
        commonMetadata=META,
        dependsOn=[{"name": "more"}],
        decryption={"provider": "sops"},
        healthChecks=[{"kind": "Deployment", "name": "web", "namespace": "shop"}],
        postBuild={
            "substitute": {"A": "b"},
            "substituteFrom": [{"kind": "ConfigMap", "name": "values", "optional": False}],
        },
    ),
    "clusters/prod/more.yaml": flux_kustomization(
        "more", ".", targetNamespace="shop", sourceRef={"kind": "ExternalArtifact", "name": "more"}
    ),
    "clusters/prod/copy.yaml": git_repository(
        "copy", include=[{"repository": {"name": "flux-system"}, "fromPath": "more", "toPath": "b"}]
    ),
    "clusters/prod/generator.yaml": manifest(
        "source.extensions.fluxcd.io/v1beta1",
        "ArtifactGenerator",
        "more",
        spec={"sources": [OWN | {"alias": "own"}], "artifacts": [{"name": "more", "copy": [COPY]}]},
    ),
    ".ci-bot.yaml": dump({"variables": {"B": "c"}, "rules": [{"rule": "s*", "severity": "off"}]}),
}
FILES = [path for path in BASE if "/templates/" not in path]


def places(value):
    keys = value if isinstance(value, dict) else range(len(value) * isinstance(value, list))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutated(text, chance):
    if chance.random() < 0.3:
        content = text.replace("\n", chance.choice(["\n", "\r\n", "\r", "\x85"])).encode()
        cut = chance.randrange(len(content))
        piece = chance.choice([b"\xff", b"\t", b"\0", b"'", b"\n---\n", b"*", b": ", b"\r", b" ["])
        return content[:cut] + piece + content[cut + chance.choice([0, 3, len(content)]) :]
    documents = list(yaml.safe_load_all(text))
    holder, key = chance.choice(list(places(documents)))
    if chance.random() < 0.1:
        del holder[key]
    else:
        holder[key] = chance.choice(ODD)
    return dump(*documents)


def test_the_fleet_itself_is_sound():
    report = reviewed(BASE, {}, everything=True)

    assert {each.severity for each in report.findings} == {Severity.NOTICE}


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("path", FILES)
def test_a_mutated_file(path, seed):
    check({path: mutated(BASE[path], random.Random(f"{path} {seed}"))}, seed)


@pytest.mark.parametrize("seed", range(8 * ROUNDS))
def test_many_mutated_specs(seed):
    """kustomize passes most of these on, so they reach what comes after the build."""
    chance, broken = random.Random(seed), {}
    for path in chance.sample([path for path in FILES if "\nspec:" in BASE[path]], 4):
        documents = list(yaml.safe_load_all(BASE[path]))
        for _ in range(2):
            holder, key = chance.choice(list(places(chance.choice(documents)["spec"])))
            holder[key] = copy.deepcopy(chance.choice(ODD))
        broken[path] = dump(*documents)
    check(broken, seed)


def check(broken, seed):
    """As the change, or as what the change repairs."""
    base, change = (BASE | broken, BASE) if seed % 4 == 1 else (BASE, broken)
    with suppress(CiBotError):
        report = reviewed(base, change)

        assert all(form.render(report).encode() for form in (html, json, markdown, sarif, terminal))
