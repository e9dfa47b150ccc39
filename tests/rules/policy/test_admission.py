"""ValidatingAdmissionPolicies, judged by the real API server."""

from ci_bot.report import json as json_report
from tests.support.kubernetes import shared_server
from tests.support.objects import deployment
from tests.support.repos import config_map, manifest, secret
from tests.support.reviews import fleet, line_of, loud, only, reviewed

API, KIND = "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"
FEW = {"expression": "object.spec.replicas <= 3", "message": "at most three"}


def policy(name, *validations, resource=("apps", "deployments"), spec=None, **binding):
    rule = {"apiGroups": [resource[0]], "apiVersions": ["*"], "resources": [resource[1]]}
    constraints = {"resourceRules": [rule | {"operations": ["CREATE", "UPDATE"]}]}
    spec = {"matchConstraints": constraints, "validations": list(validations)} | (spec or {})
    binding = {"policyName": name, "validationActions": ["Deny"]} | binding
    texts = (
        manifest(API, k, name, "", spec=s) for k, s in ((KIND, spec), (f"{KIND}Binding", binding))
    )
    return {f"clusters/prod/{name}.yaml": "---\n".join(texts)}


def web(replicas, name="web", **fields):
    return {f"apps/{name}.yaml": deployment(name, replicas=replicas, **fields)}


def checked(base, change):
    return reviewed(base, change, apiserver=shared_server())


def test_only_the_cluster_with_the_policy_denies_and_an_old_breach_does_not_block():
    base = fleet("dev", "prod") | web(1) | web(9, "old") | policy("few", FEW)

    report = checked(base, web(5) | web(9, "old", container={"image": "old:2"}))

    found = only(report, "admission-denied")
    assert (found.clusters, found.related[0].file) == (("prod",), "clusters/prod/few.yaml")
    assert found.location[:2] == ("apps/web.yaml", line_of(base["apps/web.yaml"], "replicas"))
    assert "`few` denies `Deployment default/web`: `at most three`" in found.message
    assert [e.object for e in report.findings if not e.new] == ["Deployment/default/old"]
    # The server has forgotten the policy.
    assert checked(fleet() | web(1), web(5)).findings == ()


def test_a_new_policy_meets_the_objects_that_are_there():
    found = only(checked(fleet() | web(5), policy("few", FEW)), "admission-denied")

    assert found.location.file == "apps/web.yaml"


def test_parameters_namespaces_actions_errors_and_secrets():
    limit = {
        "expression": "object.spec.replicas <= int(params.data.most) // params: see the docs",
        "messageExpression": "'at most ' + params.data.most",
    }
    strict = {"namespaceSelector": {"matchLabels": {"tier": "strict"}}}
    reference = {"name": "limits", "namespace": "default", "parameterNotFoundAction": "Deny"}
    shrinks = {"expression": "oldObject == null || object.spec.replicas <= oldObject.spec.replicas"}
    quoting = {"expression": "false", "messageExpression": "'is ' + string(object.data.token)"}
    takes = {"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}}
    base = fleet() | web(1, "loose") | {"apps/limits.yaml": config_map("limits", most="2")}
    base["apps/shop.yaml"] = manifest(
        "v1", "Namespace", "shop", "", metadata={"labels": {"tier": "strict"}}
    )
    base |= policy("limit", limit, spec=takes, paramRef=reference, matchResources=strict)
    base |= policy("growth", shrinks, validationActions=["Warn"])
    base |= policy("audit", {"expression": "false"}, validationActions=["Audit"])
    base |= policy("paused", {"expression": "object.metadata.name != 'web' ||\nobject.spec.paused"})
    base |= policy("tokens", quoting, resource=("", "secrets"))
    base |= policy("who", {"expression": "request.userInfo.username == 'flux'"})
    change = web(3, namespace="shop") | web(3, "loose")

    report = checked(base, change | {"apps/login.yaml": secret("login", token="canary-value")})

    said = {
        (e.rule, e.message.split("`")[1], e.object)
        for e in report.findings
        if "admission" in e.rule
    }
    assert said == {
        ("admission-denied", "limit", "Deployment/shop/web"),
        ("admission-denied", "paused", "Deployment/shop/web"),
        ("admission-denied", "tokens", "Secret/default/login"),
        ("admission-warns", "growth", "Deployment/default/loose"),
        ("admission-not-checked", "limit", None),
        ("admission-not-checked", "who", None),
    }
    text = json_report.render(report)
    assert "at most 2" in text
    assert "canary-value" not in text
    assert "Y2FuYXJ5" not in text


def test_without_a_server_the_policy_is_not_checked():
    report = reviewed(fleet() | web(1) | policy("few", FEW), web(5))

    assert loud(report) == []
    assert "admission-not-checked" in [each.rule for each in report.findings]
