"""Findings point at the line to edit, and following them gives what the author meant."""

import pytest

from ci_bot.core.errors import CiBotError
from ci_bot.core.yaml.edits import applied
from ci_bot.report import wording
from ci_bot.review import explain
from tests.support.repos import bootstrap, config_map, flux_kustomization, kustomization
from tests.support.reviews import QUICK, comparison, fleet, loud, objects, only, reviewed

CLAIM = """\
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: default}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
"""
MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web, namespace: default}\ndata:\n"
ALERTS = MAP + "  rules: |\n    expr: up{${ID}}\n    for: 5m\n    severity: page\n"
ACCOUNT = {"apps/web.yaml": MAP + '  id: "${ID}"\n'}


def with_ids(**ids):
    files = bootstrap(*ids) | {"apps/other.yaml": config_map("other")}
    for name, value in ids.items():
        apps = flux_kustomization("apps", "./apps", postBuild={"substitute": {"ID": value}})
        files[f"clusters/{name}/apps.yaml"] = apps
    return files


def followed(base, change):
    """Applies the first fix that is offered, until the review is quiet."""
    for _ in range(4):
        if not (findings := loud(reviewed(base, change))):
            return base | change
        fix = findings[0].fix
        change = change | {fix.file: applied((base | change)[fix.file].encode(), fix).decode()}
    raise AssertionError(findings)


@pytest.mark.parametrize(
    ("ids", "advice"),
    [
        ({"dev": "0123", "prod": "1.10", "qa": "abc"}, "Write `${quote"),
        ({"dev": "'0123'", "prod": "1.10", "qa": "456"}, "Put quotes inside the value, as"),
    ],
)
def test_one_fix_is_offered_and_it_gives_each_cluster_its_value(ids, advice):
    base = with_ids(**ids)
    hint = loud(reviewed(base, ACCOUNT))[0].hint
    assert hint.startswith(advice)
    assert ", or " not in hint

    files = followed(base, ACCOUNT)

    for name, value in ids.items():
        assert objects(files, name)["ConfigMap/default/web"]["data"] == {"id": value.strip("'")}


def test_a_fix_that_would_alter_the_value_on_another_cluster_is_not_offered():
    finding = only(reviewed(with_ids(dev="a''b", prod="1"), ACCOUNT), "substitution-changes-type")
    assert finding.fix is None
    assert "But on `dev` that alters or breaks a value" in finding.hint


def test_quotes_in_both_places_are_taken_out_of_the_value():
    change = {"apps/web.yaml": MAP + "  id: ${quote:='}${ID}${quote:='}\n"}
    finding = only(reviewed(with_ids(dev="'1'"), change), "substitution-breaks-yaml")
    assert finding.location.file == "clusters/dev/apps.yaml"
    assert finding.hint == "Take the inner quotes out of the value."


@pytest.mark.parametrize(("value", "quote"), [("*.example.com", "'"), ("*.it's", '"')])
def test_the_quote_that_is_advised_keeps_the_value(value, quote):
    base, written = with_ids(dev=value), f"${{quote:={quote}}}"
    assert f"`{written}`" in only(reviewed(base, ACCOUNT), "substitution-breaks-yaml").hint
    files = base | {"apps/web.yaml": f"{MAP}  id: {written}${{ID}}{written}\n"}
    assert objects(files, "dev")["ConfigMap/default/web"]["data"] == {"id": value}


def test_trailing_spaces_are_found_at_their_lines_and_removed():
    base = with_ids(dev='a="b"') | {"apps/web.yaml": ALERTS}
    change = {"apps/web.yaml": ALERTS.replace("5m", "5m ").replace("page", "ticket  ")}
    finding = only(reviewed(base, change), "substitution-breaks-yaml")
    assert str(finding.location) == "apps/web.yaml:7"
    assert finding.fix[1:] == (7, 8, "    for: 5m\n    severity: ticket")
    assert wording.see_also(finding).startswith(
        "See also where the variable is used (`apps/web.yaml:6`) and where it is set (`clusters/"
    )


def test_a_tab_is_not_called_a_space():
    base = with_ids(dev='a="b"') | {"apps/web.yaml": ALERTS}
    change = {"apps/web.yaml": ALERTS.replace("severity: ", "severity:\t")}
    finding = only(reviewed(base, change), "substitution-breaks-yaml")
    assert (finding.location.line, finding.fix) == (8, None)
    assert "This line has a tab" in finding.message


STORED = fleet() | {
    "apps/kustomization.yaml": "resources:\n  - web.yaml\n  - db\n",
    "apps/web.yaml": config_map("web"),
    "apps/db/kustomization.yaml": "resources:\n  - map.yaml\n  - claim.yaml\n",
    "apps/db/map.yaml": config_map("db"),
    "apps/db/claim.yaml": CLAIM,
}
WITHOUT_DB = {"apps/kustomization.yaml": kustomization("web.yaml")}


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (WITHOUT_DB, "apps/kustomization.yaml:3"),
        ({"apps/db/kustomization.yaml": kustomization("map.yaml")}, "apps/db/kustomization.yaml:3"),
        ({"apps/db/claim.yaml": config_map("claim")}, "apps/db/claim.yaml:1"),
    ],
)
def test_a_deletion_points_at_what_removed_it(change, place):
    assert str(only(reviewed(STORED, change), "prunes-data").location) == place


def test_settings_for_the_path_of_a_deleted_object_still_hold():
    settings = "rules: [{rule: prunes-data, paths: [apps/db], severity: error}]"
    assert reviewed(STORED | {".ci-bot.yaml": settings}, WITHOUT_DB).verdict == "fail"


@pytest.mark.parametrize(
    ("change", "answer"),
    [
        (WITHOUT_DB, "out of git, at `apps/kustomization.yaml:3`, and Flux deletes it on `prod`"),
        (
            {"apps/db/map.yaml": "a: [\n"},
            "is in Kustomization `flux-system/apps`, which fails to build on `prod`. `apps/db/map",
        ),
    ],
)
def test_an_object_that_cannot_be_shown_gets_the_reason(change, answer):
    with pytest.raises(CiBotError, match=answer):
        explain.rendered(
            comparison(STORED, change), "prod", "PersistentVolumeClaim default/data", QUICK
        )
