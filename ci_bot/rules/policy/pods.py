"""Pods and claims, under their namespace's Pod Security level, LimitRanges and quotas."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import cached_property

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import NAMESPACE, PODS, Json, ObjectId, list_at, map_at, text_at, walk
from ci_bot.core.text import code, listing
from ci_bot.flux.metadata import is_ignored
from ci_bot.rules.api import (
    Change,
    Draft,
    Inventory,
    Kinds,
    KindSchema,
    Manifest,
    PodTrial,
    PodVerdict,
    Trait,
    Validator,
    Workload,
    check,
    error,
    named,
    spaced,
)
from ci_bot.rules.policy.fields_read import likeliest_line
from ci_bot.rules.policy.gates import NEEDS_SERVER, may_be_mutated, not_tried, without_server
from ci_bot.rules.policy.quotas import Demand, demands

POD_REFUSED = error(
    "pod-refused",
    summary="A namespace does not admit a pod or a claim; a warning if Flux would not fail on it",
    example="a chart without a `securityContext`, where Pod Security enforces `restricted`",
    remedy="meet the namespace's level, LimitRange or quota, or relax it",
    traits=Trait.CURABLE,
)
QUOTA_EXCEEDED = error(
    "quota-exceeded",
    summary="A namespace's workloads need more than its quota; a warning if Flux would not fail",
    example="three replicas of `200m` under `requests.cpu: 500m`",
    remedy="raise the quota, or ask for less",
    traits=Trait.CURABLE,
)

_ENFORCE = "pod-security.kubernetes.io/enforce"
POD = ("", "Pod")
_CLAIM, _LIMIT_RANGE, _QUOTA = (
    ("", "PersistentVolumeClaim"),
    ("", "LimitRange"),
    ("", "ResourceQuota"),
)
_DECISIVE = {"securityContext", "resources", "hostNetwork", "hostPID", "hostIPC", "hostPort"}
# Every installation of Flux has this quota, which is only there to permit a priority class.
_FLUXS_OWN = {"pods": "1000"}
# Some distributions exempt it from Pod Security in the API server's own settings.
_OFTEN_EXEMPT = "kube-system"


class _Namespace:
    """On one side of the change."""

    def __init__(self, side: Inventory, identity: ObjectId, validator: Validator) -> None:
        self.side, self.id, self._validator = side, identity, validator
        self.manifest = side.get(identity)
        labels = map_at(self.manifest.applied(), "metadata", "labels") if self.manifest else {}
        is_open = labels.get(_ENFORCE, "privileged") == "privileged"
        self.labels = {k: v for k, v in labels.items() if k.startswith(_ENFORCE) and not is_open}
        self.limit_ranges = side.of_kind(*_LIMIT_RANGE, identity)
        quotas = side.of_kind(*_QUOTA, identity)
        self.quotas = [each for each in quotas if map_at(each.data, "spec", "hard") != _FLUXS_OWN]
        # The releases that could not be rendered, once `contents` has been asked for.
        self.unseen: list[Manifest] = []

    @property
    def setters(self) -> list[Manifest]:
        labelled = [self.manifest] if self.manifest and self.labels else []
        return [*labelled, *self.limit_ranges, *self.quotas]

    @property
    def limits(self) -> PodTrial:
        ranges = [map_at(each.data, "spec") for each in self.limit_ranges]
        return PodTrial(self.labels, ranges, [map_at(e.data, "spec") for e in self.quotas], [])

    @cached_property
    def contents(self) -> list[Manifest]:
        releases = self.side.releases.render_all(self.side.releases_into(self.id))
        self.unseen = [each.manifest for each in releases if not each.ok]
        found = [m for kind in (*PODS, _CLAIM) for m in self.side.of_kind(*kind, self.id)]
        return list({e.id: e for e in found if _is_limited(e) and not is_ignored(e.data)}.values())

    def verdicts(self, manifests: list[Manifest]) -> dict[Manifest, PodVerdict] | None:
        """None without a server. What is invalid anywhere is left to the rules for that."""
        kinds = self._validator.kinds(self.side)
        sent = {e: data for e in manifests if not _is_unknown(e) and (data := _created(e, kinds))}
        if not sent or not self.setters:
            return {}
        trial = self.limits._replace(objects=list(sent.values()))
        verdicts = self._validator.try_pods(self.side, trial)
        if verdicts is None:
            return None
        return {each: verdict for each, verdict in zip(sent, verdicts, strict=True) if verdict}


@check.with_server
def refused_pods(change: Change, validator: Validator) -> Iterator[Draft]:
    applied: dict[ObjectId, dict[Manifest, Manifest | None]] = defaultdict(dict)
    for manifest, before in change.applied:
        if _is_limited(manifest) and manifest.id.namespace:
            applied[manifest.id.home][manifest] = before
    edited = {
        each.id if each.id.group_kind == NAMESPACE else each.id.home
        for each in change.objects
        if each.id.group_kind in (NAMESPACE, _LIMIT_RANGE, _QUOTA)
    }
    head, base = change.head, change.base
    for identity in sorted(applied.keys() | edited):
        now = _Namespace(head, identity, validator)
        if now.setters:
            then = _Namespace(base, identity, validator) if base else None
            yield from _in_namespace(change, now, then, applied[identity], validator)


def _in_namespace(
    change: Change,
    now: _Namespace,
    then: _Namespace | None,
    applied: dict[Manifest, Manifest | None],
    validator: Validator,
) -> Iterator[Draft]:
    is_altered = then is None or then.limits != now.limits
    if not applied and not is_altered:
        return
    # A quota is shared, and new limits meet the next pod of every workload.
    rest = now.contents if now.quotas or is_altered else []
    pairs = {each.id: (each, each) for each in rest}
    befores = dict((pairs | {e.id: (e, before) for e, before in applied.items()}).values())
    place, what = now.setters[0].at("metadata", "name"), f"The namespace {code(now.id.name)}"
    if is_unknown(str(now.limits)):
        if befores:
            yield not_tried(place, what, "has limits that git does not show", befores)
        return
    verdicts = now.verdicts(list(befores))
    if verdicts is None:
        draft = not_tried(place, what, f"has limits and so {NEEDS_SERVER}", applied or befores)
        yield without_server(draft, validator)
        return
    hidden = [each for each in (befores if is_altered else applied) if _is_unknown(each)]
    if hidden := hidden + (now.unseen if is_altered else []):
        yield not_tried(place, what, "limits values that git does not show", hidden)
    refused = {e: v for e, v in verdicts.items() if v.refusal and (is_altered or e in applied)}
    exceeded = [each for each in demands(now.quotas, verdicts) if each.total > each.hard]
    if not refused and not exceeded:
        return
    existing = then.contents if then and exceeded else [b for e in refused if (b := befores[e])]
    earlier = (then and then.verdicts([each for each in existing if _is_limited(each)])) or {}
    reasons = {each.id: _reasons(verdict) for each, verdict in earlier.items()}
    for manifest, verdict in refused.items():
        is_new = not _reasons(verdict) <= reasons.get(manifest.id, set())
        if is_new or manifest in applied:
            draft = _refusal(change, now, manifest, befores[manifest], verdict).new_if(is_new)
            yield draft if is_new else draft.as_warning()
    known = {(e.quota.id, e.resource): e for e in demands(then.quotas if then else [], earlier)}
    for demand in exceeded:
        yield _excess(demand, known.get((demand.quota.id, demand.resource)), befores)


def _is_limited(manifest: Manifest) -> bool:
    return Workload(manifest).makes_pods or manifest.id.group_kind == _CLAIM


def _is_unknown(manifest: Manifest) -> bool:
    values = walk(Workload(manifest).template)
    return any(is_unknown(value) and not _DECISIVE.isdisjoint(path) for path, value in values)


def _created(manifest: Manifest, kinds: Kinds) -> Json | None:
    """The claim, or a pod as the workload's controller would make it."""
    schema = kinds.schema(manifest)
    if not isinstance(schema, KindSchema):
        return None
    data = Kinds.candidate(manifest, schema).validation.sent
    template = map_at(data, *PODS.get(manifest.id.group_kind, ()))
    spec = map_at(template, "spec")
    if claims := [
        text_at(e, "metadata", "name") for e in list_at(data, "spec", "volumeClaimTemplates")
    ]:
        own = [each for each in list_at(spec, "volumes") if text_at(each, "name") not in claims]
        made = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
        spec = spec | {"volumes": own + made}
    kind = _CLAIM[1] if manifest.id.group_kind == _CLAIM else POD[1]
    metadata = {"annotations": map_at(template, "metadata", "annotations")}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}


