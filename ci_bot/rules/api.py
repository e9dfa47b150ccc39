"""What a rule is made of, and all of `engine` and `kube` that it sees.

A rule imports this, `core` and `flux`. It neither masks Secret values nor adds clusters or
lines: it yields drafts, and the review does the rest.
"""

import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from enum import Flag, auto
from functools import cache, partial
from typing import Any, ClassVar, Generic, NamedTuple, ParamSpec, TypeVar

from ci_bot.core.findings import Finding, Fix, Location, RuleText, Severity
from ci_bot.core.objects import FieldPath
from ci_bot.core.structs import struct
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.diff.releases import ReleaseChange
from ci_bot.engine.inventory.inventory import Absent, Found, Inventory, Unknown
from ci_bot.engine.inventory.relations import Link
from ci_bot.engine.inventory.workloads import Workload
from ci_bot.engine.objects import faults
from ci_bot.engine.objects.manifest import (
    Fault,
    Field,
    Kustomization,
    Manifest,
    Variable,
    named,
    spaced,
)
from ci_bot.engine.objects.rendering import Release, Rendering
from ci_bot.engine.trace.locate import Place, PlannedBuild, locate, locate_use, locate_value, spot
from ci_bot.engine.validation.blame import Blame, FieldValue
from ci_bot.engine.validation.kinds import Kinds
from ci_bot.engine.validation.subjects import Subject
from ci_bot.engine.validation.validator import Validator
from ci_bot.kube.apiserver.questions import (
    HIDDEN,
    BoundPolicy,
    Cause,
    PolicyTrial,
    Question,
    When,
    scrubbed,
)
from ci_bot.kube.apiserver.server import normally_runs
from ci_bot.kube.apiserver.trials import RBAC, Access, AccessTrial, Grant, PodTrial, PodVerdict
from ci_bot.kube.dry_runs import DRY_RUN_ONLY, MOST_OBJECTS, DryRun, Outcome, Reply
from ci_bot.kube.judge import Candidate, Judgement, Problem, judge
from ci_bot.kube.kyverno import KyvernoTrial, run_kyverno
from ci_bot.kube.schemas.catalog import (
    ENVELOPE,
    KindSchema,
    built_in_kinds,
    defined_kind,
    shipped_version,
)
from ci_bot.kube.schemas.flux_releases import NEWEST, brought_by
from ci_bot.kube.schemas.served import NoSchema, Unserved, is_built_in
from ci_bot.kube.schemas.violations import Flaw, Violation, overlap, type_name
from ci_bot.kube.snapshot import APIS_FILE, CLUSTER_FILE, Snapshot

__all__ = [
    "APIS_FILE",
    "CLUSTER_FILE",
    "DRY_RUN_ONLY",
    "ENVELOPE",
    "HIDDEN",
    "MOST_OBJECTS",
    "NEWEST",
    "RBAC",
    "Absent",
    "Access",
    "AccessTrial",
    "Blame",
    "BoundPolicy",
    "Candidate",
    "Cause",
    "Change",
    "Draft",
    "DryRun",
    "Fault",
    "Field",
    "FieldValue",
    "Flaw",
    "FleetChange",
    "Found",
    "Grant",
    "Inventory",
    "Judgement",
    "KindSchema",
    "Kinds",
    "Kustomization",
    "KyvernoTrial",
    "Link",
    "Manifest",
    "NoSchema",
    "ObjectChange",
    "Outcome",
    "Place",
    "PlannedBuild",
    "PodTrial",
    "PodVerdict",
    "PolicyTrial",
    "Problem",
    "Question",
    "Release",
    "ReleaseChange",
    "Rendering",
    "Reply",
    "Rule",
    "Snapshot",
    "Subject",
    "Trait",
    "Unknown",
    "Unserved",
    "Validator",
    "Variable",
    "Violation",
    "When",
    "Workload",
    "all_rules",
    "brought_by",
    "built_in_kinds",
    "check",
    "defined_kind",
    "error",
    "faults",
    "hold",
    "is_built_in",
    "judge",
    "locate",
    "locate_use",
    "locate_value",
    "named",
    "normally_runs",
    "not_checked",
    "notice",
    "overlap",
    "rule_of",
    "run_kyverno",
    "scrubbed",
    "shipped_version",
    "spaced",
    "spot",
    "type_name",
    "warning",
]

