"""Which images the pods of a change run."""

from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core import markers
from ci_bot.core.objects import PODS, FieldPath, containers_in, text_at
from ci_bot.core.report import Action
from ci_bot.rules.api import Change, Manifest


class Container(NamedTuple):
    manifest: Manifest
    path: FieldPath
    image: str


def containers_of(manifest: Manifest) -> Iterator[Container]:
    """Those whose image is known, and holds nothing from a Secret."""
    # An operator may read the `image` of its own kinds in any way.
    if manifest.id.group_kind not in PODS or "." in manifest.id.group:
        return
    for path, container in containers_in(manifest.masked):
        image = text_at(container, "image")
        # A blank image, or a placeholder that is left in place, is another rule's matter.
        if image.strip() and "${" not in image and not markers.is_unknown(image):
            yield Container(manifest, path, image)


def newly_named(change: Change) -> dict[str, list[Container]]:
    """By image: the containers whose workload did not have it before."""
    found: dict[str, list[Container]] = {}
    for each in change.with_action(Action.ADDED, Action.CHANGED):
        if not (containers := list(containers_of(each.manifest))):
            continue
        before = change.predecessor(each.manifest)
        known = {old.image for old in containers_of(before)} if before else set()
        for container in containers:
            if container.image not in known:
                found.setdefault(container.image, []).append(container)
    return found
