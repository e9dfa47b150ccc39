"""Whether an object will be in a cluster. What a controller or a chart may create is unknown."""

from collections.abc import Iterable
from difflib import SequenceMatcher

from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.flux.secrets import without_hash
from ci_bot.helm.release import Identity
from ci_bot.model.objects import ObjectId, list_at, text_at
from ci_bot.render.manifest import HELM_RELEASE, Manifest

_MADE_BY_KUBERNETES = {
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("Service", "kubernetes"),
}
_LIKE_A_TYPO = 0.88
_COPIED = ("reflector.v1.k8s.emberstack.com", "replicator.v1.mittwald.de", "kubed.appscode.com")


def is_made_by_kubernetes(target: ObjectId) -> bool:
    return (target.kind, target.name) in _MADE_BY_KUBERNETES


def near_miss(target: ObjectId, others: Iterable[Manifest]) -> Manifest | None:
    """The object that was probably meant: a slip of a letter or two, or the wrong namespace."""
    scores = {}
    for each in (each for each in others if each.id.kind == target.kind):
        name = without_hash(each.id.name)
        if each.id.namespace == target.namespace or name == target.name:
            scores[each] = 1.0 if name == target.name else _likeness(name, target.name)
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or scores[best] < _LIKE_A_TYPO:
        return None
    return None if any(word in best.document.text for word in _COPIED) else best


def is_a_typo_of(one: str, other: str) -> bool:
    return _likeness(one, other) >= _LIKE_A_TYPO


def _likeness(one: str, other: str) -> float:
    if one.rstrip("0123456789") == other.rstrip("0123456789"):
        return 0  # one of a series
    if abs(len(one) - len(other)) > 2:
        return 0
    matcher = SequenceMatcher(None, one, other)
    shared = sum(block.size for block in matcher.get_matching_blocks())
    # In a short name one wrong letter is a large share; in a long one, three are a whole word.
    slips = max(len(one), len(other)) - shared
    return 0 if slips > 2 else max(matcher.ratio(), _LIKE_A_TYPO * (slips == 1 and shared > 2))


def may_be_made_by(change: ClusterChange, target: ObjectId, makers: Iterable[Manifest]) -> bool:
    releases = {each.after.manifest.id: each.after for each in change.releases if each.after}
    for each in makers:
        if each.id.group_kind != HELM_RELEASE:
            if _may_create(each, target):
                return True
        elif Identity.of(each.data).namespace == target.namespace:
            release = releases.get(each.id)
            if not release or not release.ok or not release.values.is_certain:
                return True
    return False


def _may_create(maker: Manifest, target: ObjectId) -> bool:
    if maker.id.namespace not in ("", target.namespace) or maker.id.kind == target.kind:
        return False
    if maker.id.group_kind == ("apps", "StatefulSet") and target.kind == "PersistentVolumeClaim":
        claims = list_at(maker.data, "spec", "volumeClaimTemplates")
        starts = (f"{text_at(each, 'metadata', 'name')}-{maker.id.name}-" for each in claims)
        return target.name.startswith(tuple(starts))
    group = maker.id.group
    if "." not in group or group.endswith((".k8s.io", ".toolkit.fluxcd.io")):
        return maker.id.kind == "Gateway" and maker.id.name in target.name
    # An operator names what it makes after its own object, or as that object says.
    return maker.id.name in target.name or target.name in maker.document.text
