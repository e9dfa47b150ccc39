"""Servers on loopback that hold sources: files, a Helm repository, git, and an OCI registry."""

import base64
import datetime
import gzip
import hashlib
import http.client
import io
import json
import os
import select
import socket
import ssl
import subprocess
import tarfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import yaml

from ci_bot.core.tools.programs import CRANE, HELM
from tests.support.repos import Repo

NAMES = ("sources.test", "other.test", "registry.sources.test")
USER, PASSWORD = "reader", "correct-horse-battery"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
TOKEN, EMPTY_TOKEN = "Bearer registry-token", "Bearer token-without-rights"


class Request(NamedTuple):
    method: str
    path: str
    authorization: str | None
    host: str


class Resolver:
    """Knows only the names above, which are all loopback. No real look-up ever happens."""

    def __init__(self):
        self.asked = []

    def __call__(self, host):
        self.asked.append(host)
        if host not in NAMES:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return ["127.0.0.1"]


def archive(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, text in files.items():
            data = text.encode() if isinstance(text, str) else text
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return gzip.compress(content.getvalue(), mtime=0)


def chart_files(name="web", version="1.0.0", templates=None, values="", **metadata):
    about = {"apiVersion": "v2", "name": name, "version": version} | metadata
    files = {"Chart.yaml": yaml.safe_dump(about), "values.yaml": values}
    return files | {f"templates/{file}": text for file, text in (templates or {}).items()}


def package(files):
    name = yaml.safe_load(files["Chart.yaml"])["name"]
    return archive({f"{name}/{path}": text for path, text in files.items()})


@contextmanager
def closed_port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@contextmanager
def crane_registry():
    with closed_port() as port:
        command = [CRANE.path(), "registry", "serve", "--address", f"127.0.0.1:{port}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 60
            while not _listens(port):
                assert time.monotonic() < deadline
                time.sleep(0.02)
            yield port
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def certificate(folder):
    """One file with a key and a self-signed certificate for the names above."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(map(x509.DNSName, NAMES)), False)
        .add_extension(x509.BasicConstraints(True, None), True)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    file = folder / "certificate.pem"
    file.write_bytes(made.public_bytes(pem.Encoding.PEM) + secret)
    return str(file)


def from_plain_openssl(folder):
    """The files of an authority without `keyUsage`, and of a host that it has signed."""
    new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for rest in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=host -keyout host.pem -out host.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=DNS:sources.test,IP:127.0.0.1",
    ):
        subprocess.run(f"{new} {rest}".split(), cwd=folder, check=True, capture_output=True)
    return str(folder / "ca.pem"), str(folder / "host.pem")


class Host(ThreadingHTTPServer):
    """Serves `files`, the repositories under /git/ through git itself, and /v2/ through crane."""

    daemon_threads = True

    def __init__(self, folder, registry_port=None, certificate_file=None, name="127.0.0.1"):
        super().__init__(("127.0.0.1", 0), _Handler)
        if certificate_file:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate_file)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.folder = folder
        self.registry_port = registry_port
        self.authority = f"{name}:{self.server_port}"
        self.url = f"{'https' if certificate_file else 'http'}://{self.authority}"
        # Each test has its own part of the shared registry.
        self.prefix = hashlib.sha256(str(folder).encode()).hexdigest()[:8]
        self.oci = f"oci://{self.authority}/{self.prefix}"
        self.files, self.redirects, self.requests = {}, {}, []
        self.private = False
        self.realm = f"{self.url}/token"
        # "ghcr", "docker hub" or "github": that service's way with what is private or absent.
        self.like = ""
        # So many requests get `failure`: a status and headers.
        self.failures_left, self.failure = 0, (503, {})
        self.awake = threading.Event()
        self.awake.set()
        self._index = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def repository(self, name):
        repo = Repo(self.folder / "git" / name)
        repo.url = f"{self.url}/git/{name}"
        return repo

    def publish(self, files):
        """Add a chart to the Helm repository at /charts."""
        about, content = yaml.safe_load(files["Chart.yaml"]), package(files)
        name = f"{about['name']}-{about['version']}.tgz"
        entry = about | {"urls": [name], "digest": hashlib.sha256(content).hexdigest()}
        self._index.setdefault(about["name"], []).append(entry)
        self.files[f"/charts/{name}"] = content
        index = {"apiVersion": "v1", "entries": self._index}
        self.files["/charts/index.yaml"] = yaml.safe_dump(index).encode()

    def push_chart(self, files):
        """With the real helm."""
        self.folder.mkdir(exist_ok=True)
        (self.folder / "chart.tgz").write_bytes(package(files))
        target = f"oci://127.0.0.1:{self.registry_port}/{self.prefix}"
        command = [HELM.path(), "push", "chart.tgz", target, "--plain-http"]
        home = {"HOME": str(self.folder)}
        subprocess.run(command, cwd=self.folder, env=home, check=True, capture_output=True)

    def push(self, name, tag, layers):
        """An artifact with these layers, by media type. Gives its digest."""
        path = f"/v2/{self.prefix}/{name}"
        described = []
        for kind, content in {"application/vnd.cncf.flux.config.v1+json": b"{}", **layers}.items():
            digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
            self.to_registry("POST", f"{path}/blobs/uploads/?digest={digest}", content)
            described.append({"mediaType": kind, "digest": digest, "size": len(content)})
        kind = "application/vnd.oci.image.manifest.v1+json"
        manifest = {"schemaVersion": 2, "config": described[0], "layers": described[1:]}
        body = json.dumps(manifest | {"mediaType": kind})
        answer = self.to_registry("PUT", f"{path}/manifests/{tag}", body, {"Content-Type": kind})
        assert answer[0] == 201
        return answer[2]["Docker-Content-Digest"]

    def push_files(self, name, tag, files):
        return self.push(
            name, tag, {"application/vnd.cncf.flux.content.v1.tar+gzip": archive(files)}
        )

    def to_registry(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.registry_port, timeout=60)
        connection.request(method, path, body, headers or {})
        answer = connection.getresponse()
        result = answer.status, answer.read(), dict(answer.getheaders())
        connection.close()
        return result

    def downloads(self):
        """The requests that were answered with content, rather than with a name's meaning."""
        marks = (".tgz", "/blobs/", "/manifests/sha256", "fetch")
        return [r.path for r in self.requests if any(mark in r.path for mark in marks)]


def _granted(token):
    return 200, json.dumps({"token": token.split()[1]}).encode(), {}


class Proxy(ThreadingHTTPServer):
    """Tunnels to the names above, on loopback. It refuses others, or everything with `status`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.url, self.asked, self.status = f"http://127.0.0.1:{self.server_port}", [], None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Tunnel(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.asked.append(self.path)
        name, _, port = self.path.partition(":")
        if self.server.status or name not in NAMES:
            self.send_error(self.server.status or 503)
            return
        with socket.create_connection(("127.0.0.1", int(port))) as far, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {self.connection: far, far: self.connection}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        host = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path + (" fetch" if b"command=fetch" in body else "")
        given = self.headers.get("Authorization")
        host.requests.append(Request(self.command, path, given, self.headers["Host"]))
        host.awake.wait(60)
        status, content, headers = self._answer(host, given, body)
        with suppress(OSError):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_POST = do_HEAD = do_GET  # noqa: N815

    def _answer(self, host, given, body):
        if host.failures_left:
            host.failures_left -= 1
            return host.failure[0], b"", host.failure[1]
        for start, target in host.redirects.items():
            if self.path.startswith(start):
                return 302, b"", {"Location": target + self.path.removeprefix(start)}
        if self.path.startswith("/v2/"):
            if (host.private or host.like) and given != TOKEN:
                return 401, b"", {"WWW-Authenticate": f'Bearer realm="{host.realm}",service="x"'}
            return host.to_registry(self.command, self.path)
        if self.path.startswith("/token") and host.like:
            return self._token(host, given)
        if (host.private and given != BASIC) or self._is_refused_by_github(host, given):
            return 401, b"", {"WWW-Authenticate": 'Basic realm="x"'}
        if self.path.startswith("/token"):
            return _granted(TOKEN)
        if self.path.startswith("/git/") and self.path not in host.files:
            return self._git(host, body)
        if (content := host.files.get(self.path)) is None:
            return 404, b"", {}
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        if self.headers.get("If-None-Match") == tag:
            return 304, b"", {}
        return 200, content, {"ETag": tag}

    def _token(self, host, given):
        """Neither tells an absent repository from a private one. GitLab answers as Docker Hub."""
        name = parse_qs(urlsplit(self.path).query)["scope"][0].split(":")[1]
        exists = host.to_registry("GET", f"/v2/{name}/tags/list")[0] == 200
        is_wrong = given not in (None, BASIC)
        if exists and not is_wrong and (given or not host.private):
            return _granted(TOKEN)
        if host.like == "ghcr":
            return 403, b'{"errors":[{"code":"DENIED"}]}', {}
        return (401, b"", {}) if is_wrong else _granted(EMPTY_TOKEN)

    def _is_refused_by_github(self, host, given):
        """A wrong login is, even for what is public; and no login, for what does not exist."""
        exists = (host.folder / self.path[1:].partition("/info/refs")[0]).exists()
        is_discovery = "/info/refs" in self.path
        return host.like == "github" and (given != BASIC if given else is_discovery and not exists)

    def _git(self, host, body):
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(host.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": path.replace(".git/", "/"),
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), content, headers
