"""From a source object to its download, and from a failed download to a fault."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

from ci_bot.core import markers
from ci_bot.core.git.blobs import Blobs
from ci_bot.core.objects import FieldPath, Json, map_at, text_at
from ci_bot.core.text import code, listing
from ci_bot.engine.context import Downloader
from ci_bot.engine.faults import NotChecked, SourceFailed
from ci_bot.engine.manifest import Manifest
from ci_bot.flux.artifact import Artifact
from ci_bot.flux.fetching.failures import Broken, FetchFailed, MissingOrHidden, NoSuchRepository
from ci_bot.flux.sources import Fetched, GitRef, OciRef, winning_ref, without_user
from ci_bot.flux.substitution import Resolved

if TYPE_CHECKING:
    from ci_bot.flux.fetching.fetcher import Fetcher

SUPPLY_IT = "Supply the value under `variables` in `.ci-bot.yaml`."
# The fields of a source that decide what it gives.
CONTENT_FIELDS = (
    *("url", "type", "ref", "layerSelector", "insecure", "ignore", "include"),
    *("recurseSubmodules", "sparseCheckout"),
)
_LOGIN_FIELDS = ("secretRef", "certSecretRef", "serviceAccountName", "proxySecretRef")


@dataclass(frozen=True, eq=False)
class MixedArtifact(Artifact):
    """An artifact that some other source has added files to."""

    # Their paths in this repository; None for those that are not in it.
    added: Mapping[str, str | None] = field(default_factory=dict)

    def origin(self, path: str) -> str | None:
        return self.added[path] if path in self.added else super().origin(path)


# How each kind of source is fetched. Any other kind is reported as not checked.
DOWNLOADS: dict[str, Callable[["Fetcher", Json], Fetched]] = {
    "GitRepository": lambda fetcher, spec: fetcher.git(
        text_at(spec, "url"), GitRef.of(spec.get("ref"))
    ),
    "OCIRepository": lambda fetcher, spec: fetcher.oci(
        text_at(spec, "url"),
        OciRef.of(spec.get("ref")),
        text_at(spec, "layerSelector", "mediaType"),
        spec.get("insecure") is True,
    ),
}


def download(outside: Downloader, blobs: Blobs, source: Manifest) -> Fetched:
    return DOWNLOADS[source.id.kind](outside.fetcher(blobs), map_at(source.data, "spec"))


def unknown_place(label: str, *values: object) -> NotChecked | None:
    if names := markers.unknown_names(repr(values)):
        message = f"{code(label)} depends on {listing(names)}, which git does not show."
        return NotChecked("value", message, SUPPLY_IT)
    return None


def ref_field(source: Manifest) -> FieldPath:
    key, _ = winning_ref(source.id.kind, source.data.get("spec"))
    return ("spec", "ref", key) if key else ("spec", "url")


def fault_of(
    failure: FetchFailed, what: str, source: Manifest | None, at: tuple[Manifest | None, FieldPath]
) -> NotChecked | SourceFailed:
    """`what` names the thing in a sentence. `at` is the field that asks for this version of it."""
    holders = [each for each in (source, at[0]) if each]
    secrets = [secret for each in holders for secret in each.secrets]
    message, hint = (markers.mask_all(text, secrets) for text in (failure.message, failure.hint))
    guessed = any(
        use.resolved is Resolved.ASSUMED_DEFAULT and use.result and use.result in message
        for each in holders
        for use in each.uses
    )
    if source and isinstance(failure, MissingOrHidden) and _logs_in(map_at(source.data, "spec")):
        reason = f"{message}, or it is hidden from ci-bot"
        hint = "Check the URL. If it is private, give ci-bot credentials for its host."
        return NotChecked(
            "source", f"{what} could not be fetched: {reason}.", hint, reason=unfetched(reason)
        )
    if source and isinstance(failure, NoSuchRepository):
        at = source, ("spec", "url")
    if isinstance(failure, Broken) and not guessed:
        return SourceFailed(*at, f"{what} cannot be fetched: {message}.", hint)
    hint = SUPPLY_IT if isinstance(failure, Broken) else hint
    said = f"{what} could not be fetched: {message}."
    return NotChecked("source", said, hint, reason=unfetched(message), transient=failure.transient)


def unfetched(cause: str) -> str:
    """As a reason that many may share."""
    return f"What they need could not be fetched: {cause}."


def _logs_in(spec: Json) -> bool:
    return any(map(spec.get, _LOGIN_FIELDS)) or spec.get("provider") not in (None, "generic")


class NamedCrds:
    def __init__(self, outside: Downloader, blobs: Blobs, urls: tuple[str, ...]) -> None:
        self._outside = outside
        self._blobs = blobs
        self._urls = urls
        # Why one of them is not among the files, in words for a hint.
        self.failure = ""
        self.transient = False

    @cached_property
    def files(self) -> list[bytes]:
        outside, contents = self._outside, []
        started = [outside.start(partial(outside.fetcher(self._blobs).file, u)) for u in self._urls]
        for url, download in zip(self._urls, started, strict=True):
            try:
                contents.append(download.result())
            except FetchFailed as failure:
                said = f"{code(without_user(url))} of `crd_urls` could not be fetched"
                self.failure = self.failure or f"{said}: {failure.message}. {failure.hint}".strip()
                self.transient |= failure.transient
        return contents
