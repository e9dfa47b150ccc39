"""Whether a cluster serves an API version, and what to use instead."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ci_bot.core.matching import ALIKE_FIELDS, nearest
from ci_bot.core.objects import Json
from ci_bot.core.structs import struct
from ci_bot.kube.schemas import catalog, flux_releases
from ci_bot.kube.schemas.catalog import KindSchema
from ci_bot.kube.schemas.catalog import Version as Version
from ci_bot.kube.schemas.catalog import parse_version as parse_version


@struct
class Versions:
    """What a cluster runs. None stands for the version that the shipped schemas are from."""

    kubernetes: Version | None = None
    flux: Version | None = None
    # If so, nothing says that the cluster lacks what the newest Flux has.
    flux_is_assumed: bool = False


@struct
class Unserved:
    """The cluster certainly does not know this API version and kind."""

    # Such as "Kubernetes 1.25".
    removed_in: str = ""
    use_version: str = ""
    use_kind: str = ""
    # Such as "Flux 2.6", if the cluster is too old for it.
    needs: str = ""
    # The controller that would bring its CRD, if the cluster does not run that.
    needs_controller: str = ""
    # It is no slip of anything known, so a release that is newer than ours could have it.
    could_be_added: bool = False


@struct
class NoSchema:
    """The cluster may serve it, but we do not know its fields."""

    # The product whose version differs from that of our schemas, if that is the reason.
    product: str = ""


# The minor version that stopped serving it, for all kinds or for one.
_KUBERNETES_REMOVALS = {
    "apps/v1beta1": 16,
    "apps/v1beta2": 16,
    "extensions/v1beta1": 16,
    "extensions/v1beta1/Ingress": 22,
    "admissionregistration.k8s.io/v1beta1/MutatingWebhookConfiguration": 22,
    "admissionregistration.k8s.io/v1beta1/ValidatingWebhookConfiguration": 22,
    "admissionregistration.k8s.io/v1beta1/ValidatingAdmissionPolicy": 34,
    "admissionregistration.k8s.io/v1beta1/ValidatingAdmissionPolicyBinding": 34,
    "apiextensions.k8s.io/v1beta1": 22,
    "apiregistration.k8s.io/v1beta1": 22,
    "certificates.k8s.io/v1beta1/CertificateSigningRequest": 22,
    "coordination.k8s.io/v1beta1/Lease": 22,
    "networking.k8s.io/v1beta1/Ingress": 22,
    "networking.k8s.io/v1beta1/IngressClass": 22,
    "rbac.authorization.k8s.io/v1beta1": 22,
    "scheduling.k8s.io/v1beta1/PriorityClass": 22,
    "storage.k8s.io/v1beta1/CSIDriver": 22,
    "storage.k8s.io/v1beta1/CSINode": 22,
    "storage.k8s.io/v1beta1/StorageClass": 22,
    "storage.k8s.io/v1beta1/VolumeAttachment": 22,
    "autoscaling/v2beta1": 25,
    "batch/v1beta1": 25,
    "discovery.k8s.io/v1beta1": 25,
    "events.k8s.io/v1beta1": 25,
    "node.k8s.io/v1beta1": 25,
    "policy/v1beta1": 25,
    "autoscaling/v2beta2": 26,
    "flowcontrol.apiserver.k8s.io/v1beta1": 26,
    "storage.k8s.io/v1beta1/CSIStorageCapacity": 27,
    "flowcontrol.apiserver.k8s.io/v1beta2": 29,
    "flowcontrol.apiserver.k8s.io/v1beta3": 32,
}
_VERSION = re.compile(r"v(\d{1,4})(?:(alpha|beta)(\d{1,4}))?")


def is_built_in(group: str, kind: str) -> bool:
    """Whether no CRD can define this kind. The group of a CRD has a dot."""
    return "." not in group or kind in catalog.built_in_kinds().get(group, {})


def not_yet_removed(running: Version | None) -> Iterator[tuple[str, str, str]]:
    """The group, version and kind of each old API that a version of Kubernetes still serves."""
    for name, removed in _KUBERNETES_REMOVALS.items():
        if (running or catalog.shipped_version("kubernetes")) < (1, removed):
            group, version, *named = name.split("/")
            gone = ["PodSecurityPolicy"] if group == "policy" else []
            kinds = named or [*catalog.built_in_kinds().get(group, ()), *gone]
            yield from ((group, version, kind) for kind in kinds)


def find_schema(
    api_version: str,
    kind: str,
    versions: Versions,
    crd: Json | None = None,
    inline_source: str = "",
) -> KindSchema | Unserved | NoSchema:
    """`crd` is the cluster's own definition of the kind, which wins over a shipped one."""
    group, _, version = api_version.rpartition("/")
    if crd is not None:
        return catalog.crd_schema(crd, version) or _unserved_by(crd, api_version)
    if shipped := catalog.flux_crds(group):
        return _flux_schema(shipped, api_version, kind, versions, inline_source)
    if "." not in group or group in catalog.built_in_kinds():
        return _kubernetes_schema(api_version, kind, versions.kubernetes)
    if group == "kustomize.config.k8s.io":
        return Unserved()  # a file for kustomize that was listed as a resource
    return NoSchema()


