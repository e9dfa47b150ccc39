"""Each row is judged twice, by the schemas and by a real API server, and they must agree."""

import copy

import pytest

from ci_bot.core.objects import dotted, value_at
from ci_bot.kube.apiserver.questions import Question
from ci_bot.kube.apiserver.session import Session
from ci_bot.kube.schemas import catalog
from ci_bot.kube.schemas.constraints import BUILT_IN_REQUIRED
from ci_bot.kube.schemas.served import Versions, find_schema
from ci_bot.kube.schemas.validation import validate
from ci_bot.kube.schemas.violations import Applier
from tests.support.kubernetes import pod, shared_server, thing, widget, widget_crd

CRD = widget_crd(r"""{type: object, required: [mode], properties: {
    mode: {type: string, default: fast, enum: [fast, slow]},
    tags: {type: array, items: {type: string}, maxItems: 2, x-kubernetes-list-type: set},
    note: {type: string, nullable: true, pattern: '^\p{L}+$'},
    posix: {type: string, pattern: '^[[:alpha:]]+$'},
    size: {type: integer, minimum: 0, exclusiveMinimum: true, maximum: 5},
    cpu: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]},
    ports: {type: object, additionalProperties: {type: string}},
    values: {x-kubernetes-preserve-unknown-fields: true},
    empty: {type: object},
    open: {type: object, x-kubernetes-preserve-unknown-fields: true,
           properties: {inner: {type: object, properties: {known: {type: string}}}}},
    template: {type: object, x-kubernetes-embedded-resource: true,
               x-kubernetes-preserve-unknown-fields: true},
    source: {type: object, oneOf: [{required: [git]}, {required: [oci]}],
             properties: {git: {type: string}, oci: {type: string}}},
    ref: {type: object, required: [name], properties: {name: {type: string}}}}}""")
MAIN = "spec.containers[0]"
RBAC = "rbac.authorization.k8s.io/v1"


def secret(fields):
    return thing("v1", "Secret", fields)


def service(ports):
    return thing("v1", "Service", f"spec: {{ports: {ports}}}")


def check(data, applier=Applier.KUSTOMIZATION):
    crd = CRD if data["kind"] == "Widget" else None
    schema = find_schema(data["apiVersion"], data["kind"], Versions(), crd)
    return validate(data, schema, applier), schema


def summary(validation):
    return [
        f"{v.fault.name} {dotted(v.path)}{'' if v.refused else ' lost'}"
        for v in validation.violations
    ]


@pytest.fixture(scope="module")
def session():
    with Session(shared_server()) as session:
        yield session


