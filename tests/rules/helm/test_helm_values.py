import json

import pytest

from tests.support.charts import own_chart, release, under
from tests.support.hosts import chart_files
from tests.support.repos import config_map
from tests.support.reviews import fleet, line_of, loud, only, reviewed

VALUES = "replicaCount: 1\nimage: {tag: a}\ningress: {enabled: false, host: a}\nlabels: {}\n"
TEMPLATE = """apiVersion: v1
kind: ConfigMap
metadata:
  name: web
  labels: {{ toJson .Values.labels }}
data:
  replicas: {{ .Values.replicaCount | quote }}
  tag: {{ .Values.image.tag | quote }}
  level: {{ .Values.level | default "info" | quote }}
{{- if .Values.ingress.enabled }}
  host: {{ .Values.ingress.host | quote }}
{{- end }}
{{- if and .Values.monitor (.Capabilities.APIVersions.Has "monitoring.example.com/v1") }}
  monitor: "on"
{{- end }}
"""
CHART = chart_files(values=VALUES, templates={"config.yaml": TEMPLATE})
BASE = own_chart(CHART)


def with_values(**values):
    return {"apps/web.yaml": release(values=values)}


def test_a_misspelt_key():
    change = with_values(replicaCont=3, image={"tag": "b"})

    found = only(reviewed(BASE, change), "helm-value-unused")

    assert found.location[:2] == ("apps/web.yaml", line_of(change["apps/web.yaml"], "replicaCont"))
    assert found.fix.text.strip() == "replicaCount: 3"


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"tag": "b"}, "the chart has `image.tag`"),
        ({"web": {"image": {"tag": "b"}}}, "the chart has `image`"),
        ({"image.tag": "b"}, "the chart has `image.tag`"),
        ({"ingress": {"host": "b"}}, "`ingress.enabled: true`"),
        ({"colour": "red"}, "no such value"),
    ],
)
def test_advice(values, words):
    assert words in only(reviewed(BASE, with_values(**values)), "helm-value-unused").hint


def test_a_value_in_a_config_map():
    def values(text):
        return {"apps/values.yaml": config_map("values", "shop").replace("data: {}\n", text)}

    start = "data:\n  values.yaml: |\n    replicaCount: 2\n"
    base = own_chart(CHART, valuesFrom=[{"kind": "ConfigMap", "name": "values"}]) | values(start)

    found = only(reviewed(base, values(f"{start}    imgae: {{tag: b}}\n")), "helm-value-unused")

    assert found.location[:2] == ("apps/values.yaml", 9)


@pytest.mark.parametrize(
    "values",
    [
        {"replicaCount": 1, "level": "info", "labels": {"team": "a"}},
        {"ingress": {"enabled": False, "host": "b"}},
        {"monitor": {"interval": "1m"}},
    ],
)
def test_near_misses(values):
    assert loud(reviewed(BASE, with_values(**values))) == []


def test_an_old_unused_value():
    base = BASE | with_values(colour="red")

    assert loud(reviewed(base, with_values(colour="red", replicaCount=2, level="debug"))) == []


def test_a_shared_value_need_count_on_one_cluster_only():
    switch = "- {op: add, path: /spec/values/ingress/enabled, value: true}"
    patches = [{"target": {"kind": "HelmRelease"}, "patch": switch}]
    base = BASE | fleet("dev", patches=patches) | with_values(ingress={"host": "b"})

    assert loud(reviewed(base, with_values(ingress={"host": "c"}))) == []


@pytest.mark.parametrize(("values", "word"), [("replicaCount: 3\n", "text"), ([{"a": 3}], "list")])
def test_values_that_are_no_map(values, word):
    change = {"apps/web.yaml": release(values=values)}

    found = only(reviewed(BASE, change), "helm-value-unused")

    assert found.location.line == line_of(change["apps/web.yaml"], "values:")
    assert f"is a {word}" in found.message


def test_every_unknown_key_is_tried():
    report = reviewed(BASE, with_values(**{f"colour{n}": "red" for n in range(13)}))

    assert [each.rule for each in loud(report)] == ["helm-value-unused"] * 13


def test_every_known_key_is_tried():
    used = "".join(f"  f{n}: {{{{ .Values.v{n} }}}}\n" for n in range(13))
    defaults = "".join(f"v{n}: a\n" for n in range(14))
    files = chart_files(values=VALUES + defaults, templates={"config.yaml": TEMPLATE + used})

    report = reviewed(own_chart(files), with_values(**{f"v{n}": "b" for n in range(14)}))

    assert "`v13`" in only(report, "helm-value-unused").message


def test_a_misspelt_key_whose_text_another_value_has():
    report = reviewed(BASE, with_values(level="long enough", imgae="long enough"))

    assert "`imgae`" in only(report, "helm-value-unused").message


def test_a_misspelt_key_in_a_list():
    ports = "{{- range .Values.hosts }}\n  {{ .name }}: {{ .port | default 1 | quote }}\n{{- end }}"
    defaults = VALUES + "hosts: [{name: a, port: 1}]"
    files = chart_files(values=defaults, templates={"config.yaml": TEMPLATE + ports})

    report = reviewed(own_chart(files), with_values(hosts=[{"name": "b", "prot": 2}]))

    assert "`hosts[0].port`" in only(report, "helm-value-unused").hint


def test_a_subchart_goes_by_its_alias():
    parent = chart_files("shop", dependencies=[{"name": "web", "version": "*", "alias": "front"}])
    base = own_chart(parent | under("charts/web", CHART))

    found = only(reviewed(base, with_values(front={"replicaCont": 2})), "helm-value-unused")

    assert "`front.replicaCount`" in found.hint


@pytest.mark.parametrize(("allowed", "is_unused"), [(["red"], False), (["red", "redx"], True)])
def test_the_schema_still_has_its_say_on_a_value_that_no_template_reads(allowed, is_unused):
    schema = json.dumps({"properties": {"colour": {"enum": allowed}}})
    base = own_chart(CHART | {"values.schema.json": schema})

    report = reviewed(base, with_values(colour="red"))

    assert ("helm-value-unused" in [each.rule for each in report.findings]) == is_unused
