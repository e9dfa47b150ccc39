"""HelmReleases whose charts come from a Helm repository, a registry, or another git repository."""

import json
import subprocess

import pytest

from ci_bot.core.config.sources import Credential
from ci_bot.core.tools.programs import HELM
from ci_bot.report.outline import arranged
from tests.support.charts import (
    change_of,
    from_repository,
    greeter,
    notices,
    online,
    own_chart,
    release,
    source,
    under,
)
from tests.support.hosts import PASSWORD, USER, closed_port
from tests.support.repos import ci_bot, config_map
from tests.support.reviews import changes, fleet, line_of, loud, only, reviewed


def http_repository(host, chart):
    host.publish(chart)
    version = chart["Chart.yaml"].split("version: ")[1].strip()
    repository = source("HelmRepository", "charts", f"{host.url}/charts")
    return {"apps/source.yaml": repository, "apps/web.yaml": from_repository(version)}


def oci_repository(host, chart):
    host.push_chart(chart)
    repository = source("HelmRepository", "charts", host.oci, type="oci", insecure=True)
    return http_repository(host, chart) | {"apps/source.yaml": repository}


def chart_ref(host, chart):
    host.push_chart(chart)
    ref = {"tag": chart["Chart.yaml"].split("version: ")[1].strip()}
    return {
        "apps/source.yaml": source("OCIRepository", "web", f"{host.oci}/web", ref=ref),
        "apps/web.yaml": release(chartRef={"kind": "OCIRepository", "name": "web"}),
    }


def other_git(host, chart):
    repo = host.repository("charts")
    repo.commit(under("charts/web", chart))
    repo.git("tag", tag := chart["Chart.yaml"].split("version: ")[1].strip())
    return {
        "apps/source.yaml": source("GitRepository", "charts", repo.url, ref={"tag": tag}),
        "apps/web.yaml": release(chart={"sourceRef": {"kind": "GitRepository", "name": "charts"}}),
    }


@pytest.fixture(params=[http_repository, oci_repository, chart_ref, other_git])
def bump(request, plain):
    base = fleet() | request.param(plain, greeter("hello"))
    return base, request.param(plain, greeter("welcome", version="1.1.0"))


def test_a_bump_shows_the_charts_change_and_a_wrong_version_is_an_error(bump):
    base, change = bump
    report = online(base, change)
    config = change_of(report, "ConfigMap/shop/web")
    assert (config.release, loud(report)) == ("shop/web", [])
    assert "-  greeting: hello\n+  greeting: welcome" in config.diff

    wrong = {path: text.replace("1.1.0", "1.1.9") for path, text in change.items()}
    report = online(base, wrong)
    [error] = loud(report)
    assert error.blocks
    assert "`1.1.0`" in error.hint
    assert error.location.line == line_of(wrong[error.location.file], "1.1.9")
    assert len(report.changes) == 1


def test_without_credentials_it_is_not_checked_and_nothing_is_deleted(bump, plain):
    plain.private = True
    report = online(*bump)
    [notice] = notices(report, "chart-not-checked")
    assert "sources.credentials" in notice.hint
    assert (report.held, len(report.changes)) == (True, 1)

    credentials = (Credential(plain.authority, USER, PASSWORD),)
    assert change_of(online(*bump, {"credentials": credentials}), "ConfigMap/shop/web")


def test_a_bump_of_a_created_chart_has_no_label_noise_and_is_cached(plain, tmp_path, helm_runs):
    subprocess.run(
        [HELM.path(), "create", "web"], cwd=tmp_path, env={}, check=True, capture_output=True
    )
    folder = tmp_path / "web"
    old = {str(f.relative_to(folder)): f.read_text() for f in folder.rglob("*") if f.is_file()}
    about = old["Chart.yaml"].replace("0.1.0", "0.2.0").replace("1.16.0", "1.17.0")
    plain.publish(old)
    plain.publish(old | {"Chart.yaml": about})
    base = fleet("dev", "prod") | {
        "apps/source.yaml": source("HelmRepository", "charts", f"{plain.url}/charts"),
        "apps/web.yaml": from_repository("0.1.0"),
    }
    bumped = {"apps/web.yaml": from_repository("0.2.0")}

    report = online(base, bumped)

    shown = arranged(report.changes)
    assert [each.object for each in shown] == ["HelmRelease/shop/web", "Deployment/shop/web"]
    unshown = [each.object for each in report.changes if each not in shown]
    assert unshown == ["Service/shop/web", "ServiceAccount/shop/web"]
    helm_release, deployment = shown
    assert (deployment.lines_added, deployment.clusters) == (1, ("dev", "prod"))
    assert "nginx:1.17.0" in deployment.diff
    assert "helm.sh/chart" not in deployment.diff
    assert (helm_release.note, report.digest.routine) == ("", True)
    assert {(row.kind, row.after) for row in report.versions} == {
        ("chart", "0.2.0"),
        ("image", "1.17.0"),
    }
    assert (len(helm_runs), len(plain.downloads())) == (2, 2)

    assert online(base, bumped).changes == report.changes
    assert (len(helm_runs), len(plain.downloads())) == (2, 2)


