"""Reads a cluster's facts. It keeps only chosen fields: none that is secret, or that drifts."""

import base64
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from ci_bot.core import markers
from ci_bot.core.objects import CRD, Json, ObjectId, list_at, map_at, map_scalars, text_at
from ci_bot.core.redaction import looks_like_a_password
from ci_bot.kube import snapshot
from ci_bot.kube.live.connection import Connection, NotRead, Unreachable

_KEPT = {
    "ResourceQuota": ("spec",),
    "LimitRange": ("spec",),
    "StorageClass": ("provisioner", "allowVolumeExpansion", "reclaimPolicy", "volumeBindingMode"),
    "IngressClass": ("spec",),
    "PriorityClass": ("value", "globalDefault"),
    "ValidatingAdmissionPolicy": ("spec",),
    "ValidatingAdmissionPolicyBinding": ("spec",),
    "Secret": ("type",),
}
# Not `clientConfig`: its certificates rotate, and its URL may hold a token.
_OF_A_WEBHOOK = "name rules failurePolicy namespaceSelector objectSelector matchConditions".split()
_NAMES_ONLY = ("ConfigMap", "ServiceAccount")
# Helm makes one for each revision, and a bootstrap token's name is half of the token.
_PASSING_SECRETS = "type!=helm.sh/release.v1,type!=bootstrap.kubernetes.io/token"
_IN_EVERY_NAMESPACE = (("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default"))
_PROSE = ("description", "title", "example", "externalDocs")
_LOGIN_IN_A_URL = re.compile(r"(?<=://)[^/@\s:]*:[^/@\s]*@|(?<=https://)[^/@\s]+@")
_WITHHELD = markers.unknown("withheld")


