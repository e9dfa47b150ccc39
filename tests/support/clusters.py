"""Clusters as users have them, on loopback: with RBAC, every admission plugin and an audit log."""

import base64
import json
import secrets
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests
import yaml

from ci_bot.cli.demo.gitea import free_port
from ci_bot.core.tools.programs import ETCD, KUBE_APISERVER
from ci_bot.kube.apiserver.instance import _self_signed
from tests.support.bot import eventually
from workers.supervisor import end_with_parent

SHIPPED = Path(__file__).parents[2] / "deploy/clusters"
_AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
}


@contextmanager
def running(folder, *names):
    """By name. They share one etcd, each under a prefix of its own."""
    key, certificate = _self_signed()
    (folder / "tls.key").write_text(key)
    (folder / "tls.crt").write_text(certificate)
    (folder / "audit.json").write_text(json.dumps(_AUDIT))
    with ExitStack() as stack:

        def start(name, command):
            log = stack.enter_context((folder / f"{name}.log").open("wb"))
            options = {"cwd": folder, "env": {"GOGC": "300"}, "preexec_fn": end_with_parent}
            process = subprocess.Popen(command, stdout=log, stderr=log, **options)
            stack.callback(process.wait)
            stack.callback(process.kill)

        client, peer = "unix://client.sock:1", "unix://peer.sock:2"
        etcd = [ETCD.path(), "--data-dir=etcd", "--unsafe-no-fsync"]
        etcd += [f"--listen-client-urls={client}", f"--advertise-client-urls={client}"]
        etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
        start("etcd", [*etcd, f"--initial-cluster=default={peer}"])
        clusters = {name: Cluster(folder, name) for name in names}
        for each in clusters.values():
            start(each.name, each.command(client))
        for each in clusters.values():
            eventually(each.is_ready)
            each.apply(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "flux-system"}}
            )
        yield clusters


class Cluster:
    def __init__(self, folder, name):
        self.folder, self.name, self.port = folder, name, free_port()
        self.url, self.admin_token = f"https://127.0.0.1:{self.port}", secrets.token_hex(16)
        self._session = requests.Session()
        self._session.trust_env, self._session.verify = False, str(folder / "tls.crt")
        (folder / f"{name}.csv").write_text(f"{self.admin_token},admin,1,system:masters\n")

    def command(self, etcd):
        flags = {
            "etcd-servers": etcd,
            "etcd-prefix": f"/{self.name}",
            "secure-port": self.port,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "tls-cert-file": "tls.crt",
            "tls-private-key-file": "tls.key",
            "service-account-key-file": "tls.key",
            "service-account-signing-key-file": "tls.key",
            "service-account-issuer": "https://localhost",
            "service-cluster-ip-range": "10.96.0.0/16",
            "token-auth-file": f"{self.name}.csv",
            "authorization-mode": "RBAC",
            "enable-priority-and-fairness": "false",
            "watch-cache": "false",
            "audit-policy-file": "audit.json",
            "audit-log-path": f"{self.name}.audit",
        }
        return [KUBE_APISERVER.path(), *(f"--{name}={value}" for name, value in flags.items())]

    def is_ready(self):
        try:
            return self.call("GET", "/readyz").ok
        except requests.ConnectionError:
            return False

    def call(self, method, path, body=None, token=None):
        kind = "application/apply-patch+yaml" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {token or self.admin_token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body)
        return self._session.request(
            method, self.url + path, data=data, headers=headers, timeout=60
        )

    def path_of(self, data):
        version, metadata = data["apiVersion"], data["metadata"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"

        def resource():  # a new CRD takes a moment
            listed = self.call("GET", root)
            listed = listed.json()["resources"] if listed.ok else []
            return next((e["name"] for e in listed if e["kind"] == data["kind"]), None)

        home = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
        return f"{root}{home}/{eventually(resource)}/{metadata['name']}"

    def apply(self, *objects):
        """Each is an object, or YAML text."""
        for each in objects:
            for data in yaml.safe_load_all(each) if isinstance(each, str) else [each]:
                done = self.call(
                    "PATCH", f"{self.path_of(data)}?fieldManager=test&force=true", data
                )
                assert done.ok, done.text

    def install(self, *files):
        self.apply(*((SHIPPED / name).read_text() for name in files))

    def token_of(self, account):
        path = f"/api/v1/namespaces/flux-system/serviceaccounts/{account}/token"
        return self.call("POST", path, {"spec": {}}).json()["status"]["token"]

    def kubeconfig(self, account, user=None, **cluster):
        """A file, whose context has the cluster's name."""
        cluster = {"server": self.url, "certificate-authority": "tls.crt"} | cluster
        config = {
            "current-context": self.name,
            "contexts": [{"name": self.name, "context": {"cluster": "it", "user": "me"}}],
            "clusters": [{"name": "it", "cluster": cluster}],
            "users": [{"name": "me", "user": user or {"token": self.token_of(account)}}],
        }
        file = self.folder / f"{self.name}-{secrets.token_hex(4)}.kubeconfig"
        file.write_text(json.dumps(config))
        return str(file)

    def audited(self, account):
        """The requests of a service account, as the server logged them."""
        lines = (self.folder / f"{self.name}.audit").read_text().splitlines()
        user = f"system:serviceaccount:flux-system:{account}"
        return [each for each in map(json.loads, lines) if each["user"].get("username") == user]


class Webhook(ThreadingHTTPServer):
    """`judge` takes an object, and gives the words of a refusal, or None."""

    daemon_threads = True

    def __init__(self, folder, judge):
        super().__init__(("127.0.0.1", 0), _Review)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.judge, self._ca = judge, base64.b64encode((folder / "tls.crt").read_bytes()).decode()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def configuration(self, name, resource, port=None, **fields):
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource]}
        webhook = {
            "name": name,
            "clientConfig": {
                "url": f"https://127.0.0.1:{port or self.server_port}/",
                "caBundle": self._ca,
            },
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        return {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": name.partition(".")[0]},
            "webhooks": [webhook | fields],
        }


class _Review(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        words = self.server.judge(request["object"])
        review["response"] = {"uid": request["uid"], "allowed": not words}
        review["response"] |= {"status": {"message": words}} if words else {}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
