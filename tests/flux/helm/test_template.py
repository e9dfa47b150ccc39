import json
from dataclasses import replace

import pytest

from ci_bot.core.git.tree import Tree
from ci_bot.core.yaml.values import load
from ci_bot.flux.helm.capabilities import CapabilityQueries
from ci_bot.flux.helm.masking import RANDOM, marked_object, second_run
from ci_bot.flux.helm.release import ValuesEntry, compose
from ci_bot.flux.helm.template import TemplateJob, ValuesViolation, as_upgrade, template
from tests.support.hosts import chart_files, closed_port


def job(text, values=None, **files):
    return TemplateJob(Tree.of(chart_files(templates={"a.yaml": text}) | files), values or {})


def only(job):
    [document] = template(job)
    return load(document.text)


def test_documents_know_their_template():
    crds = {"crds/all.yaml": "kind: A\n---\nkind: B\n"}
    documents = template(replace(job("kind: C\n---\n# nothing\n---\nkind: D", **crds), crds=True))
    assert [(d.template, d.from_crds_folder) for d in documents if load(d.text)] == [
        *[("web/crds/all.yaml", True)] * 2,
        *[("web/templates/a.yaml", False)] * 2,
    ]


@pytest.mark.parametrize(
    ("text", "problem", "line", "action"),
    [
        ("\na: {{ .Values.x.y }}", "nil pointer evaluating interface {}.y", 2, ".Values.x.y"),
        ('{{ required "x is\\nneeded" .Values.x }}', "x is needed", 1, ""),
        ("\n\n{{ nothing }}", 'function "nothing" not defined', 3, ""),
        ("a: b: c", "its output is not valid YAML: yaml: mapping values are not", 0, ""),
    ],
)
def test_failures(text, problem, line, action):
    failure = template(job(text))
    assert failure.problem.startswith(problem)
    assert (failure.places[0], failure.action) == (("web/templates/a.yaml", line), action)


def test_schema_violations():
    inner = {"additionalProperties": False, "properties": {"l": {"items": {"type": "string"}}}}
    schema = {"values.schema.json": json.dumps({"properties": {"m": inner}})}
    assert template(job("", {"m": {"l": ["a", 1], "typo": 1}}, **schema)).violations == (
        ValuesViolation("web", ("m", "l", 1), "got number, want string"),
        ValuesViolation("web", ("m", "typo"), "the chart has no such value"),
    )


def test_a_schema_that_needs_the_network_is_left_out():
    with closed_port() as port:
        schema = {"values.schema.json": json.dumps({"$ref": f"http://127.0.0.1:{port}/a.json"})}
        assert only(job("a: b", **schema)) == {"a": "b"}


def test_only_what_is_random_is_marked():
    text = """kind: Secret
{{- $password := randAlphaNum 20 }}
metadata:
  name: migrate-{{ randAlpha 8 | lower }}
  annotations: {day: {{ now | date "2006" | quote }}, sum: a{{ sha256sum $password }}, word: "now"}
stringData:
  file: {{ printf "level: info\\nurl: db://me:%s@host" $password | quote }}
data:
  key: {{ b64enc $password }}
  file: {{ printf "level: info\\npassword: %s" $password | b64enc }}"""
    first = job(text)
    assert marked_object(only(first), only(second_run(first)), lambda _: RANDOM) == {
        "kind": "Secret",
        "metadata": {
            "name": f"migrate-{RANDOM}",
            "annotations": {"day": RANDOM, "sum": RANDOM, "word": "now"},
        },
        "stringData": {"file": f"level: info\nurl: db://me:{RANDOM}@host"},
        "data": {"key": RANDOM, "file": f"level: info\npassword: {RANDOM}"},
    }
    assert second_run(job("a: {{ .Values.now }}")) is None


@pytest.mark.parametrize("question", ['Has "{}"', 'Has (printf "%s" "{}")'])
def test_a_chart_sees_the_api_versions_of_the_cluster(question):
    asked = ("policy/v1beta1", "policy/v1/PodDisruptionBudget", "example.com/v1/Thing")
    actions = (f"{{{{ $.Capabilities.APIVersions.{question.format(a)} }}}}" for a in asked)
    first = job(f"has: [{','.join(actions)}]")
    questions = CapabilityQueries(first.chart)
    assert questions.custom({}) == {("example.com", "v1", "Thing")}
    for version, has_beta in (((1, 24), True), (None, False)):
        chart = questions.answered_from(questions.served(version, set()))
        assert only(replace(first, chart=chart)) == {"has": [has_beta, True, False]}


def test_an_integer_from_a_target_path_stays_one():
    entries = [ValuesEntry("12345678", r"a\.b[1].c"), ValuesEntry("d: 12345678")]
    text = """a: {{ (index .Values "a.b" 1).c | quote }}\nd: {{ .Values.d | quote }}"""
    assert only(job(text, compose(entries, {}))) == {"a": "12345678", "d": "1.2345678e+07"}


def test_an_upgrade_has_the_next_revision():
    text = "a: [{{ .Release.IsUpgrade }}, {{ $.Release.Revision }}, {{ tpl .Values.b . }}]"
    first = job(text, {"b": '{{ printf "r%d" .Release.Revision }}'})
    assert only(first) == {"a": [False, 1, "r1"]}
    assert only(as_upgrade(first)) == {"a": [True, 2, "r2"]}
