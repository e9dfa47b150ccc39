import json

import pytest
import yaml

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.tree import Tree
from ci_bot.engine.discovery.clusters import clusters_of, members, settings_of
from tests.support.repos import (
    bootstrap,
    config_map,
    dump,
    flux_kustomization,
    git_repository,
    kustomization,
    manifest,
)
from tests.support.reviews import QUICK, changes, fleet, loud, only, reviewed

APP = {"apps/a.yaml": config_map("a", key="old")}
EDIT = {"apps/a.yaml": config_map("a", key="new")}
APPS = flux_kustomization("apps", "./apps")
TERRAFORM = {"clusters/prod/apps.yaml": APPS} | APP
OCI = {"kind": "OCIRepository", "name": "flux-system"}
SYNC = {"kind": "OCIRepository", "url": "oci://registry.invalid/fleet", "path": "clusters/edge"}


def under(folder, files):
    return {f"{folder}/{path}": text for path, text in files.items()}


def packaged(files):
    apps = {"clusters/edge/apps.yaml": flux_kustomization("apps", "./apps", sourceRef=OCI)}
    return under("deploy", apps | APP | files)


def syncing(path):
    sync = {"kind": "GitRepository", "url": "https://git.example.com/team/fleet", "path": path}
    return manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", spec={"sync": sync})


def found(files, *paths):
    tree = Tree.of(APP | files)
    with QUICK.context() as context:
        return members(tree, settings_of(tree), context, paths)


