"""Servers on loopback. konflate reaches forges and registries only over TLS, so both tools do."""

import datetime
import http.client
import ipaddress
import json
import queue
import ssl
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ci_bot.cli.demo import gitea
from tests.support.bot import eventually
from tests.support.repos import Repo

Headers = dict[str, str]
Answer = tuple[int, Headers, bytes]

REPOSITORY, SECRET = "shop/fleet", "hook-secret"


def write_certificate(folder: Path) -> Path:
    """For 127.0.0.1, signed by itself. Its key is beside it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=loopback"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, folder / "loopback.crt"
    path.with_suffix(".key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    path.write_bytes(certificate.public_bytes(pem))
    return path


def serve(
    answer: Callable[[str, str, Headers, bytes], Answer], certificate: Path | None = None
) -> int:
    """Returns the port."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *_: Any) -> None:
            pass

        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, data = answer(self.command, self.path, dict(self.headers), body)
            self.send_response(status)
            for header in (headers | {"Content-Length": str(len(data))}).items():
                self.send_header(*header)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)

        do_HEAD = do_POST = do_PATCH = do_PUT = do_DELETE = do_GET  # noqa: N815

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *details: Any) -> None:
            if not isinstance(sys.exception(), OSError):  # clients may hang up
                super().handle_error(*details)

    server = Server(("127.0.0.1", 0), Handler)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        server.socket = context.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


@dataclass(frozen=True)
class PullRequest:
    number: int
    # Gitea's webhook, signed.
    headers: Headers
    body: bytes


class Forge:
    """Stands in front of Gitea: holds its webhooks, and sees what the services write."""

    def __init__(self, server: gitea.Server, certificate: Path) -> None:
        self.server = server
        self.opened: queue.Queue[PullRequest] = queue.Queue()
        self.final_status: dict[str, str] = {}
        self.last_write = 0.0
        # When each request came, how long it took, and what it was.
        self.calls: list[tuple[float, float, str]] = []
        self.host = f"127.0.0.1:{serve(self.forward, certificate)}"
        self.webhook_port = serve(self.hold)

    def forward(self, method: str, path: str, headers: Headers, body: bytes) -> Answer:
        started = time.perf_counter()
        connection = http.client.HTTPConnection(self.server.url.removeprefix("http://"), timeout=60)
        connection.request(method, path, body, headers)
        answer = connection.getresponse()
        data = answer.read()
        connection.close()
        self.calls.append((started, time.perf_counter() - started, f"{method} {path}"))
        if method != "GET" and path.startswith("/api/"):
            self.last_write = time.perf_counter()
            if "/statuses/" in path and (status := json.loads(body))["state"] != "pending":
                self.final_status = status
        framing = ("content-length", "transfer-encoding", "connection")
        return (
            answer.status,
            {name: value for name, value in answer.getheaders() if name.lower() not in framing},
            data,
        )

    def hold(self, method: str, path: str, headers: Headers, body: bytes) -> Answer:
        if (
            headers["X-Gitea-Event"] == "pull_request"
            and (event := json.loads(body))["action"] == "opened"
        ):
            self.opened.put(PullRequest(event["number"], headers, body))
        return 200, {}, b""

    def host_repository(self, repo: Repo) -> None:
        rights = {"ci-bot": "admin", "author": "write"}
        for user in rights:
            self.server.add_user(user)
        self.server.host(REPOSITORY, rights, f"http://127.0.0.1:{self.webhook_port}/", SECRET)
        self.push(repo, "main")
        self.server.protect(REPOSITORY, "ci-bot")

    def push(self, repo: Repo, branch: str) -> None:
        login = f"//{gitea.ADMIN}:{self.server.token(gitea.ADMIN)}@"
        repo.git("push", f"{self.server.url.replace('//', login)}/{REPOSITORY}.git", branch)

    def open(self, repo: Repo, branch: str) -> PullRequest:
        self.push(repo, branch)
        wanted = {"base": "main", "head": branch, "title": branch}
        eventually(lambda: self.call("POST", "/pulls", wanted).ok)  # once Gitea knows the branch
        request = self.opened.get(timeout=60)
        time.sleep(0.5)  # Gitea tries the merge
        return request

    def close_all(self) -> None:
        for request in self.call("GET", "/pulls?state=open").json():
            self.call("PATCH", f"/pulls/{request['number']}", {"state": "closed"})

    def call(self, method: str, path: str, body: Any = None) -> requests.Response:
        url = f"{self.server.url}/api/v1/repos/{REPOSITORY}{path}"
        headers = {"Authorization": f"token {self.server.token(gitea.ADMIN)}"}
        return requests.request(method, url, json=body, headers=headers, timeout=60)
