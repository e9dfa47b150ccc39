"""Which Kustomizations a change can reach. No other is built for the diff."""

from ci_bot.core.objects import ObjectId
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.faults import NotChecked, RemoteFailed, SourceFailed
from ci_bot.engine.objects.manifest import Kustomization, Manifest
from ci_bot.engine.objects.rendering import Prepared
from ci_bot.engine.substitution.variables import sources_of
from ci_bot.flux.kinds import RESOURCE_SET
from ci_bot.flux.secrets import without_hash

_VARIABLE_KINDS = ("ConfigMap", "Secret")
_ANY_INPUTS = ObjectId("", "ResourceSetInputProvider", "", "")


def all_keys(base: Inventory | None, head: Inventory) -> list[str]:
    return list({**head.kustomizations, **(base.kustomizations if base else {})})


def reaches_any(base: Inventory | None, head: Inventory) -> bool:
    """Known before any changed Kustomization is built."""
    return base is None or any(_differs(base, head, key) for key in all_keys(base, head))


def reached(base: Inventory | None, head: Inventory) -> list[str]:
    keys = all_keys(base, head)
    if (
        base is None
        or base.cluster.flux != head.cluster.flux
        or base.cluster.settings != head.cluster.settings
    ):
        return keys
    users: dict[ObjectId, list[str]] = {}
    for key, each in head.kustomizations.items():
        for source in sources_of(each):
            users.setdefault(source, []).append(key)
    # A source that a ResourceSet copies changes with its original.
    for source in list(users) if head.candidates(RESOURCE_SET[1]) else ():
        original = head.variable_sources.look_up(source)
        if isinstance(original, Manifest) and original.id != source:
            users.setdefault(original.id, []).extend(users[source])
    for each in head.candidates(RESOURCE_SET[1]):
        users.setdefault(_ANY_INPUTS, []).append(each.key)
    found: set[str] = set()
    fresh = {key for key in keys if _differs(base, head, key) or key in base.repaired}
    for identity in base.followed.keys() | head.followed.keys():  # what charts make
        old, new = (side.followed.get(identity) for side in (base, head))
        if not (old and new and old.document.text == new.document.text):
            fresh.update(users.get(identity, ()))
    while fresh:
        found |= fresh
        for side in (base, head):
            side.prefetch(side.kustomizations[key] for key in fresh if key in side.kustomizations)
        changed = (
            {each for key in fresh for each in _changed_sources(base, head, key)}
            if users
            else set()
        )
        fresh = {key for each in changed for key in users.get(each, ())} - found
    return [key for key in keys if key in found]


def _differs(base: Inventory, head: Inventory, key: str) -> bool:
    before, after = base.kustomizations.get(key), head.kustomizations.get(key)
    if before is None or after is None or before.spec != after.spec:
        return True
    return not _same(base.prepared(before), head.prepared(after)) or _moved(base, head, after)


def _same(before: Prepared, after: Prepared) -> bool:
    if _outcome(before) != _outcome(after):
        return False
    if before.plan and after.plan:
        return before.plan.reads_the_same_as(after.plan)
    return before.plan is after.plan


def _outcome(prepared: Prepared) -> list[object]:
    worded = (NotChecked, SourceFailed, RemoteFailed)
    return [
        fault.message if isinstance(fault, worded) else type(fault) for fault in prepared.faults
    ]


def _moved(base: Inventory, head: Inventory, kustomization: Kustomization) -> bool:
    """Whether a source that is not rendered has changed, with effects that are unknown."""
    if head.prepared(kustomization).plan:
        return False
    before, after = (side.applied(kustomization.source) for side in (base, head))
    return getattr(before, "document", None) is not getattr(after, "document", None)


def _changed_sources(base: Inventory, head: Inventory, key: str) -> set[ObjectId]:
    """The ConfigMaps and Secrets that differ, with those that other objects may stand for."""
    before, after = (_texts(side, key) for side in (base, head))
    changed = {identity for identity, _ in before.items() ^ after.items()}
    return {_ANY_INPUTS for each in changed if each.kind == _ANY_INPUTS.kind} | {
        each
        for identity in changed
        if identity.kind in _VARIABLE_KINDS
        for each in (identity, identity._replace(name=without_hash(identity.name)))
    }


def _texts(view: Inventory, key: str) -> dict[ObjectId, str]:
    kustomization = view.kustomizations.get(key)
    manifests = view.render(kustomization).manifests if kustomization else {}
    return {identity: manifest.document.text for identity, manifest in manifests.items()}
