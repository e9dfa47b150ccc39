"""The files and folders that a kustomize build will read, worked out without running it."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from ci_bot.core.git.tree import Tree
from ci_bot.core.memo import memoized
from ci_bot.core.objects import FieldPath, Json, list_at, map_at, text_at
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.values import load_all, load_maps
from ci_bot.flux import kustomization_file

_REMOTE = re.compile(r"(?i)(git::|(https?|ssh)://|github\.com[/:]|[a-z][\w-]*@[\w.-]+[:/])")


class FileRole(IntEnum):
    RESOURCE = auto()
    COMPONENT = auto()
    PATCH = auto()
    CONFIG_DATA = auto()  # read by a configMapGenerator
    SECRET_DATA = auto()  # read by a secretGenerator
    PLUGIN = auto()  # the configuration of a generator, transformer or validator
    OTHER = auto()


class Reference(NamedTuple):
    role: FileRole
    written: str
    # Relative paths start here.
    folder: str
    # The file that holds it. None for a field of the Kustomization, and for a generated list.
    file: str | None
    field: FieldPath

    @property
    def target(self) -> str:
        return _resolved(self.folder, self.written)

    @property
    def leaves_artifact(self) -> bool:
        local_url = self.written.lower().startswith(("file:", "git::file:"))
        return local_url or (self.target or ".").partition("/")[0] in ("", "..")

    @property
    def looks_remote(self) -> bool:
        return _REMOTE.match(self.written) is not None


@memoized
def _resolved(folder: str, written: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, written))
    return "" if path == "." else path


_LISTS = {
    "resources": FileRole.RESOURCE,
    "bases": FileRole.RESOURCE,
    "components": FileRole.COMPONENT,
    "crds": FileRole.OTHER,
    "configurations": FileRole.OTHER,
    "patchesStrategicMerge": FileRole.PATCH,
    "generators": FileRole.PLUGIN,
    "transformers": FileRole.PLUGIN,
    "validators": FileRole.PLUGIN,
}
_INLINE_TOO = ("patchesStrategicMerge", "generators", "transformers", "validators")
_WITH_PATHS = {
    "patches": FileRole.PATCH,
    "patchesJson6902": FileRole.PATCH,
    "replacements": FileRole.OTHER,
}
_GENERATORS = {"configMapGenerator": FileRole.CONFIG_DATA, "secretGenerator": FileRole.SECRET_DATA}

_Named = Iterator[tuple[FileRole, FieldPath, str]]


def of_kustomization(fields: Json, folder: str, file: str | None) -> list[Reference]:
    named = _named_by_kustomization(fields)
    return [Reference(role, text, folder, file, field) for role, field, text in named if text]


def of_plugin(config: Json, folder: str, file: str | None) -> list[Reference]:
    """A plugin's paths start at the kustomization that uses it, not at its own file."""
    named = _named_by_plugin(config)
    return [Reference(role, text, folder, file, field) for role, field, text in named if text]


def is_inline(entry: str) -> bool:
    """Some lists take either a file name or the YAML itself."""
    return "\n" in entry or entry.startswith("{")


def _may_be_path(entry: str, inline_too: bool) -> bool:
    """kustomize takes what it cannot read as objects for a path, whatever it looks like."""
    if not inline_too or not is_inline(entry):
        return True
    if not posixpath.normpath(entry).startswith(("/", "../")):
        return False
    try:
        return not all(
            text_at(d, "kind") and text_at(d, "metadata", "name") for d in load_all(entry)
        )
    except YamlError:
        return True


def _named_by_kustomization(fields: Json) -> _Named:
    for name in fields:
        for index, entry in enumerate(list_at(fields, name)):
            if name in _LISTS and _may_be_path(text_at(entry), name in _INLINE_TOO):
                yield _LISTS[name], (name, index), text_at(entry)
            elif name in _WITH_PATHS:
                yield _WITH_PATHS[name], (name, index, "path"), text_at(entry, "path")
            elif name in _GENERATORS:
                yield from _generator_files(entry, _GENERATORS[name], (name, index))
    yield FileRole.OTHER, ("openapi", "path"), text_at(fields, "openapi", "path")


def _generator_files(generator: object, role: FileRole, field: FieldPath) -> _Named:
    yield role, (*field, "env"), text_at(generator, "env")
    for index, entry in enumerate(list_at(generator, "envs")):
        yield role, (*field, "envs", index), text_at(entry)
    for index, entry in enumerate(list_at(generator, "files")):
        yield role, (*field, "files", index), text_at(entry).split("=", 1)[-1]


def _named_by_plugin(config: Json) -> _Named:
    """Go ignores the case of keys, so every spelling counts."""
    secret = text_at(config, "kind") == "SecretGenerator"
    for key, value in config.items():
        one = {key.casefold(): value}
        yield from _generator_files(
            one, FileRole.SECRET_DATA if secret else FileRole.CONFIG_DATA, ()
        )
        yield FileRole.PATCH, ("path",), text_at(one, "path")
        yield FileRole.OTHER, ("targetFilePath",), text_at(one, "targetfilepath")
        for index, entry in enumerate(map(text_at, list_at(one, "paths"))):
            if _may_be_path(entry, inline_too=True):
                yield FileRole.PATCH, ("paths", index), entry
        for index, replacement in enumerate(list_at(one, "replacements")):
            for name in (name for name in map_at(replacement) if name.casefold() == "path"):
                yield FileRole.OTHER, ("replacements", index, name), text_at(replacement, name)


