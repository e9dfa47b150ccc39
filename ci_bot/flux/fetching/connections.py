"""One HTTP exchange with an address that the policy has passed, over pooled connections."""

import re
import ssl
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit

import certifi
import urllib3
from urllib3 import exceptions

from ci_bot.core.config.sources import Credential, SourceSettings
from ci_bot.core.errors import CiBotError
from ci_bot.core.text import code
from ci_bot.flux.fetching import failures
from ci_bot.flux.fetching.failures import ConnectionRefused, NoAnswer, Unavailable, Unreachable
from ci_bot.flux.fetching.policy import Response, Url


class Connections:
    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._managers: dict[str, urllib3.PoolManager] = {}

    def close(self) -> None:
        for manager in self._managers.values():
            manager.clear()

    def send(
        self, method: str, url: Url, address: str, headers: dict[str, str], proxy: str = ""
    ) -> Response:
        tls: dict[str, Any] = {}
        if url.scheme == "https":
            tls = {"server_hostname": url.host, "ssl_context": self._trust}
        pool = self._manager(proxy).connection_from_host(address, url.port, url.scheme, tls)
        deadline = time.monotonic() + self._settings.download_seconds
        try:
            answer = pool.urlopen(
                method,
                str(url) if proxy and url.scheme == "http" else url.target,
                headers=headers | (_proxy_headers(proxy) if url.scheme == "http" else {}),
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=self._settings.timeout_seconds,
                preload_content=False,
            )
            body = self._read(answer, url, deadline, decode="Accept-Encoding" in headers)
        except exceptions.HTTPError as error:
            raise self._explained(error, url) from None
        received = {name.lower(): value for name, value in answer.headers.items()}
        response = Response(url, answer.status, received, body, "Authorization" in headers)
        self._raise_if_busy(response)
        if proxy and response.status == 407:
            raise self._from_the_proxy(response.status, url)
        return response

    def _raise_if_busy(self, response: Response) -> None:
        host, status = response.url.authority, response.status
        seconds = _retry_after(response.headers)
        if seconds is not None and status in (403, 429, 503):
            raise failures.Throttled(host, status, seconds, self._settings)
        # GitHub says 403 for a rate limit, which must not be read as a refusal.
        is_used_up = status == 403 and response.headers.get("x-ratelimit-remaining") == "0"
        if status in (408, 429) or status >= 500 or is_used_up:
            raise Unreachable(f"{code(host)} answered with HTTP {status}", "Try again later.")

    def _read(
        self, answer: urllib3.BaseHTTPResponse, url: Url, deadline: float, decode: bool
    ) -> bytes:
        body = bytearray()
        while chunk := answer.read1(1 << 16, decode_content=decode):
            body += chunk
            if len(body) > self._settings.max_download_bytes:
                answer.close()
                raise failures.too_large(url.authority, self._settings)
            if time.monotonic() > deadline:
                answer.close()
                raise failures.too_slow(url.authority, self._settings)
        answer.release_conn()
        return bytes(body)

    def _explained(self, error: exceptions.HTTPError, url: Url) -> Unavailable:
        host = code(url.authority)
        if isinstance(error, exceptions.ProxyError):
            refused = re.search(r"Tunnel connection failed: (\d+)", str(error))
            return self._from_the_proxy(int(refused[1]) if refused else 0, url)
        if isinstance(error, exceptions.SSLError):
            return failures.Untrusted(
                f"no trusted TLS connection to {host} could be made",
                f"If it has a private authority, name that in {self._settings.name('ca_file')}.",
            )
        if isinstance(error.__cause__, ConnectionRefusedError):
            return ConnectionRefused(f"{host} refused the connection", "Try again when it is up.")
        if isinstance(error, exceptions.NewConnectionError):
            return NoAnswer(f"there is no route to {host}", "Let ci-bot reach this host.")
        if isinstance(error, exceptions.TimeoutError):
            return failures.timed_out(url.authority, self._settings)
        return Unreachable(f"the connection to {host} broke off", "Try again.")

    def _from_the_proxy(self, status: int, url: Url) -> Unavailable:
        host, name = code(url.authority), self._settings.name
        if status == 403:
            hint = f"Allow it there, or add it to {name('no_proxy')}."
            return failures.NotAllowed(f"the proxy does not let ci-bot reach {host}", hint)
        if status == 407:
            hint = "Put a user name and password that it takes into the proxy's URL."
            return failures.OwnLoginFailed("the proxy asks for a login", hint)
        return NoAnswer(f"the proxy did not connect to {host}", "Check the name, and the proxy.")

    def _manager(self, proxy: str) -> urllib3.PoolManager:
        if proxy not in self._managers:
            self._managers[proxy] = (
                urllib3.ProxyManager(proxy, proxy_headers=_proxy_headers(proxy), maxsize=8)
                if proxy
                else urllib3.PoolManager(num_pools=50, maxsize=8)
            )
        return self._managers[proxy]

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        # From 3.13, Python refuses an authority without `keyUsage`, as `openssl req -x509` makes
        # it. Flux, git and browsers take one.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if sys.platform == "darwin":  # Python does not read the keychain
            context.load_verify_locations(certifi.where())
        for file in self._settings.ca_files:
            try:
                context.load_verify_locations(file)
            except OSError as error:
                raise CiBotError(
                    f"Cannot read certificates from {file}: {error}. "
                    f"Correct {self._settings.name('ca_file')}."
                ) from error
        return context


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds. A date is read by the server's own clock."""
    value = headers.get("retry-after", "").strip()
    if value.isdecimal():
        return float(value)
    with suppress(ValueError, OverflowError):
        now = (
            parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
        )
        return parsedate_to_datetime(value).timestamp() - now
    return None


def _proxy_headers(proxy: str) -> dict[str, str]:
    parts = urlsplit(proxy)
    if not parts.username:
        return {}
    account = Credential("", unquote(parts.username), unquote(parts.password or ""))
    return {"Proxy-Authorization": account.basic}
