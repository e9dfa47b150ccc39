"""What each minor release of Flux 2 brought. To follow a new one, add its entry."""

from dataclasses import field

from ci_bot.core.objects import Json
from ci_bot.core.structs import struct
from ci_bot.kube.schemas.catalog import PRESERVE, Version


@struct
class FluxRelease:
    helm: Version
    # The oldest minor version of Kubernetes that it supports.
    kubernetes: int
    # The first minor version of Flux Operator's manifests that holds it.
    operator: int
    # API versions that it no longer serves, without `.toolkit.fluxcd.io`.
    removes: str = ""
    # For each new Kind/version, the version before it.
    serves: dict[str, str] = field(default_factory=dict)
    # New fields of `spec` that the shipped schemas have. A list's entries count as the list.
    fields: dict[str, str] = field(default_factory=dict)
    # For a Kind, or a Kind/version, how its fields differ from the shipped ones. None removes one.
    edits: dict[str, dict[str, Json | None]] = field(default_factory=dict)
    # New feature gates, by the first word of the controller's name.
    gates: dict[str, str] = field(default_factory=dict)


_TEXT: Json = {"type": "string"}
_TEXT_MAP: Json = {"type": "object", "additionalProperties": _TEXT}
_ANYTHING: Json = {"type": "object", PRESERVE: True}
_SWITCH: Json = {"type": "boolean"}


def _also(words: str) -> Json:
    """More values for a field that has a choice of them."""
    return {"also": words.split()}


def _one_of(words: str) -> Json:
    return _TEXT | {"enum": words.split()}


def _list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


def _object(*required: str, **fields: Json) -> Json:
    return {"type": "object", "properties": fields} | (
        {"required": [*required]} if required else {}
    )


_TARGET = "annotationSelector group kind labelSelector name namespace version"
_OF_APPLIERS = "AdditiveCELDependencyCheck ExternalArtifact DisableConfigWatchers"

