"""Server-side dry runs on real clusters, side by side, and limited in number and time."""

import re
import threading
import time
from collections.abc import Mapping
from dataclasses import replace

from ci_bot.core.config.live import Kubeconfig
from ci_bot.core.objects import Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.text import code
from ci_bot.core.yaml.printing import as_json
from ci_bot.kube import dry_runs
from ci_bot.kube.apiserver.client import Answer
from ci_bot.kube.apiserver.questions import Cause, causes_of
from ci_bot.kube.dry_runs import DryRun, Outcome, Reply
from ci_bot.kube.live.connection import Connection, NotRead, Unreachable, api_steps

_FLUX = "kustomize.toolkit.fluxcd.io/v1"
_APPLY, _MERGE = "application/apply-patch+yaml", "application/merge-patch+json"
_BY_ADMISSION = re.compile(r"^admission webhook \"|ValidatingAdmissionPolicy '")
_OUR_OWN_RIGHTS = re.compile(
    # Without the right to create, an apply is refused with no reason.
    r"forbidden: ?$"
    r'|forbidden: (User ".*" cannot \w+ resource|user ".*" .* is attempting to grant RBAC)'
)
_WEBHOOK_IS_DOWN = re.compile(r'failed calling webhook "([^"]*)"')
# With the statuses 409 and 422, this is what makes Flux replace an object under `force`.
_IMMUTABLE = re.compile(r"is\simmutable|immutable\sfield")
_HELD_BY_THE_LIVE_ONE = re.compile(r"exceeded quota|is already allocated")
_UNREADABLE = re.compile(r"failed to create typed patch object|cannot be handled as a")


class LiveClusters:
    """For one review. Equal requests are sent once, so the proof of a fix costs few."""

    def __init__(self, kubeconfigs: Mapping[str, Kubeconfig]) -> None:
        self._clusters = {name: _Cluster(each) for name, each in kubeconfigs.items()}

    def ask(self, requests: Mapping[str, list[DryRun]]) -> dict[str, list[Reply]]:
        asked = {name: self._clusters[name] for name in requests}
        for name, cluster in asked.items():
            cluster.start(requests[name])
        return {name: cluster.replies(requests[name]) for name, cluster in asked.items()}

    def close(self) -> None:
        for each in self._clusters.values():
            each.close()


class _Cluster:
    def __init__(self, kubeconfig: Kubeconfig) -> None:
        self._kubeconfig = kubeconfig
        self._connection: Connection | None = None
        self._replies: dict[str, Reply] = {}
        self._thread: threading.Thread | None = None
        self._started, self._seconds_left = 0.0, float(dry_runs.MOST_SECONDS)
        # Why nothing more is sent.
        self._silence = ""

    def start(self, requests: list[DryRun]) -> None:
        if requests and not self._silence:
            # An exec plugin that hangs cannot be stopped, and must not keep the process alive.
            self._thread = threading.Thread(target=self._send_all, args=(requests,), daemon=True)
            self._started = time.monotonic()
            self._thread.start()

    def replies(self, requests: list[DryRun]) -> list[Reply]:
        if thread := self._thread:
            self._thread = None
            thread.join(self._started + self._seconds_left - time.monotonic())
            if thread.is_alive():
                self._silence = f"takes more than {dry_runs.MOST_SECONDS} s"
        missing = Reply(Outcome.UNANSWERED, why=self._silence or "gives an unusable answer")
        return [self._replies.get(as_json(each), missing) for each in requests]

    def close(self) -> None:
        self._silence = "is no longer asked"
        if self._connection:
            self._connection.close()

    def _send_all(self, requests: list[DryRun]) -> None:
        try:
            self._connection = connection = self._connection or Connection(self._kubeconfig)
            for each in requests:
                if self._silence:
                    break
                if (key := as_json(each)) not in self._replies:
                    has_calls = len(self._replies) < dry_runs.MOST_CALLS
                    why = f"is sent at most {dry_runs.MOST_CALLS} dry runs in one review"
                    self._replies[key] = (
                        dry_run(connection, each)
                        if has_calls
                        else Reply(Outcome.NOT_ASKED, why=why)
                    )
        except Unreachable as failure:
            self._silence = str(failure)
        self._seconds_left -= time.monotonic() - self._started


