"""An image reference that is none, or whose tag YAML has read as a number."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.findings import Fix, Location
from ci_bot.core.images import Image, InvalidImage
from ci_bot.core.objects import dotted, walk
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.edits import rewrite_value
from ci_bot.core.yaml.scalars import typed
from ci_bot.rules.api import (
    Change,
    Draft,
    Inventory,
    Release,
    Workload,
    check,
    error,
    locate_value,
    spaced,
    warning,
)
from ci_bot.rules.images.containers import Container, containers_of, newly_named

INVALID_IMAGE = error(
    "invalid-image",
    summary="A container's image is not a valid reference; a warning if Flux does not wait for it",
    example="a chart renders `tag: 73019452` as `7.3019452e+07`; a tag with a `+`",
    remedy="quote the tag; write `_` for `+`",
)
IMAGE_TAG_RETYPED = warning(
    "image-tag-retyped",
    summary="A chart gets an image's tag as a number, and renders another tag",
    example="`tag: 1.20` is deployed as `1.2`",
    remedy="quote it",
)

# As Go prints one.
_NUMBER = re.compile(r"(?<![\d.])\d+(?:\.\d+)?(?:e\+\d+)?(?![\d.])")
_NAMES_A_TAG = re.compile("tag|version", re.IGNORECASE)


class _RetypedTag(NamedTuple):
    name: str
    written: str
    at: Location
    hint: str
    fix: Fix | None


@check.cluster
def invalid_images(change: Change) -> Iterator[Draft]:
    releases = {each.after.manifest: each.after for each in change.releases if each.after}
    for image, containers in newly_named(change).items():
        if not (reason := _why_invalid(image)):
            continue
        running = (each for each in containers if each.manifest not in change.idle_hooks)
        awaited = [
            e
            for e in running
            if Workload(e.manifest).makes_pods and Workload(e.manifest).is_waited_for
        ]
        first = (awaited or containers)[0]
        release = releases.get(first.manifest.release) if first.manifest.release else None
        tag = _retyped_tag(change.head, release, first) if release else None
        workloads = listing(dict.fromkeys(spaced(each.manifest) for each in containers))
        hint = "In a tag, write `_` for `+`." if "+" in image else "Correct the reference."
        if "T00:00:00Z" in image:
            hint = "The tag is read as a date. Put it in quotes."
        draft = INVALID_IMAGE.at(
            tag.at if tag else first.manifest.at(*first.path, "image"),
            f"The image {code(image)} is not valid: {reason}. The pods of {workloads} cannot "
            "start.",
            f"{code(tag.name)} is read as a number. {tag.hint}" if tag else hint,
            key=image,
            object=first.manifest,
            fix=tag.fix if tag else None,
        )
        yield draft.if_awaited(bool(awaited), is_sure=not first.manifest.guesses(image))


@check.release
def retyped_tags(view: Inventory, release: Release) -> Iterator[Draft]:
    seen = set()
    for manifest in release.manifests.values():
        for container in containers_of(manifest):
            tag = _retyped_tag(view, release, container)
            if tag and tag.name not in seen and not _why_invalid(container.image):
                seen.add(tag.name)
                yield IMAGE_TAG_RETYPED.at(
                    tag.at,
                    f"{code(tag.name)} is read as a number, so the tag {code(tag.written)} gives "
                    f"the image {code(container.image)}.",
                    tag.hint,
                    key=f"{release.manifest.label} {tag.name} {tag.written}",
                    object=release.manifest,
                    fix=tag.fix,
                )


def _why_invalid(image: str) -> str:
    try:
        Image.parse(image)
    except InvalidImage as invalid:
        return str(invalid)
    return ""


def _retyped_tag(view: Inventory, release: Release, container: Container) -> _RetypedTag | None:
    """The number among the values that went into a tag, if it was written in another way."""
    tag = container.image.rpartition("/")[2].partition("@")[0].partition(":")[2]
    printed = {float(text): text for text in _NUMBER.findall(tag)}
    for path, value in walk(release.values.data) if printed else ():
        is_in_tag = type(value) in (int, float) and value in printed
        if is_in_tag and _NAMES_A_TAG.search(str(path[-1])):
            at = locate_value(release, path)
            if at and (found := _as_written(view, release, dotted(path), at, printed[value])):
                return found
    return None


def _as_written(
    view: Inventory, release: Release, name: str, at: Location, printed: str
) -> _RetypedTag | None:
    def is_it(text: str) -> bool:
        return text != printed and type(typed(text)) is not bool and typed(text) == float(printed)

    layers = release.values.layers
    if at.file not in view.tree.files or any(
        each.holder.id.kind == "Secret" and name in (dotted(path) for path, _ in walk(each.data))
        for each in layers
    ):
        return None
    line = view.tree.text(at.file).split("\n")[at.line - 1].partition(" #")[0]
    for use in (use for each in layers for use in each.holder.uses):
        if use.expression.text in line and not use.secret and is_it(use.result):
            hint = f"Put quotes inside the value of {code(use.name)}: kustomize removes these."
            return _RetypedTag(name, use.result, at, hint, None)
    for text in filter(is_it, re.findall(r": +(\d[\w.]*)", line)):
        fix = rewrite_value(view.tree, at, text.__eq__, '"{}"')
        return _RetypedTag(name, text, at, "Put it in quotes.", fix)
    return None
