"""The shortcuts past the server, held against the server."""

import copy
import random
from collections import Counter

import pytest

from ci_bot.core.objects import value_at, walk
from ci_bot.kube.apiserver.harmless import is_harmless
from ci_bot.kube.apiserver.questions import BoundPolicy, PolicyTrial, Question, Verdict
from ci_bot.kube.apiserver.session import Session
from ci_bot.kube.apiserver.verdicts import Verdicts
from ci_bot.kube.schemas.catalog import flux_crds
from tests.support.data import THOROUGH
from tests.support.kubernetes import parse, shared_server, thing, widget, widget_crd

# Of the edits of one field that count as harmless, how many are put to the server.
TRIED_OF_EACH = 100 if THOROUGH else 1
VALUES = [
    *("v2", "9", "a b", " a", "a ", "-a", "a_b.c", "é", "a\nb", "\x00", "$(A)", "{", "true", ""),
    *("a" * 63, "a" * 64, *(["a" * 270_000, "a" * 1_100_000] if THOROUGH else [])),
    *(0, 1, 7, -1, 2**31 - 1, 2**31, 2**63, 1.5, True, False, None),
    *({}, [], {"a": {"b": None}}, {"k" * 2000: 1}, ["a", "a"]),
]
METADATA = """labels: {app: web, app.kubernetes.io/version: v1}, annotations: {checksum/config: a,
    controller.kubernetes.io/pod-deletion-cost: '1',
    deprecated.daemonset.template.generation: '1'}"""
CONTAINER = """image: app, command: [run], args: [fast],
    env: [{name: A, value: a}, {name: B, value: '', valueFrom: {secretKeyRef: {name: a, key: a}}}],
    resources: {limits: {cpu: 2}, requests: {cpu: 1}}"""
# The server compares these with other fields.
HOOKS = """lifecycle: {preStop: {sleep: {seconds: 20}}},
    livenessProbe: {tcpSocket: {port: 80}, terminationGracePeriodSeconds: 10}"""
POD = f"""template: {{metadata: {{{METADATA}}}, spec: {{terminationGracePeriodSeconds: 30, %s
    containers: [{{name: a, {CONTAINER}, {HOOKS}}}],
    initContainers: [{{name: b, {CONTAINER}}}]}}}}"""
WORKLOAD = f"selector: {{matchLabels: {{app: web}}}}, {POD % ''}"
EXEC = "exec: {command: [sleep]}"
JOB = POD % "restartPolicy: Never,"
RBAC = "rbac.authorization.k8s.io/v1"
ROLE_REF = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}"
RULES = "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]"
TARGET = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}"
BUILT_IN = [
    ("apps/v1", "Deployment", f"spec: {{replicas: 2, {WORKLOAD}}}"),
    ("apps/v1", "StatefulSet", f"spec: {{replicas: 2, serviceName: a, {WORKLOAD}}}"),
    ("apps/v1", "DaemonSet", f"spec: {{{WORKLOAD}}}"),
    ("apps/v1", "DaemonSet", f"spec: {{{WORKLOAD.replace('sleep: {seconds: 20}', EXEC)}}}"),
    ("batch/v1", "CronJob", f"spec: {{schedule: '@daily', jobTemplate: {{spec: {{{JOB}}}}}}}"),
    ("batch/v1", "Job", f"spec: {{{JOB}}}"),
    ("v1", "ConfigMap", "data: {a: b}"),
    ("v1", "ConfigMap", "data: {a: b}, immutable: true"),
    ("v1", "Secret", "data: {a: YQ==}, immutable: true"),
    ("v1", "Service", "spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}"),
    ("v1", "ServiceAccount", ""),
    ("v1", "Namespace", ""),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", ""),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", ""),
    ("autoscaling/v2", "HorizontalPodAutoscaler", f"spec: {{maxReplicas: 2, {TARGET}}}"),
    ("networking.k8s.io/v1", "Ingress", "spec: {rules: [{host: a.example.com}]}"),
    ("networking.k8s.io/v1", "NetworkPolicy", "spec: {podSelector: {matchLabels: {a: b}}}"),
    ("policy/v1", "PodDisruptionBudget", "spec: {minAvailable: 1}"),
    (RBAC, "Role", RULES),
    (RBAC, "ClusterRole", RULES),
    (RBAC, "RoleBinding", ROLE_REF),
    (RBAC, "ClusterRoleBinding", ROLE_REF),
]
TEXT = "{type: string, description: Some text}"
WIDGET_SCHEMA = f"""{{type: object, description: A toy, x-kubernetes-validations: [
      {{rule: "has(self.free) && self.?read.orValue('a') == 'a'"}},
      {{rule: "self.with__dash__dash.startsWith('a') && self.all.all(x, x == 'a')"}},
      {{rule: "self.values.size() < 4 && self . spaced == 'a'"}}],
    properties: {{read: {TEXT}, with-dash: {TEXT}, spaced: {TEXT}, free: {TEXT},
      values: {{type: object, additionalProperties: {TEXT}}},
      all: {{type: array, items: {TEXT}}}}}}}"""
