"""One finding for one cause, at the line that the author wrote."""

from ci_bot.core.yaml.edits import applied
from tests.support.charts import greeter, own_chart, release
from tests.support.kubernetes import shared_server
from tests.support.objects import claim, deployment
from tests.support.repos import bootstrap, config_map, flux_kustomization, kustomization
from tests.support.reviews import fleet, line_of, loud, only, reviewed

VARIABLES = {"postBuild": {"substitute": {"STAGE": "prod"}}}


def app(name, path=None, **spec):
    text = flux_kustomization(name, path or f"./{name}", **spec)
    return {f"clusters/prod/{name}.yaml": text, f"{name}/a.yaml": config_map(name)}


def test_a_dependency_that_goes_is_one_error_at_its_removal():
    base = bootstrap("prod") | app("postgres")
    for number in range(18):
        base |= app(f"app-{number}", dependsOn=[{"name": "postgres"}])

    report = reviewed(base, {"clusters/prod/postgres.yaml": None})

    [error] = [each for each in report.findings if each.blocks]
    assert (error.location.file, error.location.side) == ("clusters/prod/postgres.yaml", "base")
    assert all(f"app-{number}`" in error.message for number in range(18))


def test_a_script_is_one_warning_with_one_fix():
    script = "#!/bin/sh\n" + "".join(f"echo ${{V{number}}}\n" for number in range(12))
    text = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: a}\ndata:\n  a.sh: |\n"
    text += "".join(f"    {line}\n" for line in script.split("\n"))
    base = fleet(**VARIABLES) | {"apps/b.yaml": config_map("b")}

    found = only(reviewed(base, {"apps/a.yaml": text}), "script-variable-blanked")

    assert "${V11}" in found.message
    assert loud(reviewed(base, {"apps/a.yaml": applied(text.encode(), found.fix).decode()})) == []


def test_faults_on_lines_of_their_own_stay_apart_and_each_has_a_fix():
    base = fleet() | {"apps/a.yaml": config_map("a")}
    change = {f"apps/{n}.yaml": deployment(f"web-{n}", pausd=True) for n in range(14)}

    found = loud(reviewed(base, change))

    assert [each.fix.text.strip() for each in found] == ["paused: true"] * 14


def test_a_copied_app_that_keeps_its_variable():
    def copy(name, value):
        text = flux_kustomization(name, "./shared", postBuild={"substitute": {"APP": value}})
        return {f"clusters/prod/{name}.yaml": text}

    shared = {f"shared/{n}.yaml": config_map(f"${{APP}}-{n}") for n in range(6)}
    change = copy("mail", "web")

    found = only(reviewed(bootstrap("prod") | shared | copy("web", "web"), change), "two-owners")

    file = "clusters/prod/mail.yaml"
    assert found.location[:2] == (file, line_of(change[file], "APP:"))


def test_a_copied_cluster_that_keeps_its_path():
    base = fleet() | {f"apps/{n}.yaml": config_map(f"a{n}") for n in range(3)}
    own = {path: text for path, text in base.items() if path.startswith("clusters/prod/")}
    copied = {path.replace("/prod/", "/eu/"): text for path, text in own.items()}

    found = only(reviewed(base, copied), "root-of-another-cluster")

    file = "clusters/eu/flux-system/gotk-sync.yaml"
    assert found.location[:2] == (file, line_of(copied[file], "path:"))


def test_what_goes_with_one_entry_is_told_once():
    base = bootstrap("prod") | app("db") | {"db/data.yaml": claim("data")}
    base["clusters/prod/kustomization.yaml"] = kustomization("flux-system", "db.yaml")

    report = reviewed(base, {"clusters/prod/kustomization.yaml": kustomization("flux-system")})

    assert "Kustomization `flux-system/db`" in only(report, "prunes-data").message
    assert report.held


def test_a_selector_that_follows_from_a_value_is_blamed_on_that_value():
    chart = greeter(
        templates={"web.yaml": deployment().replace("app: web", "app: {{ .Values.a }}")}
    )
    change = {"apps/web.yaml": release(values={"a": "store"})}

    report = reviewed(own_chart(chart, values={"a": "shop"}), change, apiserver=shared_server())

    at = only(report, "immutable-field").location
    assert at[:2] == ("apps/web.yaml", line_of(change["apps/web.yaml"], "store"))


def test_a_run_time_variable_is_not_to_be_defined():
    base = fleet(**VARIABLES) | {"apps/a.yaml": config_map("a")}
    # Its name is in an object that no Kustomization reads variables from.
    base["apps/other.yaml"] = config_map("other", KOPIA_PASSWORD="x")

    [found] = loud(reviewed(base, {"apps/a.yaml": config_map("a", url="s3://${KOPIA_PASSWORD}")}))

    assert "write `$${KOPIA_PASSWORD}`" in found.hint
    assert "where it is set" not in found.roles


def test_a_parent_that_substitutes_its_childs_spec_is_named():
    child = flux_kustomization("web", "./web", postBuild={"substitute": {"HOST": "${NAME}"}})
    base = fleet(**VARIABLES) | {"apps/a.yaml": config_map("a"), "web/a.yaml": config_map("web")}

    [found] = loud(reviewed(base, {"apps/web.yaml": child}))

    assert "Its parent `flux-system/apps` substitutes this spec first" in found.hint


def test_a_variables_name_is_no_secret():
    spec = {"postBuild": {"substitute": {"DB_PASSWORD": "*hunter2-hunter2"}}}
    base = fleet(**spec) | {"apps/a.yaml": config_map("a")}

    report = reviewed(base, {"apps/a.yaml": config_map("a", password="${DB_PASSWORD}")})

    assert "DB_PASSWORD" in only(report, "substitution-breaks-yaml").message
    assert "hunter2" not in repr(report.findings)


def test_an_oci_repository_wants_chart_ref():
    wrong = release(chart={"sourceRef": {"kind": "OCIRepository", "name": "web"}})

    report = reviewed(own_chart(), {"apps/web.yaml": wrong})

    assert any("`spec.chartRef`" in each.hint and each.blocks for each in report.findings)


def test_a_deleted_kustomization_is_told_with_its_data():
    base = fleet() | {"apps/data.yaml": claim("data")}

    found = only(reviewed(base, {"clusters/prod/apps.yaml": None}), "prunes-data")

    assert found.holds
    assert "`PersistentVolumeClaim default/data`" in found.message
    assert "Kustomization `flux-system/apps`" in found.message


def test_a_line_that_deletes_another_claim_on_each_cluster_names_and_stakes_both():
    base = {"apps/data.yaml": claim("${ENV}"), "apps/keep.yaml": claim("keep")}
    for name in ("dev", "prod"):
        base |= fleet(name, postBuild={"substitute": {"ENV": name}})

    found = only(reviewed(base, {"apps/data.yaml": None}), "prunes-data")

    assert found.clusters == ("dev", "prod")
    assert len(found.stakes) == 2
    assert "default/dev`" in found.message
    assert "default/prod`" in found.message
