"""Each fault between two objects, beside a near miss that stays quiet."""

import pytest

from tests.support.charts import chart_files, from_repository, release, source, under
from tests.support.objects import claim, deployment
from tests.support.repos import dump, flux_kustomization, manifest
from tests.support.reviews import fleet, loud, only, reviewed

GATEWAYS, MONITORING = "gateway.networking.k8s.io/v1", "monitoring.coreos.com/v1"
NETWORKING, IMAGES = "networking.k8s.io/v1", "image.toolkit.fluxcd.io/v1"
SECRETS = "external-secrets.io/v1"
HTTP = {"name": "http", "containerPort": 8080}


def file(version, kind, name, spec, namespace="shop", **metadata):
    text = manifest(version, kind, name, namespace, metadata=metadata, spec=spec)
    return {f"apps/{kind.lower()}-{name}.yaml": text}


def pods(app="web", ports=(HTTP,), pod=None, **container):
    text = deployment("web", {"ports": list(ports)} | container, pod, "shop")
    return {"apps/web.yaml": text.replace("app: web", f"app: {app}")}


def service(name="web", app="web", port=80, target="http", namespace="shop", notes=None, **spec):
    ports = [{"name": "http", "port": port, "targetPort": target}]
    spec = {"selector": {"app": app}, "ports": ports} | spec
    return file(
        "v1", "Service", name, spec, namespace, labels={"app": name}, annotations=notes or {}
    )


def balancer(name, port=80, **notes):
    notes = {
        f"lbipam.cilium.io/{key}": each for key, each in ({"ips": "192.0.2.1"} | notes).items()
    }
    return service(name, port=port, notes=notes, type="LoadBalancer")


def gateway(**listener):
    own = {"name": "http", "port": 80, "protocol": "HTTP", "hostname": "*.example.com"}
    own |= {"allowedRoutes": {"namespaces": {"from": "All"}}} | listener
    return file(
        GATEWAYS, "Gateway", "public", {"gatewayClassName": "a", "listeners": [own]}, "edge"
    )


def route(own="web", host="web.example.com", parent=None, path="/", **backend):
    parent = {"name": "public", "namespace": "edge", "sectionName": "http"} | (parent or {})
    rule = {"matches": [{"path": {"value": path}}]}
    rule["backendRefs"] = [{"name": "web", "port": 80} | backend]
    spec = {"parentRefs": [parent], "hostnames": [host], "rules": [rule]}
    return file(GATEWAYS, "HTTPRoute", own, spec)


def ingress(name, path="/", klass="nginx", port=None, **notes):
    backend = {"service": {"name": "web", "port": port or {"number": 80}}}
    paths = [{"path": path, "pathType": "Prefix", "backend": backend}]
    spec = {
        "ingressClassName": klass,
        "rules": [{"host": "a.example.com", "http": {"paths": paths}}],
    }
    notes = {f"nginx.ingress.kubernetes.io/{key}": value for key, value in notes.items()}
    return file(NETWORKING, "Ingress", name, spec, annotations=notes)


def grant(namespace):
    source = {"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "namespace": namespace}
    spec = {"from": [source], "to": [{"group": "", "kind": "Service"}]}
    return file(GATEWAYS, "ReferenceGrant", "routes", spec, "data")


def team(name):
    return {
        "apps/ns.yaml": manifest("v1", "Namespace", "shop", "", metadata={"labels": {"a": name}})
    }


def monitor(port="http", **labels):
    spec = {"selector": {"matchLabels": {"app": "web"}}, "endpoints": [{"port": port}]}
    return file(MONITORING, "ServiceMonitor", "web", spec, labels=labels)


def prometheus(name="main", everywhere=True, **labels):
    spec = {"serviceMonitorSelector": {"matchLabels": labels}}
    spec |= {"serviceMonitorNamespaceSelector": {}} if everywhere else {}
    return file(MONITORING, "Prometheus", name, spec, "watch")


def allowing(*ports):
    spec = {"podSelector": {"matchLabels": {"app": "web"}}}
    spec["ingress"] = [{"ports": [{"port": each} for each in ports]}]
    return file(NETWORKING, "NetworkPolicy", "allow", spec)


def fetching(*keys, target="login", template=None, store=None, **spec):
    data = [{"secretKey": key, "remoteRef": {"key": f"k{n}"}} for n, key in enumerate(keys)]
    made = {"name": target} | ({"template": {"data": {"url": template}}} if template else {})
    store = store or {"kind": "ClusterSecretStore", "name": "vault"}
    spec |= {"secretStoreRef": store, "target": made, "data": data}
    return file(SECRETS, "ExternalSecret", "login", spec)


def reading(key, name="login"):
    return pods(env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}])


