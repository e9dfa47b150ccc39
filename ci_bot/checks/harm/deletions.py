"""What Flux deletes, or leaves behind, when objects leave git."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ci_bot.checks.naming import named, spaced
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.flux import pruning
from ci_bot.flux.secrets import without_hash
from ci_bot.model.findings import Finding, Rule, Severity
from ci_bot.model.objects import CRD, NAMESPACE
from ci_bot.model.report import Action
from ci_bot.model.text import code, count, listing
from ci_bot.render.manifest import KUSTOMIZATION, Kustomization, Manifest
from ci_bot.trace.locate import locate, locate_spec

PRUNES_DATA = Rule("prunes-data", Severity.WARNING)
PRUNES_KUSTOMIZATION = Rule("prunes-kustomization", Severity.WARNING)
PRUNES_ROOT = Rule("prunes-root", Severity.WARNING)
PRUNE_RACE = Rule("prune-race", Severity.WARNING)
ORPHANED = Rule("orphaned", Severity.NOTICE)

# The kinds whose loss matters, and what goes with them.
COSTLY = {
    NAMESPACE: "with everything in it",
    ("", "PersistentVolumeClaim"): "with its data, unless its volume is set to be retained",
    ("", "PersistentVolume"): "with its data, unless it is set to be retained",
    CRD: "with every object of that kind",
    ("apps", "StatefulSet"): "with its pods",
}
_MOST_NAMED_ALONE = 3


def protection(manifest: Manifest) -> str:
    """The annotation that keeps an object from being deleted."""
    if manifest.release:
        return "`helm.sh/resource-policy: keep`"
    return f"`{manifest.switch_group}/prune: disabled`"


def deleted_data(change: ClusterChange) -> Iterator[Finding]:
    groups: dict[tuple[Kustomization, str], list[Manifest]] = {}
    for each in change.with_action(Action.REMOVED):
        if each.id.group_kind in COSTLY:
            groups.setdefault((each.manifest.owner, each.id.kind), []).append(each.manifest)
    for (owner, kind), manifests in groups.items():
        consequence = COSTLY[manifests[0].id.group_kind]
        annotation = protection(manifests[0])
        keep_it = f"To keep it, first merge a change that gives it the annotation {annotation}."
        if len(manifests) > _MOST_NAMED_ALONE:
            names = listing(each.label.partition("/")[2] for each in manifests)
            message = f"Deletes {count(len(manifests), kind)}, each {consequence}: {names}."
            yield PRUNES_DATA.at(locate(manifests[0]), message, keep_it).about(owner.label)
            continue
        for gone in manifests:
            message = f"Deletes {named(gone)}, {consequence}."
            finding = PRUNES_DATA.at(locate(gone), message, keep_it, object=gone.label)
            yield finding.about(owner.label)


def deleted_kustomizations(change: ClusterChange) -> Iterator[Finding]:
    """One warning for the topmost of those removed, with all that goes below it."""
    held: dict[Kustomization, list[Manifest]] = {}
    for each in change.with_action(Action.REMOVED):
        if top := topmost_removed(change, each.manifest.owner):
            held.setdefault(top, []).append(each.manifest)
    for top, manifests in held.items():
        kinds = Counter(each.id.kind for each in manifests)
        yield PRUNES_KUSTOMIZATION.at(
            locate(top.manifest, "metadata", "name") if top.manifest else None,
            f"Deletes Kustomization {code(top.label)} and all that it holds: {listing(kinds)}.",
            "To keep the objects, first merge `deletionPolicy: Orphan` in its spec.",
            subject=top.label,
        ).about(top.label)


def deleted_root(change: ClusterChange) -> Iterator[Finding]:
    for each in change.with_action(Action.REMOVED):
        root = each.manifest.owner
        if root.parent is None and each.id == root.id:
            along = ", and with it all that it applies" * pruning.deletes_its_objects(root.spec)
            yield PRUNES_ROOT.at(
                locate(each.manifest),
                f"The root Kustomization {code(root.label)} no longer renders itself, so Flux "
                f"deletes it{along}.",
                "List its folder, usually `flux-system`, in the cluster's `kustomization.yaml`. To "
                "hand it over to something else, first merge `prune: false` in its spec.",
            ).about(root.label)


def topmost_removed(change: ClusterChange, owner: Kustomization | None) -> Kustomization | None:
    top = None
    while owner and owner.key not in change.head.kustomizations:
        top, owner = owner, owner.parent
    return top


def orphans(change: ClusterChange) -> Iterator[Finding]:
    # A generated object leaves its predecessor behind at every edit; that is no news.
    successors = {without_hash(each.manifest.label) for each in change.with_action(Action.ADDED)}
    groups: dict[Kustomization, list[Manifest]] = {}
    for each in change.with_action(Action.ORPHANED):
        if without_hash(each.manifest.label) not in successors:
            groups.setdefault(each.manifest.owner, []).append(each.manifest)
    still_running = {each.id for some in groups.values() for each in some if _runs(each)}
    for owner, manifests in groups.items():
        if not _is_below(owner, still_running):
            yield from (each.about(owner.label) for each in _orphaned(change, owner, manifests))


def _runs(manifest: Manifest) -> bool:
    return manifest.id.group_kind == KUSTOMIZATION


def _is_below(owner: Kustomization | None, identities: Iterable[object]) -> bool:
    return owner is not None and (owner.id in identities or _is_below(owner.parent, identities))


def _orphaned(
    change: ClusterChange, owner: Kustomization, manifests: list[Manifest]
) -> Iterator[Finding]:
    successor = change.head.kustomizations.get(owner.key)
    exposed = [each for each in manifests if not (each.made or pruning.is_protected(each.data))]
    if successor and exposed and pruning.prunes(owner.spec):
        yield PRUNE_RACE.at(
            locate_spec(successor, "prune"),
            f"Flux may still delete {listing(map(spaced, exposed))}: {code(owner.label)} can see "
            "this commit before its parent has switched its pruning off.",
            "Merge `prune: false` first, and remove the objects in a later change.",
            subject=owner.label,
        )
        manifests = [each for each in manifests if each not in exposed]
    for each in filter(_runs, manifests):
        yield ORPHANED.at(
            locate(each),
            f"{named(each)} stays, since its parent does not prune it. It goes on applying its "
            "path, and fails if that is gone.",
            "Delete it in the cluster after the merge.",
            object=each.label,
        )
    if left := [each for each in manifests if not _runs(each)]:
        verbs = "stays, but is" if len(left) == 1 else "stay, but are"
        yield ORPHANED.at(
            locate(left[0]),
            f"{listing(map(spaced, left))} {verbs} no longer managed.",
            "Delete by hand what is no longer wanted.",
        )
