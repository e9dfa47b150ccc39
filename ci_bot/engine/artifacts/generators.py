"""One ArtifactGenerator. It builds its artifacts in order, and stops at the first failure."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ci_bot.core.objects import Json, ObjectId, list_at, map_at, text_at
from ci_bot.core.text import code
from ci_bot.engine.discovery.cluster import Cluster
from ci_bot.engine.objects.faults import NotChecked, SourceFailed
from ci_bot.engine.objects.manifest import Fault, Manifest
from ci_bot.flux import artifact_generator
from ci_bot.flux.artifact import Artifact
from ci_bot.flux.artifact_generator import CopyError, SpecError, alias_of
from ci_bot.flux.sources import source_named


@dataclass
class Generator:
    manifest: Manifest
    cluster: Cluster
    resolve: Callable[[ObjectId], Artifact | Fault]
    may_be_local: Callable[[ObjectId], bool]
    _outputs: list[tuple[int, Json]] | None = None

    @cached_property
    def spec(self) -> Json:
        return map_at(self.manifest.data, "spec")

    @cached_property
    def sources(self) -> dict[str, ObjectId]:
        entries = list_at(self.spec, "sources")
        return {text_at(each, "alias"): source_named(self.manifest.id, each) for each in entries}

    def may_make(self, wanted: ObjectId) -> bool:
        return any(
            artifact_generator.may_be_named(made.qualified_name, wanted.qualified_name)
            for made in map(self.id_of, list_at(self.spec, "artifacts"))
            if made.destination == wanted.destination
        )

    def id_of(self, output: object) -> ObjectId:
        return source_named(self.manifest.id, map_at(output) | {"kind": "ExternalArtifact"})

    def artifact(self, wanted: ObjectId) -> Artifact | Fault | None:
        """None if it has no such artifact."""
        outputs = self._expanded()
        if isinstance(outputs, Fault):
            return outputs
        for position, (index, output) in enumerate(outputs):
            if self.id_of(output) == wanted:
                stop = self._first_failure
                return stop[1] if stop and stop[0] < position else self._built(index, output)
        return None

    def sources_of(self, wanted: ObjectId) -> list[ObjectId]:
        """Those that an artifact copies from, once it has been asked for."""
        outputs = (each for _, each in self._outputs or () if self.id_of(each) == wanted)
        return [source for each in outputs for source in self._used(each).values()]

    def namespaces(self) -> set[ObjectId] | None:
        """Those that it creates for its artifacts. None if its artifacts are not known."""
        outputs = self._expanded() if "managedNamespaces" in self.spec else []
        if isinstance(outputs, Fault):
            return None
        return {self.id_of(each).home for _, each in outputs} - {self.manifest.id.home}

    def failure(self) -> SourceFailed | None:
        """Of any artifact, in use or not."""
        outputs = self._expanded()
        if isinstance(outputs, Fault):
            return outputs if isinstance(outputs, SourceFailed) else None
        return self._first_failure[1] if self._first_failure else None

    def _expanded(self) -> list[tuple[int, Json]] | Fault:
        if self._outputs is not None:
            return self._outputs
        pattern = text_at(self.spec, "pathPattern")
        source = self.sources.get(alias_of({"from": pattern})) if pattern else None
        found = self.resolve(source) if source else None
        if isinstance(found, Fault):
            return found
        try:
            self._outputs = artifact_generator.outputs_of(self.spec, found.tree if found else None)
        except SpecError as error:
            message = f"{code(self.manifest.label)} makes no artifact: {error.message}."
            return SourceFailed(self.manifest, ("spec", *error.field), message, "Correct it.")
        return self._outputs

    @cached_property
    def _first_failure(self) -> tuple[int, SourceFailed] | None:
        """Nothing is fetched for this, and a tenant is not told of the fleet's other artifacts."""
        for position, (index, output) in enumerate(self._outputs or ()):
            if not self.cluster.host and all(map(self.may_be_local, self._used(output).values())):
                made = self._built(index, output)
                if isinstance(made, SourceFailed):
                    return position, made
        return None

    def _used(self, output: Json) -> dict[str, ObjectId]:
        aliases = set(map(alias_of, list_at(output, "copy")))
        return {alias: source for alias, source in self.sources.items() if alias in aliases}

    def _built(self, index: int, output: Json) -> Artifact | Fault:
        inputs, label = {}, code(self.manifest.label)
        for alias, source in self._used(output).items():
            found = self.resolve(source)
            if isinstance(found, Fault):
                return found
            inputs[alias] = found
        if any(text_at(copy, "strategy") == "Extract" for copy in list_at(output, "copy")):
            return NotChecked("source", f"{label} unpacks an archive for it.")
        try:
            return self.cluster.context.once(
                ("generated", repr(output), *inputs.items()),
                lambda: artifact_generator.generate(output, inputs, self.cluster.tree.blobs),
            )
        except CopyError as error:
            return SourceFailed(
                self.manifest,
                ("spec", "artifacts", index, "copy", error.index),
                f"{label} makes no artifact: {error.message}.",
                "Correct the entry, or remove it from `copy`. The artifacts after this one wait "
                "for it too.",
            )
