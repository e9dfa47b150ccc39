"""Which clusters a tree has, and how their Flux is run. None of it asks the product."""

import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import yaml

from ci_bot.core.objects import Json, list_at, map_at, text_at, value_at
from ci_bot.core.tools.programs import KUSTOMIZE

SOURCE, APPLIER, HELM = "source-controller", "kustomize-controller", "helm-controller"
WATCHER = "source-watcher"
FLEET_URL = "https://git.example.com/team/fleet.git"
# The minor version of Flux 2 that the recordings are from.
MINOR = 9

Files = Mapping[str, str]
# Each controller that runs, with its flags.
Installation = dict[str, list[str]]

_FLAGS_THAT_MATTER = re.compile(
    "--(feature-gates|no-cross-namespace-refs|no-remote-bases|default-service-account"
    "|watch-all-namespaces|watch-label-selector|custom-apply-stage-kinds|override-manager)"
)
_LOCKDOWN = ["--no-cross-namespace-refs=true", "--default-service-account=default"]


@dataclass(frozen=True)
class Root:
    path: str
    # What someone applied once, to start the cluster off.
    manifests: list[Json]


def documents(files: Files, containing: str = "") -> Iterator[tuple[str, Json]]:
    for name, text in files.items():
        if name.endswith((".yaml", ".yml")) and containing in text:
            try:
                parsed = list(yaml.load_all(text, yaml.CSafeLoader))
            except yaml.YAMLError:
                continue
            yield from ((name, each) for each in parsed if isinstance(each, dict))


def roots(files: Files, stated: Mapping[str, str]) -> dict[str, Root]:
    """By cluster. `stated` has the paths of those whose root is made outside git."""
    found = {}
    for name, text in files.items():
        if match := re.fullmatch(r"(clusters/([^/]+))/[^/]+/gotk-sync\.yaml", name):
            built = build(_beside(name, files), ".") or text
            own = [each for _, each in documents({name: built}) if "fluxcd" in each["apiVersion"]]
            found[match[2]] = Root(match[1], own)
    for _, instance in _instances(files):
        if text_at(instance, "spec", "sync", "url") == FLEET_URL:
            path = str(PurePosixPath(text_at(instance, "spec", "sync", "path")))
            found[path.removeprefix("clusters/")] = _synced(path)
    for name, settings in _cluster_settings(files).items():
        if name not in found and "path" in settings:
            found[name] = _synced(settings["path"])
    return found | {name: _synced(path) for name, path in stated.items()}


def installation(files: Files, cluster: str, root: Root) -> Installation:
    own = {name: text for name, text in files.items() if name.startswith(f"{root.path}/")}
    instance = next((each for _, each in _instances(own)), None)
    deployments = _of_the_operator(instance) if instance else _of_bootstrap(own)
    running: Installation = {SOURCE: [], APPLIER: [], HELM: []}
    unknown = not instance and not deployments
    if WATCHER in deployments or (
        unknown and any("ArtifactGenerator" in t for t in files.values())
    ):
        running[WATCHER] = []
    for name in (APPLIER, HELM) if WATCHER in running else ():
        running[name].append("--feature-gates=ExternalArtifact=true")
    version = text_at(_cluster_settings(files).get(cluster), "flux_version")
    version = version or text_at(instance, "spec", "distribution", "version")
    if _minor(version, deployments) < MINOR:
        running[APPLIER].append("--feature-gates=StrictPostBuildSubstitutions=false")
    for name, flags in running.items():
        arguments = list_at(deployments.get(name), *_CONTAINER, "args")
        flags += filter(_FLAGS_THAT_MATTER.match, arguments)
    return running


_CONTAINER = ("spec", "template", "spec", "containers", 0)


def _minor(version: str, deployments: dict[str, Json]) -> int:
    applier = deployments.get(APPLIER)
    label = text_at(applier, "metadata", "labels", "app.kubernetes.io/version")
    shown = re.match(r"v?2\.(\d+)", version or label)
    shown = shown or re.search(r":v1\.(\d+)", text_at(applier, *_CONTAINER, "image"))
    return int(shown[1]) if shown else MINOR


def _instances(files: Files) -> Iterator[tuple[str, Json]]:
    return (
        each for each in documents(files, "FluxInstance") if each[1].get("kind") == "FluxInstance"
    )


def _cluster_settings(files: Files) -> Json:
    return map_at(yaml.safe_load(files.get(".ci-bot.yaml", "")), "clusters")


def _synced(path: str) -> Root:
    about = {"name": "flux-system", "namespace": "flux-system"}
    source = {"interval": "1h", "url": FLEET_URL, "ref": {"branch": "main"}}
    applier = {
        "interval": "1h",
        "path": path,
        "prune": True,
        "serviceAccountName": APPLIER,
        "sourceRef": {"kind": "GitRepository", "name": "flux-system"},
    }
    kinds = (("source", "GitRepository", source), ("kustomize", "Kustomization", applier))
    return Root(
        path,
        [
            {
                "apiVersion": f"{group}.toolkit.fluxcd.io/v1",
                "kind": kind,
                "metadata": about,
                "spec": spec,
            }
            for group, kind, spec in kinds
        ],
    )


def _of_bootstrap(files: Files) -> dict[str, Json]:
    for name in files:
        if name.endswith("/gotk-components.yaml"):
            return _built_deployments(_beside(name, files))
    return {}


def _beside(name: str, files: Files) -> Files:
    folder = f"{PurePosixPath(name).parent}/"
    return {n.removeprefix(folder): text for n, text in files.items() if n.startswith(folder)}


def _of_the_operator(instance: Json) -> dict[str, Json]:
    """flux-operator does not run. Its patches are put on bare Deployments, to read the flags."""
    deployments = []
    for name in list_at(instance, "spec", "components") or (SOURCE, APPLIER, HELM):
        is_locked = value_at(instance, "spec", "cluster", "multitenant") and name in (APPLIER, HELM)
        flags = [*_LOCKDOWN, *["--no-remote-bases=true"] * (name == APPLIER)] if is_locked else []
        pod = {"containers": [{"name": "manager", "args": ["--log-level=info", *flags]}]}
        about = {"name": name, "labels": {"app.kubernetes.io/part-of": "flux"}}
        spec = {"template": {"spec": pod}}
        deployments.append(
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": about, "spec": spec}
        )
    index = {
        "resources": ["all.yaml"],
        "patches": list_at(instance, "spec", "kustomize", "patches"),
    }
    files = {
        "all.yaml": yaml.safe_dump_all(deployments),
        "kustomization.yaml": yaml.safe_dump(index),
    }
    return _built_deployments(files)


def _built_deployments(files: Files) -> dict[str, Json]:
    built = documents({"built.yaml": build(files, ".") or ""})
    return {each["metadata"]["name"]: each for _, each in built if each["kind"] == "Deployment"}


def build(files: Files, path: str) -> str | None:
    """What kustomize makes of a folder, if it can."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), files)
        command = [str(KUSTOMIZE.path()), "build", "--load-restrictor=LoadRestrictionsNone", path]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return None if done.returncode else done.stdout


def write(folder: Path, files: Files) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
