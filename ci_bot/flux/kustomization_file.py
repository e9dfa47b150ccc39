"""A kustomization.yaml: how Go reads one, and what Flux writes at spec.path before it builds."""

from collections.abc import Iterator
from typing import Any

from ci_bot.core.git.tree import Tree
from ci_bot.core.memo import memoized
from ci_bot.core.objects import FieldPath, Json, list_at, map_at, text_at
from ci_bot.core.yaml.parser import Node, YamlError
from ci_bot.core.yaml.scalars import as_text, through_json
from ci_bot.core.yaml.values import load
from ci_bot.flux.artifact import join

_TEXTS = [str]
_TEXT_MAP = {"*": str}
_KIND = dict.fromkeys(("group", "version", "kind"), str)
_ID = _KIND | {"name": str, "namespace": str}
_SELECTOR = _ID | {"annotationSelector": str, "labelSelector": str}
_PATCHES = [{"path": str, "patch": str, "target": _SELECTOR, "options": Any}]
_IMAGES = [dict.fromkeys(("name", "newName", "tagSuffix", "newTag", "digest"), str)]
_FIELD_OPTIONS = {"delimiter": str, "index": Any, "encoding": str, "create": Any}
_GENERATOR_OPTIONS = {
    "labels": _TEXT_MAP,
    "annotations": _TEXT_MAP,
    "disableNameSuffixHash": Any,
    "immutable": Any,
}
_GENERATOR = {
    **dict.fromkeys(("name", "namespace", "behavior", "env"), str),
    **dict.fromkeys(("literals", "files", "envs"), _TEXTS),
    "options": _GENERATOR_OPTIONS,
}

FIELDS: dict[str, Any] = {
    **dict.fromkeys(("apiVersion", "kind", "namespace", "namePrefix", "nameSuffix"), str),
    **dict.fromkeys(("resources", "bases", "components", "crds", "configurations"), _TEXTS),
    **dict.fromkeys(("generators", "transformers", "validators", "buildMetadata"), _TEXTS),
    **dict.fromkeys(("openapi", "commonLabels", "commonAnnotations"), _TEXT_MAP),
    **dict.fromkeys(("helmGlobals", "helmCharts", "helmChartInflationGenerator"), Any),
    "metadata": {"name": str, "namespace": str, "labels": _TEXT_MAP, "annotations": _TEXT_MAP},
    "labels": [
        {
            "pairs": _TEXT_MAP,
            "includeSelectors": Any,
            "includeTemplates": Any,
            "fields": [_KIND | {"path": str, "create": Any}],
        }
    ],
    "patches": _PATCHES,
    "patchesJson6902": _PATCHES,
    "patchesStrategicMerge": _TEXTS,
    "images": _IMAGES,
    "imageTags": _IMAGES,
    "replicas": [{"name": str, "count": Any}],
    "replacements": [
        {
            "path": str,
            "source": _ID | {"fieldPath": str, "options": _FIELD_OPTIONS},
            "sourceValue": str,
            "targets": [
                {
                    "select": _SELECTOR,
                    "reject": [_SELECTOR],
                    "fieldPaths": _TEXTS,
                    "options": _FIELD_OPTIONS,
                }
            ],
        }
    ],
    "vars": [{"name": str, "objref": _ID | {"apiVersion": str}, "fieldref": {"fieldPath": str}}],
    "sortOptions": {"order": str, "legacySortOptions": {"orderFirst": _TEXTS, "orderLast": _TEXTS}},
    "configMapGenerator": [_GENERATOR],
    "secretGenerator": [_GENERATOR | {"type": str}],
    "generatorOptions": _GENERATOR_OPTIONS,
}
NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# The fields of a Kustomization's spec that shape its build.
BUILD_FIELDS = (
    "path",
    "targetNamespace",
    "namePrefix",
    "nameSuffix",
    "patches",
    "components",
    "ignoreMissingComponents",
    "images",
    "buildMetadata",
)
_HEADER = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
_REPLACED = {"targetNamespace": "namespace", "namePrefix": "namePrefix", "nameSuffix": "nameSuffix"}


def field_named(written: str, shape: dict[str, Any]) -> str | None:
    """Field names ignore case."""
    if written in shape:
        return written
    return next((name for name in shape if name.casefold() == written.casefold()), None)


