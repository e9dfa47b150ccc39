"""One cluster of 151 apps, each a Kustomization and a HelmRelease, and the changes made to it.

100 are real apps on app-template, 50 use other real charts, and one installs the Gateway API.
Each has its own OCIRepository: with a shared one in a kustomize component, konflate 0.5.0 says that
a bump changes nothing, so there would be nothing to time.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from bench.beside_konflate.charts import (
    APP_TEMPLATE_VERSIONS,
    CHART_LAYER,
    EXPORTERS,
    HOME_OPS,
    HOME_OPS_COMMIT,
    PODINFO_VERSIONS,
    STACK_VERSIONS,
    Files,
    Registry,
    inside,
    public,
    under,
)
from tests.support.repos import Repo

NAMESPACES = ("home", "media", "tools", "lab")


@dataclass(frozen=True)
class Change:
    """A pull request for each of `values`, which replaces `old` in the `files` that have it."""

    files: str
    template: str
    old: str
    values: tuple[str, ...]

    def commit(self, repo: Repo, branch: str, value: str) -> None:
        old, new = self.template.format(self.old), self.template.format(value)
        repo.git("switch", "-C", branch, "main")
        names = repo.git("grep", "-lF", old, "--", self.files).split()
        repo.commit({name: (repo.path / name).read_text().replace(old, new) for name in names})


def bump(files: str, versions: tuple[str, ...]) -> Change:
    return Change(files, "tag: {}", versions[0], versions[1:])


APPS, COMPONENTS, MINUTES = "kubernetes/apps", "kubernetes/components", ("2m", "3m", "4m", "5m")
CHANGES = {
    "readme": Change("README.md", "Edition {}", "1", ("2", "3", "4", "5")),
    "image": Change(
        f"{APPS}/media/radarr/app/helmrelease.yaml", "tag: 5.26.{}.", "1", ("2", "3", "4", "5")
    ),
    "one-chart": bump(f"{APPS}/monitoring/podinfo/app/ocirepository.yaml", PODINFO_VERSIONS),
    "shared-chart": bump(f"{APPS}/*/ocirepository.yaml", APP_TEMPLATE_VERSIONS),
    "component": Change(
        f"{COMPONENTS}/gatus/guarded/config.yaml", "interval: {}", "1m", MINUTES[:2]
    ),
    "custom-resource": Change(
        f"{APPS}/monitoring/podinfo/app/prometheusrule.yaml", "for: {}", "1m", MINUTES
    ),
    "large-chart": bump(
        f"{APPS}/monitoring/kube-prometheus-stack/app/ocirepository.yaml", STACK_VERSIONS
    ),
}


def document(api: str, kind: str, name: str, spec: dict[str, Any], **metadata: str) -> bytes:
    content = {
        "apiVersion": api,
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }
    return f"---\n{yaml.safe_dump(content, sort_keys=False)}".encode()


def index(resources: list[str], kind: str = "Kustomization", **more: Any) -> bytes:
    api = "kustomize.config.k8s.io/" + ("v1alpha1" if kind == "Component" else "v1beta1")
    return str(
        yaml.safe_dump({"apiVersion": api, "kind": kind, "resources": resources, **more})
    ).encode()


def kustomization(name: str, namespace: str, path: str, **more: Any) -> bytes:
    source = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
    spec = {"interval": "1h", "path": f"./{path}", "prune": True, "sourceRef": source, **more}
    return document(
        "kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec, namespace=namespace
    )


@dataclass
class Fleet:
    """In the layout of the home-ops repositories."""

    registry: Registry
    registry_host: str
    files: Files = field(default_factory=dict)
    apps: dict[str, list[str]] = field(default_factory=dict)

    def write(self, own_url: str) -> Files:
        real = public(HOME_OPS, HOME_OPS_COMMIT, "kubernetes")
        for component in ("gatus/guarded", "volsync"):
            self.files |= under(
                f"{COMPONENTS}/{component}", inside(f"components/{component}", real)
            )
        for namespace in NAMESPACES:
            self.add_real_apps(namespace, inside("apps/default", real))
            for name in EXPORTERS:
                self.add_release(
                    namespace, f"{namespace}-{name}", f"prometheus-{name}-exporter", {}
                )
        self.add_release("network", "gateway-api", "gateway-api", {})
        self.add_release(
            "monitoring",
            "kube-prometheus-stack",
            "kube-prometheus-stack",
            {"grafana": {"enabled": False}},
        )
        rules = {
            "groups": [
                {
                    "name": "podinfo",
                    "rules": [{"alert": "Down", "expr": 'up{job="podinfo"} == 0', "for": "1m"}],
                }
            ]
        }
        rule = document("monitoring.coreos.com/v1", "PrometheusRule", "podinfo", rules)
        self.add_release(
            "monitoring", "podinfo", "podinfo", {"replicaCount": 2}, {"prometheusrule.yaml": rule}
        )
        for namespace, apps in self.apps.items():
            listed = index(
                [f"./{app}/ks.yaml" for app in apps],
                namespace=namespace,
                components=["../../components/common"],
            )
            self.files[f"{APPS}/{namespace}/kustomization.yaml"] = listed
        itself = {"interval": "1m", "ref": {"branch": "main"}, "url": own_url}
        source = document(
            "source.toolkit.fluxcd.io/v1",
            "GitRepository",
            "flux-system",
            itself,
            namespace="flux-system",
        )
        root = "kubernetes/flux/cluster"
        return self.files | {
            "README.md": b"Edition 1\n",
            f"{COMPONENTS}/common/kustomization.yaml": index(["namespace.yaml"], "Component"),
            f"{COMPONENTS}/common/namespace.yaml": real["components/common/namespace.yaml"],
            f"{root}/flux-system/gotk-sync.yaml": source
            + kustomization("flux-system", "flux-system", root),
            f"{root}/flux-system/kustomization.yaml": index(["gotk-sync.yaml"]),
            f"{root}/ks.yaml": kustomization("cluster-apps", "flux-system", APPS),
        }

    def add_real_apps(self, namespace: str, real: Files) -> None:
        for app in (name.split("/")[0] for name in real if name.endswith("/ks.yaml")):
            files = inside(f"{app}/app", real)
            for old, new in {
                "devbu.io": f"{namespace}.example.com",
                "name: app-template": f"name: {app}",
                "-gatus-ep": "-gatus-own",  # the component makes one of that name
                "\nresources:\n": "\nresources:\n  - ./ocirepository.yaml\n",
            }.items():
                files = {
                    name: data.replace(old.encode(), new.encode()) for name, data in files.items()
                }
            files["ocirepository.yaml"] = self.source(app, "app-template")
            self.add(
                namespace, app, files, backed_up=b"components/volsync" in real[f"{app}/ks.yaml"]
            )

    def add_release(
        self,
        namespace: str,
        name: str,
        chart: str,
        values: dict[str, Any],
        more: Files | None = None,
    ) -> None:
        spec = {
            "interval": "1h",
            "chartRef": {"kind": "OCIRepository", "name": name},
            "values": values,
        }
        release = document("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec)
        files = {"helmrelease.yaml": release, "ocirepository.yaml": self.source(name, chart)} | (
            more or {}
        )
        self.add(
            namespace, name, files | {"kustomization.yaml": index(list(files))}, backed_up=False
        )

    def add(self, namespace: str, app: str, files: Files, backed_up: bool) -> None:
        folder = f"{APPS}/{namespace}/{app}"
        components = [
            f"../../../../components/{name}"
            for name in ("gatus/guarded", "volsync")[: 1 + backed_up]
        ]
        settings = {
            "targetNamespace": namespace,
            "components": components,
            "postBuild": {"substitute": {"APP": app}},
        }
        self.files[f"{folder}/ks.yaml"] = kustomization(app, namespace, f"{folder}/app", **settings)
        self.files |= under(f"{folder}/app", files)
        self.apps.setdefault(namespace, []).append(app)

    def source(self, name: str, chart: str) -> bytes:
        spec = {
            "interval": "1h",
            "layerSelector": {"mediaType": CHART_LAYER, "operation": "copy"},
            "ref": {"tag": next(iter(self.registry.tags[chart]))},
            "url": f"oci://{self.registry_host}/charts/{chart}",
        }
        return document("source.toolkit.fluxcd.io/v1", "OCIRepository", name, spec)
