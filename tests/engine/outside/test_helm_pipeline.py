"""What helm-controller does around helm, where the helm command cannot be the judge."""

import pytest

from tests.support.charts import from_repository, greeter, online, own_chart, release, source, under
from tests.support.generated_charts import config, crd, when, workload
from tests.support.kubernetes import shared_server
from tests.support.repos import secret
from tests.support.reviews import changes, fleet, loud, only, reviewed

HOOK = "annotations: {helm.sh/hook: pre-upgrade}"
KEEP = "annotations: {helm.sh/resource-policy: keep}"


def flux(version):
    return {
        ".ci-bot.yaml": f"clusters: {{prod: {{path: clusters/prod, flux_version: '{version}'}}}}"
    }


def chart(text, **fields):
    return greeter(templates={"a.yaml": text}, **fields)


@pytest.mark.parametrize(
    ("version", "spec", "verdict"),
    [
        ("2.8", {}, "pass"),
        ("2.9", {}, "fail"),
        ("2.9", {"postRenderStrategy": "separate"}, "pass"),
        ("2.9", {"postRenderStrategy": "nohooks"}, "pass"),
    ],
)
def test_a_hook_with_the_name_of_a_plain_object(version, spec, verdict):
    twins = chart(config("a") + "---\n" + config("a", metadata=HOOK))
    report = reviewed(fleet() | flux(version), own_chart(twins, **spec))
    assert report.verdict == verdict
    assert all("postRenderStrategy" in each.hint for each in loud(report))


@pytest.mark.parametrize(
    ("version", "policy", "verdict"),
    [
        ("2.7", "before-hook-creation", "fail"),
        ("2.7", "hook-succeeded", "pass"),
        ("2.8", "", "pass"),
    ],
)
def test_helm_3_cannot_create_what_a_hook_has_left(version, policy, verdict):
    hook = f"annotations: {{helm.sh/hook: pre-install, helm.sh/hook-delete-policy: '{policy}'}}"
    twins = chart(config("a") + "---\n" + config("a", metadata=hook))
    report = reviewed(fleet() | flux(version), own_chart(twins))
    assert report.verdict == verdict
    assert all("already exists" in each.message for each in loud(report))


def test_a_numeric_key_is_blamed_on_its_value_and_no_secret_is_quoted():
    data = "{{ range $k, $v := .Values.tcp }}{{ $k }}: {{ $v }}{{ end }}\n  p: {{ .Values.p }}"
    taken = [{"kind": "Secret", "name": "s", "valuesKey": "p", "targetPath": "p"}]
    base = own_chart(chart(config("a", data)), valuesFrom=taken)
    base["apps/s.yaml"] = secret("s", "shop", p="hunter2hunter2")
    change = {"apps/web.yaml": release(valuesFrom=taken, values={"tcp": {"9000": "web"}})}
    report = reviewed(base, change)
    found = only(report, "helm-template-fails")
    assert "`9000` without quotes" in found.message
    assert found.location.file == "apps/web.yaml"
    assert "hunter2" not in repr(report)


def test_only_a_post_renderer_turns_an_annotation_into_a_string():
    files = chart(config("a", metadata="annotations: {port: 9090, cache: on}"))
    [found] = loud(reviewed(fleet(), own_chart(files)))
    assert "port" in found.message
    renderers = [{"kustomize": {"images": [{"name": "web", "newTag": "2"}]}}]
    assert loud(reviewed(fleet(), own_chart(files, postRenderers=renderers))) == []


def test_a_guard_against_upgrades_spares_an_install_and_a_release_left_alone():
    files = own_chart(chart(config("a") + when(".Release.IsUpgrade", '{{ fail "no" }}')))
    assert loud(reviewed(fleet(), files)) == []
    assert loud(reviewed(files, {"apps/web.yaml": release(interval="5m")})) == []


def test_a_crd_that_is_kept_may_move_to_the_crds_folder():
    text = crd("example.com").replace("example.com}", f"example.com, {KEEP}}}")
    moved = chart(config("a"), version="2.0.0") | {"crds/things.yaml": text}
    report = reviewed(own_chart(chart(text)), under("charts/web", moved))
    assert changes(report) == {"prod added ConfigMap/shop/web-a"}


def test_a_reinstall_may_change_what_is_immutable():
    base = own_chart(chart(workload("Deployment", "a")))
    other = chart(workload("Deployment", "a", "app: site"), name="site")
    report = reviewed(base, under("charts/web", other), apiserver=shared_server())
    only(report, "helm-reinstalls")


@pytest.mark.parametrize(("condition", "is_told"), [(".Values.greeting", True), ("false", False)])
def test_an_api_that_may_be_in_a_chart_out_of_sight(condition, is_told):
    asks = f'and {condition} (.Capabilities.APIVersions.Has "example.com/v1")'
    repository = source("HelmRepository", "charts", "https://charts.example.com")
    base = fleet() | {"apps/c.yaml": repository, "apps/o.yaml": from_repository("1.0.0", "other")}
    report = reviewed(base, own_chart(chart(config("a") + "---\n" + when(asks, config("b")))))
    assert any("HelmRelease/shop/other" in each.message for each in report.findings) == is_told


@pytest.mark.parametrize(("tag", "verdict"), [("2.0.0", "fail"), ("v1.0", "pass"), ("new", "pass")])
def test_the_tag_of_an_oci_repository_must_be_its_charts_version(plain, tag, verdict):
    plain.push_files("web", tag, under("web", greeter()))
    files = {
        "apps/web.yaml": release(chartRef={"kind": "OCIRepository", "name": "web"}),
        "apps/source.yaml": source(
            "OCIRepository", "web", f"{plain.oci}/web", ref={"tag": tag}, insecure=True
        ),
    }
    report = online(fleet(), files)
    assert report.verdict == verdict
    assert all("does not match the chart's version" in each.message for each in loud(report))
    assert ("prod added ConfigMap/shop/web" in changes(report)) == (verdict == "pass")
