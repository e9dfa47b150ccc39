import json
from pathlib import Path

import jsonschema_rs

from ci_bot.cli.rules import EXAMPLES, HOLDS_IF
from ci_bot.rules.api import all_rules
from scripts.generate_rule_examples import examples
from tests.support.cases import Case
from tests.support.repos import ci_bot

ROOT = Path(__file__).parents[2]


def test_the_rules_page_is_what_the_rules_say():
    page = ci_bot(ROOT, "rules", "--format", "markdown").stdout
    assert page == (ROOT / "docs/rules.md").read_text(), "run `make format`"


def test_the_examples_are_what_the_cases_say():
    assert examples() == EXAMPLES.read_text(), "run `make format`"


def test_a_rule_shows_its_failing_and_mended_lines_outside_any_clone(tmp_path):
    shown = ci_bot(tmp_path, "rules", "apiserver-warning").stdout

    assert "-        memory: 512m\n+        memory: 256Mi\n" in shown


def test_it_says_which_rules_hold(tmp_path):
    rules = {e["id"]: e for e in json.loads(ci_bot(tmp_path, "rules", "--format", "json").stdout)}
    listed = {each.split()[0]: each for each in ci_bot(tmp_path, "rules").stdout.splitlines()}

    assert (rules["prunes-data"]["severity"], rules["prunes-data"]["holds"]) == ("warning", True)
    assert rules["unprotected-move"]["holds_if"] == "data is at stake"
    assert listed["prunes-data"].split()[1] == "hold"
    assert "warning or hold" in listed["unprotected-move"]
    assert listed["object-dropped"].split()[1:3] == ["warning", "Flux"]


def test_each_rule_that_holds_a_case_is_shown_as_one_that_can():
    errors = {each.id for each in all_rules().values() if each.severity == "error"}
    declared = {each.id for each in all_rules().values() if each.holds}
    assert HOLDS_IF.keys() <= all_rules().keys() - errors - declared

    for case in Case.all():
        named = {each.get("rule") for each in case.header["expect"].get("findings", [])}
        if case.header["expect"]["verdict"] == "hold" and named and None not in named:
            assert named & {*errors, *declared, *HOLDS_IF}, case.name


def test_one_rule_is_explained_and_a_misspelt_one_is_suggested():
    assert "prune: disabled" in ci_bot(ROOT, "rules", "prunes-data").stdout
    done = ci_bot(ROOT, "rules", "prune-data")
    assert done.returncode == 2
    assert "Did you mean prunes-data?" in done.stderr


def test_the_schema_offers_the_ids_and_allows_globs_and_house_rules(tmp_path):
    schema = json.loads(ci_bot(tmp_path, "init", "--schema").stdout)
    offered = schema["$defs"]["RuleSetting"]["properties"]["rule"]["anyOf"][0]["enum"]

    assert "invalid-settings" in offered
    for rule in ("invalid-settings", "helm-*", "house/pinned"):
        assert jsonschema_rs.is_valid(schema, {"rules": [{"rule": rule, "severity": "off"}]})
