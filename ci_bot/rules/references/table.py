"""The fields by which one object names another. `references` in .ci-bot.yaml adds to them."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from ci_bot.core.config.settings import ReferenceSetting
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import FieldPath, ObjectId, list_at, text_at, value_at
from ci_bot.flux.sources import GROUP as SOURCES
from ci_bot.rules.api import Change
from ci_bot.rules.api.objects import GENERATOR, HELM_RELEASE, KUSTOMIZATION, RESOURCE_SET, Manifest

IMAGES = "image.toolkit.fluxcd.io"
_ALERTS = "notification.toolkit.fluxcd.io"
_GATEWAYS = "gateway.networking.k8s.io"

_POD_SPECS = {
    ("", "Pod"): "spec",
    ("batch", "Job"): "spec.template.spec",
    ("batch", "CronJob"): "spec.jobTemplate.spec.template.spec",
    **{
        ("apps", kind): "spec.template.spec"
        for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
    },
}
_IN_A_CONTAINER = {
    "env[].valueFrom.configMapKeyRef.name": "ConfigMap",
    "env[].valueFrom.secretKeyRef.name": "Secret",
    "envFrom[].configMapRef.name": "ConfigMap",
    "envFrom[].secretRef.name": "Secret",
}
_IN_A_POD = {
    **{f"containers[].{field}": kind for field, kind in _IN_A_CONTAINER.items()},
    **{f"initContainers[].{field}": kind for field, kind in _IN_A_CONTAINER.items()},
    "volumes[].configMap.name": "ConfigMap",
    "volumes[].secret.secretName": "Secret",
    "volumes[].projected.sources[].configMap.name": "ConfigMap",
    "volumes[].projected.sources[].secret.name": "Secret",
    "volumes[].persistentVolumeClaim.claimName": "PersistentVolumeClaim",
    "imagePullSecrets[].name": "Secret",
    "serviceAccountName": "ServiceAccount",
}
BUILT_IN = (
    ReferenceSetting(
        "ImagePolicy", "spec.imageRepositoryRef.name", "ImageRepository", IMAGES, IMAGES
    ),
    ReferenceSetting("Alert", "spec.providerRef.name", "Provider", _ALERTS, _ALERTS),
    *(
        ReferenceSetting(kind, "spec.serviceAccountName", "ServiceAccount", group, "")
        for group, kind in (KUSTOMIZATION, HELM_RELEASE, RESOURCE_SET)
    ),
    *(
        ReferenceSetting(
            "HorizontalPodAutoscaler", "spec.scaleTargetRef.name", kind, "autoscaling", "apps"
        )
        for kind in ("Deployment", "StatefulSet")
    ),
    *(
        ReferenceSetting(kind, f"{spec}.{field}", target, group, "")
        for (group, kind), spec in _POD_SPECS.items()
        for field, target in _IN_A_POD.items()
    ),
    *(
        ReferenceSetting(
            "Ingress", f"spec.{backend}.service.name", "Service", "networking.k8s.io", ""
        )
        for backend in ("defaultBackend", "rules[].http.paths[].backend")
    ),
    *(
        ReferenceSetting(
            f"{protocol}Route", "spec.rules[].backendRefs[].name", "Service", _GATEWAYS, ""
        )
        for protocol in ("HTTP", "GRPC", "TLS", "TCP", "UDP")
    ),
    *(
        ReferenceSetting("Route", f"spec.{backend}.name", "Service", "route.openshift.io", "")
        for backend in ("to", "alternateBackends[]")
    ),
)

_SOURCE_FIELDS = ("sourceRef", "chartRef", "chart.spec.sourceRef", "sources[]")
TAKING_FILES = (KUSTOMIZATION, HELM_RELEASE, (SOURCES, "HelmChart"), GENERATOR)


class Link(NamedTuple):
    manifest: Manifest
    field: FieldPath
    # Its group is `*` if the table gives none.
    target: ObjectId

    # The change writes this reference.
    new: bool = True

    def names(self, identity: ObjectId) -> bool:
        return identity.is_named_by(self.target)


class Table:
    def __init__(self, rows: Iterable[ReferenceSetting]) -> None:
        self._rows: dict[str, list[ReferenceSetting]] = {}
        for row in rows:
            self._rows.setdefault(row.kind, []).append(row)

    def kinds_that_name(self, target_kind: str) -> list[str]:
        rows = self._rows.items()
        return [
            kind for kind, some in rows if any(r.target_kind in ("*", target_kind) for r in some)
        ]

    def links(self, manifest: Manifest) -> Iterator[Link]:
        for row in self._rows.get(manifest.id.kind, ()):
            if row.group not in ("*", manifest.id.group):
                continue
            for field in _fields(manifest.data, row.field.split("."), ()):
                target = _target(manifest, field, row)
                # Flux takes a placeholder that is left in its own references as it is.
                is_open = "${" in str(target) and not row.target_group.endswith(".fluxcd.io")
                if target and not is_open and not any(map(is_unknown, target)):
                    yield Link(manifest, field, target)

    def concerned(
        self, change: Change, kind: tuple[str, str], removed: Collection[ObjectId]
    ) -> Iterator[Link]:
        """The references of one kind that the change writes, and those whose target it removes."""
        touched = {
            each.id: each for each in change.objects if each.after and each.id.group_kind == kind
        }
        manifests = {identity: each.manifest for identity, each in touched.items()}
        if removed or change.everything:
            manifests |= {each.id: each for each in change.head.of_kind(*kind)}
        for identity, manifest in manifests.items():
            before = touched[identity].before if identity in touched else manifest
            known = {each.target for each in self.links(before)} if before else set()
            for link in self.links(manifest):
                if link.target not in known or link.target in removed or change.everything:
                    yield link._replace(new=link.target not in known)


DEPENDENCIES = Table(
    ReferenceSetting(kind, "spec.dependsOn[].name", kind, group, group)
    for group, kind in (KUSTOMIZATION, HELM_RELEASE)
)
SOURCE_REFS = Table(
    ReferenceSetting(kind, f"spec.{field}.name", "*", group, SOURCES)
    for group, kind in TAKING_FILES
    for field in _SOURCE_FIELDS
)


def _fields(data: Any, steps: list[str], path: FieldPath) -> Iterator[FieldPath]:
    if not steps:
        yield from [path] if text_at(data) else []
        return
    key = steps[0].removesuffix("[]")
    if key == steps[0]:
        yield from _fields(value_at(data, key), steps[1:], (*path, key))
    else:
        for index, item in enumerate(list_at(data, key)):
            yield from _fields(item, steps[1:], (*path, key, index))


def _target(manifest: Manifest, field: FieldPath, row: ReferenceSetting) -> ObjectId | None:
    """As in Kubernetes' own references, fields beside the name can qualify it."""
    beside = value_at(manifest.data, *field[:-1])
    qualifiers = beside if field[-1] == "name" else None
    kind = text_at(qualifiers, "kind") if row.target_kind == "*" else row.target_kind
    if (
        value_at(beside, "optional") is True
        # The ServiceAccount is then another cluster's.
        or value_at(beside, "kubeConfig") is not None
        or text_at(qualifiers, "kind") not in ("", kind)
        or (row.target_group != "*" and text_at(qualifiers, "group") not in ("", row.target_group))
        # The AWS load balancer controller takes such a backend for the name of an action.
        or text_at(qualifiers, "port", "name") == "use-annotation"
    ):
        return None
    namespace = text_at(qualifiers, "namespace") or manifest.id.namespace
    name, destination = text_at(manifest.data, *field), manifest.id.destination
    return ObjectId(
        row.target_group, kind, "" if row.cluster_wide else namespace, name, destination
    )
