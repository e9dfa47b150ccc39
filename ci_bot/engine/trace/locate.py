"""Finds the line that wrote a field of a rendered object."""

from typing import NamedTuple

from ci_bot.core.findings import Location
from ci_bot.core.memo import memoized
from ci_bot.core.objects import FieldPath, Json, list_at, texts_in, value_at
from ci_bot.core.yaml.parser import Node, parse
from ci_bot.engine.objects.manifest import Field, Kustomization, Manifest, ReleaseInputs, Variable
from ci_bot.engine.objects.secret_values import scrubbed, secrets_in_sources
from ci_bot.engine.trace.made import chart_location, made_spot, value_location
from ci_bot.flux.expressions import ExpressionError
from ci_bot.flux.kustomize.plan import Entry, Plan
from ci_bot.flux.kustomize.reads import Reference
from ci_bot.flux.kustomize.replay import Lineage, Replay, kustomization_spot
from ci_bot.flux.kustomize.writers import Spot, WriterMatch, file_place, match
from ci_bot.flux.secrets import without_hash
from ci_bot.flux.substitution import Use

Place = Field | Location | None

_SPEC_NAMES = {
    "namespace": "targetNamespace",
    "namePrefix": "namePrefix",
    "nameSuffix": "nameSuffix",
}


def locate(
    thing: Place | Manifest | Kustomization | Variable | ReleaseInputs, *path: str | int
) -> Location | None:
    """The line of an object's field, or of its nearest parent that some file has.

    A Kustomization's path starts at its spec. A release's line is the one that chooses its chart.
    """
    match thing:
        case Manifest():
            found = spot(thing, *path)
            return (found and found.location) or locate(thing.owner, "path")
        case Field():
            return locate(thing.manifest, *thing.path)
        case Kustomization():
            return spec_spot(thing, path).location
        case Variable():
            return locate(thing.holder, *thing.field)
        case ReleaseInputs():
            return chart_location(thing, spot)
    return thing


def locate_value(release: ReleaseInputs, path: FieldPath) -> Location | None:
    return value_location(release, path, spot)


def _line_with(manifest: Manifest, path: FieldPath, text: str) -> Location | None:
    found = spot(manifest, *path)
    return (found and found.line_with(text)) or locate(manifest.owner, "path")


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


def spec_spot(kustomization: Kustomization, path: FieldPath) -> Spot:
    found = spot(kustomization.manifest, "spec", *path) if kustomization.manifest else None
    if found and found.location:
        return found
    fallback = kustomization.declared_at
    if kustomization.parent:
        fallback = locate(kustomization.parent, "path")
    at = fallback and fallback._replace(side=kustomization.side)
    return Spot(Node("scalar", 1, 0), lambda _: at, 1)


def _locate_text(manifest: Manifest, text: str) -> tuple[FieldPath, Location | None]:
    """The first field of the built object that holds a text, such as `${NAME}`, and its line."""
    words = " ".join(text.split())
    for needle in (words, words.split(" ")[0]):
        for path, value in texts_in(manifest.built.data):
            if needle in value:
                return path, _line_with(manifest, path, needle)
    return (), locate(manifest)


def locate_use(manifest: Manifest, use: Use | ExpressionError) -> tuple[FieldPath, Location | None]:
    """The field that has a `${…}` expression, and its line."""
    if isinstance(use, Use):
        offset, written = use.expression.start, use.expression.text
    else:
        offset, written = use.start, use.expression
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
    return _locate_text(manifest, written)


def _line_among_lines(
    manifest: Manifest, path: FieldPath, printed: Node, line: int, word: str
) -> Location | None:
    found = spot(manifest, *path)
    if found and printed.style == found.node.style == "|" and found.node.text == printed.text:
        return found.inner_place()(line - printed.line) or locate(manifest, *path)
    return _line_with(manifest, path, word)


@memoized
def lineage(manifest: Manifest) -> Lineage | None:
    if manifest.made:
        return None
    built = manifest.built
    names = (built.id.name, without_hash(built.id.name))
    same_kind = [
        o
        for o in PlannedBuild(manifest.owner, manifest.plan).replay(built.id.kind).objects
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


class PlannedBuild(NamedTuple):
    """A Kustomization's build, to find the lines behind it."""

    kustomization: Kustomization
    plan: Plan
    cluster: str = ""

    def reference_at(self, reference: Reference) -> Location | None:
        if reference.field[:1] == ("spec",):
            return locate(self.kustomization, *reference.field[1:])
        if not reference.file:
            return self.file_at(reference.target)
        found = self.spot(Entry(reference.file, reference.field)).location
        return found or locate(self.kustomization, "path")

    def file_at(self, path: str, line: int = 1) -> Location | None:
        artifact, owner = self.plan.artifact, self.kustomization
        found = path in artifact.tree.files and file_place(artifact, path, owner.side)(line)
        return found or locate(owner, "path")

    def spot(self, entry: Entry) -> Spot:
        """Flux writes the top file from the folder's own, and from the spec."""
        owner, plan, _ = self
        if not entry.file and (in_spec := _spec_field(owner.spec, plan, entry.field)):
            return spec_spot(owner, in_spec)
        if file := entry.file or plan.file:
            return kustomization_spot(plan, file, owner.side)(entry.field)
        return spec_spot(owner, ("path",))

    def replay(self, kind: str = "") -> Replay:
        return _replay(self, kind)

    def without_secrets(self, said: str) -> str:
        """For kustomize's words. A build that fails gives the redactor no Secret to learn from."""
        return scrubbed(said, secrets_in_sources(self.plan))


@memoized
def _replay(build: PlannedBuild, kind: str) -> Replay:
    return Replay(build.plan, build.kustomization.side, lambda e: build.spot(Entry(None, e)), kind)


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
