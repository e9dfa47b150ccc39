"""A control plane on loopback that is emptied between trials. It needs a network of its own."""

import base64
import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import urllib3

from ci_bot.core.objects import Json
from ci_bot.core.tools.programs import ETCD, KUBE_APISERVER

SERVER = "https://127.0.0.1:6443"
_API_SERVER_FLAGS = """
    --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1
    --endpoint-reconciler-type=none --tls-cert-file=tls.crt --tls-private-key-file=tls.key
    --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=cluster
    --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key
    --service-cluster-ip-range=172.20.0.0/16,fd00:96::/112 --allow-privileged
    --enable-aggregator-routing
    --enable-priority-and-fairness=false --max-requests-inflight=0
    --max-mutating-requests-inflight=0"""
_MANAGER_FLAGS = """
    --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500
    --kube-api-burst=500 --controllers=deployment,replicaset,statefulset,daemonset,job,namespace,\
garbagecollector,serviceaccount,pvc-protection,pv-protection,clusterrole-aggregation,\
resourcequota,disruption"""
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_RENEWED = ("/registry/leases/", "/registry/masterleases/")
_START_SECONDS = 180


class RigError(Exception):
    """The rig itself failed, so there is no word on Flux."""


def object_id(manifest: Json) -> str:
    about = manifest["metadata"]
    return "/".join(filter(None, [manifest["kind"], about.get("namespace"), about["name"]]))


class Kubernetes:
    """`folder` must hold tls.crt and tls.key."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._http = urllib3.PoolManager(
            maxsize=32, ca_certs=str(folder / "tls.crt"), retries=False
        )
        # The empty cluster: each key's value in etcd, and when that was last written.
        self._pristine: dict[str, str] = {}
        self._written: dict[str, str] = {}

    def start(self) -> None:
        (self.folder / "tokens.csv").write_text("token,admin,1,system:masters\n")
        cluster = {"server": SERVER, "certificate-authority": str(self.folder / "tls.crt")}
        kubeconfig = {
            "current-context": "rig",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": "rig", "user": {"token": "token"}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}],
        }
        (self.folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        self.run(ETCD.path(), ["--unsafe-no-fsync", "--max-txn-ops=100000"])
        self.run(KUBE_APISERVER.path(), _API_SERVER_FLAGS.split())
        for _ in self.patiently("the API server to start"):
            with suppress(urllib3.exceptions.HTTPError):
                if self.call("GET", "readyz").status == 200:
                    break
        self.run(KUBE_APISERVER.path().with_name("kube-controller-manager"), _MANAGER_FLAGS.split())

    def patiently(self, what: str) -> Iterator[None]:
        for _ in range(_START_SECONDS * 5):
            for name in (ETCD.name, KUBE_APISERVER.name):
                if self.processes[name].poll() is not None:
                    raise RigError(f"{name} ended: {self.last_words(name)}")
            yield
            time.sleep(0.2)
        raise RigError(f"Waited in vain for {what}.")

    def run(self, program: Path, flags: list[str]) -> None:
        variables = {
            "PATH": os.environ["PATH"],
            "KUBECONFIG": "kubeconfig",
            "SSL_CERT_FILE": str(self.folder / "tls.crt"),
            "RUNTIME_NAMESPACE": "flux-system",
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "GOGC": "300",
            "GOMAXPROCS": "1",
        }
        with (self.folder / f"{program.name}.log").open("w") as log:
            self.processes[program.name] = subprocess.Popen(
                [program, *flags], cwd=self.folder, env=variables, stdout=log, stderr=log
            )

    def stop(self, name: str) -> None:
        if process := self.processes.pop(name, None):
            process.kill()
            process.wait()

    def last_words(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text().strip().rpartition("\n")[2]

    def is_idle(self) -> bool:
        """No thread runs or waits for a core. A loaded machine can feign only silence."""
        for process in self.processes.values():
            for thread in Path(f"/proc/{process.pid}/task").glob("*/stat"):
                with suppress(OSError):
                    if thread.read_text().rpartition(") ")[2][0] in "RD":
                        return False
        return True

    def call(
        self, method: str, path: str, body: Json | None = None, **headers: str
    ) -> urllib3.BaseHTTPResponse:
        kind = "merge-patch+json" if method == "PATCH" else "json"
        return self._http.request(
            method,
            f"{SERVER}/{path}",
            body=body and json.dumps(body),
            headers={
                "Authorization": "Bearer token",
                "Content-Type": headers.get("content", f"application/{kind}"),
                "Accept": headers.get("accept", "application/json"),
            },
            preload_content="watch=" not in path,
        )

    def resources(self) -> Iterator[tuple[str, Json]]:
        """Each kind that can be listed, after the path of its preferred version."""
        for root in ("api", "apis"):
            for group in self.call("GET", root, accept=_DISCOVERY).json()["items"]:
                seen = set()
                for version in group["versions"]:
                    parts = (root, group["metadata"].get("name"), version["version"])
                    for resource in version.get("resources", []):
                        if "watch" in resource["verbs"] and resource["resource"] not in seen:
                            seen.add(resource["resource"])
                            yield "/".join(filter(None, parts)), resource

    def objects(self) -> dict[str, Json]:
        """All but the events and what the empty cluster is made of."""
        found = {}
        for prefix, resource in self.resources():
            if resource["resource"] not in ("events", "leases", "ipaddresses"):
                answer = self.call("GET", f"{prefix}/{resource['resource']}?labelSelector=!rig")
                for each in answer.json()["items"] if answer.status == 200 else []:
                    each["kind"] = resource["responseKind"]["kind"]
                    found[object_id(each)] = each
        return found

    def apply(self, *manifests: Json, manager: str = "outside") -> None:
        for manifest in manifests:
            about, version = manifest["metadata"], manifest["apiVersion"]
            path = f"{'apis' if '/' in version else 'api'}/{version}"
            resource = self._resource(path, manifest["kind"])
            if resource["namespaced"]:
                self.make_namespace(about["namespace"])
                path += f"/namespaces/{about['namespace']}"
            path += f"/{resource['name']}/{about['name']}?fieldManager={manager}&force=true"
            answer = self.call("PATCH", path, manifest, content="application/apply-patch+yaml")
            if answer.status >= 300:
                raise RigError(f"{object_id(manifest)} is refused: {answer.json()['message']}")

    def _resource(self, path: str, kind: str) -> Any:
        """Waits, since its CRD may only just have been made."""
        for _ in self.patiently(f"{kind} to be served"):
            answer = self.call("GET", path)
            for each in answer.json()["resources"] if answer.status == 200 else []:
                if each["kind"] == kind and "/" not in each["name"]:
                    return each
        return None

    def make_namespace(self, name: str) -> bool:
        return self.call("POST", "api/v1/namespaces", {"metadata": {"name": name}}).status == 201

    def revisions(self) -> dict[str, str]:
        """When each key of etcd was last written."""
        return {key: each["mod_revision"] for key, each in self._stored(keys_only=True).items()}

    def remember_as_empty(self) -> None:
        stored = self._stored(keys_only=False)
        self._pristine = {key: each["value"] for key, each in stored.items()}
        self._written = {key: each["mod_revision"] for key, each in stored.items()}

    def empty(self) -> None:
        """Behind the API server's back, so that no finalizer, webhook or policy has a say."""
        for _ in self.patiently("the cluster to stay empty"):
            now = self.revisions()
            gone = [key for key in now if key not in self._pristine]
            back = [key for key in self._pristine if now.get(key) != self._written[key]]
            steps: list[Json] = [{"request_delete_range": {"key": _encoded(key)}} for key in gone]
            for key in back:
                steps.append({"request_put": {"key": _encoded(key), "value": self._pristine[key]}})
            if not steps:
                return
            revision = self._etcd("txn", {"success": steps})["header"]["revision"]
            self._written |= dict.fromkeys(back, revision)

    def _stored(self, *, keys_only: bool) -> dict[str, Json]:
        span = {"key": _encoded("/registry/"), "range_end": _encoded("/registry0")}
        pairs = self._etcd("range", span | {"keys_only": keys_only})["kvs"]
        stored = {base64.b64decode(each["key"]).decode(): each for each in pairs}
        return {key: each for key, each in stored.items() if not key.startswith(_RENEWED)}

    def _etcd(self, verb: str, request: Json) -> Any:
        answer = self._http.request("POST", f"http://127.0.0.1:2379/v3/kv/{verb}", json=request)
        if answer.status != 200:
            raise RigError(f"etcd answered: {answer.data.decode()}")
        return answer.json()


