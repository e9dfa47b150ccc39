"""A stand-in for a source that cannot be had: the version of it that is still in the cache."""

from dataclasses import replace

from ci_bot.core.config.sources import SourceSettings
from ci_bot.core.git.blobs import Blobs
from ci_bot.flux.fetching.failures import Offline
from ci_bot.flux.fetching.fetcher import Fetcher
from ci_bot.flux.sources import Fetched, GitRef, OciRef


class LastResolved(Fetcher):
    """Gives what the version last stood for, or else whichever was fetched last. Asks nobody.

    It sees only what was fetched with the same credentials, and else raises `Offline`.
    """

    def __init__(self, settings: SourceSettings, blobs: Blobs) -> None:
        super().__init__(replace(settings, offline=True), blobs)

    def git(self, url: str, ref: GitRef, submodules: bool = False, depth: int = 0) -> Fetched:
        try:
            return super().git(url, ref, submodules, depth)
        except Offline:
            commit, _ = self._last("git", url)
            return super().git(url, GitRef(commit), submodules, depth)

    def oci(self, url: str, ref: OciRef, media_type: str = "", insecure: bool = False) -> Fetched:
        try:
            return super().oci(url, ref, media_type, insecure)
        except Offline:
            tag, _, digest = self._last("oci", url, media_type)[0].partition("@")
            return replace(super().oci(url, OciRef(digest=digest), media_type, insecure), tag=tag)

    def chart(self, repository: str, name: str, version: str, insecure: bool = False) -> Fetched:
        try:
            return super().chart(repository, name, version, insecure)
        except Offline:
            last, archive = self._last("chart", repository, name)
            return Fetched(self.unpack(archive), last)

    def _last(self, *source: str) -> tuple[str, bytes]:
        if (kept := self._downloads.read(("last", *source))) is None:
            raise Offline
        revision, _, archive = kept.partition(b"\n")
        return revision.decode(), archive
