"""Types, required fields, enums, patterns and limits: the part that is plain JSON Schema."""

import json
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import jsonschema_rs

from ci_bot.core.matching import ALIKE_FIELDS, nearest
from ci_bot.core.memo import memoized
from ci_bot.core.objects import FieldPath, Json
from ci_bot.core.text import code, count, listing
from ci_bot.kube.schemas.catalog import INT_OR_STRING, KindSchema, definition
from ci_bot.kube.schemas.violations import Flaw, Violation

# The published lists are wrong both ways. The tests ask a real server about each of these.
BUILT_IN_REQUIRED = {
    "apps.v1.DaemonSet": ["spec"],
    "apps.v1.DaemonSetSpec": ["selector", "template"],
    "apps.v1.Deployment": ["spec"],
    "apps.v1.DeploymentSpec": ["selector", "template"],
    "apps.v1.StatefulSet": ["spec"],
    "apps.v1.StatefulSetSpec": ["selector", "template"],
    "autoscaling.v2.HorizontalPodAutoscalerSpec": ["scaleTargetRef", "maxReplicas"],
    "batch.v1.CronJobSpec": ["schedule", "jobTemplate"],
    "batch.v1.JobSpec": ["template"],
    "core.v1.ConfigMapKeySelector": ["key"],
    "core.v1.Container": ["name", "image"],
    "core.v1.ContainerPort": ["containerPort"],
    "core.v1.EnvVar": ["name"],
    "core.v1.HTTPGetAction": ["port"],
    "core.v1.PodSpec": ["containers"],
    "core.v1.SecretKeySelector": ["key"],
    "core.v1.ServicePort": ["port"],
    "core.v1.Volume": ["name"],
    "core.v1.VolumeMount": ["name", "mountPath"],
    "networking.v1.HTTPIngressPath": ["pathType", "backend"],
    "networking.v1.IngressServiceBackend": ["name"],
    "rbac.v1.ClusterRoleBinding": ["roleRef"],
    "rbac.v1.PolicyRule": ["verbs"],
    "rbac.v1.RoleBinding": ["roleRef"],
    "rbac.v1.RoleRef": ["kind", "name"],
    "rbac.v1.Subject": ["kind", "name"],
    "storage.v1.StorageClass": ["provisioner"],
}

_MOST_OPTIONS_SHOWN = 8
_TYPES = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "a boolean",
    "array": "a list",
    "object": "a map",
}
_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "more than",
    "exclusiveMaximum": "less than",
}
_SIZES = {"Length": ("character", ""), "Items": ("item", ""), "Properties": ("entry", "entries")}
_SIZE_KEYWORDS = [f"{end}{size}" for end in ("min", "max") for size in _SIZES]
# Linear time, as in Go: a pattern comes from the repository.
_PATTERNS = jsonschema_rs.RegexOptions()

_validators: WeakKeyDictionary[KindSchema, Any] = WeakKeyDictionary()


def broken_constraints(data: Json, schema: KindSchema) -> Iterator[Violation]:
    if schema not in _validators:
        _validators[schema] = _compile(schema)
    seen: set[FieldPath] = set()
    try:
        errors = list(_validators[schema].iter_errors(data))
    except UnicodeError:  # it reads only UTF-8, which a binary Secret's value may not be
        data = json.loads(json.dumps(data, ensure_ascii=False).encode(errors="replace"))
        errors = list(_validators[schema].iter_errors(data))
    for error in sorted(errors, key=lambda error: error.kind.name != "type"):
        violation = _violation(error, _path(data, error.instance_path))
        if violation.path not in seen:  # a wrong type also breaks the enum or choice beside it
            seen.add(violation.path)
            yield violation


def _compile(schema: KindSchema) -> Any:
    definitions: Json = {}
    root = _translated(schema.root, definitions) | {"definitions": definitions}
    return jsonschema_rs.Draft7Validator(root, validate_formats=False, pattern_options=_PATTERNS)


