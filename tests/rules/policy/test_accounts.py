"""Applying as a service account, judged by the real API server's RBAC."""

import pytest

from ci_bot.core.findings import Severity
from tests.support.charts import greeter, notices, release, under
from tests.support.kubernetes import shared_server
from tests.support.objects import deployment, namespace
from tests.support.repos import config_map, manifest
from tests.support.reviews import fleet, loud, only, reviewed

RBAC = "rbac.authorization.k8s.io"
ACCOUNT = {"kind": "ServiceAccount", "name": "tenant", "namespace": "flux-system"}
WEB = {"apps/web.yaml": deployment()}


def bound(role, kind="ClusterRole", subject=ACCOUNT):
    reference = {"apiGroup": RBAC, "kind": kind, "name": role}
    fields = {"roleRef": reference, "subjects": [subject]}
    return {
        "clusters/prod/binding.yaml": manifest(
            f"{RBAC}/v1", "RoleBinding", "t", "default", **fields
        )
    }


def role(folder, resource, *verbs):
    rules = [{"apiGroups": [""], "resources": [resource], "verbs": list(verbs)}]
    return {f"{folder}/role.yaml": manifest(f"{RBAC}/v1", "Role", "own", "default", rules=rules)}


def tenant(*grants):
    files = fleet(serviceAccountName="tenant") | {"apps/a.yaml": config_map("a", a="b")}
    return files | {path: text for each in grants for path, text in each.items()}


def checked(base, change):
    return reviewed(base, change, apiserver=shared_server())


@pytest.mark.parametrize(
    "subject", [ACCOUNT, {"kind": "Group", "name": "system:serviceaccounts:flux-system"}]
)
def test_what_an_aggregated_role_allows_is_quiet(subject):
    assert checked(tenant(bound("admin", subject=subject)), WEB).findings == ()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"apps/web.yaml": deployment(namespace="kube-system")}, "`deployments` in `kube-system`"),
        ({"apps/shop.yaml": namespace("shop")}, "may not get `namespaces` cluster-wide"),
        (role("apps", "resourcequotas", "delete"), "rights that it does not hold"),
    ],
)
def test_what_it_does_not_allow_is_an_error(change, words):
    found = only(checked(tenant(bound("admin")), change), "account-lacks-rights")

    assert found.severity is Severity.ERROR
    assert words in found.message


def test_a_role_that_loses_a_verb_meets_the_objects_that_are_there():
    base = tenant(bound("own", "Role"), role("clusters/prod", "configmaps", "*"))

    found = only(checked(base, role("clusters/prod", "configmaps", "get")), "account-lacks-rights")

    assert "may not patch `configmaps`" in found.message
    assert loud(checked(base, role("clusters/prod", "configmaps", "get", "patch"))) == []


def test_pruning_needs_the_right_to_delete():
    base = tenant(bound("own", "Role"), role("clusters/prod", "configmaps", "get", "patch"))
    base["apps/b.yaml"] = config_map("b", a="b")

    found = only(checked(base, {"apps/b.yaml": None}), "account-lacks-rights")

    assert "may not delete" in found.message


@pytest.mark.parametrize("grants", [{}, bound("view"), bound("made-elsewhere")])
def test_rights_that_plainly_come_from_outside_git_are_not_checked(grants):
    report = checked(tenant(grants), WEB)

    assert [each.rule for each in report.findings] == ["admission-not-checked"]


def test_without_a_server_it_says_so():
    assert notices(reviewed(tenant(bound("admin")), WEB), "admission-not-checked")


def test_a_new_role_cannot_be_bound_in_the_same_pass():
    own = role("apps", "pods", "get")
    binding = bound("own", "Role", ACCOUNT | {"name": "web"})["clusters/prod/binding.yaml"]
    change = {"apps/binding.yaml": binding.replace("name: t\n", "name: web\n")}

    found = only(checked(tenant(bound("admin")), own | change), "account-lacks-rights")

    assert "may not bind a Role that does not exist yet" in found.message
    assert loud(checked(tenant(bound("admin"), own), change)) == []


def test_a_resource_set_applies_as_its_account():
    def making(text):
        spec = {"serviceAccountName": "tenant", "resourcesTemplate": text}
        kind = "fluxcd.controlplane.io/v1", "ResourceSet"
        return {"apps/set.yaml": manifest(*kind, "set", spec=spec)}

    base = fleet() | bound("admin")

    assert only(checked(base, making(namespace("shop"))), "account-lacks-rights").blocks
    assert loud(checked(base, making(config_map("a")))) == []


def test_helm_needs_the_right_to_create_a_namespace_even_if_it_is_there():
    def web(**spec):
        spec |= {"targetNamespace": "default", "storageNamespace": "default"}
        text = release(serviceAccountName="tenant", **spec).replace("shop", "flux-system")
        return {"apps/web.yaml": text}

    base = fleet() | bound("admin") | under("charts/web", greeter())

    found = only(checked(base, web(install={"createNamespace": True})), "account-lacks-rights")

    assert "`install.createNamespace`" in found.message
    assert loud(checked(base, web())) == []
