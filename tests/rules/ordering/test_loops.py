"""Loops of waiting, and the near misses that Flux gets through."""

import pytest

from tests.support.kubernetes import widget_crd
from tests.support.objects import claim, deployment
from tests.support.repos import bootstrap, config_map, dump, flux_kustomization, manifest
from tests.support.reviews import loud, only, reviewed

BASE = bootstrap("prod") | {
    "a/keep.yaml": config_map("a"),
    "b/keep.yaml": config_map("b"),
    "charts/web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
    "charts/web/templates/all.yaml": "{{ .Values.objects }}",
}


def sync(name, *after, **spec):
    spec |= {"dependsOn": [{"name": each} for each in after]} if after else {}
    return {f"clusters/prod/{name}.yaml": flux_kustomization(name, f"./{name}", **spec)}


def release(name, objects="", *after, **spec):
    chart = {"chart": "charts/web", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}
    spec |= {"interval": "1h", "chart": {"spec": chart}, "values": {"objects": objects}}
    spec |= {"dependsOn": [{"name": each} for each in after]} if after else {}
    return manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec=spec)


def pod(**reference):
    source = {"secretRef": {"name": "login"} | reference}
    container = {"name": "web", "image": "web:1", "envFrom": [source]}
    return manifest("v1", "Pod", "web", spec={"containers": [container]})


LOGIN = {"b/login.yaml": manifest("v1", "Secret", "login")}
MADE_LOGIN = {"b/login.yaml": manifest("external-secrets.io/v1", "ExternalSecret", "login")}
POD = {"a/pod.yaml": pod()}
WAITING, LOOSE = sync("a", wait=True) | sync("b", "a"), sync("a") | sync("b", "a")
CRD, WIDGET = dump(widget_crd("{type: object}")), manifest("toys.example.com/v1", "Widget", "w")
SHOP, IN_SHOP = manifest("v1", "Namespace", "shop", ""), config_map("cart", "shop")
MAKES_SHOP = release("web", targetNamespace="shop", install={"createNamespace": True})
VARIABLES = {"b/site.yaml": config_map("site", "flux-system", X="y")}
CHECKS_POD = [{"apiVersion": "v1", "kind": "Pod", "name": "web", "namespace": "flux-system"}]
GUARDED = '{{ if .Capabilities.APIVersions.Has "toys.example.com/v1" }}{{ end }}'


def reads_site(**entry):
    sources = [{"kind": "ConfigMap", "name": "site"} | entry]
    return sync("a", postBuild={"substituteFrom": sources})


def child(**spec):
    return {"a/b.yaml": flux_kustomization("b", "./b", dependsOn=[{"name": "a"} | spec])}


def hook(text, events):
    return text.replace("metadata:\n", f"metadata:\n  annotations: {{helm.sh/hook: '{events}'}}\n")


def chart(*objects):
    return {"a/web.yaml": release("web", "---\n".join(objects))}


def mounting(*names):
    volumes = [{"name": "v", "secret": {"secretName": "login"}}]
    mounts = {"volumeMounts": [{"name": each, "mountPath": "/v"} for each in names]}
    return {"a/web.yaml": deployment("web", mounts, {"volumes": volumes}, "flux-system")}


def source(**spec):
    spec |= {"interval": "1h", "url": "oci://example.com/a", "secretRef": {"name": "login"}}
    text = manifest("source.toolkit.fluxcd.io/v1", "HelmRepository", "charts", spec=spec)
    return {"a/source.yaml": text if "type" in spec else text.replace("oci:", "https:")}


def gate(resource, **fields):
    rule = {"apiGroups": [""], "resources": [resource], "operations": ["CREATE"]}
    service = {"service": {"name": "gate", "namespace": "default"}}
    fields |= {"name": "a.example.com", "clientConfig": service, "rules": [rule]}
    fields |= {"sideEffects": "None", "admissionReviewVersions": ["v1"]}
    kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
    return {"a/gate.yaml": manifest(*kind, "gate", "", webhooks=[fields])}


