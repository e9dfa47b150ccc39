"""A build, described in full before it runs. Each distinct one is planned once."""

import hashlib
import posixpath
from collections.abc import Callable, Collection, Set
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ci_bot.core.objects import FieldPath, Json, list_at, map_at, text_at
from ci_bot.core.structs import entity, struct
from ci_bot.core.yaml.printing import as_json
from ci_bot.flux import kustomization_file
from ci_bot.flux.artifact import Artifact, clean, join
from ci_bot.flux.kustomize import contents
from ci_bot.flux.kustomize.reads import FileRole, Reads, Reference, ReferenceWalker
from ci_bot.flux.sops import hides_identity

_GENERATED_KINDS = {"configMapGenerator": "ConfigMap", "secretGenerator": "Secret"}
_OPAQUE = ("transformers", "generators")
_Key = tuple[str, bool, str]


class Entry(NamedTuple):
    """A field of a kustomization, or one item of it."""

    # None for the kustomization at spec.path, as Flux writes it.
    file: str | None
    field: FieldPath


@struct
class Culprit:
    entry: Entry
    # The file that the entry lists, for a resource.
    resource: str | None = None


@entity
class Plan:
    artifact: Artifact
    folder: str
    # The kustomization file in the folder; None if Flux generates it.
    file: str | None
    # That file's fields before and after the Kustomization's are added. None if it is unreadable.
    own_fields: Json | None
    fields: Json | None
    reads: Reads
    # Other kustomization files to write instead, for finding out which entry fails a build.
    rewritten: tuple[tuple[str, Json], ...] = ()

    @cached_property
    def inputs(self) -> dict[str, str]:
        """The blob id of each file that is read."""
        files = self.artifact.tree.files
        return dict(files) if self.reads.anything else {p: files[p] for p in self.reads.paths()}

    @cached_property
    def written(self) -> dict[str, bytes]:
        """What Flux writes into the artifact before it builds."""
        if self.fields is None:
            return {}
        path = self.file or join(self.folder, kustomization_file.NAMES[0])
        files = ((path, self.fields), *self.rewritten)
        return {name: as_json(each).encode(errors="surrogateescape") for name, each in files}

    @cached_property
    def digest(self) -> str:
        """Equal for builds that must give the same result."""
        files = sorted(item for item in self.inputs.items() if item[0] not in self.written)
        described = (self.folder, self.written, files, sorted(self.reads.folders))
        return hashlib.sha256(repr(described).encode()).hexdigest()

    def fields_of(self, file: str | None) -> Json:
        return (self.reads.kustomizations[file] if file else self.fields) or {}

    def entry_of(self, reference: Reference) -> Entry:
        file = None if reference.file == self.file else reference.file
        if reference.field[0] == "spec" and reference.written in list_at(self.fields, "components"):
            position = list_at(self.fields, "components").index(reference.written)
            return Entry(None, ("components", position))
        return Entry(file, reference.field[:2])

    def without(self, entries: Collection[Entry]) -> "Plan":
        """The same build with some entries left out."""

        def rest(file: str | None) -> Json:
            # Any field keeps kustomize from refusing the file as empty.
            fields: Json = {"metadata": {"name": "experiment"}}
            for name, value in self.fields_of(file).items():
                if isinstance(value, list):
                    value = [v for i, v in enumerate(value) if (file, (name, i)) not in entries]
                if (file, (name,)) not in entries:
                    fields[name] = value
            return fields

        files = {each.file for each in entries}
        nested = tuple((file, rest(file)) for file in sorted(filter(None, files)))
        return replace(self, fields=rest(None) if None in files else self.fields, rewritten=nested)

    def files_through(
        self, follows: Callable[[Reference], bool], start: str | None = None
    ) -> set[str]:
        """The files read by way of these references alone, from the top or from `start`."""
        by_file: dict[str | None, list[Reference]] = {}
        for each in self.reads.references:
            by_file.setdefault(each.file, []).append(each)
        found = {file} if (file := start or self.file) else set()
        waiting = [start, *found]
        while waiting:
            for each in filter(follows, by_file.get(waiting.pop(), ())):
                inside = kustomization_file.files_in(self.artifact.tree, each.target)
                fresh = {each.target, *inside} - found
                found |= fresh
                waiting += fresh
        return found.intersection(self.inputs)

    @property
    def files_read(self) -> Set[str]:
        """By their paths in the repository."""
        return (
            self.inputs.keys() if self.artifact.origins is None else self.in_repository(self.inputs)
        )

    def in_repository(self, paths: Collection[str]) -> set[str]:
        """Where the repository has these files of the artifact."""
        return set(filter(None, map(self.artifact.origin, paths)))

    def reads_the_same_as(self, other: "Plan") -> bool:
        return self is other or (
            self.inputs == other.inputs
            and self.folder == other.folder
            and self.fields == other.fields
            and self.reads.folders == other.reads.folders
        )

    @cached_property
    def all_fields(self) -> list[Json]:
        return [self.fields or {}, *self.reads.kustomizations.values()]

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The kinds that the output could hold, from local files."""
        if self._edits_identity:
            return frozenset({contents.ANY_KIND})
        generated = {
            k for f in self.all_fields for name, k in _GENERATED_KINDS.items() if name in f
        }
        kinds = frozenset(generated).union(*map(contents.kinds_in, self._resources))
        if "ResourceSet" in kinds:
            texts = [*map(self.artifact.tree.read, self.inputs), *self.written.values()]
            return kinds.union(*map(contents.kinds_in_templates, texts))
        return kinds

    def may_hold(self, kind: str, name: str = "") -> bool:
        if contents.ANY_KIND in self.kinds:
            return True
        if kind not in self.kinds or not name:
            return kind in self.kinds
        if kind not in self._texts_by_kind:
            self._texts_by_kind[kind] = self._texts_naming(kind)
        texts = self._texts_by_kind[kind]
        wanted = name.encode(errors="surrogateescape")
        return (
            texts is None
            or name.startswith(self._generator_names)
            or any(wanted in text for text in texts)
        )

    @cached_property
    def _texts_by_kind(self) -> dict[str, list[bytes] | None]:
        return {}

    def _texts_naming(self, kind: str) -> list[bytes] | None:
        """The files that spell the name of each object of a kind. None if any name can come."""
        texts = [each for each in self._resources if kind in contents.kinds_in(each)]
        open_ended = (
            self.renames
            or "ResourceSet" in self.kinds
            or any("$" in name for name in self._generator_names)
            or any(map(contents.may_name_indirectly, texts))
            # The namespace of a kustomization also renames its Namespace.
            or kind == "Namespace"
        )
        return None if open_ended else texts

    def spells(self, group: str) -> bool:
        """Whether an object of the output could be of this API group."""
        texts = (*self._resources, *self.written.values())
        is_open = contents.ANY_KIND in self.kinds or contents.ANY_KIND in self.api_groups
        return is_open or any(group.encode() in each for each in texts)

    def mentions(self, kind: str, word: str) -> bool:
        """Whether a file that defines an object of this kind has the word in it."""
        if (kind, word) not in self._mentions:
            texts = (each for each in self._resources if kind in contents.kinds_in(each))
            wanted = word.encode(errors="surrogateescape")
            self._mentions[kind, word] = any(wanted in each for each in texts)
        return self._mentions[kind, word]

    @cached_property
    def _mentions(self) -> dict[tuple[str, str], bool]:
        return {}

    @cached_property
    def api_groups(self) -> frozenset[str]:
        """Those that its files use, as group/version, or define."""
        return frozenset().union(*map(contents.groups_in, self._resources))

    @cached_property
    def sealed_patches(self) -> tuple[Reference, ...]:
        """The files under `patches` in which even the target's name is encrypted."""
        tree = self.artifact.tree
        return tuple(
            each
            for each in self.reads.references
            if each.field[:1] == ("patches",) and each.target in tree.files
            if hides_identity(tree.read(each.target))
        )

    @cached_property
    def copies_fields(self) -> bool:
        """Whether one object's value, a Secret's perhaps, can end up in another."""
        return self._uses("replacements", "vars", *_OPAQUE)

    def _uses(self, *names: str) -> bool:
        return any(fields.get(name) for fields in self.all_fields for name in names)

    @cached_property
    def _resources(self) -> list[bytes]:
        return [self.artifact.tree.read(path) for path in self.reads.paths(FileRole.RESOURCE)]

    @cached_property
    def _generator_names(self) -> tuple[str, ...]:
        lists = (list_at(fields, name) for fields in self.all_fields for name in _GENERATED_KINDS)
        return tuple(text_at(each, "name") for generators in lists for each in generators)

    @cached_property
    def renames(self) -> bool:
        return self.copies_fields or self._uses("namePrefix", "nameSuffix")

    @cached_property
    def _edits_identity(self) -> bool:
        patches = [
            patch
            for fields in self.all_fields
            for name in ("patches", "patchesJson6902")
            if name in fields
            for patch in list_at(fields, name)
        ]
        texts = [text_at(patch, "patch").encode(errors="replace") for patch in patches]
        texts += map(self.artifact.tree.read, self.reads.paths(FileRole.PATCH))
        return (
            self._uses(*_OPAQUE)
            or any(map_at(patch, "options") for patch in patches)
            or any(map(contents.may_rename, texts))
        )


