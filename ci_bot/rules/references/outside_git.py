"""A new reference to an object that neither git nor the cluster's snapshot has."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.config.settings import ReferenceSetting
from ci_bot.core.matching import nearest
from ci_bot.core.text import code
from ci_bot.rules.api import Change, Draft, check
from ci_bot.rules.api.objects import (
    HELM_RELEASE,
    KUSTOMIZATION,
    Gone,
    Search,
    is_in_doubt,
    named,
)
from ci_bot.rules.api.snapshots import Snapshot
from ci_bot.rules.references.makers import makers_of, may_be_made_by
from ci_bot.rules.references.objects import BROKEN_REFERENCE
from ci_bot.rules.references.table import Link, Table

_SOURCES = ((KUSTOMIZATION, "postBuild.substituteFrom"), (HELM_RELEASE, "valuesFrom"))
# Without a snapshot nothing can be said of these, so the common table leaves them out.
_USUALLY_OUTSIDE = Table(
    ReferenceSetting(kind, f"spec.{field}[].name", "*", group, "")
    for (group, kind), field in _SOURCES
)


@check.cluster
def absent_outside_git(change: Change) -> Iterator[Draft]:
    if not (snapshot := change.head.cluster.snapshot):
        return
    table, head = Table.of(change), Search(change.head, change.reached)
    for each in change.objects:
        if not each.after or change.was_hidden(each.after.owner.key) or is_in_doubt(each.after):
            continue
        old = {link.target for link in _USUALLY_OUTSIDE.links(each.before)} if each.before else ()
        for link in _USUALLY_OUTSIDE.links(each.after):
            target = link.target
            if target in old or snapshot.has(target) is not False:
                continue
            # A source that is deleted, or gets a hash, is another rule's error.
            is_gone = isinstance(change.head.variable_sources.look_up(target), Gone)
            if not is_gone and not may_be_brought(change, table, head, link):
                yield not_in_snapshot(snapshot, link)


def may_be_brought(change: Change, table: Table, head: Search, link: Link) -> bool:
    """What runs already would have made it by now, so only git and the change itself count."""
    target = link.target
    if head.find(target) or makers_of(table, head, target):
        return True
    releases = [each.after.manifest for each in change.releases if each.after]
    likely = [e for e in head.releases_for(target) if e in releases and e.id != link.manifest.id]
    if not head.shows_all_of(likely) or any(not each.ok for each in change.after.values()):
        return True
    # Of the object itself, only a request for a certificate counts.
    own = link.manifest.id if target.kind != "Secret" else None
    written = (each.after for each in change.objects if each.after and each.id != own)
    return may_be_made_by(table, target, written)


def not_in_snapshot(snapshot: Snapshot, link: Link, by_git: Draft | None = None) -> Draft:
    """`by_git` has the advice, if git has something that may be meant."""
    manifest, target = link.manifest, link.target
    beside = (each.name for each in snapshot.ids(target.kind) if each.home == target.home)
    close = nearest(target.name, list(beside))
    wanted = code(f"{target.kind} {target.qualified_name}")
    draft = BROKEN_REFERENCE.at(
        manifest.at(*link.field),
        f"{named(manifest)} names {wanted}, which neither git nor the cluster has.",
        f"Did you mean {code(close)}?" if close else "Add it, or correct the name.",
        key=f"{manifest.label} {wanted}",
    )
    draft = replace(by_git, message=draft.message) if by_git else draft
    return replace(draft, related=(*draft.related, (snapshot.place_of(target), "the snapshot")))