@dataclass
class Facts:
    connection: Connection
    # What could not be read, and why.
    unread: dict[str, str] = field(default_factory=dict)
    apis: dict[str, list[str] | None] = field(default_factory=dict)
    # The values of Secrets that are telling enough to be looked for in other text.
    _passwords: set[str] = field(default_factory=set, repr=False)

    def kubernetes_version(self) -> str:
        return text_at(self._get("the Kubernetes version", "version"), "gitVersion")

    def discover(self) -> None:
        try:
            groups = list_at(self.connection.get("apis"), "groups")
        except NotRead as failure:
            raise Unreachable(f"does not list its APIs: {failure}") from None
        versions = (text_at(v, "groupVersion") for e in groups for v in list_at(e, "versions"))
        for api_version in ("v1", *versions):
            try:
                self.apis[api_version] = sorted(self.connection.resources(api_version))
            except NotRead as failure:  # an aggregated API whose server is down
                if api_version == "v1" or failure.status == 429:
                    raise Unreachable(f"does not list its APIs: {failure}") from None
                self.apis[api_version] = None
                self.unread[f"the kinds of {api_version}"] = "no answer"

    def listed(self, group: str, kind: str, **options: Any) -> list[Json] | None:
        """None if that is not allowed. The server lists a group's best version first."""
        served = (
            name
            for name, kinds in self.apis.items()
            if name.rpartition("/")[0] == group and kind in (kinds or ())
        )
        if not (api_version := next(served, "")):
            return []
        resource = self.connection.resources(api_version)[kind].name
        try:
            items = self.connection.items(api_version, resource, **options)
            return [each | {"apiVersion": api_version, "kind": kind} for each in items]
        except NotRead as failure:
            self._note(".".join(filter(None, (resource, group))), failure)
            return None

    def crds(self) -> Iterator[Json]:
        for each in self.listed(*CRD) or ():
            spec = _only(map_at(each, "spec"), ("group", "names", "scope"))
            spec["versions"] = list(map(_crd_version, list_at(each, "spec", "versions")))
            # The throw-away server asks for this of a group that ends in k8s.io.
            yield cut_down(each, annotations=("api-approved.kubernetes.io",)) | {"spec": spec}

    def objects(self, kind: str) -> Json | None:
        """In the form of `Snapshot.objects`."""
        options: Json = {"fieldSelector": _PASSING_SECRETS} if kind == "Secret" else {}
        found = self.listed(
            snapshot.group_of(kind), kind, names_only=kind in _NAMES_ONLY, **options
        )
        if found is None:
            return None
        named = ((ObjectId.of(each), each) for each in found)
        return {
            identity.qualified_name: self._entry(each)
            for identity, each in named
            if (kind, identity.name) not in _IN_EVERY_NAMESPACE
        }

    def config_map(self, wanted: ObjectId) -> Json | None:
        """Its data, if it exists and may be read."""
        steps = ("api", "v1", "namespaces", wanted.namespace, "configmaps", wanted.name)
        found = self._get(f"configmaps/{wanted.qualified_name}", *steps)
        return None if found is None else {"data": self.without_secrets(map_at(found, "data"))}

    def without_secrets(self, data: Json) -> Json:
        """For text that people wrote, into which a Secret's value may have been copied."""
        longest_first = sorted(self._passwords, key=lambda each: (-len(each), each))

        def cleaned(value: object) -> object:
            if not isinstance(value, str):
                return value
            for each in longest_first:
                value = value.replace(each, _WITHHELD)
            return _LOGIN_IN_A_URL.sub(f"{_WITHHELD}@", value)

        result: Json = map_scalars(data, cleaned)
        return result

    def _entry(self, data: Json) -> Json:
        kind = data["kind"]
        entry = _only(data, _KEPT.get(kind, ()))
        if kind == "Namespace":
            entry["metadata"] = {"labels": map_at(data, "metadata", "labels")}
        elif kind == "Secret":
            entry["keys"] = sorted(map_at(data, "data"))
            for written in map_at(data, "data").values():
                value = base64.b64decode(written or "").decode(errors="replace").strip()
                if looks_like_a_password(value):
                    self._passwords |= {value, written}
        elif kind.endswith("WebhookConfiguration"):
            entry["webhooks"] = [_only(each, _OF_A_WEBHOOK) for each in list_at(data, "webhooks")]
        return entry

    def _get(self, what: str, *steps: str) -> Json | None:
        try:
            return self.connection.get(*steps)
        except NotRead as failure:
            if failure.status != 404:
                self._note(what, failure)
            return None

    def _note(self, what: str, failure: NotRead) -> None:
        """A passing fault must not be written down as a fact."""
        if failure.status != 403:
            raise Unreachable(f"answers with {failure} when asked for {what}")
        self.unread[what] = "not allowed"


def cut_down(data: Json, labels: Collection[str] = (), annotations: Collection[str] = ()) -> Json:
    """Its kind and its name, with only these labels and annotations."""
    metadata = _only(map_at(data, "metadata"), ("name", "namespace"))
    for place, names in (("labels", labels), ("annotations", annotations)):
        if kept := _only(map_at(data, "metadata", place), names):
            metadata[place] = kept
    return _only(data, ("apiVersion", "kind")) | {"metadata": metadata}


def _only(data: Json, names: Collection[str]) -> Json:
    return {name: data[name] for name in names if data.get(name) not in (None, {}, [])}


def _crd_version(version: Json) -> Json:
    kept = {k: v for k, v in version.items() if k not in ("additionalPrinterColumns", "schema")}
    schema = _without_prose(map_at(version, "schema", "openAPIV3Schema"))
    return kept | {"schema": {"openAPIV3Schema": schema}}


def _without_prose(schema: Any) -> Any:
    """Keyword by keyword, since a field or a default may itself be called `description`."""
    if isinstance(schema, list):
        return list(map(_without_prose, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key not in _PROSE}
    for key in kept.keys() & {"items", "additionalProperties", "not", "allOf", "anyOf", "oneOf"}:
        kept[key] = _without_prose(kept[key])
    if fields := map_at(kept, "properties"):
        kept["properties"] = {name: _without_prose(each) for name, each in fields.items()}
    return kept
