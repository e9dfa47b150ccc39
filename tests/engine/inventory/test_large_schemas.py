"""A large values.schema.json is checked in this process. Real helm must say the same."""

import json

import pytest

from ci_bot.core.git.tree import Tree
from ci_bot.flux.helm.template import HelmFailure, TemplateJob, template
from ci_bot.flux.helm.values_schema import quick_check
from tests.support.charts import under
from tests.support.hosts import chart_files

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
PRINTED = "kind: A\nvalues: {{ toJson .Values }}\n"
NUMBER = {"properties": {"a": {"type": "integer"}}}
GLOBAL = {"properties": {"global": NUMBER}}


def chart(schema=None, defaults="", name="web", text=PRINTED, **about):
    files = chart_files(name, templates={"a.yaml": text}, values=defaults, **about)
    large = {"description": "." * 20_000}
    return files | ({} if schema is None else {"values.schema.json": json.dumps(schema | large)})


def with_subchart(schema, defaults="", folder="db", **entry):
    parent = chart(dependencies=[{"name": "db", "version": "1.0.0"} | entry])
    return parent | under(f"charts/{folder}", chart(schema, defaults, "db"))


def field(**schema):
    return chart(DRAFT_7 | {"properties": {"a": schema}})


# A chart, its values, and whether helm takes them.
ROWS = {
    "fits": (chart(NUMBER), {"a": 1}, True),
    "wrong type": (chart(NUMBER), {"a": "x"}, False),
    "wrong default": (chart(NUMBER, "a: x\n"), {}, False),
    "required default": (chart({"required": ["a"]}, "a: 1\n"), {}, True),
    "null removes what is required": (chart({"required": ["a"]}, "a: 1\n"), {"a": None}, False),
    "null without a default": (chart(NUMBER), {"a": None}, False),
    "mended by a template": (
        chart(NUMBER) | {"templates/deep/a.yaml": '{{ $_ := set .Values "a" 1 }}'},
        {"a": "x"},
        False,
    ),
    "template fails": (chart(NUMBER, text='{{ fail "no" }}'), {}, False),
    "subchart fits": (with_subchart(NUMBER), {"db": {"a": 1}, "a": "x"}, True),
    "subchart": (with_subchart(NUMBER), {"db": {"a": "x"}}, False),
    "subchart in another folder": (with_subchart(NUMBER, folder="x"), {"db": {"a": "x"}}, False),
    "null in a subchart": (
        with_subchart({"required": ["a"]}, "a: 1\n"),
        {"db": {"a": None}},
        False,
    ),
    "alias": (with_subchart(NUMBER, alias="main"), {"main": {"a": "x"}}, False),
    "switched off": (with_subchart(NUMBER, condition="up"), {"up": False, "db": {"a": "x"}}, True),
    "global": (with_subchart(GLOBAL), {"global": {"a": "x"}}, False),
    "global is not allowed": (with_subchart({"additionalProperties": False}), {}, False),
    "one of two schemas": (
        with_subchart({}) | {"values.schema.json": json.dumps(NUMBER)},
        {"a": "x"},
        False,
    ),
    "format": (field(format="ipv4"), {"a": "x"}, False),
    "format semver": (field(format="semver"), {"a": "x"}, False),
    "format duration": (field(format="duration"), {"a": "5m"}, False),
    "format uuid": (field(format="uuid"), {"a": "x"}, False),
    "look ahead": (field(pattern="^(?!x)"), {}, False),
    "many repeats": (field(pattern="^.{1,1024}$"), {"a": "x"}, False),
    "escaped code point": (field(pattern="^[\\u0020-\\u007e]+$"), {"a": "x"}, False),
    "space beyond ASCII": (field(pattern="^\\s$"), {"a": "\u00a0"}, False),
    "reference to nothing": (field(**{"$ref": "#/definitions/none"}), {}, False),
    "no such type": (field(type="int"), {}, False),
    "dependencies": (chart({"dependencies": {"a": ["b"]}}), {"a": 1}, False),
    "schema without a chart": (chart(NUMBER) | {"charts/_old/values.schema.json": "{}"}, {}, True),
}


@pytest.mark.parametrize("name", ROWS)
def test_the_answer_is_that_of_helm(name):
    files, values, is_taken = ROWS[name]
    job = TemplateJob(Tree.of(files), values)

    quick, real = template(job), template(job, shortcuts=False)

    assert isinstance(real, HelmFailure) is not is_taken, real
    assert quick == real


def test_only_a_large_schema_is_checked_here():
    small = chart() | {"values.schema.json": json.dumps(NUMBER)}

    assert quick_check(Tree.of(chart(NUMBER)))({"a": 1})
    assert quick_check(Tree.of(with_subchart(NUMBER)))({"db": {"a": 1}})
    assert quick_check(Tree.of(small)) is None
