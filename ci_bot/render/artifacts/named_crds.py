"""The files of CRDs that .ci-bot.yaml names by URL. They are fetched when a CRD is first missed."""

from functools import cached_property, partial

from ci_bot.git.blobs import Blobs
from ci_bot.model.text import code
from ci_bot.render.artifacts.outside import Outside
from ci_bot.sources.failures import FetchFailed
from ci_bot.sources.references import without_user


class NamedCrds:
    def __init__(self, outside: Outside, blobs: Blobs, urls: tuple[str, ...]) -> None:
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
