"""What the schemas and the throw-away API server say of an object."""

from ci_bot.engine.validation.blame import Blame, FieldValue
from ci_bot.engine.validation.judge import Candidate, Judgement, Problem, judge
from ci_bot.engine.validation.policies import Enforced, enforced_in
from ci_bot.engine.validation.subjects import Kinds, Subject, is_switched_on, subjects, version_of
from ci_bot.kube.apiserver.questions import Cause, PolicyTrial, Question, When
from ci_bot.kube.apiserver.server import normally_runs
from ci_bot.kube.schemas.catalog import (
    ENVELOPE,
    KindSchema,
    built_in_kinds,
    defined_kind,
    flux_crds,
    shipped_version,
)
from ci_bot.kube.schemas.flux_releases import NEWEST, brought_by
from ci_bot.kube.schemas.served import NoSchema, Unserved, is_built_in
from ci_bot.kube.schemas.violations import Flaw, Violation, overlap, type_name
