"""Goes through the objects of each cluster, and reports what it would refuse."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ci_bot.core import markers
from ci_bot.core.findings import Location
from ci_bot.core.objects import CRD, differences, list_at, text_at
from ci_bot.core.yaml.edits import set_value
from ci_bot.flux.installation import controller_of
from ci_bot.rules.api import (
    CLUSTER_FILE,
    Candidate,
    Cause,
    Change,
    Draft,
    FieldValue,
    Flaw,
    Judgement,
    Kinds,
    KindSchema,
    Manifest,
    NoSchema,
    Problem,
    Subject,
    Unserved,
    Validator,
    Violation,
    When,
    check,
    judge,
    locate,
    overlap,
)
from ci_bot.rules.coverage import unverified
from ci_bot.rules.policy.claims import unless_never_applied
from ci_bot.rules.validation import server_warnings
from ci_bot.rules.validation.absent_apis import absent_api, mistyped
from ci_bot.rules.validation.no_crd import without_its_crd
from ci_bot.rules.validation.old_crds import misfit, too_old
from ci_bot.rules.validation.problems import (
    could_be_added,
    fails_without,
    fault_in,
    finding,
    unless_newer,
)
from ci_bot.rules.validation.schema import API_NOT_SERVED, IMMUTABLE_FIELD, unserved

_A_REVERT = (
    "This undoes a recent change that the cluster must have refused, so it is the repair. If "
    "somebody has made the object again since, this fails in the same way."
)


@check.with_server
def refusals(change: Change, validator: Validator) -> Iterator[Draft]:
    if change.after or change.releases or change.head.cluster.settings.crd_folders:
        yield from _ClusterCheck(change, validator).findings()


class _ClusterCheck:
    def __init__(self, change: Change, validator: Validator) -> None:
        self._change = change
        self._validator = validator
        self._ask = partial(validator.ask, change.head)
        self._head = validator.kinds(change.head)
        self._base = validator.kinds(change.base) if change.base else None
        self._without_schema: dict[NoSchema, list[Subject]] = defaultdict(list)
        self._without_verdict: list[Subject] = []
        self._old_crds = {crd: e.after for e in change.releases for crd in e.crds_left_behind()}

    def findings(self) -> Iterator[Draft]:
        for subject in self._validator.subjects(self._change):
            yield from self._of_object(subject)
        for reason, some in self._without_schema.items():
            yield from unverified.without_schema(self._change, self._head, reason, some)
        yield from unverified.without_verdict(self._validator, self._without_verdict)

    def _of_object(self, subject: Subject) -> Iterator[Draft]:
        data = subject.manifest.data
        if markers.is_unknown(data.get("apiVersion")) or markers.is_unknown(data.get("kind")):
            return
        schema, for_a_newer_crd = self._schema_in_force(subject.manifest)
        yield from for_a_newer_crd
        was_tried = subject.manifest in self._validator.judged_live
        if not isinstance(schema, Unserved) and not was_tried:
            yield from absent_api(self._change, self._head, subject)
        if isinstance(schema, NoSchema):
            if not schema.product and (slip := mistyped(self._change, subject)):
                yield slip
            elif not was_tried:
                public = None if schema.product else self._head.from_catalogue(subject.manifest)
                yield from without_its_crd(self._head, subject, public)
                is_seen = public or _alters_only_labels(subject)
                self._without_schema[schema] += [] if is_seen else [subject]
        elif isinstance(schema, Unserved):
            if not (schema.needs_controller and _waits_for_its_crd(subject.manifest)):
                yield self._unserved(subject, schema)
        else:
            head = Kinds.candidate(subject.manifest, schema)
            base = self._on_base(subject.before) if subject.affected else None
            judgement = judge(head, base if subject.updates else None, self._ask)
            yield from self._warnings(subject, judgement)
            for problem, new in self._problems(subject, head, base, judgement):
                # What the change has edited is not to blame for an old fault.
                blamed = subject if new else replace(subject, before=None)
                if found := finding(self._head, blamed, problem):
                    found = unless_never_applied(
                        self._change, subject.manifest, problem.path, found
                    )
                    if _is_beside_the_unknown(problem, judgement):
                        found = unless_newer(self._head, subject.manifest, found)
                    if found.rule is IMMUTABLE_FIELD and self._is_a_revert(subject, head, base):
                        found = replace(found, hint=_A_REVERT).as_warning()
                    yield found.new_if(new)

    def _schema_in_force(
        self, manifest: Manifest
    ) -> tuple[KindSchema | NoSchema | Unserved, list[Draft]]:
        """A chart's upgrade may leave the old CRD in place."""
        schema, crd = self._head.schema(manifest), self._head.definition(manifest.id)
        release = self._old_crds.get(crd) if isinstance(crd, Manifest) else None
        if not (self._base and release):
            return schema, []
        former = self._base.schema(manifest)
        if (field := misfit(manifest, former)) is None:
            return former, []
        needs_the_new = misfit(manifest, schema) is None and not manifest.release
        return schema, [too_old(manifest, field, release)] if needs_the_new else []

    def _is_a_revert(self, subject: Subject, head: Candidate, base: Candidate | None) -> bool:
        """The cluster has refused the base's version, and would take this one over its own."""
        history, before = self._change.history, subject.before

        def is_refused(new: Candidate, old: Candidate) -> bool:
            problems = (e for e in judge(new, old, self._ask).problems if e.when is not When.CREATE)
            return any(isinstance(each.about, Cause) or fails_without(each) for each in problems)

        for earlier in history.versions_of(before) if history and before else ():
            if base and is_refused(base, old := Kinds.candidate(earlier, base.schema)):
                was_forced = before and Subject(before, earlier).is_forced
                return not was_forced and not is_refused(head, old)
        return False

    def _warnings(self, subject: Subject, judgement: Judgement) -> Iterator[Draft]:
        if not judgement.warnings:
            return
        before = subject.before or self._change.predecessor(subject.manifest)
        base = self._on_base(before)
        said = judge(base, None, self._ask).warnings if base else ()
        old = {server_warnings.identity(before, each) for each in said if before}
        for each in judgement.warnings:
            is_new = server_warnings.identity(subject.manifest, each) not in old
            yield server_warnings.passed_on(self._head.view, subject, each).new_if(is_new)

    def _problems(
        self, subject: Subject, head: Candidate, base: Candidate | None, judgement: Judgement
    ) -> Iterator[tuple[Problem, bool]]:
        """Each with whether the change brings it."""
        before = subject.before
        if judgement.incomplete and subject.manifest not in self._validator.judged_live:
            self._without_verdict.append(subject)
        before = before or self._change.predecessor(subject.manifest)
        base = base or (self._on_base(before) if subject.affected and judgement.problems else None)
        # What moves to another Kustomization takes its faults there.
        owners = {each.owner.key for each in (before, subject.manifest) if each}
        is_moved = len(owners & self._change.head.kustomizations.keys()) > 1
        if (
            not (before and base and judgement.problems)
            or is_moved
            or subject.is_switched_on(before)
        ):
            yield from ((problem, subject.affected) for problem in judgement.problems)
            return
        old = {_outcome(before, each) for each in judge(base, None, self._ask).problems}
        # What the server could not read on the base has hidden all else that is wrong there.
        was_hidden = not base.lenient().validation.readable and base.schema is head.schema
        changed = list(differences(base.data, head.data)) if was_hidden else []
        problems = list(judgement.problems)
        if was_hidden and not head.lenient().validation.readable:
            problems += self._behind_unreadable_fields(subject, head, base, problems)
        for problem in problems:
            known = problem.when is not When.UPDATE and _outcome(subject.manifest, problem) in old
            uncovered = was_hidden and not any(overlap(problem.path, path) for path in changed)
            if not (uncovered and problem not in judgement.problems):
                yield problem, not (known or uncovered)

    def _behind_unreadable_fields(
        self, subject: Subject, head: Candidate, base: Candidate, known: list[Problem]
    ) -> list[Problem]:
        """What the server says once the fields that keep it from reading the object are gone."""
        update = base.readable() if subject.updates else None
        found = judge(head.readable(), update, self._ask).problems
        return [each for each in found if not any(overlap(each.path, k.path) for k in known)]

    def _on_base(self, before: Manifest | None) -> Candidate | None:
        schema = self._base.schema(before) if before and self._base else None
        return (
            Kinds.candidate(before, schema) if before and isinstance(schema, KindSchema) else None
        )

    def _unserved(self, subject: Subject, answer: Unserved) -> Draft:
        manifest, before = subject.manifest, subject.before
        field = FieldValue(manifest, ("kind" if answer.use_kind else "apiVersion",))
        message, hint, replacement = unserved(field, answer, self._change.head.cluster.flux)
        at = locate(manifest, *field.path)
        api_version = text_at(manifest.data, "apiVersion")
        found = API_NOT_SERVED.at(
            at,
            message,
            hint,
            object=manifest,
            key=f"{manifest.label} {api_version}",
            fix=set_value(self._change.head.tree, at, *replacement) if replacement else None,
        )
        if answer.could_be_added:
            found = unless_newer(self._head, manifest, found)
        if fact := self._fact_behind(manifest, answer):
            found = replace(found, related=((fact, "the CRD"),))
            # A cluster gains APIs with an upgrade, but never gets a removed one back.
            found = found if answer.removed_in or answer.use_kind else found.as_hold()
        if self._head.flux_is_old and answer.removed_in.startswith("Flux"):
            found = found.as_hold()
        if before and self._base and text_at(before.data, "apiVersion") == api_version:
            return found.new_if(not isinstance(self._base.schema(before), Unserved))
        return found

    def _fact_behind(self, manifest: Manifest, answer: Unserved) -> Location | None:
        cluster = self._change.head.cluster
        if not (snapshot := cluster.snapshot) or manifest.id.destination:
            return None
        if at := self._head.snapshot_at(manifest.id):
            return at
        if controller_of(manifest.id):
            return snapshot.place(CLUSTER_FILE, "flux") if cluster.flux.from_snapshot else None
        is_its_version = cluster.settings.kubernetes_version == snapshot.kubernetes_version
        is_by_version = is_its_version and answer.removed_in.startswith("Kubernetes")
        return snapshot.place(CLUSTER_FILE, "kubernetes") if is_by_version else None