ROWS = [
    (pod("imagePullpolicy: Always"), f"UNKNOWN_FIELD {MAIN}.imagePullpolicy lost"),
    (thing(RBAC, "Role", "rule: []"), "UNKNOWN_FIELD rule"),
    (thing(RBAC, "Role", "rules: null", name="system:A b"), None),
    (widget("{sise: 1}"), "UNKNOWN_FIELD spec.sise"),
    (widget("{}", "size: 1"), "UNKNOWN_FIELD size"),
    (widget("{}", metadata="label: {}"), "UNKNOWN_FIELD metadata.label"),
    (widget("{values: {any: 1}, empty: {any: 1}, open: {any: 1}}"), None),
    (widget("{open: {inner: {other: 1}}}"), "UNKNOWN_FIELD spec.open.inner.other lost"),
    (
        widget("{template: {apiVersion: v1, kind: X, metadata: {nme: x}}}"),
        "UNKNOWN_FIELD spec.template.metadata.nme",
    ),
    (service("[{port: '80'}]"), "TYPE spec.ports[0].port"),
    (pod("env: [{name: A, value: 1}]"), f"TYPE {MAIN}.env[0].value"),
    (thing("v1", "ConfigMap", "data: {'007': 1}"), "TYPE data.007"),
    (widget("{size: 2.5}"), "TYPE spec.size"),
    (widget("{size: 2.0}"), None),
    (pod(metadata="annotations: {a: true}"), "TYPE metadata.annotations.a"),
    (pod(metadata="labels: {a: 1.3, b: c}"), "LABEL_TYPE metadata.labels.a lost"),
    (pod("env: null, args: [null]", "nodeSelector: {a: null}", "labels: null"), None),
    (widget("{tags: null}"), "NULL spec.tags"),
    (widget("{tags: [null]}"), "NULL spec.tags[0]"),
    (widget("{ports: {a: null}}"), "NULL spec.ports.a"),
    (widget("{note: null, mode: null, values: null}", metadata="creationTimestamp: null"), None),
    (widget("{ref: {}}"), "REQUIRED spec.ref.name"),
    (widget("{ref: {nmae: x}}"), "UNKNOWN_FIELD spec.ref.nmae"),
    (thing("v1", "Pod", "spec: {containers: [{name: a}]}"), f"REQUIRED {MAIN}.image"),
    (thing("v1", "Pod", "spec: {containers: [{name: a, imag: b}]}"), f"UNKNOWN_FIELD {MAIN}.imag"),
    (thing(RBAC, "RoleBinding", "roleRef: {kind: Role, name: x}"), None),
    (pod("resources: {limits: {cpu: 0.5, memory: 512Mi, ephemeral-storage: '1e9'}}"), None),
    (pod("resources: {limits: {memory: 512MB}}"), f"QUANTITY {MAIN}.resources.limits.memory"),
    (widget("{cpu: 0.5}"), "TYPE spec.cpu"),
    (widget("{cpu: 500m}"), None),
    (service("[{port: 80, targetPort: '8080'}]"), "TYPE spec.ports[0].targetPort"),
    (service("[{port: 80, targetPort: http, protocol: ''}]"), None),
    (pod("imagePullPolicy: always"), f"VALUE {MAIN}.imagePullPolicy"),
    (pod("env: [{name: A}, {name: A}]"), f"DUPLICATE {MAIN}.env[1].name"),
    (
        service("[{name: a, port: 53}, {name: b, port: 53, protocol: TCP}]"),
        "DUPLICATE spec.ports[1].port",
    ),
    (service("[{name: a, port: 53}, {name: b, port: 53, protocol: UDP}]"), None),
    (widget("{tags: [a, a]}"), "DUPLICATE spec.tags[1]"),
    (widget("{tags: [a, b, c]}"), "VALUE spec.tags"),
    (widget("{size: 0}"), "VALUE spec.size"),
    (widget("{note: a1}"), "VALUE spec.note"),
    (widget("{note: é, posix: abc}"), None),
    (widget("{source: {git: a, oci: b}}"), "VALUE spec.source"),
    (thing("v1", "ConfigMap", name="My_Map"), "VALUE metadata.name"),
    (thing("v1", "Namespace", "status: {phase: 1}"), None),
    (thing("v1", "ConfigMap", r'data: {a: "😀\x85\x7f"}'), None),
    (secret(r'data: {a: "YW\nJj", b: ""}, stringData: {c: d}'), None),
    (secret("data: {a: 'YW Jj'}"), "BASE64 data.a"),
    (secret("data: {a: YQ}"), "BASE64 data.a"),
    (secret("stringData: {a: 1}"), "TYPE stringData.a"),
    (secret("type: kubernetes.io/tls, stringData: {tls.crt: a}"), "REQUIRED stringData.tls.key"),
    (secret("type: kubernetes.io/tls, data: {tls.key: ''}, stringData: {tls.crt: a}"), None),
    (
        secret("type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: x}"),
        "VALUE stringData..dockerconfigjson",
    ),
]


@pytest.mark.parametrize(("data", "expected"), ROWS)
def test_agrees_with_the_server(session, data, expected):
    before = copy.deepcopy(data)
    validation, schema = check(data)
    assert summary(validation) == ([expected] if expected else [])
    assert data == before
    refused = any(violation.refused for violation in validation.violations)
    sent = data if (refused and schema.crd) or data["kind"] == "Role" else validation.sent
    verdict = session.ask(Question(sent, crd=schema.crd))
    assert verdict.served
    assert bool(verdict.causes) == refused


def test_a_namespaced_object_needs_a_namespace_unless_helm_applies_it():
    data = thing("v1", "ConfigMap")
    del data["metadata"]["namespace"]
    assert summary(check(data)[0]) == ["NO_NAMESPACE metadata.namespace"]
    assert summary(check(data, Applier.HELM)[0]) == []


def test_helm_cleans_nothing_up():
    data = pod("imagePullpolicy: Always", metadata="labels: {a: 1}")
    assert summary(check(data, Applier.HELM)[0]) == [
        f"UNKNOWN_FIELD {MAIN}.imagePullpolicy",
        "TYPE metadata.labels.a",
    ]


