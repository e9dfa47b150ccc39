"""The server's verdicts, got with as little of the server as possible. Quick to import."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from ci_bot.core.objects import Json, list_at, map_at, text_at, walk
from ci_bot.core.tools.cache import Cache
from ci_bot.kube.apiserver.harmless import is_harmless, may_read
from ci_bot.kube.apiserver.questions import (
    Cause,
    PolicyTrial,
    Question,
    Verdict,
    When,
    digest,
    is_crd,
)
from ci_bot.kube.apiserver.server import server_identity
from ci_bot.kube.schemas.catalog import PRESERVE

_ACCEPTED = Verdict()
# A CRD in one of Kubernetes' own groups is refused without it.
_APPROVAL = "api-approved.kubernetes.io"
# In characters of JSON. Near the limit of a request, a CRD's descriptions count.
_LARGEST_CRD = 2_500_000


class Verdicts:
    """A simpler question stands in for the real one only if the server has nothing to say to it.

    Which questions are asked never depends on what the cache holds.
    """

    def __init__(self, ask_server: Callable[[Question], Verdict]) -> None:
        self._ask_server = ask_server
        self._cache = Cache("verdicts-2")
        self._server = cache(server_identity)
        self._known: dict[str, Verdict] = {}
        # By the id of an object, which is kept so that no other gets that id.
        self._digests: dict[int, tuple[Json, str]] = {}
        self._outlines: dict[int, tuple[Json, Json]] = {}

    def is_empty(self) -> bool:
        return self._cache.is_empty()

    def ask(self, question: Question) -> Verdict:
        """Raises `ServerUnavailable`."""
        if is_crd(question.head):
            return _ACCEPTED if self._accepts_crd(question) else self._verdict(question)
        crd, old_crd = (each and self._outline(each) for each in (question.crd, question.old_crd))
        simpler = replace(question, crd=crd, old_crd=old_crd)
        return _ACCEPTED if self._is_harmless_update(simpler) else self._verdict(simpler)

    def lighter(self, trial: PolicyTrial, kubernetes: tuple[int, int] | None) -> PolicyTrial:
        """The same trial, without the schemas that no policy reads."""
        reads_schemas = any(
            may_read(each, ("spec", "versions"), "object|oldObject")
            for path, each in walk([policy.spec for policy in trial.policies])
            if str(path[-1]).lower().endswith("expression") and isinstance(each, str)
        )

        def lighter(question: Question) -> Question:
            head, base = question.head, question.base
            if question.crd:
                return replace(question, crd=self._outline(question.crd))
            if reads_schemas or not is_crd(head):
                return question
            is_valid = self._accepts_crd(Question(head, base, kubernetes=kubernetes))
            return Question(_frame(head), base and _frame(base)) if is_valid else question

        return replace(trial, questions=list(map(lighter, trial.questions)))

    def recall(self, trial: object, kubernetes: tuple[int, int] | None) -> Any:
        """The outcome of a trial, as JSON. None if it is not known."""
        stored = self._cache.get(_trial_key(trial, kubernetes))
        return stored and json.loads(stored)

    def keep(self, trial: object, kubernetes: tuple[int, int] | None, outcome: object) -> None:
        self._cache.put(_trial_key(trial, kubernetes), json.dumps(outcome).encode())

    def _accepts_crd(self, question: Question) -> bool:
        """Of its schemas an update asks no more than a creation, so they are sent only once."""
        head, base = self._outline(question.head), question.base and self._outline(question.base)
        if self._is_harmless_update(replace(question, head=head, base=base)):
            return True
        if not self._accepts_all(_creations(replace(question, head=head))):
            return False
        if not base or _frame(head)["spec"] == _frame(base)["spec"]:
            return True
        return self._verdict(replace(question, head=_frame(head), base=_frame(base))) == _ACCEPTED

    def _is_harmless_update(self, question: Question) -> bool:
        head, base = question.head, question.base
        if not base or question.old_crd or not is_harmless(base, head, question.crd):
            return False
        if not self._accepts_all(_creations(replace(question, head=base))):
            return False
        # Once merged, this is the base of the next change.
        for each in _creations(question):
            self._remember(self._key(each), _ACCEPTED)
        return True

    def _accepts_all(self, questions: list[Question]) -> bool:
        return all(self._verdict(each) == _ACCEPTED for each in questions)

    def _verdict(self, question: Question) -> Verdict:
        key = self._key(question)
        if key not in self._known:
            if (stored := self._cache.get(key)) is not None:
                self._known[key] = _decoded(stored)
            else:
                self._remember(key, self._ask_server(question))
        return self._known[key]

    def _remember(self, key: str, verdict: Verdict) -> None:
        # A server in trouble can give the other answers too.
        is_sure = verdict.served and all(each.reason != "Unreadable" for each in verdict.causes)
        if is_sure and key not in self._known:
            self._cache.put(key, _encoded(verdict))
        self._known[key] = verdict

    def _key(self, question: Question) -> str:
        parts = (question.head, question.base, question.crd, question.old_crd)
        return (
            f"{self._server(question.kubernetes)} {[each and self._digest(each) for each in parts]}"
        )

    def _digest(self, data: Json) -> str:
        if id(data) not in self._digests:
            self._digests[id(data)] = (data, digest(data))
        return self._digests[id(data)][1]

    def _outline(self, crd: Json) -> Json:
        if id(crd) not in self._outlines:
            self._outlines[id(crd)] = (crd, without_descriptions(crd))
        return self._outlines[id(crd)][1]


def _trial_key(trial: object, kubernetes: tuple[int, int] | None) -> str:
    return f"{server_identity(kubernetes)} {digest(trial)}"


def _creations(question: Question) -> list[Question]:
    """A CRD's schemas are dear to try, so they go apart from its labels, which often change."""
    head = question.head
    if not is_crd(head):
        return [replace(question, base=None)]
    annotations = map_at(head, "metadata", "annotations")
    approval = {key: value for key, value in annotations.items() if key == _APPROVAL}
    metadata = {"name": text_at(head, "metadata", "name"), "annotations": approval}
    parts = (head | {"metadata": metadata}, _frame(head))
    return [replace(question, head=each, base=None) for each in parts]


