"""PromQL, and the webhooks and constraints that nothing here runs."""

import pytest

from ci_bot.core.findings import Severity
from ci_bot.rules.policy.promql import parse_error
from tests.support.charts import greeter, notices, release, under
from tests.support.objects import deployment, namespace
from tests.support.repos import config_map, manifest
from tests.support.reviews import fleet, loud, only, reviewed


def webhook(name, group, resource, **fields):
    rule = {"apiGroups": [group], "resources": [resource], "operations": ["CREATE", "UPDATE"]}
    kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
    return manifest(*kind, "gate", "", webhooks=[{"name": name, "rules": [rule]} | fields])


def alert(expression):
    spec = {"groups": [{"name": "all", "rules": [{"alert": "Down", "expr": expression}]}]}
    kind = "monitoring.coreos.com/v1", "PrometheusRule"
    return {"apps/rule.yaml": manifest(*kind, "down", "default", spec=spec)}


@pytest.mark.parametrize("text", ["sum(up", "rate(up)", "rat(up[5m])", 'up{a=~"("}', "up[5M]"])
def test_invalid_expressions(text):
    assert parse_error(text)


@pytest.mark.parametrize(
    "text",
    [
        r'up{a=~"[\\w-.]+"}',
        "holt_winters(up[5m], 0.1, 0.2)",
        "rate(up[5m + 1m]) > 1_000",
        "up offset 0s",
        "up > ⟦LIMIT⟧",
        'count_over_time({app="web"} |= "error" [5m])',
        "(" * 4900 + "up" + ")" * 4900,
    ],
    ids=lambda text: text[:20],
)
def test_expressions_that_may_be_valid(text):
    assert parse_error(text) == ""


def test_a_bad_rule_is_an_error_only_with_the_operators_webhook():
    hook = webhook("prometheusrulemutate.monitoring.coreos.com", "*", "prometheusrules")
    base = fleet() | under("charts/web", greeter(templates={"hook.yaml": hook}))
    stack = {"apps/stack.yaml": release("kube-prometheus-stack")}

    assert only(reviewed(base, alert("sum(up")), "invalid-promql").severity is Severity.WARNING
    found = only(reviewed(base | stack, alert("sum(up")), "invalid-promql")
    assert found.severity is Severity.ERROR
    assert loud(reviewed(base | stack, alert("sum(up)"))) == []


def test_a_webhook_or_constraint_that_matches_is_listed_once():
    spec = {"match": {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}
    base = fleet() | {
        "apps/shop.yaml": namespace("shop"),
        "apps/other.yaml": namespace("other"),
        "apps/hook.yaml": webhook("a.example.com", "apps", "*", namespaceSelector=selector),
        "apps/rule.yaml": manifest(
            "constraints.gatekeeper.sh/v1beta1", "Repos", "r", "", spec=spec
        ),
    }
    places = {"a": "shop", "b": "shop", "c": "other"}
    change = {f"apps/{name}.yaml": deployment(name, namespace=n) for name, n in places.items()}

    found = notices(reviewed(base, change), "admission-not-checked")

    assert {e.location.file: e.message.count("Deployment") for e in found} == {
        "apps/hook.yaml": 2,
        "apps/rule.yaml": 3,
    }
    assert not notices(reviewed(base, {"apps/a.yaml": config_map("a")}), "admission-not-checked")
