import pytest

from tests.support.objects import deployment, scaled
from tests.support.repos import bootstrap, config_map, flux_kustomization, kustomization
from tests.support.reviews import fleet, loud, only, reviewed

BASE = fleet() | {
    "apps/kustomization.yaml": kustomization("web"),
    "apps/web/kustomization.yaml": kustomization("web.yaml") + "# - old.yaml\n",
    "apps/web/web.yaml": deployment(),
    "apps/web/old.yaml": config_map("old", size="1"),
    "attic/thing.yaml": config_map("thing"),
}
EXTRA = config_map("extra")


def test_a_new_manifest_is_listed_by_the_fix():
    found = only(reviewed(BASE, {"apps/web/extra.yaml": EXTRA}), "file-not-read")

    assert (found.location.file, found.clusters) == ("apps/web/extra.yaml", ("prod",))
    assert "`resources` in `apps/web/kustomization.yaml`" in found.hint
    assert found.fix.text == "- web.yaml\n- extra.yaml"


def test_a_patch_belongs_under_patches():
    found = only(reviewed(BASE, {"apps/web/more.yaml": scaled("web", 3)}), "file-not-read")

    assert "under `patches`" in found.hint


def test_a_new_app_is_one_finding():
    app = {"apps/db/kustomization.yaml": kustomization("db.yaml"), "apps/db/db.yaml": EXTRA}

    found = only(reviewed(BASE, app), "file-not-read")

    assert found.location.file == "apps/db/kustomization.yaml"
    assert (found.fix.file, found.fix.text) == ("apps/kustomization.yaml", "- web\n- db")


def test_an_edit_to_a_file_that_is_commented_out():
    report = reviewed(BASE, {"apps/web/old.yaml": config_map("old", size="2")})

    found = only(report, "file-not-read")
    assert (found.location.line, "commented out" in found.hint) == (7, True)


def test_a_misspelt_entry_is_the_only_finding():
    listed = {"apps/web/kustomization.yaml": kustomization("web.yaml", "extar.yaml")}

    only(reviewed(BASE, listed | {"apps/web/extra.yaml": EXTRA}), "file-not-found")


@pytest.mark.parametrize(
    "change",
    [
        {"docs/example.yaml": EXTRA, ".github/workflows/ci.yaml": "on: push\n"},
        {"attic/thing.yaml": EXTRA, "attic/more.yaml": EXTRA},
        {"apps/web/examples/one.yaml": EXTRA, "apps/web/extra.example.yaml": EXTRA},
        {"apps/web/values.yaml": "size: 1\n", "apps/web/README.md": "kind: Secret\n"},
        {"apps/web/old.yaml": "# unused\n" + BASE["apps/web/old.yaml"]},
        {"apps/web/old.yaml": None, "apps/web/older.yaml": BASE["apps/web/old.yaml"]},
        {"apps/web/extra.yaml": EXTRA, ".sourceignore": "extra.yaml\n"},
        {
            "apps/web/extra.yaml": EXTRA,
            "apps/web/kustomization.yaml": kustomization("web.yaml") + "# - extra.yaml\n",
        },
        {"apps/db/Chart.yaml": "name: db\n", "apps/db/crds/db.yaml": EXTRA},
    ],
)
def test_near_misses(change):
    assert loud(reviewed(BASE, change)) == []


def test_a_file_for_a_cluster_that_is_not_reviewed():
    other = bootstrap("dev") | {
        "clusters/dev/apps.yaml": flux_kustomization("apps", "./dev"),
        "dev/kustomization.yaml": kustomization("../apps/web/old.yaml"),
    }
    change = {"apps/web/old.yaml": config_map("old", size="2")}

    assert loud(reviewed(BASE | other, change, clusters=("prod",))) == []
