"""`flux diff` against a real API server that holds what a repository's main branch applied."""

import base64
import json
import subprocess
import time

import yaml

from ci_bot.core.tools.programs import FLUX
from ci_bot.kube.apiserver.client import Lease
from ci_bot.kube.schemas.catalog import flux_crds


def write_kubeconfig(endpoint, folder):
    authority = base64.b64encode(endpoint["certificate"].encode()).decode()
    address = f"https://127.0.0.1:{endpoint['port']}"
    cluster = {"server": address, "certificate-authority-data": authority}
    config = {
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": {"token": endpoint["token"]}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    }
    (folder / ".kube").mkdir(parents=True)
    (folder / ".kube" / "config").write_text(json.dumps(config))


class FluxCluster:
    def __init__(self, server, folder):
        self._folder = folder
        self._lease = Lease(server.lease())
        write_kubeconfig(self._lease.client.endpoint, folder)
        for group in ("kustomize", "source"):
            for crd in flux_crds(f"{group}.toolkit.fluxcd.io").values():
                self.apply(crd)

    def apply(self, data):
        version, metadata = data["apiVersion"], data["metadata"]
        prefix = f"/apis/{version}" if "/" in version else f"/api/{version}"
        scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
        plural = f"{data['kind'].lower()}s".replace("ys", "ies")
        path = f"{prefix}{scope}/{plural}/{metadata['name']}?fieldManager=kustomize-controller"
        for _ in range(600):  # a new CRD takes a moment
            answer = self._lease.client.request(
                "PATCH", path, data, content_type="application/apply-patch+yaml"
            )
            if answer.status != 404:
                break
            time.sleep(0.05)
        assert answer.ok, answer.content

    def reconcile(self, repository, file):
        self.apply(yaml.safe_load((repository / file).read_text()))
        built = self._flux("build", repository, file)
        assert built.returncode == 0, built.stderr
        for data in filter(None, yaml.safe_load_all(built.stdout)):
            self.apply(data)

    def refusal(self, repository, file):
        """What `flux diff` objects to, or an empty string. Exit status 1 only means a change."""
        done = self._flux("diff", repository, file, "--progress-bar=false")
        return "" if done.returncode in (0, 1) else done.stderr

    def close(self):
        self._lease.release(left_empty=False)

    def _flux(self, verb, repository, file, *flags):
        kustomization = yaml.safe_load((repository / file).read_text())
        name, path = kustomization["metadata"]["name"], kustomization["spec"]["path"]
        places = [f"--path={path}", f"--kustomization-file={file}"]
        return subprocess.run(
            [FLUX.path(), verb, "kustomization", name, *places, *flags],
            cwd=repository,
            env={"HOME": str(self._folder)},
            capture_output=True,
            text=True,
            timeout=300,
        )
