"""What each kind names, selects and makes. `references` in .ci-bot.yaml adds rows."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from ci_bot.core.config.settings import ReferenceSetting
from ci_bot.core.objects import (
    PODS,
    FieldPath,
    Json,
    ObjectId,
    is_global,
    list_at,
    map_at,
    text_at,
    value_at,
)
from ci_bot.flux.conventions import TRAEFIK_PROVIDER

IMAGES = "image.toolkit.fluxcd.io"
GATEWAYS = "gateway.networking.k8s.io"
NETWORKING = "networking.k8s.io"
MONITORING = "monitoring.coreos.com"
EXTERNAL_SECRETS = "external-secrets.io"
_ALERTS = "notification.toolkit.fluxcd.io"
_SOURCES = "source.toolkit.fluxcd.io"
_KUSTOMIZATION = "Kustomization.kustomize.toolkit.fluxcd.io"
_RELEASE = "HelmRelease.helm.toolkit.fluxcd.io"
_CERTIFICATES = "cert-manager.io"
_ADMISSION, _RBAC = "admissionregistration.k8s.io", "rbac.authorization.k8s.io"
_WEBHOOKS_SERVICE = "webhooks[].clientConfig.service.name"
_STORAGE_CLASS = "StorageClass.storage.k8s.io"

ROUTES = tuple(f"{protocol}Route" for protocol in ("HTTP", "GRPC", "TLS", "TCP", "UDP"))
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
    "priorityClassName": "PriorityClass.scheduling.k8s.io",
    "runtimeClassName": "RuntimeClass.node.k8s.io",
}

# Rows are (kind, field, target), with kinds as Kind.group. Where one field can name several kinds,
# the first row is the one that counts if no `kind` is written.
_NAMES = (
    *(
        (f"{kind}.{group}", ".".join((*pod, "spec", field)), target)
        for (group, kind), pod in PODS.items()
        for field, target in _IN_A_POD.items()
    ),
    *(
        (kind, "spec.serviceAccountName", "ServiceAccount")
        for kind in (_KUSTOMIZATION, _RELEASE, "ResourceSet.fluxcd.controlplane.io")
    ),
    (_KUSTOMIZATION, "spec.decryption.secretRef.name", "Secret"),
    *(
        (f"{kind}.{_SOURCES}", f"spec.{field}.name", "Secret")
        for kind in ("GitRepository", "OCIRepository", "HelmRepository", "Bucket")
        for field in ("secretRef", "certSecretRef", "proxySecretRef")
    ),
    *(
        (f"{kind}WebhookConfiguration.{_ADMISSION}", _WEBHOOKS_SERVICE, "Service")
        for kind in ("Validating", "Mutating")
    ),
    (f"RoleBinding.{_RBAC}", "roleRef.name", f"Role.{_RBAC}"),
    (f"ImagePolicy.{IMAGES}", "spec.imageRepositoryRef.name", f"ImageRepository.{IMAGES}"),
    (f"ImageRepository.{IMAGES}", "spec.secretRef.name", "Secret"),
    (f"ImageUpdateAutomation.{IMAGES}", "spec.sourceRef.name", f"GitRepository.{_SOURCES}"),
    (f"Alert.{_ALERTS}", "spec.providerRef.name", f"Provider.{_ALERTS}"),
    (f"Provider.{_ALERTS}", "spec.secretRef.name", "Secret"),
    (f"Receiver.{_ALERTS}", "spec.secretRef.name", "Secret"),
    ("HorizontalPodAutoscaler.autoscaling", "spec.scaleTargetRef.name", "Deployment.apps"),
    ("HorizontalPodAutoscaler.autoscaling", "spec.scaleTargetRef.name", "StatefulSet.apps"),
    (f"Ingress.{NETWORKING}", "spec.defaultBackend.service.name", "Service"),
    (f"Ingress.{NETWORKING}", "spec.rules[].http.paths[].backend.service.name", "Service"),
    (f"Ingress.{NETWORKING}", "spec.ingressClassName", f"IngressClass.{NETWORKING}"),
    (f"Ingress.{NETWORKING}", "spec.tls[].secretName", "Secret"),
    *((f"{kind}.{GATEWAYS}", "spec.rules[].backendRefs[].name", "Service") for kind in ROUTES),
    (f"HTTPRoute.{GATEWAYS}", "spec.rules[].filters[].requestMirror.backendRef.name", "Service"),
    *((f"{kind}.{GATEWAYS}", "spec.parentRefs[].name", f"Gateway.{GATEWAYS}") for kind in ROUTES),
    (f"Gateway.{GATEWAYS}", "spec.gatewayClassName", f"GatewayClass.{GATEWAYS}"),
    (f"Gateway.{GATEWAYS}", "spec.listeners[].tls.certificateRefs[].name", "Secret"),
    ("Route.route.openshift.io", "spec.to.name", "Service"),
    ("Route.route.openshift.io", "spec.alternateBackends[].name", "Service"),
    *(
        (f"{kind}.{EXTERNAL_SECRETS}", field, f"{store}.{EXTERNAL_SECRETS}")
        for kind, field in (
            ("ExternalSecret", "spec.secretStoreRef.name"),
            ("ExternalSecret", "spec.data[].sourceRef.storeRef.name"),
            ("ExternalSecret", "spec.dataFrom[].sourceRef.storeRef.name"),
            ("PushSecret", "spec.secretStoreRefs[].name"),
        )
        for store in ("SecretStore", "ClusterSecretStore")
    ),
    (f"Certificate.{_CERTIFICATES}", "spec.issuerRef.name", f"Issuer.{_CERTIFICATES}"),
    (f"Certificate.{_CERTIFICATES}", "spec.issuerRef.name", f"ClusterIssuer.{_CERTIFICATES}"),
    *(
        (kind, rf"metadata.annotations.cert-manager\.io/{note}", f"{issuer}.{_CERTIFICATES}")
        for kind in (f"Ingress.{NETWORKING}", f"Gateway.{GATEWAYS}")
        for note, issuer in (("issuer", "Issuer"), ("cluster-issuer", "ClusterIssuer"))
    ),
    ("PersistentVolumeClaim", "spec.storageClassName", _STORAGE_CLASS),
    ("StatefulSet.apps", "spec.volumeClaimTemplates[].spec.storageClassName", _STORAGE_CLASS),
    ("IngressRoute.traefik.io", "spec.routes[].middlewares[].name", "Middleware.traefik.io"),
    ("IngressRoute.traefik.io", "spec.routes[].services[].name", "Service"),
    ("ScaledObject.keda.sh", "spec.scaleTargetRef.name", "Deployment.apps"),
    ("ScaledObject.keda.sh", "spec.scaleTargetRef.name", "StatefulSet.apps"),
    ("ReplicationSource.volsync.backube", "spec.sourcePVC", "PersistentVolumeClaim"),
)
_SELECTS = (
    ("Service", "spec.selector", "Pod"),
    ("PodDisruptionBudget.policy", "spec.selector", "Pod"),
    (f"NetworkPolicy.{NETWORKING}", "spec.podSelector", "Pod"),
    (f"PodMonitor.{MONITORING}", "spec.selector", "Pod"),
    (f"ServiceMonitor.{MONITORING}", "spec.selector", "Service"),
)
# Flux itself waits for, or reads, these. `*` takes the `kind` beside the name.
_DEPENDS = [(each, "spec.dependsOn[].name", each) for each in (_KUSTOMIZATION, _RELEASE)]
_TAKES_FILES = [
    (kind, f"spec.{field}.name", f"*.{_SOURCES}")
    for kind, field in (
        (_KUSTOMIZATION, "sourceRef"),
        (_RELEASE, "chartRef"),
        (_RELEASE, "chart.spec.sourceRef"),
        (f"HelmChart.{_SOURCES}", "sourceRef"),
        ("ArtifactGenerator.source.extensions.fluxcd.io", "sources[]"),
    )
]
_TAKES_VALUES = [
    (_KUSTOMIZATION, "spec.postBuild.substituteFrom[].name", "*"),
    (_RELEASE, "spec.valuesFrom[].name", "*"),
]
# Where the field is not set, what is made takes the name of its maker.
_MAKES = (
    (f"ExternalSecret.{EXTERNAL_SECRETS}", "spec.target.name", "Secret"),
    (f"ClusterExternalSecret.{EXTERNAL_SECRETS}", "spec.externalSecretSpec.target.name", "Secret"),
    ("SealedSecret.bitnami.com", "spec.template.metadata.name", "Secret"),
    ("OnePasswordItem.onepassword.com", "metadata.name", "Secret"),
    ("VaultStaticSecret.secrets.hashicorp.com", "spec.destination.name", "Secret"),
    ("VaultDynamicSecret.secrets.hashicorp.com", "spec.destination.name", "Secret"),
    ("DopplerSecret.secrets.doppler.com", "spec.managedSecret.name", "Secret"),
    ("InfisicalSecret.secrets.infisical.com", "spec.managedSecretReference.secretName", "Secret"),
    ("SopsSecret.isindir.github.com", "spec.secretTemplates[].name", "Secret"),
    (f"Certificate.{_CERTIFICATES}", "spec.secretName", "Secret"),
    ("Bundle.trust.cert-manager.io", "metadata.name", "ConfigMap"),
    ("Bundle.trust.cert-manager.io", "metadata.name", "Secret"),
    ("Terraform.infra.contrib.fluxcd.io", "spec.writeOutputsToSecret.name", "Secret"),
    ("StatefulSet.apps", "spec.volumeClaimTemplates[].metadata.name", "PersistentVolumeClaim"),
    ("Middleware.traefik.io", "metadata.name", f"Middleware.{TRAEFIK_PROVIDER}"),
    ("Middleware.traefik.containo.us", "metadata.name", f"Middleware.{TRAEFIK_PROVIDER}"),
    (_RELEASE, "spec.install.createNamespace", "Namespace"),
)
# These make their object in other namespaces than their own.
_MAKING_ELSEWHERE = (
    "ClusterExternalSecret",
    "Bundle",
    "DopplerSecret",
    "InfisicalSecret",
    "Middleware",
)


def _rows(relation: Any, rows: Iterable[tuple[str, str, str]]) -> Iterator[ReferenceSetting]:
    for source, field, target in rows:
        kind, _, group = source.partition(".")
        target_kind, _, target_group = target.partition(".")
        anywhere = is_global(target_kind) or kind in _MAKING_ELSEWHERE
        yield ReferenceSetting(kind, field, target_kind, group, target_group, anywhere, relation)


BUILT_IN = (
    *_rows("names", _NAMES),
    *_rows("selects", _SELECTS),
    *_rows("makes", _MAKES),
    *_rows("depends", _DEPENDS),
    *_rows("source", _TAKES_FILES),
    *_rows("values", _TAKES_VALUES),
)


def fields_of(data: object, field: str) -> Iterator[FieldPath]:
    """The paths that a row's field stands for, where they hold anything."""
    found: list[tuple[FieldPath, object]] = [((), data)]
    for step in _steps(field):
        key = step.removesuffix("[]")
        found = [((*path, key), inner) for path, each in found if (inner := value_at(each, key))]
        if not found:
            break
        if key != step:
            found = [((*p, n), item) for p, each in found for n, item in enumerate(list_at(each))]
    return (path for path, each in found if each)


