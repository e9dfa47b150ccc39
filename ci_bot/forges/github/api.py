"""GitHub's API through PyGithub, with its retries and its sleeping turned off."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import requests
from github import Auth, Github, GithubException
from github.Requester import Requester
from jwt import PyJWTError

from ci_bot.core.config.service import GitHubSettings
from ci_bot.core.objects import Json
from ci_bot.forges.errors import (
    TIMEOUT,
    ForgeError,
    from_answer,
    from_silence,
    retrying_reads,
    tolerating,
)

_WORKFLOW_LOGIN = "github-actions[bot]"


class GitHubApi:
    def __init__(self, settings: GitHubSettings, repository: str) -> None:
        self._settings = settings
        self._root = f"/repos/{repository}"

    def call(self, verb: str, path: str, body: Json | None = None, **query: object) -> Any:
        """`path` is below the repository's."""
        return _request(self._requester, verb, self._root + path, body, query)[1]

    def pages(self, path: str, **query: object) -> Iterator[Json]:
        page, more = 1, True
        while more:
            paging = {**query, "per_page": 100, "page": page}
            headers, items = _request(self._requester, "GET", self._root + path, None, paging)
            yield from items
            page, more = page + 1, 'rel="next"' in headers.get("link", "")

    def graphql(self, query: str, **variables: object) -> Any:
        with _translated("POST /graphql"):
            return self._requester.graphql_query(query, variables)[1]["data"]

    @cached_property
    def token(self) -> str:
        if not self._settings.app_id:
            return self._settings.token.get_secret_value()
        only_this = {"repositories": [self._root.rpartition("/")[2]]}
        path = f"/app/installations/{self.installation['id']}/access_tokens"
        return str(self.as_app("POST", path, only_this)["token"])

    @cached_property
    def installation(self) -> Json:
        return dict(self.as_app("GET", f"{self._root}/installation"))

    @cached_property
    def login(self) -> str:
        if self._settings.app_id:
            return f"{self.as_app('GET', '/app')['slug']}[bot]"
        # A workflow's GITHUB_TOKEN may not ask who it is.
        with tolerating(403):
            return str(_request(self._requester, "GET", "/user")[1]["login"])
        return _WORKFLOW_LOGIN

    @cached_property
    def _requester(self) -> Requester:
        return self._connect(Auth.Token(self.token))

    def as_app(self, verb: str, path: str, body: Json | None = None) -> Any:
        key = self._settings.private_key.get_secret_value()
        app = self._connect(Auth.AppAuth(str(self._settings.app_id), key))
        try:
            return _request(app, verb, path, body)[1]
        except PyJWTError:
            raise ForgeError("github.private_key is not an RSA private key.") from None

    def _connect(self, auth: Auth.Auth) -> Requester:
        return Github(
            auth=auth,
            base_url=self._settings.api,
            verify=self._settings.verify_tls,
            timeout=TIMEOUT,
            user_agent="ci-bot",
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester


def _request(
    requester: Requester, verb: str, path: str, body: Json | None = None, query: Json | None = None
) -> tuple[Json, Any]:
    def once() -> tuple[Json, Any]:
        with _translated(f"{verb} {path}"):
            return requester.requestJsonAndCheck(verb, path, query, input=body)

    return retrying_reads(verb, once)


@contextmanager
def _translated(call: str) -> Iterator[None]:
    try:
        yield
    except GithubException as error:
        raise from_answer(call, error.status, error.headers or {}, json.dumps(error.data)) from None
    except (requests.RequestException, json.JSONDecodeError) as error:
        raise from_silence(call, error) from None
