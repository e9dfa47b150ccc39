"""Kyverno policies, judged by the real program."""

from ci_bot.core.findings import Severity
from ci_bot.core.tools.programs import KYVERNO
from tests.support.charts import notices, own_chart, release
from tests.support.kubernetes import shared_server
from tests.support.objects import deployment
from tests.support.repos import manifest
from tests.support.reviews import fleet, line_of, loud, only, reviewed

TAGGED = {"spec": {"containers": [{"image": "!*:latest"}]}}


def policy(name, pattern, kind="Pod", action="Enforce", **rule):
    rule = {"name": name, "match": {"any": [{"resources": {"kinds": [kind]}}]}} | rule
    if pattern:
        rule["validate"] = {"failureAction": action, "message": "No.", "pattern": pattern}
    text = manifest("kyverno.io/v1", "ClusterPolicy", name, "", spec={"rules": [rule]})
    return {f"clusters/prod/{name}.yaml": text}


def web(name, tag="latest", **fields):
    return {f"apps/{name}.yaml": deployment(name, {"image": f"web:{tag}"}, **fields)}


def test_only_a_real_breach_is_denied():
    base = fleet() | policy("tagged", TAGGED) | policy("audit", {"kind": "x"}, action="Audit")
    # These two hold, by the server's default and by a mutation.
    base |= policy("restarts", {"spec": {"restartPolicy": "Always"}})
    owned = {"metadata": {"labels": {"owner": "us"}}}
    base |= policy("own", None, "Deployment", mutate={"patchStrategicMerge": owned})
    base |= policy("owned", owned, "Deployment")
    spec = {"exceptions": [{"policyName": "tagged", "ruleNames": ["autogen-tagged"]}]}
    spec["match"] = {"any": [{"resources": {"kinds": ["Deployment"], "names": ["excused"]}}]}
    base["apps/x.yaml"] = manifest("kyverno.io/v2", "PolicyException", "x", "default", spec=spec)
    change = web("bad") | web("good", "1") | web("excused") | web("dns", namespace="kube-system")

    report = reviewed(base, change, apiserver=shared_server())

    found = only(report, "admission-denied")
    assert found.severity is Severity.ERROR
    assert found.location[:2] == ("apps/bad.yaml", line_of(change["apps/bad.yaml"], "image"))
    assert notices(report, "admission-not-checked") == []


def test_a_new_rule_lets_an_existing_breach_be_updated():
    found = only(reviewed(fleet() | web("old"), policy("tagged", TAGGED)), "admission-denied")

    assert found.severity is Severity.WARNING


def test_custom_kinds_are_judged_beside_a_policy_in_cel():
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"]}
    spec = {
        "matchConstraints": {
            "resourceRules": [rule | {"resources": ["deployments", "helmreleases"]}]
        },
        "validationActions": ["Deny"],
        "validations": [{"expression": "object.metadata.name != 'bad'"}],
    }
    base = own_chart() | policy("timeout", {"spec": {"timeout": "?*"}}, "HelmRelease")
    base |= policy("tagged", TAGGED)
    base["apps/cel.yaml"] = manifest(
        "policies.kyverno.io/v1", "ValidatingPolicy", "c", "", spec=spec
    )

    report = reviewed(base, web("bad", "1") | web("good", "1") | {"apps/b.yaml": release("b")})

    assert {e.object for e in loud(report)} == {"Deployment/default/bad", "HelmRelease/shop/b"}
    [notice] = notices(report, "admission-not-checked")
    assert "only on built-in kinds" in notice.message


def test_the_program_is_needed_only_for_a_rule_that_it_can_run(monkeypatch):
    monkeypatch.setenv(KYVERNO.setting, "/nowhere/kyverno")
    context = [{"name": "pods", "apiCall": {"urlPath": "/api/v1/pods"}}]
    base = fleet() | policy("asks", TAGGED, context=context) | policy("other", TAGGED, "Service")

    report = reviewed(base, web("web"))

    assert loud(report) == []
    assert "reads from the cluster" in notices(report, "admission-not-checked")[0].message
    only(reviewed(fleet() | policy("tagged", TAGGED), web("web")), "could-not-check")
