"""The likeliest line for a new fault: one that the change edits."""

from collections.abc import Iterator

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree, same_line
from ci_bot.core.objects import FieldPath, differences
from ci_bot.core.structs import struct
from ci_bot.core.yaml.parser import Node, parse
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.trace.locate import lineage
from ci_bot.flux.kustomize.writers import Writer


@struct
class EditedField:
    # Where in the object, without positions in lists: a patch has its own.
    keys: tuple[str, ...]
    # Of the field, or of its parent if the edit removes it.
    location: Location


def keys_of(path: FieldPath) -> tuple[str, ...]:
    return tuple(s for s in path if isinstance(s, str) and s != "-" and not s.isdecimal())


def edits(before: Manifest, after: Manifest) -> list[EditedField]:
    """What differs in the files and patches that write an object. Empty if others write it now."""
    old, new = ([*(own.writers if own else ())] for own in map(lineage, (before, after)))
    if list(map(_identity, old)) != list(map(_identity, new)):
        return []
    return [edit for pair in zip(old, new, strict=True) for edit in _edits(*pair)]


def _identity(writer: Writer) -> tuple[object, ...]:
    at = writer.spot.location
    return writer.role, writer.path, at and at.file


def _edits(old: Writer, new: Writer) -> Iterator[EditedField]:
    paths = list(differences(old.spot.node.value(), new.spot.node.value()))
    written = {path[:-1] for path in paths if new.spot.node.at(*path)}
    for path in paths:
        # A key that is gone while another appears beside it has been renamed.
        renamed = not new.spot.node.at(*path) and path[:-1] in written
        if not renamed and (at := new.spot.at(*path).location):
            yield EditedField(keys_of((*new.path, *path)), at)


def edited_child(location: Location, base: Tree, head: Tree) -> Location:
    """From a map that is said to lack something, to its one key that the change has edited."""
    file = location.file
    if location.side != "head" or file not in head.files or file not in base.files:
        return location
    for keys in _maps_at(parse(head.read(file)).documents, location.line):
        lines = {location.line, *(key.line for key in keys)}
        edited = [line for line in lines if not same_line(head, base, file, line)]
        if len(edited) == 1:
            return location._replace(line=edited[0])
    return location


def _maps_at(documents: tuple[Node, ...], line: int) -> Iterator[list[Node]]:
    for document in documents:
        named = (value for _, n in document.walk() for key, value in n.pairs if key.line == line)
        for node in [document] if document.line == line else named:
            yield [key for key, _ in node.pairs]
