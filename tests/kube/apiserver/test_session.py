import copy
import select
import socket

import pytest

from ci_bot.core.objects import dotted
from ci_bot.kube.apiserver.client import Lease
from ci_bot.kube.apiserver.questions import Question, scrubbed
from ci_bot.kube.apiserver.session import Session
from tests.support.kubernetes import parse, pod, shared_server, thing, widget, widget_crd

SIZED = "{type: object, properties: {size: {type: integer, %s}, other: {type: string}}}"
MAIN = "spec.containers[0]"
ADMIN_ACCESS = """spec: {devices: {requests: [
    {name: a, exactly: {deviceClassName: gpu, adminAccess: true}}]}}"""
TO_ZERO = """spec: {minReplicas: 0, maxReplicas: 1,
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a},
    metrics: [{type: External, external: {metric: {name: a}, target: {type: Value, value: 1}}}]}"""


@pytest.fixture
def session():
    with Session(shared_server()) as session:
        yield session


def ask(session, *objects, **more):
    verdict = session.ask(Question(*objects, **more))
    assert verdict.served
    return [f"{cause.when.name} {dotted(cause.path)}" for cause in verdict.causes]


def service(spec=""):
    return thing("v1", "Service", f"spec: {{ports: [{{port: 53}}], {spec}}}")


def claim(size, storage_class="fast"):
    spec = f"accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}"
    fields = f"spec: {{{spec}, storageClassName: {storage_class}}}"
    return thing("v1", "PersistentVolumeClaim", fields, "finalizers: [example.com/keep]")


@pytest.mark.parametrize(
    ("head", "base"),
    [
        (pod(spec="serviceAccountName: x, priorityClassName: y, runtimeClassName: z"), None),
        (pod("securityContext: {privileged: true}"), None),
        (pod(metadata="resourceVersion: '7', uid: 0b0b0b0b-0b0b-0b0b-0b0b-0b0b0b0b0b0b"), None),
        (service("clusterIP: 172.20.0.10"), None),
        (service("clusterIP: 172.20.0.10, selector: {a: b}"), service("clusterIP: 172.20.0.10")),
        (service("clusterIP: 172.20.0.10"), service()),
        (service("ipFamilyPolicy: RequireDualStack, clusterIPs: [], ipFamilies: [IPv6]"), None),
        (thing("v1", "Service", "spec: {type: NodePort, ports: [{port: 1, nodePort: 80}]}"), None),
        (claim("20Gi"), claim("10Gi")),
        (pod(spec="volumes: [{name: a, image: {reference: app}}]"), None),
        (thing("resource.k8s.io/v1", "ResourceClaim", ADMIN_ACCESS), None),
        (thing("autoscaling/v2", "HorizontalPodAutoscaler", TO_ZERO), None),
        (thing("v1", "Namespace", metadata="labels: {a: b}"), thing("v1", "Namespace")),
        (pod(), pod("ports: [{containerPort: 0}]")),
    ],
)
def test_an_empty_server_raises_no_false_alarm(session, head, base):
    assert ask(session, head, base) == []


@pytest.mark.parametrize(
    ("head", "base", "path"),
    [
        (service("clusterIP: 10.0.0.2"), service("clusterIP: 10.0.0.1"), "spec.clusterIPs"),
        (service("clusterIP: None"), service(), "spec.clusterIPs"),
        (claim("5Gi"), claim("10Gi"), "spec.resources.requests.storage"),
        (claim("10Gi", "slow"), claim("10Gi"), "spec"),
        (thing("v1", "Secret", "type: b"), thing("v1", "Secret", "type: a"), "type"),
    ],
)
def test_what_only_an_update_may_not_do(session, head, base, path):
    assert ask(session, head, base) == [f"UPDATE {path}"]


def test_causes_name_their_fields_and_leave_the_value_out(session):
    data = pod(
        "resources: {requests: {memory: 2Gi}, limits: {memory: 1Gi}}",
        metadata="labels: {example.com/team: 'Retail: \"Team\"x', b: Retail Team}",
    )
    causes = session.ask(Question(data)).causes
    assert {dotted(cause.path) for cause in causes} == {
        "metadata.labels.example.com/team",
        "metadata.labels.b",
        f"{MAIN}.resources.requests.memory",
    }
    assert not any("Retail" in cause.detail for cause in causes)


def test_paths_that_differ_inside_the_server(session):
    pods = "{restartPolicy: Never, containers: [{name: a, image: a}]}"
    job = thing("batch/v1", "Job", f"spec: {{template: {{spec: {pods}}}}}", name="a" * 64)
    assert ask(session, job) == ["ALWAYS metadata.name"]
    assert ask(session, widget_crd("{type: strng}")) == [
        "ALWAYS spec.versions[0].schema.openAPIV3Schema.properties.spec.type"
    ]


def test_an_unreadable_object_is_not_quoted(session):
    data = pod("env: [{name: A, value: x}, {name: B.b, value: [hunter2]}]")
    (cause,) = session.ask(Question(data)).causes
    assert (dotted(cause.path), cause.detail) == (f"{MAIN}.env[1].value", "expected string")
    assert not cause.triggers_force


