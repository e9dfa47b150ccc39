"""One review's use of the servers: what would a cluster say to this change?"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar, cast

from ci_bot.core.objects import Json, value_at, walk
from ci_bot.kube.apiserver.admission import run_trial
from ci_bot.kube.apiserver.client import Lease
from ci_bot.kube.apiserver.protocol import ServerUnavailable
from ci_bot.kube.apiserver.questions import (
    PolicyTrial,
    PolicyTrialResult,
    Question,
    Verdict,
    When,
    causes_of,
    digest,
    is_crd,
    warnings_of,
)
from ci_bot.kube.apiserver.server import ApiServer, server_identity
from ci_bot.kube.apiserver.store import (
    NotServed,
    Store,
    portable,
    storable,
    version_of,
    without_conversion,
)

_Trial = TypeVar("_Trial")
_Result = TypeVar("_Result")

_ATTEMPTS = 2
# In bytes sent. A server that has had large CRDs is slow to empty, and keeps the memory.
_WORTH_A_NEW_SERVER = 1 << 20
_FIRST_WITH_POLICIES = (1, 30)
_STATUS_HEADER = 200  # bytes; what follows may quote the object


class _Held(NamedTuple):
    version: tuple[str, bool]
    lease: Lease
    store: Store


class Session:
    """Holds one server at a time, from the first question until `close`, and leaves it empty."""

    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._held: _Held | None = None
        self._verdicts: dict[str, Verdict] = {}
        self._outcomes: dict[str, PolicyTrialResult] = {}
        self._results: dict[str, Any] = {}
        self._crd_digests: dict[int, tuple[Json, str]] = {}
        self._failure: ServerUnavailable | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self.close(tidy=error is None)

    def ask(self, question: Question) -> Verdict:
        """Raises `ServerUnavailable`, and from then on does so at once."""
        crds = [crd and self._crd_digest(crd) for crd in (question.crd, question.old_crd)]
        key = digest(question.head, question.base, crds, server_identity(question.kubernetes))
        if key not in self._verdicts:
            self._verdicts[key] = self._ask_twice(question)
        return self._verdicts[key]

    def try_policies(
        self, trial: PolicyTrial, kubernetes: tuple[int, int] | None
    ) -> PolicyTrialResult:
        """Raises `ServerUnavailable`."""
        if kubernetes and kubernetes < _FIRST_WITH_POLICIES:
            kubernetes = None  # there they are a beta, and mean the same
        asked = [(q.head, q.base, q.crd and self._crd_digest(q.crd)) for q in trial.questions]
        key = digest(trial.policies, trial.namespaces, asked, server_identity(kubernetes))
        if self._failure:
            raise self._failure
        if key not in self._outcomes:
            try:
                self._outcomes[key] = run_trial(self._store(kubernetes), trial)
            except ServerUnavailable:
                self.close(tidy=False)
                raise
        return self._outcomes[key]

    def run(
        self,
        procedure: Callable[[Store, _Trial], _Result],
        trial: _Trial,
        kubernetes: tuple[int, int] | None,
        *,
        rbac: bool = False,
    ) -> _Result:
        """Once for equal trials, which must be JSON. Raises `ServerUnavailable`."""
        key = digest(procedure.__name__, trial, server_identity(kubernetes))
        if self._failure:
            raise self._failure
        if key not in self._results:
            try:
                self._results[key] = procedure(self._store(kubernetes, rbac=rbac), trial)
            except ServerUnavailable:
                self.close(tidy=False)
                raise
        return cast(_Result, self._results[key])

    def close(self, *, tidy: bool = True) -> None:
        """Without `tidy`, the server is replaced instead of emptied."""
        if not self._held:
            return
        (_, lease, store), self._held = self._held, None
        left_empty = False
        try:
            if tidy and lease.client.bytes_sent < _WORTH_A_NEW_SERVER:
                store.empty()
                left_empty = True
        except ServerUnavailable:
            pass
        finally:
            lease.release(left_empty=left_empty)

    def _crd_digest(self, crd: Json) -> str:
        if id(crd) not in self._crd_digests:
            self._crd_digests[id(crd)] = (crd, digest(crd))
        return self._crd_digests[id(crd)][1]

    def _ask_twice(self, question: Question) -> Verdict:
        """A server that has died is replaced, so one more try is likely to work."""
        attempts = 0
        while not self._failure:
            try:
                return _verdict(self._store(question.kubernetes), question)
            except NotServed:
                return Verdict(served=False)
            except ServerUnavailable as failure:
                self.close(tidy=False)
                attempts += 1
                self._failure = failure if attempts == _ATTEMPTS else None
        raise self._failure

    def _store(self, kubernetes: tuple[int, int] | None, *, rbac: bool = False) -> Store:
        version = server_identity(kubernetes), rbac
        if not self._held or self._held.version != version:
            self.close()
            lease = Lease(self._server.lease(kubernetes, rbac=rbac))
            self._held = _Held(version, lease, Store(lease.client))
        return self._held.store


def _verdict(store: Store, question: Question) -> Verdict:
    head, base = portable(question.head, question.base)
    if question.crd:
        store.serve(question.crd, version_of(head))
        if base and version_of(base) != version_of(head):
            base = None  # only the cluster knows how one version becomes the other
    updating = _update(store, head, base) if base and base != head else None
    if updating and not updating.causes and not question.old_crd and not is_crd(head):
        return updating
    creating = _dry_run(store, head)
    if updating is None and base and question.old_crd and (creating.causes or base != head):
        updating = _update_across_crds(store, head, base, question)
    if updating is None:
        return creating
    always = {(cause.path, cause.reason) for cause in creating.causes}
    on_update = [
        cause if (cause.path, cause.reason) in always else replace(cause, when=When.UPDATE)
        for cause in updating.causes
    ]
    # Only the dry run of a new CRD has its conversion, so nothing there is excused.
    otherwise = When.ALWAYS if is_crd(head) else When.CREATE
    told = {(cause.path, cause.reason) for cause in updating.causes}
    on_create = [
        replace(c, when=otherwise) for c in creating.causes if (c.path, c.reason) not in told
    ]
    return replace(updating, causes=(*on_update, *on_create))


def _dry_run(store: Store, data: Json) -> Verdict:
    answer = store.dry_run(data)
    if answer.status in (401, 429, 503, 504) or b"etcdserver: " in answer.content[:_STATUS_HEADER]:
        if b"too large" not in answer.content:
            raise ServerUnavailable(f"kube-apiserver answered with status {answer.status}")
    elif answer.status == 404:
        raise NotServed
    return Verdict(causes_of(answer, data), warnings=warnings_of(answer, data))


def _update(store: Store, head: Json, base: Json) -> Verdict | None:
    """None if the base cannot be stored."""
    try:
        with store.holding(base) as stored:
            if not stored:
                return None
            verdict = _dry_run(store, without_conversion(head))
            if verdict.causes or is_crd(head) or not _empties_a_map(base, head):
                return verdict
            store.put(storable(head))
            next_pass = _dry_run(store, head)
            return next_pass if next_pass.causes else verdict
    except NotServed:
        return None


def _empties_a_map(base: Json, head: Json) -> bool:
    """The first apply removes such a map. Flux's next one sets it, empty, and may be refused."""
    return any(value == {} and value_at(base, *path) for path, value in walk(head))


def _update_across_crds(store: Store, head: Json, base: Json, question: Question) -> Verdict | None:
    """The object was created under the old CRD, and is updated under the new one."""
    assert question.crd
    assert question.old_crd
    try:
        store.serve(question.old_crd, version_of(base))
        with store.holding(base) as stored:
            store.serve(question.crd, version_of(head), keep_objects=True)
            return _dry_run(store, head) if stored else None
    except NotServed:
        return None
