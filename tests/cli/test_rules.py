import json
from pathlib import Path

import jsonschema_rs

from tests.support.repos import ci_bot

ROOT = Path(__file__).parents[2]


def test_the_rules_page_is_what_the_rules_say():
    page = ci_bot(ROOT, "rules", "--format", "markdown").stdout
    assert page == (ROOT / "docs/rules.md").read_text(), "run `make format`"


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
