"""What a report says of a chart's new version."""

import json

import pytest

from ci_bot.engine.charts.releases import Releases
from ci_bot.report import html, markdown, terminal
from ci_bot.report import json as json_report
from ci_bot.report.outline import arranged
from ci_bot.rules.helm import experiments
from tests.support.charts import own_chart, release, under
from tests.support.hosts import chart_files
from tests.support.kubernetes import shared_server
from tests.support.repos import dump, secret
from tests.support.reviews import line_of, loud, only, reviewed

CONFIG = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata:\n  fixed: a\n"
WORKLOAD = """apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {helm.sh/chart: web-{{ .Chart.Version }}}
spec:
  selector:
    matchLabels: {part: {{ .Values.part }}}
  template:
    metadata:
      labels: {part: {{ .Values.part }}}
    spec:
      containers: [{name: web, image: "web:1"}]
""".replace("}}}", "}} }")


def chart(version, data="", defaults="", templates=None, **metadata):
    templates = templates or {"config.yaml": CONFIG + data}
    return chart_files(version=version, values=defaults, templates=templates, **metadata)


def bumped(old, new, values, edited=None, **options):
    change = under("charts/web", chart("2.0.0", *new))
    change |= {"apps/web.yaml": release(values=edited or values)}
    return reviewed(own_chart(chart("1.0.0", *old), values=values), change, **options)


def prints(value, field="mode"):
    return f"  {field}: {{{{ .Values.{value} | quote }}}}\n"


def when(condition, text):
    return f"{{{{- if {condition} }}}}\n{text}{{{{- end }}}}\n"


@pytest.mark.parametrize(
    ("old", "new", "values", "message", "hint"),
    [
        (
            (prints("mode"), "mode: a"),
            (prints("net.mode"), "net: {mode: a}"),
            {"mode": "b"},
            "changes `data.mode` from `b` to `a`",
            "Move it to `net.mode`",
        ),
        (
            (when('eq .Values.tunnel "none"', "  mode: native\n"), "tunnel: vxlan"),
            (prints("routing"), "routing: overlay"),
            {"tunnel": "none"},
            "from `native` to `overlay`",
            "`routing: native`",
        ),
        (
            (when(".Values.trace.enabled", prints("trace.port")), "trace: {enabled: false}"),
            (),
            {"trace": {"enabled": True, "port": 1}},
            "The value `trace` of",
            "No successor",
        ),
        (
            (prints("log.level"), "log: {enabled: true}"),
            (when(".Values.log.enabled", prints("log.level")), "log: {enabled: false}"),
            {"log": {"level": "debug"}},
            "loses `debug` in `data.mode`",
            "`log.enabled: true`",
        ),
        (
            (prints("mode"), "mode: a"),
            (prints("kind"), "kind: b"),
            {"mode": "a"},
            "from `a` to `b`",
            "`kind`",
        ),
        ((prints("mode"), "mode: a"), ("  mode: b\n",), {"mode": "b"}, "the same", "Remove it"),
    ],
    ids=["moved", "replaced", "block", "switched off", "pinned default", "now fixed"],
)
def test_a_stranded_value(old, new, values, message, hint):
    found = only(bumped(old, new, values), "helm-value-stranded")

    assert found.location.file == "apps/web.yaml"
    assert message in found.message
    assert hint in found.hint


@pytest.mark.parametrize(
    ("old", "new", "values", "edited"),
    [
        ((prints("mode"),), (prints("mode", "kind"),), {"mode": "b"}, None),
        (("", "mode: a"), ("  other: b\n",), {"mode": "b"}, None),
        ((prints("mode"), "mode: a"), (prints("kind"), "kind: a"), {"mode": "a"}, None),
        ((prints("mode"),), (prints("kind"),), {"mode": "b"}, {"kind": "b"}),
        (
            (when(".Values.x", prints("mode")),),
            (when(".Values.x", prints("mode")) + "  other: b\n",),
            {"x": True, "mode": "b"},
            {"x": False, "mode": "b"},
        ),
    ],
    ids=["still counts", "never counted", "a default that stays", "migrated", "the author's edit"],
)
def test_values_that_are_not_stranded(old, new, values, edited):
    assert loud(bumped(old, new, values, edited)) == []


