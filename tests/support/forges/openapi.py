"""Judges requests by GitHub's own OpenAPI description, which is not committed."""

import json
import os
import re
from functools import cache
from pathlib import Path

import jsonschema_rs

VARIABLE = "TEST_GITHUB_OPENAPI"
# Of every request that was refused in this process. The bot may shrug a refusal off; tests do not.
refusals = []


@cache
def _description():
    folder = os.environ.get(VARIABLE)
    return json.loads(Path(folder, "api.github.com.json").read_bytes()) if folder else None


@cache
def _templates():
    """A literal part beats a parameter, as `/pulls/comments/1` beats `/pulls/1/comments`."""
    paths = sorted(_description()["paths"], key=lambda path: path.count("{"))
    return [(re.compile(re.sub(r"{([\w-]+)}", "([^/]+)", path)), path) for path in paths]


def fault(verb, path, query, body):
    """Why the description does not allow the request. None if it does, or if there is none."""
    if not _description():
        return None
    for pattern, template in _templates():
        operation = _description()["paths"][template].get(verb.lower())
        if operation and (found := pattern.fullmatch(path)):
            in_path = dict(zip(re.findall(r"{([\w-]+)}", template), found.groups(), strict=True))
            return _in_parameters(operation, in_path | query) or _in_body(operation, body)
    return "there is no such operation"


def _in_parameters(operation, given):
    known = {each["name"]: each for each in map(_resolved, operation.get("parameters", ()))}
    for name in {name for name, each in known.items() if each.get("required")} - set(given):
        return f"{name} is missing"
    for name, text in given.items():
        if name not in known:
            return f"there is no parameter {name}"
        schema = _plain(known[name]["schema"])
        value = int(text) if schema.get("type") == "integer" and text.isdecimal() else text
        if problem := _against(schema, value):
            return f"{name}: {problem}"
    return None


def _in_body(operation, body):
    wanted = operation.get("requestBody")
    if body is None:
        return "the body is missing" if wanted and wanted.get("required") else None
    if not wanted:
        return "it takes no body"
    schema = _plain(wanted["content"]["application/json"]["schema"])
    return _against(schema, body) or _unknown_field(schema, body)


def _against(schema, value):
    errors = jsonschema_rs.Draft4Validator(schema).iter_errors(value)
    return next((error.message[:300] for error in errors), None)


def _unknown_field(schema, value):
    """GitHub would ignore it, which hides a misspelling."""
    if isinstance(value, list):
        parts = [(schema.get("items", {}), each) for each in value]
    elif isinstance(value, dict) and (known := schema.get("properties")):
        for name in value.keys() - known.keys():
            return f"there is no field {name}"
        parts = [(known[name], each) for name, each in value.items()]
    else:
        return None
    return next(filter(None, (_unknown_field(*part) for part in parts)), None)


def _resolved(part):
    if "$ref" not in part:
        return part
    _, _, group, name = part["$ref"].split("/")
    return _description()["components"][group][name]


def _plain(schema):
    """As JSON Schema, which has no `nullable`, and without references."""
    if isinstance(schema, list):
        return list(map(_plain, schema))
    if not isinstance(schema, dict):
        return schema
    plain = {key: _plain(value) for key, value in _resolved(schema).items()}
    return {"anyOf": [plain, {"type": "null"}]} if plain.get("nullable") is True else plain
