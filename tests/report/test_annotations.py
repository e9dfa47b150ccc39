"""SARIF and Code Quality."""

import json
from dataclasses import replace

from ci_bot.core.findings import Location
from ci_bot.report import codequality, sarif
from tests.report import samples
from tests.report.samples import DATA_LOSS, UNCHECKED, WRONG_TYPE, report_of


def results(*findings):
    return json.loads(sarif.render(report_of(findings)))["runs"][0]["results"]


def issues(*findings):
    return json.loads(codequality.render(report_of(findings)))


def test_sarif_has_levels_rules_and_what_is_new():
    document = json.loads(sarif.render(samples.errors()))
    (run,) = document["runs"]
    assert document["version"] == "2.1.0"
    assert [(r["level"], r["baselineState"]) for r in run["results"]] == [
        ("error", "new"),
        ("warning", "new"),
        ("error", "unchanged"),
        ("note", "new"),
    ]
    rules = {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert rules == {result["ruleId"] for result in run["results"]}


def test_sarif_has_the_place_the_cause_and_the_fix():
    (result,) = results(replace(WRONG_TYPE, location=Location("my apps/#1.yaml", 8)))
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "my%20apps/%231.yaml"
    assert place["region"] == {"startLine": 8}
    assert all(part in result["message"]["text"] for part in ("a number", "`dev`", WRONG_TYPE.hint))
    assert result["relatedLocations"][0]["physicalLocation"]["region"] == {"startLine": 16}
    assert result["fixes"][0]["artifactChanges"][0]["replacements"] == [
        {
            "deletedRegion": {"startLine": 16, "endLine": 16},
            "insertedContent": {"text": WRONG_TYPE.fix.text},
        }
    ]


def test_a_value_cannot_become_a_sarif_link():
    (result,) = results(replace(WRONG_TYPE, message="`[a](https://example.com)` is wrong."))
    assert result["message"]["text"].startswith(r"`\[a\](https://example.com)`")


def test_only_what_blocks_is_a_blocker():
    found = issues(*samples.errors().findings)
    assert [issue["severity"] for issue in found] == ["blocker", "minor", "major", "info"]
    assert found[0]["check_name"] == "substitution-changes-type"
    assert found[0]["location"] == {"path": "apps/approle.yaml", "lines": {"begin": 8}}


def test_fingerprints_are_unique_and_survive_a_moved_line():
    moved = replace(WRONG_TYPE, location=Location("apps/approle.yaml", 30))
    first, second = (issue["fingerprint"] for issue in issues(WRONG_TYPE, moved))
    assert first != second
    assert issues(moved)[0]["fingerprint"] == first


def test_a_finding_without_a_line_on_the_head_still_gets_a_place():
    removed, nowhere = issues(replace(DATA_LOSS, location=Location("a.yaml", 9, "base")), UNCHECKED)
    assert removed["location"] == {"path": "a.yaml", "lines": {"begin": 1}}
    assert removed["description"].startswith("At line 9 before this change")
    assert nowhere["location"]["path"] == ".ci-bot.yaml"


def test_no_findings_is_an_empty_list():
    assert results() == issues() == []


def test_a_hold_is_an_error_in_sarif_until_it_is_accepted():
    held = replace(DATA_LOSS, stakes=("0123456789",))
    accepted = report_of([held]).accepted({"0123456789": "maintainer"}).findings

    assert [results(each)[0]["level"] for each in (held, *accepted)] == ["error", "warning"]