def each_host(key):
    return (
        f'{{{{- range .Values.hosts }}}}\n  host: {{{{ .{key} | default "x" }}}}\n{{{{- end }}}}\n'
    )


def inside(parent, condition):
    return f"{{{{- with .Values.{parent} }}}}\n{when(condition, '  mode: b')}\n{{{{- end }}}}\n"


VERSIONED = "  major: v{{ .Capabilities.KubeVersion.Major }}\n"
NOTES = {"config.yaml": CONFIG, "NOTES.txt": when(".Values.mode", "`mode` is gone.")}


@pytest.mark.parametrize(
    ("old", "new", "values", "name"),
    [
        ((prints("mode"),), ("", "", NOTES), {"mode": "b"}, "mode"),
        (
            (prints("mode") + VERSIONED,),
            (when(".Values.x", prints("mode")) + VERSIONED,),
            {"mode": "b"},
            "mode",
        ),
        (
            (each_host("port"),),
            (each_host("name"),),
            {"hosts": [{"port": "http"}]},
            "hosts[0].port",
        ),
        (
            (when(".Values.cpu", "  cpu: a\n"), "cpu: 1"),
            (when(".Values.cores", "  cpu: a\n"), "cores: 1"),
            {"cpu": None},
            "cpu",
        ),
        (
            (prints("env", "env") + inside("log", 'eq .profile "prod"'),),
            (prints("env", "env") + inside("log", ".other"),),
            {"env": "prod", "log": {"profile": "prod"}},
            "log.profile",
        ),
    ],
    ids=["in the notes", "beside a capability", "in a list", "a null", "the text of another"],
)
def test_every_kind_of_value_is_covered(old, new, values, name):
    assert f"The value `{name}` of" in only(bumped(old, new, values), "helm-value-stranded").message


def test_one_among_many_values_is_found_in_few_runs(monkeypatch):
    runs, real = [], Releases.with_values
    monkeypatch.setattr(Releases, "with_values", lambda *a, **k: runs.append(1) or real(*a, **k))
    lines = [when(f".Values.v{n}", f"  f{n}: x\n") for n in range(64)]
    guarded = [*lines[:50], when(".Values.extra", lines[50]), *lines[51:]]
    values = {f"v{n}": True for n in range(64)}

    found = only(bumped(("".join(lines),), ("".join(guarded),), values), "helm-value-stranded")

    assert found.location.line == line_of(release(values=values), "v50")
    assert len(runs) < 20


def test_values_that_were_not_tried_are_said(monkeypatch):
    monkeypatch.setattr(experiments, "_MOST_RUNS", 2)

    report = bumped((prints("a", "a") + prints("b", "b"),), (), {"a": 1, "b": 2})

    assert "helm-values-not-tried" in [each.rule for each in report.findings]


def test_a_stranded_value_from_a_secret_is_not_shown():
    holder = secret("values", "shop", **{"values.yaml": "mode: tulip"})
    base = own_chart(
        chart("1.0.0", prints("mode")), valuesFrom=[{"kind": "Secret", "name": "values"}]
    )

    report = reviewed(
        base | {"apps/values.yaml": holder},
        under("charts/web", chart("2.0.0", prints("kind"), "kind: a")),
    )

    only(report, "helm-value-stranded")
    assert "tulip" not in json_report.render(report)


def workloads(version, template=WORKLOAD, **metadata):
    files = chart(version, templates={"web.yaml": template}, **metadata)
    return under("charts/web", files)


