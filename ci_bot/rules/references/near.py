"""Which object a reference to nothing was meant for."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from operator import eq

from ci_bot.core.matching import ALIKE, LIKE_A_TYPO, likeness, typo_likeness
from ci_bot.core.objects import ANY, ObjectId
from ci_bot.core.text import code
from ci_bot.flux.secrets import without_hash
from ci_bot.rules.api import Inventory, Link, Manifest, named

# One app has many of these with related names, and many namespaces have one of the same name.
_OF_EVERY_APP = ("Secret", "ConfigMap", "ServiceAccount", "Role")
_COPIED = ("reflector.v1.k8s.emberstack.com", "replicator.v1.mittwald.de", "kubed.appscode.com")


def names_of(cluster: Inventory, manifests: Iterable[Manifest]) -> Iterator[Link]:
    """Each object's own name, and those of what its controller makes."""
    for each in manifests:
        # A name that a Secret's value went into must not become a hint.
        if each.label == str(each.id):
            yield Link(each, ("metadata", "name"), each.id)
            yield from cluster.relations.products(each)


def meant_by(target: ObjectId, known: Iterable[Link], *, loosely: bool = False) -> Link | None:
    """`loosely` is for a reference that is known to be wrong, where any lead is welcome."""
    near = [each for each in known if each.target.destination == target.destination]
    # To weigh a name is dear, and none beats one that is a letter away.
    start, end = target.name[: len(target.name) // 2], target.name[len(target.name) // 2 + 1 :]
    halves = (e for e in near if e.target.name.startswith(start) or e.target.name.endswith(end))
    closest = [each for each in halves if _is_one_slip(target.name, each.target.name)]
    if any(_nearness(target, each.target, loosely) >= LIKE_A_TYPO for each in closest):
        near = closest
    scores = {each: _nearness(target, each.target, loosely) for each in near}
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or not scores[best]:
        return None
    return None if any(word in best.manifest.document.text for word in _COPIED) else best


def _is_one_slip(one: str, other: str) -> bool:
    """Or none."""
    shared = sum(takewhile(bool, map(eq, one, other)))
    return any(one[shared + a :] == other[shared + b :] for a, b in ((1, 1), (1, 0), (0, 1)))


def _nearness(target: ObjectId, other: ObjectId, loosely: bool) -> float:
    name, is_beside = without_hash(other.name), other.namespace == target.namespace
    if name == target.name:
        if other.kind != target.kind:
            return 0.98
        return 1 if is_beside else 0.99 * (loosely or target.kind not in _OF_EVERY_APP)
    if other.kind != target.kind:
        return 0
    if is_beside and (score := typo_likeness(name, target.name)) >= LIKE_A_TYPO:
        return min(score, 0.97)
    if loosely and (score := likeness(name, target.name)) >= ALIKE:
        return score * ALIKE
    is_shortened = is_beside and is_short_for(target.name, name)
    return ALIKE / 2 if is_shortened and target.kind not in _OF_EVERY_APP else 0


def is_short_for(written: str, name: str) -> bool:
    """It lacks a word, as `web` does of `web-app`, or the end of one, as `acme-prod` may."""
    if written.rstrip("0123456789") == name.rstrip("0123456789"):
        return False  # one of a series
    return set(written.split("-")) < set(name.split("-")) or (
        "-" in written and name.startswith(written)
    )


def advice(target: ObjectId, meant: Link) -> str:
    other, shown = meant.target, named(meant.manifest)
    if other != meant.manifest.id:
        shown = f"{named(other)}, of {shown}"
    if without_hash(other.name) != target.name:
        return f"Did you mean {shown}?"
    if other.kind != target.kind:
        return f"There is {shown}, but this reference names a {target.kind}."
    if other.namespace != target.namespace and target.group.endswith(".fluxcd.io"):
        return f"There is {shown}: give the reference that `namespace`."
    if other.namespace != target.namespace:
        return f"There is {shown}, in another namespace."
    if target.group not in (ANY, other.group):
        return f"There is {shown}, with `apiVersion` {code(meant.manifest.data.get('apiVersion'))}."
    return (
        f"kustomize names it {code(other.name)}, and cannot follow this reference. Set "
        "`options: {disableNameSuffixHash: true}` on its generator."
    )
