"""Each cluster is checked as its own Flux would run it."""

import pytest
import yaml

from ci_bot.core.git.tree import Tree
from ci_bot.engine.discovery.clusters import clusters_of
from ci_bot.flux.installation import HELM, KUSTOMIZE
from ci_bot.kube.schemas import catalog, flux_releases
from tests.support.repos import (
    config_map,
    dump,
    flux_kustomization,
    git_repository,
    kustomization,
    manifest,
)
from tests.support.reviews import QUICK, fleet, loud, only, reviewed

SOURCES = "source.toolkit.fluxcd.io"
SHARD = "sharding.fluxcd.io/key"
BASE = fleet() | {"apps/a.yaml": git_repository("a")}


def instance(version="2.x", artifact=None, **spec):
    distribution = {"version": version, "registry": "registry.example.com/flux"}
    spec["distribution"] = distribution | ({"artifact": artifact} if artifact else {})
    text = manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", spec=spec)
    return {"clusters/prod/flux.yaml": text}


def adding(flag, **target):
    path = "/spec/template/spec/containers/0/args/-"
    return {"target": target, "patch": dump([{"op": "add", "path": path, "value": flag}])}


def controller(name=KUSTOMIZE, *args, version="1.7.3"):
    image = f"registry.example.com/fluxcd/{KUSTOMIZE}:v{version}"
    container = {"name": "manager", "image": image, "args": ["--watch-all-namespaces", *args]}
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return {f"clusters/prod/{name}.yaml": manifest("apps/v1", "Deployment", name, spec=spec)}


def artifact(**ref):
    spec = {"url": "oci://registry.example.com/fluxcd/flux-manifests", "ref": ref}
    source = manifest(f"{SOURCES}/v1beta2", "OCIRepository", "manifests", spec=spec)
    user = flux_kustomization(
        "flux", "./", sourceRef={"kind": "OCIRepository", "name": "manifests"}
    )
    return {"apps/flux.yaml": f"{source}---\n{user}"}


def chart(version, **spec):
    spec["chart"] = {"spec": {"chart": "flux2", "version": version}}
    return {"apps/flux.yaml": manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "f", spec=spec)}


def source(kind, version, name="b", **metadata):
    spec = {"interval": "1h", "url": f"oci://registry.example.com/{name}"}
    text = manifest(f"{SOURCES}/{version}", kind, name, spec=spec, metadata=metadata)
    return {f"apps/{name}.yaml": text}


def flux_of(files):
    with QUICK.context() as context:
        return clusters_of(Tree.of(BASE | files), context)[0].cluster.flux


@pytest.mark.parametrize(
    ("files", "minor"),
    [
        ({}, None),
        (instance("2.x"), 10),
        (instance("2.6.x"), 6),
        (instance("v2.7.5"), 7),
        (instance(">=2.4.0 <2.8.0"), 7),
        (instance("2.x", "oci://registry.example.com/flux-operator-manifests:v0.28.0"), 6),
        (instance("latest"), None),
        (controller(version="1.5.1"), 5),
        (controller(version="0.22.3"), 1),
        (controller(version="1.0.1"), 1),
        (artifact(tag="v2.4.0"), 4),
        (artifact(semver="2.x"), 10),
        (artifact(tag=f"v2.4.0@sha256:{'a' * 64}"), 4),
        (artifact(tag="latest"), 10),
        (chart("2.16.1"), 6),
        ({path: text.replace("flux2", '"flux2"') for path, text in chart("2.16.1").items()}, 6),
        (
            {
                "apps/kustomization.yaml": kustomization(
                    "github.com/fluxcd/flux2/manifests/install?ref=v2.3.0"
                )
            },
            3,
        ),
    ],
)
def test_the_version_is_read_from_wherever_git_shows_it(files, minor):
    assert flux_of(files).shown_minor == minor


@pytest.mark.parametrize(
    ("target", "reached"),
    [
        ({"kind": "Deployment"}, [KUSTOMIZE, HELM]),
        ({"name": "(kustomize|helm)-controller"}, [KUSTOMIZE, HELM]),
        ({"kind": "Deployment", "name": HELM}, [HELM]),
        ({"labelSelector": f"app.kubernetes.io/component={KUSTOMIZE}"}, [KUSTOMIZE]),
        ({"labelSelector": f"app.kubernetes.io/component!={KUSTOMIZE}"}, [HELM]),
        ({"labelSelector": f"team=a,component notin (source-controller, {HELM})"}, [KUSTOMIZE]),
        ({"annotationSelector": "sharding.fluxcd.io/role=shard"}, []),
        ({"annotationSelector": "!sharding.fluxcd.io/role"}, [KUSTOMIZE, HELM]),
        ({"kind": "Kustomization"}, []),
    ],
)
def test_an_instances_patch_reaches_the_controllers_that_it_targets(target, reached):
    flux = flux_of(instance(kustomize={"patches": [adding("--no-cross-namespace-refs", **target)]}))

    assert [e for e in (KUSTOMIZE, HELM) if flux[e].has("no-cross-namespace-refs")] == reached


@pytest.mark.parametrize(
    ("running", "version", "said"),
    [
        (instance("2.5.x"), "v1", "which came with Flux 2.6."),
        (instance("2.6.x"), "v1", None),
        (instance("2.7.x"), "v1beta2", None),
        (instance("2.x"), "v1beta2", "which Flux 2.8 removed."),
        ({}, "v1beta2", "a recent one is assumed."),
        (source("OCIRepository", "v1beta2", "old"), "v1beta2", None),
        (source("OCIRepository", "v1beta2", "old"), "v1", None),
    ],
)
def test_an_api_version_is_an_error_only_where_it_is_not_served(running, version, said):
    report = reviewed(BASE | running, source("OCIRepository", version))

    assert [each.message.endswith(said) for each in loud(report)] == [True] * bool(said)