def _frame(crd: Json) -> Json:
    """With a schema that allows anything, and without the fields that refer to the real one."""
    free = {"openAPIV3Schema": {"type": "object", PRESERVE: True}}
    versions = [
        {key: value for key, value in map_at(each).items() if key != "selectableFields"}
        | {"schema": free}
        for each in list_at(crd, "spec", "versions")
    ]
    return crd | {"spec": map_at(crd, "spec") | {"versions": versions}}


def without_descriptions(crd: Json) -> Json:
    """They are most of a CRD, and the server takes seconds over each megabyte."""
    dropped: list[str] = []

    def undescribed(schema: Any) -> Any:
        """It leaves those that can be a fault: of `metadata`, and under `anyOf` and its like."""
        if not isinstance(schema, dict):
            return schema
        kept = dict(schema)
        if isinstance(kept.get("description"), str):
            dropped.append(kept.pop("description"))
        if isinstance(fields := kept.get("properties"), dict):
            kept["properties"] = {
                name: each if name == "metadata" else undescribed(each)
                for name, each in fields.items()
            }
        for key in kept.keys() & {"items", "additionalProperties"}:
            kept[key] = undescribed(kept[key])
        return kept

    def version(entry: Any) -> Any:
        if not (root := map_at(entry, "schema", "openAPIV3Schema")):
            return entry
        return entry | {"schema": entry["schema"] | {"openAPIV3Schema": undescribed(root)}}

    versions = list(map(version, list_at(crd, "spec", "versions")))
    if not dropped or sum(map(len, dropped)) + len(json.dumps(versions)) > _LARGEST_CRD:
        return crd
    return crd | {"spec": crd["spec"] | {"versions": versions}}


def _encoded(verdict: Verdict) -> bytes:
    lists = [
        [
            (each.path, each.reason, each.detail, each.when.name, each.triggers_force)
            for each in some
        ]
        for some in (verdict.causes, verdict.warnings)
    ]
    return json.dumps(lists).encode()


def _decoded(stored: bytes) -> Verdict:
    causes, warnings = (
        tuple(
            Cause(tuple(path), reason, detail, When[when], triggers_force)
            for path, reason, detail, when, triggers_force in some
        )
        for some in json.loads(stored)
    )
    return Verdict(causes, warnings=warnings)
