import itertools

import pytest

from ci_bot.core.git.tree import Tree
from ci_bot.core.yaml.values import load
from ci_bot.flux.fetching.failures import Broken
from ci_bot.flux.fetching.semver import Range, SemVer
from ci_bot.flux.helm.template import TemplateJob, template
from tests.support.hosts import chart_files

OPERATORS = ("", "=", "!=", ">", ">=", "=>", "<", "<=", "~", "~>", "^")
BOUNDS = ("*", "0", "0.0", "0.0.0", "0.0.3", "0.2", "0.2.3", "1", "1.x", "1.2", "v1.2.X", "1.2.3")
RANGES = [
    *map("".join, itertools.product(OPERATORS, (*BOUNDS, "1.2.3-rc.2", "1.2-0", "1.2.3+b"))),
    *("1.2 - 1.4", ">= 1.2, < 2", ">1.0.0-0 <2", "<0.1 || >=1.3.0 <2.0.0", ">=1.2.3-a || 2.x"),
]
VERSIONS = [
    *("0.0.0", "0.0.3", "0.0.4", "0.1.0", "0.2.3", "0.2.9", "0.3.0", "1.0.0", "1.2.0", "v1.2.3"),
    *("1.2.3-rc.2", "1.2.3-rc.10", "1.2.3-1", "1.2.3+a", "1.2.4", "1.3.0-a", "1.4.5", "2.0.0"),
]


def test_ranges_agree_with_the_library_in_helm():
    text = """
{{- range $range := .Values.ranges }}
{{ quote $range }}: [{{ range $.Values.versions }}{{ semverCompare $range . }}, {{ end }}]
{{- end }}"""
    chart = Tree.of(chart_files(templates={"a.yaml": text}))
    [answer] = template(TemplateJob(chart, {"ranges": RANGES, "versions": VERSIONS}))
    ours = {r: [Range(r).allows(SemVer.parse(v)) for v in VERSIONS] for r in RANGES}
    assert ours == load(answer.text)


@pytest.mark.parametrize(
    "text", ["", "latest", "1.2.3.4", ">=1 <", "1,", "1 ||", "9" * 600], ids=len
)
def test_what_is_no_range(text):
    with pytest.raises(Broken):
        Range(text)
