"""HTTP within the policy: pinned addresses, checked redirects, limits and retries."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urljoin

from ci_bot.core.config.sources import SourceSettings
from ci_bot.core.text import code
from ci_bot.flux.fetching import failures
from ci_bot.flux.fetching.failures import Denied, NoAnswer, Unavailable, Unreachable
from ci_bot.flux.fetching.policy import Policy, Response, Url

if TYPE_CHECKING:
    from ci_bot.flux.fetching.connections import Connections

T = TypeVar("T")

_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 10
_MOST_ADDRESSES = 4  # each silent one costs a whole timeout
_FIRST_PAUSE = 0.2


class Http:
    def __init__(self, settings: SourceSettings, policy: Policy) -> None:
        self.settings = settings
        self.policy = policy
        self._given_up: dict[str, NoAnswer] = {}
        self._patience_ends: dict[str, float] = {}
        # The hosts that have asked for credentials, or for others.
        self.denied: set[str] = set()

    def request(
        self,
        url: Url,
        headers: Mapping[str, str] | None = None,
        *,
        method: str = "GET",
        authorization: str | None = None,
    ) -> Response:
        """`authorization` replaces the credentials of the URL's own host; "" sends none."""
        start = url.origin
        for _ in range(_MOST_REDIRECTS):
            self.policy.check_name(url)
            send = partial(self._send, method, url, headers or {})
            if authorization is None:
                response = self._with_own_login(url, send)
            else:
                response = send(authorization if url.origin == start else "")
            if response.status not in _REDIRECTS or "location" not in response.headers:
                return response
            url = _redirected(url, response.headers["location"])
        raise Unavailable(f"{code(start)} redirects in a circle")

    def _with_own_login(self, url: Url, send: Callable[[str], Response]) -> Response:
        """An expired login must not hide what is public."""
        credential = self.policy.credential(url)
        response = send(credential.basic if credential else "")
        if credential and response.status in (401, 403):
            anonymous = send("")
            return anonymous if anonymous.status in (200, 304) else response
        return response

    def _send(
        self, method: str, url: Url, headers: Mapping[str, str], authorization: str
    ) -> Response:
        sent = {"Host": url.authority, "User-Agent": "ci-bot", **headers}
        if authorization:
            sent["Authorization"] = authorization
        return self.retried(url.origin, partial(self._attempt, method, url, sent))

    def retried(self, origin: str, attempt: Callable[[], T]) -> T:
        """A host that stayed silent is not waited for again in this review."""
        if self.settings.offline:
            raise failures.Offline
        pause, left = _FIRST_PAUSE, self.settings.attempts
        while origin not in self._given_up:
            try:
                return attempt()
            except failures.Throttled as failure:
                self._wait(origin, max(failure.seconds, pause), failure)
            except Unreachable as failure:
                if left := left - 1:
                    time.sleep(pause)
                elif isinstance(failure, NoAnswer):
                    self._given_up.setdefault(origin, failure)
                else:
                    raise
            pause *= 2
        raise self._given_up[origin]

    def _wait(self, origin: str, seconds: float, failure: failures.Throttled) -> None:
        """All requests to one host share the limit, from the first time that it asks."""
        now = time.monotonic()
        if now + seconds > self._patience_ends.setdefault(origin, now + self.settings.wait_seconds):
            raise failure
        time.sleep(seconds)

    def refusal(self, response: Response) -> Unavailable:
        """The failure for an answer that is neither the content nor "not found"."""
        if response.status == 403 and response.url.scheme == "http" and self.proxy(response.url):
            return failures.says_nothing_of_flux(self.denial(response.url))  # it may be the proxy
        if response.status in (401, 403):
            return self.denial(response.url)
        return Unavailable(f"{code(response.url.authority)} answered with HTTP {response.status}")

    def denial(self, url: Url) -> Denied:
        host = code(url.authority)
        setting = self.settings.name("credentials")
        self.denied.add(url.authority)
        if credential := self.policy.credential(url):
            message = f"{host} did not accept the credentials"
            is_listed = any(each.host == credential.host for each in self.settings.credentials)
            place = setting if is_listed else "Docker's or Helm's configuration"
            return failures.CredentialsRefused(message, f"Correct them in {place}.")
        if failure := self.policy.helper_failure(url):
            message = f"{host} asks for credentials, and {failure}"
            return failures.CredentialsRefused(message, "Make that helper work for ci-bot's user.")
        hint = f"Add credentials for {host} to {setting}."
        if not self.settings.own_machine:
            hint = f"{hint[:-1]}, with this repository under their `repositories`."
        if self.settings.fork:
            hint = "A fork gets none. To check this, push the change to a branch of the repository."
        return Denied(f"{host} asks for credentials", hint)

    def proxy(self, url: Url) -> str:
        if self.policy.skips_the_proxy(url):
            return ""
        if self.settings.proxy or not self.settings.own_machine:
            return self.settings.proxy
        import urllib.request  # slow to import

        if url.is_loopback or urllib.request.proxy_bypass(url.authority):
            return ""
        proxy = urllib.request.getproxies().get(url.scheme, "")
        return proxy if not proxy or "://" in proxy else f"http://{proxy}"

    def close(self) -> None:
        if "_connections" in vars(self):
            self._connections.close()

    @cached_property
    def _connections(self) -> "Connections":
        from ci_bot.flux.fetching.connections import Connections  # slow to import

        return Connections(self.settings)

    def _attempt(self, method: str, url: Url, headers: dict[str, str]) -> Response:
        if proxy := self.proxy(url):
            self.policy.check_for_a_proxy(url)
            return self._connections.send(method, url, url.host, headers, proxy)
        *others, last = self.policy.addresses(url)[:_MOST_ADDRESSES]
        for address in others:
            with suppress(NoAnswer):
                return self._connections.send(method, url, address, headers)
        return self._connections.send(method, url, last, headers)


def _redirected(url: Url, location: str) -> Url:
    try:
        return Url.parse(urljoin(str(url), location))
    except (ValueError, failures.Broken):
        raise Unavailable(f"{code(url.authority)} redirects to an invalid URL") from None
