"""Which texts of an object, a chart or a source file are a Secret's values."""

import base64
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from ci_bot.core import markers
from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import FieldPath, Json, list_at, text_at, walk
from ci_bot.core.redaction import (
    HIDDEN,
    PASSWORD_WORDS,
    SHORTEST,
    Secrets,
    is_password,
    is_valid_key,
    looks_like_a_password,
)
from ci_bot.core.yaml.edits import source_line
from ci_bot.core.yaml.parser import parse
from ci_bot.engine.objects.manifest import Manifest, Variable
from ci_bot.engine.objects.rendering import Release, Rendering
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.flux.kustomize.reads import FileRole, Reference
from ci_bot.flux.secrets import METADATA_FIELDS, as_value, looks_like_a_secret, secret_values

_FOR_A_PASSWORD = re.compile(rf"(?!existing|use|automount).*({PASSWORD_WORDS})", re.I)
# For text in lower case, where it is several times quicker than with `re.I`.
_ANY_PASSWORD = re.compile(PASSWORD_WORDS)
_HOLDING_VALUES = ("HelmRelease", "Kustomization", "ConfigMap", "ResourceSet")
# `name: value` or `name=value`, or a name or path with its `value` on the next line.
_SETTING = re.compile(
    rf"""(?<![\w-])(?P<name>[\w-]{{0,60}}(?:{PASSWORD_WORDS}))["']?"""
    r"""(?:,?\s+["']?value["']?:|[ \t]*[:=])[ \t]*(?P<value>"[^"\n]*"|'[^'\n]*'|.*)""",
    re.I,
)
_COMMENT = re.compile(r"\s#.*|[,}\]]+$|, \w+: .*")
_PLACEHOLDER = re.compile(r"\$[{(_A-Z]|\{\{|^/|^<.*>$")
_SIGNS = re.compile(
    r"""kind["']?: *["']?Secret(?!Store|Provider)|stringData|secretGenerator""", re.I
)
_OPERATION = re.compile(r"""\bop[\\"']*:""")
_AT_DATA = re.compile(r"""\bpath[\\"']*:[\s\\"']*/?data\b""")
# A reference to a Secret by name holds no value.
_BY_NAME = re.compile(r"- kind: Secret\s+name:|- name: \S+\s+kind: Secret")
_HARMLESS_KEY = re.compile(r"[\s-]*(apiVersion|kind|metadata|name|namespace|path|op|type|target):")
_ONLY_VARIABLES = re.compile(r"""(\$\{\w+(:=['"])?\})+""")
_SEPARATOR = re.compile(r"^---.*$", re.M)
_SHORTEST_SECRET = 4


def own_values(manifest: Manifest) -> Iterator[str]:
    is_a_secret = manifest.id.kind.lower() == "secret" or _has_a_slip_in_its_kind(manifest)
    yield from texts_of(manifest.data) if is_a_secret else ()


def texts_of(secret: Json) -> Iterator[str]:
    """Its values, decoded and as written."""
    for key, (place, text) in secret_values(secret).items():
        yield from filter(None, (text, as_value(secret[place][key])))


def slipped_values(manifest: Manifest) -> Iterator[str]:
    """Values that became keys, as a line of an env file does if it has no `=`."""
    if manifest.id.kind != "Secret":
        return
    tree, files = manifest.plan.artifact.tree, manifest.plan.reads.paths(FileRole.SECRET_DATA)
    for key, (_, text) in secret_values(manifest.data).items():
        if not is_valid_key(key):
            yield from (key, key.partition(":")[2])
        elif text is not None and not text.strip("="):
            is_a_line = any(key in map(str.strip, tree.text(p).splitlines()) for p in files)
            if is_a_line or text or looks_like_a_password(key):
                yield key


def named_as_passwords(manifest: Manifest) -> Iterator[str]:
    """The values that need no chart to be told from the others, also in patches and files."""
    kind = manifest.id.kind
    if kind not in _HOLDING_VALUES or not _ANY_PASSWORD.search(manifest.document.text.lower()):
        return
    for path, value in walk(manifest.data):
        text = "" if isinstance(value, bool) else as_value(value)
        is_an_entry = path[-1] == "value"
        name = text_at(manifest.data, *path[:-1], "name") if is_an_entry else str(path[-1])
        found = [text] if _FOR_A_PASSWORD.fullmatch(name) else passwords_in(text)
        yield from (each for each in found if _is_a_value(each) and each not in manifest.label)


def passwords_in(text: str) -> list[str]:
    """What YAML, a JSON patch or an env file sets under a password's name. It need not parse."""
    settings = _SETTING.finditer(text) if _ANY_PASSWORD.search(text.lower()) else ()
    named = (each["value"] for each in settings if _FOR_A_PASSWORD.fullmatch(each["name"]))
    values = (_COMMENT.sub("", each).strip().strip("\"'") for each in named)
    return list(filter(_is_a_value, values))


def literals_among_files(plan: Plan) -> Iterator[str]:
    """`password=x` under a `secretGenerator`'s `files`, where `literals` was meant."""
    for each in plan.reads.missing:
        is_no_path = looks_like_a_password(each.written) or not re.search(r"[/.]", each.written)
        if each.role is FileRole.SECRET_DATA and "files" in each.field and is_no_path:
            yield each.written