_MAY_BE_FOLDERS = (FileRole.RESOURCE, FileRole.COMPONENT, FileRole.PLUGIN)
_PLUGIN_LISTS = ("generators", "transformers", "validators")
_EDITS = ("patches", "patchesJson6902", "patchesStrategicMerge", "replacements", "transformers")
_MOST_NESTING = 100


@dataclass
class Reads:
    # Each file, with every way in which it is used.
    files: set[tuple[str, FileRole]] = field(default_factory=set)
    # The known fields of each kustomization file. The top one is left to the caller.
    kustomizations: dict[str, Json] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    # Every reference, whether it leads anywhere or not, in the order written.
    references: dict[Reference, None] = field(default_factory=dict)
    missing: dict[Reference, None] = field(default_factory=dict)
    remote: dict[Reference, None] = field(default_factory=dict)
    outside: dict[Reference, None] = field(default_factory=dict)
    circular: dict[Reference, None] = field(default_factory=dict)
    # A plugin's configuration is itself patched, so it could name any file.
    anything: bool = False

    def paths(self, *roles: FileRole) -> set[str]:
        return {path for path, role in self.files if not roles or role in roles}

    def add(self, other: "Reads") -> None:
        self.files |= other.files
        self.kustomizations |= other.kustomizations
        self.folders |= other.folders
        self.references |= other.references
        self.missing |= other.missing
        self.remote |= other.remote
        self.outside |= other.outside
        self.circular |= other.circular
        self.anything |= other.anything


class ReferenceWalker:
    """Follows references through one tree, each folder once."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._folders: dict[str, Reads] = {}

    def follow(self, fields: Json, folder: str, file: str | None, way: tuple[str, ...]) -> Reads:
        reads = Reads()
        for reference in of_kustomization(fields, folder, file):
            self.add(reads, reference, way)
        for name in _PLUGIN_LISTS:
            for index, entry in enumerate(map(text_at, list_at(fields, name))):
                if not is_inline(entry):
                    continue
                # Building around such a reference must leave out the entry that holds it.
                for reference in _of_plugins(entry, folder, file):
                    self.add(reads, reference._replace(field=(name, index)), ())
        return reads

    def add(self, reads: Reads, reference: Reference, way: tuple[str, ...]) -> None:
        target = reference.target
        reads.references[reference] = None
        is_folder = self._tree.is_folder(target)
        exists = is_folder or target in self._tree.files
        if reference.looks_remote and (not exists or "://" in reference.written):
            reads.remote[reference] = None
        elif reference.leaves_artifact:
            reads.outside[reference] = None
        elif not exists:
            reads.missing[reference] = None
        elif is_folder:
            self._add_folder(reads, reference, way)
        else:
            reads.files.add((target, reference.role))
            if reference.role is FileRole.PLUGIN:
                for each in _of_plugins(self._tree.read(target), reference.folder, target):
                    self.add(reads, each, ())

    def _add_folder(self, reads: Reads, reference: Reference, way: tuple[str, ...]) -> None:
        reads.folders.add(reference.target)
        if reference.role not in _MAY_BE_FOLDERS:
            return
        if reference.target in way or len(way) > _MOST_NESTING:
            reads.circular[reference] = None
            return
        if reads.circular and reference.target not in self._folders:
            return  # the build fails anyway, and circles can have countless ways through them
        inner = self._folder(reference.target, way)
        reads.add(inner)
        if reference.role is FileRole.PLUGIN:
            fields = inner.kustomizations.values()
            reads.anything |= any(name in each for each in fields for name in _EDITS)
            for path in sorted(inner.paths(FileRole.RESOURCE)):
                for each in _of_plugins(self._tree.read(path), reference.folder, path):
                    self.add(reads, each, ())

    def _folder(self, folder: str, way: tuple[str, ...]) -> Reads:
        if folder in self._folders:
            return self._folders[folder]
        reads = Reads()
        for file in kustomization_file.files_in(self._tree, folder):
            fields = kustomization_file.read(self._tree.read(file)) or {}
            reads.files.add((file, FileRole.OTHER))
            reads.kustomizations[file] = fields
            reads.add(self.follow(fields, folder, file, (*way, folder)))
        # Where a circle is cut depends on where it was entered.
        if not reads.circular:
            self._folders[folder] = reads
        return reads


def _of_plugins(text: str | bytes, folder: str, file: str | None) -> Iterator[Reference]:
    for config in load_maps(text):
        for each in _with_items(config):
            yield from of_plugin(each, folder, file)


def _with_items(config: object) -> Iterator[Json]:
    if isinstance(config, dict):
        yield config
        for item in list_at(config, "items"):
            yield from _with_items(item)
