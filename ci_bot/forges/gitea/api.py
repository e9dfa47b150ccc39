"""Gitea's API."""

from collections.abc import Iterator
from typing import Any

from ci_bot.core.config.service import ForgeSettings
from ci_bot.core.objects import Json
from ci_bot.forges.http import Session


class Api:
    def __init__(self, settings: ForgeSettings, root: str = "") -> None:
        self._url = f"{settings.url}/api/v1{root}"
        self._session = Session(settings.verify_tls)
        self._headers = {"Authorization": f"token {settings.token.get_secret_value()}"}

    def call(self, verb: str, path: str, body: Json | None = None, **query: object) -> Any:
        answer = self._session.request(
            verb, self._url + path, json=body, params=query, headers=self._headers
        )
        return answer.json() if answer.content else None

    def pages(self, path: str, **query: object) -> Iterator[Json]:
        # The server caps the page size, and not every list has a Link header.
        page = 1
        while items := self.call("GET", path, None, **query, limit=50, page=page):
            yield from items
            page += 1
