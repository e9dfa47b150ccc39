"""ArtifactGenerator: a new artifact from parts of others."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from ci_bot.core.git.blobs import Blobs
from ci_bot.core.git.tree import Tree
from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import matches, matches_path
from ci_bot.core.objects import FieldPath, Json, list_at, map_at, text_at, value_at
from ci_bot.core.text import code
from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.printing import as_yaml
from ci_bot.core.yaml.values import load
from ci_bot.flux.artifact import Artifact, IgnoreRules, archive, clean, join
from ci_bot.flux.helm.release import merge

_GLOB = re.compile(r"[*?\[\]]")
_CAPTURE = re.compile(r"\{([A-Za-z_]\w*)\}")
_LABEL_VALUE = re.compile(r"[a-z0-9]([a-z0-9._-]{0,61}[a-z0-9])?")
_OBJECT_NAME = re.compile(r"[a-z0-9]+((-+|\.)[a-z0-9]+)*")


class SpecError(Exception):
    """The generator fails before it makes any artifact."""

    def __init__(self, field: FieldPath, message: str) -> None:
        super().__init__(message)
        self.field = field
        self.message = message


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
            # The files inside a folder that matches overwrite, whatever the strategy.
            is_a_match = path.count("/") == clean(pattern).count("/")
            if text_at(operation, "strategy") == "Merge" and is_a_match and target in files:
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


def may_be_named(template: str, name: str) -> bool:
    return matches(_CAPTURE.sub("*", template), name)


def outputs_of(spec: Json, tree: Tree | None) -> list[tuple[int, Json]]:
    """What to build, in order, each with its position in `artifacts`.

    `tree` is the source that `pathPattern` names. Raises `SpecError`.
    """
    _check_aliases(spec)
    pattern, written = text_at(spec, "pathPattern"), list(enumerate(list_at(spec, "artifacts")))
    outputs = [(index, map_at(each)) for index, each in written]
    if pattern and tree is not None:
        folders = _captures(pattern, tree)
        outputs = [(i, _filled(i, each, captured)) for captured in folders for i, each in outputs]
    seen = set()
    for index, output in outputs:
        field, name = ("artifacts", index, "name"), text_at(output, "name")
        if (name, text_at(output, "namespace")) in seen:
            raise SpecError(field, f"two of its artifacts are named {code(name)}")
        if pattern and not _OBJECT_NAME.fullmatch(name) and not is_unknown(name):
            raise SpecError(field, f"{code(name)} is no valid name for an object")
        seen.add((name, text_at(output, "namespace")))
    return outputs


def _check_aliases(spec: Json) -> None:
    aliases = [text_at(each, "alias") for each in list_at(spec, "sources")]
    for index, alias in enumerate(aliases):
        if alias in aliases[:index]:
            raise SpecError(("sources", index, "alias"), f"two sources are called {code(alias)}")
    revisions = (("artifacts", n, "revision") for n in range(len(list_at(spec, "artifacts"))))
    fields: list[FieldPath] = [("pathPattern",), *revisions]
    for field in fields:
        written = text_at(spec, *field)
        if written and not is_unknown(written) and alias_of({"from": written}) not in aliases:
            message = f"{code(written)} uses an alias that `spec.sources` does not define"
            raise SpecError(field, message)


def _captures(path_pattern: str, tree: Tree) -> list[dict[str, str]]:
    """For each folder that the pattern matches."""
    names = _CAPTURE.findall(path_pattern)
    if len(set(names)) < len(names) or re.search("[{}]", _CAPTURE.sub("", path_pattern)):
        raise SpecError(("pathPattern",), "each capture must be written `{name}`, and only once")
    found: list[tuple[str, dict[str, str]]] = [("", {})]
    for part in path_pattern.split("/")[1:]:
        pieces = _CAPTURE.split(part)
        shape = re.compile("(.+)".join(map(re.escape, pieces[::2])))
        found = [
            (entry, captured | dict(zip(pieces[1::2], match.groups(), strict=True)))
            for folder, captured in found
            for entry in sorted(tree.entries(folder))
            if tree.is_folder(entry) and (match := shape.fullmatch(posixpath.basename(entry)))
        ]
    for folder, captured in found:
        if not all(_LABEL_VALUE.fullmatch(each.lower()) for each in captured.values()):
            message = f"`pathPattern` matches {code(folder)}, whose name cannot be a label's value"
            raise SpecError(("pathPattern",), message)
    return [captured for _, captured in found]


def _filled(index: int, output: Json, captured: Mapping[str, str]) -> Json:
    def fill(values: Mapping[str, str], *field: str | int) -> str:
        written = text_at(output, *field)
        filled = _CAPTURE.sub(lambda match: values.get(match[1], match[0]), written)
        if re.search("[{}]", filled):
            message = f"{code(written)} has a capture that `pathPattern` does not define"
            raise SpecError(("artifacts", index, *field), message)
        return filled

    copies = [
        map_at(each) | {end: fill(captured, "copy", number, end) for end in ("from", "to")}
        for number, each in enumerate(list_at(output, "copy"))
    ]
    lowered = {name: value.lower() for name, value in captured.items()}
    return output | {key: fill(lowered, key) for key in ("name", "namespace")} | {"copy": copies}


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