PLAIN_SCHEMA = f"""{{type: object, x-kubernetes-validations: [{{rule: "self.inner.read == 'a'"}}],
    properties: {{free: {TEXT}, count: {{type: integer}}, replicas: {{type: integer}},
      flag: {{type: boolean}}, day: {{type: string, format: date}},
      inner: {{type: object, properties: {{read: {TEXT}, free: {TEXT}}}}},
      fixed: {{type: string, x-kubernetes-validations: [{{rule: self == oldSelf}}]}},
      choice: {{type: object, properties: {{a: {TEXT}}},
        not: {{properties: {{a: {{enum: [v2]}}}}}}}},
      set: {{type: array, items: {TEXT}, x-kubernetes-list-type: set}},
      keyed: {{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
        items: {{type: object, required: [name], properties: {{name: {TEXT}, value: {TEXT}}}}}}},
      any: {{type: object, x-kubernetes-preserve-unknown-fields: true}},
      one: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}"""
PLAIN = """{free: a, count: 1, replicas: 1, flag: true, day: '2020-01-01',
    inner: {read: a, free: a}, fixed: a, choice: {a: a}, set: [a, v2],
    keyed: [{name: a, value: a}, {name: v2}], any: {a: {b: c}, d: [e]}, one: {a: {b: c}}}"""
COUNTING = f"""{{type: object, properties: {{free: {TEXT},
    count: {{type: integer, x-kubernetes-validations: [{{rule: self > oldSelf}}]}}}}}}"""
RELEASE = """spec: {interval: 1h, values: {image: {tag: v1}, list: [a]}, install: {replace: true},
    chart: {spec: {chart: web, version: 1.0.0, sourceRef: {kind: HelmRepository, name: a}}}}"""


def examples():
    for api_version, kind, fields in BUILT_IN:
        data = thing(api_version, kind, fields, METADATA, name="harmless")
        if kind.startswith("Cluster") or kind.endswith(("Namespace", "Configuration")):
            del data["metadata"]["namespace"]
        yield data, None
    definition = widget_crd(TEXT)
    yield definition | {"metadata": definition["metadata"] | parse(f"{{{METADATA}}}")}, None
    spec = "{read: a, with-dash: a, spaced: a, free: a, values: {a: a}, all: [a]}"
    yield widget(spec, metadata=METADATA), widget_crd(WIDGET_SCHEMA)
    scaled = widget_crd(PLAIN_SCHEMA)
    scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    scaled["spec"]["versions"][0]["subresources"] = {"scale": scale}
    yield widget(PLAIN), scaled
    yield widget("{free: a, count: 1}"), widget_crd(COUNTING)
    crd = flux_crds("helm.toolkit.fluxcd.io")["HelmRelease"]
    yield thing("helm.toolkit.fluxcd.io/v2", "HelmRelease", RELEASE), crd


def edited(data, path, *value):
    """Without a value, the field is removed."""
    data, step = copy.copy(data), path[0]
    if path[1:]:
        data[step] = edited(data[step], path[1:], *value)
    elif value:
        data[step] = value[0]
    else:
        del data[step]
    return data


@pytest.fixture
def session():
    with Session(shared_server()) as session:
        yield session


def test_the_server_accepts_each_edit_that_counts_as_harmless(session):
    chance, tried = random.Random(17), Counter()
    for base, crd in examples():
        assert session.ask(Question(base, crd=crd)) == Verdict(), base["kind"]
        for path, _ in walk(base):
            choices = chance.sample([(), *((each,) for each in VALUES)], len(VALUES) + 1)
            heads = (edited(base, path, *each) for each in choices)
            harmless = (e for e in heads if e != base and is_harmless(base, e, crd))
            for _, head in zip(range(TRIED_OF_EACH), harmless, strict=False):
                for question in (Question(head, base, crd), Question(head, crd=crd)):
                    said = session.ask(question)
                    assert said == Verdict(), (base["kind"], path, str(value_at(head, *path))[:80])
                tried[base["kind"]] += 1
    assert tried.keys() == {base["kind"] for base, _ in examples()} - {"Job"}
    assert tried.total() > 120


