"""Follows a build through its source files, to learn what touches each object.

It tracks names and writers only. Values always come from the real build.
"""

import dataclasses
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ci_bot.core.findings import Side
from ci_bot.core.matching import labels_match, name_matches
from ci_bot.core.objects import FieldPath, Json, list_at, map_at, text_at
from ci_bot.core.structs import struct
from ci_bot.core.yaml.parser import Node, parse
from ci_bot.flux import kustomization_file
from ci_bot.flux.kustomization_file import FIELDS, field_named
from ci_bot.flux.kustomize.contents import ANY_KIND, kinds_in
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.flux.kustomize.reads import FileRole, Reference, is_inline
from ci_bot.flux.kustomize.writers import Spot, Writer, file_place

_GENERATORS = {"configMapGenerator": "ConfigMap", "secretGenerator": "Secret"}


@dataclass(eq=False)
class Lineage:
    api_version: str
    kind: str
    # A patch may use any name that the object has had. The last is the current one.
    names: list[str]
    namespaces: list[str]
    writers: list[Writer] = dataclasses.field(default_factory=list)
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    annotations: dict[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, spot: Spot) -> "Lineage":
        node = spot.node
        name, namespace = node.text_at("metadata", "name"), node.text_at("metadata", "namespace")
        lineage = cls(node.text_at("apiVersion"), node.text_at("kind"), [name], [namespace])
        lineage.add(Writer("resource", spot))
        return lineage

    def add(self, writer: Writer) -> None:
        self.writers.append(writer)
        if not writer.path:
            self.labels |= _texts(writer.spot.node.at("metadata", "labels"))
            self.annotations |= _texts(writer.spot.node.at("metadata", "annotations"))
        elif writer.path == ("metadata", "name") and writer.role == "patch":
            self.names.append(writer.spot.node.text)

    def is_selected_by(self, target: Json) -> bool:
        group, _, version = self.api_version.rpartition("/")
        return (
            name_matches(text_at(target, "kind"), [self.kind])
            and name_matches(text_at(target, "group"), [group])
            and name_matches(text_at(target, "version"), [version])
            and name_matches(text_at(target, "name"), self.names)
            and name_matches(
                text_at(target, "namespace"), [n or "default" for n in self.namespaces]
            )
            and labels_match(text_at(target, "labelSelector"), self.labels)
            and labels_match(text_at(target, "annotationSelector"), self.annotations)
        )

    def is_named_by(self, patch: Node) -> bool:
        namespace = patch.text_at("metadata", "namespace")
        return (
            patch.text_at("kind") == self.kind
            and patch.text_at("metadata", "name") in self.names
            and (not namespace or namespace in [each or "default" for each in self.namespaces])
        )


def operations(patch: Spot, via: str) -> Iterator[Writer]:
    """The writers of a JSON patch."""
    for index, operation in enumerate(patch.node.items):
        spot = patch.at(index, "value" if operation.at("value") else "path")
        line = patch.at(index, "path").line
        path = pointer(operation.text_at("path"))
        # A scalar is wrong in its `value`; a map or a list below it is named by its `path`.
        if spot.node.shape != "scalar" and spot.node.line > spot.line:
            spot = Spot(spot.node, spot.place, line)
        if operation.text_at("op") != "test":
            yield Writer("patch", spot, path, via=via)


def pointer(text: str) -> FieldPath:
    """kustomize drops whatever stands before the first slash."""
    return tuple(part.replace("~1", "/").replace("~0", "~") for part in text.split("/")[1:])


def _texts(node: Node | None) -> dict[str, str]:
    return {key: value.text for key, (_, value) in node.entries().items()} if node else {}


@struct
class Layer:
    """One kustomization."""

    folder: str
    fields: Json
    spot: Callable[[FieldPath], Spot]

    def target(self, written: str) -> str:
        return Reference(FileRole.OTHER, written, self.folder, None, ()).target


@struct
class AppliedPatch:
    # The whole patch, and the entry of the kustomization that lists it.
    spot: Spot
    entry: Spot
    target: Json
    selected: tuple[Lineage, ...]


