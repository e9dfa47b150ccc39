import pytest

from ci_bot.engine.discovery.clusters import NoCluster
from tests.support.repos import (
    bootstrap,
    config_map,
    dump,
    flux_kustomization,
    git_repository,
    kustomization,
    manifest,
)
from tests.support.reviews import changes, fleet, loud, objects, only, rendered, reviewed

APP = {"apps/a.yaml": config_map("a", key="old")}
EDIT = {"apps/a.yaml": config_map("a", key="new")}
APPS = flux_kustomization("apps", "./apps")


def instance(path, **spec):
    return {
        "sync": {"url": "https://git.example.com/f", "ref": "refs/heads/main", "path": path},
        **spec,
    }


def self_rendering(folder):
    parts = [
        git_repository("config"),
        flux_kustomization("root", folder, "config"),
        flux_kustomization("apps", "apps", "config"),
    ]
    return {f"{folder}/all.yaml": "---\n".join(parts)}


def overlay(name):
    patch = [{"op": "replace", "path": "/spec/path", "value": f"./clusters/{name}"}]
    patches = [{"target": {"kind": "Kustomization", "name": "flux-system"}, "patch": dump(patch)}]
    return {
        f"clusters/{name}/kustomization.yaml": kustomization(
            "../base/flux-system", "../base/apps.yaml", patches=patches
        )
    }


def with_variable_path(name):
    patch = flux_kustomization(
        "root", "./envs/${ENV}", "config", postBuild={"substitute": {"ENV": name}}
    )
    return {f"envs/{name}/kustomization.yaml": kustomization("../base", patches=[{"patch": patch}])}


