"""Finds the line behind a field of an object that a chart or a ResourceSet made."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ci_bot.core.findings import Location
from ci_bot.core.objects import FieldPath, list_at, value_at, walk
from ci_bot.core.yaml.parser import Node, parse
from ci_bot.engine.artifacts.fetching import ref_field
from ci_bot.engine.objects.manifest import FromChart, FromSet, Manifest, ReleaseInputs, ValuesLayer
from ci_bot.flux.kustomize.writers import Spot
from ci_bot.flux.secrets import as_value

# Finds a field of an object that kustomize built.
Finder = Callable[..., Spot | None]
# Shorter values are equal to another by chance.
_TELLING = 4
# `replicas` and `replicaCount` share this many letters.
_STEM = 6
_PRINTS_A_VALUE = re.compile(
    r'[ -]*([\w./-]+): *"?\{\{-? *\$?\.Values\.([\w.]+) *(?:\| *quote *)?-?\}\}"?\s*'
)
_QUANTITY = re.compile(r"\d+[KMGT]i")
_PRINTS_AN_INPUT = re.compile(r"<<-? *inputs\.(\w+)")


def made_spot(manifest: Manifest, path: FieldPath, find: Finder) -> Spot | None:
    made = manifest.made
    if manifest.snapshot_at:
        return _only(manifest.snapshot_at)
    if isinstance(made, FromSet):
        return _in_resource_set(manifest, made, path, find)
    assert isinstance(made, FromChart)
    release = made.release
    at = (
        _in_post_renderers(release.manifest, manifest, path, find)
        or _value_behind(release, manifest, path, find)
        or _value_on_line(release, made.template, path, find)
        or _in_template(release, made.template, path)
        or chart_location(release, find)
    )
    return _only(at)


def chart_location(release: ReleaseInputs, find: Finder) -> Location | None:
    """The line that chooses the chart's version."""
    request = release.request
    if request is None:
        return _location(find(release.manifest, "spec"))
    if request.inline:
        return _location(find(request.holder, *request.field, *ref_field(request.inline)[1:]))
    keys = ("name",) if request.is_whole_source else ("version", "chart")
    key = next((key for key in keys if key in request.spec), "")
    return _location(find(request.holder, *request.field, key))


def value_location(release: ReleaseInputs, path: FieldPath, find: Finder) -> Location | None:
    """Of a value, or of the nearest of its parents that the repository sets."""
    for length in range(len(path), 0, -1):
        for layer in reversed(release.values.layers):
            if _has(layer.data, path[:length]):
                return _in_layer(layer, path[:length], find)
        if found := _in_values_files(release, path[:length]):
            return found
    return None


def _in_layer(layer: ValuesLayer, path: FieldPath, find: Finder) -> Location | None:
    if layer.field == ("spec", "values"):
        return _location(find(layer.holder, *layer.field, *path))
    text = find(layer.holder, *layer.field)
    documents = parse(text.node.text).documents if text and text.node.is_block else ()
    if text and documents and not layer.target:
        return text.inner_place()(documents[0].line_of(*path))
    return _location(text)


def _in_values_files(release: ReleaseInputs, path: FieldPath) -> Location | None:
    if not release.loaded:
        return None
    chart, owner = release.chart, release.manifest.owner
    own = [(chart.origins.get("values.yaml"), chart.tree.files.get("values.yaml"))]
    for origin, blob in reversed(chart.values_files or own):
        documents = parse(chart.tree.blobs.read(blob)).documents if origin and blob else ()
        if origin and documents and documents[0].at(*path):
            return Location(origin, documents[0].line_of(*path), owner.side)
    return None


