"""GitHub's API through PyGithub, with its retries and its sleeping turned off."""

import json
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from http import HTTPStatus
from typing import Any

import requests
from github import Auth, Github, GithubException
from github.Requester import HTTPSRequestsConnectionClass, Requester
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
from ci_bot.forges.memory import FORGETFUL, Memory
from ci_bot.forges.protocol import moment
from ci_bot.forges.tls import LenientAdapter

_PAGE_SIZE = 100
_HOUR, _DAY = 3600, 24 * 3600
# A kept token must outlast the job that takes it, but is kept for at least half of its hour.
_LONGEST_MARGIN = 1800


class GitHubApi:
    def __init__(
        self,
        settings: GitHubSettings,
        repository: str,
        memory: Memory = FORGETFUL,
        job_seconds: int = 0,
    ) -> None:
        self._settings, self._memory = settings, memory
        self._owner, _, self._name = repository.partition("/")
        self._root = f"/repos/{repository}"
        self._scope = repository.lower()
        self._token_key = f"token {self._scope}"
        self._margin = min(job_seconds, _LONGEST_MARGIN)

    def call(self, verb: str, path: str, body: Json | None = None, **query: object) -> Any:
        """`path` is below the repository's."""
        if verb == "GET":
            return self._read(self._root + path, query)[0]
        return self._send(verb, self._root + path, body, query)[1]

    def pages(self, path: str, **query: object) -> Iterator[Json]:
        return _items(lambda paging: self._read(self._root + path, query | paging))

    def graphql(self, query: str, **variables: object) -> Any:
        with _translated("POST /graphql"):
            return self._requester.graphql_query(query, variables)[1]["data"]

    def repositories(self) -> Iterator[Json]:
        """All that the bot has been given."""
        if self._settings.app_id:
            for installation in _items(self._installations):
                if not installation.get("suspended_at"):
                    yield from _Installation(self, installation["id"]).granted()
        elif self.is_an_apps:
            yield from self.granted()
        else:
            yield from _items(lambda paging: self._read("/user/repos", paging))

    def granted(self) -> Iterator[Json]:
        """The repositories of the installation whose token this is."""
        return _items(lambda paging: self._read("/installation/repositories", paging))

    @cached_property
    def token(self) -> str:
        """An App's is kept between jobs: an ETag holds only for the token that it was given to."""
        if not self._settings.app_id:
            return self._settings.token.get_secret_value()
        if kept := self._memory.recall(self._token_key):
            return kept.decode()
        made = self._new_token()
        lasts = min(moment(made["expires_at"]) - time.time(), _HOUR)
        self._memory.remember(self._token_key, made["token"].encode(), lasts - self._margin)
        return str(made["token"])

    def _new_token(self) -> Json:
        key, only_this = f"installation {self._owner.lower()}", {"repositories": [self._name]}
        if known := self._memory.recall(key):
            with tolerating(404, 422):  # installed anew, or not on this repository
                return self._token_of(int(known), only_this)
        self._memory.remember(key, b"%d" % self.installation["id"], _DAY)
        return self._token_of(self.installation["id"], only_this)

    def _token_of(self, installation: int, limits: Json) -> Json:
        return dict(self.as_app("POST", f"/app/installations/{installation}/access_tokens", limits))

    @cached_property
    def installation(self) -> Json:
        return dict(self.as_app("GET", f"{self._root}/installation"))

    @cached_property
    def login(self) -> str:
        if kept := self._memory.recall("login"):
            return kept.decode()
        login = self._ask_for_login()
        self._memory.remember("login", login.encode(), _HOUR)
        return login

    @property
    def is_an_apps(self) -> bool:
        """Also if an installation's token, or a workflow's, was given as `token`."""
        return self.login.endswith("[bot]")

    def _ask_for_login(self) -> str:
        if self._settings.app_id:
            return f"{self.as_app('GET', '/app')['slug']}[bot]"
        with tolerating(403):  # only a user's token may ask here
            return str(self._send("GET", "/user")[1]["login"])
        login = self.graphql("query { viewer { login } }")["viewer"]["login"]
        return f"{login.removesuffix('[bot]')}[bot]"

    def as_app(self, verb: str, path: str, body: Json | None = None) -> Any:
        return self._send_as_app(verb, path, body)[1]

    def _installations(self, paging: Json) -> tuple[Any, bool]:
        headers, listed = self._send_as_app("GET", "/app/installations", None, paging)
        return listed, _has_more(headers)

    def _send_as_app(
        self, verb: str, path: str, body: Json | None, query: Json | None = None
    ) -> tuple[Json, Any]:
        key = self._settings.private_key.get_secret_value()
        app = self._connect(Auth.AppAuth(str(self._settings.app_id), key))
        try:
            return _request(app, verb, path, body, query)
        except PyJWTError:
            raise ForgeError("The App's private_key is not an RSA private key.") from None

    def _read(self, path: str, query: Json) -> tuple[Any, bool]:
        """Also whether a page follows. "Not modified" does not count against the rate limit."""
        key = f"answer {self._scope} {path} {json.dumps(query, sort_keys=True)}"
        stored = self._memory.recall(key)
        kept = json.loads(zlib.decompress(stored)) if stored else None
        condition = {"If-None-Match": kept["etag"]} if kept else None
        headers, data = self._send("GET", path, None, query, condition)
        if kept and data is None:  # 304 has no body
            return kept["data"], kept["more"]
        more = _has_more(headers)
        # A full last page stays the same, ETag and all, when another comes to follow it.
        may_grow = "page" in query and not more and len(_listed(data)) >= _PAGE_SIZE
        if "etag" in headers and data is not None and not may_grow:
            answer = json.dumps({"etag": headers["etag"], "data": data, "more": more})
            self._memory.remember(key, zlib.compress(answer.encode()), self._answer_seconds)
        return data, more

    @property
    def _answer_seconds(self) -> int:
        return _HOUR if self._settings.app_id else _DAY

    def _send(
        self,
        verb: str,
        path: str,
        body: Json | None = None,
        query: Json | None = None,
        condition: dict[str, str] | None = None,
    ) -> tuple[Json, Any]:
        try:
            headers, data = _request(self._requester, verb, path, body, query, condition)
        except ForgeError as error:
            if error.status == HTTPStatus.UNAUTHORIZED:
                self._memory.forget(self._token_key)
            raise
        self._memory.note_answer(verb, headers)
        return headers, data

    @cached_property
    def _requester(self) -> Requester:
        return self._connect(Auth.Token(self.token))

    def _connect(self, auth: Auth.Auth) -> Requester:
        requester = Github(
            auth=auth,
            base_url=self._settings.api,
            verify=self._settings.verify_tls,
            timeout=TIMEOUT,
            user_agent="ci-bot",
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester
        if self._settings.api.startswith("https://"):
            # PyGithub's public way to do this would open a connection for each request.
            vars(requester)["_Requester__connectionClass"] = _Connection
        return requester


class _Connection(HTTPSRequestsConnectionClass):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.session.mount("https://", LenientAdapter())


class _Installation(GitHubApi):
    """With a token for all of an installation's repositories, which can only list them."""

    def __init__(self, app: GitHubApi, number: int) -> None:
        super().__init__(app._settings, f"installation:{number}", app._memory, app._margin)
        self._number = number

    def _new_token(self) -> Json:
        return self._token_of(self._number, {"permissions": {"metadata": "read"}})


def _items(read: Callable[[Json], tuple[Any, bool]]) -> Iterator[Json]:
    page, more = 1, True
    while more:
        data, more = read({"per_page": _PAGE_SIZE, "page": page})
        yield from _listed(data)
        page += 1


def _listed(page: Any) -> Any:
    return page["repositories"] if "total_count" in page else page


def _has_more(headers: Json) -> bool:
    return 'rel="next"' in headers.get("link", "")


def _request(
    requester: Requester,
    verb: str,
    path: str,
    body: Json | None = None,
    query: Json | None = None,
    headers: dict[str, str] | None = None,
) -> tuple[Json, Any]:
    def once() -> tuple[Json, Any]:
        with _translated(f"{verb} {path}"):
            return requester.requestJsonAndCheck(verb, path, query, dict(headers or {}), body)

    return retrying_reads(verb, once)


@contextmanager
def _translated(call: str) -> Iterator[None]:
    try:
        yield
    except GithubException as error:
        raise from_answer(call, error.status, error.headers or {}, json.dumps(error.data)) from None
    except (requests.RequestException, json.JSONDecodeError) as error:
        raise from_silence(call, error) from None
