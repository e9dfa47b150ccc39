"""Flux and Kubernetes as they are today, and as they may be tomorrow."""

import json
import subprocess
import sys

import pytest

from ci_bot.core.tools.nearest import helm_near
from ci_bot.kube.schemas.flux_releases import NEWEST
from tests.support.cases import Case
from tests.support.charts import CONFIG, change_of, greeter, notices, online, own_chart
from tests.support.kubernetes import shared_server, widget_crd
from tests.support.repos import config_map, dump, flux_kustomization, manifest
from tests.support.reviews import fleet, line_of, loud, only, reviewed

BASE = fleet() | {"apps/a.yaml": config_map("a")}
ALERTS = "notification.toolkit.fluxcd.io"


def running(flux="", kubernetes=""):
    return {
        ".ci-bot.yaml": dump(
            {"kubernetes_version": kubernetes, "clusters": {"prod": {"flux_version": flux}}}
        )
    }


def provider(version, **spec):
    spec = {"type": "slack"} | spec
    return {"apps/p.yaml": manifest(f"{ALERTS}/{version}", "Provider", "p", spec=spec)}


def role(**fields):
    """Of most other built-in kinds, Flux drops unknown fields."""
    return {"apps/r.yaml": manifest("rbac.authorization.k8s.io/v1", "Role", "r", **fields)}


def outcome(report):
    return "hold" if report.held else report.verdict


@pytest.mark.parametrize(
    ("flux", "change", "wanted"),
    [
        ("2.10", provider("v1", type="zoom"), "pass"),
        ("2.10", provider("v1beta3", interval="1m"), "pass"),
        ("2.10", provider("v1", interval="1m"), "fail"),
        ("2.9", provider("v1"), "fail"),
        ("2.9", provider("v1beta3", type="zoom"), "fail"),
        ("2.10", provider("v2"), "fail"),
        ("", provider("v2"), "hold"),
        ("2.99", provider("v2"), "pass"),
        ("", provider("v1", pigeon=True), "hold"),
        ("2.99", provider("v1", pigeon=True), "pass"),
        ("2.99", provider("v1", suspnd=True), "fail"),
        ("2.99", provider("v1beta1"), "fail"),
    ],
)
def test_what_we_do_not_know_of_flux(flux, change, wanted):
    assert outcome(reviewed(BASE | running(flux), change)) == wanted


@pytest.mark.parametrize(
    ("kubernetes", "field", "wanted"),
    [("1.34", "pigeon", "fail"), ("", "pigeon", "hold"), ("1.40", "pigeon", "pass")]
    + [(each, "rulez", "fail") for each in ("", "1.40")],
)
def test_what_we_do_not_know_of_kubernetes(kubernetes, field, wanted):
    change = role(**{field: []})

    assert outcome(reviewed(BASE | running(kubernetes=kubernetes), change)) == wanted


def test_a_change_cannot_pass_by_raising_the_version_itself():
    change = role(pigeon=[]) | running(kubernetes="1.40")

    assert reviewed(BASE | running(kubernetes="1.34"), change).verdict == "fail"


def test_the_report_says_where_our_knowledge_ends():
    base = BASE | running("2.99", "1.40")

    report = reviewed(base, {"apps/b.yaml": config_map("b")}, apiserver=shared_server())

    said = " ".join(each.message for each in notices(report, "checked-as-other-version"))
    assert f"2.{NEWEST}" in said
    assert "1.34" in said


WITHOUT_THE_NEWEST = """
import json, sys
from ci_bot.kube.schemas.flux_table import RELEASES
del RELEASES[max(RELEASES)]
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.review.pipeline import Options, review
from pathlib import Path
errors = {}
for path in map(Path, sys.argv[1:]):
    with open_repository(path) as repository:
        findings = review(compare(repository, "main"), Options(offline=True)).findings
    errors[path.name] = [each.message for each in findings if each.blocks]
print(json.dumps(errors))
"""


def test_the_newest_releases_cases_give_no_error_once_it_is_hidden(tmp_path):
    names = ("alerts-move-", "artifact-for-another-", "chart-inline-oci-", "gate-new-")
    cases = [each for each in Case.all() if each.name.startswith(names)]
    paths = [str(each.unpack(tmp_path / each.name).path) for each in cases]

    done = subprocess.run([sys.executable, "-c", WITHOUT_THE_NEWEST, *paths], capture_output=True)

    assert len(cases) >= 7
    assert json.loads(done.stdout or done.stderr) == {each.name: [] for each in cases}


def test_raising_flux_names_the_default_that_changes():
    apps = flux_kustomization("apps", "./apps", postBuild={"substitute": {"A": "b"}})
    base = BASE | {"clusters/prod/apps.yaml": apps, "apps/a.yaml": config_map("a", k="${UNSET}")}

    found = only(reviewed(base | running("2.8"), running("2.9")), "undefined-variable-strict")

    assert "default from Flux 2.9" in found.message


