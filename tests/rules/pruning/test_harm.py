import pytest

from tests.support.charts import own_chart
from tests.support.objects import claim, deployment, namespace
from tests.support.repos import (
    config_map,
    flux_kustomization,
    git_repository,
    kustomization,
    manifest,
    secret,
)
from tests.support.reviews import changes, fleet, loud, only, reviewed

PROTECTED = {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "Disabled"}}
APPS, INFRA = "clusters/prod/apps.yaml", "clusters/prod/infra.yaml"
BASE = fleet() | {
    INFRA: flux_kustomization("infra", "./infra"),
    "apps/a.yaml": config_map("a"),
    "apps/data.yaml": claim("data"),
    "infra/b.yaml": config_map("b"),
}
MOVE = {"apps/data.yaml": None, "infra/data.yaml": claim("data")}


def apps(**spec):
    return {APPS: flux_kustomization("apps", "./apps", **spec)}


def rules(report):
    return [each.rule for each in report.findings if each.rule != "apiserver-not-checked"]


def test_a_deleted_claim_is_placed_on_the_base():
    finding = only(reviewed(BASE, {"apps/data.yaml": None}), "prunes-data")

    assert finding.location == ("apps/data.yaml", 1, "base")


def test_deleting_what_is_easily_made_again_is_quiet():
    assert loud(reviewed(BASE, {"apps/a.yaml": None})) == []


def test_without_pruning_an_object_stays():
    report = reviewed(BASE | apps(prune=False), {"apps/data.yaml": None})

    assert (rules(report), changes(report)) == (
        ["orphaned"],
        {"prod orphaned PersistentVolumeClaim/default/data"},
    )


def test_switching_pruning_off_in_the_same_change_is_a_race():
    only(reviewed(BASE, apps(prune=False) | {"apps/data.yaml": None}), "prune-race")


def test_a_namespace_takes_along_what_is_protected():
    files = BASE | {
        "apps/ns.yaml": namespace("shop"),
        "apps/data.yaml": claim("data", "shop", **PROTECTED),
    }

    report = reviewed(files, {"apps/ns.yaml": None, "apps/data.yaml": None})

    assert "prod removed PersistentVolumeClaim/shop/data" in changes(report)


@pytest.mark.parametrize(
    ("spec", "action"),
    [
        ({}, "removed"),
        ({"prune": False}, "orphaned"),
        ({"prune": False, "deletionPolicy": "Delete"}, "removed"),
        ({"deletionPolicy": "Orphan"}, "orphaned"),
        ({"suspend": True}, "orphaned"),
    ],
)
def test_a_removed_kustomizations_own_spec_decides(spec, action):
    report = reviewed(BASE | apps(**spec), {APPS: None})

    assert f"prod {action} ConfigMap/default/a" in changes(report)
    is_told = any("Deletes Kustomization `flux-system/apps`" in e.message for e in report.findings)
    assert is_told == (action == "removed")


def test_a_renamed_kustomization_may_delete_all_it_held():
    finding = only(reviewed(BASE, {APPS: flux_kustomization("shop", "./apps")}), "unprotected-move")

    assert "PersistentVolumeClaim default/data" in finding.message
    assert finding.location.file == APPS


@pytest.mark.parametrize(
    "safeguard",
    [
        apps(prune=False),
        apps(dependsOn=[{"name": "infra"}]),
        {"apps/data.yaml": claim("data", **PROTECTED)},
    ],
)
def test_a_move_is_safe_with_a_safeguard_on_the_base(safeguard):
    report = reviewed(BASE | safeguard, MOVE)

    assert (loud(report), changes(report)) == (
        [],
        {"prod changed PersistentVolumeClaim/default/data"},
    )


def test_protection_that_comes_with_the_move_is_too_late():
    only(reviewed(BASE, MOVE | {"infra/data.yaml": claim("data", **PROTECTED)}), "unprotected-move")


def test_a_move_into_a_failing_kustomization_is_not_shown_as_a_deletion():
    assert changes(reviewed(BASE, MOVE | {"infra/bad.yaml": "a: [\n"})) == set()