_Asked = ParamSpec("_Asked")
_Function = TypeVar("_Function", bound=Callable[[Manifest, Inventory], Iterable["Draft"]])

_rules: dict[str, "Rule"] = {}


class Trait(Flag):
    """What the review has to know of a rule, so that it need not know the rule."""

    NONE = 0
    # No setting changes it, and it is listed before others of its severity.
    FIXED, URGENT = auto(), auto()
    # It stands at a removed entry, so settings also match the paths of what is deleted.
    DELETION = auto()
    # Real clusters have said it, so nothing is known of those that were not asked.
    LIVE = auto()
    # The object's spec is refused, so what that spec would have done is not reported.
    VOIDS_SPEC = auto()
    OF_VARIABLES = auto()
    # All its findings about one object, or about one Kustomization, have one cause.
    PER_OBJECT, PER_OWNER = auto(), auto()
    # How a snapshot bears on it. It is about the snapshot; it follows from Flux's flags there;
    # it is about a chart's failure; somebody may have cured it since the snapshot was taken.
    OF_SNAPSHOT, OF_FLAGS, OF_CHART, CURABLE = auto(), auto(), auto(), auto()


@struct
class Rule(RuleText):
    # It says that something was not checked, rather than that it is wrong.
    unchecked: bool = False
    # The package that declares it, which is its section of the rules page.
    section: str = ""
    traits: Trait = Trait.NONE
    # Whether a finding of it only follows from another one on the same cluster, and is left out.
    follows_from: Callable[[Finding, Finding], bool] | None = None

    @property
    def text(self) -> RuleText:
        """For a report, which holds only data."""
        return RuleText(self.id, self.severity, self.summary, self.example, self.remedy, self.holds)

    def at(
        self,
        place: Place,
        message: str,
        hint: str = "",
        *,
        key: str = "",
        object: Manifest | None = None,
        related: Mapping[str, Place | list[Any]] | None = None,
        fix: Fix | None = None,
    ) -> "Draft":
        """`key` tells this fault from the rule's others in the file, across pushes and releases.

        Without one, the object and the names that the message quotes do. `related` has the other
        lines that take part, under words that follow "See also", such as "the first copy".
        """
        manifest = object or (place.manifest if isinstance(place, Field) else None)
        owners = (manifest.owner,) if manifest else ()
        others = tuple(
            (each, role)
            for role, places in (related or {}).items()
            for each in (places if isinstance(places, list) else [places])
        )
        return Draft(self, place, message, hint, key, manifest, owners, others, fix)


@struct
class Draft:
    rule: Rule
    place: Place
    message: str
    hint: str
    key: str
    object: Manifest | None
    owners: tuple[Kustomization, ...]
    related: tuple[tuple[Place, str], ...]
    fix: Fix | None
    # Only a check of the whole fleet names them itself.
    clusters: tuple[str, ...] = ()
    # False if the check has seen the same fault on the base.
    new: bool = True
    # The changed files that it leaves unchecked, and whether a passing fault is the cause.
    unseen: tuple[str, ...] = ()
    transient: bool = False
    # What is so for this object alone, where one line can do the same to many.
    detail: str = ""
    # If it holds: each thing that a person is to accept. Without any, it is the finding itself.
    stakes: tuple[str, ...] = ()
    # Its fix only adds quotes, so it must leave every string as it is.
    fix_keeps_strings: bool = False

    @property
    def location(self) -> Location | None:
        return locate(self.place)

    def about(self, *owners: Kustomization) -> "Draft":
        return replace(self, owners=owners)

    def on(self, *clusters: str) -> "Draft":
        return replace(self, clusters=clusters)

    def new_if(self, is_new: Any) -> "Draft":
        return replace(self, new=bool(is_new))

    def as_warning(self) -> "Draft":
        """Flux becomes ready all the same."""
        return replace(self, rule=replace(self.rule, severity=Severity.WARNING, holds=False))

    def as_hold(self) -> "Draft":
        """Flux will probably fail, but that is not certain."""
        return self.as_warning().holding()

    def if_awaited(self, is_awaited: bool, *, is_sure: bool = True) -> "Draft":
        """Pods that never run fail Flux only if it waits for them."""
        if not is_awaited:
            return self.as_warning()
        return self if is_sure else self.as_hold()

    def staking(self, things: Iterable[str]) -> "Draft":
        """It holds if there are any."""
        stakes = tuple(things)
        return replace(self, stakes=stakes).holding(stakes)

    def holding(self, holds: Any = True) -> "Draft":
        """For a rule of which only some findings wait for a person's word."""
        return replace(self, rule=replace(self.rule, holds=bool(holds)))


