"""A cluster's own Kyverno policies, enforced on the change by the real program."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ci_bot.core.findings import Location
from ci_bot.core.objects import NAMESPACE, Json, ObjectId, text_at
from ci_bot.core.structs import struct
from ci_bot.core.text import code
from ci_bot.core.tools.programs import ProgramUnavailable
from ci_bot.core.tools.runner import ToolStopped
from ci_bot.rules.api import (
    Change,
    Draft,
    Inventory,
    Kinds,
    KindSchema,
    KyvernoTrial,
    Manifest,
    Validator,
    check,
    locate,
    named,
    normally_runs,
    run_kyverno,
)
from ci_bot.rules.coverage.hindrances import Hindrance, hindered
from ci_bot.rules.policy.admission import ADMISSION_DENIED
from ci_bot.rules.policy.fields_read import likeliest_line, reads_unknown
from ci_bot.rules.policy.gates import not_tried, reconciled
from ci_bot.rules.policy.kyverno_policies import CLASSIC, PolicyRule, reduced, rules_in

_NO_PROGRAM = "needs the `kyverno` program"
_FAILED_AT = re.compile(r"failed at path /(\S*)")


@struct
class _Answer:
    manifest: Manifest
    rule: PolicyRule
    message: str = ""
    # Why nothing is known. Follows "which".
    doubt: str = ""

    @property
    def key(self) -> tuple[ObjectId, ObjectId, str]:
        return self.manifest.id, self.rule.policy.id, self.rule.name


@check.with_server
def kyverno_denials(change: Change, validator: Validator) -> Iterator[Draft]:
    if not change.objects and not change.everything:
        return
    head = _Kyverno(change.head, validator)
    if not head.enforcing:
        return
    befores = {each: each for each in _met_anew(change, head)} | dict(change.applied)
    answers = head.hear([each for each in befores if not befores[each]], "CREATE")
    answers += head.hear([each for each in befores if befores[each]], "UPDATE")
    denials = [each for each in answers if not each.doubt]
    existing = list(dict.fromkeys(old for each in denials if (old := befores[each.manifest])))
    base = change.base
    earlier = _Kyverno(base, validator).hear(existing, "UPDATE") if base and existing else []
    known = {each.key for each in earlier if not each.doubt}
    # What the cluster holds may break a new rule as well.
    edited = [b for e in denials if e.key not in known and (b := befores[e.manifest])]
    edited = [each for each in dict.fromkeys(edited) if each not in befores]
    breached = known | {each.key for each in head.hear(edited, "UPDATE") if not each.doubt}
    for each in denials:
        before = befores[each.manifest]
        is_excused = each.rule.allows_existing and (before is each.manifest or each.key in breached)
        yield _denial(each, before, is_excused, head).new_if(each.key not in known)
    doubts: dict[tuple[Manifest, str], list[Manifest]] = defaultdict(list)
    for each in (*answers, *(e for e in earlier if e.doubt == _NO_PROGRAM)):
        if each.doubt:
            doubts[each.rule.policy, each.doubt].append(each.manifest)
    for (policy, doubt), manifests in doubts.items():
        what = f"The Kyverno policy {code(policy.id.name)}"
        draft = not_tried(policy.at("metadata", "name"), what, doubt, manifests)
        is_outage = doubt == _NO_PROGRAM and normally_runs()
        yield hindered(draft, Hindrance(True, head.failure) if is_outage else None)


def _met_anew(change: Change, head: "_Kyverno") -> Iterator[Manifest]:
    edited = {each.id for each in change.objects}
    relabelled = {each for each in edited if each.group_kind == NAMESPACE}
    loses_exception = any(e.before and e.id.kind == "PolicyException" for e in change.objects)
    fresh = [each for each in head.enforcing if each.policy.id in edited or loses_exception]
    by_namespace = [e for e in head.enforcing if relabelled and "namespaceSelector" in e.text]
    for each in reconciled(change.head) if fresh or by_namespace else ():
        rules = [*fresh, *(by_namespace if each.id.home in relabelled else ())]
        if any(rule.may_match(each) for rule in rules):
            yield each


class _Kyverno:
    """One cluster on one side of the change."""

    def __init__(self, side: Inventory, validator: Validator) -> None:
        self._side, self._validator = side, validator
        self._kinds = validator.kinds(side)
        self.rules = rules_in(side)
        self.enforcing = [each for each in self.rules if each.enforces]
        self.failure = ""

    def hear(self, manifests: list[Manifest], operation: str) -> list[_Answer]:
        answers: list[_Answer] = []
        runs: dict[tuple[str, bool], dict[Manifest, list[PolicyRule]]] = defaultdict(dict)
        for manifest in manifests:
            for rule in (each for each in self.enforcing if each.may_match(manifest)):
                if doubt := rule.doubt or self._doubt(rule, manifest):
                    answers.append(_Answer(manifest, rule, doubt=doubt))
                else:
                    # Beside a policy in CEL, the program passes over custom kinds without a word.
                    run = runs[manifest.id.destination, rule.is_cel]
                    run.setdefault(manifest, []).append(rule)
        return answers + [each for run in runs.values() for each in self._run(run, operation)]

    def _doubt(self, rule: PolicyRule, manifest: Manifest) -> str:
        if rule.is_cel and not self._is_built_in(manifest):
            return "the `kyverno` program runs only on built-in kinds"
        reads_namespace = re.search("namespace(Selector|Object)", rule.policy.document.text)
        if reads_namespace and manifest.id.namespace and not self._side.get(manifest.id.home):
            return "reads a Namespace that git does not show"
        if reads_unknown(f"spec jobTemplate template {rule.text}", manifest):
            return "reads a value that is encrypted, or set outside git"
        return ""

    def _is_built_in(self, manifest: Manifest) -> bool:
        schema = self._kinds.schema(manifest)
        return isinstance(schema, KindSchema) and schema.crd is None

    def _run(self, cases: dict[Manifest, list[PolicyRule]], operation: str) -> Iterator[_Answer]:
        pairs = [(manifest, rule) for manifest, rules in cases.items() for rule in rules]
        try:
            report = run_kyverno(self._trial(cases, operation))
        except (ProgramUnavailable, ToolStopped) as failure:
            self.failure = str(failure)
            yield from (_Answer(*each, doubt=_NO_PROGRAM) for each in pairs)
            return
        results = defaultdict(list)
        for each in report.results if report else ():
            results[_as_reported(each.object), each.policy.rpartition("/")[2]].append(each)
        for manifest, rule in pairs:
            if not report or rule.policy.id.name in report.skipped:
                yield _Answer(manifest, rule, doubt="the `kyverno` program does not accept")
                continue
            sent = _as_reported(ObjectId.of(self._sent(manifest)[0]))
            for each in results[sent, rule.policy.id.name]:
                if not rule.is_called(each.rule):
                    continue
                if each.result == "error":
                    yield _Answer(manifest, rule, doubt="the `kyverno` program could not evaluate")
                elif each.result == "fail" or (each.result == "warn" and rule.is_cel):
                    yield _Answer(manifest, rule, each.message)

    def _sent(self, manifest: Manifest) -> tuple[Json, Json | None]:
        """The object, and its CRD."""
        schema = self._kinds.schema(manifest)
        if not isinstance(schema, KindSchema):
            return manifest.applied(), None
        return manifest.with_owner(Kinds.candidate(manifest, schema).validation.sent), schema.crd

    def _trial(self, cases: dict[Manifest, list[PolicyRule]], operation: str) -> KyvernoTrial:
        rules = list(dict.fromkeys(rule for each in cases.values() for rule in each))
        group = rules[0].policy.id.group
        rules += [
            each
            for each in self.rules
            if each.mutates and not each.doubt and each.policy.id.group == group == CLASSIC
            if any(map(each.may_match, cases))
        ]
        sent = [self._sent(each) for each in cases]
        objects = self._validator.with_defaults(self._side, sent) or [e[0] for e in sent]
        homes = {each.id.home for each in cases if each.id.namespace}
        needs_labels = any("namespaceSelector" in each.policy.document.text for each in rules)
        labels = {
            e.name: self._side.labels_of_namespace(e) or {} for e in sorted(homes) if needs_labels
        }
        exceptions = [each.data for each in self._side.of_kind(group, "PolicyException")]
        return KyvernoTrial(reduced(rules), exceptions, objects, labels, operation)

    def labels_at(self, denial: _Answer) -> Location | None:
        """The snapshot's line for the Namespace, if the policy goes by that."""
        reads_it = "namespaceSelector" in denial.rule.policy.document.text
        home = self._side.get(denial.manifest.id.home) if reads_it else None
        return home.snapshot_at if home else None

    def may_mend(self, denial: _Answer) -> bool:
        """Whether a mutation that the program was not given could come first."""
        return any(
            each.mutates and each.may_match(denial.manifest)
            for each in self.rules
            if each.doubt or each.is_cel or denial.rule.is_cel
        )