def test_a_release_that_the_change_does_not_reach_is_fetched_once(plain):
    base = fleet() | http_repository(plain, greeter())
    assert not loud(online(base, {"apps/note.yaml": config_map("note")}))
    plain.requests.clear()

    retimed = base["apps/source.yaml"].replace("1m", "5m")
    assert not loud(online(base, {"apps/source.yaml": retimed}))
    assert not plain.requests

    broken = base | {"apps/other.yaml": from_repository("9.9.9", "other")}
    assert not loud(online(broken, {"apps/note.yaml": config_map("note")}))


def test_many_charts_with_one_cause_make_one_notice():
    def files(url, version):
        releases = {f"apps/{n}.yaml": from_repository(version, f"app-{n}") for n in range(20)}
        return releases | {"apps/source.yaml": source("HelmRepository", "charts", url)}

    with closed_port() as port:
        url = f"http://127.0.0.1:{port}"
        sides = fleet("dev", "prod") | files(url, "1.0.0"), files(url, "2.0.0")
        for report, cause, rule in (
            (reviewed(*sides), "--offline", "chart-not-checked"),
            (online(*sides), "refused", "could-not-check"),
        ):
            [notice] = notices(report, rule)
            assert notice.message.startswith("20 HelmReleases")
            assert cause in notice.message
            assert notice.clusters == ("dev", "prod")


def test_a_private_repository_that_hides_itself_is_no_error(plain):
    hidden = source("HelmRepository", "charts", f"{plain.url}/none", secretRef={"name": "login"})
    change = {"apps/source.yaml": hidden, "apps/web.yaml": from_repository("1.0.0")}
    assert online(fleet() | {"apps/a.yaml": config_map("a")}, change).held
    change["apps/source.yaml"] = source("HelmRepository", "charts", f"{plain.url}/none")
    error = only(online(fleet() | {"apps/a.yaml": config_map("a")}, change), "source-fails")
    assert error.location.file == "apps/source.yaml"


def test_dependencies_come_from_repositories_and_from_folders(plain):
    plain.publish(greeter(name="db", templates={"db.yaml": config_map("db", "shop")}))
    wanted = [
        {"name": "db", "version": "1.x", "repository": f"{plain.url}/charts"},
        {"name": "lib", "version": "1.x", "repository": "file://../lib"},
    ]
    library = greeter(name="lib", templates={"lib.yaml": config_map("lib", "shop", a="1")})
    files = own_chart(greeter(dependencies=wanted))
    files |= under("charts/lib", library)
    without = files | {"apps/web.yaml": config_map("a")}
    assert {"prod added ConfigMap/shop/db", "prod added ConfigMap/shop/lib"} <= changes(
        online(without, files)
    )
    edit = {"charts/lib/templates/lib.yaml": config_map("lib", "shop", a="2")}
    assert changes(online(files, edit)) == {"prod changed ConfigMap/shop/lib"}
    moved_on = {"charts/lib/Chart.yaml": library["Chart.yaml"].replace("1.0.0", "2.0.0")}
    assert "`1.x` is asked for" in only(online(files, moved_on), "helm-chart-not-found").message


def test_the_commands_fetch_and_count(plain, repo):
    repo.commit(fleet() | http_repository(plain, greeter()))
    built = json.loads(ci_bot(repo.path, "build", "--cluster", "prod", "--format", "json").stdout)
    [config] = [each for each in built if each["kind"] == "ConfigMap"]
    assert config["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"] == "web"
    [cluster] = json.loads(ci_bot(repo.path, "clusters", "--format", "json").stdout)
    assert cluster["kustomizations"][1]["objects"] == 2
