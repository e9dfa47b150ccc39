"""A reference from one object to another that the change breaks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from ci_bot.checks.mistakes import presence
from ci_bot.checks.mistakes.reference_table import Link, Table
from ci_bot.checks.naming import named
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.flux.secrets import without_hash
from ci_bot.model.findings import Finding, Rule, Severity
from ci_bot.model.objects import text_at
from ci_bot.model.report import Action
from ci_bot.model.text import code, count
from ci_bot.render.manifest import Manifest
from ci_bot.trace.edits import replacing
from ci_bot.trace.locate import locate
from ci_bot.trace.secrecy import scrubbed

BROKEN_REFERENCE = Rule("broken-reference", Severity.WARNING)

# Being absent from git says little about these.
_OFTEN_MADE_OUTSIDE = ("Secret", "ConfigMap", "ServiceAccount", "Service", "PersistentVolumeClaim")


def broken_links(fleet: FleetChange) -> Iterator[Finding]:
    table = Table(fleet.settings)
    for change in fleet.clusters:
        for finding in (*_to_deleted(change, table), *_to_absent(change, table)):
            yield replace(finding, clusters=(change.name,))


def _to_deleted(change: ClusterChange, table: Table) -> Iterator[Finding]:
    written = {each.id: each.after for each in change.objects if each.after}
    deleted = [
        each.manifest
        for each in change.with_action(Action.REMOVED)
        if table.kinds_that_name(each.id.kind)
        # kustomize renames the references to a generated object along with it.
        and without_hash(each.id.name) == each.id.name
        and not (presence.is_made_by_kubernetes(each.id) or each.id in written)
    ]
    links_of = cache(lambda manifest: list(table.links(manifest)))
    nearby = [link for each in change.reached if deleted for link in links_of(each)]
    for gone in deleted:
        users = change.head.mentioning(table.kinds_that_name(gone.id.kind), gone.id.name)
        every = (*nearby, *(link for each in users for link in links_of(each)))
        links = {each.manifest.id: each for each in every if each.names(gone.id)}
        makers = (each for each in written.values() if each.id not in links)
        if links and not presence.may_be_made_by(change, gone.id, makers):
            yield _deleted(change, gone, list(links.values()))


def _deleted(change: ClusterChange, gone: Manifest, links: list[Link]) -> Finding:
    first, was_at = links[0].manifest, locate(gone, "metadata", "name")
    others = f" and {count(len(links) - 1, 'other object')}" if links[1:] else ""
    still = f"{named(first)}{others} still name{'' if others else 's'} it"
    places = [locate(each.manifest, *each.field) for each in links]
    added = [
        e.manifest
        for e in change.with_action(Action.ADDED)
        if e.id.group_kind == gone.id.group_kind
    ]
    homes = {each: locate(each, "metadata", "name") for each in added}
    in_place = [each for each, at in homes.items() if at and was_at and at.file == was_at.file]
    if successor := presence.near_miss(gone.id, added) or next(iter(in_place), None):
        at, what = homes[successor], f"becomes {named(successor)}"
        hint = "Keep the old name, or change the reference too."
    else:
        at, what = places[0], "is deleted by this change"
        hint = "Remove the reference too, or keep what it names."
    return BROKEN_REFERENCE.at(
        at,
        f"{named(gone)} {what}, but {still}.",
        hint,
        object=first.label,
        subject=gone.label,
        related=(*places, was_at),
    ).about(first.owner.label)


def _to_absent(change: ClusterChange, table: Table) -> Iterator[Finding]:
    nearby: dict[str, dict[tuple[str, ...], Manifest]] = defaultdict(dict)
    for manifest in change.reached:
        nearby[manifest.id.kind][manifest.id[2:]] = manifest
    for each in change.objects:
        if not each.after or change.was_hidden(each.after.owner.key):
            continue
        links = {link.target: link for link in reversed(list(table.links(each.after)))}
        old = {link.field: link.target for link in table.links(each.before)} if each.before else {}
        for target, link in links.items():
            if target in old.values() or target[2:] in nearby[target.kind]:
                continue
            others = list(nearby[target.kind].values())
            if replaced := old.get(link.field):
                others += filter(None, [change.head.named(replaced)])
            # What the object names too was not meant by another of its references.
            taken = {name[1:] for name in links}
            meant = presence.near_miss(target, (m for m in others if m.id[1:] not in taken))
            if _is_absent(change, table, link, is_a_slip=meant is not None):
                yield _absent(change, link, meant)


def _is_absent(change: ClusterChange, table: Table, link: Link, *, is_a_slip: bool) -> bool:
    head, base, target = change.head, change.base, link.target
    if presence.is_made_by_kubernetes(target) or (
        target.kind in _OFTEN_MADE_OUTSIDE and not is_a_slip
    ):
        return False
    # One that the change removes is reported as that, or stays in the cluster.
    if head.named(target) or (base and base.named(target)):
        return False
    if head.could_hide(target):
        return False
    if not is_a_slip and not (head.candidates(target.kind) and head.sees_all(*target[1::2])):
        return False
    # Others that already rely on it suggest that it is made outside git.
    users = base.mentioning(table.kinds_that_name(target.kind), target.name) if base else ()
    if any(other.target == target for user in users for other in table.links(user)):
        return False
    around = (*change.reached, *head.around(target.namespace))
    makers = (each for each in around if each.id != link.manifest.id)
    return not presence.may_be_made_by(change, target, makers)


def _absent(change: ClusterChange, link: Link, meant: Manifest | None) -> Finding:
    manifest, target = link.manifest, link.target
    at, fix = locate(manifest, *link.field), None
    meant = meant or presence.near_miss(target, change.head.mentioning([target.kind], ""))
    if meant is None:
        hint = "Add it, or correct the name."
    elif meant.id.namespace != target.namespace:
        hint = f"There is {named(meant)}, in another namespace."
    elif without_hash(meant.id.name) == target.name:
        hint = (
            f"kustomize names it {code(meant.id.name)}, and cannot follow this reference. Set "
            "`options: {disableNameSuffixHash: true}` on its generator."
        )
    else:
        hint = f"Did you mean {named(meant)}?"
        written = text_at(manifest.data, *link.field)
        fix = replacing(change.head.tree, at, f" {written}", f" {without_hash(meant.id.name)}")
    wanted = code(scrubbed(f"{target.kind} {target.qualified_name}", manifest.secrets))
    return BROKEN_REFERENCE.at(
        at,
        f"{named(manifest)} names {wanted}, which nothing in git creates.",
        hint,
        object=manifest.label,
        subject=f"{manifest.label} {wanted}",
        related=(locate(meant, "metadata", "name") if meant else None,),
        fix=fix,
    ).about(manifest.owner.label)