RELEASES = {
    2: FluxRelease(
        helm=(3, 13),
        kubernetes=26,
        operator=0,
        gates={
            "source": "CacheSecretsAndConfigMaps",
            "kustomize": "CacheSecretsAndConfigMaps DisableStatusPollerCache "
            "DisableFailFastBehavior",
            "helm": "CacheSecretsAndConfigMaps DetectDrift CorrectDrift AllowDNSLookups OOMWatch "
            "AdoptLegacyReleases",
        },
    ),
    3: FluxRelease(
        helm=(3, 14),
        kubernetes=28,
        operator=1,
        serves={
            "HelmRelease/v2": "v2beta2",
            "HelmChart/v1": "v1beta2",
            "HelmRepository/v1": "v1beta2",
            "ImageUpdateAutomation/v1beta2": "v1beta1",
        },
        fields={"Kustomization": "namePrefix nameSuffix"},
        gates={"kustomize": "StrictPostBuildSubstitutions"},
    ),
    4: FluxRelease(
        helm=(3, 16),
        kubernetes=29,
        operator=10,
        serves={"Bucket/v1": "v1beta2"},
        fields={
            "GitRepository": "provider",
            "HelmRelease": "install.disableSchemaValidation upgrade.disableSchemaValidation",
            "ImageRepository": "proxySecretRef",
        },
    ),
    5: FluxRelease(
        helm=(3, 17),
        kubernetes=30,
        operator=15,
        fields={
            "HelmRelease": "install.disableTakeOwnership upgrade.disableTakeOwnership",
            "ImageUpdateAutomation": "git.commit.messageTemplateValues",
            "Kustomization": "deletionPolicy healthCheckExprs",
            "Receiver": "resourceFilter",
        },
        gates={"kustomize": "GroupChangeLog"},
    ),
    6: FluxRelease(
        helm=(3, 17),
        kubernetes=31,
        operator=21,
        serves={"OCIRepository/v1": "v1beta2"},
        fields={
            "GitRepository": "sparseCheckout",
            "ImagePolicy": "digestReflectionPolicy interval",
            "Kustomization": "decryption.serviceAccountName",
            "Provider": "commitStatusExpr serviceAccountName",
        },
        gates={
            "source": "ObjectLevelWorkloadIdentity",
            "kustomize": "ObjectLevelWorkloadIdentity",
            "helm": "DisableChartDigestTracking",
        },
    ),
    7: FluxRelease(
        helm=(3, 19),
        kubernetes=32,
        operator=30,
        removes="helm/v2beta1 image/v1beta1 kustomize/v1beta1 notification/v1beta1 source/v1beta1",
        serves={
            "ImagePolicy/v1": "v1beta2",
            "ImageRepository/v1": "v1beta2",
            "ImageUpdateAutomation/v1": "v1beta2",
            "ArtifactGenerator/v1beta1": "",
            "ExternalArtifact/v1": "",
        },
        fields={
            "Bucket": "serviceAccountName",
            "GitRepository": "serviceAccountName",
            "HelmRelease": "commonMetadata dependsOn.readyExpr install.strategy upgrade.strategy "
            "kubeConfig.configMapRef",
            "ImagePolicy": "suspend",
            "Kustomization": "dependsOn.readyExpr ignoreMissingComponents kubeConfig.configMapRef",
            "Provider": "proxySecretRef",
        },
        gates={
            "kustomize": f"{_OF_APPLIERS} CancelHealthCheckOnNewRevision",
            "helm": f"{_OF_APPLIERS} ObjectLevelWorkloadIdentity",
        },
    ),
    8: FluxRelease(
        helm=(4, 2),
        kubernetes=33,
        operator=42,
        removes="helm/v2beta2 kustomize/v1beta2 source/v1beta2",
        fields={
            "HelmRelease": "healthCheckExprs waitStrategy install.serverSideApply "
            "upgrade.serverSideApply rollback.serverSideApply"
        },
        gates={
            "kustomize": "DirectSourceFetch MigrateAPIVersion",
            "helm": "DirectSourceFetch UseHelm3Defaults CancelHealthCheckOnNewRevision "
            "DefaultToRetryOnFailure",
        },
    ),
    9: FluxRelease(
        helm=(4, 2),
        kubernetes=34,
        operator=53,
        removes="image/v1beta2 notification/v1beta2",
        edits={
            "ArtifactGenerator": {
                "artifacts.name": _TEXT | {"maxLength": 253, "minLength": 1},
                "commonMetadata": _object(annotations=_TEXT_MAP, labels=_TEXT_MAP),
                "pathPattern": _TEXT | {"pattern": "^@[a-z0-9]([a-z0-9_-]*[a-z0-9])?/"},
            },
            "GitRepository": {"provider": _also("aws")},
            "HelmRelease": {
                "postRenderStrategy": _one_of("nohooks combined separate"),
                "upgrade.chartNameChangeStrategy": _one_of("InPlaceUpdate Reinstall"),
                "valuesFrom.literal": _SWITCH,
            },
            "ImageUpdateAutomation": {"git.commit.signingKey.type": _one_of("gpg ssh")},
            "Kustomization": {
                "buildMetadata": _list_of(_one_of("originAnnotations transformerAnnotations")),
                "ignore": _list_of(
                    _object(
                        "paths",
                        paths=_list_of(_TEXT),
                        target=_object(**dict.fromkeys(_TARGET.split(), _TEXT)),
                    )
                ),
                "postBuild.substituteStrategy": _one_of("WithVariables Always"),
            },
            "OCIRepository": {"verify.trustedRootSecretRef": _object("name", name=_TEXT)},
            "Receiver": {
                "oidcProviders": _list_of(_ANYTHING),
                "resources.filter": _TEXT,
                "type": _also("generic-oidc"),
            },
        },
    ),
    10: FluxRelease(
        helm=(4, 3),
        kubernetes=35,
        operator=62,
        serves={"Alert/v1": "v1beta3", "Provider/v1": "v1beta3"},
        edits={
            "Alert/v1": {"summary": None},
            "ArtifactGenerator": {
                "artifacts.copy.optional": _SWITCH,
                "artifacts.inputsFrom": _TEXT,
                "artifacts.namespace": _TEXT,
                "managedNamespaces": _ANYTHING,
                "serviceAccountName": _TEXT,
            },
            "HelmRelease": {"chart.kind": _one_of("HelmChart OCIRepository")},
            "ImageUpdateAutomation": {"policyChangeDelay": _TEXT},
            "Provider": {"type": _also("zoom incident.io mastodon")},
            "Provider/v1": {"interval": None},
        },
        gates={"kustomize": "DisableCommitStatusEvent"},
    ),
}