class Planner:
    def __init__(self, artifact: Artifact, other_side: "Planner | None" = None) -> None:
        """Plans of `other_side` are taken over where the two artifacts do not differ for them."""
        self._artifact = artifact
        self._reader = ReferenceWalker(artifact.tree)
        self._plans: dict[_Key, Plan] = {}
        self._theirs = other_side._plans if other_side else {}
        ours, theirs = artifact.tree, (other_side or self)._artifact.tree
        self._edited = ours.changed_paths(theirs) if other_side else set()
        # What only one side has, with every folder above it.
        self._reshaped: set[str] = set()
        for path in (p for p in self._edited if (p in ours.files) != (p in theirs.files)):
            while path not in self._reshaped:
                self._reshaped.add(path)
                path = posixpath.dirname(path)

    def plan(self, spec: Json, *, flux_2_9: bool = False) -> Plan | None:
        """None if the artifact has no such folder."""
        folder = clean(text_at(spec, "path"))
        if not self._artifact.tree.is_folder(folder):
            return None
        shaping = {name: spec[name] for name in kustomization_file.BUILD_FIELDS if spec.get(name)}
        key = (folder, flux_2_9, repr(shaping) if shaping.keys() - {"path"} else "")
        if key not in self._plans:
            plan = self._taken_over(key, shaping) or self._planned(folder, shaping, flux_2_9)
            self._plans.setdefault(key, plan)
        return self._plans[key]

    def _taken_over(self, key: _Key, spec: Json) -> Plan | None:
        theirs = self._theirs.get(key)
        if theirs is None or theirs.reads.anything or not self._edited.isdisjoint(theirs.inputs):
            return None
        if self._reshaped:
            named = (reference.target for reference in theirs.reads.references)
            if spec.get("ignoreMissingComponents") or not self._reshaped.isdisjoint(
                [theirs.folder, *named]
            ):
                return None
        # With all that it has worked out from its files, which are the same.
        plan = object.__new__(Plan)
        vars(plan).update(vars(theirs), artifact=self._artifact)
        return plan

    def _planned(self, folder: str, spec: Json, flux_2_9: bool) -> Plan:
        tree = self._artifact.tree
        files = kustomization_file.files_in(tree, folder)
        file = files[0] if files else None
        own = (
            kustomization_file.read(tree.read(file))
            if file
            else kustomization_file.generated(tree, folder)
        )
        reads = self._reader.follow(own or {}, folder, file, (folder,))
        reads.files |= {(each, FileRole.OTHER) for each in files}
        components = self._components(spec, folder, reads)
        fields = None
        if own is not None:
            fields = kustomization_file.with_spec(own, spec, components, flux_2_9=flux_2_9)
        return Plan(self._artifact, folder, file, own, fields, reads)

    def _components(self, spec: Json, folder: str, reads: Reads) -> list[str]:
        kept = []
        for index, entry in enumerate(map(text_at, list_at(spec, "components"))):
            reference = Reference(
                FileRole.COMPONENT, entry, folder, None, ("spec", "components", index)
            )
            tree = self._artifact.tree
            exists = tree.is_folder(reference.target) or reference.target in tree.files
            if "://" in entry or entry.startswith(("/", "git@")):
                reads.outside[reference] = None
            elif exists or not spec.get("ignoreMissingComponents"):
                self._reader.add(reads, reference, (folder,))
                kept.append(entry)
        return kept
