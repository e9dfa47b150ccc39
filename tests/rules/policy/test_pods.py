"""Pod Security, LimitRanges and quotas on the real API server, and what the kubelet refuses."""

import pytest

from ci_bot.core.findings import Severity
from tests.support.charts import greeter, notices, own_chart
from tests.support.kubernetes import shared_server
from tests.support.objects import claim, deployment
from tests.support.repos import manifest
from tests.support.reviews import fleet, line_of, loud, only, reviewed

SAFE = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def shop(level="privileged"):
    labels = {"pod-security.kubernetes.io/enforce": level}
    return {"apps/shop.yaml": manifest("v1", "Namespace", "shop", "", metadata={"labels": labels})}


def web(name="web", replicas=1, pod=None, **container):
    return {f"apps/{name}.yaml": deployment(name, container, pod, "shop", replicas=replicas)}


def quota(hard, name="budget", **spec):
    text = manifest("v1", "ResourceQuota", name, "shop", spec={"hard": hard} | spec)
    return {f"apps/{name}.yaml": text}


def limits(**item):
    spec = {"limits": [{"type": "Container"} | item]}
    return {"apps/limits.yaml": manifest("v1", "LimitRange", "limits", "shop", spec=spec)}


def checked(base, change):
    return reviewed(base, change, apiserver=shared_server())


@pytest.mark.parametrize(("wait", "severity"), [(True, Severity.ERROR), (False, Severity.WARNING)])
def test_a_refused_pod_is_an_error_only_if_flux_waits(wait, severity):
    change = web() | web("safe", securityContext=SAFE) | web("idle", replicas=0)

    found = only(checked(fleet(wait=wait) | shop("restricted"), change), "pod-refused")

    assert (found.severity, found.object) == (severity, "Deployment/shop/web")


def test_a_stricter_level_meets_a_chart_that_the_change_leaves_alone():
    base = own_chart(greeter(templates={"web.yaml": deployment(namespace="shop")})) | shop()

    found = only(checked(base, shop("restricted")), "pod-refused")

    assert (found.severity, found.location.file) == (Severity.WARNING, "apps/shop.yaml")
    assert checked(base, shop("baseline")).findings == ()


def test_an_old_refusal_does_not_block_and_a_mutating_webhook_makes_a_new_one_unsure():
    base = fleet(wait=True) | shop("restricted") | web()
    rule = {"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}
    kind = "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"
    base["apps/hook.yaml"] = manifest(*kind, "harden", "", webhooks=[{"rules": [rule]}])

    found = only(checked(base, web(image="web:2") | web("new")), "pod-refused")

    assert (found.severity, found.object) == (Severity.WARNING, "Deployment/shop/new")


def test_a_limit_range_gives_defaults_and_bounds():
    base = fleet(wait=True) | shop() | quota({"requests.cpu": "4"})
    base |= limits(default={"cpu": "500m"}, max={"cpu": "1"})
    change = web() | web("large", resources={"limits": {"cpu": "2"}})
    change |= web("greedy", resources={"requests": {"cpu": "800m"}})

    found = {each.object: each.message for each in loud(checked(base, change))}

    assert found.keys() == {"Deployment/shop/large", "Deployment/shop/greedy"}
    assert "maximum cpu usage per Container is 1" in found["Deployment/shop/large"]
    assert "less than or equal to cpu limit" in found["Deployment/shop/greedy"]


def test_replicas_add_up_with_defaults_and_within_scopes():
    base = fleet(wait=True) | shop() | limits(default={"memory": "512Mi"})
    base |= quota({"limits.memory": "2Gi"}) | quota({"pods": 0}, "jobs", scopes=["Terminating"])
    base |= web() | web("other", replicas=2)

    found = only(checked(base, web(replicas=3)), "quota-exceeded")

    assert found.severity is Severity.ERROR
    assert "allows 2Gi of `limits.memory`, and 2560Mi is needed" in found.message
    assert found.location[:2] == ("apps/web.yaml", line_of(base["apps/web.yaml"], "replicas"))
    assert checked(base, web(replicas=2)).findings == ()


def test_a_new_claim_counts_too():
    base = (
        fleet() | shop() | quota({"requests.storage": "1Gi"}) | {"apps/a.yaml": claim("a", "shop")}
    )

    found = only(checked(base, {"apps/b.yaml": claim("b", "shop")}), "quota-exceeded")

    assert found.severity is Severity.ERROR


def test_without_a_server_only_a_namespace_with_limits_is_not_checked():
    for level, expected in (("baseline", 1), ("privileged", 0)):
        report = reviewed(fleet() | shop(level), web())
        assert len(notices(report, "admission-not-checked")) == expected


@pytest.mark.parametrize(
    ("container", "refused"),
    [
        ({"securityContext": {"runAsUser": 0}}, True),
        ({"securityContext": {"runAsUser": 0, "runAsNonRoot": False}}, False),
    ],
)
def test_the_kubelet(container, refused):
    change = web(pod={"securityContext": {"runAsNonRoot": True}}, **container)

    found = notices(reviewed(fleet(wait=True) | shop(), change), "container-cannot-start")

    assert [each.severity for each in found] == [Severity.ERROR] * refused