def test_scrubbing():
    message = "found 6: [0 0 hunter2 * * *], in \"other\", invalid character 'h' in field"
    assert scrubbed(message, ["0 0 hunter2 * * *", "i"]) == (
        "found 6: [<hidden>], in <hidden>, invalid character <hidden> in field"
    )
    assert "unter" not in scrubbed("bad HUNTER2 or xhunter2", ["a hunter2"])


def test_a_changed_crd(session):
    old, tight = widget_crd(SIZED % ""), widget_crd(SIZED % "maximum: 5")
    eight, nine = widget("{size: 8}"), widget("{size: 9}")
    assert ask(session, eight, eight, tight, old) == ["CREATE spec.size"]
    assert ask(session, nine, eight, tight, old) == ["ALWAYS spec.size"]
    assert ask(session, eight, eight, old, tight) == []
    without = widget_crd("{type: object, properties: {other: {type: string}}}")
    assert ask(session, eight, eight, without, old) == ["ALWAYS spec.size"]


def test_a_transition_rule(session):
    crd = widget_crd(SIZED % "x-kubernetes-validations: [{rule: self >= oldSelf}]")
    assert ask(session, widget("{size: 1}"), widget("{size: 2}"), crd) == ["UPDATE spec.size"]


def test_a_crd_keeps_its_scope_and_its_stored_version(session):
    crd = widget_crd(SIZED % "")
    assert ask(session, widget_crd(SIZED % "", scope="Cluster"), crd) == ["UPDATE spec.scope"]
    renamed = copy.deepcopy(crd)
    renamed["spec"]["versions"][0]["name"] = "v2"
    assert ask(session, renamed, crd) == ["UPDATE status.storedVersions"]


def test_kinds_that_the_server_cannot_have(session):
    assert not session.ask(Question(widget("{}"))).served
    assert not session.ask(Question(widget("{}"), crd=widget_crd("{type: thing}"))).served


def test_each_pair_is_sent_once(session):
    first = session.ask(Question(pod(), pod("tty: true")))
    session.close()
    assert session.ask(Question(pod(), pod("tty: true"))) is first


def stored_now(*paths):
    lease = Lease(shared_server().lease())
    items = [item for path in paths for item in lease.client.request("GET", path).body["items"]]
    lease.release(left_empty=True)
    return {item["metadata"]["name"]: item["metadata"]["uid"] for item in items}


def test_a_session_leaves_the_same_server_as_it_found_it(session):
    while not (before := stored_now("/api/v1/services")):
        pass  # the server makes its own Service a moment after it is ready
    ask(session, claim("2Gi"), claim("1Gi"))
    ask(session, widget("{size: 1}"), widget("{size: 2}"), widget_crd(SIZED % ""))
    own = service() | {"metadata": {"name": "kubernetes", "namespace": "default"}}
    ask(session, own, own | {"spec": {"ports": [{"port": 1}]}})
    session.close()
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    assert stored_now("/api/v1/services", "/api/v1/persistentvolumeclaims", crds) == before


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def with_conversion(listener):
    url = f"https://127.0.0.1:{listener.getsockname()[1]}/"
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}}
    crd = widget_crd(SIZED % "", conversion={"strategy": "Webhook", "webhook": webhook})
    crd["spec"]["versions"].append(crd["spec"]["versions"][0] | {"name": "v2", "storage": False})
    return crd, url


def test_no_webhook_is_called(session, listener):
    crd, url = with_conversion(listener)
    hook = parse(f"""{{apiVersion: admissionregistration.k8s.io/v1, metadata: {{name: a}},
      kind: ValidatingWebhookConfiguration, webhooks: [{{name: a.example.com, sideEffects: None,
      admissionReviewVersions: [v1], clientConfig: {{url: '{url}'}}, rules: [{{apiGroups: ['*'],
      apiVersions: ['*'], operations: ['*'], resources: ['*']}}]}}]}}""")
    assert ask(session, hook, hook | {"webhooks": []}) == []
    assert ask(session, crd, widget_crd(SIZED % "")) == []
    assert ask(session, widget("{size: 1}", version="v2"), widget("{}", version="v2"), crd) == []
    assert not select.select([listener], [], [], 0)[0]


def test_even_a_stored_webhook_could_not_be_reached(listener):
    crd, _ = with_conversion(listener)
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    lease = Lease(shared_server().lease())
    assert lease.client.request("POST", crds, crd).ok
    path = "/apis/toys.example.com/v2/namespaces/shop/widgets/a?fieldManager=a&dryRun=All"
    patch = {"body": widget("{}", version="v2"), "content_type": "application/apply-patch+yaml"}
    while (answer := lease.client.request("PATCH", path, **patch)).status == 404:
        pass
    lease.release(left_empty=False)
    assert b"nowhere.sock" in answer.content
    assert not select.select([listener], [], [], 0)[0]