def _translated(schema: Json, definitions: Json, built_in: bool = False) -> Json:
    """OpenAPI's dialect as JSON Schema."""
    if name := schema.get("$ref"):
        if name not in definitions:
            definitions[name] = {}  # some refer to themselves
            own = definition(name) | {"required": BUILT_IN_REQUIRED.get(name, [])}
            definitions[name] = _translated(own, definitions, built_in=True)
        return {"$ref": f"#/definitions/{name}"}
    result = _of_the_value(schema, built_in)
    fields = schema.get("properties", {})
    result["properties"] = {k: _translated(v, definitions, built_in) for k, v in fields.items()}
    required = dict.fromkeys(schema.get("required", []))
    result["required"] = [k for k in required if built_in or "default" not in fields.get(k, {})]
    for key in ("items", "additionalProperties", "not"):
        if key in schema:
            result[key] = _translated(schema[key], definitions, built_in)
    # A default could decide which choice fits, and only the server fills defaults in.
    if not any("default" in field for field in fields.values()) and not schema.get(INT_OR_STRING):
        for key in {"allOf", "anyOf", "oneOf"} & schema.keys():
            result[key] = [_translated(choice, definitions) for choice in schema[key]]
    if schema.get("nullable") or ("default" in schema and not built_in):
        return {"if": {"type": "null"}, "else": result}
    return result


def _of_the_value(schema: Json, built_in: bool) -> Json:
    result = {key: schema[key] for key in _SIZE_KEYWORDS if key in schema}
    result = {key: int(size) for key, size in result.items() if size >= 0}
    if schema.get(INT_OR_STRING):
        result["type"] = ["integer", "string"]
    elif isinstance(kind := schema.get("type"), list) or kind in _TYPES:
        result["type"] = kind
    if schema.get("enum"):
        result["enum"] = [*schema["enum"], *([""] if built_in else [])]
    for bound in {"minimum", "maximum"} & schema.keys():
        exclusive = f"exclusive{bound.title()}"
        result[exclusive if schema.get(exclusive) else bound] = schema[bound] + 0  # no boolean
    if "pattern" in schema and _compiles(schema["pattern"]):
        result["pattern"] = schema["pattern"]
    return result


@memoized
def _compiles(pattern: str) -> bool:
    """A pattern that only Go understands, or would read differently, is left to the server."""
    if "[[:" in pattern or "[^[:" in pattern:
        return False
    try:
        jsonschema_rs.Draft7Validator({"pattern": pattern}, pattern_options=_PATTERNS)
    except ValueError:
        return False
    return True


def _path(data: Any, steps: list[str | int]) -> FieldPath:
    """The validator reports a key made of digits as if it were an index."""
    path: list[str | int] = []
    for step in steps:
        if isinstance(data, dict) and step not in data:
            step = next(key for key in data if key.isascii() and key.isdigit() and int(key) == step)
        path.append(step)
        data = data[step]
    return tuple(path)


def _violation(error: Any, path: FieldPath) -> Violation:
    kind, keyword = error.kind, error.kind.name
    if keyword == "required":
        return Violation(Flaw.REQUIRED, (*path, kind.property))
    if keyword == "type":
        expected = " or ".join(_TYPES[name] for name in _TYPES if name in kind.types)
        return Violation(Flaw.NULL if error.instance is None else Flaw.TYPE, path, expected)
    if keyword == "enum":
        options = [option for option in kind.options if option != ""]
        meant = nearest(
            str(error.instance), [o for o in options if isinstance(o, str)], ALIKE_FIELDS
        )
        expected = listing(options or [""], most=_MOST_OPTIONS_SHOWN)
        if len(options) > 1:
            expected = f"one of {expected}"
        return Violation(Flaw.VALUE, path, expected, meant_value=meant)
    return Violation(Flaw.VALUE, path, _expectation(keyword, kind))


def _expectation(keyword: str, kind: Any) -> str:
    if keyword == "pattern":
        return f"text that matches {code(kind.pattern)}"
    if keyword in _BOUNDS:
        return f"{_BOUNDS[keyword]} {kind.limit}"
    if keyword in _SIZE_KEYWORDS:
        end = "at least" if keyword.startswith("min") else "at most"
        return f"{end} {count(kind.limit, *_SIZES[keyword[3:]])} long"
    if keyword == "not":
        return "different: its schema rules this form out"
    return f"in {'exactly ' if keyword == 'oneOf' else ''}one of the forms that its schema allows"
