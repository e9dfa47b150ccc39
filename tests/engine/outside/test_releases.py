"""HelmReleases of a chart that lies in the repository."""

import base64
import hashlib
import json
from dataclasses import asdict

import pytest

from ci_bot.core.report import is_among
from ci_bot.review import explain
from tests.support.charts import CONFIG, change_of, greeter, notices, own_chart, release, under
from tests.support.repos import config_map, flux_kustomization, manifest, secret
from tests.support.reviews import changes, comparison, fleet, line_of, loud, only, reviewed

WEB = "apps/web.yaml"
CLAIM = manifest(
    "v1",
    "PersistentVolumeClaim",
    "data",
    "",
    spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
)
FROM_CONFIG = [{"kind": "ConfigMap", "name": "values"}]
FROM_SECRET = [{"kind": "Secret", "name": "values"}]


def with_templates(**templates):
    return greeter(templates={f"{name}.yaml": text for name, text in templates.items()})


def only_error(report, rule):
    [error] = [each for each in report.findings if each.blocks]
    assert error.rule == rule
    return error


def values_in(make, text):
    return make("values", "shop", **{"values.yaml": text})


def test_values_in_another_kustomization_reach_the_release_and_a_fault_points_at_them():
    chart = greeter() | {"values.schema.json": '{"properties": {"greeting": {"type": "string"}}}'}
    base = own_chart(chart, valuesFrom=FROM_CONFIG) | {
        "clusters/prod/config.yaml": flux_kustomization("config", "config"),
        "config/values.yaml": values_in(config_map, "greeting: hi"),
    }
    report = reviewed(base, {"config/values.yaml": values_in(config_map, "greeting: ho")})
    assert "+  greeting: ho" in change_of(report, "ConfigMap/shop/web").diff

    block = "kind: ConfigMap\napiVersion: v1\nmetadata: {name: values, namespace: shop}\ndata:\n"
    block += "  values.yaml: |\n    other: 1\n    greeting: 12\n"
    error = only(reviewed(base, {"config/values.yaml": block}), "helm-values-schema")
    assert error.location[:2] == ("config/values.yaml", 7)

    for broken, words in {
        values_in(config_map, "a: b: c"): "not valid YAML",
        config_map("values", "shop", other=""): "has no key `values.yaml`",
        config_map("renamed", "shop"): "which this change deletes",
    }.items():
        report = reviewed(base, {"config/values.yaml": broken})
        assert words in only_error(report, "helm-values-from").message
        assert "prod removed ConfigMap/shop/web" not in changes(report)


def test_a_template_failure_points_at_the_value_and_an_old_one_hides_an_edit():
    chart = with_templates(a=CONFIG + "{{- range .Values.hosts }}\n  {{ .name }}: x\n{{- end }}")
    broken = release(values={"greeting": "hi", "hosts": ["a"]})
    error = only(reviewed(own_chart(chart), {WEB: broken}), "helm-template-fails")
    assert error.location[:2] == (WEB, line_of(broken, "hosts"))
    assert error.related[0][:2] == ("charts/web/templates/a.yaml", 8)

    report = reviewed(own_chart(chart) | {WEB: broken}, {WEB: broken.replace("hi", "ho")})
    assert only(report, "could-not-check").unseen == (WEB,)
    assert [each.new for each in notices(report, "helm-template-fails")] == [False]

    slower = broken.replace("10m", "20m")
    assert reviewed(own_chart(chart) | {WEB: broken}, {WEB: slower}).verdict == "pass"


def test_the_checks_see_a_charts_objects_and_blame_the_value():
    service = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec:\n  ports:\n"
    chart = with_templates(a=service + "  - port: {{ .Values.service.port }}")
    base = own_chart(chart, values={"service": {"port": 80}})
    wrong = release(values={"greeting": "hi", "service": {"port": "http"}})
    error = only_error(reviewed(base, {WEB: wrong}), "wrong-type")
    assert (error.object, error.location[:2]) == ("Service/shop/web", (WEB, line_of(wrong, "http")))

    hidden = release(valuesFrom=FROM_SECRET, values={"service": {"port": "http"}})
    assert only_error(reviewed(base, {WEB: hidden}), "wrong-type")  # `values` wins over them


def test_with_unknown_values_only_what_is_certain_is_an_error():
    schema = {"properties": {"size": {"type": "integer"}, "greeting": {"type": "string"}}}
    variables = {"substituteFrom": [{"kind": "Secret", "name": "outside"}]}
    base = own_chart(greeter() | {"values.schema.json": json.dumps(schema)})
    base |= fleet(postBuild=variables)

    report = reviewed(base, {WEB: release(values={"size": "${SIZE}", "greeting": "hi"})})
    assert report.verdict == "pass"
    assert "`SIZE`" in notices(report, "helm-values-not-checked")[0].message
    assert change_of(report, "ConfigMap/shop/web")

    report = reviewed(base, {WEB: release(values={"size": "${SIZE}", "greeting": 1})})
    assert "`greeting`" in only_error(report, "helm-values-schema").message


