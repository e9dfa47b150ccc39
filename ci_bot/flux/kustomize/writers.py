"""A piece of YAML that sets fields of an object: where it stands, and how far it reaches."""

from collections.abc import Callable
from typing import Any, Literal

from ci_bot.core.findings import Location, Side
from ci_bot.core.objects import FieldPath, value_at
from ci_bot.core.structs import struct
from ci_bot.core.yaml.parser import Node
from ci_bot.flux.artifact import Artifact
from ci_bot.flux.secrets import as_value

# From a line of some text, which may be a block inside another, to its line in the repository.
Place = Callable[[int], Location | None]
# The keys by which strategic merge tells list items apart.
_MERGE_KEYS = ("mountPath", "containerPort", "port", "name", "devicePath", "ip", "topologyKey")
_IDENTITY_FIELDS = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


def file_place(artifact: Artifact, path: str, side: Side) -> Place:
    origin = artifact.origin(path)
    return lambda line: Location(origin, max(line, 1), side) if origin else None


@struct
class Spot:
    """A value in the source."""

    node: Node
    place: Place
    # The line of its key.
    line: int

    @property
    def location(self) -> Location | None:
        return self.place(self.line)

    def at(self, *path: str | int) -> "Spot":
        """A field below, or the nearest of its parents that is there."""
        spot = self
        for step in path:
            if not (found := spot.node.step(step)):
                break
            spot = Spot(found[1], self.place, found[0].line)
        return spot

    def inner_place(self) -> Place:
        """For the lines of this text value. Only a block keeps them as they are in the file."""
        return lambda line: self.place(self.node.line + (line if self.node.is_block else 0))

    def line_with(self, text: str) -> Location | None:
        """Where in this text value something stands."""
        if not text or text not in self.node.text:
            return self.location
        return self.inner_place()(self.node.text.partition(text)[0].count("\n") + 1)


@struct
class Writer:
    role: Literal["resource", "generator", "patch", "field"]
    spot: Spot
    # Where in the object the value lands. "-" is the end of a list.
    path: FieldPath = ()
    # Labels and images land in several places: any whose path ends with `path`.
    anywhere: bool = False
    # The kustomization's field that brings it.
    via: str = ""


@struct
class WriterMatch:
    writer: Writer
    spot: Spot
    # How many steps of the path it has.
    depth: int
    # It has the whole path, and the very value that the build printed.
    exact: bool


def match(writer: Writer, path: FieldPath, built: Any) -> WriterMatch | None:
    if writer.anywhere:
        return _floating(writer, path, built)
    if writer.role == "patch" and not writer.path and path in _IDENTITY_FIELDS:
        return None  # there it only says which object is meant
    if writer.role == "generator" and not writer.path:
        return WriterMatch(writer, writer.spot, 0, False)
    shared = min(len(writer.path), len(path))
    for index in range(shared):
        step, written = path[index], writer.path[index]
        appended = written == "-" and isinstance(step, int)
        if appended and not _same_item(writer.spot.node, value_at(built, *path[: index + 1])):
            return None
        if not appended and str(step) != written:
            return None
    if len(writer.path) > len(path):
        return None
    spot, depth = writer.spot, shared
    for step in path[shared:]:
        own = step if isinstance(step, str) else _index(spot.node, built, path[: depth + 1], writer)
        if own is None or not spot.node.step(own):
            break
        spot, depth = spot.at(own), depth + 1
    return WriterMatch(
        writer, spot, depth, depth == len(path) and _equal(spot.node, value_at(built, *path))
    )


def _floating(writer: Writer, path: FieldPath, built: Any) -> WriterMatch | None:
    value = value_at(built, *path)
    if path[-1:] != writer.path or not isinstance(value, str):
        return None
    spot = writer.spot
    if writer.via == "images":
        node = spot.node
        name = node.text_at("newName") or node.text_at("name")
        if value != name and not value.startswith((f"{name}:", f"{name}@")):
            return None
        changed = (field for field in ("digest", "newTag", "newName") if node.at(field))
        return WriterMatch(writer, spot.at(next(changed, "name")), len(path), True)
    is_metadata = path[-2:-1] in (("labels",), ("annotations",), ("matchLabels",), ("selector",))
    return (
        WriterMatch(writer, spot, len(path), True)
        if is_metadata and _equal(spot.node, value)
        else None
    )


def _index(node: Node, built: Any, path: FieldPath, writer: Writer) -> int | None:
    """Which item of a source's list became the built list's item: patches reorder lists."""
    item, position = value_at(built, *path), int(path[-1])
    order = sorted(range(len(node.items)), key=lambda index: index != position)
    for test in (_equal, _same_item):
        for index in order:
            if test(node.items[index], item):
                return index
    siblings = value_at(built, *path[:-1])
    same_length = isinstance(siblings, list) and len(siblings) == len(node.items)
    return position if same_length and writer.role == "resource" else None


def _same_item(node: Node, item: Any) -> bool:
    if isinstance(item, dict):
        for key in _MERGE_KEYS:
            if key in item and (own := node.at(key)):
                return _equal(own, item[key])
    return _equal(node, item)


def _equal(node: Node, value: Any) -> bool:
    if isinstance(value, dict):
        entries = node.entries()
        return entries.keys() == value.keys() and all(
            _equal(entries[k][1], value[k]) for k in value
        )
    if isinstance(value, list):
        return len(node.items) == len(value) and all(map(_equal, node.items, value))
    return node.shape == "scalar" and (node.text == as_value(value) or node.value() == value)