def certificate(**issuer):
    spec = {"secretName": "tls", "issuerRef": {"kind": "ClusterIssuer"} | issuer}
    return file("cert-manager.io/v1", "Certificate", "web", spec)


def backup(name):
    return file("volsync.backube/v1alpha1", "ReplicationSource", "db", {"sourcePVC": name})


def stored(name):
    text = claim("data", "shop").replace("spec:\n", f"spec:\n  storageClassName: {name}\n")
    return {"apps/claim.yaml": text}


def tags(pattern, extract):
    spec = {"imageRepositoryRef": {"name": "web"}, "policy": {"numerical": {}}}
    spec["filterTags"] = {"pattern": pattern, "extract": extract}
    return file(IMAGES, "ImagePolicy", "web", spec)


def automation(namespace):
    own = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
    return file(
        IMAGES, "ImageUpdateAutomation", "a", {"interval": "1m", "sourceRef": own}, namespace
    )


def decrypting(name, key):
    decryption = {"provider": "sops", "secretRef": {"name": key}}
    own = flux_kustomization(name, f"./{name}", decryption=decryption)
    return {f"clusters/prod/{name}.yaml": own, f"{name}/kustomization.yaml": "resources: []\n"}


def chart(name, *files, **spec):
    """A release, in a Kustomization of its own, that makes these objects."""
    templates = {path.removeprefix("apps/"): text for e in files for path, text in e.items()}
    return under(f"charts/{name}", chart_files(name=name, templates=templates)) | {
        f"clusters/prod/{name}.yaml": flux_kustomization(name, f"./{name}"),
        f"{name}/release.yaml": release(name, {"chart": f"./charts/{name}"}, **spec),
    }


def without(files):
    return dict.fromkeys(files)


def rows(**row):
    return {".ci-bot.yaml": dump({"references": [row]})}


def custom(kind, **spec):
    return file("example.com/v1", kind, "one", spec)


BASE = fleet() | pods() | service() | gateway()
STORE = file(SECRETS, "ClusterSecretStore", "vault", {}, "")
ISSUER = file("cert-manager.io/v1", "ClusterIssuer", "letsencrypt", {}, "")
CLASS = {
    "apps/class.yaml": manifest("storage.k8s.io/v1", "StorageClass", "block", "", provisioner="a")
}
DATA = service("db", namespace="data", selector=None)
CHOOSY = gateway(
    allowedRoutes={"namespaces": {"from": "Selector", "selector": {"matchLabels": {"a": "x"}}}}
)
HOOK = {
    "name": "validate.nginx.ingress.kubernetes.io",
    "admissionReviewVersions": ["v1"],
    "sideEffects": "None",
    "clientConfig": {"service": {"name": "a", "namespace": "a"}},
}
NGINX = file(NETWORKING, "IngressClass", "nginx", {"controller": "k8s.io/ingress-nginx"}, "")
NGINX["apps/hook.yaml"] = manifest(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "a", "", webhooks=[HOOK]
)
DATABASE = {
    "apps/db.yaml": deployment(
        "db", namespace="shop", volumeClaimTemplates=[{"metadata": {"name": "data"}}]
    ).replace("Deployment", "StatefulSet")
}
UNSEEN = {
    "apps/repository.yaml": source("HelmRepository", "charts", "http://127.0.0.1:1"),
    "apps/release.yaml": from_repository("1.0.0", "other"),
}
MARKED = {
    "apps/api.yaml": deployment("api").replace(":1.0.0", ':1.0.0 # {"$imagepolicy": "shop:web"}')
}
OPERATOR = file("example.com/v1", "Database", "orders", {})