def _value_behind(
    release: ReleaseInputs, manifest: Manifest, path: FieldPath, find: Finder
) -> Location | None:
    """A chart copies values, so look for one that is equal and is named most alike."""
    value, keys = value_at(manifest.data, *path), _keys(path)
    if not keys:
        return None
    best, chosen = 0, None
    for own, each in walk(release.values.data):
        pairs = zip(reversed(_keys(own)), reversed(keys), strict=False)
        alike = next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(keys), len(own)))
        text = as_value(each)
        equal = each == value or bool(text and text == as_value(value))
        telling = isinstance(each, dict | list) or len(text) >= _TELLING or _QUANTITY.match(text)
        part = len(text) >= _TELLING and text in as_value(value)
        related = bool(own) and str(keys[-1]).lower()[:_STEM] in str(own[-1]).lower()
        score = 2 * alike + 3 if equal and (alike or related or (telling and each)) else int(part)
        if score > best and keys[-1] not in ("apiVersion", "kind", "chart", "helm.sh/chart"):
            best, chosen = score, own
    return value_location(release, chosen, find) if chosen else None


def _value_on_line(
    release: ReleaseInputs, template: str, path: FieldPath, find: Finder
) -> Location | None:
    """Where the release sets the one value that a template prints into a field as it is."""
    text = release.template_text(template)
    line, keys = text.split("\n")[_line_of(text, path) - 1], _keys(path)
    printed = _PRINTS_A_VALUE.fullmatch(line)
    if not printed or keys[-1:] != [printed[1]]:
        return None
    value = (*re.findall(r"/charts/([^/]+)", template), *printed[2].split("."))
    is_set = any(_has(layer.data, value) for layer in release.values.layers)
    return value_location(release, value, find) if is_set else None


def _in_post_renderers(
    release: Manifest, manifest: Manifest, path: FieldPath, find: Finder
) -> Location | None:
    key, text = (_keys(path) or [""])[-1], as_value(value_at(manifest.data, *path))
    for field, patch in walk(value_at(release.data, "spec", "postRenderers")):
        if key and field[-1:] == ("patch",) and key in str(patch) and text and text in str(patch):
            found = find(release, "spec", "postRenderers", *field)
            return found.line_with(key) if found else None
    return None


def _in_template(release: ReleaseInputs, template: str, path: FieldPath) -> Location | None:
    text = release.template_text(template)
    return release.template_at(template, _line_of(text, path))


def _in_resource_set(
    manifest: Manifest, made: FromSet, path: FieldPath, find: Finder
) -> Spot | None:
    value, maker = value_at(manifest.data, *path), made.resource_set
    if made.field[-1] != "resourcesTemplate":
        written = as_value(value_at(maker.data, *made.field, *path))
        return _input_behind(maker, written, value, find) or find(maker, *made.field, *path)
    whole = find(made.resource_set, *made.field)
    if whole is None:
        return None
    text = whole.node.text
    kind = re.search(rf"(?m)^ *kind: *{re.escape(manifest.id.kind)} *$", text)
    start = text.rfind("---", 0, kind.start()) + 1 if kind else 0
    line = text.count("\n", 0, start) + _line_of(text[start:], path or ("kind",))
    written = text.split("\n")[line - 1]
    return _input_behind(maker, written, value, find) or _only(whole.inner_place()(line))


def _input_behind(maker: Manifest, written: str, value: object, find: Finder) -> Spot | None:
    """Only for a text: any other type is the doing of a template that does not quote."""
    names = _PRINTS_AN_INPUT.findall(written)
    if len(names) != 1 or not isinstance(value, str):
        return None
    given = [as_value(value_at(each, names[0])) for each in list_at(maker.data, "spec", "inputs")]
    if value not in given:
        return None
    return find(maker, "spec", "inputs", given.index(value), names[0])


def _line_of(template: str, path: FieldPath) -> int:
    """A template is no YAML, so follow the keys as far as they appear in order."""
    position = 0
    for key in _keys(path):
        if found := re.compile(rf"(?m)^[ -]*{re.escape(key)}:").search(template, position):
            position = found.end()
    return template.count("\n", 0, position) + 1


def _has(data: Any, path: FieldPath) -> bool:
    parent, last = value_at(data, *path[:-1]), path[-1]
    return last in parent if isinstance(parent, dict) else value_at(parent, last) is not None


def _keys(path: FieldPath) -> list[str]:
    return [step for step in path if isinstance(step, str)]


def _location(found: Spot | None) -> Location | None:
    return found.location if found else None


def _only(at: Location | None) -> Spot | None:
    return Spot(Node("scalar", 1, 0), lambda _: at, 1) if at else None
