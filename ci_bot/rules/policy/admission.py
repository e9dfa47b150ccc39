"""A cluster's own ValidatingAdmissionPolicies, enforced on the change."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import NAMESPACE, Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.structs import struct
from ci_bot.core.text import code
from ci_bot.rules.api import (
    Change,
    Draft,
    Inventory,
    Kinds,
    KindSchema,
    Manifest,
    PolicyTrial,
    Question,
    Subject,
    Trait,
    Validator,
    check,
    error,
    locate,
    named,
    warning,
)
from ci_bot.rules.policy.enforced import Enforced, enforced_in
from ci_bot.rules.policy.fields_read import changed_fields, likeliest_line, reads_unknown
from ci_bot.rules.policy.gates import not_tried, reconciled, without_server

ADMISSION_DENIED = error(
    "admission-denied",
    summary="An admission policy of the cluster denies an object",
    example="a ValidatingAdmissionPolicy or Kyverno policy allows at most five replicas",
    remedy="meet the policy, or narrow its binding",
    traits=Trait.CURABLE,
)
ADMISSION_WARNS = warning(
    "admission-warns",
    summary="An admission policy of the cluster warns of an object",
    example="a binding has `validationActions: [Warn]`",
    remedy="meet the policy, or narrow its binding",
)


@struct
class _Answer:
    subject: Subject
    by: Enforced
    message: str = ""
    # Why nothing is known. Follows the policy's name.
    doubt: str = ""


@check.with_server
def denials(change: Change, validator: Validator) -> Iterator[Draft]:
    if not change.objects and not change.everything:
        return
    head = _Admission(change.head, validator)
    if not head.policies:
        return
    said = list(head.hear(_subjects(change, head, validator)))
    objections = [each for each in said if not each.doubt]
    earlier = _earlier(change, validator, objections)
    for each in objections:
        manifest, before = each.subject.manifest, each.subject.before
        expression = _validation(each)[1]
        known = (manifest.id, each.by.key, each.by.denies, expression) in earlier
        new = not known or bool(changed_fields(expression, manifest, before))
        yield _objection(each, head.side).new_if(new)
    edited = {each.id for each in change.objects}
    unknown = [
        each
        for each in said
        if each.doubt
        if each.subject.manifest not in validator.judged_live or not edited.isdisjoint(each.by.key)
    ]
    groups: dict[tuple[Manifest, str], list[Manifest]] = defaultdict(list)
    for each in unknown:
        groups[each.by.policy, each.doubt].append(each.subject.manifest)
    for (policy, doubt), met in groups.items():
        what = f"The admission policy {code(policy.id.name)}"
        draft = not_tried(locate(policy, "metadata", "name"), what, doubt, met)
        yield without_server(replace(draft, key=f"{policy.id.name} {doubt}"), validator)


def _subjects(change: Change, head: "_Admission", validator: Validator) -> list[Subject]:
    found = {each.manifest: each for each in validator.subjects(change)}
    edited = {each.id for each in change.objects}
    fresh = [each for each in head.policies if any(part.id in edited for part in each.parts)]
    relabelled = {each.name for each in edited if each.group_kind == NAMESPACE}
    by_namespace = [each for each in head.policies if relabelled and each.reads_namespace]
    for each in reconciled(change.head) if fresh or by_namespace else ():
        meets = [*fresh, *(by_namespace if each.id.namespace in relabelled else ())]
        if any(policy.may_match(each.id) for policy in meets):
            found.setdefault(each, Subject(each, each))
    return list(found.values())


def _earlier(change: Change, validator: Validator, objections: list[_Answer]) -> set[object]:
    """What the base's policies already say against the base's objects."""
    existing = dict.fromkeys(each.subject.before for each in objections)
    if not any(existing) or not (side := change.base):
        return set()
    base = _Admission(side, validator)
    return {
        (each.subject.manifest.id, each.by.key, each.by.denies, _validation(each)[1])
        for each in base.hear([Subject(old, old) for old in existing if old])
        if not each.doubt
    }


class _Admission:
    """One cluster on one side of the change."""

    def __init__(self, side: Inventory, validator: Validator) -> None:
        self.side, self._validator = side, validator
        self.kinds = validator.kinds(side)
        self.policies = enforced_in(side)

    def hear(self, candidates: list[Subject]) -> Iterator[_Answer]:
        for where in dict.fromkeys(each.manifest.id.destination for each in candidates):
            yield from self._on(
                where, [e for e in candidates if e.manifest.id.destination == where]
            )

    def _on(self, destination: str, candidates: list[Subject]) -> Iterator[_Answer]:
        cases = {
            each: matching
            for each in candidates
            if (matching := [p for p in self.policies if p.may_match(each.manifest.id)])
        }
        questions = {each: q for each in cases if (q := self._question(each))}
        tried = list(dict.fromkeys(p for each in questions for p in cases[each] if not p.doubt))
        names = {each.manifest.id.namespace for each in questions} - {""}
        needs_labels = any(each.reads_namespace for each in tried)
        known = {
            name: self._namespace(name, destination) if needs_labels else None
            for name in sorted(names)
        }
        namespaces = {name: metadata or {} for name, metadata in known.items()}
        trial = PolicyTrial([each.bound for each in tried], namespaces, list(questions.values()))
        outcome = self._validator.try_policies(self.side, trial) if tried else None
        answers = dict(zip(questions, outcome.objections, strict=True)) if outcome else {}
        for subject, policies in cases.items():
            manifest, objections = subject.manifest, answers.get(subject)
            for policy in policies:
                doubt = policy.doubt
                if not doubt and (not outcome or objections is None):
                    doubt = "needs the throw-away API server to take the object"
                elif not doubt and outcome and tried.index(policy) in outcome.invalid:
                    doubt = "the throw-away API server does not accept"
                elif (
                    not doubt
                    and policy.reads_namespace
                    and known.get(manifest.id.namespace, {}) is None
                ):
                    doubt = "reads a Namespace that git does not show"
                elif not doubt and reads_unknown(policy.text, manifest):
                    doubt = "reads a value that is encrypted, or set outside git"
                if doubt:
                    yield _Answer(subject, policy, doubt=doubt)
                    continue
                own = (each for each in objections or () if tried[each.policy] is policy)
                yield from (_Answer(subject, policy, each.message) for each in own)

    def _question(self, subject: Subject) -> Question | None:
        schema = self.kinds.schema(subject.manifest)
        if not isinstance(schema, KindSchema):
            return None
        head = subject.manifest.with_owner(
            Kinds.candidate(subject.manifest, schema).validation.sent
        )
        old = subject.updates
        base = old.with_owner(Kinds.candidate(old, schema).validation.sent) if old else None
        return Question(head, base, schema.crd)

    def _namespace(self, name: str, destination: str) -> Json | None:
        wanted = ObjectId(*NAMESPACE, "", name, destination)
        if found := self.side.get(wanted):
            metadata = map_at(found.applied(), "metadata")
            return None if is_unknown(str(metadata)) else metadata
        return None


def _validation(said: _Answer) -> tuple[int | None, str]:
    """Which of the policy's validations spoke, if that can be told, and what it reads."""
    entries = list_at(said.by.bound.spec, "validations")
    quoted = (
        n
        for n, each in enumerate(entries)
        if text_at(each, "message").strip() == said.message
        or text_at(each, "expression") in said.message
    )
    computed = [n for n, each in enumerate(entries) if text_at(each, "messageExpression")]
    index = next(quoted, computed[0] if len(computed) == 1 else None)
    if index is None:
        return None, said.by.text
    spec = map_at(said.by.policy.data, "spec")
    own = text_at(spec, "validations", index, "expression")
    variables = (text_at(each, "expression") for each in list_at(spec, "variables"))
    return index, "\n".join([own, *variables]) if "variables" in own else own


