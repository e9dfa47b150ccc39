"""ArtifactGenerator: a new artifact from parts of others."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from ci_bot.core.git.blobs import Blobs
from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import matches, matches_path
from ci_bot.core.objects import Json, list_at, map_scalars, text_at, value_at
from ci_bot.core.text import code
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.printing import as_yaml
from ci_bot.core.yaml.values import load
from ci_bot.flux.artifact import Artifact, IgnoreRules, archive, clean, join
from ci_bot.flux.helm.release import merge

_GLOB = re.compile(r"[*?\[\]]")
_CAPTURE = re.compile(r"\{(\w+)\}")


class CopyError(Exception):
    """The generator fails at one entry of `copy`."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index
        self.message = message


def alias_of(operation: object) -> str:
    return text_at(operation, "from").partition("/")[0].removeprefix("@")


def generate(output: Json, sources: Mapping[str, Artifact], blobs: Blobs) -> Artifact:
    """Run one entry of `spec.artifacts`, later copies over earlier ones."""
    files: dict[str, str] = {}
    origins: dict[str, str] = {}
    drawn_from: list[str] = []
    for index, operation in enumerate(list_at(output, "copy")):
        source = sources.get(alias_of(operation))
        written = code(text_at(operation, "from"))
        if source is None:
            raise CopyError(index, f"{written} uses an alias that `spec.sources` does not define")
        pattern = text_at(operation, "from").partition("/")[2]
        drawn_from += source.drawn_from or [_literal_folder(pattern)]
        copies = list(_copies(operation, pattern, source.tree, Tree(dict(files), blobs)))
        if not copies and not _may_copy_nothing(operation, pattern, source.tree):
            raise CopyError(index, f"{written} matches no file")
        for path, target in copies:
            blob = source.tree.files[path]
            if text_at(operation, "strategy") == "Merge" and target in files:
                blob = blobs.add(
                    _merged(index, target, blobs.read(files[target]), blobs.read(blob))
                )
            files[target] = blob
            if origin := source.origin(path):
                origins[target] = origin
    defaults_only = IgnoreRules([])
    return archive(
        Tree(files, blobs), origins=origins, rules=defaults_only, drawn_from=tuple(drawn_from)
    )


def expand(output: Json, path_pattern: str, tree: Tree) -> Iterator[Json]:
    """Repeat an entry of `spec.artifacts` for each folder that `spec.pathPattern` matches."""
    found: list[tuple[str, dict[str, str]]] = [("", {})]
    for part in path_pattern.strip("/").split("/")[1:]:
        pieces = _CAPTURE.split(part)
        shape = re.compile("(.+)".join(map(re.escape, pieces[::2])))
        found = [
            (entry, captured | dict(zip(pieces[1::2], match.groups(), strict=True)))
            for folder, captured in found
            for entry in tree.entries(folder)
            if tree.is_folder(entry) and (match := shape.fullmatch(posixpath.basename(entry)))
        ]
    for _, captured in found:
        filled = _filled(output, captured)
        yield filled | {"name": text_at(filled, "name").lower()}


def _filled(output: Json, captured: Mapping[str, str]) -> Any:
    fill = partial(_CAPTURE.sub, lambda match: captured.get(match[1], match[0]))
    return map_scalars(output, lambda each: fill(each) if isinstance(each, str) else each)


def _copies(operation: Json, pattern: str, tree: Tree, made: Tree) -> Iterator[tuple[str, str]]:
    written = text_at(operation, "to")
    target = clean(written.removeprefix("@artifact"))
    excludes = [each for each in list_at(operation, "exclude") if isinstance(each, str)]
    root = _literal_folder(pattern)
    if _GLOB.search(pattern):
        # Only `folder/**` loses its folder on the way; other patterns keep the whole path.
        strip = pattern.removesuffix("**") if pattern.endswith("/**") else ""
        pairs = [(path, join(target, path.removeprefix(strip))) for path in _globbed(pattern, tree)]
    elif tree.is_folder(root):
        inside = join(target, posixpath.basename(root))
        pairs = [(p, join(inside, p[len(root) :].lstrip("/"))) for p in tree.files_under(root)]
    elif root in tree.files:
        into_folder = written.endswith("/") or made.is_folder(target)
        pairs = [(root, join(target, posixpath.basename(root)) if into_folder else target)]
    else:
        pairs = []
    return ((path, to) for path, to in pairs if not _is_excluded(path, root, excludes))


def _may_copy_nothing(operation: Json, pattern: str, tree: Tree) -> bool:
    named = clean(pattern)
    return value_at(operation, "optional") is True or named in tree.files or tree.is_folder(named)


def _globbed(pattern: str, tree: Tree) -> Iterator[str]:
    """`**` is one level here like `*`, but a folder that matches is copied whole."""
    paths = [""]
    for part in clean(pattern).split("/"):
        entries = (entry for path in paths for entry in tree.entries(path))
        paths = [entry for entry in entries if matches(part, posixpath.basename(entry))]
    for path in paths:
        yield from [path] if path in tree.files else tree.files_under(path)


def _is_excluded(path: str, root: str, excludes: list[str]) -> bool:
    """A pattern may name the file or a folder above it, from the source's root or the copy's."""
    while path and excludes:
        forms = (path, path.removeprefix(f"{root}/"), posixpath.basename(path))
        if any(matches_path(pattern, form) for pattern in excludes for form in forms):
            return True
        path = posixpath.dirname(path)
        if len(path) <= len(root):
            break
    return False


def _literal_folder(pattern: str) -> str:
    pattern = clean(pattern)
    glob = _GLOB.search(pattern)
    return pattern[: glob.start()].rpartition("/")[0] if glob else pattern


def _merged(index: int, name: str, under: bytes, over: bytes) -> bytes:
    try:
        maps = [load(content) or {} for content in (under, over)]
    except YamlError as error:
        raise CopyError(index, f"{code(name)} cannot be merged: {error.problem}") from None
    if not all(isinstance(each, dict) for each in maps):
        raise CopyError(index, f"{code(name)} cannot be merged, since it is not a YAML map")
    return as_yaml(merge(*maps)).encode()
