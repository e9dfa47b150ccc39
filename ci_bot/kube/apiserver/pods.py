"""Has the server judge pods by a namespace's Pod Security level, LimitRanges and quotas.

Each quota is given no room at all. Its refusal then says what one pod takes of it, with the
defaults, init containers and scopes that the real server reckons with.
"""

import re
import secrets

from ci_bot.core.objects import Json, map_at, text_at
from ci_bot.kube.apiserver.admission import remove_namespace
from ci_bot.kube.apiserver.client import Answer
from ci_bot.kube.apiserver.store import Store, wait_until
from ci_bot.kube.apiserver.trials import PodTrial, PodVerdict

_REQUESTED = re.compile(r"exceeded quota: \S+, requested: (\S+), used: ")
_NO_ROOM = {"hard": {"pods": "0"}}
_DEFAULT_CPU = {"limits": [{"type": "Container", "default": {"cpu": "1"}}]}


def try_pods(store: Store, trial: PodTrial) -> list[PodVerdict | None]:
    """None for an object that is invalid in any namespace."""
    # The server names only the first quota that objects, so each gets a namespace of its own.
    names = [_namespace(store, trial, quota) for quota in trial.quotas or [{}]]
    if trial.limit_ranges or trial.quotas:
        _wait_for_the_server(store)
    verdicts = [
        _verdict([_create(store, each, name) for name in names], store, each)
        for each in trial.objects
    ]
    for name in names:
        remove_namespace(store, name)
    return verdicts


def _namespace(store: Store, trial: PodTrial, quota: Json) -> str:
    """Under a fresh name, since the server remembers a namespace's limits for a while."""
    name = f"ci-bot-{secrets.token_hex(8)}"
    namespace: Json = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    if not store.put(namespace | {"metadata": {"name": name, "labels": trial.labels}}).ok:
        store.put(namespace)  # bad labels are reported for the Namespace itself
    for position, spec in enumerate(trial.limit_ranges):
        store.keep(_object("LimitRange", f"limits-{position}", name, spec))
    if quota:
        _keep_quota(store, name, quota)
    return name


def _keep_quota(store: Store, namespace: str, spec: Json) -> None:
    nothing = dict.fromkeys(map_at(spec, "hard"), "0")
    if store.keep(_object("ResourceQuota", "quota", namespace, spec | {"hard": nothing})).ok:
        # No controller runs that would fill in the status, which is what the server goes by.
        store.client.request(
            "PATCH",
            f"/api/v1/namespaces/{namespace}/resourcequotas/quota/status",
            {"status": {"hard": nothing, "used": nothing}},
            content_type="application/merge-patch+json",
        )


def _wait_for_the_server(store: Store) -> None:
    """It learns of objects in order: once it heeds a later one of each kind, it heeds all."""
    name = f"ci-bot-{secrets.token_hex(8)}"
    pod = _object("Pod", "canary", name, {"containers": [{"name": "main", "image": "main"}]})
    store.dry_run(pod)  # so that it does not look the next ones up directly
    store.keep(_object("LimitRange", "canary", name, _DEFAULT_CPU))
    wait_until(lambda: b"limit-ranger" in store.dry_run(pod).content)
    _keep_quota(store, name, _NO_ROOM)
    wait_until(lambda: b"exceeded quota" in store.dry_run(pod).content)


def _create(store: Store, data: Json, namespace: str) -> Answer:
    metadata = map_at(data, "metadata") | {"name": "trial", "namespace": namespace}
    return store.dry_run_as(data | {"metadata": metadata}, "controller", "system:masters")


def _verdict(answers: list[Answer], store: Store, data: Json) -> PodVerdict | None:
    usage = []
    for position, answer in enumerate(answers):
        message = "" if answer.ok else text_at(answer.body, "message")
        requested = _REQUESTED.search(message)
        if answer.ok or requested:
            pairs = (each.split("=") for each in requested[1].split(",")) if requested else ()
            usage.append(dict(pairs))
            continue
        # A LimitRange's default can make a pod invalid, as a limit below its request does.
        elsewhere = data | {"metadata": {"name": "trial", "namespace": "default"}}
        if answer.status != 403 and not store.dry_run(elsewhere).ok:
            return None
        words = re.sub(r'^\w+ "trial" is (forbidden|invalid): ', "", message)
        rest = words.removeprefix("failed quota: quota: ")
        return PodVerdict(rest, position if rest != words else None, [])
    return PodVerdict("", None, usage)


def _object(kind: str, name: str, namespace: str, spec: Json) -> Json:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}
