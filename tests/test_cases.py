"""Runs each case in tests/cases. They share one API server, so `check` is called in process."""

import base64
import json
from pathlib import Path

import pytest

from ci_bot.core.config.source_loader import for_the_command_line
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.report import codequality, html, markdown, sarif, terminal
from ci_bot.report import json as json_format
from ci_bot.review.pipeline import Options, review
from ci_bot.rules.api import all_rules
from conformance.rules import breaches_of_case
from tests.support.cases import CANARY, Case, object_id, report_faults
from tests.support.kubernetes import shared_server
from tests.support.repos import ci_bot

# docs/conformance.md explains each.
KNOWN_BREACHES = {"hidden-path-from-unknown-variable"}


@pytest.mark.parametrize("case", Case.all(), ids=lambda case: case.name)
def test_case(case, tmp_path):
    repo, expect = case.unpack(tmp_path / "fleet"), case.header["expect"]
    options = Options(apiserver=shared_server(), sources=for_the_command_line(offline=True))

    with open_repository(repo.path) as repository:
        report = review(compare(repository, "main"), options)

    as_json = json_format.render(report)
    assert list(report_faults(expect, json.loads(as_json))) == [], as_json
    breaches = breaches_of_case(case.name, case.header, case.files, json.loads(as_json))
    assert bool(breaches) == (case.name in KNOWN_BREACHES), breaches
    printed = [each.render(report) for each in (markdown, html, sarif, codequality)]
    printed += [as_json, terminal.render(report, color=False, width=0)]
    hidden = [CANARY, base64.b64encode(CANARY.encode()).decode(), *expect.get("never_printed", [])]
    assert [text for text in hidden if text in "".join(printed)] == []
    for cluster in {want["cluster"] for want in expect.get("rendered", [])}:
        built = ci_bot(repo.path, "build", "--cluster", cluster, "--format", "json")
        objects = {object_id(each): each for each in json.loads(built.stdout)}
        for want in (want for want in expect["rendered"] if want["cluster"] == cluster):
            value = objects[want["object"]]
            for step in want["path"]:
                value = value[step]
            assert (value, type(value)) == (want["equals"], type(want["equals"]))


def test_every_rule_is_named_by_a_case_or_a_test():
    findings = (want for case in Case.all() for want in case.header["expect"].get("findings", []))
    in_cases = {want.get("rule") for want in findings}
    tests = "".join(path.read_text() for path in Path(__file__).parent.rglob("test_*.py"))

    untested = [rule for rule in all_rules() if rule not in in_cases and f'"{rule}"' not in tests]

    assert untested == [], "add a case for each: see tests/cases/README.md"
