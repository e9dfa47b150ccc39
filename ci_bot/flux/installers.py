"""Reads a cluster's Flux from each of the things that can install it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ci_bot.core.matching import labels_match, name_matches
from ci_bot.core.objects import Json, ObjectId, list_at, map_at, text_at, value_at, walk
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.values import load_all
from ci_bot.flux.fetching.failures import Broken
from ci_bot.flux.fetching.semver import Range, SemVer
from ci_bot.flux.installation import (
    CONTROLLERS,
    FLAGS,
    HELM,
    KUSTOMIZE,
    NOTIFICATION,
    SOURCE,
    WATCHER,
    Controller,
    Installation,
)
from ci_bot.kube.schemas.flux_releases import NEWEST, OLDEST
from ci_bot.kube.schemas.flux_table import RELEASES

ARTIFACT, CHART = "flux-manifests", "flux2"

_DEFAULT_COMPONENTS = (SOURCE, KUSTOMIZE, HELM, NOTIFICATION)
# The flux2 chart's 2.13 is Flux 2.3, and so on.
_CHART_IS_AHEAD_BY = 10
_FLAG = re.compile(r"--([a-z-]+)(?:=(.*))?")
_SWITCHES = ("no-cross-namespace-refs", "no-remote-bases", "watch-all-namespaces")
_REQUIREMENT = re.compile(r"([\w./-]+)(?:[^,(]|\([^)]*\))*")
_ONLY_SHARDS = re.compile(r"sharding\.fluxcd\.io/role(?! *(!=|notin))")
_REMOTE = re.compile(r"github\.com/fluxcd/flux2\b.*[/=]v(?:0|2\.(\d+))\.")
# The controller's 1.N belongs to Flux 2.N.
_IMAGE = re.compile(rf"{KUSTOMIZE}[\w-]*:v(?:0|1\.(\d+))\.")
_CHART_KEYS = {
    "imageReflectionController": "image-reflector-controller",
    "imageAutomationController": "image-automation-controller",
    "sourceWatcher": WATCHER,
    **{name.replace("-c", "C"): name for name in _DEFAULT_COMPONENTS},
}


def of_deployments(deployments: Iterable[Json]) -> Installation | None:
    """A shard is a copy of a controller, with a suffix to its name."""
    named = {ObjectId.of(each).name: each for each in deployments}
    if KUSTOMIZE not in named:
        return None
    controllers = {}
    for name in filter(named.__contains__, CONTROLLERS):
        copies = (_controller(_arguments(e)) for n, e in named.items() if n.startswith(f"{name}-"))
        shards = tuple(each.value("watch-label-selector") for each in copies)
        controllers[name] = replace(_controller(_arguments(named[name])), shards=shards)
    label = text_at(named[KUSTOMIZE], "metadata", "labels", "app.kubernetes.io/version")
    minor = _minor(_IMAGE, text_at(manager_of(named[KUSTOMIZE]), "image")) or _admitted(label)
    return Installation(minor, controllers, ObjectId.of(named[KUSTOMIZE]).namespace)


def of_instance(spec: Json, namespace: str) -> Installation:
    components = list(map(text_at, list_at(spec, "components"))) or _DEFAULT_COMPONENTS
    key = text_at(spec, "sharding", "key") or "sharding.fluxcd.io/key"
    shards = tuple(f"{key}={each}" for each in list_at(spec, "sharding", "shards"))
    pinned = _number(re.compile(r":v0\.(\d+)\."), text_at(spec, "distribution", "artifact"))
    held = [minor for minor, each in RELEASES.items() if not pinned or each.operator <= pinned]
    version = text_at(spec, "distribution", "version") or "2.x"
    minor = _admitted(version, max(held))
    unsharded = (NOTIFICATION,) if (minor or 0) >= 9 else (NOTIFICATION, WATCHER)
    controllers = {}
    for name in components:
        arguments = list(_patched_in(name, list_at(spec, "kustomize", "patches")))
        if value_at(spec, "cluster", "multitenant") is True:
            account = text_at(spec, "cluster", "tenantDefaultServiceAccount")
            arguments[:0] = [*_lockdown(account), "--no-remote-bases"]
        if WATCHER in components and name in (KUSTOMIZE, HELM):
            arguments.insert(0, "--feature-gates=ExternalArtifact=true")
        if shards and name not in unsharded:
            arguments.insert(0, f"--watch-label-selector=!{key}")
        controllers[name] = replace(_controller(arguments), shards=shards)
    is_open = minor == NEWEST and _is_open(version)
    return Installation(minor, controllers, namespace, is_whole=True, is_open=is_open)


def of_artifact(source: Json, kustomization: Json) -> Installation:
    """For a Kustomization that applies Flux's own OCI artifact."""
    ref, patches = map_at(source, "spec", "ref"), list_at(kustomization, "spec", "patches")
    controllers = {name: _controller(_patched_in(name, patches)) for name in CONTROLLERS}
    version = text_at(ref, "semver") or text_at(ref, "tag").partition("@")[0]
    version = "*" if version == "latest" else version
    return Installation(_admitted(version), controllers, is_open=_is_open(version))


