"""Nested Kustomizations, their variables, and what .ci-bot.yaml supplies."""

from ci_bot.engine.diff.comparing import compare_fleet
from ci_bot.flux.kustomize import reads
from tests.support.repos import (
    bootstrap,
    config_map,
    dump,
    flux_kustomization,
    kustomization,
    manifest,
    secret,
)
from tests.support.reviews import (
    QUICK,
    changes,
    comparison,
    fleet,
    loud,
    objects,
    only,
    rendered,
    reviewed,
)

USER = {"apps/a.yaml": config_map("a", key="x-${A}")}


def from_(name, kind="ConfigMap", **entry):
    return {"substituteFrom": [{"kind": kind, "name": name, **entry}]}


def value(files):
    return objects(files)["ConfigMap/default/a"]["data"]["key"]


def test_nesting_has_any_depth_and_a_circle_ends():
    files = fleet(path="level0")
    for level in range(12):
        files[f"level{level}/next.yaml"] = flux_kustomization(
            f"k{level}", f"level{(level + 1) % 12}"
        )

    assert len(rendered(files)["prod"]) == 14


def test_a_root_takes_variables_from_its_own_output():
    patch = dump([{"op": "add", "path": "/spec/postBuild", "value": from_("vars")}])
    files = bootstrap("prod") | {
        "clusters/prod/flux-system/kustomization.yaml": kustomization(
            "gotk-sync.yaml", patches=[{"target": {"kind": "Kustomization"}, "patch": patch}]
        ),
        "clusters/prod/vars.yaml": config_map("vars", "flux-system", A="one"),
        "clusters/prod/apps.yaml": flux_kustomization("apps", "apps/${A}"),
        "apps/one/a.yaml": config_map("a", key="found"),
    }

    assert value(files) == "found"


def test_a_parent_takes_variables_from_its_own_child():
    files = fleet(postBuild=from_("vars", optional=True)) | USER
    files |= {
        "apps/child.yaml": flux_kustomization("child", "vars"),
        "vars/v.yaml": config_map("vars", "flux-system", A="late"),
    }

    assert value(files) == "x-late"


def test_a_value_from_outside_git_is_unknown_until_it_is_supplied():
    files = fleet(postBuild=from_("outside", "Secret")) | USER

    report = reviewed(files | {"apps/a.yaml": config_map("a", key="x")}, USER)

    assert loud(report) == []
    assert "value-not-checked" in [each.rule for each in report.findings]
    assert "+  key: x-${A}" in report.changes[0].diff
    assert value(files | {".ci-bot.yaml": "variables: {A: 007}"}) == "x-007"


def test_a_supplied_value_does_not_hide_a_variable_that_nothing_could_set():
    files = fleet(postBuild={"substitute": {"B": "b"}}) | USER

    assert value(files | {".ci-bot.yaml": "variables: {A: a}"}) == "x-"


def test_a_path_that_is_unknown_is_not_checked():
    files = fleet(postBuild=from_("outside")) | {
        "apps/child.yaml": flux_kustomization("child", "envs/${A}")
    }

    assert rendered(files)["prod"]["flux-system/child"].status == "not-checked"


def test_a_secret_that_an_operator_takes_over_is_not_missing():
    files = fleet(postBuild=from_("vars", "Secret")) | USER
    files["clusters/prod/vars.yaml"] = secret("vars", "flux-system", A="a")
    external = manifest(
        "external-secrets.io/v1", "ExternalSecret", "other", spec={"target": {"name": "vars"}}
    )

    assert loud(reviewed(files, {"clusters/prod/vars.yaml": external})) == []
    only(reviewed(files, {"clusters/prod/vars.yaml": None}), "variable-source-missing")


def test_a_generated_source_needs_its_hash_switched_off():
    generator = [{"name": "vars", "namespace": "flux-system", "literals": ["A=a"]}]
    change = fleet(postBuild=from_("vars")) | {
        "clusters/prod/vars/kustomization.yaml": kustomization(configMapGenerator=generator)
    }

    assert (
        "disableNameSuffixHash"
        in only(reviewed(fleet() | USER, change), "variable-source-missing").hint
    )


