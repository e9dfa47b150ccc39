"""The `house_rules` of .ci-bot.yaml."""

from collections.abc import Iterator

from ci_bot.core.config.settings import HouseRule
from ci_bot.core.findings import Severity
from ci_bot.core.matching import labels_match, matches
from ci_bot.core.objects import Json, map_at
from ci_bot.core.report import Action
from ci_bot.core.structs import struct
from ci_bot.core.text import code, printable
from ci_bot.core.tools import cel
from ci_bot.core.tools.cel_evaluator import TOO_COSTLY
from ci_bot.rules.api import (
    Change,
    Draft,
    FleetChange,
    Manifest,
    Rule,
    check,
    locate,
    named,
    not_checked,
)
from ci_bot.rules.policy.fields_read import changed_fields, likeliest_line, reads_unknown

HOUSE_RULE_NOT_CHECKED = not_checked(
    "house-rule-not-checked",
    summary="A house rule reads a value that git does not show",
    example="the value is encrypted, or set outside git",
    remedy="supply an example under `variables`",
)


@struct
class _Case:
    rule: HouseRule
    change: Change
    before: Manifest | None
    after: Manifest | None

    @property
    def manifest(self) -> Manifest:
        manifest = self.after or self.before
        assert manifest
        return manifest

    def job(self, after: Manifest | None) -> cel.Job:
        cluster = {"name": self.change.name, "path": self.change.head.cluster.root.path}
        variables = {"object": _seen(after), "oldObject": _seen(self.before), "cluster": cluster}
        return self.rule.expression, variables


@check.fleet
def broken_house_rules(fleet: FleetChange) -> Iterator[Draft]:
    cases = [
        _Case(rule, change, before, after)
        for rule in fleet.settings.house_rules
        for change in fleet.clusters
        for before, after in _objects(change)
        if _selects(rule, change.name, before, after)
    ]
    answers = dict(zip(cases, cel.evaluate([each.job(each.after) for each in cases]), strict=True))
    failed = [each for each in cases if answers[each] is not True]
    edited = [each for each in failed if each.before and each.after and _was_selected(each)]
    earlier = dict(zip(edited, cel.evaluate([e.job(e.before) for e in edited]), strict=True))
    for case, answer in answers.items():
        expression = case.rule.expression
        if reads_unknown(expression, case.manifest):
            draft = _not_checked(case)
        elif answer is not True:
            draft = _broken(case, answer)
        else:
            continue
        # An old breach is excused while the change leaves alone what the rule looks at.
        old = (draft.rule.unchecked and case.before) or earlier.get(case, True) is not True
        new = not old or bool(changed_fields(expression, case.manifest, case.before))
        yield draft.new_if(new or case.after is None).on(case.change.name)


def _objects(change: Change) -> Iterator[tuple[Manifest | None, Manifest | None]]:
    changed = list(change.with_action(Action.ADDED, Action.CHANGED, Action.REMOVED))
    yield from ((each.before, each.after) for each in changed)
    if change.everything:
        done = {each.id for each in changed}
        yield from ((each, each) for each in change.reached if each.id not in done)


def _was_selected(case: _Case) -> bool:
    return _selects(case.rule, case.change.name, case.before, case.before)


def _selects(
    rule: HouseRule, cluster: str, before: Manifest | None, after: Manifest | None
) -> bool:
    manifest, wanted = after or before, rule.match
    assert manifest
    operation = "delete" if after is None else "update" if before else "create"
    choices = (
        (wanted.clusters, cluster),
        (wanted.groups, manifest.id.group),
        (wanted.kinds, manifest.id.kind),
        (wanted.namespaces, manifest.id.namespace),
        (wanted.names, manifest.id.name),
    )
    return (
        operation in wanted.operations
        and all(not some or any(matches(each, text) for each in some) for some, text in choices)
        and labels_match(wanted.labels, map_at(_seen(manifest), "metadata", "labels"))
    )


def _seen(manifest: Manifest | None) -> Json | None:
    return manifest.labelled if manifest else None


def _broken(case: _Case, answer: cel.Answer) -> Draft:
    rule, manifest = case.rule, case.manifest
    message, hint = f"{named(manifest)}: {_sentence(rule.message)}", _sentence(rule.hint)
    if isinstance(answer, str):
        # The library may quote a value.
        is_safe = answer == TOO_COSTLY or not manifest.holds_secrets
        message += (
            f" The rule gives no result: {code(answer)}."
            if is_safe
            else " The rule gives no result."
        )
        hint = hint or (
            "Simplify the rule, or narrow its `match`."
            if answer == TOO_COSTLY
            else "Set what the rule reads, or guard it there with `has()` or `?.`."
        )
    at = likeliest_line(rule.expression, manifest, case.before)
    return Rule(rule.rule_id, Severity(rule.severity), rule.message, "", rule.hint).at(
        at if case.after else locate(manifest, "metadata", "name"),
        message,
        hint or f"Make this hold: {code(' '.join(rule.expression.split()))}.",
        object=manifest,
        key=manifest.label,
    )


def _not_checked(case: _Case) -> Draft:
    return HOUSE_RULE_NOT_CHECKED.at(
        likeliest_line(case.rule.expression, case.manifest, case.before),
        f"{named(case.manifest)} was not checked against {code(case.rule.rule_id)}, which reads a "
        "value that is encrypted, or set outside git.",
        "To check it, supply an example under `variables` in `.ci-bot.yaml`.",
        object=case.manifest,
    )


def _sentence(text: str) -> str:
    """One line, in which every backtick has a partner."""
    line = printable(" ".join(text.split()))
    line = line.replace("`", "'") if line.count("`") % 2 else line
    return line if not line or line.endswith((".", "!", "?")) else f"{line}."
