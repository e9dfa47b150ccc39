"""Git, a Helm repository and an OCI registry on loopback, under the names that cases use."""

import gzip
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import urllib3

from ci_bot.core.tools.programs import CRANE, HELM

NAMES = ("git.example.com", "charts.example.com", "registry.example.com")
_REGISTRY = "127.0.0.1:5000"


class Hosts:
    """Needs a network and an /etc/hosts of its own. Leaves tls.crt and tls.key in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # By the path of their URL, such as /team/fleet.
        self.repositories: dict[str, Path] = {}
        self._registry: subprocess.Popen[bytes] | None = None
        names = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in NAMES)])
        self._run(
            *"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split(),
            *f"-subj /CN=rig -addext subjectAltName={names} -keyout tls.key -out tls.crt".split(),
        )
        (folder / "hosts").write_text(f"127.0.0.1 localhost {' '.join(NAMES)}\n")
        self._run("mount", "--bind", "hosts", "/etc/hosts")
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        self._run("mount", "--bind", "resolv.conf", "/etc/resolv.conf")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        secure, plain = _Server(self, 443), _Server(self, 8080)
        secure.socket = context.wrap_socket(
            secure.socket, server_side=True, do_handshake_on_connect=False
        )
        for server in (secure, plain):
            threading.Thread(target=server.serve_forever, daemon=True).start()

    def publish(self, charts: list[Path]) -> None:
        """Serve these charts, which are folders or archives, and no others."""
        served = self.folder / "charts"
        shutil.rmtree(served, ignore_errors=True)
        served.mkdir()
        if self._registry:
            self._registry.kill()
            self._registry.wait()
            self._registry = None
        if not charts:
            (served / "index.yaml").write_text("apiVersion: v1\nentries: {}\n")
            return
        command = [str(CRANE.path()), "registry", "serve", "--address", _REGISTRY]
        self._registry = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        for chart in charts:
            if chart.is_dir():
                self._run(HELM.path(), "package", chart, "--destination", served)
            else:
                shutil.copy(chart, served)
        self._run(HELM.path(), "repo", "index", served)
        urllib3.request(
            "GET", f"http://{_REGISTRY}/v2/", retries=urllib3.Retry(9, backoff_factor=0.1)
        )
        for archive in served.glob("*.tgz"):
            self._run(HELM.path(), "push", archive, f"oci://{_REGISTRY}/charts", "--plain-http")

    def _run(self, *command: str | Path) -> None:
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, hosts: Hosts, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.hosts = hosts

    def handle_error(self, *_: object) -> None:
        """A controller that is stopped hangs up."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        path, hosts = self.path.partition("?")[0], self.server.hosts
        # Every Helm repository on the host has all the charts.
        file = hosts.folder / "charts" / path.rpartition("/")[2]
        if path.startswith("/v2/"):
            self._ask_the_registry()
        elif path.endswith("/info/refs"):
            preamble = b"001e# service=git-upload-pack\n0000"
            self._git(path.removesuffix("/info/refs"), "advertisement", preamble, b"")
        elif file.is_file():
            self._answer(200, file.read_bytes(), {})
        else:
            self._answer(404, b"", {})

    do_HEAD = do_GET  # noqa: N815

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] else body
        self._git(self.path.removesuffix("/git-upload-pack"), "result", b"", body)

    def _ask_the_registry(self) -> None:
        try:
            got = urllib3.request("GET", f"http://{_REGISTRY}{self.path}", retries=False)
        except urllib3.exceptions.HTTPError:
            self._answer(404, b"", {})
        else:
            kept = ("Content-Type", "Docker-Content-Digest")
            self._answer(
                got.status, got.data, {k: got.headers[k] for k in kept if k in got.headers}
            )

    def _git(self, name: str, kind: str, preamble: bytes, body: bytes) -> None:
        repository = self.server.hosts.repositories.get(name.removesuffix(".git"))
        if not repository:
            self._answer(404, b"", {})
            return
        flags = ["--stateless-rpc", *([] if body else ["--advertise-refs"])]
        command = ["git", "upload-pack", *flags, str(repository)]
        packed = subprocess.run(command, input=body, capture_output=True).stdout
        self._answer(
            200, preamble + packed, {"Content-Type": f"application/x-git-upload-pack-{kind}"}
        )

    def _answer(self, status: int, content: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)