SHOWN = """  plain: {{ .Values.password | quote }}
  encoded: {{ printf "me:%s" .Values.password | b64enc }}
  hashed: {{ sha256sum .Values.password }}
  changed: {{ .Values.password | upper | trunc 12 | quote }}
  pin: {{ .Values.pin | quote }}
"""


@pytest.mark.parametrize(
    "text",
    [
        SHOWN,
        SHOWN + '{{ if not (hasPrefix "tiger" .Values.password) }}{{ fail "no" }}{{ end }}',
        "{{ fail (print .Values.password (b64enc .Values.password) .Values.pin) }}",
        "  {{ .Values.password }}: [{{ .Values.pin }}]",
    ],
    ids=["output", "no second run", "failure", "refused"],
)
def test_a_secrets_values_reach_no_report(text):
    password = "tiger-lily-Seventeen"
    base = own_chart(with_templates(a=CONFIG + text), valuesFrom=FROM_SECRET)
    values = {"apps/values.yaml": values_in(secret, f"password: {password}\npin: 90417")}
    report = reviewed(base | {WEB: config_map("none")}, {WEB: base[WEB]} | values)

    shown = json.dumps(asdict(report) | {"seconds": 0})
    assert "shop/web" in shown
    assert "<secret" in shown or "…" in report.findings[0].message
    forms = [password, "90417", base64.b64encode(f"me:{password}".encode()).decode()[4:24]]
    if text == SHOWN:
        forms += [hashlib.sha256(password.encode()).hexdigest(), password.upper()[:12]]
        assert "greeting: hello" in change_of(report, "ConfigMap/shop/web").diff
    assert [form for form in forms if form in shown] == []


def test_random_output_is_no_change_but_its_neighbours_are():
    lines = "  file: |\n    key={{ randAlphaNum 9 }}\n    say={{ .Values.greeting }}\n"
    job = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: job-{{ randAlpha 8 | lower }}\n"
    certificate = (
        '  ca: {{ (genSelfSignedCertWithKey "a" nil nil 1 (genPrivateKey "ecdsa")).Cert | quote }}'
    )
    base = own_chart(with_templates(a=CONFIG + lines + certificate, b=job))
    report = reviewed(base, {WEB: release(values={"greeting": "hi"})})
    config = change_of(report, "ConfigMap/shop/web")
    assert (len(report.changes), config.lines_added, loud(report)) == (2, 2, [])
    assert "key=<random>" in config.diff


def test_a_chart_that_changes_needs_a_new_version():
    edit = {"charts/web/values.yaml": "greeting: hi"}
    report = reviewed(own_chart(), edit)
    assert only(report, "helm-chart-not-bumped").location[:2] == ("charts/web/Chart.yaml", 3)
    assert "Not deployed" in change_of(report, "ConfigMap/shop/web").note

    bumped = reviewed(own_chart(), under("charts/web", greeter("hi", version="1.0.1")))
    assert (loud(bumped), bumped.versions[0].after) == ([], "1.0.1")
    assert not loud(reviewed(own_chart(chart={"reconcileStrategy": "Revision"}), edit))
    assert not loud(reviewed(own_chart(), {"charts/web/README.md": "text"}))


def test_values_files():
    base = own_chart(chart={"valuesFiles": ["env/prod.yaml"], "reconcileStrategy": "Revision"})
    base["env/prod.yaml"] = "greeting: prod"
    report = reviewed(base, {"env/prod.yaml": "greeting: new"})
    assert changes(report) == {"prod changed ConfigMap/shop/web"}
    assert is_among("env/prod.yaml", report.inputs)
    assert is_among("charts/web/templates/new.yaml", report.inputs)
    gone = only(reviewed(base, {"env/prod.yaml": None}), "helm-chart-not-found")
    assert "deleted by this change" in gone.message


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"releaseName": "shop"}, "release name changes from `web` to `shop`"),
        ({"targetNamespace": "eu"}, "namespace changes from `shop` to `eu`"),
        ({"storageNamespace": "eu"}, "storage namespace"),
        ({"chart": {"chart": "charts/next"}}, "chart changes from `web` to `next`"),
    ],
)
def test_what_makes_helm_reinstall(spec, words):
    base = own_chart() | under("charts/next", greeter(name="next"))
    assert words in only(reviewed(base, {WEB: release(**spec)}), "helm-reinstalls").message


def test_removing_a_release_deletes_what_helm_does_not_keep():
    keep = manifest(
        "v1", "ConfigMap", "kept", metadata={"annotations": {"helm.sh/resource-policy": "keep"}}
    )
    base = own_chart(with_templates(a=CLAIM, b=keep)) | {"apps/a.yaml": config_map("a")}
    report = reviewed(base, {WEB: None})
    assert changes(report) == {
        "prod removed HelmRelease/shop/web",
        "prod removed PersistentVolumeClaim/shop/data",
        "prod orphaned ConfigMap/flux-system/kept",
    }
    assert "resource-policy" in only(report, "prunes-data").hint
    assert len(reviewed(base | fleet(prune=False), {WEB: None}).changes) == 1
    assert changes(reviewed(base | {WEB: release(suspend=True)}, {WEB: None})) == {
        "prod removed HelmRelease/shop/web",
        "prod orphaned PersistentVolumeClaim/shop/data",
        "prod orphaned ConfigMap/flux-system/kept",
    }