def test_a_second_owner_is_a_warning_only_when_it_arrives():
    twice = {"infra/a.yaml": config_map("a")}

    only(reviewed(BASE, twice), "two-owners")
    assert loud(reviewed(BASE | twice, {"infra/a.yaml": config_map("a", key="new")})) == []


@pytest.mark.parametrize(("spec", "is_held"), [({}, False), ({"targetNamespace": "default"}, True)])
def test_two_versions_of_one_kustomization_hold(spec, is_held):
    copy = {"infra/apps.yaml": flux_kustomization("apps", "./apps", **spec)}

    assert only(reviewed(BASE, copy), "two-owners").holds is is_held


@pytest.mark.parametrize(
    "shared",
    [
        {"apps/child.yaml": flux_kustomization("child", "./child"), "child/a.yaml": claim("a")},
        own_chart() | {"charts/web/templates/data.yaml": claim("a", "shop")},
    ],
    ids=["Kustomization", "HelmRelease"],
)
def test_one_of_two_owners_lets_go_of_what_applies_data(shared):
    base = fleet() | shared | {INFRA: flux_kustomization("infra", "./apps")}

    report = reviewed(base, {INFRA: None})

    assert any(each.holds and "data of `PersistentVolume" in each.message for each in loud(report))


def test_one_of_two_owners_lets_go_of_kustomizations_that_apply_each_other():
    pair = {f"infra/{name}.yaml": flux_kustomization(name, "./infra") for name in ("one", "two")}

    assert reviewed(BASE | pair | {"infra/c.yaml": claim("c")}, {INFRA: None}).held


def test_a_change_under_a_suspended_kustomization_waits():
    only(
        reviewed(BASE | apps(suspend=True), {"apps/a.yaml": config_map("a", key="new")}),
        "suspended",
    )
    assert loud(reviewed(BASE, apps(suspend=True))) == []


def test_removing_a_dependency_stops_its_untouched_dependant():
    report = reviewed(BASE | apps(dependsOn=[{"name": "infra"}]), {INFRA: None})

    assert (report.findings[0].rule, report.findings[0].location.file) == (
        "dependency-missing",
        APPS,
    )


def test_a_dependency_that_an_unchecked_source_could_hold_is_not_an_error():
    files = BASE | {"clusters/prod/tenant.yaml": flux_kustomization("tenant", "./", "elsewhere")}

    assert rules(reviewed(files, apps(dependsOn=[{"name": "database"}]))) == [
        "dependency-not-checked"
    ]


def test_a_circle_that_main_has_is_not_new():
    circle = apps(dependsOn=[{"name": "apps"}])

    only(reviewed(BASE, circle), "dependency-cycle")
    assert loud(reviewed(BASE | circle, {}, everything=True)) == []


def test_a_source_that_is_deleted_or_misspelt_is_an_error_and_an_unknown_one_holds():
    files = BASE | apps(source="second") | {"infra/source.yaml": git_repository("second")}

    assert "deletes" in only(reviewed(files, {"infra/source.yaml": None}), "source-missing").message
    assert "second" in only(reviewed(files, apps(source="secnod")), "source-missing").hint
    assert reviewed(files, apps(source="made-by-terraform")).held


def test_a_plaintext_secret_is_a_warning_only_when_it_is_committed():
    plain = {"shared/s.yaml": secret("s", password="plain-text")}
    listed = {"apps/more/kustomization.yaml": kustomization("../../shared/s.yaml")}

    only(reviewed(BASE, plain | listed), "plaintext-secret")
    assert loud(reviewed(BASE | plain, listed)) == []
    assert (
        loud(reviewed(BASE, {"apps/s.yaml": secret("s", **{"ca.crt": "public", "empty": ""})}))
        == []
    )


def test_an_encrypted_generator_file_without_decryption_goes_out_as_it_is():
    change = {
        "apps/s/kustomization.yaml": kustomization(
            secretGenerator=[{"name": "s", "namespace": "a", "envs": ["s.env"]}]
        ),
        "apps/s/s.env": "KEY=ENC[AES256_GCM,data:eA==]\nsops_mac=ENC[AES256_GCM,data:eQ==]\n",
    }

    only(reviewed(BASE, change), "ciphertext-applied")
    assert loud(reviewed(BASE | apps(decryption={"provider": "sops"}), change)) == []