@pytest.mark.parametrize(
    ("data", "meant"),
    [
        (pod("ImagePullPolicy: Always"), f"{MAIN}.imagePullPolicy"),
        (pod("image_pull_policy: Always"), f"{MAIN}.imagePullPolicy"),
        (pod("resorces: {}"), f"{MAIN}.resources"),
        (pod("resources: null, limits: {}"), f"{MAIN}.resources.limits"),
        (pod("volumes: []"), "spec.volumes"),
        (pod(spec="env: []"), f"{MAIN}.env"),
        (widget("{ref: null, name: x}"), "spec.ref.name"),
        (pod("flavour: mint"), None),
    ],
)
def test_did_you_mean(data, meant):
    (violation,) = check(data)[0].violations
    assert (violation.meant_field and dotted(violation.meant_field)) == meant


def test_suggests_values():
    data = pod("imagePullPolicy: always, resources: {limits: {memory: 512MB}}")
    assert {v.meant_value for v in check(data)[0].violations} == {"Always", "512Mi"}


def every_path(value, path=()):
    steps = enumerate(value) if isinstance(value, list) else ()
    for step, inner in value.items() if isinstance(value, dict) else steps:
        yield (*path, step)
        yield from every_path(inner, (*path, step))


@pytest.mark.parametrize("unknown", ["⟦X⟧", "a-⟦X⟧", "ENC[AES256_GCM,data:eA==,type:int]"])
def test_a_value_that_cannot_be_known_is_never_a_violation(unknown):
    for valid in [data for data, expected in ROWS if not expected] + SAMPLES:
        for path in list(every_path(valid))[2:]:  # all but apiVersion and kind
            data = copy.deepcopy(valid)
            value_at(data, *path[:-1])[path[-1]] = unknown
            assert summary(check(data)[0]) == [], path


def test_a_crd_cannot_make_the_validator_fetch_or_fail():
    odd = "{$ref: 'file:///absent.json', type: [1], pattern: '(', minLength: -1, required: [1]}"
    schema = catalog.crd_schema(widget_crd(odd), "v1")
    assert validate(widget("x"), schema).violations == ()


TEMPLATE = """template: {metadata: {labels: {a: b}}, spec: {
    restartPolicy: %s, volumes: [{name: v}],
    containers: [{name: c, image: i, ports: [{containerPort: 80}],
      volumeMounts: [{name: v, mountPath: /v}], livenessProbe: {httpGet: {port: 80}},
      env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}},
            {name: B, valueFrom: {configMapKeyRef: {name: s, key: k}}}]}]}}"""
WORKLOAD = f"spec: {{selector: {{matchLabels: {{a: b}}}}, {TEMPLATE % 'Always'}}}"
BINDING = "roleRef: {kind: ClusterRole, name: r}, subjects: [{kind: User, name: u}]"
SAMPLES = [
    *(thing("apps/v1", kind, WORKLOAD) for kind in ("Deployment", "DaemonSet", "StatefulSet")),
    thing(
        "batch/v1",
        "CronJob",
        f"spec: {{schedule: '@daily', jobTemplate: {{spec: {{{TEMPLATE % 'Never'}}}}}}}",
    ),
    thing(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}",
    ),
    thing(
        "networking.k8s.io/v1",
        "Ingress",
        "spec: {rules: [{http: {paths: [{path: /, pathType: Prefix,"
        " backend: {service: {name: s, port: {number: 80}}}}]}}]}",
    ),
    thing(RBAC, "Role", "rules: [{verbs: [get], apiGroups: [''], resources: [pods]}]"),
    thing(RBAC, "RoleBinding", BINDING),
    thing(RBAC, "ClusterRoleBinding", BINDING),
    thing("storage.k8s.io/v1", "StorageClass", "provisioner: example.com/disk"),
    service("[{port: 80}]"),
]


def definitions_in(value, schema, path=()):
    name, schema = schema.get("$ref"), catalog.followed(schema)
    yield name, path
    for step in value if isinstance(value, dict) and "properties" in schema else ():
        yield from definitions_in(value[step], schema["properties"][step], (*path, step))
    for index, item in enumerate(value if isinstance(value, list) else ()):
        yield from definitions_in(item, schema["items"], (*path, index))


def test_the_server_insists_on_every_built_in_field_that_we_call_required(session):
    untried = dict(BUILT_IN_REQUIRED)
    for sample in SAMPLES:
        assert session.ask(Question(sample)).causes == ()
        for name, path in definitions_in(sample, check(sample)[1].root):
            for field in untried.pop(name, []):
                data = copy.deepcopy(sample)
                del value_at(data, *path)[field]
                assert summary(check(data)[0]) == [f"REQUIRED {dotted((*path, field))}"]
                assert session.ask(Question(data)).causes, (name, field)
    assert not untried