def kustomization_spot(plan: Plan, file: str, side: Side) -> Callable[[FieldPath], Spot]:
    documents = parse(plan.artifact.tree.read(file)).documents
    root = documents[0] if documents else Node("map", 1, 0)
    whole = Spot(root, file_place(plan.artifact, file, side), root.line)
    spelled = {field_named(key, FIELDS): key for key in root.entries()}
    return lambda path: whole.at(spelled.get(str(path[0]), path[0]), *path[1:]) if path else whole


class Replay:
    def __init__(
        self, plan: Plan, side: Side, top: Callable[[FieldPath], Spot], kind: str = ""
    ) -> None:
        """With a `kind`, files that hold no such object are left unread."""
        self._kind = kind
        self._plan = plan
        self._tree = plan.artifact.tree
        self._side = side
        self.patches: list[AppliedPatch] = []
        self.objects = self._apply(Layer(plan.folder, plan.fields or {}, top), [], (plan.folder,))

    def _apply(self, layer: Layer, objects: list[Lineage], way: tuple[str, ...]) -> list[Lineage]:
        for written in (*list_at(layer.fields, "resources"), *list_at(layer.fields, "bases")):
            path = layer.target(text_at(written))
            if inner := self._layer(path, way):
                objects += self._apply(inner, [], (*way, path))
            elif self._may_matter(path):
                objects += (Lineage.of(each) for spot in self._file(path) for each in _items(spot))
        for name, kind in _GENERATORS.items():
            for index in range(len(list_at(layer.fields, name))):
                self._generate(layer, (name, index), kind, objects)
        for written in list_at(layer.fields, "components"):
            if inner := self._layer(layer.target(text_at(written)), way):
                objects = self._apply(inner, objects, (*way, inner.folder))
        self._patch(layer, "patchesStrategicMerge", objects)
        self._patch(layer, "patches", objects)
        _rename(layer, objects)
        self._patch(layer, "patchesJson6902", objects)
        _set_fields(layer, objects)
        return objects

    def _may_matter(self, path: str) -> bool:
        if not self._kind or path not in self._tree.files:
            return True
        return not kinds_in(self._tree.read(path)).isdisjoint((self._kind, ANY_KIND))

    def _layer(self, folder: str, way: tuple[str, ...]) -> Layer | None:
        files = kustomization_file.files_in(self._tree, folder)
        if not files or folder in way or files[0] not in self._plan.reads.kustomizations:
            return None
        fields = self._plan.reads.kustomizations[files[0]]
        return Layer(folder, fields, kustomization_spot(self._plan, files[0], self._side))

    def _file(self, path: str) -> list[Spot]:
        if path not in self._tree.files:
            return []
        place = file_place(self._plan.artifact, path, self._side)
        return [Spot(node, place, node.line) for node in parse(self._tree.read(path)).documents]

    def _patch(self, layer: Layer, name: str, objects: list[Lineage]) -> None:
        for index, entry in enumerate(list_at(layer.fields, name)):
            target = map_at(entry, "target")
            for patch in self._patch_documents(layer, (name, index), entry):
                selected = [
                    each
                    for each in objects
                    if (each.is_selected_by(target) if target else each.is_named_by(patch.node))
                ]
                is_json = patch.node.shape == "list"
                whole = [Writer("patch", patch, via=name)]
                for writer in operations(patch, name) if is_json else whole:
                    for each in selected:
                        each.add(writer)
                if patch.node.text_at("$patch") == "delete":
                    objects[:] = [each for each in objects if each not in selected]
                self.patches.append(
                    AppliedPatch(patch, layer.spot((name, index)), target, tuple(selected))
                )

    def _patch_documents(self, layer: Layer, field: FieldPath, entry: Any) -> list[Spot]:
        if isinstance(entry, str):
            text, path = (entry, "") if is_inline(entry) else ("", entry)
        else:
            text, path, field = text_at(entry, "patch"), text_at(entry, "path"), (*field, "patch")
        if not text:
            return self._file(layer.target(path))
        place = layer.spot(field).inner_place()
        return [Spot(node, place, node.line) for node in parse(text).documents]

    def _generate(self, layer: Layer, field: FieldPath, kind: str, objects: list[Lineage]) -> None:
        generator = map_at(layer.fields, *field)
        name, via = text_at(generator, "name"), str(field[0])
        extends = text_at(generator, "behavior") in ("merge", "replace")
        lineage = next((o for o in objects if extends and o.kind == kind and name in o.names), None)
        if lineage is None:
            lineage = Lineage("v1", kind, [name], [text_at(generator, "namespace")])
            objects.append(lineage)
        lineage.add(Writer("generator", layer.spot(field), via=via))
        for key in ("name", "namespace"):
            if key in generator:
                lineage.add(
                    Writer("generator", layer.spot((*field, key)), ("metadata", key), via=via)
                )
        for key in map_at(generator, "options").keys() & {"labels", "annotations"}:
            spot = layer.spot((*field, "options", key))
            lineage.add(Writer("generator", spot, ("metadata", key), via=via))
        for key, spot in self._generated_values(layer, field):
            lineage.add(Writer("generator", spot, ("data", key), via=via))

    def _generated_values(self, layer: Layer, field: FieldPath) -> Iterator[tuple[str, Spot]]:
        generator = map_at(layer.fields, *field)
        for index, literal in enumerate(map(text_at, list_at(generator, "literals"))):
            yield literal.partition("=")[0], layer.spot((*field, "literals", index))
        for entry in map(text_at, list_at(generator, "files")):
            key, _, written = entry.rpartition("=")
            if (path := layer.target(written)) in self._tree.files:
                # As a block that starts before the first line, so that its lines are the file's.
                block = Node("scalar", 0, 0, text=self._tree.text(path), style="|")
                place = file_place(self._plan.artifact, path, self._side)
                yield key or posixpath.basename(written), Spot(block, place, 1)
        for written in map(text_at, [*list_at(generator, "envs"), generator.get("env")]):
            if (path := layer.target(written)) in self._tree.files:
                place = file_place(self._plan.artifact, path, self._side)
                for line, text in enumerate(self._tree.text(path).split("\n"), start=1):
                    key, _, value = text.strip().partition("=")
                    yield key, Spot(Node("scalar", line, 0, text=value, style='"'), place, line)


