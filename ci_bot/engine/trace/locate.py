"""Finds the line that wrote a field of a rendered object."""

from collections.abc import Iterator
from typing import Any

from ci_bot.core.findings import Location
from ci_bot.core.memo import memoized
from ci_bot.core.objects import FieldPath, Json, list_at, value_at, walk
from ci_bot.core.yaml.parser import Node, parse
from ci_bot.engine.builds.plan import Entry, Plan
from ci_bot.engine.builds.reads import Reference
from ci_bot.engine.objects.manifest import Kustomization, Manifest, Variable
from ci_bot.engine.trace.made import made_spot
from ci_bot.engine.trace.replay import Lineage, Replay, kustomization_spot
from ci_bot.engine.trace.writers import Spot, WriterMatch, file_place, match
from ci_bot.flux.secrets import without_hash
from ci_bot.flux.substitution import Use

_SPEC_NAMES = {
    "namespace": "targetNamespace",
    "namePrefix": "namePrefix",
    "nameSuffix": "nameSuffix",
}


def locate(manifest: Manifest, *path: str | int, containing: str = "") -> Location | None:
    """The line of a field, or of its nearest parent that some file has.

    `containing` picks the line within a text of several lines.
    """
    found = spot(manifest, *path)
    return (found and found.line_with(containing)) or locate_spec(manifest.owner, "path")


def spot(manifest: Manifest, *path: str | int) -> Spot | None:
    if manifest.made:
        return made_spot(manifest, path, spot)
    found = written_by(manifest, path)
    return found.spot if found else None


def written_by(manifest: Manifest, path: FieldPath) -> WriterMatch | None:
    """The last writer of a value; of a map or a list, the first."""
    own = lineage(manifest)
    built = manifest.built.data
    matches = [m for writer in (own.writers if own else ()) if (m := match(writer, path, built))]
    if not isinstance(value_at(built, *path), dict | list):
        whole = [each for each in matches if each.depth == len(path)]
        authored = [each for each in whole if each.writer.role != "field"]
        if best := [each for each in whole if each.exact] or authored:
            return best[-1]
    return max(matches, key=lambda each: each.depth, default=None)


def locate_spec(kustomization: Kustomization, *path: str | int) -> Location | None:
    """The line of a field of a Kustomization's spec."""
    return spec_spot(kustomization, path).location


def spec_spot(kustomization: Kustomization, path: FieldPath) -> Spot:
    found = spot(kustomization.manifest, "spec", *path) if kustomization.manifest else None
    if found and found.location:
        return found
    fallback = kustomization.declared_at
    if kustomization.parent:
        fallback = locate_spec(kustomization.parent, "path")
    at = fallback and fallback._replace(side=kustomization.side)
    return Spot(Node("scalar", 1, 0), lambda _: at, 1)


def locate_variable(variable: Variable) -> Location | None:
    return locate(variable.holder, *variable.field) if variable.holder else None


def locate_text(manifest: Manifest, text: str) -> tuple[FieldPath, Location | None]:
    """The first field of the built object that holds a text, such as `${NAME}`, and its line."""
    words = " ".join(text.split())
    for needle in (words, words.split(" ")[0]):
        for path, value in texts_in(manifest.built.data):
            if needle in value:
                return path, locate(manifest, *path, containing=needle)
    return (), locate(manifest)


def locate_use(manifest: Manifest, use: Use) -> tuple[FieldPath, Location | None]:
    return locate_offset(manifest, use.expression.start, use.expression.text)


def locate_offset(
    manifest: Manifest, offset: int, written: str
) -> tuple[FieldPath, Location | None]:
    """The field at an offset of the built text, and the line of the source with `written` in it."""
    line = manifest.built.text.count("\n", 0, offset) + 1
    first_word = written.split()[0]
    for root in parse(manifest.built.text).documents:
        for path, node in root.walk():
            if (
                node.shape == "scalar"
                and node.line <= line <= node.last_line
                and first_word in node.text
            ):
                return path, _line_among_lines(manifest, path, node, line, first_word)
    return locate_text(manifest, written)