def dry_run(connection: Connection, request: DryRun) -> Reply:
    """Raises `Unreachable`."""
    data, identity = request.data, ObjectId.of(request.data)
    api_version = text_at(data, "apiVersion")
    try:
        resource = connection.resources(api_version).get(identity.kind)
        is_fluxs = identity.group.endswith(".toolkit.fluxcd.io")
        if not resource and is_fluxs and not connection.resources(_FLUX):
            return Reply(Outcome.NOT_ASKED, why="does not run Flux")
    except NotRead as failure:
        return Reply(Outcome.UNANSWERED, why=f"answers with {failure} for {code(api_version)}")
    if resource is None:
        said = f'no matches for kind "{identity.kind}" in version "{api_version}"'
        return _refusal(Outcome.NOT_SERVED, said)
    if resource.namespaced and not identity.namespace:
        return _refusal(Outcome.INVALID, "namespace not specified")
    if not resource.namespaced:
        metadata = {k: v for k, v in map_at(data, "metadata").items() if k != "namespace"}
        data = data | {"metadata": metadata}
    home = ["namespaces", identity.namespace] if resource.namespaced else []
    steps = [*api_steps(api_version), *home, resource.name, identity.name]
    try:
        answer = _apply(connection, steps, request._replace(data=data))
    except ValueError:
        return _refusal(Outcome.INVALID, "a name may not be '.' or '..', or contain '/'")
    return _reply(answer, data) if answer else Reply(Outcome.ACCEPTED)


def _apply(connection: Connection, steps: list[str], request: DryRun) -> Answer | None:
    """None if Flux gets past a refusal."""
    manager = {"fieldManager": request.field_manager}
    answer = connection.request("PATCH", steps, manager | {"force": "true"}, request.data, _APPLY)
    if answer.ok or _OUR_OWN_RIGHTS.search(_words(answer)):
        return answer
    if request.only_if_absent:
        # The account may not `get`, but an empty patch tells whether the object is there.
        is_absent = connection.request("PATCH", steps, manager, {}, _MERGE).status == 404
        return answer if is_absent else None
    if request.replaces and (answer.status in (409, 422) or _IMMUTABLE.search(_words(answer))):
        # The server finds that the name is taken only after validation and admission.
        answer = connection.request("POST", steps[:-1], manager, request.data)
        if answer.status == 409 or _HELD_BY_THE_LIVE_ONE.search(_words(answer)):
            return None
    return answer


def _words(answer: Answer) -> str:
    return text_at(answer.body, "message") if answer.body.get("kind") == "Status" else ""


def _reply(answer: Answer, data: Json) -> Reply:
    if answer.ok:
        return Reply(Outcome.ACCEPTED)
    status, message = answer.body, _words(answer)
    if gate := _BY_ADMISSION.search(message):
        # A field is taken from the causes, but the words from the message, which has the name.
        listed = causes_of(answer, data) if list_at(status, "details", "causes") else ()
        return _refusal(Outcome.DENIED, message[gate.start() :], *listed[:1])
    if answer.status == 403 and _OUR_OWN_RIGHTS.search(message):
        return Reply(Outcome.NOT_ASKED, why="does not let the bot's account apply them")
    if down := _WEBHOOK_IS_DOWN.search(message):
        return Reply(Outcome.UNANSWERED, why=f"cannot reach its webhook {code(down[1])}")
    if answer.status == 404 and text_at(status, "details", "kind") == "namespaces":
        return _refusal(Outcome.NO_NAMESPACE, message)
    if message and answer.status in (403, 405, 413):
        return _refusal(Outcome.DENIED, message)
    is_invalid = (message and answer.status in (400, 422)) or _UNREADABLE.search(message)
    # These leave out the values that the server quotes, which may be the live object's.
    if is_invalid and (causes := causes_of(answer, data)):
        return Reply(Outcome.INVALID, causes)
    return Reply(Outcome.UNANSWERED, why=f"answers with HTTP status {answer.status}")


def _refusal(outcome: Outcome, words: str, cause: Cause | None = None) -> Reply:
    return Reply(outcome, (replace(cause, detail=words) if cause else Cause((), "", words),))
