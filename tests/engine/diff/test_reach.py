"""Checking only what a change reaches finds what checking everything finds."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.objects import claim, deployment
from tests.support.repos import (
    bootstrap,
    config_map,
    dump,
    flux_kustomization,
    kustomization,
    manifest,
    secret,
)
from tests.support.reviews import loud, reviewed

COMPONENT = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n"
VARS = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}
DERIVED = {
    "substituteFrom": [{"kind": "Secret", "name": "derived", "optional": True}],
    "substitute": {"X": "x"},
}


def generator(source):
    artifacts = [{"name": "made", "copy": [{"from": f"@r/{source}/**", "to": "@artifact/"}]}]
    spec = {
        "sources": [{"alias": "r", "kind": "GitRepository", "name": "flux-system"}],
        "artifacts": artifacts,
    }
    return manifest("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "g", spec=spec)


def rename(kind):
    return [
        {
            "target": {"name": "plain"},
            "patch": dump([{"op": "replace", "path": "/metadata/name", "value": kind}]),
        }
    ]


# Each file with the versions that it can have. The first is the usual one; None is no file.
VERSIONS = {
    ".sourceignore": [None, "extra.yaml\n", "/loose/\n"],
    "clusters/dev/vars.yaml": [
        config_map("vars", "flux-system", ENV="a"),
        config_map("vars", "flux-system", ENV="b"),
        config_map("vars", "flux-system", **{"ENV": "a", "a.b": "c"}),
        None,
    ],
    "clusters/dev/parent.yaml": [
        flux_kustomization("parent", "parent", postBuild=VARS),
        flux_kustomization("parent", "parent", postBuild=VARS, prune=False),
        flux_kustomization("renamed", "parent", postBuild=VARS),
        None,
    ],
    "clusters/dev/loose.yaml": [
        flux_kustomization("loose", "loose", postBuild=VARS),
        flux_kustomization(
            "loose", "loose", patches=rename("other"), dependsOn=[{"name": "parent"}]
        ),
        flux_kustomization("loose", "loose", commonMetadata={"labels": {"a": "b"}}),
    ],
    "clusters/prod/apps.yaml": [
        flux_kustomization(
            "web", "envs/a", components=["../../part"], ignoreMissingComponents=True
        ),
        flux_kustomization("web", "envs/b"),
        flux_kustomization("web", "./", sourceRef={"kind": "ExternalArtifact", "name": "made"}),
    ],
    "clusters/prod/generator.yaml": [generator("loose"), generator("base"), None],
    "parent/web.yaml": [flux_kustomization("web", "envs/${ENV}", postBuild=DERIVED), None],
    "loose/plain.yaml": [
        config_map("plain", key="${ENV}"),
        config_map("plain", key="${ENV"),
        "a: [\n",
    ],
    "loose/derived.yaml": [
        secret("derived", "flux-system", TAG="t-${ENV}"),
        secret("derived", "flux-system", TAG="*"),
        None,
    ],
    "loose/extra.yaml": [
        None,
        claim("data"),
        flux_kustomization("extra", "base"),
        "no: manifest\n",
    ],
    "envs/a/kustomization.yaml": [
        kustomization("../../base"),
        kustomization("../../base", namePrefix="a-"),
        kustomization("../../base", "none.yaml"),
        None,
    ],
    "envs/b/kustomization.yaml": [
        kustomization("../../base", components=["../../part"]),
        kustomization("../../base", patches=[{"patch": deployment("web", replicas=4)}]),
    ],
    "base/kustomization.yaml": [
        kustomization(
            "web.yaml",
            "data.yaml",
            configMapGenerator=[{"name": "g", "namespace": "a", "envs": ["g.env"]}],
        ),
        kustomization("web.yaml"),
    ],
    "base/web.yaml": [
        deployment("web", {"image": "web:${TAG:=1}"}),
        deployment("web", {"args": ["${TAG}"]}),
        deployment("shop"),
    ],
    "base/data.yaml": [claim("data"), claim("other"), None],
    "base/g.env": ["A=1\n", "A=2\n"],
    "part/kustomization.yaml": [
        COMPONENT + "commonAnnotations: {a: b}\n",
        COMPONENT + "namespace: c\n",
        None,
    ],
}


def edits(least, most):
    one = st.sampled_from([(path, text) for path, texts in VERSIONS.items() for text in texts])
    return st.lists(one, min_size=least, max_size=most).map(dict)


@settings(max_examples=60)
@given(edits(0, 3), edits(1, 3))
def test_affected_only_finds_the_same_changes_and_new_findings(earlier, change):
    usual = {path: texts[0] for path, texts in VERSIONS.items()}
    base = bootstrap("dev", "prod") | {p: t for p, t in (usual | earlier).items() if t is not None}

    affected, everything = reviewed(base, change), reviewed(base, change, everything=True)

    def told(report):
        return [(each.rule, each.location, each.clusters, each.message) for each in loud(report)]

    assert affected.changes == everything.changes
    assert told(affected) == told(everything)
