"""Joins what the schema and the server say about one object, so that each fault counts once."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace

from ci_bot.core.objects import FieldPath, Json, differences, value_at
from ci_bot.core.structs import struct
from ci_bot.kube.apiserver.questions import Cause, Question, Verdict, When
from ci_bot.kube.schemas.catalog import KindSchema
from ci_bot.kube.schemas.stand_ins import StandIn
from ci_bot.kube.schemas.validation import Validation, as_written, validate
from ci_bot.kube.schemas.violations import Applier, Flaw, Violation, is_within, overlap

_SELECTOR_MISMATCH = "`selector` does not match"
_MOST_REPAIRS = 5


@struct
class Candidate:
    """An object on one side of the change."""

    data: Json
    schema: KindSchema
    applier: Applier
    validation: Validation

    def readable(self) -> "Candidate":
        """Without the fields that keep the server from reading it."""
        data = copy.deepcopy(self.data)
        for path in (each.path for each in self.validation.violations if each.unreadable):
            if path and isinstance(holder := value_at(data, *path[:-1]), dict):
                holder.pop(path[-1], None)
        return replace(self, data=data, validation=validate(data, self.schema, self.applier))

    def lenient(self) -> "Candidate":
        """As it fares if Helm applies it on the client's side: unknown fields are dropped."""
        if self.applier is not Applier.HELM:
            return self
        violations = tuple(
            replace(each, refused=each.meant_is_required)
            if each.fault is Flaw.UNKNOWN_FIELD
            else each
            for each in self.validation.violations
        )
        return replace(self, validation=replace(self.validation, violations=violations))


@struct
class Problem:
    about: Violation | Cause
    when: When = When.ALWAYS
    # For a field that Flux drops: what the server says about the object without it.
    consequence: Cause | None = None

    @property
    def path(self) -> FieldPath:
        return self.about.path


@struct
class Judgement:
    problems: tuple[Problem, ...]
    # The server should have had a say, and had none.
    incomplete: bool = False
    # Of the server, about an object that it accepts.
    warnings: tuple[Cause, ...] = ()


# Gives None if there is no server.
Ask = Callable[[Question], Verdict | None]


def judge(head: Candidate, base: Candidate | None, ask: Ask) -> Judgement:
    """A field that Helm may drop must not hide what fails without it too."""
    lenient = head.lenient()
    judgement = _judged(lenient, base.lenient() if base else None, ask)
    strict: dict[Violation | Cause, Violation] = dict(
        zip(lenient.validation.violations, head.validation.violations, strict=True)
    )
    problems = (replace(p, about=strict.get(p.about, p.about)) for p in judgement.problems)
    return replace(judgement, problems=tuple(problems))


def _judged(head: Candidate, base: Candidate | None, ask: Ask) -> Judgement:
    violations = head.validation.violations
    if not head.validation.readable:
        return Judgement(tuple(_by_schema(v, head, base) for v in violations))
    verdict = ask(_question(head, base))
    if not verdict or not verdict.served:
        problems = tuple(_by_schema(v, head, base) for v in violations)
        return Judgement(problems, incomplete=not any(v.refused for v in violations))
    causes = [
        replace(cause, path=as_written(cause.path, head.data))
        for cause in verdict.causes
        if not _may_be_a_stand_in(cause, head, base)
    ]
    found = []
    for index, violation in enumerate(violations):
        if violation.refused:
            own = [cause for cause in causes if _same_fault(violation, cause)]
            if verdict.causes:  # otherwise the server has the last word
                found.append(Problem(violation, _strictest(own)))
        else:
            tried = causes and violation.meant_field and index < _MOST_REPAIRS
            own = _cured_by_repair(violation, causes, head, base, ask) if tried else []
            found.append(Problem(violation, consequence=next(iter(own), None)))
        causes = [cause for cause in causes if cause not in own]
    warnings = tuple(
        each
        for each in verdict.warnings
        # One that names no field may be about any stand-in.
        if not (_may_be_a_stand_in(each, head, base) if each.path else head.validation.stand_ins)
    )
    return Judgement((*found, *_most_direct(causes, found, head.data)), warnings=warnings)


def _question(head: Candidate, base: Candidate | None) -> Question:
    crd = head.schema.crd
    if not base or not base.validation.readable:
        return Question(head.validation.sent, crd=crd)
    old_crd = None if base.schema.crd is crd or base.schema.crd == crd else base.schema.crd
    return Question(head.validation.sent, base.validation.sent, crd, old_crd)


