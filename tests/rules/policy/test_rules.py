import re
from pathlib import Path

import pytest

from ci_bot.core.tools import cel
from ci_bot.core.tools.cel_evaluator import TOO_COSTLY
from ci_bot.report import json as json_report
from tests.support.objects import deployment
from tests.support.repos import dump, secret
from tests.support.reviews import fleet, line_of, loud, only, reviewed

TAGGED = "object.spec.template.spec.containers.all(c, c.image.matches(':[0-9]+[.][0-9.]+$'))"


def ruled(expression=TAGGED, match=None, more=None, **fields):
    rule = {"id": "tags", "expression": expression, "message": "Use a release tag"} | fields
    rule["match"] = match or {"kinds": ["Deployment"]}
    return {".ci-bot.yaml": dump({"house_rules": [rule]} | (more or {}))}


def web(image="web:1.0.0", **spec):
    return {"apps/web.yaml": deployment(container={"image": image}, **spec)}


BASE = fleet("dev", "prod") | web()


def test_a_rule_for_some_clusters():
    base = BASE | ruled(match={"kinds": ["Deploy*"], "clusters": ["prod*"]}, hint="Ask for one.")

    report = reviewed(base, web("web:main"))

    found = only(report, "house/tags")
    assert (report.verdict, found.clusters, found.hint) == ("fail", ("prod",), "Ask for one.")
    assert found.location[:2] == ("apps/web.yaml", line_of(BASE["apps/web.yaml"], "image:"))
    assert found.message == "`Deployment default/web`: Use a release tag."


def test_an_old_breach_blocks_only_when_it_is_touched():
    base = BASE | ruled() | web("web:main")

    assert reviewed(base, web("web:main", replicas=2)).verdict == "pass"
    assert reviewed(base, web("web:next")).verdict == "fail"
    assert reviewed(base, web("web:2.0")).findings == reviewed(BASE, web("web:2.0")).findings


def test_the_old_object_and_the_cluster():
    rule = "cluster.name != 'prod' || object.spec.replicas >= oldObject.spec.replicas"
    base = BASE | web(replicas=3) | ruled(rule, {"operations": ["update"]}, severity="warning")

    found = only(reviewed(base, web(replicas=2)), "house/tags")

    assert (found.severity, found.clusters) == ("warning", ("prod",))


def test_a_deletion():
    base = BASE | {"apps/db.yaml": deployment("db")} | ruled("false", {"operations": ["delete"]})

    assert only(reviewed(base, {"apps/db.yaml": None}), "house/tags").location.side == "base"


def test_what_is_not_selected_or_is_switched_off():
    off = {"rules": [{"rule": "house/tags", "severity": "off"}]}
    for rule in (ruled(match={"labels": "tier=front"}), ruled(more=off)):
        report = reviewed(BASE | rule, web("web:main"))

        assert [each for each in report.findings if each.severity != "notice"] == []


def test_a_change_cannot_remove_the_rule_that_judges_it():
    only(reviewed(BASE | ruled(), web("web:main") | {".ci-bot.yaml": None}), "house/tags")


def test_an_unknown_value_is_not_checked():
    outside = fleet(postBuild={"substituteFrom": [{"kind": "Secret", "name": "outside"}]})

    report = reviewed(outside | web() | ruled(), web("web:${TAG}"))

    assert loud(report) == []
    assert "house-rule-not-checked" in [each.rule for each in report.findings]


def test_a_rule_without_a_result_is_broken_and_quotes_no_secret():
    added = {"apps/db.yaml": deployment("db")}
    missing = only(reviewed(BASE | ruled("object.spec.paused"), added), "house/tags")
    base = BASE | ruled("{'a': true}[object.stringData.token]", {"kinds": ["Secret"]})
    report = reviewed(base, {"apps/login.yaml": secret("login", token="canary-value")})

    assert 'no field "paused"' in missing.message
    assert report.verdict == "fail"
    assert "canary-value" not in json_report.render(report)


@pytest.mark.parametrize(
    ("rule", "at"),
    [
        (ruled("object.spec >"), "expression"),
        (ruled("objekt.spec"), "expression"),
        (ruled("1 + 1"), "expression"),
        (ruled(id="Two Words"), "id"),
    ],
)
def test_a_mistake_in_a_rule(rule, at):
    found = only(reviewed(BASE, rule), "invalid-settings")

    assert found.location.line == line_of(rule[".ci-bot.yaml"], f"{at}:")


def test_the_cost_limit_stops_one_rule_and_not_the_next():
    variables = {"object": {"items": list(range(200)), "huge": 2**70}, "oldObject": None}
    loops = "object.items.all(a, object.items.all(b, true))"
    doubling = "['0123456789']" + ".map(s, s + s).map(s, s.replace('0', s))" * 6 + "[0] == ''"
    jobs = [(each, variables) for each in (loops, doubling, doubling, "object.huge > 1")]

    assert cel.evaluate(jobs) == [TOO_COSTLY, TOO_COSTLY, TOO_COSTLY, True]


def test_the_examples_in_the_docs_are_valid():
    page = (Path(__file__).parents[3] / "docs/house-rules.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", page, re.S)

    report = reviewed(BASE, {".ci-bot.yaml": "".join(examples)})

    assert [each.rule for each in report.findings] == ["settings-changed"]
