"""What a real cluster is asked, and what is kept of its answers: never an object."""

from enum import Enum, auto
from typing import NamedTuple

from ci_bot.core.objects import Json
from ci_bot.kube.apiserver.questions import Cause

# The policy in deploy/clusters/live.yaml, and the name for which it refuses even a dry run.
DRY_RUN_ONLY, POLICY_PROBE = "ci-bot-dry-run-only", "ci-bot-policy-probe"
# For each cluster, in one review.
MOST_OBJECTS, MOST_CALLS, MOST_SECONDS = 300, 600, 120


class DryRun(NamedTuple):
    data: Json
    field_manager: str
    # If the update is invalid, the live object is deleted and this one is created.
    replaces: bool = False
    # A live object is left as it is.
    only_if_absent: bool = False


class Outcome(Enum):
    ACCEPTED = auto()
    # By the object's own kind: a value is invalid or cannot change, or a field cannot be read.
    INVALID = auto()
    # By a webhook, a policy, a quota or another step of admission.
    DENIED = auto()
    NOT_SERVED = auto()
    NO_NAMESPACE = auto()
    # Our own account lacks the right, or the calls are used up.
    NOT_ASKED = auto()
    UNANSWERED = auto()


class Reply(NamedTuple):
    outcome: Outcome
    # Of a refusal. They may still quote values.
    causes: tuple[Cause, ...] = ()
    # Why there is no verdict. Follows the cluster's name.
    why: str = ""

    @property
    def is_verdict(self) -> bool:
        return self.outcome not in (Outcome.NOT_ASKED, Outcome.UNANSWERED)
