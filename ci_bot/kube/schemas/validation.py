"""Checks one object against its schema, and gives it the form in which it is applied."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.markers import holds_ciphertext, is_unknown
from ci_bot.core.objects import FieldPath, Json, ObjectId, map_at, text_at
from ci_bot.core.structs import struct
from ci_bot.kube.schemas.catalog import KindSchema
from ci_bot.kube.schemas.constraints import broken_constraints
from ci_bot.kube.schemas.stand_ins import StandIn
from ci_bot.kube.schemas.violations import Applier, Flaw, Violation, is_within, overlap
from ci_bot.kube.schemas.walk import SchemaWalk

# Flux does not pass these through their Go types.
_NOT_CLEANED_UP = {"Role", "ClusterRole", "APIService", "CustomResourceDefinition"}
_DNS_NAME = re.compile(r"[a-z0-9]+((-+|\.)[a-z0-9]+)*")
_NEEDED_KEYS = {
    "kubernetes.io/tls": ("tls.crt", "tls.key"),
    "kubernetes.io/dockerconfigjson": (".dockerconfigjson",),
    "kubernetes.io/dockercfg": (".dockercfg",),
    "kubernetes.io/ssh-auth": ("ssh-privatekey",),
}


@struct
class Validation:
    violations: tuple[Violation, ...]
    # What the API server gets, with stand-ins for unknown values.
    sent: Json
    stand_ins: tuple[StandIn, ...]

    @property
    def readable(self) -> bool:
        return not any(violation.unreadable for violation in self.violations)


def validate(
    data: Json, schema: KindSchema, applier: Applier = Applier.KUSTOMIZATION
) -> Validation:
    identity, built_in = ObjectId.of(data), schema.crd is None
    by_flux = applier is Applier.KUSTOMIZATION
    cleaned_up = by_flux and built_in and identity.kind not in _NOT_CLEANED_UP
    walk = SchemaWalk(built_in=built_in, drops_unknown_fields=cleaned_up)
    # Flux cuts the status, and the server ignores one that Helm sends.
    data = {key: value for key, value in data.items() if key != "status"}
    found = list(_lost_labels(data)) if by_flux else []
    if found:
        data["metadata"] = data["metadata"] | {"labels": {}}
    sent = walk.value(data, schema.root, (), None)
    found += walk.violations
    checked = [v for v in broken_constraints(sent, schema) if v.path != ("status",)]
    if by_flux and schema.namespaced and map_at(sent, "metadata").get("namespace", "") == "":
        checked.append(Violation(Flaw.NO_NAMESPACE, ("metadata", "namespace")))
    checked += _bad_name(ObjectId.of(sent), built_in)
    if not schema.namespaced and "namespace" in map_at(sent, "metadata"):
        del sent["metadata"]["namespace"]
    if identity.group_kind == ("", "Secret") and not any(v.unreadable for v in (*found, *checked)):
        walk.stand_ins += [StandIn(path, path, 0) for path in encrypted_files(sent)]
        sent = with_string_data_folded(sent)
        checked += missing_content(data, sent)
    found += [v for v in checked if not _may_be_a_stand_in(v, walk.stand_ins)]
    return Validation(tuple(_one_for_each_mistake(found)), sent, tuple(walk.stand_ins))


def _lost_labels(data: Json) -> Iterator[Violation]:
    for name, value in map_at(data, "metadata", "labels").items():
        if not isinstance(value, str | None):
            yield Violation(Flaw.LABEL_TYPE, ("metadata", "labels", name), "a string", False)


def _bad_name(identity: ObjectId, built_in: bool) -> Iterator[Violation]:
    """The broadest rule for each kind. The server has the last word, if it can be asked at all."""
    if not built_in or (identity.group in ("", "apps", "batch") and identity.kind != "Event"):
        if identity.name and not _DNS_NAME.fullmatch(identity.name):
            expected = "lower-case letters and digits, with `-` or `.` between them"
            yield Violation(Flaw.VALUE, ("metadata", "name"), expected)
    elif re.search(r"[/%]|^\.\.?$", identity.name):
        yield Violation(Flaw.VALUE, ("metadata", "name"), "a name without `/` or `%`")


def _may_be_a_stand_in(violation: Violation, stand_ins: list[StandIn]) -> bool:
    related = overlap if violation.fault is Flaw.VALUE else is_within
    return any(related(violation.path, stand_in.path) for stand_in in stand_ins)


def _one_for_each_mistake(found: list[Violation]) -> Iterator[Violation]:
    """A misspelt or misplaced field is also missing where it belongs. Say that once."""
    missed = {v.path for v in found if v.fault in (Flaw.REQUIRED, Flaw.NO_NAMESPACE)}
    meant = {v.meant_field for v in found if v.fault is Flaw.UNKNOWN_FIELD and v.meant_field}
    emptied = {path[:-1] for path in meant}
    for violation in found:
        if violation.fault is Flaw.UNKNOWN_FIELD and violation.meant_field in missed:
            yield replace(violation, refused=True, meant_is_required=True)
        elif violation.fault is Flaw.NULL and violation.path in emptied:
            continue
        elif violation.path not in missed & meant:
            yield violation


def with_string_data_folded(secret: Json) -> Json:
    """Call it only when `stringData` holds nothing but strings."""
    if not (texts := map_at(secret, "stringData")):
        return secret
    encoded = {k: base64.b64encode(v.encode(errors="replace")).decode() for k, v in texts.items()}
    rest = {key: value for key, value in secret.items() if key != "stringData"}
    return rest | {"data": map_at(secret, "data") | encoded}


def as_written(path: FieldPath, secret: Json) -> FieldPath:
    """A path of the folded Secret, as a path of the one in the repository."""
    if path[:1] != ("data",) or "stringData" not in secret:
        return path
    in_text = len(path) > 1 and path[1] in map_at(secret, "stringData")
    return ("stringData", *path[1:]) if in_text or "data" not in secret else path


def encrypted_files(secret: Json) -> list[FieldPath]:
    """The keys into which a generator has put what SOPS encrypted."""
    data = map_at(secret, "data")
    return [
        ("data", key)
        for key, text in data.items()
        if holds_ciphertext(_decoded(text).decode(errors="replace"))
    ]


def with_needed_keys(secret: Json) -> Json:
    """For a Secret that something else fills before it is applied."""
    keys = _NEEDED_KEYS.get(text_at(secret, "type"), ("username",))
    return secret | {"stringData": dict.fromkeys(keys, "{}")}


def missing_content(written: Json, sent: Json) -> Iterator[Violation]:
    data = map_at(sent, "data")
    for place in ("data", "stringData"):
        if any(map(is_unknown, [written.get(place), *map_at(written, place)])):
            return
    for key in _NEEDED_KEYS.get(text_at(sent, "type"), ()):
        path = as_written(("data", key), written)
        if key not in data:
            yield Violation(Flaw.REQUIRED, path)
        elif key.startswith(".docker") and not _is_json_map(_decoded(data[key])):
            yield Violation(Flaw.VALUE, path, "a JSON object")


def _decoded(text: object) -> bytes:
    try:
        return base64.b64decode(text) if isinstance(text, str) else b""
    except ValueError:
        return b""


def _is_json_map(content: bytes) -> bool:
    try:
        return isinstance(json.loads(content), dict | None)
    except (ValueError, RecursionError):
        return False