def test_upgrading_to_flux_2_9_makes_old_undefined_variables_fail():
    def controller(version):
        container = {"name": "manager", "image": f"ghcr.io/fluxcd/kustomize-controller:{version}"}
        labels = {"app": "kustomize-controller"}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        return {
            "clusters/prod/flux.yaml": manifest(
                "apps/v1", "Deployment", "kustomize-controller", spec=spec
            )
        }

    files = fleet(postBuild={"substitute": {"B": "b"}}) | USER

    finding = only(
        reviewed(files | controller("v1.8.5"), controller("v1.9.0")), "undefined-variable-strict"
    )

    assert finding.location.file == "apps/a.yaml"


def test_a_source_can_be_a_folder_of_this_repository():
    files = fleet(path="./", sourceRef={"kind": "OCIRepository", "name": "built"})
    files |= {
        "deploy/a.yaml": config_map("a"),
        ".ci-bot.yaml": "sources: [{kind: OCIRepository, name: built, path: deploy}]",
    }

    assert (
        only(reviewed(files, {"deploy/a.yaml": "a: [\n"}), "invalid-yaml").location.file
        == "deploy/a.yaml"
    )


def test_every_kustomization_can_be_patched_as_a_webhook_would():
    patch = dump([{"op": "add", "path": "/spec/postBuild", "value": {"substitute": {"A": "hook"}}}])

    assert (
        value(fleet() | USER | {".ci-bot.yaml": dump({"patches": [{"patch": patch}]})}) == "x-hook"
    )


def test_only_what_the_change_reaches_is_built_and_equal_builds_once(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path))
    files = fleet("dev", "prod") | USER | {"other/b.yaml": config_map("b")}
    files |= {
        f"clusters/{name}/other.yaml": flux_kustomization("other", "other")
        for name in ("dev", "prod")
    }

    def built(change):
        with QUICK.context() as context:
            compare_fleet(comparison(files, change), context)
            return sorted(context.builder.ran)

    assert built({"apps/a.yaml": config_map("a")}) == [
        "apps",
        "apps",
        "clusters/dev",
        "clusters/prod",
    ]
    assert built({"apps/a.yaml": config_map("a", key="other")}) == ["apps"]
    assert built({"README.md": "docs"}) == []
    for entry in (path for path in tmp_path.rglob("*") if path.is_file()):
        entry.write_bytes(entry.read_bytes()[:-1])
    assert built({"README.md": "docs"}) == ["clusters/dev", "clusters/prod"]


def test_a_file_that_the_plan_overlooks_is_not_the_users_error(monkeypatch):
    monkeypatch.setattr(reads, "of_plugin", lambda *_: [])
    transformer = manifest("builtin", "PatchTransformer", "p", "", path="patch.yaml")
    files = fleet() | {
        "apps/kustomization.yaml": kustomization("a.yaml", transformers=["t.yaml"]),
        "apps/t.yaml": transformer,
        "apps/a.yaml": config_map("a"),
        "apps/patch.yaml": config_map("a", key="patched"),
    }

    assert value(files) == "patched"


def test_a_change_to_a_file_that_a_transformer_reads_is_seen():
    files = fleet() | {
        "apps/kustomization.yaml": kustomization("a.yaml", transformers=["../shared"]),
        "shared/kustomization.yaml": kustomization("t.yaml"),
        "shared/t.yaml": manifest("builtin", "PatchTransformer", "p", "", path="patch.yaml"),
        "apps/a.yaml": config_map("a"),
        "apps/patch.yaml": config_map("a", key="old"),
    }

    report = reviewed(files, {"apps/patch.yaml": config_map("a", key="new")})

    assert changes(report) == {"prod changed ConfigMap/default/a"}