def _line_among_lines(
    manifest: Manifest, path: FieldPath, printed: Node, line: int, word: str
) -> Location | None:
    found = spot(manifest, *path)
    if found and printed.style == found.node.style == "|" and found.node.text == printed.text:
        return found.inner_place()(line - printed.line) or locate(manifest, *path)
    return locate(manifest, *path, containing=word)


def locate_reference(
    kustomization: Kustomization, plan: Plan, reference: Reference
) -> Location | None:
    if reference.field[:1] == ("spec",):
        return locate_spec(kustomization, *reference.field[1:])
    if reference.file:
        found = kustomization_spot(plan, reference.file, kustomization.side)(
            reference.field
        ).location
    else:
        found = locate_file(kustomization, plan, reference.target)
    return found or locate_spec(kustomization, "path")


def locate_file(
    kustomization: Kustomization, plan: Plan, path: str, line: int = 1
) -> Location | None:
    place = file_place(plan.artifact, path, kustomization.side)
    return (place(line) if path in plan.artifact.tree.files else None) or locate_spec(
        kustomization, "path"
    )


def texts_in(value: Any) -> Iterator[tuple[FieldPath, str]]:
    """Every key and every text of a JSON value, each with its path."""
    for path, each in walk(value):
        yield from ((path, text) for text in (path[-1], each) if isinstance(text, str))


@memoized
def lineage(manifest: Manifest) -> Lineage | None:
    if manifest.made:
        return None
    built = manifest.built
    names = (built.id.name, without_hash(built.id.name))
    same_kind = [
        o
        for o in replay(manifest.owner, manifest.plan, built.id.kind).objects
        if o.kind == built.id.kind
    ]
    named = [each for each in same_kind if each.names[-1] in names] or same_kind
    if len(named) < 2:
        return next(iter(named), None)

    def likeness(each: Lineage) -> tuple[bool, int]:
        """For objects that `replacements` renamed, or that differ only in their namespace."""
        first = each.writers[0]
        found = (match(first, path, built.data) for path, _ in texts_in(built.data))
        return each.namespaces[-1] == built.id.namespace, sum(bool(m and m.exact) for m in found)

    return max(named, key=likeness)


@memoized
def replay(kustomization: Kustomization, plan: Plan, kind: str = "") -> Replay:
    return Replay(
        plan, kustomization.side, lambda field: top_spot(kustomization, plan, field), kind
    )


def entry_spot(kustomization: Kustomization, plan: Plan, entry: Entry) -> Spot:
    if entry.file:
        return kustomization_spot(plan, entry.file, kustomization.side)(entry.field)
    return top_spot(kustomization, plan, entry.field)


def top_spot(kustomization: Kustomization, plan: Plan, field: FieldPath) -> Spot:
    """A field of the file that Flux writes: from the folder's own file, or from the spec."""
    if in_spec := _spec_field(kustomization.spec, plan, field):
        return spec_spot(kustomization, in_spec)
    if plan.file:
        return kustomization_spot(plan, plan.file, kustomization.side)(field)
    return spec_spot(kustomization, ("path",))


def _spec_field(spec: Json, plan: Plan, field: FieldPath) -> FieldPath | None:
    name, *rest = field or ("",)
    if name in _SPEC_NAMES and spec.get(_SPEC_NAMES[str(name)]):
        return (_SPEC_NAMES[str(name)],)
    if name not in ("patches", "components", "images") or not rest:
        return None
    index, entry = int(rest[0]), value_at(plan.fields, name, rest[0])
    own = list_at(plan.own_fields, name)
    if name == "images":
        names = [value_at(each, "name") for each in list_at(spec, name)]
        image = value_at(entry, "name")
        return (name, names.index(image), *rest[1:]) if image in names else None
    if index < len(own):
        return None
    skipped = name == "components" and entry in list_at(spec, name)
    return (name, list_at(spec, name).index(entry) if skipped else index - len(own), *rest[1:])
