"""Less common links: each is quiet when it is right, and reported when a word is wrong."""

import pytest

from tests.support.kubernetes import parse
from tests.support.objects import deployment, namespace
from tests.support.repos import config_map, manifest
from tests.support.reviews import fleet, loud, only, reviewed

RBAC, GATEWAYS = "rbac.authorization.k8s.io", "gateway.networking.k8s.io"


def written(api_version, kind, fields, name="user", home="default"):
    return manifest(api_version, kind, name, home, **parse(f"{{{fields}}}"))


def route(rule):
    return written(f"{GATEWAYS}/v1", "HTTPRoute", f"spec: {{rules: [{rule}]}}")


SERVICE = "spec: {clusterIP: 10.0.0.5, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}"
BASE = fleet() | {
    "apps/all.yaml": "---\n".join(
        [
            namespace("shop"),
            deployment(container={"ports": [{"containerPort": 8080}]}),
            written("v1", "Service", SERVICE, "backend"),
            written("v1", "Service", "spec: {ports: [{port: 80}]}", "cart", "shop"),
            written("v1", "Secret", "", "registry-login"),
            config_map("settings", colour="red"),
            written(f"{RBAC}/v1", "Role", "", "reader"),
            written("scheduling.k8s.io/v1", "PriorityClass", "value: 1", "important", ""),
            written("node.k8s.io/v1", "RuntimeClass", "handler: runsc", "gvisor", ""),
            written("cert-manager.io/v1", "ClusterIssuer", "", "letsencrypt", ""),
            written("external-secrets.io/v1", "SecretStore", "", "passwords"),
        ]
    )
}
ITEMS = "{name: v, configMap: {name: settings, items: [{key: colour, path: a}]}}"
SOURCE = "spec: {interval: 1h, url: 'https://example.com', secretRef: {name: registry-login}}"
INGRESS = "metadata: {annotations: {cert-manager.io/cluster-issuer: letsencrypt}}"
ISSUED = "spec: {secretName: tls, issuerRef: {name: letsencrypt, kind: ClusterIssuer}}"
STORED = "spec: {dataFrom: [{sourceRef: {storeRef: {name: passwords}}}]}"
BOUND = f"roleRef: {{apiGroup: {RBAC}, kind: Role, name: reader}}"
GRANTED = f"""spec: {{from: [{{group: {GATEWAYS}, kind: HTTPRoute, namespace: default}}],
    to: [{{group: '', kind: Service}}]}}"""
RANGE = """spec: {podSelector: {matchLabels: {app: web}},
    ingress: [{ports: [{port: 80, endPort: 9000}]}]}"""
BROKEN = "broken-reference"
# The text, a part of it, what spoils that part, and the rule.
LINKS = {
    "items": (deployment("a", pod={"volumes": [parse(ITEMS)]}), "colour", "color", BROKEN),
    "priority": (deployment("a", pod={"priorityClassName": "important"}), "ant", "nat", BROKEN),
    "runtime": (deployment("a", pod={"runtimeClassName": "gvisor"}), "gvisor", "gvsior", BROKEN),
    "source": (
        written("source.toolkit.fluxcd.io/v1", "HelmRepository", SOURCE),
        "gin",
        "n",
        BROKEN,
    ),
    "annotation": (written("networking.k8s.io/v1", "Ingress", INGRESS), "crypt", "crpyt", BROKEN),
    "issuer": (written("cert-manager.io/v1", "Certificate", ISSUED), "ClusterI", "I", BROKEN),
    "store": (written("external-secrets.io/v1", "ExternalSecret", STORED), "words", "word", BROKEN),
    "role": (written(f"{RBAC}/v1", "RoleBinding", BOUND), "reader", "raeder", BROKEN),
    "mirror": (
        route("{filters: [{requestMirror: {backendRef: {name: backend, port: 80}}}]}"),
        "name: backend",
        "name: bakend",
        BROKEN,
    ),
    "grant": (
        route("{backendRefs: [{name: cart, namespace: shop, port: 80}]}")
        + "---\n"
        + written(f"{GATEWAYS}/v1beta1", "ReferenceGrant", GRANTED, home="shop"),
        "group: gateway.",
        "group: ",
        "reference-not-granted",
    ),
    "range": (
        written("networking.k8s.io/v1", "NetworkPolicy", RANGE),
        "endPort: 9000",
        "",
        "wrong-port",
    ),
    "address": (
        written("v1", "Service", SERVICE.replace(".5", ".6")),
        "0.6",
        "0.5",
        "claimed-twice",
    ),
}


@pytest.mark.parametrize(("text", "right", "wrong", "rule"), LINKS.values(), ids=LINKS)
def test_a_link(text, right, wrong, rule):
    assert loud(reviewed(BASE, {"apps/user.yaml": text})) == []
    only(reviewed(BASE, {"apps/user.yaml": text.replace(right, wrong)}), rule)
