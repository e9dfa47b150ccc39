"""Requests to one server, over one kept-alive connection that no proxy setting affects."""

import contextlib
import http.client
import json
import re
import select
import socket
import ssl
import time
from typing import NamedTuple

from ci_bot.core.objects import Json
from ci_bot.kube.apiserver.protocol import LEFT_EMPTY, ServerUnavailable

_REQUEST_SECONDS = 70  # the server gives up after 60
_START_SECONDS = 120
_BETWEEN_LOOKS = 0.02
# The server makes its own priority classes a second late, which is half of its start.
_READY = "/readyz?exclude=poststarthook/scheduling/bootstrap-system-priority-classes"


class Answer(NamedTuple):
    status: int
    content: bytes
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.status < 300

    @property
    def body(self) -> Json:
        try:
            body = json.loads(self.content)
        except ValueError:
            return {}
        return body if isinstance(body, dict) else {}


class Client:
    def __init__(self, endpoint: Json) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=endpoint["certificate"])
        self.endpoint = endpoint
        self.bytes_sent = 0
        self._connection = http.client.HTTPSConnection(
            "127.0.0.1", endpoint["port"], timeout=_REQUEST_SECONDS, context=context
        )

    def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        content_type: str = "application/json",
        accept: str = "application/json",
        acting_as: Json | None = None,
    ) -> Answer:
        headers = {
            "Authorization": f"Bearer {self.endpoint['token']}",
            "Content-Type": content_type,
            "Accept": accept,
            **{f"Impersonate-{what}": name for what, name in (acting_as or {}).items()},
        }
        content = None if body is None else encoded(body)
        self.bytes_sent += len(content or b"")
        if self._connection.sock and select.select([self._connection.sock], [], [], 0)[0]:
            self._connection.close()  # the server hung up while it was idle
        try:
            self._connection.request(method, path, content, headers)
            response = self._connection.getresponse()
            warnings = tuple(map(_warning, response.headers.get_all("Warning") or ()))
            return Answer(response.status, response.read(), warnings)
        except (OSError, http.client.HTTPException) as error:
            self._connection.close()
            raise ServerUnavailable(f"kube-apiserver did not answer: {error}") from error

    def is_ready(self) -> bool:
        try:
            return self.request("GET", _READY).ok
        except ServerUnavailable:
            return False

    def close(self) -> None:
        self._connection.close()


def _warning(header: str) -> str:
    quoted = header.encode("latin-1").decode(errors="replace").partition('"')[2].removesuffix('"')
    return re.sub(r"\\(.)", r"\1", quoted)


def encoded(body: Json) -> bytes:
    """JSON that a YAML parser reads too: that takes neither surrogate pairs nor raw controls."""
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
    return text.translate(_YAML_ESCAPES).encode(errors="replace")


_YAML_ESCAPES = {c: f"\\u{c:04x}" for c in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFFFE, 0xFFFF)}


class Lease:
    """The sole use of a server that is ready and empty."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._unread = b""
        try:
            self.client = Client(self._next_message(_START_SECONDS))
            deadline = time.monotonic() + _START_SECONDS
            while not self.client.is_ready():
                if self._unread or select.select([channel], [], [], _BETWEEN_LOOKS)[0]:
                    self._next_message(1)
                if time.monotonic() > deadline:
                    raise ServerUnavailable(f"kube-apiserver was not ready in {_START_SECONDS} s")
        except BaseException:
            channel.close()
            raise

    def release(self, *, left_empty: bool) -> None:
        self.client.close()
        with self._channel, contextlib.suppress(OSError):
            if left_empty:
                self._channel.sendall(LEFT_EMPTY)

    def _next_message(self, seconds: float) -> Json:
        self._channel.settimeout(seconds)
        try:
            while b"\n" not in self._unread:
                if not (received := self._channel.recv(4096)):
                    raise ServerUnavailable("the process that runs kube-apiserver ended")
                self._unread += received
        except OSError as error:
            raise ServerUnavailable(f"kube-apiserver was not started: {error}") from error
        line, _, self._unread = self._unread.partition(b"\n")
        message: Json = json.loads(line)
        if "error" in message:
            raise ServerUnavailable(": ".join(filter(None, [message["error"], message.get("log")])))
        return message