def test_a_container_is_a_warning_when_it_becomes_privileged():
    privileged = {"apps/web.yaml": deployment("web", {"securityContext": {"privileged": True}})}
    bumped = {"apps/web.yaml": privileged["apps/web.yaml"].replace("1.0.0", "2.0.0")}

    assert "privileged: true" in only(reviewed(BASE, privileged), "privileged-container").excerpt
    assert loud(reviewed(BASE | privileged, bumped)) == []


def test_only_a_new_cluster_admin_is_named():
    def binding(*names):
        group = "rbac.authorization.k8s.io"
        role = {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"}
        subjects = [{"kind": "Group", "name": name, "apiGroup": group} for name in names]
        return {
            "apps/rbac.yaml": manifest(
                f"{group}/v1", "ClusterRoleBinding", "admins", "", roleRef=role, subjects=subjects
            )
        }

    finding = only(reviewed(BASE | binding("ops"), binding("ops", "dev")), "cluster-admin-binding")

    assert "`Group dev`" in finding.message
    assert "ops" not in finding.message


def test_a_root_that_stops_rendering_itself_deletes_the_cluster():
    change = {"clusters/prod/kustomization.yaml": kustomization("apps.yaml", "infra.yaml")}

    assert "all that it applies" in only(reviewed(BASE, change), "prunes-root").message


def test_a_namespace_on_a_cluster_wide_object_deletes_nothing():
    issuer = {"apps/a.yaml": manifest("cert-manager.io/v1", "ClusterIssuer", "a", "")}

    report = reviewed(BASE | issuer, apps(targetNamespace="default"))

    assert {each.action for each in report.changes} == {"changed"}


EDIT = {"apps/a.yaml": config_map("a", key="new")}
ASLEEP = {INFRA: flux_kustomization("infra", "./infra", suspend=True)}


def test_a_change_waits_for_a_suspended_dependency_of_its_dependency():
    middle = flux_kustomization("middle", "./middle", dependsOn=[{"name": "infra"}])
    files = BASE | ASLEEP | apps(dependsOn=[{"name": "middle"}])
    files |= {"clusters/prod/middle.yaml": middle, "middle/c.yaml": config_map("c")}

    finding = only(reviewed(files, EDIT), "suspended")

    assert finding.location.file == INFRA
    assert "`flux-system/apps`" in finding.message


def test_a_dependency_with_a_readiness_test_of_its_own_may_be_suspended():
    files = BASE | ASLEEP | apps(dependsOn=[{"name": "infra", "readyExpr": "true"}])

    assert loud(reviewed(files, EDIT)) == []


def test_a_new_chart_renders_what_git_has_too():
    files = BASE | {"infra/web.yaml": config_map("web", "shop")}

    finding = only(reviewed(files, own_chart()), "two-owners")

    assert "`HelmRelease shop/web`" in finding.message
    assert "`flux-system/infra`" in finding.message
    assert loud(reviewed(files | own_chart(), own_chart(values={"greeting": "hi"}))) == []


def test_a_deletion_is_still_known_by_the_id_that_threads_and_overrides_hold():
    base = BASE | {"apps/kustomization.yaml": kustomization("a.yaml", "data.yaml")}
    change = {"apps/kustomization.yaml": kustomization("a.yaml")}

    found = only(reviewed(base, change), "prunes-data")

    assert found.location.file == "apps/kustomization.yaml"
    assert "db8585abc42cfdce" in found.ids


def test_values_from_git_give_way_to_values_that_nothing_makes():
    def reading(name):
        return own_chart(valuesFrom=[{"kind": "ConfigMap", "name": name}])

    values = {"apps/values.yaml": config_map("settings", "shop", **{"values.yaml": "{}"})}

    assert only(reviewed(BASE | values | reading("settings"), reading("x")), "broken-reference")