def test_an_inline_chart_is_bumped_like_any_other(plain):
    def inline(tag):
        spec = {"url": f"{plain.oci}/web", "ref": {"tag": tag}}
        spec = {"interval": "1h", "chart": {"kind": "OCIRepository", "spec": spec}}
        text = manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", "shop", spec=spec)
        return {"apps/web.yaml": text}

    plain.push_chart(greeter())
    plain.push_chart(greeter("welcome", version="1.1.0"))
    base = fleet() | running("2.10") | inline("1.0.0")

    report = online(base, inline("1.1.0"), apiserver=shared_server())
    assert (loud(report), [each.after for each in report.versions]) == ([], ["1.1.0"])
    assert "+  greeting: welcome" in change_of(report, "ConfigMap/shop/web").diff

    wrong = inline("1.1.9")
    [error] = loud(online(base, wrong))
    assert error.location[:2] == ("apps/web.yaml", line_of(wrong["apps/web.yaml"], "1.1.9"))
    assert online(fleet() | BASE | running("2.9"), inline("1.1.0")).has_errors


@pytest.mark.parametrize(("flux", "helm"), [("2.5", "v3.17"), ("2.7", "v3.19"), ("2.9", "v4.2")])
def test_a_chart_is_rendered_by_the_helm_of_the_clusters_flux(flux, helm):
    if not helm_near(tuple(map(int, helm[1:].split(".")))).version.startswith(helm[1:]):
        pytest.skip(f"Helm {helm} cannot be installed here")
    template = CONFIG.replace(".Values.greeting", ".Capabilities.HelmVersion.Version")
    schema = {"properties": {"greeting": {"type": "string"}}, "additionalProperties": False}
    chart = greeter(templates={"a.yaml": template}) | {"values.schema.json": json.dumps(schema)}
    base = BASE | running(flux)

    assert helm in change_of(reviewed(base, own_chart(chart)), "ConfigMap/shop/web").diff
    for values, name in (({"greeting": 1}, "greeting"), ({"greting": "a"}, "greting")):
        found = only(reviewed(base, own_chart(chart, values=values)), "helm-values-schema")
        assert f"The value `{name}`" in found.message


def test_a_public_catalogue_gives_warnings(plain, monkeypatch):
    def widget(kind="Widget", **spec):
        return {"apps/w.yaml": manifest("toys.example.com/v1", kind, "w", spec=spec)}

    spec = {"properties": {"size": {"type": "integer"}}, "additionalProperties": False}
    schema = spec | {"properties": {"spec": spec | {"type": "object"}}}
    plain.files["/catalog/toys.example.com/widget_v1.json"] = json.dumps(schema).encode()
    plain.files["/catalog/toys.example.com/page_v1.json"] = b"<html>Sign in</html>"
    monkeypatch.setenv("CI_BOT_SCHEMA_CATALOGUE", f"{plain.url}/catalog")

    assert not notices(online(BASE, widget(size=1)), "schema-not-checked")
    report = online(BASE, widget(sise=1))
    assert ("`size`" in only(report, "unknown-field").hint, report.verdict) == (True, "pass")
    for kind in ("Gadget", "Page"):
        report = online(BASE, widget(kind))
        assert (len(notices(report, "schema-not-checked")), report.verdict) == (1, "pass")
    assert len(plain.requests) == 3


def test_the_operators_kinds_are_checked_by_its_own_release(plain):
    names = {"kind": "FluxReport", "plural": "fluxreports"}
    fields = "{type: object, properties: {size: {type: integer}}}"
    crd = widget_crd(fields, group="fluxcd.controlplane.io", names=names)
    plain.files["/install.yaml"] = dump(crd).encode()
    report = manifest("fluxcd.controlplane.io/v1", "FluxReport", "a", spec={"size": "big"})

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CI_BOT_SCHEMA_CATALOGUE", f"{plain.url}/catalog")
        patch.setattr(
            "ci_bot.engine.artifacts.published_crds._OPERATOR", f"{plain.url}/install.yaml"
        )
        assert only(online(BASE, {"apps/r.yaml": report}), "wrong-type").blocks


def test_metadata_needs_no_crd():
    wrong = manifest("toys.example.com/v1", "Widget", "w", metadata={"lables": {"a": "b"}})

    assert only(reviewed(BASE, {"apps/w.yaml": wrong}), "unknown-field").blocks


def test_a_removed_field_in_a_commit_template():
    def automation(template):
        commit = {"author": {"email": "a@example.com"}, "messageTemplate": template}
        spec = {"interval": "1m", "git": {"commit": commit}}
        spec["sourceRef"] = {"kind": "GitRepository", "name": "flux-system"}
        text = manifest("image.toolkit.fluxcd.io/v1", "ImageUpdateAutomation", "a", spec=spec)
        return {"apps/auto.yaml": text}

    only(
        reviewed(BASE, automation("{{ range .Updated.Images }}{{ end }}")), "removed-template-field"
    )
    assert loud(reviewed(BASE, automation("Images .Updated {{ .Changed.Objects }}"))) == []
