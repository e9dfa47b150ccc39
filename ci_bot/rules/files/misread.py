"""Files that build, but that Flux does not read as they are written."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import nearest
from ci_bot.core.objects import FieldPath, dotted
from ci_bot.core.text import code
from ci_bot.core.yaml.edits import has_anchor, rename_key, set_value
from ci_bot.core.yaml.parser import Node, parse
from ci_bot.flux.artifact import IGNORE_FILE
from ci_bot.flux.kustomization_file import FIELDS, NAMES, misfits, read
from ci_bot.flux.kustomize.reads import FileRole
from ci_bot.flux.secrets import as_value
from ci_bot.rules.api import Draft, FleetChange, check, warning

KUSTOMIZATION_MISREAD = warning(
    "kustomization-misread",
    summary="A `kustomization.yaml` builds, but not as it is written",
    example="`patches` twice; `newTag: 1.10`, which Flux reads as `1.1`",
    remedy="join the two; quote the value",
)
FILE_PARTLY_READ = warning(
    "file-partly-read",
    summary="Flux reads only a part of a file",
    example="several documents saved as UTF-16; a second document in a `kustomization.yaml`",
    remedy="save it as plain UTF-8; make it one document",
)

_RESAVE = "Save it as UTF-8 without a byte order mark, with LF or CRLF line ends."
_PATTERN_AFTER_MARK = re.compile(rb"\xef\xbb\xbf[^#\s]")


@check.fleet
def misread_kustomizations(fleet: FleetChange) -> Iterator[Draft]:
    base, head = fleet.comparison.base, fleet.comparison.head
    for path in (each for each in fleet.written_files if posixpath.basename(each) in NAMES):
        if not (slips := list(_slips(head, path))):
            continue
        # Where it fails a build, that error says the same.
        users = fleet.readers_of(path)
        views = {each.name: each.head for each in fleet.clusters}
        if not users or not all(views[e.cluster].render(e.kustomization).ok for e in users):
            continue
        versions = [path] if path in base.files else _moved_from(fleet, path)
        old = {each.key for version in versions for each in _slips(base, version)}
        clusters = tuple(sorted({each.cluster for each in users}))
        yield from (each.on(*clusters) for each in slips if each.key not in old)


def _moved_from(fleet: FleetChange, path: str) -> list[str]:
    base, head = fleet.comparison.base, fleet.comparison.head
    return [gone for gone in base.files.keys() - head.files if base.files[gone] == head.files[path]]


def _slips(tree: Tree, file: str) -> Iterator[Draft]:
    for root in parse(tree.read(file)).documents[:1]:
        yield from _repeated_keys(root, file)
        for path, key, node, shape in misfits(root, FIELDS, (), root):
            if node is None:
                yield from _unknown_field(tree, Location(file, key.line), path, shape)
            elif shape is str and node.shape == "scalar" and as_value(node.value()) != node.text:
                yield _retyped(tree, Location(file, node.line), path, node)


def _repeated_keys(root: Node, file: str) -> Iterator[Draft]:
    for path, node in root.walk():
        for key, value in node.pairs:
            last, winner = node.entries().get(key.text, (key, value))
            if last is not key and not value.is_null and value.value() != winner.value():
                yield KUSTOMIZATION_MISREAD.at(
                    Location(file, last.line),
                    f"{code(dotted((*path, key.text)))} is set twice, and the first, on line "
                    f"{key.line}, is silently dropped.",
                    "Join the two into one.",
                    key=f"twice {_general(path)} {key.text}",
                    related={"the first": Location(file, key.line)},
                )


def _unknown_field(
    tree: Tree, at: Location, path: FieldPath, known: dict[str, Any]
) -> Iterator[Draft]:
    if has_anchor(tree, at):
        return  # only there to hold an anchor
    name = str(path[-1])
    close = nearest(name, known)
    yield KUSTOMIZATION_MISREAD.at(
        at,
        f"{code(dotted(path))} is not a field of a kustomization, so Flux silently drops it.",
        f"Did you mean {code(close)}?" if close else "Remove it, or correct its indentation.",
        key=f"unknown {_general(path)}",
        fix=rename_key(tree, at, name, close) if close else None,
    )


def _retyped(tree: Tree, at: Location, path: FieldPath, node: Node) -> Draft:
    written, read = node.text, as_value(node.value())
    # A literal of a secretGenerator is a Secret's value, however it is mistyped.
    values = "" if path[0] == "secretGenerator" else f": {code(written)} becomes {code(read)}"
    return KUSTOMIZATION_MISREAD.at(
        at,
        f"Flux reads {code(dotted(path))} as a number or a boolean{values}.",
        "Put it in quotes.",
        key=f"type {_general(path)} {values}",
        fix=set_value(tree, at, written, f'"{written}"') if values else None,
    )


def _general(path: FieldPath) -> str:
    """Without list positions, which shift."""
    return ".".join(step for step in path if isinstance(step, str))


@check.fleet
def partly_read_files(fleet: FleetChange) -> Iterator[Draft]:
    base, head = fleet.comparison.base, fleet.comparison.head
    for path in fleet.written_files:
        if not (loss := _loss(head, path)):
            continue
        name = posixpath.basename(path)
        clusters = {
            each.cluster
            for each in fleet.readers_of(path)
            if name in NAMES or (path, FileRole.RESOURCE) in each.plan.reads.files
        }
        names = fleet.names if name == IGNORE_FILE else tuple(sorted(clusters))
        if names and not (path in base.files and _loss(base, path)):
            yield FILE_PARTLY_READ.at(Location(path), *loss, key=path).on(*names)


def _loss(tree: Tree, path: str) -> tuple[str, str] | None:
    """What is lost and why, and the remedy."""
    name = posixpath.basename(path)
    if name not in (IGNORE_FILE, *NAMES) and not name.endswith((".yaml", ".yml")):
        return None
    content = tree.read(path)
    form = _foreign_form(content)
    if name == IGNORE_FILE:
        if form:
            return f"This file {form}, so Flux cannot read its patterns.", _RESAVE
        if _PATTERN_AFTER_MARK.match(content):
            return "Flux takes this file's byte order mark for part of its first pattern.", _RESAVE
    elif name in NAMES:
        if (
            b"---" in content
            and len(parse(content).documents) > (1 if read(content) else 0)
            and read(content) is not None
        ):
            message = "Only the first YAML document of a kustomization counts, and this has more."
            return message, "Make it one document, with no `---` but at the very top."
    elif form and len(parse(content).documents) > 1:
        return f"This file {form}, so Flux reads only its first document.", _RESAVE
    return None


def _foreign_form(content: bytes) -> str:
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "is saved as UTF-16"
    return "ends its lines with CR alone" if b"\n" not in content and b"\r" in content[:-1] else ""