def _reasons(verdict: PodVerdict) -> set[str]:
    """Its words, so that mending some of many faults does not make the rest new."""
    return set(re.findall(r"[a-zA-Z][\w.-]+\w", verdict.refusal)) - {"container", "containers"}


def _fails_flux(manifest: Manifest, before: Manifest | None) -> bool:
    if manifest.id.group_kind in (POD, _CLAIM) and before is None:
        return not manifest.is_in_doubt
    is_sure = Workload(manifest).makes_pods and not manifest.is_in_doubt
    return (
        is_sure and Workload(manifest).makes_new_pods(before) and Workload(manifest).is_waited_for
    )


def _refusal(
    change: Change,
    now: _Namespace,
    manifest: Manifest,
    before: Manifest | None,
    verdict: PodVerdict,
) -> Draft:
    is_security = "violates PodSecurity" in verdict.refusal
    if verdict.quota is not None:
        setter, field = now.quotas[verdict.quota], now.quotas[verdict.quota].at("spec", "hard")
        hint = "Set these under `resources`, or give the namespace a LimitRange with defaults."
    elif is_security or not now.limit_ranges:
        setter, field = now.setters[0], now.setters[0].at("metadata", "labels", _ENFORCE)
        hint = "Set what the level asks for, or lower the namespace's level."
    else:
        setter, field = now.limit_ranges[0], now.limit_ranges[0].at("spec", "limits")
        hint = "Bring its `resources` within the limits, or widen them."
    is_own = manifest.id.group_kind in (POD, _CLAIM)
    if before and (is_own or not Workload(manifest).makes_new_pods(before)):
        outcome = "What runs now stays, but cannot be replaced."
    else:
        outcome = "Flux cannot create it." if is_own else Workload(manifest).consequence
    line = likeliest_line(
        f"spec jobTemplate template containers resources {verdict.refusal}", manifest, before
    )
    draft = POD_REFUSED.at(
        field if before is manifest and not change.everything else line,
        f"{named(setter)} does not admit {'' if is_own else 'the pods of '}{named(manifest)}: "
        f"{_quoted(verdict.refusal)}. {outcome}",
        hint,
        object=manifest,
        key=f"{manifest.label} {setter.label}",
        related={"the workload": line, "the limit": field},
    )
    is_exempt = is_security and now.id.name == _OFTEN_EXEMPT
    if not _fails_flux(manifest, before) or is_exempt:
        return draft.as_warning().holding(manifest.is_in_doubt and Workload(manifest).is_waited_for)
    if may_be_mutated(change.head, manifest):
        unless = "This holds unless a mutating webhook or policy in git mends it first."
        return replace(draft, message=f"{draft.message} {unless}").as_hold()
    return draft