def _is_beside_the_unknown(problem: Problem, judgement: Judgement) -> bool:
    """A new field may stand in for one that is required so far."""
    is_lacking = isinstance(problem.about, Violation) and problem.about.fault is Flaw.REQUIRED
    unknown = (each.path for each in judgement.problems if could_be_added(each.about))
    return is_lacking and any(each[:-1] == problem.path[:-1] for each in unknown)


def _outcome(manifest: Manifest, problem: Problem) -> tuple[str, bool]:
    """A field that Helm could drop is a new fault once the object fails without it."""
    return fault_in(manifest, problem), bool(manifest.release and fails_without(problem))


def _waits_for_its_crd(manifest: Manifest) -> bool:
    """A ResourceSet that depends on a CRD applies nothing on a cluster that lacks it."""
    maker = manifest.resource_set
    return any(
        text_at(each, "kind") == CRD[1] and text_at(each, "name").endswith(f".{manifest.id.group}")
        for each in list_at(maker and maker.data, "spec", "dependsOn")
    )


def _alters_only_labels(subject: Subject) -> bool:
    """Those are judged without the kind's own schema."""
    old, new = subject.before, subject.manifest
    paths = {each[:2] for each in differences(old.data, new.data)} if old else set()
    return paths == {("metadata", "labels")}
