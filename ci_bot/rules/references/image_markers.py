"""`$imagepolicy` markers that name no policy. They are comments, so no diff shows them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import ObjectId, text_at
from ci_bot.core.report import Action, is_among
from ci_bot.core.text import code, count, listing
from ci_bot.core.yaml.edits import comments, edit_comment
from ci_bot.core.yaml.values import load_maps
from ci_bot.flux.artifact import clean
from ci_bot.flux.relations import IMAGES
from ci_bot.rules.api import Draft, FleetChange, Inventory, Link, check, locate, named, warning
from ci_bot.rules.references.near import meant_by

BROKEN_IMAGE_MARKER = warning(
    "broken-image-marker",
    summary="An `$imagepolicy` comment will never be updated",
    example="it is malformed, or names a policy that no cluster has",
    remedy="correct the marker, or add the policy",
)

_KIND, _AUTOMATION = "ImagePolicy", "ImageUpdateAutomation"
_MARKER = re.compile(r'#\s*\{\s*"\$imagepolicy"\s*:\s*"([^"]*)"\s*\}')
_WELL_FORMED = re.compile(r"([^:]+):([^:]+)(:(name|tag|digest))?")
_EFFECT = "image automation will never update this line"


class _Marker(NamedTuple):
    text: str
    at: Location

    @property
    def policy(self) -> ObjectId | None:
        parts = _WELL_FORMED.fullmatch(self.text)
        return ObjectId(IMAGES, _KIND, parts[1], parts[2]) if parts else None


@check.fleet
def broken_markers(fleet: FleetChange) -> Iterator[Draft]:
    for draft in (*_of_deleted_policies(fleet), *_newly_written(fleet)):
        users = (
            each
            for place in map(locate, (draft.place, *(other for other, _ in draft.related)))
            if place
            for each in fleet.readers_of(place.file)
        )
        yield draft.on(*sorted({each.cluster for each in users}))


def _markers(tree: Tree, paths: Iterable[str]) -> Iterator[_Marker]:
    manifests = (
        path for path in sorted(paths) if path.endswith((".yaml", ".yml")) and path in tree.files
    )
    for path in tree.containing("$imagepolicy", manifests):
        lines = tree.text(path).split("\n")
        for number, comment in comments(tree.text(path)).items():
            # On a line of its own, it marks nothing.
            if (found := _MARKER.match(comment)) and lines[number - 1].strip() != comment.strip():
                yield _Marker(found[1], Location(path, number))


def _may_exist(clusters: list[Inventory], policy: ObjectId) -> bool:
    """Often one cluster runs the automation for all, so any cluster's policy will do."""
    return any(each.get(policy) or _may_hide(each, policy) for each in clusters)


def _may_hide(view: Inventory, policy: ObjectId) -> bool:
    return not all(view.render(each).ok for each in view.candidates(policy.kind, policy.name))


def _of_deleted_policies(fleet: FleetChange) -> Iterator[Draft]:
    head = fleet.comparison.head
    removed = (each for change in fleet.clusters for each in change.with_action(Action.REMOVED))
    gone = {each.id: each.manifest for each in removed if each.id.group_kind == (IMAGES, _KIND)}
    if not gone:
        return
    files = head.ending_in(".yaml", ".yml")
    markers = list(_markers(head, {p for each in gone for p in head.containing(each.name, files)}))
    for policy, manifest in gone.items():
        places = [
            each.at for each in markers if each.policy == policy and fleet.readers_of(each.at.file)
        ]
        if places and not _may_exist(fleet.every_cluster, policy):
            others = f", nor {count(len(places) - 1, 'other')}" if places[1:] else ""
            yield BROKEN_IMAGE_MARKER.at(
                places[0],
                f"This marker names {named(policy)}, which this change renames or deletes, so "
                f"{_EFFECT}{others}.",
                "Change the marker too, or keep the policy.",
                key=str(policy),
                related={
                    "the other markers": [*places],
                    "the policy": locate(manifest, "metadata", "name"),
                },
            )


