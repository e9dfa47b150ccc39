import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from ci_bot.core.config.settings import json_schema
from tests.support.objects import claim
from tests.support.repos import config_map, flux_kustomization
from tests.support.reviews import fleet, loud, only, reviewed

FILE = ".ci-bot.yaml"
BASE = fleet("dev", "prod") | {
    "apps/a.yaml": config_map("a"),
    "apps/data/claim.yaml": claim("data"),
}
DELETION = {"apps/data/claim.yaml": None}


@pytest.mark.parametrize(
    ("setting", "left"),
    [
        ("severity: off", []),
        ("severity: error", [("error", ("dev", "prod"))]),
        ("severity: off, clusters: ['d*']", [("warning", ("prod",))]),
        ("severity: error, clusters: [prod]", [("error", ("prod",)), ("warning", ("dev",))]),
        ("severity: off, paths: [apps/data/]", []),
        ("severity: off, paths: ['**/claim.yaml']", []),
        ("severity: off, paths: [infra]", [("warning", ("dev", "prod"))]),
        ("severity: off, objects: ['*/default/data']", []),
        ("severity: off, objects: ['*/other']", [("warning", ("dev", "prod"))]),
    ],
)
def test_a_rule_can_be_changed_by_path_cluster_or_object(setting, left):
    report = reviewed(BASE | {FILE: f"rules: [{{rule: prunes-*, {setting}}}]"}, DELETION)

    assert [(each.severity, each.clusters) for each in loud(report)] == left


def test_a_change_cannot_silence_its_own_findings():
    report = reviewed(BASE, DELETION | {FILE: "rules: [{rule: '*', severity: off}]"})

    assert [each.rule for each in report.findings] == ["prunes-data", "settings-changed"]


def test_not_checked_can_block():
    change = {"clusters/dev/other.yaml": flux_kustomization("other", "./", "elsewhere")}

    assert reviewed(BASE, change).verdict == "pass"
    assert reviewed(BASE | {FILE: "unchecked_blocks: true"}, change).verdict == "fail"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("# x\nvariabels: {}", 2, "`variables`"),
        ("clusters:\n  dev:\n    fluxVersion: 2.8", 3, "`flux_version`"),
        ("clusters:\n  dev:\n    flux_version: latest", 3, "no Flux version"),
        ("clusters:\n  prd:\n    branch: x", 2, "`prod`"),
        ("rules:\n- rule: prunes-data\n  severity: fatal", 3, "`warning`"),
        ("rules:\n- severity: off\n  rule: prune-data", 3, "`prunes-data`"),
        ("rules:\n- rule: prunes-data", 2, "changes nothing"),
        ("discover: true\nrules: {}", 2, "must be a list"),
        ("discover: true\ndiscover: false", 2, "twice"),
        ("rules:\n\t- a", 2, "not valid YAML"),
        ("- a", 1, "must be a map"),
    ],
)
def test_a_mistake_is_reported_at_its_line(text, line, words):
    finding = only(reviewed(BASE, {FILE: text}), "invalid-settings")

    assert finding.location[:2] == (FILE, line)
    assert words in f"{finding.message} {finding.hint}"


def test_a_mistake_on_main_blocks_nobody_and_can_be_repaired():
    broken = BASE | {FILE: "rules: {"}

    assert [
        each.new
        for each in reviewed(
            broken, {"apps/a.yaml": "# Only a note.\n" + BASE["apps/a.yaml"]}
        ).findings
    ] == [False]
    assert loud(reviewed(broken, {FILE: "rules: []"})) == []


def test_the_examples_in_the_docs_fit_the_schema():
    validator = jsonschema_rs.validator_for(json_schema())
    page = (Path(__file__).parents[3] / "docs/configuration.md").read_text()
    examples = [yaml.safe_load(text) for text in re.findall(r"```yaml\n(.*?)```", page, re.S)]

    assert len(examples) > 2
    assert [str(error) for each in examples for error in validator.iter_errors(each)] == []
    assert not validator.is_valid({"unknown": 1})
