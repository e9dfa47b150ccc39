"""Schemas that are published elsewhere: `crd_urls`, Flux Operator's, and a public catalogue."""

import json
import os
import re
import time
from contextlib import suppress
from functools import cached_property, partial

from ci_bot.core.git.blobs import Blobs
from ci_bot.core.objects import map_at
from ci_bot.core.text import code
from ci_bot.core.tools.cache import Cache
from ci_bot.engine.builds.context import Downloader
from ci_bot.flux.fetching.failures import FetchFailed
from ci_bot.flux.sources import without_user
from ci_bot.kube.schemas.catalog import KindSchema, from_json_schema

# A copy of the catalogue, or `off`, which also leaves the operator's release alone.
CATALOGUE_SETTING = "CI_BOT_SCHEMA_CATALOGUE"

_CATALOGUE = "https://schemas.fluxoperator.dev/catalog"
_OPERATOR = (
    "https://github.com/controlplaneio-fluxcd/flux-operator/releases/latest/download/install.yaml"
)
_NAME = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+/[a-z0-9]+_v[a-z0-9]+")
_ASKED_EVERY_SECONDS = 6 * 3600


class NamedCrds:
    def __init__(self, downloader: Downloader, blobs: Blobs, urls: tuple[str, ...]) -> None:
        self._downloader = downloader
        self._blobs = blobs
        self._urls = urls
        # Why one of them is not among the files, in words for a hint.
        self.failure = ""
        self.transient = False

    @cached_property
    def files(self) -> list[bytes]:
        downloader, contents = self._downloader, []
        started = [
            downloader.start(partial(downloader.fetcher(self._blobs).file, u)) for u in self._urls
        ]
        for url, download in zip(self._urls, started, strict=True):
            try:
                contents.append(download.result())
            except FetchFailed as failure:
                said = f"{code(without_user(url))} of `crd_urls` could not be fetched"
                self.failure = self.failure or f"{said}: {failure.message}. {failure.hint}".strip()
                self.transient |= failure.transient
        return contents

    @cached_property
    def of_the_operator(self) -> bytes:
        return self._if_to_be_had(_OPERATOR)

    def from_catalogue(self, api_version: str, kind: str) -> KindSchema | None:
        group, _, version = api_version.rpartition("/")
        name = f"{group}/{kind.lower()}_{version}"
        site = os.environ.get(CATALOGUE_SETTING, "").rstrip("/") or _CATALOGUE

        def read() -> KindSchema | None:
            with suppress(ValueError, RecursionError):  # such as a proxy's page
                return from_json_schema(
                    map_at(json.loads(self._if_to_be_had(f"{site}/{name}.json")))
                )
            return None

        return self._downloader.once(("catalogue", name), read) if _NAME.fullmatch(name) else None

    def _if_to_be_had(self, url: str) -> bytes:
        """No verdict waits for it, so a failure is remembered like an answer."""
        if os.environ.get(CATALOGUE_SETTING) == "off":
            return b""
        settings = self._downloader.settings
        cache, key = (
            Cache("published-1"),
            f"{url} {settings.reach} {time.time() // _ASKED_EVERY_SECONDS}",
        )
        if (content := cache.get(key)) is None:
            content = b""
            with suppress(FetchFailed):
                content = self._downloader.fetcher(self._blobs).file(url)
            if not settings.offline:
                cache.put(key, content)
        return content