def _encoded(key: str) -> str:
    return base64.b64encode(key.encode()).decode()


class Mirror:
    """The objects of some kinds, kept up to date by a watch each."""

    def __init__(self, kubernetes: Kubernetes, paths: dict[str, str]) -> None:
        self._kubernetes = kubernetes
        self._objects: dict[str, dict[str, Json]] = {kind: {} for kind in paths}
        for kind, path in paths.items():
            threading.Thread(target=self._follow, args=(kind, path), daemon=True).start()

    def all(self, *kinds: str) -> dict[str, Json]:
        found: dict[str, Json] = {}
        for kind in kinds:
            found |= self._objects[kind]
        return found

    def get(self, kind: str, namespace: str, name: str) -> Json | None:
        return self._objects.get(kind, {}).get(f"{kind}/{namespace}/{name}")

    def _follow(self, kind: str, path: str) -> None:
        while True:
            with suppress(urllib3.exceptions.HTTPError):
                self._list_and_watch(kind, path)
            time.sleep(0.5)

    def _list_and_watch(self, kind: str, path: str) -> None:
        answer = self._kubernetes.call("GET", path)
        if answer.status != 200:
            self._objects[kind] = {}
            return
        listed = answer.json()
        items = [each | {"kind": kind} for each in listed["items"]]
        objects = self._objects[kind] = {object_id(each): each for each in items}
        since = f"watch=1&resourceVersion={listed['metadata']['resourceVersion']}"
        stream = self._kubernetes.call("GET", f"{path}{'&' if '?' in path else '?'}{since}")
        for line in stream if stream.status == 200 else ():
            event = json.loads(line)
            if event["type"] == "ERROR":
                return
            if event["type"] == "DELETED":
                objects.pop(object_id(event["object"]), None)
            else:
                objects[object_id(event["object"])] = event["object"]
