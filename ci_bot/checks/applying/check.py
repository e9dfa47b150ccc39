"""Goes through the objects of each cluster."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ci_bot.apiserver.causes import When
from ci_bot.checks import baseline
from ci_bot.checks.applying import rules, schema_words, unverified, variable_words
from ci_bot.checks.applying.deadlock import crds_that_never_arrive
from ci_bot.checks.applying.findings import fault_in, finding
from ci_bot.checks.applying.fixes import Line
from ci_bot.checks.applying.judge import Problem, Version, judge
from ci_bot.checks.applying.kinds import Kinds
from ci_bot.checks.applying.subjects import Subject, subjects, version_of
from ci_bot.checks.applying.validator import Validator, kubernetes_version
from ci_bot.checks.applying.values import Field
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.flux import markers
from ci_bot.model.findings import Finding
from ci_bot.model.objects import FieldPath, text_at
from ci_bot.render.manifest import Manifest
from ci_bot.schemas.catalog import KindSchema
from ci_bot.schemas.served import NoSchema, Unserved
from ci_bot.schemas.violations import overlap
from ci_bot.trace.differences import differences
from ci_bot.trace.locate import locate, locate_spec


def refusals(change: FleetChange, validator: Validator) -> Iterator[Finding]:
    """One cluster at a time, since they share a server; those of one version in a row."""
    for each in sorted(change.clusters, key=lambda c: kubernetes_version(c.head) or (0, 0)):
        for found in _ClusterCheck(each, validator).findings():
            yield replace(found, clusters=(each.name,))


class _ClusterCheck:
    def __init__(self, change: ClusterChange, validator: Validator) -> None:
        self._change = change
        self._validator = validator
        self._ask = partial(validator.ask, change.head)
        self._head = Kinds(change.head, validator.crd_folders)
        self._base = Kinds(change.base, validator.crd_folders) if change.base else None
        self._without_schema: dict[NoSchema, list[Subject]] = defaultdict(list)
        self._without_verdict: list[Subject] = []

    def findings(self) -> Iterator[Finding]:
        checked = subjects(self._change, self._head, self._base)
        for subject in checked:
            owner = subject.manifest.owner
            for each in self._of_object(subject):
                yield baseline.unless_uncovered(self._change, each.about(owner.label))
        for reason, some in self._without_schema.items():
            yield from unverified.without_schema(self._change, self._head, reason, some)
        yield from unverified.without_verdict(self._validator, self._without_verdict)
        if self._base:
            yield from crds_that_never_arrive(self._head, self._base, checked)
        yield from unverified.unknown_namespaces(self._change, checked)

    def _of_object(self, subject: Subject) -> Iterator[Finding]:
        data, reported = subject.manifest.data, []
        if markers.is_unknown(data.get("apiVersion")) or markers.is_unknown(data.get("kind")):
            return
        schema = self._head.schema(data)
        if isinstance(schema, NoSchema):
            self._without_schema[schema].append(subject)
        elif isinstance(schema, Unserved):
            yield self._unserved(subject, schema)
        else:
            for problem, new in self._problems(subject, version_of(subject.manifest, schema)):
                reported.append(problem.path)
                # What the change has edited is not to blame for an old fault.
                blamed = subject if new else replace(subject, before=None)
                if found := finding(self._head, blamed, problem):
                    yield replace(found, new=new)
        yield from self._unused_defaults(subject, reported)

    def _problems(self, subject: Subject, head: Version) -> Iterator[tuple[Problem, bool]]:
        """Each with whether the change brings it."""
        before = subject.before
        base = self._on_base(before) if subject.affected else None
        judgement = judge(head, base if subject.updates else None, self._ask)
        if judgement.incomplete:
            self._without_verdict.append(subject)
        before = before or self._change.predecessor(subject.manifest)
        base = base or (self._on_base(before) if subject.affected and judgement.problems else None)
        if not (before and base and judgement.problems):
            yield from ((problem, subject.affected) for problem in judgement.problems)
            return
        old = {fault_in(before, each) for each in judge(base, None, self._ask).problems}
        # What the server could not read on the base has hidden all else that is wrong there.
        was_hidden = not base.validation.readable and base.schema is head.schema
        changed = list(differences(base.data, head.data)) if was_hidden else []
        problems = list(judgement.problems)
        if was_hidden and not head.validation.readable:
            problems += self._behind_unreadable_fields(subject, head, base, problems)
        for problem in problems:
            known = problem.when is not When.UPDATE and fault_in(subject.manifest, problem) in old
            uncovered = was_hidden and not any(overlap(problem.path, path) for path in changed)
            if not (uncovered and problem not in judgement.problems):
                yield problem, not (known or uncovered)

    def _behind_unreadable_fields(
        self, subject: Subject, head: Version, base: Version, known: list[Problem]
    ) -> list[Problem]:
        """What the server says once the fields that keep it from reading the object are gone."""
        update = base.readable() if subject.updates else None
        found = judge(head.readable(), update, self._ask).problems
        return [each for each in found if not any(overlap(each.path, k.path) for k in known)]

    def _on_base(self, before: Manifest | None) -> Version | None:
        schema = self._base.schema(before.data) if before and self._base else None
        return version_of(before, schema) if before and isinstance(schema, KindSchema) else None

    def _unserved(self, subject: Subject, answer: Unserved) -> Finding:
        manifest, before = subject.manifest, subject.before
        field = Field(manifest, ("kind" if answer.use_kind else "apiVersion",))
        message, hint, replacement = schema_words.unserved(field, answer)
        at = locate(manifest, *field.path)
        line = Line.at(self._change.head.tree, at)
        api_version = text_at(manifest.data, "apiVersion")
        found = rules.API_NOT_SERVED.at(
            at,
            message,
            hint,
            object=manifest.label,
            subject=f"{manifest.label} {api_version}",
            fix=line.with_value(*replacement) if replacement else None,
        )
        if before and self._base and text_at(before.data, "apiVersion") == api_version:
            return replace(found, new=not isinstance(self._base.schema(before.data), Unserved))
        return found

    def _unused_defaults(self, subject: Subject, reported: list[FieldPath]) -> Iterator[Finding]:
        manifest, before = subject.manifest, subject.before
        if self._change.head.render(manifest.owner).variables.active:
            return
        for field, placeholder in variable_words.unused_defaults(manifest):
            if not any(overlap(field.path, path) for path in reported):
                found = rules.DEFAULT_NOT_SUBSTITUTED.at(
                    locate(manifest, *field.path),
                    f"In {field.name}, {variable_words.left_alone(manifest, placeholder)}",
                    variable_words.NEEDS_A_VARIABLE,
                    object=manifest.label,
                    subject=f"{manifest.label} {placeholder}",
                    related=(locate_spec(manifest.owner, "postBuild"),),
                )
                old = before and any(
                    placeholder == p for _, p in variable_words.unused_defaults(before)
                )
                yield replace(found, new=not old)
