"""Finds the entries that fail a build by building without them, and builds around them."""

import bisect
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ci_bot.core.objects import ObjectId, list_at, text_at, value_at
from ci_bot.core.structs import struct
from ci_bot.core.yaml.values import load_maps
from ci_bot.engine.builds.builder import Build, Builder
from ci_bot.flux import kustomization_file
from ci_bot.flux.kustomize.plan import Culprit, Entry, Plan
from ci_bot.flux.kustomize.reads import FileRole, Reference

# The reverse of the order in which kustomize runs them. Leaving out a step that comes after the
# failure changes nothing, so the first whose absence changes the error is the one that fails.
_STEPS = (
    *("validators", "vars", "transformers", "replacements", "images", "replicas"),
    *("patchesJson6902", "commonAnnotations", "commonLabels", "labels", "namespace", "patches"),
    *("patchesStrategicMerge", "components", "generators", "secretGenerator", "configMapGenerator"),
    *("helmCharts", "crds", "configurations", "openapi", "buildMetadata", "bases", "resources"),
)
INCLUDES = ("components", "bases", "resources")
# Each takes several builds to find.
_MOST_FAILURES = 20
_PATCHES = ("patches", "patchesJson6902")
# Without one of these, all other objects keep their names and their place.
_DISPENSABLE = (
    *(*INCLUDES, *_PATCHES, "patchesStrategicMerge", "replacements", "replicas", "vars"),
    *("configMapGenerator", "secretGenerator", "generators", "helmCharts"),
)
# These can fail on an object that is out of sight.
_FAR_REACHING = ("replacements", "transformers", "namespace", "namePrefix", "nameSuffix")
_RENAMING = {"namePrefix", "nameSuffix", "replacements", "transformers", "generators"}
_SCALED = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")
_BAD_POINTER = re.compile("missing (path|key): |for path: |testing value ")


def find_culprit(
    builder: Builder, plan: Plan, error: str, omitted: Collection[Entry] = ()
) -> Culprit | None:
    """`error` is that of the build without the `omitted` entries."""
    return _Bisection(builder, plan, error, omitted).within(None, 0)


@struct
class _Bisection:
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


@struct
class FailedEntry:
    culprit: Culprit
    error: str
    # It may only follow from what was left out before it, as with a patch that lost its target.
    doubtful: bool


@dataclass(eq=False)
class Salvage:
    plan: Plan
    omitted: list[Entry]
    # Those of the omitted entries that only a run of kustomize showed.
    failures: list[FailedEntry] = field(default_factory=list)
    # None if nothing could be built.
    build: Build | None = None

    def files_behind(self, *entries: Entry) -> set[str]:
        """The files that are read only through these entries."""
        plan = self.plan
        return plan.inputs.keys() - plan.files_through(lambda r: plan.entry_of(r) not in entries)

    @cached_property
    def hidden_files(self) -> set[str]:
        return self.files_behind(*self.omitted) if self.build else set(self.plan.inputs)

    @cached_property
    def hidden_folders(self) -> set[str]:
        """Those whose kustomization was left out, with whatever that lists."""
        paths = map(posixpath.split, self.plan.in_repository(self.hidden_files))
        return {folder for folder, name in paths if name in kustomization_file.NAMES}

    def may_hide(self, kind: str) -> bool:
        """Going by the files that were left out."""
        tree = self.plan.artifact.tree
        generates = {"ConfigMap": "configMapGenerator", "Secret": "secretGenerator"}.get(kind)
        if self.hidden_folders or any(each.field[0] == generates for each in self.omitted):
            return True
        pattern = rf"\b({re.escape(kind)}|ResourceSet)\b"
        return any(re.search(pattern, tree.text(path)) for path in self.hidden_files)

    def may_define(self, identity: ObjectId) -> bool:
        """Whether a file that was left out spells out this very object."""
        lines = [
            rf"^kind: {re.escape(identity.kind)}\s*$",
            rf"^  name: \W?{re.escape(identity.name)}\W?$",
        ]
        texts = map(self.plan.artifact.tree.text, self.hidden_files)
        return any(all(re.search(line, text, re.M) for line in lines) for text in texts)

    def unseen(self) -> Iterator[object]:
        """What was left out, in terms that are equal on two sides that leave out the same."""
        if not self.build:
            yield self.plan.digest
        yield from (self.plan.inputs[path] for path in self.hidden_files)
        for file, path in self.omitted:
            yield path[0], repr(value_at(self.plan.fields_of(file), *path))

    def unseen_edits(self) -> Iterator[tuple[object, Entry]]:
        """The entries that may act on what was left out, each with all that it says."""
        plan = self.plan
        visible = {each.id.name for each in self.build.documents} if self.build else set()
        patch_files = {
            plan.entry_of(each): plan.inputs.get(each.target)
            for each in plan.reads.references
            if each.role is FileRole.PATCH
        }
        for file in self._above_an_omission():
            fields = plan.fields_of(file)
            for name in _FAR_REACHING:
                if name in fields:
                    yield (name, repr(fields[name])), Entry(file, (name,))
            for name in _PATCHES:
                for index, patch in enumerate(list_at(fields, name)):
                    entry = Entry(file, (name, index))
                    if (
                        value_at(patch, "target")
                        and text_at(patch, "target", "name") not in visible
                    ):
                        yield (repr(patch), patch_files.get(entry)), entry

    def _above_an_omission(self) -> list[str | None]:
        plan = self.plan
        holders = [each.file for each in self.omitted if each.field[0] in INCLUDES]
        for holder in holders:
            folder = posixpath.dirname(holder) if holder else None
            listers = {plan.entry_of(r).file for r in plan.reads.references if r.target == folder}
            holders += listers.difference(holders)
        layers = plan.reads.kustomizations.items()
        components = [file for file, fields in layers if fields.get("kind") == "Component"]
        return [*holders, *components] if holders else []