def test_post_renderers_and_common_metadata():
    patch = {
        "target": {"kind": "ConfigMap"},
        "patch": "- {op: replace, path: /data/greeting, value: yo}",
    }
    spec = {"postRenderers": [{"kustomize": {"patches": [patch]}}]}
    patched = release(commonMetadata={"labels": {"team": "a"}}, **spec)
    diff = change_of(reviewed(own_chart(), {WEB: patched}), "ConfigMap/shop/web").diff
    assert "+  greeting: yo" in diff
    assert "+    team: a" in diff
    report = reviewed(own_chart(), {WEB: patched.replace("/data/", "/none/")})
    assert only(report, "helm-post-renderer-fails").location.file == WEB


def test_a_chart_sees_the_clusters_version_and_apis():
    text = """  version: {{ .Capabilities.KubeVersion.Version }}
  used: {{ .Capabilities.APIVersions.Has "used.example.com/v1/Thing" | quote }}
  other: {{ .Capabilities.APIVersions.Has "other.example.com/v1" | quote }}"""
    base = own_chart(with_templates(a=CONFIG + text)) | {
        ".ci-bot.yaml": "kubernetes_version: '1.31'",
        "apps/thing.yaml": manifest("used.example.com/v1", "Thing", "a"),
    }
    diff = change_of(reviewed(base | {WEB: ""}, base), "ConfigMap/shop/web").diff
    assert all(line in diff for line in ("v1.31.0", 'used: "true"', 'other: "false"'))

    insists = (
        '{{ if not (.Capabilities.APIVersions.Has "a.example.com/v1") }}{{ fail "" }}{{ end }}'
    )
    for chart in (with_templates(a=insists), greeter(kubeVersion=">=1.99.0")):
        assert not loud(reviewed(own_chart(chart) | {WEB: config_map("a")}, {WEB: release()}))


def test_a_charts_object_can_be_shown_and_explained():
    sides = comparison(own_chart(), {WEB: release(values={"greeting": "hi"})})
    assert "greeting: hi" in explain.rendered(sides, "prod", "ConfigMap/web")
    last = explain.why(sides, "prod", "ConfigMap/web")[-1]
    assert last.location.file == "charts/web/templates/config.yaml"


@pytest.mark.parametrize(
    ("file", "text", "line"),
    [
        ("values.yaml", "a: b\nc: d: e", 2),
        ("Chart.yaml", "name: web\nversion: one", 1),
        ("templates/config.yaml", "\n{{ if }}", 2),
        ("templates/config.yaml", f"{CONFIG}---\n{CONFIG}", 1),
    ],
)
def test_a_broken_chart_is_blamed_in_its_own_file(file, text, line):
    report = reviewed(
        own_chart(chart={"reconcileStrategy": "Revision"}), {f"charts/web/{file}": text}
    )
    assert only_error(report, "helm-template-fails").location[:2] == (f"charts/web/{file}", line)
    assert not report.changes


def test_a_release_whose_references_are_variables_is_reached():
    named = [{"kind": "ConfigMap", "name": "${APP}-values"}]
    base = own_chart(chart={"chart": "charts/${APP}"}, valuesFrom=named)
    base |= fleet(postBuild={"substitute": {"APP": "web"}})
    base["clusters/prod/values.yaml"] = config_map("web-values", "shop", **{"values.yaml": ""})
    for edit in (
        {
            "clusters/prod/values.yaml": config_map(
                "web-values", "shop", **{"values.yaml": "greeting: a"}
            )
        },
        under("charts/web", greeter("b", version="2.0.0")),
    ):
        assert "prod changed ConfigMap/shop/web" in changes(reviewed(base, edit))


def test_comments_in_a_chart_need_no_new_version():
    edit = {
        "charts/web/values.yaml": "# What it says.\n\ngreeting: hello\n",
        "charts/web/templates/config.yaml": "{{- /* The settings. */ -}}\n# More.\n" + CONFIG,
    }
    assert loud(reviewed(own_chart(), edit)) == []


def test_a_typo_in_a_template_is_placed_there():
    template = CONFIG + "  more: {{ .Values.imge.tag }}\n"
    chart = greeter(version="1.0.1", templates={"config.yaml": template})

    found = only(reviewed(own_chart(), under("charts/web", chart)), "helm-template-fails")

    assert found.location[:2] == ("charts/web/templates/config.yaml", line_of(template, "imge"))


def test_values_files_that_hide_the_charts_defaults_say_so():
    chart = greeter(templates={"config.yaml": CONFIG + "  tag: {{ .Values.image.tag }}\n"})
    chart |= {"values.yaml": "image: {tag: a}\n", "prod.yaml": "greeting: hi\n"}
    change = {WEB: release(chart={"valuesFiles": ["charts/web/prod.yaml"]})}

    assert "`valuesFiles`" in only(reviewed(own_chart(chart), change), "helm-template-fails").hint
