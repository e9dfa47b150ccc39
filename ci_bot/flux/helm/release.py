"""What helm-controller makes of a HelmRelease's spec."""

import hashlib
from dataclasses import dataclass

from ci_bot.core.objects import Json, map_at, text_at, value_at

GROUP = "helm.toolkit.fluxcd.io"
ACTIONS = ("install", "upgrade")
_LONGEST_NAME = 53


@dataclass(frozen=True)
class Identity:
    """When any of these changes, the release is uninstalled and installed anew."""

    name: str
    namespace: str
    storage_namespace: str

    @classmethod
    def of(cls, release: Json) -> "Identity":
        own, target = text_at(release, "metadata", "namespace"), _spec(release, "targetNamespace")
        name = text_at(release, "metadata", "name")
        name = _spec(release, "releaseName") or (f"{target}-{name}" if target else name)
        if len(name) > _LONGEST_NAME:
            name = f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
        return cls(name, target or own, _spec(release, "storageNamespace") or own)


def crd_policy(release: Json, action: str) -> str:
    """Skip, Create or CreateReplace, for the action `install` or `upgrade`."""
    options = map_at(release, "spec", action)
    return text_at(options, "crds") or ("Skip" if options.get("skipCRDs") is True else "Create")


def installs_crds(release: Json) -> bool:
    return any(crd_policy(release, action) != "Skip" for action in ACTIONS)


def is_switched_off(release: Json, option: str) -> bool:
    """Git does not show whether an install or an upgrade is next, so either one's switch counts."""
    return any(value_at(release, "spec", a, option) is True for a in ACTIONS)


def owner_labels(release: Json) -> Json:
    return {f"{GROUP}/{key}": text_at(release, "metadata", key) for key in ("name", "namespace")}


def is_suspended(release: Json) -> bool:
    return value_at(release, "spec", "suspend") is True


def is_hook(data: Json) -> bool:
    return "helm.sh/hook" in map_at(data, "metadata", "annotations")


def is_kept(data: Json) -> bool:
    """Whether Helm leaves an object in the cluster when the chart no longer has it."""
    policy = text_at(data, "metadata", "annotations", "helm.sh/resource-policy")
    return policy.strip().lower() == "keep"


def _spec(release: Json, field: str) -> str:
    return text_at(release, "spec", field)