def _objection(said: _Answer, side: Inventory) -> Draft:
    manifest, before, policy = said.subject.manifest, said.subject.before, said.by.policy
    index, expression = _validation(said)
    entry = map_at(policy.data, "spec", "validations", index) if index is not None else {}
    is_static = text_at(entry, "message").strip() == said.message
    # A computed message, or an error, may quote the object.
    has_secrets = any(each.holds_secrets for each in (manifest, before, policy) if each)
    words = text_at(entry, "message") if has_secrets and not is_static else said.message
    if said.message.startswith("failed expression: ") and entry:
        words = "failed expression: " + " ".join(text_at(entry, "expression").split())
    rule, verb = (ADMISSION_DENIED, "denies") if said.by.denies else (ADMISSION_WARNS, "warns of")
    field = ("spec",) if index is None else ("spec", "validations", index)
    home = side.get(manifest.id.home) if said.by.reads_namespace else None
    return rule.at(
        likeliest_line(expression, manifest, before),
        f"The admission policy {code(policy.id.name)} {verb} {named(manifest)}"
        + (f": {code(words)}." if words and not policy.secrets else "."),
        "Change the object to meet the policy, or narrow the policy's binding.",
        object=manifest,
        key=f"{manifest.label} {policy.id.name} {index}",
        related={
            "the policy": locate(policy, *field),
            "its binding": locate(said.by.binding, "spec"),
            "the namespace's labels": home.snapshot_at if home else None,
        },
    )
