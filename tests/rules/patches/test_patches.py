import pytest

from tests.support.objects import deployment, scaled
from tests.support.repos import config_map, flux_kustomization, kustomization
from tests.support.reviews import fleet, line_of, loud, only, reviewed

TOP = "apps/prod/kustomization.yaml"
WEB_PATCH = {"path": "../web/prod.yaml"}
SCALE = "- {op: replace, path: /spec/replicas, value: 5}"


def overlay(*patches, **fields):
    resources = ("../web/web.yaml", "../mailer/mailer.yaml")
    return {TOP: kustomization(*resources, patches=[WEB_PATCH, *patches], **fields)}


def targeting(**target):
    return {"target": target, "patch": SCALE}


BASE = (
    fleet(path="./apps/prod")
    | overlay()
    | {
        "apps/web/web.yaml": deployment("web"),
        "apps/web/prod.yaml": scaled("web", 3),
        "apps/mailer/mailer.yaml": deployment("mailer"),
    }
)


def test_a_misspelt_target():
    change = overlay(targeting(kind="Deployment", name="maler"))

    found = only(reviewed(BASE, change), "patch-matches-nothing")

    assert found.location[:2] == (TOP, line_of(change[TOP], "maler"))
    assert found.fix.text == "    name: mailer"


def test_a_target_in_a_kustomizations_spec_that_uses_the_later_namespace():
    patches = [targeting(name="mailer", namespace="shop")]
    apps = flux_kustomization("apps", "./apps/prod", targetNamespace="shop", patches=patches)
    base = BASE | fleet(path="./apps/prod", targetNamespace="shop")

    found = only(reviewed(base, {"clusters/prod/apps.yaml": apps}), "patch-matches-nothing")

    assert found.location.file == "clusters/prod/apps.yaml"
    assert "Patches run before `namespace`" in found.hint


def test_a_rename_takes_the_target_away():
    base = BASE | overlay(targeting(name="mailer"))

    only(reviewed(base, {"apps/mailer/mailer.yaml": deployment("mail")}), "patch-matches-nothing")


def test_a_patch_that_repeats_what_is_there():
    change = overlay({"path": "../mailer/prod.yaml"})
    change["apps/mailer/prod.yaml"] = scaled("mailer", 1)

    found = only(reviewed(BASE, change), "patch-changes-nothing")

    assert found.location[:2] == (TOP, line_of(change[TOP], "mailer/prod.yaml"))


def test_a_copied_patch_that_keeps_the_other_apps_name():
    change = overlay({"path": "../mailer/prod.yaml"}) | {"apps/mailer/prod.yaml": scaled("web", 2)}

    found = only(reviewed(BASE, change), "patch-overwrites-another")

    assert found.location[:2] == ("apps/mailer/prod.yaml", 4)
    assert "`apps/web/prod.yaml` over `spec.replicas`" in found.message
    assert found.fix.text == "  name: mailer"


@pytest.mark.parametrize(
    "change",
    [
        overlay({"path": "../mailer/prod.yaml"}) | {"apps/mailer/prod.yaml": scaled("mailer", 2)},
        overlay({"path": "peak.yaml"}) | {"apps/prod/peak.yaml": scaled("web", 9)},
        overlay(targeting(kind="Deployment")),
        {"apps/web/prod.yaml": scaled("web", 1)},
    ],
)
def test_near_misses(change):
    assert loud(reviewed(BASE, change)) == []


def test_an_old_dead_patch_is_not_the_changes():
    dead = targeting(name="gone")
    change = overlay(targeting(name="mailer"), dead)

    assert loud(reviewed(BASE | overlay(dead), change)) == []


def test_a_shared_patch_need_match_in_one_build_only():
    header = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    base = BASE | overlay(components=["../shared"])
    base |= {
        "apps/shared/kustomization.yaml": kustomization(**header, commonAnnotations={"a": "b"}),
        "clusters/prod/other.yaml": flux_kustomization("other", "./other"),
        "other/kustomization.yaml": kustomization("c.yaml", components=["../apps/shared"]),
        "other/c.yaml": config_map("c"),
    }
    shared = kustomization(**header, patches=[targeting(name="mailer")])

    assert loud(reviewed(base, {"apps/shared/kustomization.yaml": shared})) == []


def test_controllers_that_bootstrap_has_yet_to_write_may_match():
    folder = "clusters/prod/flux-system"
    listed = ("gotk-components.yaml", "gotk-sync.yaml")
    base = BASE | {
        f"{folder}/gotk-components.yaml": "# Filled by flux bootstrap.\n",
        f"{folder}/kustomization.yaml": kustomization(*listed),
    }
    patches = [targeting(kind="Deployment", name="helm-controller")]
    change = {f"{folder}/kustomization.yaml": kustomization(*listed, patches=patches)}

    assert loud(reviewed(base, change)) == []
