"""Which addresses may be reached, and which credentials may go there."""

import socket
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import quote, urlsplit

from ci_bot.core.config.sources import Credential, SourceSettings
from ci_bot.core.images import DOCKER_HUB
from ci_bot.core.structs import struct
from ci_bot.core.text import code
from ci_bot.flux.fetching.downloads import AskOnce
from ci_bot.flux.fetching.failures import Broken, NoAnswer, NotAllowed, OutOfSight, UnknownHost
from ci_bot.flux.fetching.logins import Logins
from ci_bot.flux.sources import without_user

# A host's addresses. Raises socket.gaierror.
Resolver = Callable[[str], Sequence[str]]

_PORTS = {"http": 80, "https": 443}
_NAT64 = ip_network("64:ff9b::/96")
_URL_CHARACTERS = "%/:=&?~+!$,;'@()*[]"
_DOCKER_HUB = DOCKER_HUB | {"auth.docker.io"}
# With a meaning only on a node or inside a cluster.
_LOCAL = (".localhost", ".local", ".svc")
# Those, and the names for examples and tests.
_RESERVED = (
    *_LOCAL,
    ".example",
    ".example.com",
    ".example.net",
    ".example.org",
    ".invalid",
    ".test",
)


@struct
class Url:
    """Parsed once, so that what is checked is what is connected to. It keeps no user name."""

    scheme: str
    host: str
    port: int
    target: str  # path and query

    @classmethod
    def parse(cls, text: str) -> "Url":
        try:
            parts = urlsplit(text.strip())
            host = (parts.hostname or "").rstrip(".").encode("idna").decode()
            port = parts.port or _PORTS.get(parts.scheme, 0)
        except ValueError:
            host, port = "", 0
        if not host or host.strip("abcdefghijklmnopqrstuvwxyz0123456789.-_:"):
            raise Broken(f"{code(without_user(text))} is not a valid URL")
        if parts.scheme not in _PORTS:
            raise NotAllowed(f"ci-bot does not fetch over {code(parts.scheme)}")
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        return cls(parts.scheme, host, port, quote(target, _URL_CHARACTERS, errors="replace"))

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def is_loopback(self) -> bool:
        address = _address(self.host)
        return self.host == "localhost" or bool(address and address.is_loopback)

    @property
    def is_reserved(self) -> bool:
        return f".{self.host}".endswith(_RESERVED)

    def __str__(self) -> str:
        return self.origin + self.target


@struct
class Response:
    url: Url  # after redirects
    status: int
    headers: Mapping[str, str]  # names in lower case
    body: bytes
    is_logged_in: bool  # the request carried credentials or a token


def system_resolver(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class Policy:
    def __init__(self, settings: SourceSettings, resolver: Resolver = system_resolver) -> None:
        self._settings = settings
        self._resolver = resolver
        self._logins = Logins(settings)
        self._checked = AskOnce()  # a look-up that nobody answers takes long

    def check_name(self, url: Url) -> None:
        """Raises what the name alone decides, so that neither network nor cache has a say."""
        if _is_listed(url, self._settings.out_of_sight):
            raise OutOfSight(
                f"the settings put {code(url.authority)} out of sight",
                f"To have it checked, take it out of {self._settings.name('out_of_sight')}.",
            )
        if f".{url.host}".endswith(".invalid"):
            raise UnknownHost(f"the host {code(url.host)} does not resolve")

    def addresses(self, url: Url) -> list[str]:
        """The addresses that a connection for this URL may use."""
        self.check_name(url)
        if self._settings.own_machine or self.names(url):
            return self._resolve(url.host)
        networks = [entry for entry in self._entries(url.scheme) if "/" in entry]
        if url.scheme == "http" and not networks:
            raise _not_allowed(url, "uses plain HTTP")
        allowed = [
            address
            for address in self._resolve(url.host)
            if (url.scheme == "https" and _is_public(ip_address(address)))
            or any(ip_address(address) in ip_network(network, False) for network in networks)
        ]
        if not allowed:
            reason = "uses plain HTTP" if url.scheme == "http" else "is not a public address"
            raise _not_allowed(url, reason)
        return allowed

    def check_for_a_proxy(self, url: Url) -> None:
        """In a closed network only the proxy can look names up, and so it has the last word."""
        if self._settings.own_machine or self.names(url):
            return
        try:
            self._checked(url.origin, lambda: self.addresses(url))
        except NoAnswer:
            if url.scheme == "http":
                raise _not_allowed(url, "uses plain HTTP") from None
            if "." not in url.host or url.host.endswith((*_LOCAL, ".internal")):
                raise _not_allowed(url, "is not a public address") from None

    def skips_the_proxy(self, url: Url) -> bool:
        return _is_listed(url, self._settings.no_proxy)

    def names(self, url: Url) -> bool:
        """Whether the allow-list has this host by name."""
        return any(
            fnmatchcase(url.authority, entry.replace("[", "[[]"))
            or entry == f"{url.host}:{url.port}"
            for entry in self._entries(url.scheme)
        )

    def credential(self, url: Url) -> Credential | None:
        """A password never crosses a network in clear, unless the allow-list says so."""
        if url.scheme == "http" and not (url.is_loopback or self.names(url)):
            return None
        return self._logins.find(_spellings(url))

    def helper_failure(self, url: Url) -> str:
        """Why a credential helper gave nothing for this host, if one was to."""
        return next(filter(None, map(self._logins.failures.get, _spellings(url))), "")

    def _entries(self, scheme: str) -> list[str]:
        return [
            entry.lower().rpartition("://")[2].rstrip("/")
            for entry in self._settings.allow
            if scheme == "https" or entry.lower().startswith("http://")
        ]

    def _resolve(self, host: str) -> list[str]:
        if _address(host):
            return [host]
        try:
            return list(self._resolver(host))
        except socket.gaierror as error:
            if error.errno == socket.EAI_AGAIN:
                raise NoAnswer(f"the look-up of {code(host)} got no answer") from None
            raise UnknownHost(f"the host {code(host)} does not resolve") from None


def _spellings(url: Url) -> set[str]:
    hosts = {url.authority, f"{url.host}:{url.port}"}
    return hosts | _DOCKER_HUB if url.authority in _DOCKER_HUB else hosts


def _is_listed(url: Url, patterns: Sequence[str]) -> bool:
    """A pattern without a port stands for every port."""
    names = {url.host, *_spellings(url)}
    return any(fnmatchcase(name, each.lower()) for name in names for each in patterns)


def _not_allowed(url: Url, reason: str) -> NotAllowed:
    entry = url.origin if url.scheme == "http" else url.authority
    return NotAllowed(
        f"{code(url.origin)} {reason}",
        f"Add {code(entry)} to `sources.allow` in the bot's `app.yaml`, and restart it.",
    )


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return _is_public(IPv4Address(int(address) & 0xFFFFFFFF))
        if inner := address.ipv4_mapped or address.sixtofour:
            return _is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)
