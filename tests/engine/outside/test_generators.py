import pytest

from tests.support.repos import bootstrap, config_map, flux_kustomization, manifest
from tests.support.reviews import changes, loud, only, reviewed

GENERATOR = "clusters/prod/generator.yaml"


def generator(*folders, metadata=None, **spec):
    artifacts = [
        {"name": each.split("/")[-1], "copy": [{"from": f"@repo/{each}/**", "to": "@artifact/"}]}
        for each in folders
    ]
    sources = [{"alias": "repo", "kind": "GitRepository", "name": "flux-system"}]
    spec = {"sources": sources, "artifacts": artifacts} | spec
    version = "source.extensions.fluxcd.io/v1beta1"
    text = manifest(version, "ArtifactGenerator", "split", metadata=metadata or {}, spec=spec)
    return {GENERATOR: text}


BASE = bootstrap("prod") | {
    "clusters/prod/web.yaml": flux_kustomization(
        "web", "./", sourceRef={"kind": "ExternalArtifact", "name": "web"}
    ),
    "apps/web/a.yaml": config_map("a"),
    "apps/docs/b.yaml": config_map("b"),
}
EDIT = {"apps/web/a.yaml": config_map("a", k="v")}
PATTERN = generator("apps/{app}", pathPattern="@repo/apps/{app}")


@pytest.mark.parametrize(
    ("order", "is_applied"), [(("apps/docs", "apps/web"), False), (("apps/web", "apps/docs"), True)]
)
def test_a_failure_is_an_error_and_holds_up_only_later_artifacts(order, is_applied):
    report = reviewed(BASE | generator(*order), EDIT | {"apps/docs/b.yaml": None})

    assert only(report, "source-fails").location.file == GENERATOR
    assert bool(report.changes) == is_applied


def test_an_old_failure_of_a_later_artifact_blocks_nothing():
    assert loud(reviewed(BASE | generator("apps/web", "gone"), EDIT)) == []


@pytest.mark.parametrize(
    ("change", "rule", "said"),
    [
        ({"apps/my_app/c.yaml": config_map("c")}, "source-fails", "no valid name"),
        ({"apps/Web/c.yaml": config_map("c")}, "source-fails", "two of its artifacts"),
        ({"apps/_base/c.yaml": config_map("c")}, "source-fails", "label"),
        ({"apps/web/a.yaml": None}, "source-missing", "no longer makes"),
    ],
)
def test_the_folders_that_a_pattern_matches(change, rule, said):
    assert said in only(reviewed(BASE | PATTERN, change), rule).message


def test_a_disabled_generator_makes_no_new_artifact():
    notes = {"annotations": {"source.extensions.fluxcd.io/reconcile": "disabled"}}
    report = reviewed(BASE | generator("apps/web", metadata=notes), EDIT)

    assert only(report, "suspended").location.file == GENERATOR
    assert changes(report) == {"prod changed ConfigMap/default/a"}
