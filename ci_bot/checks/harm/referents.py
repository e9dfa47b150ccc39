"""References from one object to another, and when a missing target is provably missing."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from ci_bot.checks.hindrances import Hindrance, first_hindrance
from ci_bot.checks.naming import named
from ci_bot.config.repository_file import nearest
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.flux.markers import is_unknown
from ci_bot.model.findings import Location
from ci_bot.model.objects import FieldPath, Json, ObjectId
from ci_bot.model.report import Action
from ci_bot.model.text import code
from ci_bot.render.fate import fate
from ci_bot.render.faults import SourceNotFound
from ci_bot.render.manifest import KUSTOMIZATION, Manifest
from ci_bot.render.view import ClusterView
from ci_bot.trace.locate import locate

GroupKind = tuple[str, str]
# The references that an object makes: the field, and what it names.
Links = Callable[[Json], Iterable[tuple[FieldPath, ObjectId]]]

HELM_RELEASE = ("helm.toolkit.fluxcd.io", "HelmRelease")


@dataclass(frozen=True)
class Link:
    manifest: Manifest
    field: FieldPath
    target: ObjectId
    # The change writes this reference.
    new: bool


@dataclass(frozen=True)
class Verdict:
    # False if the target could still come from somewhere that git does not show.
    certain: bool
    new: bool
    # Follows "which" in a sentence.
    cause: str = "does not exist"
    advice: str = ""
    location: Location | None = None
    # Something by nearly that name exists.
    near_miss: bool = False
    # Others on the target branch name it too, which suggests that it is made outside git.
    relied_on: bool = False
    # What keeps it from being certain, and should not.
    hindrance: Hindrance | None = None


def deleted(change: ClusterChange, kinds: Collection[GroupKind]) -> set[ObjectId]:
    return {each.id for each in change.with_action(Action.REMOVED) if each.id.group_kind in kinds}


def referrers(
    change: ClusterChange, kind: GroupKind, removed: Collection[ObjectId], links: Links
) -> Iterator[Link]:
    """The references that the change writes, and those whose target it deletes."""
    touched = {
        each.id: each for each in change.objects if each.after and each.id.group_kind == kind
    }
    manifests = {identity: each.manifest for identity, each in touched.items()}
    if removed or change.everything:
        manifests |= {each.id: each for each in change.head.of_kind(*kind)}
    for identity, manifest in manifests.items():
        before = touched[identity].before if identity in touched else manifest
        known = {target for _, target in links(before.data)} if before else set()
        for field, target in links(manifest.data):
            wanted = target not in known or target in removed or change.everything
            if wanted and target.name and not any(map(is_unknown, target)):
                yield Link(manifest, field, target, target not in known)


def judge(
    change: ClusterChange, link: Link, links: Links, other_kinds: Collection[GroupKind] = ()
) -> Verdict | None:
    """None if the target will be there."""
    head, base, target = change.head, change.base, link.target
    found = head.find(target)
    if isinstance(found, Manifest) or _is_root(head, target):
        return None
    if base and isinstance(live := base.find(target), Manifest):
        if fate(live, head) is not Action.REMOVED:
            return None
        added = (
            e.manifest
            for e in change.with_action(Action.ADDED)
            if e.id.group_kind == target.group_kind
        )
        advice = (
            advice_for(target, _names(added)) or "Remove the reference too, or keep what it names."
        )
        return Verdict(True, True, "this change deletes", advice, locate(live, "metadata", "name"))
    kinds = {target.group_kind, *other_kinds}
    known = _names(each for kind in sorted(kinds) for each in head.of_kind(*kind))
    if (own := head.cluster.own_source.id)[:2] in kinds:
        known.setdefault(own, code(f"{own.kind} {own.qualified_name}"))
    advice = advice_for(target, known)
    relied_on = base is not None and any(
        each.id != link.manifest.id and target in (named for _, named in links(each.data))
        for each in base.of_kind(*link.manifest.id.group_kind)
    )
    # A Kustomization without its source gives no output, but cannot hold that source itself.
    starved = (
        {link.manifest.id.qualified_name} if link.manifest.id.group_kind == KUSTOMIZATION else set()
    )
    starved |= starved_of(head, target)
    blind = [each for each in head.blind_spots(target.kind, target.name) if each.key not in starved]
    hindrance = first_hindrance(head, blind, target.kind) if link.new and not relied_on else None
    return Verdict(
        not blind and not relied_on,
        link.new,
        advice=advice,
        near_miss=bool(advice),
        relied_on=relied_on,
        hindrance=hindrance,
    )


def starved_of(view: ClusterView, source: ObjectId) -> set[str]:
    """The Kustomizations that give no output for want of this source."""
    return {
        key
        for key in view.kustomizations
        for fault in view.prepared(view.kustomizations[key]).faults
        if isinstance(fault, SourceNotFound) and fault.wanted == source
    }


def _is_root(view: ClusterView, target: ObjectId) -> bool:
    """The root and its source exist even where git does not define them."""
    return target in (view.cluster.own_source.id, next(iter(view.kustomizations.values())).id)


def _names(manifests: Iterable[Manifest]) -> dict[ObjectId, str]:
    return {each.id: named(each) for each in manifests}


def advice_for(target: ObjectId, known: Mapping[ObjectId, str]) -> str:
    """`known` has the objects that could be meant, with their names as they may be shown."""
    for each in sorted(known, key=lambda each: each.kind != target.kind):
        if each.name == target.name and each.kind == target.kind:
            return f"There is {known[each]}: give the reference that `namespace`."
        if each.name == target.name:
            return f"There is {known[each]}, but this reference names a {target.kind}."
    same_kind = {each.name: each for each in known if each.kind == target.kind}
    close = nearest(target.name, same_kind)
    return f"Did you mean {known[same_kind[close]]}?" if close else ""