def put_into_secrets(release: Release) -> Iterator[tuple[FieldPath, str]]:
    """The values that a chart copies into a Secret. Of a whole file there, only the passwords."""
    held = {text for each in release.manifests.values() for text in own_values(each)}
    for path, text in _texts(release.values.data):
        is_whole = text in held and text not in release.manifest.label
        if is_whole or (is_password(path, text) and any(text in each for each in held)):
            yield path, text


def substituted_into_secrets(rendering: Rendering) -> Iterator[Variable]:
    """The plain variables that give a Secret a password."""
    for manifest in (each for each in rendering.manifests.values() if each.id.kind == "Secret"):
        for use in manifest.uses:
            variable = rendering.variables.by_name.get(use.name)
            is_held = variable and any(variable.value in each for each in own_values(manifest))
            if variable and is_held and is_password((use.name,), variable.value):
                yield variable


def _has_a_slip_in_its_kind(manifest: Manifest) -> bool:
    return (
        not manifest.id.group
        and manifest.id.kind != "ConfigMap"
        and looks_like_a_secret(manifest.data)
    )


def _texts(values: Any) -> Iterator[tuple[FieldPath, str]]:
    for path, value in walk(values):
        text = "" if isinstance(value, bool) else as_value(value)
        if _is_a_value(text):
            yield path, text


def _is_a_value(text: str) -> bool:
    return len(text) >= SHORTEST and not is_unknown(text) and not _PLACEHOLDER.search(text)


def secret_files(plan: Plan) -> set[str]:
    """The artifact's files that feed a Secret without saying so themselves."""
    files = plan.reads.paths(FileRole.SECRET_DATA)
    folders = [plan.folder, *map(posixpath.dirname, plan.reads.kustomizations)]
    for folder, fields in zip(folders, plan.all_fields, strict=True):
        for patch in (*list_at(fields, "patches"), *list_at(fields, "patchesJson6902")):
            if "Secret" in text_at(patch, "target", "kind") and text_at(patch, "path"):
                files.add(
                    Reference(FileRole.PATCH, text_at(patch, "path"), folder, None, ()).target
                )
    return files


def excerpt(tree: Tree, location: Location, secret_paths: Collection[str]) -> str:
    """The source line; with its value masked, or nothing, where it could be a Secret's."""
    line = source_line(tree, location)
    if line is None or location.file in secret_paths:
        return ""
    around = _document_around(tree.lines(location.file), location.line)
    if not _could_hold_secrets(around):
        return Secrets(passwords_in(around)).removed_from(line)
    documents = parse(tree.read(location.file)).documents
    for document in (e for e in documents if e.line <= location.line <= e.last_line):
        for path, node in document.walk():
            for key, value in node.pairs:
                if key.line != location.line or line[: key.column].strip(" -"):
                    continue
                names = not path and key.text in ("apiVersion", "kind", "type")
                in_metadata = path == ("metadata", "labels") or (
                    path == ("metadata",) and key.text in METADATA_FIELDS
                )
                harmless = (in_metadata or names) and value.shape == "scalar"
                if harmless or _ONLY_VARIABLES.fullmatch(value.text) or value.line > key.line:
                    return line.partition(" #")[0]
                return f"{line[: key.column]}{key.text}: {HIDDEN}" if is_valid_key(key.text) else ""
    return ""


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    """A tool's message without the given values, as they are or in base64."""
    values = {value for value in secrets if len(value) >= _SHORTEST_SECRET}
    encoded = {base64.b64encode(v.encode(errors="surrogateescape")).decode() for v in values}
    return markers.for_people(markers.mask_all(text, values | encoded))


def secrets_in_sources(plan: Plan) -> Iterator[str]:
    """Whatever could be a Secret's value in a build's files, even if they do not parse."""
    tree, whole = plan.artifact.tree, secret_files(plan)
    texts = [(path in whole, tree.text(path)) for path in plan.reads.paths()]
    texts += [(False, text_at(patch, "patch")) for patch in list_at(plan.fields, "patches")]
    for all_secret, text in texts:
        for document in _SEPARATOR.split(text):
            if all_secret or _could_hold_secrets(document):
                yield from _line_values(document, all_secret)
            yield from passwords_in(document)


def _line_values(text: str, all_secret: bool) -> Iterator[str]:
    for line in text.splitlines():
        if all_secret or not _HARMLESS_KEY.match(line):
            value = re.split(r"=|: ", line.strip(), maxsplit=1)[-1].strip("-\"' ")
            if not value.endswith((":", ".yaml", ".yml", ".env")):
                yield value


def _could_hold_secrets(text: str) -> bool:
    patches_data = _AT_DATA.search(text) and _OPERATION.search(text)
    return bool(patches_data or _SIGNS.search(_BY_NAME.sub("", text)))


def _document_around(lines: list[str], line: int) -> str:
    start = end = min(line, len(lines))  # YAML also counts lines that end in CR alone
    while start > 1 and not _SEPARATOR.match(lines[start - 2]):
        start -= 1
    while end < len(lines) and not _SEPARATOR.match(lines[end]):
        end += 1
    return "\n".join(["", *lines[start - 1 : end], ""])