def test_a_flux_that_is_only_known_to_be_old_may_serve_still_older_versions():
    running = source("OCIRepository", "v1beta2", "old")

    report = reviewed(BASE | running, source("GitRepository", "v1beta1"))

    assert [(each.rule, each.blocks) for each in loud(report)] == [("api-not-served", False)]


@pytest.mark.parametrize(
    ("running", "spec", "since"),
    [
        (instance("2.6.x"), {"ignoreMissingComponents": True}, "2.7"),
        (instance("2.7.x"), {"ignoreMissingComponents": True}, None),
        (instance("2.8.x"), {"ignore": [{"paths": ["/spec/replicas"]}]}, "2.9"),
        ({}, {"ignore": [{"paths": ["/spec/replicas"]}]}, None),
    ],
)
def test_a_field_needs_the_release_that_brought_it(running, spec, since):
    report = reviewed(BASE | running, fleet(**spec))

    assert [e.message.rpartition(" ")[2] for e in loud(report)] == [f"{since}."] * bool(since)


def test_an_upgrade_fails_on_what_it_stops_serving():
    base = BASE | source("OCIRepository", "v1beta2") | instance("2.7.x")

    assert only(reviewed(base, instance("2.x")), "api-not-served").location.file == "apps/b.yaml"


def test_a_kind_needs_its_controller():
    spec = {"image": "registry.example.com/web", "interval": "1h"}
    scan = {
        "apps/b.yaml": manifest("image.toolkit.fluxcd.io/v1", "ImageRepository", "b", spec=spec)
    }
    with_it = instance(components=["source-controller", KUSTOMIZE, "image-reflector-controller"])

    assert "image-reflector" in only(reviewed(BASE | instance(), scan), "api-not-served").message
    assert loud(reviewed(BASE | with_it, scan)) == []
    only(reviewed(BASE | with_it | scan, instance()), "api-not-served")


@pytest.mark.parametrize(
    ("version", "gate", "hint"),
    [
        ("2.7.x", "UseHelm3Defaults", "It came with Flux 2.8: upgrade first."),
        ("2.8.x", "UseHelm3Default", "Did you mean `UseHelm3Defaults`?"),
        ("2.8.x", "StrictPostBuildSubstitutions", "Remove it, or narrow the patch."),
        ("2.8.x", "UseHelm3Defaults", None),
    ],
)
def test_a_gate_must_be_one_that_this_controller_has(version, gate, hint):
    patches = [adding(f"--feature-gates=OOMWatch=true,{gate}=true", name=HELM)]

    report = reviewed(BASE | instance(version), instance(version, kustomize={"patches": patches}))

    assert [(e.rule, e.hint) for e in loud(report)] == [("unknown-feature-gate", hint)] * bool(hint)


@pytest.mark.parametrize(
    "running",
    [
        instance(sharding={"shards": ["one"]}),
        controller(KUSTOMIZE, f"--watch-label-selector=!{SHARD}")
        | controller(f"{KUSTOMIZE}-one", f"--watch-label-selector={SHARD} in (one)"),
    ],
)
@pytest.mark.parametrize(("shard", "rules"), [("one", []), ("two", ["not-watched"])])
def test_an_object_needs_a_shard_that_watches_it(running, shard, rules):
    data = yaml.safe_load(flux_kustomization("apps", "./apps"))
    data["metadata"]["labels"] = {SHARD: shard}

    report = reviewed(BASE | running, {"clusters/prod/apps.yaml": dump(data)})

    assert [each.rule for each in loud(report)] == rules


def test_every_field_in_the_table_of_releases_is_in_the_shipped_schemas():
    groups = ("helm", "image", "kustomize", "notification", "source")
    kinds = {k: g for g in (f"{e}.toolkit.fluxcd.io" for e in groups) for k in catalog.flux_crds(g)}
    for minor, entry in flux_releases.RELEASES.items():
        for kind, fields in entry.fields.items():
            before, after = (flux_releases.crd_of(kinds[kind], kind, n) for n in (minor - 1, minor))
            for name in (each.rpartition(".")[2] for each in fields.split()):
                assert str(before).count(f"'{name}': {{") < str(after).count(f"'{name}': {{"), name


def test_a_flags_value_may_be_the_next_argument():
    args = "--feature-gates", "StrictPostBuildSubstitutions=true", "--no-remote-bases", "--other"

    flux = flux_of(controller(KUSTOMIZE, *args))

    assert flux.strict
    assert flux[KUSTOMIZE].has("no-remote-bases")


def test_the_charts_values_may_be_in_a_config_map():
    values = config_map("v", "flux-system", **{"values.yaml": "multitenancy: {enabled: true}"})
    files = chart("2.16.1", valuesFrom=[{"kind": "ConfigMap", "name": "v"}])

    assert flux_of(files | {"apps/v.yaml": values})[HELM].has("no-cross-namespace-refs")


@pytest.mark.parametrize(("version", "selector"), [("2.8.x", ""), ("2.9.x", f"!{SHARD}")])
def test_source_watcher_is_sharded_from_2_9(version, selector):
    flux = flux_of(instance(version, components=["source-watcher"], sharding={"shards": ["a"]}))

    assert flux["source-watcher"].value("watch-label-selector") == selector
