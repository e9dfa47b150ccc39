"""Data that goes with what Flux or Helm deletes."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.objects import CRD, FieldPath, dotted, text_at, value_at
from ci_bot.core.report import Action
from ci_bot.core.text import code, count, listing
from ci_bot.flux.helm.release import is_suspended
from ci_bot.flux.storage import KEPT_OUTSIDE_GIT, data_of, storage_in
from ci_bot.rules import echoes
from ci_bot.rules.api import (
    Change,
    Draft,
    Inventory,
    Kustomization,
    Manifest,
    Release,
    Trait,
    check,
    defined_kind,
    hold,
    locate,
    named,
)

PRUNES_DATA = hold(
    "prunes-data",
    summary="Flux will delete an object that holds data",
    example="a Namespace, a claim, a database or a CRD with objects leaves git",
    remedy="to keep it, first merge `kustomize.toolkit.fluxcd.io/prune: disabled`",
    traits=Trait.DELETION,
    follows_from=echoes.is_not_pruned,
)

_MOST_NAMED_ALONE = 3
_MOST_REPLICAS = 1000
_WHEN_SCALED = ("spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
_PRUNES_NAMESPACES = ("managedNamespaces", "prune")
# Worth a warning even where no data goes with them.
_WITHOUT_DATA = {
    ("apps", "StatefulSet"): "its pods. Its claims stay",
    CRD: "any object of that kind. Git has none",
}


def protection(manifest: Manifest) -> str:
    """The annotation that keeps an object from being deleted."""
    if manifest.release:
        return "`helm.sh/resource-policy: keep`"
    return f"`{manifest.switch_group}/prune: disabled`"


def loss(view: Inventory, live: Manifest, later: Inventory | None = None) -> str:
    """The data that goes with an object which the cluster has, in words that follow "with"."""
    lost = data_of(live.data, view.cluster.settings.data_kinds)
    is_a_claim = live.id.kind == "PersistentVolumeClaim"
    if is_a_claim and not (live.id.namespace or view.cluster.root.is_guess):
        return ""  # it was never applied
    if live.id.group_kind == CRD:
        kind = defined_kind(live.data)
        return lost if kind in KEPT_OUTSIDE_GIT or view.of_kind(*kind) else ""
    if volume := text_at(live.data, "spec", "volumeName"):
        wanted = live.id._replace(kind="PersistentVolume", namespace="", name=volume)
        found = [each for side in (view, later) if side and (each := side.get(wanted))]
        return "" if found and not any(data_of(each.data) for each in found) else lost
    return lost


def lost_with(view: Inventory, release: Release) -> list[str]:
    """What Helm deletes of data when it uninstalls a release: objects, or else values."""
    if not release.ok:
        return [*map(dotted, _storage_asked_by(release)), *_templates_of_claims(release)]
    made = (each for each in release.manifests.values() if not each.outlives_its_release)
    return [each.label for each in made if loss(view, each)]


def _storage_asked_by(release: Release) -> list[FieldPath]:
    return list(dict.fromkeys(path[:-1] or path for path in storage_in(release.values.data)))


def _templates_of_claims(release: Release) -> list[str]:
    """Of a chart that is at hand, and cannot be run with what git shows."""
    if not release.loaded or release.status != "not-checked":
        return []
    templates = [each for each in release.chart.tree.files if "templates/" in each]
    return sorted(release.chart.tree.containing("kind: PersistentVolumeClaim", templates))


@check.cluster
def deleted_data(change: Change) -> Iterator[Draft]:
    groups: dict[tuple[Kustomization, str, str, bool], list[Manifest]] = {}
    for each in change.with_action(Action.REMOVED):
        assert change.base
        lost = loss(change.base, each.manifest, change.head)
        if words := lost or _WITHOUT_DATA.get(each.id.group_kind):
            group = each.manifest.owner, each.id.kind, words, bool(lost)
            groups.setdefault(group, []).append(each.manifest)
    for (_, kind, words, has_data), manifests in groups.items():
        if len(manifests) <= _MOST_NAMED_ALONE:
            drafts = [_deletes(change, [e], f"{named(e)}, with {words}") for e in manifests]
        else:
            names = listing(each.label.partition("/")[2] for each in manifests)
            what = f"{count(len(manifests), kind)} ({names}), each with {words}"
            drafts = [replace(_deletes(change, manifests, what), object=None)]
        yield from (each.holding(has_data) for each in drafts)


def _deletes(change: Change, gone: list[Manifest], what: str) -> Draft:
    return PRUNES_DATA.at(
        change.removal_of(gone[0]),
        f"Deletes {what}.",
        "If it is still needed, keep it in git. To take it out of git and keep it in the "
        f"cluster, first merge a change that gives it the annotation {protection(gone[0])}.",
        object=gone[0],
        related={"its definition": gone[0].at()},
    ).staking(each.label for each in gone)


@check.cluster
def claims_of_lost_replicas(change: Change) -> Iterator[Draft]:
    for after, before in change.applied:
        if text_at(after.data, *_WHEN_SCALED) != "Delete" or not before:
            continue
        old, new = _ordinals(before), _ordinals(after)
        if lost := [each for each in old if each not in new]:
            yield PRUNES_DATA.at(
                locate(after, "spec", "replicas"),
                f"{named(after)} loses {count(len(lost), 'replica')}, and with "
                "`whenScaled: Delete` their claims and data go too.",
                "To keep the claims, first merge `whenScaled: Retain`.",
                object=after,
            ).staking(f"{after.label} replica {each}" for each in lost)


@check.cluster
def dropped_databases(change: Change) -> Iterator[Draft]:
    for after, before in change.applied:
        was, now = (each and text_at(each.data, "spec", "ensure") for each in (before, after))
        if after.id.group_kind == ("postgresql.cnpg.io", "Database") and now == "absent" != was:
            yield PRUNES_DATA.at(
                after.at("spec", "ensure"),
                f"With `ensure: absent`, {named(after)} drops its database and all data in it.",
                "To keep the database, remove `ensure`.",
                object=after,
            ).staking([after.label])


def _ordinals(stateful: Manifest) -> range:
    start, replicas = (
        value if isinstance(value := value_at(stateful.data, "spec", *path), int) else default
        for path, default in ((("ordinals", "start"), 0), (("replicas",), 1))
    )
    return range(start, start + min(replicas, _MOST_REPLICAS))


@check.cluster
def data_of_unseen_charts(change: Change) -> Iterator[Draft]:
    """Without the chart, only the values show that a release has a volume."""
    for each in change.releases:
        old, new, base = each.before, each.after, change.base
        if not (old and base) or (old.ok and (not new or new.status != "not-checked")):
            continue
        was_applied = old.manifest.id.namespace or base.cluster.root.is_guess
        if not was_applied or is_suspended((new or old).manifest.data):
            continue
        if not (
            names := sorted(
                _dropped(old, new, each.gains_unseen_values) if new else lost_with(base, old)
            )
        ):
            continue
        does = "Drops the storage of" if new else "Uninstalls"
        yield PRUNES_DATA.at(
            new.manifest.at("spec", "values") if new else change.removal_of(old.manifest),
            f"{does} {named(old.manifest)}, which asks for a volume at {listing(names)}. What "
            "its chart makes is out of sight, so Helm may delete a claim with its data.",
            f"To keep the data, first give its claims {code('helm.sh/resource-policy: keep')}.",
            object=old.manifest,
            related={"its definition": old.manifest.at()},
        ).staking(f"{old.manifest.label} {name}" for name in names)


def _dropped(old: Release, new: Release, may_be_hidden: bool) -> list[str]:
    """Values that git shows win over those that it does not."""
    asked, still = _storage_asked_by(old), _storage_asked_by(new)
    gone = [each for each in asked if each not in still] if len(asked) > len(still) else []
    return [dotted(e) for e in gone if not may_be_hidden or value_at(new.values.data, *e)]


@check.cluster
def namespaces_of_generators(change: Change) -> Iterator[Draft]:
    """With `managedNamespaces.prune`, a namespace goes with the last artifact in it."""
    for old in change.base.sources.generators() if change.base else ():
        made = old.namespaces() if value_at(old.spec, *_PRUNES_NAMESPACES) is True else None
        successor = change.head.applied(old.manifest.id) if made else None
        if not made or not (successor or old.manifest.id in change.by_id):
            continue
        if gone := sorted(each.name for each in made if not change.head.has(each)):
            yield PRUNES_DATA.at(
                (successor or old.manifest).at("spec", *_PRUNES_NAMESPACES),
                f"{named(old.manifest)} has no artifact left in {listing(gone)}, so it deletes "
                "each such namespace that it has created, with everything in it.",
                "To keep them, first merge `managedNamespaces.prune: false`.",
                object=old.manifest,
            ).staking(f"Namespace/{each}" for each in gone)
