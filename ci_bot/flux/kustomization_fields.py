"""The fields of a kustomization.yaml, and how Go reads a file into them."""

from collections.abc import Iterator
from typing import Any

from ci_bot.core.objects import FieldPath
from ci_bot.core.yaml.nodes import Node
from ci_bot.core.yaml.scalars import as_text, through_json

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
