"""What the real clusters say to the changed objects, where a live dry run is set up."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.objects import NAMESPACE, list_at, text_at
from ci_bot.core.report import Action
from ci_bot.core.structs import struct
from ci_bot.core.text import code, listing
from ci_bot.flux.metadata import has_switch
from ci_bot.flux.secrets import without_hash
from ci_bot.rules import echoes
from ci_bot.rules.api import (
    MOST_OBJECTS,
    Blame,
    Change,
    Draft,
    DryRun,
    FieldValue,
    FleetChange,
    Manifest,
    Outcome,
    Problem,
    Reply,
    Subject,
    Trait,
    Validator,
    check,
    error,
    is_built_in,
    locate,
    named,
    not_checked,
    notice,
    spaced,
)
from ci_bot.rules.coverage.hindrances import Hindrance, hindered
from ci_bot.rules.ordering.needs import brings, kind_of
from ci_bot.rules.policy.fields_read import likeliest_line
from ci_bot.rules.validation.absent_apis import may_bring_anything
from ci_bot.rules.validation.problems import is_lenient
from ci_bot.rules.validation.requests import (
    NEEDS_THE_CHANGE,
    as_flux_sends,
    has_unknown_values,
    retold,
    why_left_out,
)
from ci_bot.rules.validation.server import NEVER_CHANGES

LIVE_REFUSED = error(
    "refused-by-cluster",
    summary="The real cluster refuses an object in a live dry run",
    example="one cluster of eight has a webhook that denies the Secret",
    remedy="meet what the cluster asks for, or change that first",
    traits=Trait.LIVE,
    follows_from=echoes.was_foreseen,
)
LIVE_NOT_CHECKED = not_checked(
    "live-not-checked",
    summary="A live dry run is set up, but could not be asked for",
    example="the bot's account may not apply the kind",
    remedy="add the kind to its role",
)
LIVE_LEFT_OUT = notice(
    "live-left-out",
    summary="An object is left to the throw-away API server",
    example="it is encrypted, or its namespace comes with the change",
    remedy="bring a namespace or a CRD in a change of its own",
)

_MOST_CAUSES = 3
# A refusal that names an object of one of these may end once that object changes.
_GATE_KINDS = ("ResourceQuota", "ServiceAccount", "PriorityClass", "RuntimeClass", "StorageClass")
_INSTALLERS = ("Deployment", "DaemonSet", "Job", "Provider", "Configuration", "Subscription")
_GATE_GROUPS = ("admissionregistration.k8s.io", "kyverno.io", "gatekeeper.sh")


@struct
class _Refusal:
    cluster: "_Cluster"
    subject: Subject
    reply: Reply


class _Cluster:
    def __init__(self, change: Change, validator: Validator) -> None:
        self.change, self.name = change, change.name
        self.head = validator.kinds(change.head)
        self.base = validator.kinds(change.base) if change.base else None
        self.requests: dict[Subject, DryRun] = {}
        # By the reason.
        self.left_out: dict[str, list[Subject]] = defaultdict(list)
        self.unjudged: dict[Reply, list[Subject]] = defaultdict(list)
        too_many = Reply(Outcome.NOT_ASKED, why=f"is sent at most {MOST_OBJECTS} objects")
        for each in sorted(validator.subjects(change), key=lambda e: not e.affected):
            if why := why_left_out(change, each.manifest):
                self.left_out[why].append(each)
            elif len(self.requests) >= MOST_OBJECTS:
                self.unjudged[too_many].append(each)
            elif request := as_flux_sends(self.head, each.manifest):
                self.requests[each] = _with_switches(request, each)

    def refusals(self, replies: list[Reply], validator: Validator) -> Iterator[_Refusal]:
        for subject, reply in zip(self.requests, replies, strict=True):
            if not reply.is_verdict:
                self.unjudged[reply].append(subject)
            elif self._is_yet_to_come(subject.manifest, reply):
                self.left_out[NEEDS_THE_CHANGE].append(subject)
            else:
                validator.judged_live.add(subject.manifest)
                if reply.outcome is not Outcome.ACCEPTED:
                    yield _Refusal(self, subject, reply)

    def on_base(self, subject: Subject) -> DryRun | None:
        before = subject.before or self.change.predecessor(subject.manifest)
        if not before or not self.base or has_unknown_values(self.base.view, before):
            return None
        request = as_flux_sends(self.base, before)
        return request and _with_switches(request, subject)

    def own_version(self, other: Manifest) -> DryRun | None:
        """Of another cluster's object, also where the change does not reach this one."""
        changed = (each.after for each in self.change.objects if each.id == other.id)
        own = next(changed, None) or self.change.head.applied(other.id)
        if not isinstance(own, Manifest) or why_left_out(self.change, own):
            return None
        return as_flux_sends(self.head, own)

    def gaps(self) -> Iterator[Draft]:
        for why, some in self.left_out.items():
            message = f"{_names(some)} had no live dry run, since {why}."
            yield LIVE_LEFT_OUT.at(None, message, key=why).new_if(any(e.affected for e in some))
        for reply, some in self.unjudged.items():
            message = f"{_names(some)} had no live dry run: {code(self.name)} {reply.why}."
            draft = LIVE_NOT_CHECKED.at(
                None, message, "`ci-bot doctor` checks the set-up.", key=reply.why
            )
            if reply.outcome is Outcome.UNANSWERED:
                unseen = {path for e in some for path in self.change.behind_object(e.manifest)}
                yield hindered(replace(draft, unseen=tuple(unseen)), Hindrance(True))
            else:
                yield draft.new_if(any(each.affected for each in some))

    def _is_yet_to_come(self, manifest: Manifest, reply: Reply) -> bool:
        """Git has it, or may have, and Flux has not applied it yet."""
        if reply.outcome is Outcome.NO_NAMESPACE:
            is_in_git = self.change.head.has(manifest.id.home) is not None
        elif reply.outcome is Outcome.NOT_SERVED:
            view, kind = self.change.head, kind_of(manifest.id)
            written = (each.after for each in self.change.objects if each.after)
            is_in_git = isinstance(self.head.definition(manifest.id), Manifest) or any(
                kind in brings(view, each) for each in written
            )
        else:
            return False
        return is_in_git or may_bring_anything(self.change)


