"""Has the server judge objects by ValidatingAdmissionPolicies, and forget those again.

Every binding only warns. So an object that breaks a policy can still be stored as the old version,
and one dry run names every policy that objects, where a denial would name the first.
"""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ci_bot.core.objects import Json
from ci_bot.kube.apiserver.questions import (
    BoundPolicy,
    Objection,
    PolicyTrial,
    PolicyTrialResult,
    Question,
)
from ci_bot.kube.apiserver.store import NotServed, Store, portable, version_of, wait_until

_POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
_BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
_NAMESPACES = "/api/v1/namespaces"
_ALWAYS_THERE = ("default", "kube-node-lease", "kube-public", "kube-system")
_WARNING = re.compile(r"Validation failed for \w+ 'trial-(\d+)' with binding '[^']*': (.*)", re.S)
_CANARY = "ci-bot-canary"


def run_trial(store: Store, trial: PolicyTrial) -> PolicyTrialResult:
    """If this raises, the server is not left empty."""
    with _in_force(store, trial) as invalid:
        return PolicyTrialResult(invalid, [_objections(store, each) for each in trial.questions])


@contextmanager
def _in_force(store: Store, trial: PolicyTrial) -> Iterator[frozenset[int]]:
    namespaces: dict[str, Json] = trial.namespaces | {_CANARY: {}}
    for name, metadata in namespaces.items():
        store.put(_namespace(name, metadata))
    policies = enumerate(trial.policies)
    invalid = frozenset(n for n, each in policies if not _install(store, f"trial-{n}", each))
    # The server takes up policies once a second, in order: once the last is in force, all are.
    word = secrets.token_hex(8)
    probe = _object("v1", "ConfigMap", _CANARY)
    probe["metadata"]["namespace"] = _CANARY
    _install(store, _CANARY, _canary(word))
    wait_until(lambda: word in "".join(store.dry_run(probe).warnings))
    yield invalid
    for name in (*(f"trial-{n}" for n in range(len(trial.policies))), _CANARY):
        for collection in (_BINDINGS, _POLICIES):
            store.client.request("DELETE", f"{collection}/{name}")
    wait_until(lambda: word not in "".join(store.dry_run(probe).warnings))
    for name in namespaces:
        remove_namespace(store, name)


def _install(store: Store, name: str, bound: BoundPolicy) -> bool:
    api, kind = "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"
    binding: Json = {"policyName": name, "validationActions": ["Warn"]}
    binding |= {"matchResources": bound.match_resources} if bound.match_resources else {}
    return (
        store.put(_object(api, kind, name) | {"spec": bound.spec}).ok
        and store.put(_object(api, f"{kind}Binding", name) | {"spec": binding}).ok
    )


def _canary(word: str) -> BoundPolicy:
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    rule |= {"operations": ["*"], "resourceNames": [_CANARY]}
    validation = {"expression": "false", "message": word}
    return BoundPolicy(
        {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}, {}
    )


def _objections(store: Store, question: Question) -> list[Objection] | None:
    head, base = portable(question.head, question.base)
    with suppress(NotServed):
        if question.crd:
            store.serve(question.crd, version_of(head))
        answer = None
        if base and base.get("apiVersion") == head.get("apiVersion"):
            with store.holding(base):
                answer = store.dry_run(head)
        # What cannot be updated is refused, or else created anew.
        answer = answer if answer and answer.ok else store.dry_run(head)
        if answer.ok:
            found = filter(None, map(_WARNING.match, answer.warnings))
            return [Objection(int(each[1]), each[2]) for each in found]
    return None


def with_defaults(store: Store, objects: list[tuple[Json, Json | None]]) -> list[Json]:
    """Objects, each with its CRD if it has one, as a webhook would be shown them."""
    found = []
    for data, crd in objects:
        with suppress(NotServed):
            if crd:
                store.serve(crd, version_of(data))
            answer = store.dry_run(portable(data, None)[0])
            data = answer.body | {"metadata": data["metadata"]} if answer.ok else data
        found.append(data)
    return found


def remove_namespace(store: Store, name: str) -> None:
    if name in _ALWAYS_THERE:
        store.put(_namespace(name, {}))
    elif re.fullmatch("[a-z0-9-]+", name):
        # No controller runs that would release it.
        ending = store.client.request("DELETE", f"{_NAMESPACES}/{name}")
        if ending.ok:
            store.client.request(
                "PUT", f"{_NAMESPACES}/{name}/finalize", ending.body | {"spec": {}}
            )


def _namespace(name: str, metadata: Json) -> Json:
    kept = {key: metadata[key] for key in ("labels", "annotations") if metadata.get(key)}
    return _object("v1", "Namespace", name) | {"metadata": kept | {"name": name}}


def _object(api_version: str, kind: str, name: str) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}