def _newly_written(fleet: FleetChange) -> Iterator[Draft]:
    base, head = fleet.comparison.base, fleet.comparison.head
    written = fleet.written_files
    markers = list(_markers(head, written))
    earlier = base.changed_paths(head) if markers else ()
    known = {each.text for each in _markers(base, earlier)}
    for marker in (
        each for each in markers if each.text not in known and fleet.readers_of(each.at.file)
    ):
        policy, clusters = marker.policy, fleet.every_cluster
        if policy is None:
            yield BROKEN_IMAGE_MARKER.at(
                marker.at,
                f"The marker {code(marker.text)} is malformed, so {_EFFECT}.",
                "Write `NAMESPACE:POLICY`, and after it `:name`, `:tag` or `:digest` if the line "
                "holds only that part.",
            )
        elif not _may_exist(clusters, policy) and not _is_explained(fleet, policy):
            yield from _unknown_policy(head, clusters, marker, policy)
        else:
            yield from _out_of_reach(clusters, marker, policy)


def _out_of_reach(clusters: list[Inventory], marker: _Marker, policy: ObjectId) -> Iterator[Draft]:
    """An automation applies only the policies of its own namespace, and only below its path."""
    automations = [each for view in clusters for each in view.of_kind(IMAGES, _AUTOMATION)]
    homes = {each.id.namespace for each in automations}
    paths = [
        text_at(e.data, "spec", "update", "path") for e in automations if e.id.home == policy.home
    ]
    if not homes or any(map(is_unknown, (*homes, *paths))):
        return
    if is_among(marker.at.file, list(map(clean, paths))):
        return
    if any(any(each.blind_spots(_AUTOMATION)) for each in clusters):
        return
    why = f"no {_AUTOMATION} is in that namespace"
    hint = f"Move the policy to {listing(sorted(homes))}, or add an automation beside it."
    if paths:
        why = f"its {_AUTOMATION} looks only into {listing(sorted(set(paths)))}"
        hint = "Widen `update.path` of the automation."
    yield BROKEN_IMAGE_MARKER.at(
        marker.at,
        f"This marker names {named(policy)}, and {why}, so {_EFFECT}.",
        hint,
        key=f"{policy} {_AUTOMATION}",
    )


def _is_explained(fleet: FleetChange, policy: ObjectId) -> bool:
    """The change deletes the policy, or adds it in a file that nothing reads."""
    head = fleet.comparison.head
    unread = (
        p for p in fleet.written_files if p.endswith((".yaml", ".yml")) and not fleet.readers_of(p)
    )
    unlisted = (ObjectId.of(each) for path in unread for each in load_maps(head.read(path)))
    return any(each.id == policy for change in fleet.clusters for each in change.objects) or any(
        (each.kind, each.name) == (_KIND, policy.name) for each in unlisted
    )


def _unknown_policy(
    tree: Tree, clusters: list[Inventory], marker: _Marker, policy: ObjectId
) -> Iterator[Draft]:
    policies = [each for cluster in clusters for each in cluster.of_kind(IMAGES, _KIND)]
    meant = meant_by(policy, (Link(each, (), each.id) for each in policies))
    # Policies in that namespace may all come from somewhere else.
    if meant or any(each.id.namespace == policy.namespace for each in policies):
        right = f"{meant.target.namespace}:{meant.target.name}" if meant else ""
        wrong = f"{policy.namespace}:{policy.name}"
        yield BROKEN_IMAGE_MARKER.at(
            marker.at,
            f"This marker names {named(policy)}, which no cluster has, so {_EFFECT}.",
            f"Did you mean {code(right)}?" if right else "Add the policy, or correct the name.",
            key=str(policy),
            fix=edit_comment(tree, marker.at, f'"{wrong}', f'"{right}') if right else None,
        )