@check.live
def live_refusals(fleet: FleetChange, validator: Validator) -> Iterator[Draft]:
    if not validator.live:
        return
    clusters = {e.name: _Cluster(e, validator) for e in fleet.clusters if e.name in validator.live}
    replies = validator.dry_run({n: list(each.requests.values()) for n, each in clusters.items()})
    refusals = [r for n, each in clusters.items() for r in each.refusals(replies[n], validator)]
    # Is it so on the base too, and do the other clusters take it?
    questions: dict[str, dict[_Refusal, DryRun]] = {name: {} for name in clusters}
    for refusal in refusals:
        for name, each in clusters.items():
            subject, is_own = refusal.subject, each is refusal.cluster
            if request := each.on_base(subject) if is_own else each.own_version(subject.manifest):
                questions[name][refusal] = request
    replies = validator.dry_run({name: list(some.values()) for name, some in questions.items()})
    answers = {n: dict(zip(some, replies[n], strict=True)) for n, some in questions.items()}
    for refusal in refusals:
        said = {name: some[refusal] for name, some in answers.items() if refusal in some}
        earlier = said.pop(refusal.cluster.name, None)
        accepting = [name for name, each in said.items() if each.outcome is Outcome.ACCEPTED]
        draft = _refused(refusal, accepting).on(refusal.cluster.name)
        yield draft.new_if(not earlier or not _is_no_worse(refusal, earlier))
    for name, each in clusters.items():
        yield from (draft.on(name) for draft in each.gaps())
    known = {*fleet.names, *(each.name for each in fleet.unaffected)}
    if not fleet.narrowed and (unknown := sorted(validator.live.keys() - known)):
        message = f"A live dry run is set up for {listing(unknown)}, but no cluster has that name."
        yield LIVE_NOT_CHECKED.at(None, message, f"The clusters are {listing(sorted(known))}.")


def _with_switches(request: DryRun, subject: Subject) -> DryRun:
    return request._replace(
        replaces=subject.is_forced or bool(subject.before and not subject.updates),
        only_if_absent=not subject.manifest.made
        and has_switch(request.data, "ssa", "IfNotPresent"),
    )


def _is_no_worse(refusal: _Refusal, earlier: Reply) -> bool:
    """By their words, so that mending one of many faults does not make the rest new."""

    def words(reply: Reply) -> set[str]:
        text = " ".join(f"{each.path} {each.reason} {each.detail}" for each in reply.causes)
        return set(map(without_hash, re.findall(r"[A-Za-z][\w-]*", text)))

    name = without_hash(refusal.subject.manifest.id.name)
    own = set(re.findall(r"[A-Za-z][\w-]*", name))
    return earlier.outcome is refusal.reply.outcome and words(refusal.reply) - own <= words(earlier)