def rights(folder, name="t"):
    rbac = "rbac.authorization.k8s.io"
    fields = {"roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "admin"}}
    fields["subjects"] = [{"kind": "ServiceAccount", "name": "t", "namespace": "flux-system"}]
    return {f"{folder}/t.yaml": manifest(f"{rbac}/v1", "RoleBinding", name, "default", **fields)}


SECRET, SERVER = LOGIN["b/login.yaml"], manifest("v1", "Service", "gate", "default")
FROM_VAULT = {"secretStoreRef": {"name": "vault"}}
FETCHED = {
    "a/login.yaml": manifest("external-secrets.io/v1", "ExternalSecret", "login", spec=FROM_VAULT),
    "b/vault.yaml": manifest("external-secrets.io/v1", "SecretStore", "vault"),
}
DISK = {
    "a/data.yaml": claim("data").replace("spec:\n", "spec:\n  storageClassName: fast\n"),
    "b/fast.yaml": manifest("storage.k8s.io/v1", "StorageClass", "fast", "", provisioner="a"),
}
BY_HAND = deployment(
    container={"envFrom": [{"secretRef": {"name": "login"}}]},
    namespace="flux-system",
    updateStrategy={"type": "OnDelete"},
).replace("Deployment", "StatefulSet")
ACCOUNT = manifest("v1", "ServiceAccount", "own")
AS_ACCOUNT = pod(optional=True).replace("spec:\n", "spec:\n  serviceAccountName: own\n")
STUCK, POSSIBLE = "error deadlock", "warning deadlock-possible"
NO_CRD = "error crd-never-arrives"
CHANGES = {
    "a pod needs a later Secret": (WAITING, POD | LOGIN, STUCK),
    "an operator makes that Secret": (WAITING, POD | MADE_LOGIN, STUCK),
    "a health check waits for that pod": (
        LOOSE,
        sync("a", healthChecks=CHECKS_POD) | POD | LOGIN,
        STUCK,
    ),
    "nothing waits for the pod": (LOOSE, POD | LOGIN, None),
    "the Secret is optional": (WAITING, {"a/pod.yaml": pod(optional=True)} | LOGIN, None),
    "the Secret is there already": (WAITING | LOGIN, POD, None),
    "a Secret made by hand moves into git": (WAITING | POD, LOGIN, None),
    "Helm does not wait": (
        WAITING,
        {"a/web.yaml": release("web", pod(), install={"disableWait": True})} | LOGIN,
        None,
    ),
    "a new order over what runs": (
        sync("a") | sync("b") | POD | LOGIN,
        WAITING,
        POSSIBLE,
    ),
    "a volume that is mounted": (WAITING, mounting("v") | LOGIN, STUCK),
    "a volume that is not": (WAITING, mounting() | LOGIN, None),
    "a StatefulSet that nothing waits for": (WAITING, {"a/web.yaml": BY_HAND} | LOGIN, None),
    "the store of a pod's Secret is later": (WAITING, POD | FETCHED, STUCK),
    "only the ExternalSecret waits for it": (WAITING, FETCHED, POSSIBLE),
    "a later storage class": (WAITING, DISK, STUCK),
    "a later login of a source": (WAITING, source() | LOGIN, STUCK),
    "that source has no status": (WAITING, source(type="oci") | LOGIN, None),
    "a hook needs its chart's Secret": (WAITING, chart(hook(pod(), "pre-install"), SECRET), STUCK),
    "that Secret is a hook too": (
        WAITING,
        chart(hook(pod(), "pre-install"), hook(SECRET, "pre-install")),
        None,
    ),
    "the hook is not due": (WAITING, chart(hook(pod(), "pre-upgrade"), SECRET), None),
    "an upgrade's hook needs a new Secret": (
        WAITING | chart(),
        chart(hook(pod(), "pre-upgrade"), SECRET),
        STUCK,
    ),
    "an upgrade's hook needs an old one": (
        WAITING | chart(SECRET),
        chart(hook(pod(), "pre-upgrade"), SECRET),
        None,
    ),
    "a pod needs a late hook": (WAITING, chart(pod(), hook(SECRET, "post-install")), STUCK),
    "a Pod beside its account": (LOOSE, {"a/p.yaml": AS_ACCOUNT, "a/own.yaml": ACCOUNT}, STUCK),
    "the same in a chart": (LOOSE, chart(AS_ACCOUNT, ACCOUNT), None),
    "an account binds itself": ({}, sync("a", serviceAccountName="t") | rights("a"), STUCK),
    "its parent binds it too": (
        {},
        sync("a", serviceAccountName="t") | rights("a") | rights("clusters/prod", "u"),
        None,
    ),
    "a webhook before its server": (LOOSE, gate("services") | {"b/gate.yaml": SERVER}, STUCK),
    "that webhook fails open": (
        LOOSE,
        gate("services", failurePolicy="Ignore") | {"b/gate.yaml": SERVER},
        None,
    ),
    "a webhook beside its server": (LOOSE, gate("services") | {"a/server.yaml": SERVER}, None),
    "a webhook for its own pods": (
        LOOSE,
        gate("pods") | {"a/server.yaml": SERVER, "a/pods.yaml": deployment("gate")},
        POSSIBLE,
    ),
    "a new dependency that is suspended": (
        sync("a"),
        sync("b", suspend=True) | sync("a", "b"),
        "warning suspended",
    ),
    "a later namespace": (LOOSE, {"a/cart.yaml": IN_SHOP, "b/shop.yaml": SHOP}, STUCK),
    "an earlier namespace": (LOOSE, {"b/cart.yaml": IN_SHOP, "a/shop.yaml": SHOP}, None),
    "a namespace that is in use": (
        LOOSE | sync("c") | {"c/old.yaml": config_map("old", "shop")},
        {"a/cart.yaml": IN_SHOP, "b/shop.yaml": SHOP},
        None,
    ),
    "only Helm makes the namespace": (
        sync("a"),
        {"a/web.yaml": MAKES_SHOP, "a/cart.yaml": IN_SHOP},
        STUCK,
    ),
    "git makes it too": (
        sync("a"),
        {"a/web.yaml": MAKES_SHOP, "a/cart.yaml": IN_SHOP, "a/shop.yaml": SHOP},
        None,
    ),
    "a later CRD": (LOOSE, {"a/w.yaml": WIDGET, "b/crd.yaml": CRD}, NO_CRD),
    "a CRD beside its object": (LOOSE, {"a/w.yaml": WIDGET, "a/crd.yaml": CRD}, None),
    "an upgrade brings the CRD": (
        sync("a") | {"a/web.yaml": release("web")},
        {"a/w.yaml": WIDGET, "a/web.yaml": release("web", CRD)},
        NO_CRD,
    ),
    "a chart needs the CRD of its dependant": (
        sync("a"),
        {"a/one.yaml": release("one", WIDGET), "a/two.yaml": release("two", CRD, "one")},
        NO_CRD,
    ),
    "a chart asks whether the CRD is there": (
        sync("a") | {"charts/web/templates/w.yaml": GUARDED},
        {"a/one.yaml": release("one", WIDGET), "a/two.yaml": release("two", CRD, "one")},
        None,
    ),
    "later variables": (LOOSE, reads_site() | VARIABLES, STUCK),
    "optional variables": (LOOSE, reads_site(optional=True) | VARIABLES, None),
    "variables that are there already": (LOOSE | VARIABLES, reads_site(), None),
    "a parent starts to wait": (sync("a") | child(), sync("a", wait=True), STUCK),
    "a parent that does not wait": (sync("a"), child(), None),
    "a test of the child's own": (sync("a", wait=True), child(readyExpr="true"), POSSIBLE),
    "two new releases": (
        sync("a"),
        {"a/one.yaml": release("one", "", "two"), "a/two.yaml": release("two", "", "one")},
        "error dependency-cycle",
    ),
    "two releases that are ready": (
        sync("a") | {"a/one.yaml": release("one", "", "two"), "a/two.yaml": release("two")},
        {"a/two.yaml": release("two", "", "one")},
        "warning dependency-cycle",
    ),
    "a loop that main has": (
        sync("a", wait=True) | child(),
        {"a/more.yaml": config_map("m")},
        None,
    ),
}


@pytest.mark.parametrize(("base", "change", "expected"), CHANGES.values(), ids=CHANGES)
def test_what_waits(base, change, expected):
    found = [f"{each.severity} {each.rule}" for each in loud(reviewed(BASE | base, change))]

    assert found == ([expected] if expected else [])


def test_a_loop_is_told_in_order_with_the_edit_that_opens_it():
    (found,) = loud(reviewed(BASE | WAITING, {"a/web.yaml": release("web", pod())} | LOGIN))

    assert found.message == (
        "Flux will never get past this loop. `HelmRelease flux-system/web` waits for "
        "`Pod flux-system/web`, whose pods need `Secret flux-system/login`, which comes with "
        "`Kustomization flux-system/b`. `Kustomization flux-system/b` depends on "
        "`Kustomization flux-system/a`. `Kustomization flux-system/a` has `wait: true`, so it "
        "waits for `HelmRelease flux-system/web`."
    )
    assert found.hint.startswith("Remove `Kustomization flux-system/a` from the `dependsOn` of")
    assert "must not be left empty" in found.hint


def test_all_shows_an_old_loop_that_only_a_rebuild_would_meet():
    report = reviewed(BASE | WAITING | POD | LOGIN, {}, everything=True)

    assert [(e.rule, e.new) for e in report.findings if "deadlock" in e.rule] == [
        ("deadlock-possible", False)
    ]


def test_a_root_that_decrypts_already_takes_a_secret():
    sync_file = "clusters/prod/flux-system/gotk-sync.yaml"
    decrypting = {sync_file: BASE[sync_file] + "  decryption: {provider: sops}\n"}
    sealed = {"clusters/prod/token.yaml": manifest("v1", "Secret", "token", sops={"mac": "ENC[x]"})}

    assert [each.rule for each in loud(reviewed(BASE, decrypting | sealed))] == ["deadlock"]
    assert loud(reviewed(BASE, decrypting)) == []
    assert loud(reviewed(BASE | decrypting, sealed)) == []
    repair = loud(reviewed(BASE | sealed, decrypting))
    assert [each.rule for each in repair] == ["deadlock-possible"]


def test_a_dependency_that_is_not_pruned_is_left_behind():
    base = BASE | sync("a", prune=False) | child() | sync("c", "b") | {"c/c.yaml": config_map("c")}

    only(reviewed(base, {"a/b.yaml": None}), "dependency-left-behind")
    assert loud(reviewed(base, {"a/b.yaml": None} | sync("c"))) == []