def _as_reported(identity: ObjectId) -> ObjectId:
    """The program puts an object without a namespace into `default`."""
    return identity._replace(namespace=identity.namespace or "default")


def _denial(said: _Answer, before: Manifest | None, is_excused: bool, head: _Kyverno) -> Draft:
    manifest, rule, policy = said.manifest, said.rule, said.rule.policy
    # A computed message may quote the object.
    has_secrets = any(each.holds_secrets for each in (manifest, policy))
    words = text_at(rule.body, "validate", "message") if has_secrets else said.message
    words = "" if policy.secrets else words.removeprefix("validation error: ")
    if found := _FAILED_AT.search(said.message):
        steps = [int(e) if e.isdecimal() else e for e in found[1].split("/") if e]
        place = locate(manifest, *steps)
    else:
        place = likeliest_line(f"spec jobTemplate template {rule.text}", manifest, before)
    name = code(policy.id.name) + (f", by its rule {code(rule.name)}," if rule.name else "")
    draft = ADMISSION_DENIED.at(
        place,
        f"The Kyverno policy {name} denies {named(manifest)}"
        + (f": {code(words)}." if words else ".")
        + (" Kyverno lets it be updated, but not created again." if is_excused else ""),
        "Change the object to meet the policy, or add a PolicyException.",
        object=manifest,
        key=f"{manifest.label} {policy.id.name} {rule.name}",
        related={
            "the policy's rule": policy.at(*rule.path),
            "the namespace's labels": head.labels_at(said),
        },
    )
    is_unsure = manifest.is_in_doubt or head.may_mend(said)
    if is_excused:
        return draft.as_warning()
    return draft.as_hold() if is_unsure else draft
