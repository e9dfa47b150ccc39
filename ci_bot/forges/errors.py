"""A forge's refusals, in one shape for all client libraries."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests

from ci_bot.core.errors import CiBotError
from ci_bot.core.text import code
from ci_bot.forges.memory import FORGETFUL, Memory
from ci_bot.forges.tls import LenientAdapter

TIMEOUT = 30
# How a server, or a proxy before it, turns down a read that the bot can do without.
NOT_OFFERED = (403, 404, 405)
_SHORTEST_WAIT, _USUAL_WAIT, _LONGEST_WAIT = 1, 60, 3600
_PAUSES_BETWEEN_READS = (0.05, 0.25)
_LONGEST_QUOTE = 300
# GitHub says so with a 403, with a 422 as for bad input, and in GraphQL's errors, which are a 400.
_THROTTLED = re.compile("rate limit|was submitted too quickly|abuse detection", re.IGNORECASE)
_Answer = TypeVar("_Answer")


class ForgeError(CiBotError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Refused(ForgeError):
    """The forge understood, and said no."""


class RateLimited(ForgeError):
    def __init__(self, message: str, status: int, seconds: float) -> None:
        super().__init__(message, status)
        self.seconds = seconds


def from_answer(call: str, status: int, headers: Mapping[str, str], text: str) -> ForgeError:
    headers = {name.lower(): value for name, value in headers.items()}
    message = f"The forge answered {status} to {code(call)}: {code(text[:_LONGEST_QUOTE])}"
    exhausted = headers.get("x-ratelimit-remaining") == "0"
    limited = status == HTTPStatus.FORBIDDEN and (exhausted or "retry-after" in headers)
    throttled = status in (400, 403, 422) and _THROTTLED.search(text)
    if status == HTTPStatus.TOO_MANY_REQUESTS or limited or throttled:
        return RateLimited(message, status, _wait(headers, exhausted))
    if status == HTTPStatus.UNAUTHORIZED:
        return ForgeError(f"{message}. The bot's token is wrong or has expired.", status)
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.CONFLICT:
        return ForgeError(message, status)
    return Refused(message, status)


def from_silence(call: str, error: Exception) -> ForgeError:
    return ForgeError(f"The forge gave no usable answer to {code(call)}: {code(error)}")


def retrying_reads(verb: str, call: Callable[[], _Answer]) -> _Answer:
    """Repeats a read that met a 5xx, which costs far less than doing the whole job again."""
    if verb.upper() != "GET":
        return call()
    for pause in _PAUSES_BETWEEN_READS:
        try:
            return call()
        except ForgeError as error:
            if (error.status or 0) < HTTPStatus.INTERNAL_SERVER_ERROR:
                raise
        time.sleep(pause)
    return call()


@contextmanager
def tolerating(*statuses: int) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.status not in statuses:
            raise


def _wait(headers: Mapping[str, str], exhausted: bool) -> float:
    reset = headers.get("x-ratelimit-reset" if exhausted else "ratelimit-reset", "")
    seconds: float = _USUAL_WAIT
    if (after := headers.get("retry-after", "")).isdecimal():
        seconds = int(after)
    elif reset.isdecimal():
        seconds = int(reset) - time.time()
    return min(max(seconds, _SHORTEST_WAIT), _LONGEST_WAIT)


class ForgeSession(requests.Session):
    """For GitLab and Gitea. Raises before a client library can sleep, or repeat a write."""

    def __init__(self, verify: str | bool, memory: Memory = FORGETFUL) -> None:
        super().__init__()
        self._verify, self._memory = verify, memory
        self.auth = lambda request: request  # or ~/.netrc would replace the token
        self.mount("https://", LenientAdapter())
        self._from_environment: dict[str, Any] = {}

    def merge_environment_settings(self, url: Any, *given: Any) -> Any:
        """Looking for a proxy reads every variable twice, which takes longer than a call."""
        key = repr((urlsplit(url).netloc, given))
        if key not in self._from_environment:
            self._from_environment[key] = super().merge_environment_settings(url, *given)
        return self._from_environment[key]

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        return retrying_reads(method, lambda: self._once(method, url, *args, **options))

    def _once(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        call = f"{method.upper()} {urlsplit(url).path}"
        # A redirect could carry the token to another host, or turn a write into a read.
        options |= {"timeout": TIMEOUT, "verify": self._verify, "allow_redirects": False}
        try:
            answer = super().request(method, url, *args, **options)
        except requests.RequestException as error:
            raise from_silence(call, error) from None
        self._memory.note_answer(method.upper(), answer.headers)
        if answer.status_code >= 300:
            text = answer.headers.get("Location") or answer.text
            raise from_answer(call, answer.status_code, answer.headers, text)
        if answer.content and "json" not in answer.headers.get("Content-Type", ""):
            raise from_silence(call, ValueError("it is not JSON; check the forge's url setting"))
        return answer