AT_THE_TOP = {
    "clusters/old/ui.yaml": git_repository("ui", url="https://git.example.com/other/ui")
    + "---\n"
    + flux_kustomization("ui", "./", "ui")
}
TEMPLATE = under("seed", fleet("one") | APP)
# Each cluster's name, and whether its root is inferred.
LAYOUTS = {
    "a source of any name": (
        {"clusters/prod/apps.yaml": flux_kustomization("apps", "./apps", "config")},
        {"prod": True},
    ),
    "regions of one environment": (
        {"clusters/prod/eu/apps.yaml": APPS, "clusters/prod/us/apps.yaml": APPS},
        {"prod/eu": True, "prod/us": True},
    ),
    "subfolders of one cluster": (
        {
            "clusters/prod/a/ks.yaml": APPS,
            "clusters/prod/b/ks.yaml": flux_kustomization("b", "apps"),
        },
        {"prod": True},
    ),
    "overlays of shared Kustomizations": (
        {
            "clusters/all/apps.yaml": APPS,
            "clusters/dev/kustomization.yaml": kustomization("../all/apps.yaml"),
        },
        {"dev": True},
    ),
    "beside a bootstrapped cluster": (fleet("dev") | TERRAFORM, {"dev": False, "prod": True}),
    "left over beside a bootstrapped cluster": (
        fleet("dev") | {"clusters/old/apps.yaml": flux_kustomization("apps", "apps", "gone")},
        {"dev": False},
    ),
    "a folder that another applies": (
        TERRAFORM
        | {
            "clusters/prod/more.yaml": flux_kustomization("more", "./clusters/more"),
            "clusters/more/apps.yaml": flux_kustomization("again", "./apps"),
        },
        {"prod": True},
    ),
    "outside clusters/": ({"envs/prod/apps.yaml": APPS}, {"envs/prod": True}),
    "an app's own Kustomization": (
        {"apps/ks.yaml": flux_kustomization("web", "apps/web"), "apps/web/a.yaml": config_map("w")},
        {},
    ),
    "a name that only ends like a shared folder's": (
        {f"clusters/{name}/apps.yaml": APPS for name in ("database", "eu-base")},
        {"database": True},
    ),
    "an instance in the docs": (
        fleet("dev") | {"docs/a.yaml": syncing("apps"), "chart/templates/b.yaml": syncing("")},
        {"dev": False},
    ),
    "an instance in a folder named test": (
        {"envs/test/flux.yaml": syncing("envs/test")},
        {"envs/test": False},
    ),
    "an instance written as JSON": (
        {"envs/a/flux.yaml": json.dumps(yaml.safe_load(syncing("envs/a")))},
        {"envs/a": False},
    ),
    "an example": ({"examples/clusters/prod/apps.yaml": APPS}, {}),
    "paths of another repository": ({"clusters/prod/x.yaml": flux_kustomization("x", "x")}, {}),
    "the top of another source": (fleet("dev") | AT_THE_TOP, {"dev": False}),
    "a template beside a cluster": (fleet("dev") | TEMPLATE, {"dev": False}),
    "a wrong path beside a real cluster is no template": (
        under("k8s", bootstrap("new")) | {"k8s/clusters/dev/flux-system/gotk-sync.yaml": ""},
        {"dev": False, "new": False},
    ),
    "named in the settings": (
        TERRAFORM
        | {
            "clusters/old/apps.yaml": APPS,
            ".ci-bot.yaml": "clusters: {live: {path: clusters/prod}}",
        },
        {"live": False},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_roots_are_inferred_and_none_is_invented(layout):
    files, expected = LAYOUTS[layout]

    assert {name: bool(each.root.inferred) for name, each in found(files).items()} == expected


@pytest.mark.parametrize(
    "root",
    [
        {},
        {"clusters/edge/root.yaml": flux_kustomization("root", "clusters/edge", sourceRef=OCI)},
        {
            "clusters/edge/values.yaml": config_map(
                "values", "flux-system", values=dump({"instance": {"sync": SYNC}})
            )
        },
    ],
    ids=["made outside git", "renders itself", "values in a ConfigMap"],
)
def test_an_artifact_of_one_folder(root):
    report = reviewed(packaged(root), under("deploy", EDIT))

    assert changes(report) == {"edge changed ConfigMap/default/a"}
    assert [each.rule for each in report.findings] == ["apiserver-not-checked", "root-inferred"]


@pytest.mark.parametrize("inline", [{}, {"sync": SYNC | {"path": "clusters/prod"}}])
def test_values_in_a_configmap_give_the_version_of_flux(inline):
    values = dump({"instance": {"distribution": {"version": "2.5.x"}}})
    spec = {
        "chart": {"spec": {"chart": "flux-instance"}},
        "valuesFrom": [{"kind": "ConfigMap", "name": "values"}],
        "values": {"instance": inline},
    }
    files = {
        "clusters/prod/flux.yaml": manifest(
            "helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux", spec=spec
        ),
        "clusters/prod/values.yaml": config_map("values", "flux-system", **{"values.yaml": values}),
    }

    with QUICK.context() as context:
        (view,) = clusters_of(Tree.of(TERRAFORM | files), context)

    assert view.cluster.flux.minor == 5


def test_one_notice_names_all_inferred_roots_and_only_when_they_are_reached():
    files = TERRAFORM | {"clusters/dev/apps.yaml": APPS}

    (notice,) = (each for each in reviewed(files, EDIT).findings if each.rule == "root-inferred")

    assert notice.clusters == ("dev", "prod")
    assert reviewed(files, {"Makefile": "all:\n"}).findings == ()


def test_a_path_that_the_change_breaks_is_an_error():
    report = reviewed(TERRAFORM, {"clusters/prod/apps.yaml": flux_kustomization("apps", "./aps")})

    assert only(report, "path-not-found").blocks


@pytest.mark.parametrize(
    "text",
    [
        flux_kustomization("x", "./elsewhere"),
        flux_kustomization("x", "./envs/${ENV}"),
        flux_kustomization("x", "./apps", "flux-system2"),
        flux_kustomization("x", "./apps", dependsOn=[{"name": "made-by-terraform"}], suspend=True),
        config_map("b", namespace=None),
    ],
    ids=["missing path", "variable", "second source", "dependency", "no namespace"],
)
def test_what_rests_on_a_guess_is_no_error(text):
    report = reviewed(TERRAFORM | {"clusters/prod/x.yaml": text}, {}, everything=True)

    assert report.clusters == ("prod",)
    assert [each.message for each in report.findings if each.severity == "error"] == []


def test_a_new_source_named_like_the_guessed_one_is_only_a_warning():
    added = {"clusters/prod/x.yaml": flux_kustomization("x", "./x", "flux-sytsem")}

    assert not only(reviewed(TERRAFORM, added), "broken-reference").blocks


def test_a_folder_that_is_no_longer_applied_does_not_become_a_cluster():
    more = {
        "clusters/prod/apps.yaml": flux_kustomization("more", "./clusters/more"),
        "clusters/more/apps.yaml": APPS,
    }

    report = reviewed(fleet() | APP | more, {"clusters/prod/apps.yaml": None})

    assert report.clusters == ("prod",)


def test_a_root_that_moves_without_its_path_is_no_template():
    files = fleet()

    report = reviewed(files | APP, dict.fromkeys(files) | under("k8s", files))

    assert "path-not-found" in [each.rule for each in loud(report)]


def test_a_template_is_not_checked_unless_it_is_asked_for():
    report = reviewed(TEMPLATE, under("seed", EDIT))
    asked = reviewed(TEMPLATE, under("seed", EDIT), paths=("seed",))

    assert (report.clusters, [f.rule for f in report.findings]) == ((), ["template-not-checked"])
    assert changes(asked) == {"one changed ConfigMap/default/a"}


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["clusters/dev"], ["dev"]),
        (["clusters"], ["dev", "prod"]),
        (["clusters/dev/flux-system"], ["dev"]),
        (["envs/x", "clusters/prod"], ["envs/x", "prod"]),
        (["apps"], ["apps"]),
    ],
)
def test_a_path_stands_for_the_roots_in_it_or_is_one(paths, names):
    assert list(found(fleet("dev", "prod") | {"envs/x/apps.yaml": APPS}, *paths)) == names


def test_a_path_that_is_no_folder_is_refused():
    with pytest.raises(CiBotError, match="--path cluster: the repository has no such folder"):
        reviewed(TERRAFORM, EDIT, paths=("cluster",))