def salvage(builder: Builder, plan: Plan, sealed: tuple[Reference, ...] = ()) -> Salvage:
    reads = plan.reads
    omitted = list(dict.fromkeys(map(plan.entry_of, (*reads.remote, *reads.missing, *sealed))))
    result = Salvage(plan, [each for each in omitted if _is_dispensable(plan, each)])
    if reads.outside or plan.fields is None or result.omitted != omitted:
        return result
    for file in dict.fromkeys(plan.entry_of(each).file for each in reads.remote):
        for entry in _without_a_target(plan, file):
            result.failures.append(FailedEntry(Culprit(entry), "", doubtful=True))
            result.omitted.append(entry)
    for _ in range(_MOST_FAILURES):
        build = builder.build(plan.without(result.omitted))
        if build.error is None:
            result.build = build
            break
        culprit = find_culprit(builder, plan, build.error, result.omitted)
        if not culprit or culprit.entry in result.omitted:
            break
        is_doubtful = _may_follow_from(result.omitted, culprit.entry, build.error)
        result.failures.append(FailedEntry(culprit, build.error, is_doubtful))
        if not _is_dispensable(plan, culprit.entry):
            break
        result.omitted.append(culprit.entry)
    return result


def _without_a_target(plan: Plan, file: str | None) -> Iterator[Entry]:
    """The entries beside a remote that name no local object. Telling that here spares builds."""
    fields, tree = plan.fields_of(file), plan.artifact.tree
    below = plan.files_through(lambda each: each.role is not FileRole.PATCH, file)
    layers = [fields, *(plan.reads.kustomizations.get(each, {}) for each in below - {file})]
    if fields.get("kind") == "Component" or any(not _RENAMING.isdisjoint(e) for e in layers[1:]):
        return
    objects = (e for path in below for e in load_maps(tree.read(path)))
    local = {(text_at(each, "kind"), text_at(each, "metadata", "name")) for each in objects}
    if any(kind.endswith("List") for kind, _ in local):
        return
    for index, each in enumerate(list_at(fields, "replicas")):
        if not any((kind, text_at(each, "name")) in local for kind in _SCALED):
            yield Entry(file, ("replicas", index))
    for reference in plan.reads.references:
        entry = plan.entry_of(reference)
        is_own = (
            reference.role is FileRole.PATCH
            and entry.file == file
            and reference.target in tree.files
        )
        if is_own and not value_at(fields, *entry.field, "target"):
            patches = load_maps(tree.read(reference.target))
            named = {(text_at(each, "kind"), text_at(each, "metadata", "name")) for each in patches}
            if any(kind not in ("ConfigMap", "Secret") for kind, _ in named - local):
                yield entry


def _is_dispensable(plan: Plan, entry: Entry) -> bool:
    in_a_kustomization = entry.file is None or entry.file in plan.reads.kustomizations
    return in_a_kustomization and entry.field[0] in _DISPENSABLE


def _may_follow_from(omitted: list[Entry], entry: Entry, error: str) -> bool:
    if not omitted or entry.field[0] in INCLUDES:
        return False
    only_objects = all(each.field[0] in ("resources", "bases") for each in omitted)
    return not (only_objects and _BAD_POINTER.search(error))
