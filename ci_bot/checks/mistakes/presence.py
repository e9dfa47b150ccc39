"""Whether an object will be in a cluster. What a controller or a chart may create is unknown."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.flux.secrets import without_hash
from ci_bot.helm.release import Identity
from ci_bot.model.objects import ObjectId, list_at, text_at
from ci_bot.render.cluster import Cluster
from ci_bot.render.manifest import HELM_RELEASE, Kustomization, Manifest

_MADE_BY_KUBERNETES = {
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("Service", "kubernetes"),
}
_LIKE_A_TYPO = 0.88
_COPIED = ("reflector.v1.k8s.emberstack.com", "replicator.v1.mittwald.de", "kubed.appscode.com")


def is_made_by_kubernetes(target: ObjectId) -> bool:
    return (target.kind, target.name) in _MADE_BY_KUBERNETES


def reached(change: ClusterChange) -> Iterator[Manifest]:
    """All that is rendered for the diff anyway."""
    for rendering in change.after.values():
        yield from rendering.manifests.values()
    for release in (each.after for each in change.releases if each.after):
        yield from release.manifests.values()


def mentioning(cluster: Cluster, kinds: Iterable[str], word: str) -> Iterator[Manifest]:
    """The objects of these kinds, from just the builds whose files have the word in them."""
    wanted = set(kinds)
    candidates = dict.fromkeys(each for kind in sorted(wanted) for each in cluster.candidates(kind))
    likely = [each for each in candidates if _mentions(cluster, each, word)]
    cluster.prefetch(likely)
    for rendering in map(cluster.render, likely):
        yield from (each for each in rendering.manifests.values() if each.id.kind in wanted)


def _mentions(cluster: Cluster, kustomization: Kustomization, word: str) -> bool:
    plan, wanted = cluster.prepared(kustomization).plan, word.encode(errors="surrogateescape")
    if plan is None:
        return False
    if any(word in each.value for each in cluster.variables(kustomization).by_name.values()):
        return True
    plan.artifact.tree.blobs.load(plan.inputs.values())
    in_files = (wanted in plan.artifact.tree.read(path) for path in plan.inputs)
    return word in repr(kustomization.spec) or any(in_files)


def in_git(cluster: Cluster, target: ObjectId) -> Manifest | None:
    for each in cluster.candidates(target.kind, target.name):
        if cluster.has_built(each, target.kind, target.name):
            for identity, manifest in cluster.render(each).manifests.items():
                if identity[1:] == target[1:] and target.group in ("*", identity.group):
                    return manifest
    return None


def could_be_hidden(cluster: Cluster, target: ObjectId) -> bool:
    """Whether a Kustomization that gives no output has a file that could define it."""
    candidates = cluster.candidates(target.kind, target.name)
    return not all(cluster.render(each).ok for each in candidates)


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
        if each.id[:2] != HELM_RELEASE:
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
    if maker.id[:2] == ("apps", "StatefulSet") and target.kind == "PersistentVolumeClaim":
        claims = list_at(maker.data, "spec", "volumeClaimTemplates")
        starts = (f"{text_at(each, 'metadata', 'name')}-{maker.id.name}-" for each in claims)
        return target.name.startswith(tuple(starts))
    group = maker.id.group
    if "." not in group or group.endswith((".k8s.io", ".toolkit.fluxcd.io")):
        return maker.id.kind == "Gateway" and maker.id.name in target.name
    # An operator names what it makes after its own object, or as that object says.
    return maker.id.name in target.name or target.name in maker.document.text


def neighbours(cluster: Cluster, namespace: str) -> Iterator[Manifest]:
    """Whatever could be in a namespace."""
    likely = [
        each
        for each in cluster.kustomizations.values()
        if namespace == "default" or _mentions(cluster, each, namespace)
    ]
    cluster.prefetch(likely)
    for each in likely:
        yield from cluster.render(each).manifests.values()
