"""The texts of a rendered object that are, or end up as, a Secret's values."""

import re
from collections.abc import Iterator
from typing import Any

from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import FieldPath, text_at, value_at, walk
from ci_bot.core.redaction import SHORTEST, is_valid_key, looks_like_a_password
from ci_bot.engine.builds.reads import FileRole
from ci_bot.engine.manifest import HELM_RELEASE, Manifest, Variable
from ci_bot.engine.rendering import Release, Rendering
from ci_bot.flux.secrets import as_value, looks_like_a_secret, secret_values

_PASSWORD = r"pass(word|wd|phrase)|pwd?|token|api_?key|client_?secret"
# With a chart's Secret as evidence, a vaguer name will do.
_FOR_A_SECRET = re.compile(rf"({_PASSWORD}|pass|secret|(secret|access|private)_?key)$", re.I)
_FOR_A_PASSWORD = re.compile(rf"(?!existing|use|automount).*({_PASSWORD})", re.I)
_PLACEHOLDER = re.compile(r"\$[{(_A-Z]|\{\{|^/|^<.*>$")


def own_values(manifest: Manifest) -> Iterator[str]:
    if manifest.id.kind.lower() != "secret" and not _has_a_slip_in_its_kind(manifest):
        return
    for key, (place, text) in secret_values(manifest.data).items():
        yield from filter(None, (text, as_value(manifest.data[place][key])))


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
    """The values of a HelmRelease that need no chart to be told from the others."""
    is_release = manifest.id.group_kind == HELM_RELEASE
    for path, text in _texts(value_at(manifest.data, "spec", "values") if is_release else None):
        beside = text_at(manifest.data, "spec", "values", *path[:-1], "name")
        name = beside if path[-1] == "value" else str(path[-1])
        if _FOR_A_PASSWORD.fullmatch(name) and text not in manifest.label:
            yield text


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


def is_password(path: FieldPath, text: str) -> bool:
    return bool(_FOR_A_SECRET.search(str(path[-1]))) or looks_like_a_password(text)


def _has_a_slip_in_its_kind(manifest: Manifest) -> bool:
    return (
        not manifest.id.group
        and manifest.id.kind != "ConfigMap"
        and looks_like_a_secret(manifest.data)
    )


def _texts(values: Any) -> Iterator[tuple[FieldPath, str]]:
    for path, value in walk(values):
        text = "" if isinstance(value, bool) else as_value(value)
        if len(text) >= SHORTEST and not is_unknown(text) and not _PLACEHOLDER.search(text):
            yield path, text
