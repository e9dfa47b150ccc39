"""What a server is asked, and what it answers."""

from dataclasses import dataclass
from typing import NamedTuple

from ci_bot.core.objects import Json
from ci_bot.kube.apiserver.causes import Cause


@dataclass(frozen=True)
class Question:
    """Objects are in the form in which they are applied."""

    head: Json
    # What the cluster holds now, if anything.
    base: Json | None = None
    # For a custom kind: its CRD after the change, and before it if that was different.
    crd: Json | None = None
    old_crd: Json | None = None
    kubernetes: tuple[int, int] | None = None


@dataclass(frozen=True)
class Verdict:
    causes: tuple[Cause, ...] = ()
    # False if the server does not have the kind, or refuses its CRD.
    served: bool = True


class Bound(NamedTuple):
    """A policy's spec, without parameters, and the `matchResources` of a binding."""

    spec: Json
    match_resources: Json


@dataclass(frozen=True)
class Trial:
    policies: list[Bound]
    # The metadata of each namespace that the objects are in.
    namespaces: dict[str, Json]
    questions: list[Question]


class Objection(NamedTuple):
    policy: int
    message: str


@dataclass(frozen=True)
class TrialResult:
    # The policies that the server does not accept.
    invalid: frozenset[int]
    # For each question. None if the object never got as far as the policies.
    objections: list[list[Objection] | None]