def _refused(refusal: _Refusal, accepting: list[str]) -> Draft:
    change, subject, causes = refusal.cluster.change, refusal.subject, refusal.reply.causes
    manifest, first = subject.manifest, causes[0]
    blame = Blame(change.head, subject, Problem(first))
    if refusal.reply.outcome is Outcome.NO_NAMESPACE:
        at = locate(manifest, "metadata", "namespace")
    elif refusal.reply.outcome is Outcome.NOT_SERVED:
        at = locate(manifest, "apiVersion")
    else:
        at = (
            blame.location if first.path else likeliest_line(first.detail, manifest, subject.before)
        )
    quotes = (
        f"{FieldValue(manifest, each.path).name}: " * bool(each.path) + retold(manifest, each)
        for each in causes[:_MOST_CAUSES]
    )
    message = f"The cluster refuses {named(manifest)} in a dry run: {'; '.join(quotes)}."
    if accepting:
        message += f" {listing(accepting)} {'accept' if accepting[1:] else 'accepts'} it."
    doubt = _doubt(refusal, blame)
    draft = LIVE_REFUSED.at(
        at,
        f"{message} {doubt}".strip(),
        "Change the object to meet this, or first change what refuses it.",
        object=manifest,
        key=f"{without_hash(manifest.label)} {refusal.reply.outcome.name} {first.path}",
    )
    return draft.as_hold() if doubt else draft


def _doubt(refusal: _Refusal, blame: Blame) -> str:
    """Why Flux may fare better after the merge than the dry run did."""
    change, manifest = refusal.cluster.change, refusal.subject.manifest
    said = " ".join(each.detail for each in refusal.reply.causes)
    if refusal.reply.outcome is Outcome.DENIED:
        others = (each.manifest for each in change.objects if each.id != manifest.id)
        gate = next((each for each in others if _may_be_behind(each, manifest, said)), None)
        return f"The change also touches {named(gate)}, which may set this right." if gate else ""
    if refusal.reply.outcome is Outcome.NOT_SERVED:
        added = (each.manifest for each in change.with_action(Action.ADDED))
        maker = next((each for each in added if _may_install(each, manifest)), None)
        return f"The change also adds {named(maker)}, which may install its CRD." if maker else ""
    if refusal.reply.outcome is not Outcome.INVALID or NEVER_CHANGES.search(said):
        return ""
    is_unreadable = refusal.reply.causes[0].reason == "Unreadable"
    if is_unreadable and "." in manifest.id.group and may_bring_anything(change):
        return "A part of the change that was not rendered may bring a newer CRD."
    # Applied on the client's side, unknown fields are dropped, and former fields removed.
    if is_lenient(blame) and (is_unreadable or refusal.subject.before):
        return "Helm may get by, if it applies this release on the client's side."
    return ""


def _can_come_first(other: Manifest, manifest: Manifest) -> bool:
    """A Kustomization tries out its objects all at once, and Helm creates them one by one."""
    return manifest.release is not None or other.applier != manifest.applier


def _may_install(other: Manifest, manifest: Manifest) -> bool:
    """Some operators create their CRDs when they start, or when they are given a package."""
    is_operator = other.id.kind in _INSTALLERS and not is_built_in(*manifest.id.group_kind)
    return is_operator and _can_come_first(other, manifest)


def _may_be_behind(gate: Manifest, manifest: Manifest, said: str) -> bool:
    if gate.id.group_kind == NAMESPACE:
        return gate.id == manifest.id.home and "violates PodSecurity" in said
    if gate.id.namespace not in ("", manifest.id.namespace):
        return False
    if gate.id.kind == "LimitRange":
        return "usage per" in said or "must specify" in said
    is_gate = gate.id.kind in _GATE_KINDS or gate.id.group.endswith(_GATE_GROUPS)
    # A webhook may look for what the object names, as KEDA's does for a Deployment.
    is_looked_for = gate.id.kind.lower() in said.lower() and _can_come_first(gate, manifest)
    if not is_gate and not is_looked_for:
        return False
    names = {gate.id.name, *(text_at(each, "name") for each in list_at(gate.data, "webhooks"))}
    return not names.isdisjoint(re.findall(r"\w[\w.-]*\w", said))


def _names(some: list[Subject]) -> str:
    return listing(dict.fromkeys(spaced(each.manifest) for each in some), most=3)