def test_one_error_for_a_selector_that_changes_in_many_releases():
    releases = {f"apps/{name}.yaml": release(name, values={"part": name}) for name in ("web", "b")}
    change = workloads("2.0.0", WORKLOAD.replace("{part:", "{role:"))

    report = reviewed(
        own_chart() | workloads("1.0.0") | releases, change, apiserver=shared_server()
    )

    found = only(report, "immutable-field")
    assert found.location.file == "charts/web/Chart.yaml"
    assert "`part` is renamed to `role` in 2 `Deployment` objects" in found.message
    assert "`shop/b` and `shop/web`" in found.message


def test_a_value_that_changes_the_selector_is_blamed_beside_a_bump():
    base = own_chart(values={"part": "front"}) | workloads("1.0.0")
    change = workloads("2.0.0") | {"apps/web.yaml": release(values={"part": "back"})}

    found = only(reviewed(base, change, apiserver=shared_server()), "immutable-field")

    assert found.location[:2] == ("apps/web.yaml", line_of(change["apps/web.yaml"], "part:"))
    assert "loses `part: front` and gains `part: back`" in found.message


def test_every_format_says_what_an_upgrade_does():
    announced = "- kind: fixed\n  description: a <b>leak</b>\n- Faster\n"
    change = workloads("2.0.0", annotations={"artifacthub.io/changes": announced})

    report = reviewed(own_chart(values={"part": "a"}) | workloads("1.0.0"), change)

    [upgrade] = json.loads(json_report.render(report))["upgrades"]
    assert upgrade["announced"] == ["fixed: a <b>leak</b>", "Faster"]
    assert "`fixed: a <b>leak</b>`" in markdown.render(report)
    assert "<b>leak" not in html.render(report)
    for text in (markdown.render(report), html.render(report), terminal.render(report)):
        assert "Only version labels change" in text


def test_a_crd_is_summarised_and_follows_the_workloads():
    def crd(field, served):
        schema = {"openAPIV3Schema": {"type": "object", "properties": {field: {"type": "string"}}}}
        versions = [
            {"name": "v1", "served": True, "storage": True, "schema": schema},
            {"name": "v1beta1", "served": served, "storage": False},
        ]
        spec = {"group": "a.io", "names": {"kind": "A", "plural": "as"}, "versions": versions}
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        data = head | {"metadata": {"name": "as.a.io"}, "spec": spec | {"scope": "Cluster"}}
        return {"charts/web/templates/crd.yaml": dump(data)}

    base = own_chart(values={"part": "a"}) | workloads("1.0.0") | crd("size", True)
    change = workloads("2.0.0", WORKLOAD.replace("web:1", "web:2")) | crd("width", False)

    report = reviewed(base, change)

    assert "`a.io/v1beta1`" in only(report, "crd-version-not-served").message
    assert report.upgrades[0].effects[:2] == (
        "Changes `Deployment shop/web`.",
        "1 CRD changes: `v1beta1` no longer served, 1 field removed, 1 field added.",
    )
    kinds = [each.object.partition("/")[0] for each in arranged(report.changes)]
    assert kinds == ["Deployment", "CustomResourceDefinition"]


def test_one_warning_for_a_file_of_crds_that_drop_a_version():
    def crds(*names):
        versions = [{"name": name, "served": True, "storage": name == "v1"} for name in names]
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        spec = {"group": "a.io", "scope": "Cluster", "versions": versions}
        documents = (
            head
            | {
                "metadata": {"name": f"{n}s.a.io"},
                "spec": spec | {"names": {"kind": n.upper(), "plural": f"{n}s"}},
            }
            for n in "ab"
        )
        return {"apps/crds.yaml": "---\n".join(map(dump, documents))}

    found = only(reviewed(own_chart() | crds("v1beta1", "v1"), crds("v1")), "crd-version-dropped")

    assert "drops `v1beta1` in 2 `CustomResourceDefinition` objects" in found.message
