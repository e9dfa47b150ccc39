"""The kustomization.yaml that Flux writes at spec.path before it builds."""

from collections.abc import Iterator
from typing import Any

from ci_bot.core.git.tree import Tree
from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json, list_at, map_at, text_at
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.values import load
from ci_bot.flux.artifact import join
from ci_bot.flux.kustomization_fields import read_leniently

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
