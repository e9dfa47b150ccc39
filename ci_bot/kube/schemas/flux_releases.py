"""How each minor release of Flux 2 differs from the one that the shipped schemas are from."""

import copy

from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json
from ci_bot.kube.schemas import catalog

OLDEST, NEWEST = 2, 9

# The release that stopped serving an API version.
REMOVED_IN = {
    "helm.toolkit.fluxcd.io/v2beta1": 7,
    "image.toolkit.fluxcd.io/v1beta1": 7,
    "kustomize.toolkit.fluxcd.io/v1beta1": 7,
    "notification.toolkit.fluxcd.io/v1beta1": 7,
    "source.toolkit.fluxcd.io/v1beta1": 7,
    "helm.toolkit.fluxcd.io/v2beta2": 8,
    "kustomize.toolkit.fluxcd.io/v1beta2": 8,
    "source.toolkit.fluxcd.io/v1beta2": 8,
    "image.toolkit.fluxcd.io/v1beta2": 9,
    "notification.toolkit.fluxcd.io/v1beta2": 9,
}
# The release that first served a kind's version, and the version to use before that.
SERVED_SINCE = {
    ("HelmRelease", "v2"): (3, "v2beta2"),
    ("HelmChart", "v1"): (3, "v1beta2"),
    ("HelmRepository", "v1"): (3, "v1beta2"),
    ("ImageUpdateAutomation", "v1beta2"): (3, "v1beta1"),
    ("Bucket", "v1"): (4, "v1beta2"),
    ("OCIRepository", "v1"): (6, "v1beta2"),
    ("ImagePolicy", "v1"): (7, "v1beta2"),
    ("ImageRepository", "v1"): (7, "v1beta2"),
    ("ImageUpdateAutomation", "v1"): (7, "v1beta2"),
    ("ArtifactGenerator", "v1beta1"): (7, ""),
    ("ExternalArtifact", "v1"): (7, ""),
}
# The fields of `spec` that each release added. A list's entries count as the list.
FIELDS_SINCE = {
    "Bucket": {7: "serviceAccountName"},
    "GitRepository": {4: "provider", 6: "sparseCheckout", 7: "serviceAccountName"},
    "HelmRelease": {
        4: "install.disableSchemaValidation upgrade.disableSchemaValidation",
        5: "install.disableTakeOwnership upgrade.disableTakeOwnership",
        7: "commonMetadata dependsOn.readyExpr install.strategy upgrade.strategy "
        "kubeConfig.configMapRef",
        8: "healthCheckExprs waitStrategy install.serverSideApply upgrade.serverSideApply "
        "rollback.serverSideApply",
    },
    "ImagePolicy": {6: "digestReflectionPolicy interval", 7: "suspend"},
    "ImageRepository": {4: "proxySecretRef"},
    "ImageUpdateAutomation": {5: "git.commit.messageTemplateValues"},
    "Kustomization": {
        3: "namePrefix nameSuffix",
        5: "deletionPolicy healthCheckExprs",
        6: "decryption.serviceAccountName",
        7: "dependsOn.readyExpr ignoreMissingComponents kubeConfig.configMapRef",
    },
    "Provider": {6: "commitStatusExpr serviceAccountName", 7: "proxySecretRef"},
    "Receiver": {5: "resourceFilter"},
}

_TEXT: Json = {"type": "string"}
_TEXT_MAP: Json = {"type": "object", "additionalProperties": _TEXT}
_ANYTHING: Json = {"type": "object", catalog.PRESERVE: True}


def _one_of(words: str) -> Json:
    return _TEXT | {"enum": words.split()}


def _list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


def _object(*required: str, **fields: Json) -> Json:
    return {"type": "object", "properties": fields} | (
        {"required": [*required]} if required else {}
    )


_TARGET = "annotationSelector group kind labelSelector name namespace version"
_RECEIVERS = "generic generic-hmac generic-oidc github gitlab bitbucket harbor dockerhub quay gcr"
# What 2.9 adds or alters, until the shipped schemas are its own.
_IN_2_9: dict[str, dict[str, Json]] = {
    "ArtifactGenerator": {
        "artifacts.name": _TEXT | {"maxLength": 253, "minLength": 1},
        "commonMetadata": _object(annotations=_TEXT_MAP, labels=_TEXT_MAP),
        "pathPattern": _TEXT | {"pattern": "^@[a-z0-9]([a-z0-9_-]*[a-z0-9])?/"},
    },
    "GitRepository": {"provider": _one_of("generic aws azure github")},
    "HelmRelease": {
        "postRenderStrategy": _one_of("nohooks combined separate"),
        "upgrade.chartNameChangeStrategy": _one_of("InPlaceUpdate Reinstall"),
        "valuesFrom.literal": {"type": "boolean"},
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
        "type": _one_of(f"{_RECEIVERS} nexus acr cdevents"),
    },
}


def brought_by(kind: str, field: str) -> int | None:
    """The release that added a field of `spec`, if it came after 2.2."""
    added = FIELDS_SINCE.get(kind, {}).items()
    minor = next((minor for minor, fields in added if field in fields.split()), None)
    return NEWEST if field in _IN_2_9.get(kind, ()) else minor


@memoized
def crd_of(group: str, kind: str, minor: int) -> Json:
    """A shipped CRD, with the fields of one release."""
    shipped = catalog.flux_crds(group)[kind]
    later = (fields for since, fields in FIELDS_SINCE.get(kind, {}).items() if since > minor)
    edits: dict[str, Json | None] = dict.fromkeys(" ".join(later).split())
    edits |= _IN_2_9.get(kind, {}) if minor >= NEWEST else {}
    crd = copy.deepcopy(shipped) if edits else shipped
    for version in crd["spec"]["versions"]:
        for field, schema in edits.items():
            _set(version["schema"]["openAPIV3Schema"], f"spec.{field}", schema)
    return crd


def _set(holder: Json, field: str, schema: Json | None) -> None:
    *way, name = field.split(".")
    for step in way:
        holder = holder.get("properties", {}).get(step, {})
        holder = holder.get("items", holder)
    if schema:
        holder.get("properties", {})[name] = schema
    elif holder.get("properties", {}).pop(name, None):
        # A rule that reads a field which is not there does not compile.
        rules = holder.get("x-kubernetes-validations", [])
        rules[:] = [each for each in rules if name not in each["rule"]]
