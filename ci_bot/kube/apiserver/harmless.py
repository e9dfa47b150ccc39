"""Edits that cannot turn an object which the server accepts into one that it refuses.

Whatever is not listed here is put to the server. A seeded test holds each entry against a real one.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ci_bot.core.objects import FieldPath, Json, ObjectId, list_at, map_at, text_at, value_at
from ci_bot.kube.schemas.catalog import PRESERVE

# In characters of JSON. The server's own limits are a quarter to a half higher.
_LARGEST_OBJECT, _LARGEST_ANNOTATIONS, _LONGEST_KEY = 800_000, 200_000, 500
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)
# The server reads some labels and annotations of these domains.
_KUBERNETES_OWN = re.compile(r"(?!app\.kubernetes\.io/).*(kubernetes\.io|k8s\.io)/|deprecated\.")
_ABSENT = object()


class _Edit(NamedTuple):
    path: FieldPath
    old: Any
    new: Any

    @property
    def field(self) -> str:
        return ".".join("*" if isinstance(step, int) else step for step in self.path)


def is_harmless(base: Json, head: Json, crd: Json | None) -> bool:
    """If the server would create `base` without a remark, it would as quietly make it `head`."""
    if len(json.dumps(head)) > _LARGEST_OBJECT:
        return False
    if crd:
        version = text_at(head, "apiVersion").rpartition("/")[2]
        entries = {text_at(each, "name"): each for each in list_at(crd, "spec", "versions")}
        return _in_a_custom_resource(entries.get(version, {}), base, head)
    identity = ObjectId.of(head)
    return identity.kind in _KINDS.get(identity.group, ()) and all(
        _in_a_built_in(identity.kind, head, each) for each in _edits(base, head, ())
    )


def with_any_image(pod: Json) -> Json:
    """Pod Security, LimitRanges and quotas do not look at images."""
    spec = dict(map_at(pod, "spec"))
    for key in ("containers", "initContainers"):
        if containers := list_at(spec, key):
            spec[key] = [
                each | {"image": "any"} if _is_word(value_at(each, "image")) else each
                for each in containers
            ]
    return pod | {"spec": spec}


def _edits(old: Any, new: Any, path: FieldPath) -> Iterator[_Edit]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _edits(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _edits(*pair, (*path, index))
    elif old != new or type(old) is not type(new):
        yield _Edit(path, old, new)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _is_word(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch("[!-~]+", value) is not None


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**31


# Applying one of these again, as it is, is never refused.
_KINDS = {
    "": ("ConfigMap", "Namespace", "Secret", "Service", "ServiceAccount"),
    "admissionregistration.k8s.io": (
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ),
    "apiextensions.k8s.io": ("CustomResourceDefinition",),
    "apps": ("DaemonSet", "Deployment", "StatefulSet"),
    "autoscaling": ("HorizontalPodAutoscaler",),
    "batch": ("CronJob",),
    "networking.k8s.io": ("Ingress", "NetworkPolicy"),
    "policy": ("PodDisruptionBudget",),
    "rbac.authorization.k8s.io": ("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"),
}
_POD_TEMPLATES: dict[str, FieldPath] = {
    **dict.fromkeys(_KINDS["apps"], ("spec", "template")),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
}
# Each field, with what its old and its new value must be.
_OF_A_POD: dict[str, Callable[[object], bool]] = {
    f"spec.{containers}.*.{field}": fits
    for containers in ("containers", "initContainers")
    for field, fits in (
        ("image", _is_word),
        ("args.*", _is_text),
        ("command.*", _is_text),
        ("env.*.value", _is_text),
    )
}


def _in_a_built_in(kind: str, head: Json, edit: _Edit) -> bool:
    start = _POD_TEMPLATES.get(kind)
    if start and edit.path[: len(start)] == start:
        inner = edit._replace(path=edit.path[len(start) :])
        if fits := _OF_A_POD.get(inner.field):
            return fits(edit.old) and fits(edit.new)
        if inner.field == "spec.terminationGracePeriodSeconds":  # a hook's sleep must fit into it
            has_a_sleep = '"sleep":' in json.dumps(value_at(head, *start))
            return _is_count(edit.old) and _is_count(edit.new) and not has_a_sleep
        is_selected = f'"{edit.path[-1]}"' in json.dumps(value_at(head, "spec", "selector"))
        return _in_metadata(map_at(head, *start), inner) and not is_selected
    if start and edit.path == ("spec", "replicas"):
        return _is_count(edit.old) and _is_count(edit.new)
    if kind == "ConfigMap" and edit.path[:-1] == ("data",):
        return _is_text(edit.old) and _is_text(edit.new) and not head.get("immutable")
    return _in_metadata(head, edit)


def _in_metadata(holder: Json, edit: _Edit) -> bool:
    """Another value for a label or an annotation."""
    if not (_is_text(edit.old) and _is_text(edit.new)) or _KUBERNETES_OWN.match(str(edit.path[-1])):
        return False
    if edit.path[:-1] == ("metadata", "annotations"):
        return len(json.dumps(holder["metadata"]["annotations"])) < _LARGEST_ANNOTATIONS
    return edit.path[:-1] == ("metadata", "labels") and bool(_LABEL_VALUE.fullmatch(edit.new))


_RULES = "x-kubernetes-validations"
# What a schema may say of a field, or of all that is in it, without limiting its value.
_SAYS_NOTHING = {"type", "description", "title", "default", "nullable", PRESERVE}
# What it may say of a map or a list that keeps its keys and its length.
_ABOUT_THE_SHAPE = {
    *_SAYS_NOTHING,
    *("properties", "additionalProperties", "required", "minProperties", "maxProperties"),
    *("items", "minItems", "maxItems", "x-kubernetes-list-type", "x-kubernetes-list-map-keys"),
    *("x-kubernetes-map-type", _RULES),
}
# Whether it is in `has(`, the fields that are selected, and what follows them.
_SELECTION = r"(\bhas\()?\b(?:%s)\b((?:\.\??\w+\b(?!\s*\())*)(\)|\s*[!=]=\s*null\b)?"
_OF_A_TYPE: dict[str, Callable[[object], bool]] = {
    "string": _is_text,
    "integer": _is_count,
    "boolean": lambda value: isinstance(value, bool),
}
_STAYS = re.compile(r"\s*(self\s*==\s*oldSelf|oldSelf\s*==\s*self)\s*")


def _in_a_custom_resource(version: Json, base: Json, head: Json) -> bool:
    root = map_at(version, "schema", "openAPIV3Schema")
    # A rule that compares with the old object can refuse even what stays as it is.
    if any("oldSelf" in rule and not _STAYS.fullmatch(rule) for rule in _rules_below(root)):
        return False
    scaled = text_at(version, "subresources", "scale", "specReplicasPath")
    return all(
        _is_unread(root, each.path) and _in_metadata(head, each)
        if each.path[0] in ("apiVersion", "kind", "metadata")
        else not scaled.startswith(f".{each.field}") and _is_unconstrained(root, head, each)
        for each in _edits(base, head, ())
    )


def _is_unconstrained(schema: Json, head: Json, edit: _Edit) -> bool:
    keys: list[Any] = []
    for depth, step in enumerate(edit.path):
        is_a_set = schema.get("x-kubernetes-list-type") == "set"
        if is_a_set or step in keys or not _is_unread(schema, edit.path[depth:]):
            return False
        if schema.get(PRESERVE) and schema.keys() <= _SAYS_NOTHING:
            # Of a map that is emptied, applying leaves null.
            holder = value_at(head, *edit.path[:depth])
            return bool(holder) and isinstance(holder, dict) and _is_plain({step: holder.get(step)})
        keys = list_at(schema, "x-kubernetes-list-map-keys")
        others = map_at(schema, "items" if isinstance(step, int) else "additionalProperties")
        schema = map_at(schema, "properties", step) or others
    fits = _OF_A_TYPE.get(text_at(schema, "type"))
    return fits is not None and schema.keys() <= _SAYS_NOTHING and fits(edit.old) and fits(edit.new)


def _is_plain(value: Any) -> bool:
    """Without a number or a key so large that the server might not read it."""
    if isinstance(value, dict):
        return all(len(json.dumps(k)) < _LONGEST_KEY and _is_plain(v) for k, v in value.items())
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return not isinstance(value, int | float) or abs(value) < 2**53


def _is_unread(schema: Json, path: FieldPath) -> bool:
    """Whether nothing that the schema says at this level depends on the value at a path below."""
    return schema.keys() <= _ABOUT_THE_SHAPE and not any(
        may_read(text_at(each, "rule"), path) for each in list_at(schema, _RULES)
    )


def may_read(expression: str, path: FieldPath, variables: str = "self|oldSelf") -> bool:
    """Whether CEL could depend on what is at a path below one of these variables."""
    for has, selection, after in re.findall(_SELECTION % variables, expression):
        steps = selection.replace("?", "").split(".")[1:]
        # CEL spells some names with `__`.
        is_on_the_way = all(a == b or "__" in a for a, b in zip(steps, path, strict=False))
        only_asks_if_there = (has and after == ")") or after.endswith("null")
        if is_on_the_way and not (only_asks_if_there and len(steps) < len(path)):
            return True
    return False


def _rules_below(schema: Json) -> Iterator[str]:
    yield from (text_at(each, "rule") for each in list_at(schema, _RULES))
    others = (schema.get("items"), schema.get("additionalProperties"))
    for inner in (*map_at(schema, "properties").values(), *others):
        if isinstance(inner, dict):
            yield from _rules_below(inner)
