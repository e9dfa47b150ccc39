"""Asks registries about the images that a change newly names."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ci_bot.core.images import Image, InvalidImage
from ci_bot.core.objects import list_at, text_at, value_at
from ci_bot.core.text import code, listing
from ci_bot.flux.fetching.failures import FetchFailed, MissingOrHidden, NotFound, Unavailable
from ci_bot.rules.api import Change, Draft, Workload, check, error, not_checked
from ci_bot.rules.images.containers import Container, containers_of, newly_named

IMAGE_NOT_FOUND = error(
    "image-not-found",
    summary="A newly named image does not exist; a warning if Flux does not wait for it",
    example="`web:1.4.0`, where the registry has `v1.4.0`",
    remedy="use a tag that exists, or push the image before merging",
)
IMAGE_NOT_CHECKED = not_checked(
    "image-not-checked",
    summary="A registry did not say whether a newly named image exists",
    example="the registry asks for credentials, or does not answer",
    remedy="set what the hint names, or switch `sources.check_images` off",
)

# For each cluster. A change must not be able to make us flood a registry.
_MOST_IMAGES = 100


@check.cluster
def missing_images(change: Change) -> Iterator[Draft]:
    downloader = change.head.cluster.context.downloader
    if downloader.settings.offline or not downloader.settings.check_images:
        return
    if not (wanted := list(_to_be_pulled(change))):
        return
    fetcher = downloader.fetcher(change.head.tree.blobs)
    wanted = [(image, container) for image, container in wanted if fetcher.may_ask_about(image)]
    asked = [downloader.start(partial(fetcher.image, each)) for each, _ in wanted[:_MOST_IMAGES]]
    unanswered: dict[tuple[str, str], list[Container]] = {}
    for index, (_, container) in enumerate(wanted):
        try:
            if index >= len(asked):
                raise Unavailable(f"ci-bot asks about no more than {_MOST_IMAGES} images")
            asked[index].result()
        except FetchFailed as failure:
            if isinstance(failure, NotFound) and not _may_be_hidden(container, failure):
                yield _not_found(change, container, failure)
            else:
                unanswered.setdefault((failure.message, failure.hint), []).append(container)
    for (reason, hint), containers in unanswered.items():
        first, images = containers[0], listing(each.image for each in containers)
        yield IMAGE_NOT_CHECKED.at(
            first.manifest.at(*first.path, "image"),
            f"The existence of {images} was not checked: {reason}.",
            hint,
            key=first.image,
        )


def _to_be_pulled(change: Change) -> Iterator[tuple[Image, Container]]:
    befores = (each.before for each in change.objects if each.before)
    running = {each.image for before in befores for each in containers_of(before)}
    # Values that git does not show may name another image.
    unsure = {
        each.after.manifest
        for each in change.releases
        if each.after and any(not absent.optional for absent in each.after.values.absent)
    }
    for text, containers in newly_named(change).items():
        pulled = [each for each in containers if _is_pulled(each)]
        if text not in running and pulled and pulled[0].manifest.release not in unsure:
            with suppress(InvalidImage):
                yield Image.parse(text), pulled[0]


def _is_pulled(container: Container) -> bool:
    policy = text_at(container.manifest.data, *container.path, "imagePullPolicy")
    # Istio's webhook replaces the image `auto`.
    is_real = container.image != "auto" and not container.manifest.guesses(container.image)
    return is_real and policy != "Never"


def _may_be_hidden(container: Container, failure: NotFound) -> bool:
    pod = value_at(container.manifest.data, *container.path[:-2])
    return isinstance(failure, MissingOrHidden) and bool(list_at(pod, "imagePullSecrets"))


def _not_found(change: Change, container: Container, failure: NotFound) -> Draft:
    draft = IMAGE_NOT_FOUND.at(
        container.manifest.at(*container.path, "image"),
        f"The image {code(container.image)} cannot be pulled: {failure.message}.",
        failure.hint or "Correct it, or push the image before merging.",
        key=container.image,
    )
    users = (each.manifest for each in newly_named(change)[container.image])
    running = (
        each for each in users if Workload(each).makes_pods and each not in change.idle_hooks
    )
    return draft.if_awaited(any(Workload(each).is_waited_for for each in running))