# The rule and words of its finding; then what the base has besides, the fault, and its near miss.
FAULTS = {
    "a listener is renamed": (
        "route-not-attached",
        "The same goes for 1 other",
        route() | route("b", "b.example.com"),
        gateway(name="plain"),
        gateway(port=8080),
    ),
    "a host is outside the listener's": (
        "route-not-attached",
        "only for `*.example.com`",
        {},
        route(host="web.example.org"),
        route(host="a.b.example.com"),
    ),
    "a listener changes protocol": (
        "route-not-attached",
        "takes a HTTPRoute",
        route(),
        gateway(protocol="TCP"),
        gateway(protocol="HTTPS"),
    ),
    "a namespace loses its label": (
        "route-not-attached",
        "admits routes from `shop`",
        CHOOSY | team("x") | route(),
        team("y"),
        team("y") | gateway(),
    ),
    "a route leaves out the gateway's namespace": (
        "broken-reference",
        "in another namespace",
        {},
        route(parent={"namespace": "shop"}),
        route(parent={"name": "web", "kind": "Service", "group": "", "namespace": "shop"}),
    ),
    "a backend is in another namespace": (
        "reference-not-granted",
        "`Service data/db`",
        DATA,
        route(name="db", namespace="data") | grant("other"),
        route(name="db", namespace="data") | grant("shop"),
    ),
    "a backend is nowhere": (
        "broken-reference",
        "Git has `web`",
        {},
        file(GATEWAYS, "HTTPRoute", "a", {"rules": [{"backendRefs": [{"name": "orders-rw"}]}]}),
        file(GATEWAYS, "HTTPRoute", "a", {"rules": [{"backendRefs": [{"name": "orders-rw"}]}]})
        | OPERATOR,
    ),
    "a service changes the port of an unchanged chart's ingress": (
        "wrong-port",
        "it has: `81`",
        chart("web-front", ingress("a")),
        service(port=81),
        service(target=8080),
    ),
    "a probe names another port": (
        "wrong-port",
        "A probe",
        {},
        pods(readinessProbe={"httpGet": {"port": "web"}}),
        pods(readinessProbe={"httpGet": {"port": 9000}}),
    ),
    "a container moves to another number": (
        "wrong-port",
        "`8080`",
        service(target=8080),
        pods(ports=[HTTP | {"containerPort": 9090}]),
        service(target=9090),
    ),
    "a policy allows the service's port": (
        "wrong-port",
        "Write `8080`",
        {},
        allowing(80),
        allowing(80, 8080),
    ),
    "a monitor names another port": ("wrong-port", "`metrics`", {}, monitor("metrics"), monitor()),
    "pods are relabelled": (
        "selects-nothing",
        "has `app: shop`",
        {},
        pods("shop"),
        pods("shop") | service(app="shop"),
    ),
    "a selector is misspelt": (
        "selects-nothing",
        "`app: webb`",
        {},
        service("b", app="webb"),
        service("b", app="made-elsewhere"),
    ),
    "a prometheus narrows its selector": (
        "monitor-not-selected",
        "`release: b`",
        prometheus(release="a") | monitor(release="a"),
        prometheus(release="b"),
        prometheus(release="b") | prometheus("second"),
    ),
    "a chart's prometheus keeps to its namespace": (
        "monitor-not-selected",
        "does not look into",
        chart("kube-prometheus", prometheus(everywhere=False)),
        monitor(),
        file(MONITORING, "ServiceMonitor", "a", {}, "watch"),
    ),
    "other monitors bear out the selector of a chart with values outside git": (
        "monitor-not-selected",
        "`release: a`",
        chart(
            "kube-prometheus", prometheus(release="a"), valuesFrom=[{"kind": "Secret", "name": "a"}]
        ),
        monitor() | file(MONITORING, "ServiceMonitor", "b", {}, labels={"release": "a"}),
        monitor(),
    ),
    "two routes have one host": (
        "claimed-twice",
        "`web.example.com/`",
        route(),
        route("b"),
        route("b", path="/b"),
    ),
    "two ingresses have one host": (
        "claimed-twice",
        "Only one",
        ingress("a"),
        ingress("b"),
        ingress("b") | without(ingress("a")),
    ),
    "a chart installs the webhook": (
        "ingress-refused",
        "refuses it",
        chart("ingress-nginx", NGINX) | ingress("a"),
        ingress("b"),
        ingress("b", canary="true") | ingress("c", klass="other"),
    ),
    "an ingress is renamed under the webhook": (
        "ingress-refused",
        "only deleted once",
        NGINX | ingress("a"),
        ingress("b") | without(ingress("a")),
        ingress("b", "/b") | without(ingress("a")),
    ),
    "an address is shared without a key": (
        "claimed-twice",
        "192.0.2.1",
        balancer("a", **{"sharing-key": "k"}),
        balancer("b", 81),
        balancer("b", 81, **{"sharing-key": "k"}),
    ),
    "a template reads what is not fetched": (
        "external-secret-key",
        "`.pasword`",
        STORE,
        fetching("password", template="{{ .pasword | quote }}"),
        fetching("user", template="{{ .password }}", dataFrom=[{"extract": {"key": "a"}}]),
    ),
    "a store's kind is left out": (
        "broken-reference",
        "ClusterSecretStore",
        STORE,
        fetching("a", store={"name": "vault"}),
        fetching("a", template='{{ index . "a.b" }} {{ (.a | fromJson).b }}'),
    ),
    "an external secret renames its target": (
        "broken-reference",
        "no longer makes `Secret shop/login`",
        fetching("a") | reading("a"),
        fetching("a", target="other"),
        without(fetching("a")) | {"apps/s.yaml": manifest("v1", "Secret", "login", "shop")},
    ),
    "an external secret drops a key": (
        "broken-reference",
        "does not make",
        fetching("a", "b") | reading("a"),
        fetching("b"),
        fetching("a"),
    ),
    "an issuer is not the one in git": (
        "broken-reference",
        "`letsencrypt`",
        ISSUER,
        certificate(name="production"),
        certificate(name="production", group="awspca.cert-manager.io"),
    ),
    "a storage class is misspelt": (
        "broken-reference",
        "`StorageClass block`",
        CLASS,
        stored("blok"),
        stored("gp3"),
    ),
    "a backup names the stateful set": (
        "broken-reference",
        "shop/data-db-0",
        chart("db", DATABASE),
        backup("db"),
        backup("data-db-1"),
    ),
    "a decryption key is misspelt": (
        "broken-reference",
        "flux-system/sops-age",
        decrypting("one", "sops-age"),
        decrypting("two", "sop-age"),
        decrypting("two", "team-key"),
    ),
    "a group's name runs on": (
        "broken-tag-filter",
        "`ts_`",
        {},
        tags("(?P<ts>.*)-(.*)", "$ts_$2"),
        tags("(?P<ts>.*)-(.*)", "${ts}_$2"),
    ),
    "a pattern looks ahead": (
        "broken-tag-filter",
        "Go",
        {},
        tags("(?!rc).*", ""),
        tags(".*", "$0"),
    ),
    "the automation is in another namespace": (
        "broken-image-marker",
        "no ImageUpdateAutomation",
        tags(".*", ""),
        MARKED | automation("flux-system"),
        MARKED | automation("shop"),
    ),
    "the repository says what a kind makes": (
        "broken-reference",
        "no longer makes",
        rows(kind="Login", field="spec.into", target_kind="Secret", relation="makes")
        | custom("Login", into="login")
        | reading("a"),
        custom("Login", into="other"),
        custom("Login", into="other") | reading("a", "other"),
    ),
    "the repository says what a kind selects": (
        "selects-nothing",
        "`app: webb`",
        rows(kind="Guard", field="spec.pods", target_kind="Pod", relation="selects"),
        custom("Guard", pods={"app": "webb"}),
        custom("Guard", pods={"matchLabels": {"app": "web"}}),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_and_its_near_miss(name):
    rule, words, base, fault, near_miss = FAULTS[name]

    found = only(reviewed(BASE | base, fault), rule)

    assert words in f"{found.message} {found.hint}"
    assert loud(reviewed(BASE | base, near_miss)) == []


def test_the_finding_is_at_the_end_that_changed():
    found = only(reviewed(BASE | route(), service(port=81)), "wrong-port")

    assert found.location.file == "apps/service-web.yaml"
    assert "apps/httproute-web.yaml" in [each.file for each in found.related]


def test_an_old_fault_is_told_only_when_everything_is_checked():
    base, change = BASE | route(port=8080), route(port=8080, path="/shop")

    assert "wrong-port" not in [each.rule for each in reviewed(base, change).findings]
    assert "wrong-port" in [each.rule for each in reviewed(base, {}, everything=True).findings]


def test_a_chart_that_cannot_be_seen_may_make_what_is_missing():
    nowhere = FAULTS["a backend is nowhere"][3]

    assert loud(reviewed(BASE | UNSEEN, nowhere | without(pods()))) == []
    only(reviewed(BASE, without(pods())), "selects-nothing")
    only(reviewed(BASE | UNSEEN, pods("shop")), "selects-nothing")