@cache
def _steps(field: str) -> list[str]:
    return [each.replace("\\.", ".") for each in re.split(r"(?<!\\)\.", field)]


def made_by(row: ReferenceSetting, maker: ObjectId, data: Json) -> dict[ObjectId, FieldPath]:
    """With the field that names each. Without a namespace, it may be made in any."""
    names = {text_at(data, *field): field for field in fields_of(data, row.field)}
    if maker.group_kind == ("apps", "StatefulSet"):
        # The first replica's claim stands for all of them.
        names = {f"{name}-{maker.name}-0": field for name, field in names.items()}
    elif maker.kind == "Middleware":
        names = {f"{maker.namespace}-{name}": field for name, field in names.items()}
    elif maker.kind == "HelmRelease":
        target = text_at(data, "spec", "targetNamespace") or maker.namespace
        names = {target: next(iter(names.values()))} if names else {}
    elif not names:
        names = {maker.name: ("metadata", "name")}
    namespace = "" if row.cluster_wide else maker.namespace
    return {
        ObjectId(row.target_group, row.target_kind, namespace, name, maker.destination): field
        for name, field in names.items()
    }


def keys_made_by(maker: ObjectId, data: Json) -> set[str]:
    """The keys of the Secret that it makes. Empty if git does not show them all."""
    spec = map_at(data, "spec")
    if maker.group_kind == (EXTERNAL_SECRETS, "ExternalSecret"):
        return _keys_of_external_secret(spec)
    if maker.group_kind == (_CERTIFICATES, "Certificate"):
        has_more = spec.get("keystores") or spec.get("additionalOutputFormats")
        return set() if has_more else {"tls.crt", "tls.key", "ca.crt"}
    if maker.group_kind == ("bitnami.com", "SealedSecret"):
        return {*map_at(spec, "encryptedData"), *map_at(spec, "template", "data")}
    return set()


def _keys_of_external_secret(spec: Json) -> set[str]:
    template = map_at(spec, "target", "template")
    if template.get("templateFrom") or text_at(spec, "target", "creationPolicy") == "Merge":
        return set()
    written = set(map_at(template, "data"))
    if any("{{" in str(key) for key in written):
        return set()
    if written and template.get("mergePolicy") != "Merge":
        return written
    if spec.get("dataFrom"):
        return set()
    return written | {text_at(each, "secretKey") for each in list_at(spec, "data")}
