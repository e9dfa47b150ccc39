"""The `house_rules` of .ci-bot.yaml."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ci_bot.checks import baseline
from ci_bot.checks.house import cel, fields
from ci_bot.checks.house.evaluator import TOO_COSTLY
from ci_bot.checks.naming import named
from ci_bot.config.repository import HouseRule
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.flux.globs import matches
from ci_bot.model.findings import Finding, Rule, Severity
from ci_bot.model.objects import Json, map_at
from ci_bot.model.report import Action
from ci_bot.model.text import code, printable
from ci_bot.render.manifest import Manifest
from ci_bot.trace.locate import locate
from ci_bot.trace.secrecy import secrets_of
from ci_bot.trace.selectors import labels_match

HOUSE_RULE_NOT_CHECKED = Rule("house-rule-not-checked", Severity.NOTICE, unchecked=True)


@dataclass(frozen=True)
class _Case:
    rule: HouseRule
    change: ClusterChange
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


def broken_house_rules(fleet: FleetChange) -> Iterator[Finding]:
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
        if fields.reads_unknown(expression, case.manifest):
            finding = _not_checked(case)
        elif answer is not True:
            finding = _broken(case, answer)
        else:
            continue
        # An old breach is excused while the change leaves alone what the rule looks at.
        old = (finding.unchecked and case.before) or earlier.get(case, True) is not True
        new = not old or bool(fields.changed_fields(expression, case.manifest, case.before))
        finding = replace(finding, new=new or case.after is None, clusters=(case.change.name,))
        yield baseline.unless_uncovered(case.change, finding.about(case.manifest.owner.label))


def _objects(change: ClusterChange) -> Iterator[tuple[Manifest | None, Manifest | None]]:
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
    return manifest.with_common_metadata(manifest.data) if manifest else None


def _broken(case: _Case, answer: cel.Answer) -> Finding:
    rule, manifest = case.rule, case.manifest
    message, hint = f"{named(manifest)}: {_sentence(rule.message)}", _sentence(rule.hint)
    if isinstance(answer, str):
        # The library may quote a value.
        is_safe = answer == TOO_COSTLY or not secrets_of(manifest)
        message += f" The rule gives no result{f': {code(answer)}' * is_safe}."
        hint = hint or (
            "Simplify the rule, or narrow its `match`."
            if answer == TOO_COSTLY
            else "Set what the rule reads, or guard it there with `has()` or `?.`."
        )
    at = fields.likeliest_line(rule.expression, manifest, case.before)
    return Rule(rule.rule_id, Severity(rule.severity)).at(
        at if case.after else locate(manifest, "metadata", "name"),
        message,
        hint or f"Make this hold: {code(' '.join(rule.expression.split()))}.",
        object=manifest.label,
        subject=manifest.label,
    )


def _not_checked(case: _Case) -> Finding:
    return HOUSE_RULE_NOT_CHECKED.at(
        fields.likeliest_line(case.rule.expression, case.manifest, case.before),
        f"{named(case.manifest)} was not checked against {code(case.rule.rule_id)}, which reads a "
        "value that is encrypted, or set outside git.",
        "To check it, supply an example under `variables` in `.ci-bot.yaml`.",
        object=case.manifest.label,
    )


def _sentence(text: str) -> str:
    """One line, in which every backtick has a partner."""
    line = printable(" ".join(text.split()))
    line = line.replace("`", "'") if line.count("`") % 2 else line
    return line if not line or line.endswith((".", "!", "?")) else f"{line}."
