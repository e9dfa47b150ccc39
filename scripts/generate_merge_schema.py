"""Writes ci_bot/engine/builds/merge_schema.json from the schema inside the pinned kustomize.

kustomize spends most of a patched build decoding its built-in Kubernetes schema, and then uses
only the merge keys. This keeps those and the fields that lead to them. Run it when the pin moves.
"""

import json
import re
import zlib
from collections import defaultdict
from pathlib import Path

import yaml

from ci_bot.core.tools.programs import KUSTOMIZE

TARGET = Path(__file__).parent.parent / "ci_bot/engine/builds/merge_schema.json"
EXTENSIONS = re.compile("x-kubernetes-(patch-|list-map-keys|group-version-kind)")
# Field numbers of the OpenAPI v2 protocol buffer.
DEFINITIONS, REF, MAP_VALUES, TYPE, ITEMS, PROPERTIES, EXTENSION = 9, 1, 21, 22, 23, 25, 31


def embedded_schema(binary):
    for start in re.finditer(b"\x1f\x8b\x08", binary):
        try:
            content = zlib.decompressobj(31).decompress(binary[start.start() :])
        except zlib.error:
            continue
        if b"io.k8s.api.apps.v1.Deployment" in content:
            return content
    raise SystemExit("This kustomize holds no compressed Kubernetes schema.")


def fields(message):
    """The length-delimited fields of a protocol buffer, by number."""
    found, position = defaultdict(list), 0

    def varint():
        nonlocal position
        value = shift = 0
        while True:
            byte, position = message[position], position + 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value

    while position < len(message):
        number, wire_type = divmod(varint(), 8)
        size = {1: 8, 5: 4}.get(wire_type) or varint() * (wire_type == 2)
        found[number].append(message[position : position + size])
        position += size
    return found


def named(entries):
    return {each[1][0].decode(): each[2][0] for each in map(fields, entries)}


def schema(message):
    own = fields(message)
    result = {
        name: yaml.safe_load(fields(value)[2][0])
        for name, value in named(own[EXTENSION]).items()
        if EXTENSIONS.match(name)
    }
    for ref in own[REF]:
        result["$ref"] = ref.decode()
    for each in own[TYPE]:
        result["type"] = fields(each)[1][0].decode()
    for number, name in ((ITEMS, "items"), (MAP_VALUES, "additionalProperties")):
        for inner in (inner for each in own[number] for inner in fields(each)[1]):
            result[name] = schema(inner)
    for each in own[PROPERTIES]:
        result["properties"] = {n: schema(s) for n, s in named(fields(each)[1]).items()}
    return result


def target(reference):
    return reference.get("$ref", "").rpartition("/")[2]


def merges(node, merging):
    inner = [*node.get("properties", {}).values()]
    inner += [node[name] for name in ("items", "additionalProperties") if name in node]
    own = any("patch" in name for name in node) or target(node) in merging
    return own or any(merges(each, merging) for each in inner)


def trimmed(definitions):
    merging = set()
    while (more := {n for n, d in definitions.items() if merges(d, merging)}) != merging:
        merging = more
    kept = {}
    for name in sorted(merging):
        properties = definitions[name]["properties"].items()
        kept[name] = definitions[name] | {
            "properties": {field: each for field, each in properties if merges(each, merging)}
        }
    # What a merged list holds must resolve, even if nothing inside it merges.
    for name in re.findall(r'#/definitions/([^"]+)', json.dumps(kept)):
        kept.setdefault(name, {"type": definitions[name].get("type", "object")})
    return kept


if __name__ == "__main__":
    document = fields(embedded_schema(KUSTOMIZE.path().read_bytes()))
    entries = named(fields(document[DEFINITIONS][0])[1])
    definitions = trimmed({name: schema(each) for name, each in entries.items()})
    lines = (
        f"{json.dumps(n)}:{json.dumps(d, separators=(',', ':'))}" for n, d in definitions.items()
    )
    TARGET.write_text('{"definitions":{\n' + ",\n".join(lines) + "\n}}\n")
