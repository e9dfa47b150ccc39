"""`helm install` and `helm upgrade` against a real API server, through kustomize."""

import json
import subprocess

import yaml

from ci_bot.core.tools.programs import HELM, KUSTOMIZE
from ci_bot.kube.apiserver.client import Lease
from tests.support.flux_diff import write_kubeconfig

NAMESPACE = "shop"
_LABELS = {"resources": ["output.yaml"], "labels": [{"pairs": {"post-rendered": "true"}}]}
_BOOKKEEPING = ("managedFields", "resourceVersion", "generation")


class HelmCluster:
    def __init__(self, server, folder):
        self._folder = folder
        self._lease = Lease(server.lease())
        self._get = lambda path: self._lease.client.request("GET", path)
        write_kubeconfig(self._lease.client.endpoint, folder)
        plugin = folder / "plugins" / "labels"
        plugin.mkdir(parents=True)
        (plugin / "kustomization.yaml").write_text(json.dumps(_LABELS))
        script = f"cd '{plugin}' && cat > output.yaml && '{KUSTOMIZE.path()}' build ."
        command = {"platformCommand": [{"command": "/bin/sh", "args": ["-c", script]}]}
        kind = {"apiVersion": "v1", "type": "postrenderer/v1", "runtime": "subprocess"}
        described = kind | {"name": "labels", "version": "1.0.0", "runtimeConfig": command}
        (plugin / "plugin.yaml").write_text(json.dumps(described))

    def bump(self, name, before, after, *upgrade_flags):
        """Each side is a chart's path and values. Gives helm's refusal, or what the server saw."""
        installed = self._helm("install", name, *before, "--create-namespace")
        assert installed.returncode == 0, installed.stderr
        paths = self._paths(installed)
        old = self._stored(paths)
        upgraded = self._helm("upgrade", name, *after, *upgrade_flags)
        if upgraded.returncode:
            return upgraded.stderr
        new = self._stored(paths | self._paths(upgraded))
        return {
            *(f"added {label}" for label in new.keys() - old.keys()),
            *(f"removed {label}" for label in old.keys() - new.keys()),
            *(f"changed {label}" for label in old.keys() & new.keys() if old[label] != new[label]),
        }

    def close(self):
        self._lease.release(left_empty=False)

    def _helm(self, verb, name, chart, values, *flags):
        (self._folder / "values.json").write_text(json.dumps(values))
        # Nothing runs a hook's Job here. Hooks are post-rendered all the same.
        options = ["--post-renderer=labels", "--no-hooks", "--values=values.json", "--output=json"]
        home = {"HOME": str(self._folder), "HELM_PLUGINS": str(self._folder / "plugins")}
        return subprocess.run(
            [HELM.path(), verb, name, chart, f"--namespace={NAMESPACE}", *options, *flags],
            cwd=self._folder,
            env=home | {"PATH": "/usr/bin:/bin"},
            capture_output=True,
            text=True,
            timeout=300,
        )

    def _paths(self, done):
        """Where the server has each object of the release's manifest."""
        paths = set()
        for data in yaml.load_all(json.loads(done.stdout)["manifest"], yaml.CBaseLoader):
            if not data:
                continue
            version, metadata = data["apiVersion"], data["metadata"]
            prefix = f"/apis/{version}" if "/" in version else f"/api/{version}"
            resources = self._get(prefix).body["resources"]
            found = next(each for each in resources if each["kind"] == data["kind"])
            if found["namespaced"]:
                prefix += f"/namespaces/{metadata.get('namespace') or NAMESPACE}"
            paths.add(f"{prefix}/{found['name']}/{metadata['name']}")
        return paths

    def _stored(self, paths):
        stored = {}
        for data in (answer.body for answer in map(self._get, paths) if answer.ok):
            metadata = {k: v for k, v in data["metadata"].items() if k not in _BOOKKEEPING}
            if "deletionTimestamp" not in metadata:
                names = data["kind"], metadata.get("namespace"), metadata["name"]
                stored["/".join(filter(None, names))] = data | {"metadata": metadata, "status": {}}
        return stored
