import pytest

from tests.support.objects import deployment
from tests.support.repos import (
    config_map,
    flux_kustomization,
    git_repository,
    kustomization,
    manifest,
)
from tests.support.reviews import fleet, loud, only, reviewed

APPS, GENERATOR = "clusters/prod/apps.yaml", "clusters/prod/generator.yaml"
BASE = fleet() | {"apps/a.yaml": config_map("a")}


def generator(artifact="apps", source="flux-system"):
    spec = {
        "sources": [{"alias": "repo", "kind": "GitRepository", "name": source}],
        "artifacts": [{"name": artifact, "copy": [{"from": "@repo/apps/**", "to": "@artifact/"}]}],
    }
    version = "source.extensions.fluxcd.io/v1beta1"
    return {GENERATOR: manifest(version, "ArtifactGenerator", "split", spec=spec)}


def from_artifact(name):
    source = {"kind": "ExternalArtifact", "name": name}
    return {APPS: flux_kustomization("apps", "./", sourceRef=source)}


GENERATED = BASE | generator() | from_artifact("apps")


@pytest.mark.parametrize(
    ("change", "file", "hint"),
    [
        ({GENERATOR: None}, APPS, "keep the artifact"),
        (generator(artifact="workloads"), APPS, "keep the artifact"),
        (from_artifact("app"), APPS, "ExternalArtifact flux-system/apps"),
        (generator(source="flux-sytem"), GENERATOR, "GitRepository flux-system/flux-system"),
    ],
)
def test_a_generated_artifact_goes_missing(change, file, hint):
    finding = only(reviewed(GENERATED, change), "source-missing")

    assert finding.location.file == file
    assert hint in finding.hint


@pytest.mark.parametrize(
    "change", [generator("workloads") | from_artifact("workloads"), from_artifact("by-an-operator")]
)
def test_an_artifact_that_is_renamed_everywhere_or_made_elsewhere_is_no_fault(change):
    assert loud(reviewed(GENERATED, change)) == []


def test_a_typo_is_a_warning_where_an_unchecked_source_could_define_the_name():
    hidden = {"clusters/prod/other.yaml": flux_kustomization("other", "./", source="elsewhere")}
    change = {APPS: flux_kustomization("apps", "./apps", source="flux-sytem")}

    assert "flux-system" in only(reviewed(BASE | hidden, change), "broken-reference").hint


def controller(*arguments):
    container = {"image": "ghcr.io/fluxcd/kustomize-controller:v1.8.0", "args": list(arguments)}
    folder = "clusters/prod/flux-system"
    return {
        f"{folder}/gotk-components.yaml": deployment(
            "kustomize-controller", container, namespace="flux-system"
        ),
        f"{folder}/kustomization.yaml": kustomization("gotk-components.yaml", "gotk-sync.yaml"),
    }


LOCKED = controller("--no-cross-namespace-refs=true")
ACROSS = {
    "clusters/prod/source.yaml": git_repository("shared").replace("flux-system", "sources"),
    APPS: flux_kustomization(
        "apps",
        "./apps",
        sourceRef={"kind": "GitRepository", "name": "shared", "namespace": "sources"},
    ),
}


@pytest.mark.parametrize(("base", "change"), [(LOCKED, ACROSS), (controller() | ACROSS, LOCKED)])
def test_a_source_in_another_namespace_is_an_error_where_flux_blocks_it(base, change):
    finding = only(reviewed(BASE | base, change), "cross-namespace-ref")

    assert (finding.location.file, finding.excerpt.strip()) == (APPS, "namespace: sources")


@pytest.mark.parametrize(
    ("base", "change"),
    [
        (controller("--no-cross-namespace-refs=false"), ACROSS),
        (LOCKED | ACROSS, {APPS: ACROSS[APPS].replace("10m", "5m")}),
    ],
)
def test_it_is_no_new_error_where_it_is_allowed_or_was_blocked_before(base, change):
    assert loud(reviewed(BASE | base, change)) == []