@pytest.fixture
def asking(session, tmp_path, monkeypatch):
    """Gives what a new review is told, and how many questions that put to the server."""
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path))

    def ask(*parts, **named):
        asked = []
        question = Question(*parts, **named)
        verdict = Verdicts(lambda each: asked.append(each) or session.ask(each)).ask(question)
        assert verdict == session.ask(question)
        return verdict, len(asked)

    return ask


def test_one_bump_after_another_asks_the_server_once(asking):
    first = thing(*BUILT_IN[0])
    image = ("spec", "template", "spec", "containers", 0, "image")
    second, third = (edited(first, image, each) for each in ("app:2", "app:3"))
    assert asking(second, first) == (Verdict(), 1)
    assert asking(third, second) == (Verdict(), 0)
    assert asking(third, second, kubernetes=(1, 34)) == (Verdict(), 0)


def test_a_refusal_is_the_same_from_the_cache(asking):
    base = thing(*BUILT_IN[5])
    head = edited(base, ("spec", "template", "spec", "containers", 0, "image"), "app:2")
    verdict, asked = asking(head, base)
    assert verdict.causes
    assert asked == 1
    assert asking(head, base) == (verdict, 0)


def test_a_harmless_edit_does_not_excuse_a_faulty_object(asking):
    base = edited(thing(*BUILT_IN[0]), ("spec", "selector", "matchLabels", "app"), "other")
    assert asking(edited(base, ("spec", "replicas"), 3), base)[0].causes


@pytest.mark.parametrize(
    ("schema", "is_refused"),
    [
        (WIDGET_SCHEMA, False),
        ("{type: object, properties: {description: {type: string, description: a}}}", False),
        ("{type: string, anyOf: [{description: a}]}", True),
        ("{type: object, properties: {a: {description: a}}}", True),
    ],
)
def test_a_crd_fares_the_same_without_its_descriptions(asking, schema, is_refused):
    assert bool(asking(widget_crd(schema))[0].causes) == is_refused


def _with_version(crd, **fields):
    return edited(crd, ("spec", "versions", 0), crd["spec"]["versions"][0] | fields)


@pytest.mark.parametrize(
    ("head", "is_refused"),
    [
        (widget_crd(WIDGET_SCHEMA), False),
        (widget_crd("{type: integer}"), False),
        (widget_crd("{type: string, x-kubernetes-validations: [{rule: self.none}]}"), True),
        (widget_crd(TEXT, scope="Cluster"), True),
        (widget_crd(TEXT, names={"kind": "Gadget", "plural": "widgets"}), True),
        (_with_version(widget_crd(TEXT), name="v2"), True),
        (_with_version(widget_crd(TEXT), selectableFields=[{"jsonPath": ".spec"}]), False),
        (_with_version(widget_crd(TEXT), deprecated=True), False),
    ],
)
def test_the_update_of_a_crd_fares_the_same_when_its_schema_is_tried_apart(
    asking, head, is_refused
):
    assert bool(asking(head, widget_crd(TEXT))[0].causes) == is_refused


@pytest.mark.parametrize(
    ("expression", "needs_schemas"),
    [
        ("oldObject == null || object.spec.group != 'toys.example.com'", False),
        ("has(object.spec) && object.metadata.name.startsWith('a')", False),
        ("object.spec.versions.all(v, !has(v.schema.openAPIV3Schema.properties))", True),
        ("object.spec == oldObject.spec", True),
    ],
)
def test_a_policy_gets_the_schemas_of_a_crd_if_it_could_read_them(
    session, expression, needs_schemas
):
    policy = BoundPolicy({"validations": [{"expression": expression}]}, {})
    trial = PolicyTrial([policy], {}, [Question(widget_crd(WIDGET_SCHEMA), widget_crd(TEXT))])
    assert (Verdicts(session.ask).lighter(trial, None) == trial) == needs_schemas


def test_a_crds_labels_are_tried_apart_from_its_schemas(asking):
    def labelled(value):
        return edited(widget_crd(WIDGET_SCHEMA), ("metadata", "labels"), {"owner": value})

    assert asking(labelled("a")) == (Verdict(), 2)
    assert asking(labelled("b")) == (Verdict(), 1)
    assert asking(labelled("not a label"))[0].causes