def _unserved_by(crd: Json, api_version: str) -> Unserved:
    group = api_version.rpartition("/")[0]
    minor = flux_releases.REMOVED_IN.get(api_version)
    use = _best(f"{group}/{version}" for version in catalog.served_versions(crd))
    return Unserved(f"Flux 2.{minor}" if minor else "", use)


def _flux_schema(
    shipped: dict[str, Json], api_version: str, kind: str, versions: Versions, inline_source: str
) -> KindSchema | Unserved | NoSchema:
    group, _, version = api_version.rpartition("/")
    minor = (versions.flux or catalog.shipped_version("flux"))[1]
    is_newer = minor > flux_releases.NEWEST
    if kind not in shipped:
        meant = nearest(kind, shipped, ALIKE_FIELDS)
        if meant:
            return Unserved(use_kind=meant)
        is_known = kind in catalog.flux_kinds()
        return NoSchema("Flux") if is_newer else Unserved(could_be_added=not is_known)
    removed = flux_releases.REMOVED_IN.get(api_version)
    if removed and minor >= removed:
        return _unserved_by(shipped[kind], api_version)
    since, earlier = flux_releases.SERVED_SINCE.get(f"{kind}/{version}", (0, ""))
    if minor < since:
        return Unserved(use_version=earlier and f"{group}/{earlier}", needs=f"Flux 2.{since}")
    crd = flux_releases.crd_of(
        group, kind, flux_releases.NEWEST if versions.flux_is_assumed else minor, inline_source
    )
    if schema := catalog.crd_schema(crd, version):
        return schema
    newest = max(map(_maturity, catalog.served_versions(crd)))
    was_prerelease = minor < flux_releases.OLDEST and _is_prerelease(version)
    if removed or was_prerelease or (is_newer and _maturity(version) > newest):
        return NoSchema("Flux")
    return replace(_unserved_by(crd, api_version), could_be_added=_maturity(version) > newest)


def _kubernetes_schema(
    api_version: str, kind: str, running: Version | None
) -> KindSchema | Unserved | NoSchema:
    if schema := catalog.built_in_schema(api_version, kind):
        return schema
    group, _, version = api_version.rpartition("/")
    ours, groups = catalog.shipped_version("kubernetes"), catalog.built_in_kinds()
    homes = [group] if kind in groups.get(group, {}) else [g for g in groups if kind in groups[g]]
    use = _best(f"{home}/{v}".lstrip("/") for home in homes for v in groups[home][kind])
    removed = _KUBERNETES_REMOVALS.get(
        f"{api_version}/{kind}", _KUBERNETES_REMOVALS.get(api_version)
    )
    if removed and (running or ours) >= (1, removed):
        return Unserved(f"Kubernetes 1.{removed}", use)
    meant = None if homes else nearest(kind, groups.get(group, {}), ALIKE_FIELDS)
    if not removed and not meant and "." in group and not homes:
        return NoSchema()  # a CRD may add a kind to such a group
    # An API that is not stable yet gets new versions, and loses old ones, in any release.
    plausible = group in groups and not meant and bool(_VERSION.fullmatch(version))
    unsettled = plausible and (_is_prerelease(use) if homes else _is_prerelease(version))
    was_prerelease = plausible and _is_prerelease(version) and running is not None
    if removed or ((unsettled or was_prerelease) and running != ours):
        return NoSchema("Kubernetes")
    is_later = (
        plausible
        and kind[:1].isupper()
        and _maturity(version) > _maturity(use)
        and homes in ([], [group])
    )
    return Unserved(use_version=use, use_kind=meant or "", could_be_added=is_later)


def _is_prerelease(api_version: str) -> bool:
    return _maturity(api_version)[0] < 2


def _maturity(api_version: str) -> tuple[int, int, int]:
    """Kubernetes' own order of preference."""
    found = _VERSION.fullmatch(api_version.rpartition("/")[2])
    if not found:
        return -1, 0, 0
    return ("alpha", "beta", None).index(found[2]), int(found[1]), int(found[3] or 0)


def _best(api_versions: Iterable[str]) -> str:
    return max(api_versions, key=_maturity, default="")
