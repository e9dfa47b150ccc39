"""Real charts, read from the user's clones of public repositories, and a registry for them."""

import gzip
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from bench.beside_konflate.servers import Answer, Headers

Files = dict[str, bytes]

HOME_OPS, APP_TEMPLATE = "onedr0p/home-ops", "bjw-s-labs/helm-charts"
PROMETHEUS, PODINFO = "prometheus-community/helm-charts", "stefanprodan/podinfo"
GATEWAY_API = "kubernetes-sigs/gateway-api"
HOME_OPS_COMMIT = "d41a369a7be50ca25cb463e8dc95683e09b17943"
PROMETHEUS_COMMIT = "cf408a290aec489277a94450bb3511432477a53a"
EXPORTERS = """
    blackbox consul elasticsearch json memcached nats nginx redis smartctl snmp statsd systemd
""".split()
# The fleet has the first version of each.
APP_TEMPLATE_VERSIONS = ("4.0.1", "4.1.0", "4.1.1")
PODINFO_VERSIONS = ("6.13.0", "6.14.0", "6.14.1")
STACK_VERSIONS = ("88.2.0", "88.3.0", "88.4.0")
CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def public(repository: str, ref: str, folder: str) -> Files:
    """The files under `folder` in the clone of a public repository."""
    clone = Path(os.environ.get("CLONES", "CLONES"), repository)
    if not clone.is_dir():
        sys.exit(f"{clone} must be a clone of {repository}")
    command = ["git", "-C", str(clone), "archive", f"{ref}:{folder}"]
    return unpacked(subprocess.run(command, check=True, capture_output=True).stdout)


def unpacked(data: bytes) -> Files:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {
            each.name: file.read()
            for each in archive
            if each.isfile() and (file := archive.extractfile(each))
        }


def under(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": data for name, data in files.items()}


def inside(folder: str, files: Files) -> Files:
    return {
        name.removeprefix(f"{folder}/"): data
        for name, data in files.items()
        if name.startswith(f"{folder}/")
    }


def prometheus_chart(name: str, ref: str) -> Files:
    files = public(PROMETHEUS, ref, f"charts/{name}")
    return {
        name: data
        for name, data in files.items()
        if not name.startswith(("ci/", "hack/", "unittests/"))
    }


def prometheus_stack(version: str) -> Files:
    """With the subcharts that its repository has for Linux, so without Grafana."""
    files = prometheus_chart("kube-prometheus-stack", f"kube-prometheus-stack-{version}")
    chart = yaml.safe_load(files["Chart.yaml"])
    vendored = [
        each
        for each in chart["dependencies"]
        if each["name"] in ("kube-state-metrics", "prometheus-node-exporter")
    ]
    for each in vendored:
        files |= under(
            f"charts/{each['name']}",
            prometheus_chart(each["name"], f"{each['name']}-{each['version']}"),
        )
    chart["dependencies"] = [
        each for each in chart["dependencies"] if each["name"] == "crds"
    ] + vendored
    files.pop("Chart.lock", None)
    return files | {"Chart.yaml": yaml.safe_dump(chart).encode()}


def real_charts() -> Iterator[Files]:
    published = public(APP_TEMPLATE, "gh-pages", "other")
    for version in APP_TEMPLATE_VERSIONS:
        yield inside("app-template", unpacked(published[f"app-template-{version}.tgz"]))
    yield from (public(PODINFO, version, "charts/podinfo") for version in PODINFO_VERSIONS)
    yield from map(prometheus_stack, STACK_VERSIONS)
    yield from (
        prometheus_chart(f"prometheus-{name}-exporter", PROMETHEUS_COMMIT) for name in EXPORTERS
    )
    crds = under("crds", public(GATEWAY_API, "v1.3.0", "config/crd/standard"))
    yield crds | {"Chart.yaml": b"apiVersion: v2\nname: gateway-api\nversion: 1.3.0\n"}


class Registry:
    """An OCI registry without logins."""

    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}
        self.tags: dict[str, dict[str, str]] = {}

    def publish(self, files: Files) -> None:
        chart = yaml.safe_load(files["Chart.yaml"])
        with tarfile.open(fileobj=(raw := io.BytesIO()), mode="w") as archive:
            for name, data in under(chart["name"], files).items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        config = self.stored(json.dumps(chart).encode(), "application/vnd.cncf.helm.config.v1+json")
        layer = self.stored(gzip.compress(raw.getvalue(), 6, mtime=0), CHART_LAYER)
        manifest = {"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]}
        digest = self.stored(json.dumps(manifest).encode(), MANIFEST)["digest"]
        self.tags.setdefault(chart["name"], {})[chart["version"]] = digest

    def stored(self, data: bytes, kind: str) -> dict[str, Any]:
        digest = "sha256:" + hashlib.sha256(data).hexdigest()
        self.blobs[digest] = data
        return {"mediaType": kind, "digest": digest, "size": len(data)}

    def answer(self, method: str, path: str, headers: Headers, body: bytes) -> Answer:
        if path == "/v2/":
            return 200, {}, b"{}"
        name, kind, reference = path.split("?")[0].split("/")[-3:]
        tags = self.tags.get(name, {})
        if kind == "tags":
            return 200, {}, json.dumps({"name": name, "tags": list(tags)}).encode()
        if (digest := tags.get(reference, reference)) not in self.blobs:
            return 404, {}, b'{"errors": [{"code": "MANIFEST_UNKNOWN"}]}'
        content = MANIFEST if kind == "manifests" else "application/octet-stream"
        return 200, {"Docker-Content-Digest": digest, "Content-Type": content}, self.blobs[digest]