class Checks(Generic[_Asked]):
    """Used as a decorator, it has a function run on each review."""

    def __init__(self) -> None:
        self._functions: list[Callable[_Asked, Iterable[Draft]]] = []

    def __call__(
        self, function: Callable[_Asked, Iterable[Draft]]
    ) -> Callable[_Asked, Iterable[Draft]]:
        self._functions.append(function)
        return function

    def run(self, *asked: _Asked.args, **more: _Asked.kwargs) -> list[Draft]:
        all_rules()
        functions = sorted(self._functions, key=lambda each: each.__module__)
        return [draft for each in functions for draft in each(*asked, **more)]


class ObjectCheck(NamedTuple):
    kinds: tuple[str, ...]
    reads: FieldPath
    run: Callable[[Manifest, Inventory], Iterable[Draft]]


class check:  # noqa: N801
    objects: ClassVar[list[ObjectCheck]] = []

    @classmethod
    def each(cls, *kinds: str, reads: FieldPath = ()) -> Callable[[_Function], _Function]:
        """For each object of these kinds, or of any, on both sides. What the base gives is old.

        It also runs when an object that this one names changes in the field that it `reads`.
        """

        def register(function: _Function) -> _Function:
            cls.objects.append(ObjectCheck(kinds, reads, function))
            return function

        return register

    # Once for each cluster, and once for all of them.
    cluster: Checks[[Change]] = Checks()
    fleet: Checks[[FleetChange]] = Checks()
    # The real clusters, side by side. What they judge, the next need not call unchecked.
    live: Checks[[FleetChange, Validator]] = Checks()
    # One cluster at a time, since they share the throw-away API server.
    with_server: Checks[[Change, Validator]] = Checks()
    # For each cluster, after all others.
    last: Checks[[Change]] = Checks()
    # On both sides of a cluster. What the base gives too is no news.
    state: Checks[[Inventory]] = Checks()
    # On both sides of what the change reaches. What the base gives too is old.
    kustomization: Checks[[Inventory, Rendering]] = Checks()
    release: Checks[[Inventory, Release]] = Checks()
    # As `kustomization`, for why one gives no output. `ci-bot build` runs these too.
    failure: Checks[[Inventory, Rendering]] = Checks()


def _declared(
    severity: Severity, id: str, *, summary: str, example: str, remedy: str, **more: Any
) -> Rule:
    assert id not in _rules, f"two rules have the id {id}"
    section = sys._getframe(1).f_globals["__package__"]
    _rules[id] = Rule(id, severity, summary, example, remedy, section=section, **more)
    return _rules[id]


error = partial(_declared, Severity.ERROR)
warning = partial(_declared, Severity.WARNING)
hold = partial(warning, holds=True)
notice = partial(_declared, Severity.NOTICE)
not_checked = partial(notice, unchecked=True)


@cache
def all_rules() -> dict[str, Rule]:
    """By id. A module below `ci_bot.rules` is found without being listed anywhere."""
    package = importlib.import_module("ci_bot.rules")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return dict(sorted(_rules.items()))


def rule_of(finding: Finding) -> Rule:
    """A repository's own rule has nothing but its id."""
    return all_rules().get(finding.rule) or Rule(finding.rule, finding.severity, "", "", "")


def has_trait(finding: Finding, trait: Trait) -> bool:
    return bool(rule_of(finding).traits & trait)
