"""Writes ci_bot/kube/schemas/data from the pinned kube-apiserver and flux binaries.

python scripts/generate_schemas.py [FOLDER]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

from ci_bot.core.objects import Json
from ci_bot.core.tools.programs import ETCD, FLUX, KUBE_APISERVER
from ci_bot.kube.apiserver.client import Client
from ci_bot.kube.apiserver.instance import Instance
from ci_bot.kube.apiserver.protocol import Order

DATA = Path(__file__).parent.parent / "ci_bot" / "kube" / "schemas" / "data"

# A cluster may have switched on any API, so all of them get a schema.
EVERY_API = ("--runtime-config=api/all=true", "--feature-gates=AllAlpha=true,AllBeta=true")
EXTRA_CONTROLLERS = "image-reflector-controller,image-automation-controller,source-watcher"
# The Flux Operator adds its own kinds to two of the CRDs that it installs.
OPERATOR_KINDS = ["FluxInstance", "ResourceSet", "ResourceSetInputProvider"]
KEPT_KEYWORDS = (
    "type",
    "format",
    "enum",
    "required",
    "default",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-preserve-unknown-fields",
)


def kubernetes_schemas() -> Json:
    with tempfile.TemporaryDirectory() as folder:
        programs = str(ETCD.path()), str(KUBE_APISERVER.path())
        minor = int(KUBE_APISERVER.version.split(".")[1])
        order = Order(*programs, minor, emulates=False, rbac=False, short_lived=True)
        server = Instance(Path(folder) / "server", order, EVERY_API)
        try:
            client = Client(server.endpoint)
            while not client.is_ready():
                if failure := server.failure():
                    sys.exit(f"{failure}: {server.last_words()}")
                time.sleep(0.1)
            return read_schemas(client)
        finally:
            server.stop()


def read_schemas(client: Client) -> Json:
    prefixes = {"v1": "api/v1"}
    for group in client.request("GET", "/apis").body["groups"]:
        prefixes |= {v["groupVersion"]: f"apis/{v['groupVersion']}" for v in group["versions"]}
    kinds: Json = {}
    definitions: Json = {}
    for api_version, prefix in prefixes.items():
        schemas = client.request("GET", f"/openapi/v3/{prefix}").body["components"]["schemas"]
        named = {
            (f"{mark['group']}/{mark['version']}".lstrip("/"), mark["kind"]): name
            for name, schema in schemas.items()
            for mark in schema.get("x-kubernetes-group-version-kind", [])
        }
        for resource in client.request("GET", f"/{prefix}").body["resources"]:
            if "/" not in resource["name"] and "patch" in resource["verbs"]:
                name = named[api_version, resource["kind"]]
                entry = {"definition": short(name), "namespaced": resource["namespaced"]}
                kinds[f"{api_version}/{resource['kind']}"] = entry
                collect(name, schemas, definitions)
    return {"version": KUBE_APISERVER.version, "kinds": kinds, "definitions": definitions}


def short(name: str) -> str:
    """io.k8s.api.core.v1.Pod as core.v1.Pod."""
    return ".".join(name.split(".")[-3:])


def collect(name: str, schemas: Json, definitions: Json) -> None:
    """Add a definition and all that it refers to, without descriptions."""

    def compact(schema: Json) -> Json:
        if reference := schema.get("allOf", [schema])[0].get("$ref"):
            collect(target := reference.rpartition("/")[2], schemas, definitions)
            return {"$ref": short(target)}
        kept = {key: schema[key] for key in KEPT_KEYWORDS if key in schema}
        if "properties" in schema:
            kept["properties"] = {key: compact(sub) for key, sub in schema["properties"].items()}
        for key in ("items", "additionalProperties"):
            if key in schema:
                kept[key] = compact(schema[key])
        if name.endswith(".Quantity"):
            return {"type": ["string", "number"], "format": "quantity"}
        return {"x-kubernetes-int-or-string": True} if name.endswith(".IntOrString") else kept

    if short(name) not in definitions:
        definitions[short(name)] = {}  # some refer to themselves
        definitions[short(name)] = compact(schemas[name])


def flux_crds() -> Json:
    command = [str(FLUX.path()), "install", "--export", f"--components-extra={EXTRA_CONTROLLERS}"]
    manifests = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    crds = {}
    for crd in yaml.safe_load_all(manifests):
        if crd and crd["kind"] == "CustomResourceDefinition":
            crd["metadata"] = {"name": crd["metadata"]["name"]}
            crds[f"{crd['spec']['group']}/{crd['spec']['names']['kind']}"] = undescribed(crd)
    for kind, field in (("Alert", "eventSources"), ("Receiver", "resources")):
        for version in crds[f"notification.toolkit.fluxcd.io/{kind}"]["spec"]["versions"]:
            spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
            spec["properties"][field]["items"]["properties"]["kind"]["enum"] += OPERATOR_KINDS
    return {"version": FLUX.version, "crds": crds}


def undescribed(value: Any) -> Any:
    if isinstance(value, list):
        return [undescribed(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: undescribed(item)
        for key, item in value.items()
        if not (key == "description" and isinstance(item, str))
    }


def one_entry_a_line(document: Json) -> str:
    """Small and quick to load, and an upgrade still gives a diff that can be read."""

    def section(value: Any) -> str:
        if not isinstance(value, dict):
            return json.dumps(value)
        entries = (
            f"{json.dumps(key)}:{json.dumps(value[key], sort_keys=True, separators=(',', ':'))}"
            for key in sorted(value)
        )
        return "{\n" + ",\n".join(entries) + "\n}"

    return "{\n" + ",\n".join(f'"{key}":{section(v)}' for key, v in document.items()) + "\n}\n"


if __name__ == "__main__":
    target = Path(sys.argv[1]) if sys.argv[1:] else DATA
    (target / "kubernetes.json").write_text(one_entry_a_line(kubernetes_schemas()))
    (target / "flux.json").write_text(one_entry_a_line(flux_crds()))