def of_chart(values: Json, version: str) -> Installation:
    controllers = {}
    for key, name in _CHART_KEYS.items():
        arguments = list_at(values, key, "container", "additionalArgs")[:]
        if value_at(values, "multitenancy", "enabled") is True:
            arguments[:0] = _lockdown(text_at(values, "multitenancy", "defaultServiceAccount"))
        if value_at(values, "sourceWatcher", "create") is True and name in (KUSTOMIZE, HELM):
            arguments.insert(0, "--feature-gates=ExternalArtifact=true")
        controllers[name] = _controller(arguments)
    minor = _admitted(version, NEWEST + _CHART_IS_AHEAD_BY) or 0
    shown = minor - _CHART_IS_AHEAD_BY if minor > 11 else None
    return Installation(shown, controllers, is_open=_is_open(version, NEWEST + _CHART_IS_AHEAD_BY))


def of_remote_base(url: str) -> Installation | None:
    minor = _minor(_REMOTE, url)
    return Installation(minor) if minor else None


def of_unlisted(path: str, content: bytes) -> Installation | None:
    """Whoever applies the file may patch it, so only its version counts."""
    minor = _minor(_IMAGE, content.decode(errors="replace"))
    return Installation(minor, unlisted_file=path) if minor else None


def _lockdown(account: str) -> list[str]:
    return ["--no-cross-namespace-refs", f"--default-service-account={account or 'default'}"]


def manager_of(deployment: Json) -> Json:
    containers = list_at(deployment, "spec", "template", "spec", "containers")
    own = [each for each in containers if text_at(each, "name") == "manager"]
    return map_at(own or containers, 0)


def _arguments(deployment: Json) -> list[object]:
    return list_at(manager_of(deployment), "args")


def _controller(arguments: Iterable[object]) -> Controller:
    words, flags = (str(each).strip() for each in arguments), []
    for flag in filter(None, map(_FLAG.fullmatch, words)):
        if flag[1] in FLAGS and flag[2] is not None:
            flags.append((flag[1], flag[2]))
        elif flag[1] in FLAGS:  # one that is no switch takes the next argument
            flags.append((flag[1], "true" if flag[1] in _SWITCHES else next(words, "")))
    return Controller(tuple(flags))


def _patched_in(name: str, patches: list[object]) -> Iterator[object]:
    """The manifests are not at hand, so any flag in a patch for this controller counts."""
    for patch in patches:
        try:
            documents = list(load_all(text_at(patch, "patch")))
        except YamlError:
            continue
        target = map_at(patch, "target") or {"name": text_at(documents, 0, "metadata", "name")}
        if (
            name_matches(text_at(target, "kind"), ["Deployment"])
            and name_matches(text_at(target, "name"), [name])
            and _may_select(text_at(target, "labelSelector"), name)
            and not _ONLY_SHARDS.match(text_at(target, "annotationSelector"))
        ):
            texts = ((path, value) for path, value in walk(documents) if isinstance(value, str))
            yield from (value for path, value in texts if path[-1] not in ("op", "path"))


def _may_select(selector: str, name: str) -> bool:
    """Of a controller's labels, only those that hold its name tell it from the others."""
    return all(
        labels_match(found[0], {found[1]: name})
        for found in _REQUIREMENT.finditer(selector)
        if any(each in found[0] for each in CONTROLLERS)
    )


def _admitted(version: str, newest: int = NEWEST) -> int | None:
    """The minor version of the newest release that a version or a range stands for."""
    if exact := re.fullmatch(r"[v~=]*2\.(\d{1,3})(\.[\w*+-]+)?", version):
        return int(exact[1])
    try:
        allowed = Range(version).allows if version else None
    except Broken:
        return None
    releases = ((2, minor, patch) for minor in range(newest, 0, -1) for patch in range(20))
    return next((each[1] for each in releases if allowed and allowed(SemVer(each))), None)


def _is_open(version: str, newest: int = NEWEST) -> bool:
    return _admitted(version, newest + 1) == newest + 1


def _minor(pattern: re.Pattern[str], text: str) -> int | None:
    """All releases before the oldest that we know count as the last of them."""
    found = pattern.search(text)
    return max(int(found[1] or 0), OLDEST - 1) if found else None


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[1]) if found else None
