"""How a cluster's kustomize-controller is set up."""

import re
from dataclasses import dataclass, replace

from ci_bot.core.config.settings import ClusterSettings
from ci_bot.core.objects import Json, list_at, text_at, value_at

NAME = "kustomize-controller"

_STRICT = re.compile(r"StrictPostBuildSubstitutions=(\w+)")


@dataclass(frozen=True)
class Controller:
    # The minor version of Flux 2.
    minor: int = 8
    strict_gate: bool | None = None
    no_remote_bases: bool = False
    no_cross_namespace_refs: bool = False

    @property
    def is_2_9(self) -> bool:
        """2.9 or later."""
        return self.minor >= 9

    @property
    def strict(self) -> bool:
        return self.is_2_9 if self.strict_gate is None else self.strict_gate


def of_deployment(deployment: Json) -> Controller:
    containers = list_at(deployment, "spec", "template", "spec", "containers")
    manager = next((c for c in containers if NAME in text_at(c, "image")), None)
    manager = manager or next(iter(containers), None)
    # The controller's 1.N belongs to Flux 2.N.
    minor = _minor(r".*:v1\.(\d+)\.", text_at(manager, "image")) or _flux_minor(
        text_at(deployment, "metadata", "labels", "app.kubernetes.io/version")
    )
    return _with_arguments(minor, " ".join(map(str, list_at(manager, "args"))))


def of_instance(spec: Json) -> Controller:
    patches = [
        text_at(patch, "patch")
        for patch in list_at(spec, "kustomize", "patches")
        if NAME in text_at(patch, "target", "name") or not text_at(patch, "target", "name")
    ]
    if value_at(spec, "cluster", "multitenant") is True:
        patches.insert(0, "--no-cross-namespace-refs --no-remote-bases")
    return _with_arguments(_flux_minor(text_at(spec, "distribution", "version")), " ".join(patches))


def configured(found: Controller, settings: ClusterSettings) -> Controller:
    gate = settings.strict_substitution
    return replace(
        found,
        minor=_flux_minor(settings.flux_version) or found.minor,
        strict_gate=found.strict_gate if gate is None else gate,
    )


def _flux_minor(version: str) -> int | None:
    return _minor(r"[v~=]*2\.(\d+)", version)


def _minor(pattern: str, text: str) -> int | None:
    match = re.match(pattern, text)
    return int(match[1]) if match else None


def _with_arguments(minor: int | None, arguments: str) -> Controller:
    gates = _STRICT.findall(arguments)
    return Controller(
        minor or Controller.minor,
        _is_true(gates[-1]) if gates else None,
        _has_flag(arguments, "--no-remote-bases"),
        _has_flag(arguments, "--no-cross-namespace-refs"),
    )


def _has_flag(arguments: str, flag: str) -> bool:
    values = re.findall(rf"{flag}(?:=(\w+))?", arguments)
    return bool(values) and _is_true(values[-1] or "true")


def _is_true(word: str) -> bool:
    return word.lower() in ("1", "t", "true")