def _items(spot: Spot) -> Iterator[Spot]:
    if not spot.node.text_at("kind").endswith("List") or not spot.node.at("items"):
        yield spot
        return
    for index in range(len(spot.node.items_at("items"))):
        yield from _items(spot.at("items", index))


def _rename(layer: Layer, objects: list[Lineage]) -> None:
    namespace = text_at(layer.fields, "namespace")
    prefix, suffix = text_at(layer.fields, "namePrefix"), text_at(layer.fields, "nameSuffix")
    spot = layer.spot(("namespace",)) if namespace else None
    for each in objects:
        if spot:
            is_namespace = each.kind == "Namespace"
            (each.names if is_namespace else each.namespaces).append(namespace)
            path = ("metadata", "name" if is_namespace else "namespace")
            each.add(Writer("field", spot, path, via="namespace"))
        if (prefix or suffix) and each.kind not in ("Namespace", "CustomResourceDefinition"):
            each.names.append(prefix + each.names[-1] + suffix)
            via = "namePrefix" if prefix else "nameSuffix"
            each.add(Writer("field", layer.spot((via,)), ("metadata", "name"), via=via))


def _set_fields(layer: Layer, objects: list[Lineage]) -> None:
    label_lists = (
        ("labels", index, "pairs") for index in range(len(list_at(layer.fields, "labels")))
    )
    for field in (("commonLabels",), ("commonAnnotations",), *label_lists):
        for key, value in map_at(layer.fields, *field).items():
            writer = Writer("field", layer.spot((*field, key)), (key,), True, str(field[0]))
            for each in objects:
                each.add(writer)
                (each.annotations if field == ("commonAnnotations",) else each.labels)[key] = str(
                    value
                )
    for index, entry in enumerate(list_at(layer.fields, "replicas")):
        spot = layer.spot(("replicas", index, "count"))
        for each in (each for each in objects if text_at(entry, "name") in each.names):
            each.add(Writer("field", spot, ("spec", "replicas"), via="replicas"))
    for index in range(len(list_at(layer.fields, "images"))):
        writer = Writer("field", layer.spot(("images", index)), ("image",), True, "images")
        for each in objects:
            each.add(writer)
