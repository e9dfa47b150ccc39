"""Finds the entry of a kustomization that fails a build, by building without it."""

import bisect
import posixpath
from collections.abc import Collection
from dataclasses import dataclass

from ci_bot.core.objects import text_at
from ci_bot.engine.builds.builder import Builder
from ci_bot.engine.builds.plan import Entry, Plan
from ci_bot.engine.builds.reads import FileRole, Reference
from ci_bot.flux import kustomization_file

# The reverse of the order in which kustomize runs them. Leaving out a step that comes after the
# failure changes nothing, so the first whose absence changes the error is the one that fails.
_STEPS = (
    *("validators", "vars", "transformers", "replacements", "images", "replicas"),
    *("patchesJson6902", "commonAnnotations", "commonLabels", "labels", "namespace", "patches"),
    *("patchesStrategicMerge", "components", "generators", "secretGenerator", "configMapGenerator"),
    *("helmCharts", "crds", "configurations", "openapi", "buildMetadata", "bases", "resources"),
)
INCLUDES = ("components", "bases", "resources")


@dataclass(frozen=True)
class Culprit:
    entry: Entry
    # The file that the entry lists, for a resource.
    resource: str | None = None


def find_culprit(
    builder: Builder, plan: Plan, error: str, omitted: Collection[Entry] = ()
) -> Culprit | None:
    """`error` is that of the build without the `omitted` entries."""
    return _Experiment(builder, plan, error, omitted).within(None, 0)


@dataclass(frozen=True)
class _Experiment:
    builder: Builder
    plan: Plan
    error: str
    omitted: Collection[Entry]

    def within(self, file: str | None, depth: int) -> Culprit | None:
        fields = self.plan.fields_of(file)
        for name in (name for name in _STEPS if name in fields):
            if self._fails_alike_without(Entry(file, (name,))):
                continue
            if not isinstance(fields[name], list):
                return Culprit(Entry(file, (name,)))
            index = self._first_failing(file, name, len(fields[name]))
            return self._entered(Entry(file, (name, index)), text_at(fields, name, index), depth)
        return None

    def _first_failing(self, file: str | None, name: str, length: int) -> int:
        def fails(last: int) -> bool:
            later = (Entry(file, (name, index)) for index in range(last + 1, length))
            return self._fails_alike_without(*later)

        return bisect.bisect_left(range(length - 1), True, key=fails)

    def _entered(self, entry: Entry, written: str, depth: int) -> Culprit:
        if entry.field[0] not in INCLUDES or depth > len(self.plan.reads.kustomizations):
            return Culprit(entry)
        folder = posixpath.dirname(entry.file) if entry.file else self.plan.folder
        target = Reference(FileRole.RESOURCE, written, folder, None, ()).target
        if target in self.plan.artifact.tree.files:
            return Culprit(entry, target)
        for file in kustomization_file.files_in(self.plan.artifact.tree, target):
            if file in self.plan.reads.kustomizations:
                return self.within(file, depth + 1) or Culprit(entry)
        return Culprit(entry)

    def _fails_alike_without(self, *entries: Entry) -> bool:
        return self.builder.build(self.plan.without({*self.omitted, *entries})).error == self.error