def _quoted(refusal: str) -> str:
    """Pod Security lists its objections in one long line."""
    return ", ".join(map(code, re.split(r"(?<=\)), ", refusal)))


def _excess(demand: Demand, old: Demand | None, befores: dict[Manifest, Manifest | None]) -> Draft:
    had = {each.id: share for each, share in old.shares.items()} if old else {}
    grown = [
        each
        for each, share in demand.shares.items()
        if befores[each] is not each and (old or not befores[each]) and share > had.get(each.id, 0)
    ]
    stuck = [each for each in grown if _fails_flux(each, befores[each])]
    # If the branch is over the quota already, git is not all that decides there.
    was_over = old is not None and old.total > old.hard
    field = demand.quota.at("spec", "hard", demand.resource)
    culprit = next(iter(stuck or grown), None)
    words = "spec replicas template containers resources requests limits cpu memory storage"
    largest = sorted(demand.shares, key=lambda each: -demand.shares[each])
    draft = QUOTA_EXCEEDED.at(
        likeliest_line(words, culprit, befores[culprit]) if culprit else field,
        f"The quota {code(demand.quota.id.qualified_name)} allows {demand.shown(demand.hard)} of "
        f"{code(demand.resource)}, and {demand.shown(demand.total)} is needed for "
        f"{listing(map(spaced, largest), most=3)}. "
        + (
            f"Flux fails on {named(stuck[0])}."
            if stuck and not was_over
            else "What runs now stays, but new pods or claims are refused."
        ),
        "Raise the quota, or lower the replicas or their `resources`.",
        object=demand.quota,
        key=f"{demand.quota.label} {demand.resource}",
        related={"the quota": field},
    ).new_if(not old or demand.total - demand.hard > max(old.total - old.hard, Decimal(0)))
    draft = draft.about(culprit.owner) if culprit else draft
    return draft if stuck and not was_over else draft.as_warning().holding(stuck)
