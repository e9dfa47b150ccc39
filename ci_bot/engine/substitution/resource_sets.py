"""Adds what a Kustomization's ResourceSets create to its objects."""

import re
from collections.abc import Iterator

from ci_bot.core import markers
from ci_bot.core.matching import labels_match
from ci_bot.core.objects import FieldPath, Json, ObjectId, list_at, map_at, text_at, value_at
from ci_bot.core.structs import struct
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.values import load_all
from ci_bot.engine.builds.documents import Document
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.objects.faults import SetNotRendered
from ci_bot.engine.objects.manifest import FromSet, Manifest
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.flux import metadata
from ci_bot.flux.helm import resource_sets
from ci_bot.flux.helm.resource_sets import GROUP, RenderedTemplate, TemplateFailure
from ci_bot.flux.kinds import RESOURCE_SET

PROVIDER = (GROUP, "ResourceSetInputProvider")
_MOST_NESTING = 5
# The annotations by which the operator fills an object from another.
_FILLED = {"copyFrom": ("ConfigMap", "Secret"), "convertKubeConfigFrom": ("ConfigMap",)}


def expand_sets(index: ObjectIndex, rendering: Rendering) -> None:
    sets = [each for each in rendering.manifests.values() if each.id.group_kind == RESOURCE_SET]
    for _ in range(_MOST_NESTING):
        made = [m for each in sets for m in _Expansion(index, rendering, each).manifests()]
        fresh = [each for each in made if rendering.manifests.setdefault(each.id, each) is each]
        sets = [each for each in fresh if each.id.group_kind == RESOURCE_SET]
    message = f"It is nested in more than {_MOST_NESTING} others."
    rendering.set_faults += [SetNotRendered(each, ("spec",), message) for each in sets]


@struct
class _Expansion:
    index: ObjectIndex
    rendering: Rendering
    resource_set: Manifest

    def manifests(self) -> list[Manifest]:
        data = self.resource_set.data
        spec = map_at(data, "spec")
        if spec.get("steps") and (spec.get("resources") or spec.get("resourcesTemplate")):
            message = "`steps` cannot stand beside `resources` or `resourcesTemplate`."
            self._note(("spec", "steps"), message, failed=True)
            return []
        inputs = resource_sets.combined_inputs(data, self._static_providers())
        permuted = text_at(data, "spec", "inputStrategy", "name") == "Permute"
        partial = any(f.resource_set is self.resource_set for f in self.rendering.set_faults)
        if (partial and permuted) or (list_at(data, "spec", "inputsFrom") and not inputs):
            return []
        if len(inputs) > resource_sets.MOST_INPUTS:
            self._note(("spec", "inputs"), f"It has over {resource_sets.MOST_INPUTS:,} inputs.")
            return []
        pieces = resource_sets.render(data, inputs)
        if isinstance(pieces, TemplateFailure):
            message = f"Its template fails: {code(pieces.problem)}."
            self._note(pieces.field, message, failed=not pieces.unsupported, line=pieces.line)
            return []
        made = []
        for piece in pieces:
            if (objects := self._objects(piece)) is None:
                return []
            made += [self._manifest(each, piece.field) for each in objects if _is_wanted(each)]
        return made if self._can_be_applied(made) else []

    def _can_be_applied(self, made: list[Manifest]) -> bool:
        steps: dict[ObjectId, FieldPath] = {}
        for each in made:
            assert isinstance(each.made, FromSet)
            field, problem = each.made.field, _bad_reference(each)
            if field[1] == "steps" and steps.setdefault(each.id, field[:3]) != field[:3]:
                problem = f"{code(each.label)} is made by two steps."
            if problem:
                self._note(field, problem, failed=True)
                return False
        return True

    def _static_providers(self) -> list[Json]:
        static: dict[str, Json] = {}
        for index, entry in enumerate(list_at(self.resource_set.data, "spec", "inputsFrom")):
            named = list(self._providers(entry))
            dynamic = [m.id.name for m in named if text_at(m.data, "spec", "type") != "Static"]
            static |= {m.id.name: m.data for m in named if m.id.name not in dynamic}
            if dynamic or not named:
                names = listing(dynamic or [text_at(entry, "name") or "its selector"])
                message = f"The inputs from {names} are known only at run time."
                self._note(("spec", "inputsFrom", index), message)
        return [static[name] for name in sorted(static)]

    def _providers(self, entry: object) -> Iterator[Manifest]:
        own = [each for each in self.rendering.manifests.values() if each.id.group_kind == PROVIDER]
        name, selector = text_at(entry, "name"), map_at(entry, "selector")
        if not name and not any(selector.values()):
            return
        for each in (*own, *self.index.applied_of_kind(*PROVIDER)):
            labels = map_at(each.data, "metadata", "labels")
            chosen = each.id.name == name if name else labels_match(selector, labels)
            if chosen and each.id == self.resource_set.id.beside(*PROVIDER, each.id.name):
                yield each

    def _objects(self, piece: RenderedTemplate) -> list[Json] | None:
        try:
            documents = [each for each in load_all(piece.text) if each is not None]
        except YamlError as error:
            self._note(piece.field, f"What its template gives is not YAML: {error.problem}.", True)
            return None
        if not all(isinstance(each, dict) for each in documents):
            self._note(piece.field, "Its template gives something that is not an object.", True)
            return None
        return [each for data in documents for each in list_at(data, "items") or [data]]

    def _manifest(self, data: Json, field: FieldPath) -> Manifest:
        maker = self.resource_set
        common = map_at(maker.data, "spec", "commonMetadata")
        data = metadata.with_metadata(data, map_at(common, "labels"), map_at(common, "annotations"))
        made, origin = Document.of(data), FromSet(maker, field)
        return Manifest(maker.owner, maker.plan, made, made, hidden=maker.secrets, made=origin)

    def _note(self, field: FieldPath, message: str, failed: bool = False, line: int = 0) -> None:
        maker = self.resource_set
        # With an input that git does not show, the failure may be ours.
        failed = failed and not markers.unknown_names(repr(value_at(maker.data, "spec", "inputs")))
        message = markers.mask_all(message, maker.secrets)
        self.rendering.set_faults.append(SetNotRendered(maker, field, message, failed, line))


def _bad_reference(made: Manifest) -> str:
    notes = map_at(made.data, "metadata", "annotations")
    for name, kinds in _FILLED.items():
        written = text_at(notes, f"{GROUP}/{name}")
        is_read = not made.id.group and made.id.kind in kinds and f"{GROUP}/{name}" in notes
        if is_read and not markers.is_unknown(written) and not re.fullmatch("[^/]+/[^/]+", written):
            return f"{code(name)} of {code(made.label)} must be written `namespace/name`."
    return ""


def _is_wanted(data: Json) -> bool:
    identity = ObjectId.of(data)
    switched_off = text_at(data, "metadata", "annotations", f"{GROUP}/reconcile") == "disabled"
    return bool(identity.kind and identity.name) and not switched_off
