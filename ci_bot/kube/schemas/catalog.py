"""The schema of a kind: built in, shipped with Flux, or from a CRD."""

import json
import re
from dataclasses import replace
from pathlib import Path

from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json, list_at, map_at, text_at, value_at
from ci_bot.core.structs import entity

_DATA = Path(__file__).with_name("data")

PRESERVE = "x-kubernetes-preserve-unknown-fields"
INT_OR_STRING = "x-kubernetes-int-or-string"
_METADATA = {"$ref": "meta.v1.ObjectMeta"}
Version = tuple[int, int]


@entity
class KindSchema:
    """One version of one kind."""

    root: Json
    namespaced: bool
    crd: Json | None = None


@memoized
def _load(name: str) -> Json:
    loaded: Json = json.loads((_DATA / f"{name}.json").read_bytes())
    return loaded


def shipped_version(product: str) -> tuple[int, int]:
    """The version of "kubernetes" or "flux" that the schemas were made from."""
    major, minor, *_ = _load(product)["version"].split(".")
    return int(major), int(minor)


def definition(name: str) -> Json:
    found: Json = _load("kubernetes")["definitions"][name]
    return found


def followed(schema: Json) -> Json:
    return definition(schema["$ref"]) if "$ref" in schema else schema


@memoized
def built_in_kinds() -> dict[str, dict[str, list[str]]]:
    """The versions of each kind of each group."""
    groups: dict[str, dict[str, list[str]]] = {}
    for name in _load("kubernetes")["kinds"]:
        *group, version, kind = name.split("/")
        groups.setdefault("".join(group), {}).setdefault(kind, []).append(version)
    return groups


@memoized
def built_in_schema(api_version: str, kind: str) -> KindSchema | None:
    entry = _load("kubernetes")["kinds"].get(f"{api_version}/{kind}")
    return KindSchema({"$ref": entry["definition"]}, entry["namespaced"]) if entry else None


def flux_crds(group: str) -> dict[str, Json]:
    """The shipped CRDs of a group, by kind."""
    if not group.endswith(".fluxcd.io"):
        return {}
    crds = _load("flux")["crds"].values()
    return {crd["spec"]["names"]["kind"]: crd for crd in crds if crd["spec"]["group"] == group}


def flux_kinds() -> list[str]:
    return [defined_kind(crd)[1] for crd in _load("flux")["crds"].values()]


def defined_kind(crd: object) -> tuple[str, str]:
    """The group and kind that a CRD defines."""
    return text_at(crd, "spec", "group"), text_at(crd, "spec", "names", "kind")


def served_versions(crd: Json) -> list[str]:
    versions = list_at(crd, "spec", "versions")
    return [text_at(entry, "name") for entry in versions if value_at(entry, "served") is True]


def crd_schema(crd: Json, version: str) -> KindSchema | None:
    """None if the CRD does not serve that version. Do not change the CRD afterwards."""
    return _crd_schema(_ByIdentity(crd), version)


class _ByIdentity:
    def __init__(self, crd: Json) -> None:
        self.crd = crd

    def __hash__(self) -> int:
        return id(self.crd)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.crd is self.crd


@memoized
def _crd_schema(key: _ByIdentity, version: str) -> KindSchema | None:
    crd = key.crd
    for entry in list_at(crd, "spec", "versions"):
        if text_at(entry, "name") == version and entry.get("served") is True:
            root = _as_object(_sound(map_at(entry, "schema", "openAPIV3Schema")))
            return KindSchema(root, text_at(crd, "spec", "scope") != "Cluster", crd)
    return None


def _as_object(schema: Json) -> Json:
    """Any object may have these three fields, whatever its schema lists."""
    own = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": _METADATA}
    free = {} if schema.get("properties") else {PRESERVE: True}
    return schema | free | {"properties": schema.get("properties", {}) | own}


# What every kind has. Whether it has a namespace is not known.
ENVELOPE = KindSchema(_as_object({"type": "object"}), namespaced=False, crd={})


def from_json_schema(schema: Json) -> KindSchema:
    """There, a map takes any field unless it says otherwise."""

    def structural(part: Json) -> Json:
        is_open = "properties" in part and part.get("additionalProperties") is not False
        return part | {PRESERVE: True} if is_open else part

    root = json.loads(json.dumps(schema), object_hook=structural)
    return replace(ENVELOPE, root=_as_object(_sound(root)))


_KEYWORD_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("type", "pattern", "x-kubernetes-list-type"), str),
    **dict.fromkeys(("nullable", "exclusiveMinimum", "exclusiveMaximum"), bool),
    **dict.fromkeys((PRESERVE, INT_OR_STRING), bool),
    **dict.fromkeys(("minimum", "maximum"), (int, float)),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), int),
    **dict.fromkeys(("minProperties", "maxProperties"), int),
    "enum": list,
    "default": object,
}


def _sound(schema: object) -> Json:
    """The keywords that we act on, where well formed. A CRD is untrusted: no `$ref` gets by."""
    if not isinstance(schema, dict):
        return {}
    kept = {k: v for k, v in schema.items() if isinstance(v, _KEYWORD_TYPES.get(k, ()))}
    for key in ("required", "x-kubernetes-list-map-keys"):
        if names := [name for name in list_at(schema, key) if isinstance(name, str)]:
            kept[key] = names
    if properties := map_at(schema, "properties"):
        kept["properties"] = {name: _sound(field) for name, field in properties.items()}
    for key in ("items", "additionalProperties", "not"):
        if schema.get(key) not in (None, False):
            kept[key] = _sound(schema[key])
    for key in ("allOf", "anyOf", "oneOf"):
        if choices := list_at(schema, key):
            kept[key] = [_sound(choice) for choice in choices]
    return _as_object(kept) if schema.get("x-kubernetes-embedded-resource") is True else kept


def parse_version(text: str) -> Version | None:
    """1.31, v1.31.4 and 1.31.4-eks-1 are all (1, 31)."""
    found = re.match(r"v?(\d{1,4})\.(\d{1,4})", text)
    return (int(found[1]), int(found[2])) if found else None
