"""Commit statuses, which GitHub and Gitea share."""

from collections.abc import Iterator
from typing import Any, Protocol

from ci_bot.core.objects import Json, text_at
from ci_bot.forges.errors import NOT_OFFERED, tolerating
from ci_bot.forges.model import SUPERSEDED, State, Status

_LONGEST = 140


class RestApi(Protocol):
    def call(self, verb: str, path: str, body: Json | None = None, **query: object) -> Any: ...

    def pages(self, path: str, **query: object) -> Iterator[Json]: ...


class CommitStatuses:
    def __init__(self, api: RestApi, name: str) -> None:
        self._api, self._name = api, name

    def set(self, commit: str, status: Status, number: int | None = None) -> None:
        if self._latest(commit) != _written(status):
            self._post(commit, *_written(status))

    def shows(self, commit: str, status: Status) -> bool:
        return self._latest(commit) in (None, _written(status))

    def abandon(self, commit: str) -> None:
        if (latest := self._latest(commit)) and latest[0] == State.PENDING:
            self._post(commit, "error", SUPERSEDED, "")

    def _latest(self, commit: str) -> tuple[str, str, str] | None:
        """None if the forge does not tell."""
        with tolerating(*NOT_OFFERED):
            statuses = self._api.pages(f"/commits/{commit}/statuses")
            ours = [each for each in statuses if each["context"].lower() == self._name.lower()]
            latest: Json = max(ours, key=lambda status: status.get("id", 0), default={})
            state = text_at(latest, "state") or text_at(latest, "status")  # Gitea's word for it
            return state, text_at(latest, "description"), text_at(latest, "target_url")
        return None

    def _post(self, commit: str, state: str, description: str, url: str) -> None:
        status = {"context": self._name, "state": state, "description": description}
        self._api.call("POST", f"/statuses/{commit}", status | ({"target_url": url} if url else {}))


def _written(status: Status) -> tuple[str, str, str]:
    return status.state.value, status.short(_LONGEST), status.url
