"""Each format leads from a finding to its rule."""

import json
from dataclasses import replace

from ci_bot.core.findings import RuleText, Severity
from ci_bot.report import html, markdown, sarif, terminal
from tests.report.samples import WRONG_TYPE, report_of

RULE = RuleText(WRONG_TYPE.rule, Severity.ERROR, "It is <wrong>.", "`a: 1`", "Quote it.")
REPORT = report_of([WRONG_TYPE, replace(WRONG_TYPE, rule="house/own")], rules=(RULE,))
PAGE = "https://bot.example/reports/1"


def test_sarif_has_the_help_of_a_built_in_rule_and_some_for_a_house_rule():
    rules = json.loads(sarif.render(REPORT))["runs"][0]["tool"]["driver"]["rules"]
    helps = {rule["id"]: rule["help"]["text"] for rule in rules}

    assert helps[RULE.id] == "It is <wrong>.\n\nExample: `a: 1`\n\nFix: Quote it."
    assert helps["house/own"]


def test_the_page_explains_the_rules_that_it_links_to():
    page = html.render(REPORT)

    assert page.count('href="#rule-') == page.count(f'id="rule-{RULE.id}"') == 1
    assert "It is &lt;wrong&gt;." in page


def test_a_comment_links_to_the_rule_only_where_there_is_a_page():
    link = f"[`{RULE.id}`]({PAGE}#rule-{RULE.id})"

    assert link in markdown.render(REPORT, report_url=PAGE)
    assert link in markdown.finding(WRONG_TYPE, None, markdown.rule_urls(REPORT, PAGE))
    assert "#rule-house" not in markdown.render(REPORT, report_url=PAGE)
    assert "#rule-" not in markdown.render(REPORT)


def test_the_terminal_names_the_command_once():
    assert terminal.render(REPORT).count("ci-bot rules ID") == 1
    assert "ci-bot rules" not in terminal.render(report_of())