def _by_schema(violation: Violation, head: Candidate, base: Candidate | None) -> Problem:
    """The server excuses what an existing object already had, unless it cannot read it."""
    if not base or violation.unreadable or not violation.refused:
        return Problem(violation)
    scope = violation.path[:-1] if violation.fault is Flaw.REQUIRED else violation.path
    untouched = not any(overlap(scope, path) for path in differences(base.data, head.data))
    excused = untouched and not any(old.refused for old in base.validation.violations)
    return Problem(violation, When.CREATE if excused else When.ALWAYS)


def _strictest(causes: list[Cause]) -> When:
    return When.CREATE if causes and all(c.when is When.CREATE for c in causes) else When.ALWAYS


def _same_fault(violation: Violation, cause: Cause) -> bool:
    path = violation.meant_field if violation.meant_is_required else violation.path
    if violation.fault is Flaw.VALUE and "must validate" in cause.detail:
        return True  # a choice of forms, for which the server names no field
    return path is not None and (
        is_within(cause.path, path) or (cause.path == path[:-1] and cause.reason != "Invalid")
    )


def _may_be_a_stand_in(cause: Cause, head: Candidate, base: Candidate | None) -> bool:
    stand_ins: Iterable[StandIn] = head.validation.stand_ins
    if base and cause.when is When.UPDATE:
        stand_ins = set(stand_ins) ^ set(base.validation.stand_ins)
    return any(
        cause.reason == "Unreadable"
        or each.may_explain(as_written(cause.path, head.data))
        or (each.is_referred_to and _is_a_reference(cause))
        for each in stand_ins
    )


def _is_a_reference(cause: Cause) -> bool:
    return cause.reason == "NotFound" or _SELECTOR_MISMATCH in cause.detail


def _cured_by_repair(
    violation: Violation, causes: list[Cause], head: Candidate, base: Candidate | None, ask: Ask
) -> list[Cause]:
    """The causes that go away once a misspelt or misplaced field is where it belongs."""
    assert violation.meant_field
    data = copy.deepcopy(head.data)
    target = data
    for step in violation.meant_field[:-1]:
        if isinstance(step, str) and not target.get(step):
            target[step] = {}
        target = target[step]  # type: ignore[index]
        if not isinstance(target, dict | list):
            return []
    holder = value_at(data, *violation.path[:-1])
    if not isinstance(target, dict) or violation.path[-1] not in (holder or ()):
        return []
    target[str(violation.meant_field[-1])] = holder.pop(violation.path[-1])
    repaired = replace(head, data=data, validation=validate(data, head.schema, head.applier))
    repaired = repaired.lenient()
    verdict = ask(_question(repaired, base)) if repaired.validation.readable else None
    if not verdict or not verdict.served:
        return []
    left = {(as_written(cause.path, data), cause.reason) for cause in verdict.causes}
    cured = [cause for cause in causes if (cause.path, cause.reason) not in left]
    return sorted(cured, key=lambda cause: cause.when is not When.ALWAYS)


def _most_direct(causes: list[Cause], found: list[Problem], data: Json) -> list[Problem]:
    """One mistake often breaks several of the server's rules. Keep the most direct."""
    kept = [
        p for p in found if p.consequence or (isinstance(p.about, Violation) and p.about.refused)
    ]
    known = len(kept)
    for cause in sorted(causes, key=lambda c: (c.when is not When.ALWAYS, _is_a_reference(c))):
        direct = [p for p in kept if not (isinstance(p.about, Cause) and _is_a_reference(p.about))]
        if cause.when is When.UPDATE:
            echo = any(overlap(cause.path, p.path) for p in kept) or any(
                isinstance(p.about, Cause) and _SELECTOR_MISMATCH in p.about.detail for p in kept
            )
        elif _is_a_reference(cause):
            echo = any(_could_break(problem, cause) for problem in direct)
        elif cause.reason == "Invalid" and value_at(data, *cause.path) is None:
            # A default that was taken from the field beside it, as a target port is.
            echo = any(cause.path[:-1] == problem.path[:-1] for problem in kept)
        else:
            echo = any(cause.path == problem.path for problem in kept)
        if not echo:
            kept.append(Problem(cause, cause.when))
    return kept[known:]


def _could_break(problem: Problem, reference: Cause) -> bool:
    """A volume that is refused also counts as missing, and a selector as not matching."""
    if reference.reason == "NotFound":
        return "volumes" in problem.path
    return is_within(problem.path, ("spec", "selector")) or overlap(problem.path, reference.path)
