import pytest

from ci_bot.report import json as json_report
from tests.support.repos import config_map, secret
from tests.support.reviews import fleet, loud, only, reviewed

OUTSIDE = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}


def setting(*clusters, **variables):
    return fleet(*clusters, postBuild={"substitute": variables})


def using(text, key="size"):
    return {"apps/web.yaml": config_map("web", **{key: text})}


def test_a_shared_file_renames_its_variable():
    base = setting("dev", "prod", VOLSYNC_CAPACITY="50Gi") | using("${VOLSYNC_CAPACITY:=5Gi}")

    found = only(reviewed(base, using("${BACKUP_CAPACITY:=5Gi}")), "variable-falls-back")

    assert (found.location[:2], found.clusters) == (("apps/web.yaml", 7), ("dev", "prod"))
    assert "set to `50Gi`" in found.message
    assert "falls back to `5Gi`" in found.message
    assert found.fix.text == "  size: ${VOLSYNC_CAPACITY:=5Gi}"


def test_the_change_brings_only_the_using_end():
    base = setting(VOLSYNC_CAPACITY="50Gi", CLUSTER_NAME="prod") | using("a")

    found = only(reviewed(base, using("${KOPIUR_CAPACITY:=5Gi}")), "variable-falls-back")

    assert "`VOLSYNC_CAPACITY` is set to `50Gi`" in found.message
    assert loud(reviewed(base, using("${APP_NAME:=web} ${KOPIUR_CACHE_CAPACITY:=5Gi}"))) == []


@pytest.mark.parametrize("before", [{"CAPACITY": "9Gi"}, {"OTHER": "a"}])
def test_a_setting_is_misspelt(before):
    base = setting(**before) | using("${CAPACITY:=5Gi}")

    found = only(reviewed(base, setting(CAPACTY="50Gi")), "variable-falls-back")

    assert found.location.file == "clusters/prod/apps.yaml"
    assert found.fix.text.strip() == "CAPACITY: 50Gi"


def test_a_value_from_a_secret_is_not_shown():
    base = fleet(postBuild=OUTSIDE) | using("${DB_TOKEN:=none}")
    base["clusters/prod/vars.yaml"] = secret("vars", "flux-system", DB_TOKEN="canary-value")

    report = reviewed(base, using("${DB_TOKENS:=none}"))

    only(report, "variable-falls-back")
    assert "canary-value" not in json_report.render(report)


@pytest.mark.parametrize(
    ("base", "change"),
    [
        (setting(SIZE="9Gi") | using("${SIZE:=5Gi}"), setting(COLOUR="red")),
        (
            setting(SIZE="9Gi") | using("${SIZE:=5Gi}"),
            setting(SIZES="9Gi") | using("${SIZES:=5Gi}"),
        ),
        (setting(MAX_REPLICAS="a") | using("a"), using("n${MIN_REPLICAS:=1}")),
        (setting(CAPACTY="9Gi") | using("${CAPACITY:=5Gi}"), using("x${CAPACITY:=5Gi}")),
    ],
)
def test_near_misses(base, change):
    assert loud(reviewed(base, change)) == []


def test_a_scripts_variable_comes_first():
    change = using("rm -rf ${DIR}/", "clean.sh") | {"apps/a.yaml": config_map("a", host="a${HOST}")}

    script, other = loud(reviewed(setting(STAGE="prod") | using("a"), change))

    assert (script.rule, other.rule) == ("script-variable-blanked", "undefined-variable")
    assert "$${DIR}" in script.fix.text


def test_beside_unknown_variables_only_what_the_script_assigns_is_blanked():
    change = using("for file in *; do curl ${DOMAIN}/${file} $${n}; done", "run.sh")

    found = only(reviewed(fleet(postBuild=OUTSIDE) | using("a"), change), "script-variable-blanked")

    assert "`${file}`" in found.message
