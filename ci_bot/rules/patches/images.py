"""An `images` entry that names no image of its build."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.findings import Location
from ci_bot.core.matching import nearest
from ci_bot.core.objects import Json, images_in, list_at, text_at
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import set_value
from ci_bot.flux.kustomize.plan import Entry
from ci_bot.flux.kustomize.writers import Spot
from ci_bot.rules.api import Draft, FleetChange, PlannedBuild, Rendering, check, warning

IMAGE_MATCHES_NOTHING = warning(
    "image-matches-nothing",
    summary="An `images` entry names no image of its build",
    example="the image is renamed, and its entry is not",
    remedy="use the image's name, without its tag",
)

_VERSION = re.compile(r"(:[^:/@]*)?(@.*)?$")
# kustomize takes a name for a pattern.
_PLAIN_NAME = re.compile(r"[\w./:@-]+")


class _Entry(NamedTuple):
    fields: Json
    file: str | None  # None for the top one, to which Flux adds the spec's
    position: int

    @property
    def name(self) -> str:
        return text_at(self.fields, "name")

    @property
    def result(self) -> str:
        return _VERSION.sub("", text_at(self.fields, "newName") or self.name, count=1)


@check.fleet
def unmatched_images(fleet: FleetChange) -> Iterator[Draft]:
    builds = [
        (change, change.before.get(key), rendering)
        for change in fleet.clusters
        for key, rendering in change.after.items()
    ]
    found: dict[Location, list[Draft]] = defaultdict(list)
    fresh: set[Location] = set()
    for change, before, after in builds:
        for entry in _idle(after):
            spot, meant = _spot(after, entry), _meant(entry, _images(after))
            if not spot.location:
                continue
            is_new = entry.fields not in [each.fields for each in _entries(before)]
            if is_new and _is_written(fleet, spot):
                fresh.add(spot.location)
            elif not _lost_its_image(entry, before, meant):
                continue
            draft = _unmatched(fleet, after, entry, spot, meant)
            found[spot.location].append(draft.on(change.name))
    if not found:
        return
    # A new entry in a shared file is in order if any build has its image.
    for _, _, rendering in builds:
        idle = _idle(rendering)
        for entry in (each for each in _entries(rendering) if each not in idle):
            if (at := _spot(rendering, entry).location) in fresh:
                found.pop(at, None)
    for at, findings in found.items():
        yield from findings if at not in fresh or not fleet.narrowed else ()


def _lost_its_image(entry: _Entry, before: Rendering | None, meant: str | None) -> bool:
    """Whether the change renames the image that an old entry matched."""
    images = _images(before) if before and before.ok and meant else set()
    return entry.result in images and meant not in images


def _entries(rendering: Rendering | None) -> list[_Entry]:
    plan = rendering.plan if rendering else None
    layers = [(None, plan.fields), *plan.reads.kustomizations.items()] if plan else []
    return [
        _Entry(fields, file, index)
        for file, layer in layers
        for index, fields in enumerate(list_at(layer, "images"))
    ]


def _idle(rendering: Rendering) -> list[_Entry]:
    entries, plan = _entries(rendering), rendering.plan
    if not entries or not plan or not rendering.ok:
        return []
    # These can put an image anywhere, or take it away.
    if plan.copies_fields or any(each.get("configurations") for each in plan.all_fields):
        return []
    images = _images(rendering)
    return [
        each
        for each in entries
        if _PLAIN_NAME.fullmatch(each.name)
        and each.result not in images
        and not any(other.name == each.result != other.result for other in entries)
    ]


def _images(rendering: Rendering) -> set[str]:
    """As kustomize left them, without tags."""
    built = (each.built for each in rendering.manifests.values() if not each.made)
    images = (image for each in built if "image" in each.text for image in images_in(each.data))
    return {_VERSION.sub("", each, count=1) for each in images}


def _meant(entry: _Entry, images: set[str]) -> str | None:
    last = entry.name.rpartition("/")[2]
    elsewhere = (each for each in sorted(images) if each.rpartition("/")[2] == last)
    return next(elsewhere, None) or nearest(entry.name, images)


def _spot(rendering: Rendering, entry: _Entry) -> Spot:
    assert rendering.plan
    field = Entry(entry.file, ("images", entry.position))
    return PlannedBuild(rendering.kustomization, rendering.plan).spot(field)


def _is_written(fleet: FleetChange, spot: Spot) -> bool:
    """Not an old entry that moves, or reaches one more build."""
    places = (spot.place(node.line) for _, node in spot.node.walk())
    return any(fleet.comparison.writes_line(at.file, at.line) for at in places if at)


def _unmatched(
    fleet: FleetChange, rendering: Rendering, entry: _Entry, spot: Spot, meant: str | None
) -> Draft:
    owner, at = rendering.kustomization, spot.at("name").location
    is_for_chart = any(each.kind == "HelmRelease" for each in rendering.manifests)
    if meant:
        hint = f"Did you mean {code(meant)}?"
    elif is_for_chart:
        hint = "It does not reach into a chart: set the chart's value, or use a post-renderer."
    else:
        hint = "Use the name that the container's `image` has, or remove the entry."
    message = (
        f"This entry does nothing: no container in the build has the image {code(entry.name)}."
    )
    fix = meant and set_value(fleet.comparison.head, at, entry.name, meant)
    return IMAGE_MATCHES_NOTHING.at(at, message, hint, fix=fix or None).about(owner)