LAYOUTS = {
    "nested names": (fleet("prod/00", "prod/01"), ["prod/00", "prod/01"]),
    "an empty gotk-sync.yaml": (
        fleet() | {"clusters/prod/flux-system/gotk-sync.yaml": "# later\n"},
        ["prod"],
    ),
    "a root under any source name": (self_rendering("kubernetes/flux"), ["kubernetes/flux"]),
    "two folders named clusters": (
        self_rendering("a/clusters/prod") | self_rendering("b/clusters/prod"),
        ["a/clusters/prod", "b/clusters/prod"],
    ),
    "overlays of one bootstrap": (
        fleet("base") | overlay("dev") | overlay("prod"),
        ["dev", "prod"],
    ),
    "a path made of variables": (
        {
            "envs/base/kustomization.yaml": kustomization("all.yaml"),
            "envs/base/all.yaml": self_rendering("./envs/${ENV}")["./envs/${ENV}/all.yaml"],
        }
        | with_variable_path("dev")
        | with_variable_path("prod"),
        ["envs/dev", "envs/prod"],
    ),
    "a FluxInstance as Helm values": (
        {
            "clusters/edge/apps.yaml": APPS,
            "bootstrap/release.yaml": manifest(
                "helm.toolkit.fluxcd.io/v2",
                "HelmRelease",
                "flux",
                spec={"values": {"instance": instance("clusters/edge")}},
            ),
        },
        ["edge"],
    ),
    "a root that only .ci-bot.yaml names": (
        {"envs/x/apps.yaml": APPS, ".ci-bot.yaml": "clusters:\n  live: {path: envs/x}\n"},
        ["live"],
    ),
    "renamed and ignored": (
        fleet("a", "b")
        | {".ci-bot.yaml": "clusters:\n  live: {path: clusters/a}\n  b: {ignore: true}\n"},
        ["live"],
    ),
    "an app that lists its own Kustomization is no cluster": (
        fleet()
        | {
            "apps/self.yaml": APPS + "---\n" + git_repository(),
            "unused/ks.yaml": flux_kustomization("u", "unused"),
        },
        ["prod"],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_clusters_are_found(layout):
    files, names = LAYOUTS[layout]

    report = reviewed(files | APP, EDIT)

    assert list(report.clusters) == names
    assert changes(report) == {f"{name} changed ConfigMap/default/a" for name in names}


def test_no_cluster_is_an_error():
    with pytest.raises(NoCluster):
        reviewed(APP, EDIT)


def test_the_change_that_first_names_the_clusters_is_checked_with_them():
    report = reviewed(
        {"envs/x/apps.yaml": APPS} | APP,
        EDIT | {".ci-bot.yaml": "clusters: {live: {path: envs/x}}"},
    )

    assert changes(report) == {"live changed ConfigMap/default/a"}


@pytest.mark.parametrize(
    ("ref", "follows"),
    [
        ({"branch": "release"}, "branch release"),
        ({"tag": "v1"}, "tag v1"),
        ({"semver": "1.x"}, "version range 1.x"),
    ],
)
def test_a_cluster_on_another_ref_is_not_changed(ref, follows):
    report = reviewed(fleet("dev", "prod") | bootstrap("prod", ref=ref) | APP, EDIT)

    assert changes(report) == {"dev changed ConfigMap/default/a"}
    assert [(each.name, each.follows) for each in report.unaffected] == [("prod", follows)]


def test_a_second_source_with_the_same_url_is_this_repository():
    second = git_repository("again", url="ssh://git@git.example.com/team/fleet")
    files = bootstrap("prod", ref={"tag": "v1"}) | {
        "clusters/prod/apps.yaml": second + "---\n" + flux_kustomization("apps", "apps", "again"),
        "clusters/prod/pinned.yaml": config_map("pinned"),
    }

    report = reviewed(
        files | APP, EDIT | {"clusters/prod/pinned.yaml": config_map("pinned", key="new")}
    )

    assert changes(report) == {"prod changed ConfigMap/default/a"}


def test_breaking_a_self_rendering_root_does_not_hide_its_cluster():
    files = self_rendering("kubernetes/flux")
    report = reviewed(files | APP, {"kubernetes/flux/all.yaml": "a: [\n"})

    assert only(report, "invalid-yaml").clusters == ("kubernetes/flux",)
    assert changes(report) == set()


def test_removing_a_clusters_folder_deletes_nothing():
    files = fleet("dev", "prod")
    report = reviewed(files | APP, {path: None for path in files if "/dev/" in path})

    assert only(report, "cluster-abandoned").clusters == ("dev",)
    assert changes(report) == set()


def test_a_new_cluster_brings_all_its_objects():
    report = reviewed(fleet("dev") | APP, fleet("prod"))

    assert loud(report) == []
    assert "prod added ConfigMap/default/a" in changes(report)


def test_a_fluxinstance_patches_its_root_and_gives_the_version():
    patch = dump([{"op": "add", "path": "/spec/postBuild", "value": {"substitute": {"A": "b"}}}])
    spec = instance(
        "clusters/edge",
        kustomize={"patches": [{"target": {"kind": "Kustomization"}, "patch": patch}]},
    )

    def files(version, value):
        flux = manifest(
            "fluxcd.controlplane.io/v1",
            "FluxInstance",
            "flux",
            spec=spec | {"distribution": {"version": version}},
        )
        return {"clusters/edge/flux.yaml": flux, "clusters/edge/a.yaml": config_map("a", key=value)}

    assert objects(files("2.8.x", "${A}-${B}"), "edge")["ConfigMap/default/a"]["data"] == {
        "key": "b-"
    }
    assert (
        rendered(files("2.9.x", "${A}-${B}"))["edge"]["flux-system/flux-system"].status == "failed"
    )


@pytest.mark.parametrize("waits", [True, False])
def test_a_resource_set_may_wait_for_a_controller_that_the_cluster_lacks(waits):
    operator = "fluxcd.controlplane.io/v1"
    flux = instance("clusters/edge", components=["source-controller", "kustomize-controller"])
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "name": "helmreleases.helm.toolkit.fluxcd.io",
    }
    release = {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": "web", "namespace": "default"},
    }
    spec = {"resources": [release], "dependsOn": [crd] if waits else []}

    report = reviewed(
        {"clusters/edge/flux.yaml": manifest(operator, "FluxInstance", "flux", spec=flux)},
        {"clusters/edge/set.yaml": manifest(operator, "ResourceSet", "web", spec=spec)},
    )

    assert ("api-not-served" in [each.rule for each in loud(report)]) is not waits