def read_leniently(value: Any, shape: Any = FIELDS) -> Any:
    """Drop unknown fields, and make text of numbers and booleans where text is wanted.

    A value of any other wrong type stays, for kustomize to refuse.
    """
    if shape is str and isinstance(value, int | float):
        return as_text(value)
    if isinstance(value, list):
        return [
            read_leniently(item, shape[0] if isinstance(shape, list) else Any) for item in value
        ]
    if not isinstance(value, dict):
        return through_json(value, rounded=False)
    if not isinstance(shape, dict) or "*" in shape:
        inner = str if shape is _TEXT_MAP else Any
        return {key: read_leniently(each, inner) for key, each in value.items()}
    named = ((field_named(key, shape), value[key]) for key in sorted(value))
    return {n: read_leniently(each, shape[n]) for n, each in named if n and each is not None}


def misfits(
    node: Node, shape: Any, path: FieldPath, key: Node
) -> Iterator[tuple[FieldPath, Node, Node | None, Any]]:
    """Each field that does not fit: its path, key, value and shape. No value: it is unknown."""
    if shape is Any or node.is_null:
        return
    wanted = "scalar" if shape is str else "list" if isinstance(shape, list) else "map"
    if node.shape != wanted or (shape is str and not isinstance(node.value(), str)):
        yield path, key, node, shape
        return
    for index, item in enumerate(node.items):
        yield from misfits(item, shape[0], (*path, index), item)
    for written, (inner_key, value) in node.entries().items():
        if name := "*" if "*" in shape else field_named(written, shape):
            yield from misfits(value, shape[name], (*path, written), inner_key)
        else:
            yield (*path, written), inner_key, None, shape


def files_in(tree: Tree, folder: str) -> list[str]:
    return [path for name in NAMES if (path := join(folder, name)) in tree.files]


@memoized
def read(content: bytes) -> Json | None:
    """The known fields of a file, or None if it is no YAML map. Do not change the result."""
    try:
        data = load(content, raw_numbers=True)
    except YamlError:
        return None
    fields: Json = read_leniently(data) if isinstance(data, dict) else {}
    return fields if data is None or isinstance(data, dict) else None


def generated(tree: Tree, folder: str) -> Json:
    """What Flux lists for a folder that has no kustomization.yaml."""
    resources = [f"./{path[len(folder) :].lstrip('/')}" for path in _scan(tree, folder)]
    return {"resources": resources} if resources else {"namespace": "_placeholder"}


def _scan(tree: Tree, folder: str) -> Iterator[str]:
    for path in tree.walk(folder, lambda inner: not files_in(tree, inner)):
        if path not in tree.files or path.endswith((".yaml", ".yml")):
            yield path


def with_spec(own: Json, spec: Json, components: list[str], *, flux_2_9: bool) -> Json:
    """Add a Kustomization's build fields. `components` are those of the spec that count."""
    fields = _HEADER | own
    if not own.get("resources"):
        fields["buildMetadata"] = ["originAnnotations"]
    fields |= {name: text_at(spec, field) for field, name in _REPLACED.items() if field in spec}
    patches = [
        {name: patch[name] for name in ("patch", "target") if name in patch}
        for patch in list_at(spec, "patches")
        if isinstance(patch, dict)
    ]
    for name, added in (
        ("patches", read_leniently({"patches": patches})["patches"]),
        ("components", components),
    ):
        if added and isinstance(fields.get(name, []), list):
            fields[name] = [*fields.get(name, []), *added]
    if images := read_leniently({"images": list_at(spec, "images")})["images"]:
        fields["images"] = _with_images(list_at(fields, "images"), images, merge=flux_2_9)
    if list_at(spec, "buildMetadata"):
        fields["buildMetadata"] = spec["buildMetadata"]
    return fields


def _with_images(own: list[Any], added: list[Any], *, merge: bool) -> list[Any]:
    images = list(own)
    for image in added:
        names = [text_at(each, "name") for each in images]
        if text_at(image, "name") not in names:
            images.append(image)
            continue
        index = names.index(text_at(image, "name"))
        kept = map_at(images, index) if merge else {}
        if text_at(image, "newTag") or text_at(image, "digest"):
            kept = {name: value for name, value in kept.items() if name not in ("newTag", "digest")}
        images[index] = kept | map_at(image)
    return images
