"""What a chart could make, told without running it. The answer may be too wide.

A template can only write what it, its values or the release's own names spell, whole or in parts.
"""

import re
from collections.abc import Iterator

from ci_bot.core.git.tree import Tree
from ci_bot.core.memo import memoized
from ci_bot.core.objects import ANY, CRD, ObjectId, list_at
from ci_bot.engine.objects.manifest import ReleaseInputs
from ci_bot.flux.helm.release import Identity
from ci_bot.flux.kustomize.contents import kinds_in

_UNREAD = (".md", "values.schema.json", "LICENSE", "Chart.lock")
_COMMENT = re.compile(rb"^ *#.*", re.M)
# Not a field, as in `.Release.Namespace`. It may follow a verb of `printf`.
_CAPITALISED = re.compile(rb"(?:(?<![\w.$])|(?<=%[sv]))[A-Z][A-Za-z0-9]+")
_COMPUTED_KIND = re.compile(rb"\{\{[^}]*(?<![\w.$\"])(title|camelcase)\b")
_COMPUTED_GROUP = re.compile(rb"apiVersion:[^\n/]*\}\}[^\n]*/v")


def could_make(release: ReleaseInputs, pattern: ObjectId) -> bool:
    if (of_the_chart := _texts_of(release.chart.tree)) is None:
        return True
    renderers = list_at(release.manifest.data, "spec", "postRenderers")
    plain, texts = (
        of_the_chart[0],
        [ascii([release.values.data, renderers]).encode(), of_the_chart[1]],
    )
    if pattern.group_kind == CRD:
        group = pattern.name.partition(".")[2]
        has_group = any(_has(e, group.encode()) for e in plain) or _spells_parts(texts, group)
        return has_group and (bool(plain) or _spells_kind(texts, CRD[1]))
    if any(pattern.kind in kinds_in(each) for each in plain):
        return True
    own = Identity.of(release.manifest.data)
    return (
        _spells_kind(texts, pattern.kind)
        and _spells_group(texts, pattern.group)
        and _spells_parts([*texts, f"{own.name} {own.namespace}".encode()], pattern.namespace)
    )


@memoized
def _texts_of(tree: Tree) -> tuple[list[bytes], bytes] | None:
    """The files of crds/, and all others in one. None if some are packed."""
    paths = [each for each in tree.files if not each.endswith(_UNREAD)]
    if any(each.endswith(".tgz") for each in paths):
        return None
    # Nothing in crds/ is a template, and its descriptions spell every word.
    plain = [each for each in paths if "crds/" in each and "templates/" not in each]
    others = (
        _COMMENT.sub(b"", tree.read(path)) if path.endswith("values.yaml") else tree.read(path)
        for path in paths
        if path not in plain
    )
    return list(map(tree.read, plain)), b"\n".join(others)


def could_make_unseen(release: ReleaseInputs, pattern: ObjectId) -> bool:
    """For a chart that cannot be had. Only its values lead it out of its own namespace."""
    values = ascii(release.values.data)
    is_named = pattern.name != ANY and pattern.name in values
    if pattern.kind == "Namespace":
        return pattern.name == ANY
    is_there = pattern.namespace in (ANY, "", Identity.of(release.manifest.data).namespace)
    if pattern.group.endswith(".toolkit.fluxcd.io"):  # charts for these take the names as values
        return is_there and is_named
    return is_there or (is_named and pattern.namespace in values)


def _spells_kind(texts: list[bytes], kind: str) -> bool:
    def is_spelt(word: str) -> bool:
        return any(word.encode() in _capitalised(each) for each in texts)

    if kind == ANY or is_spelt(kind):
        return True
    if any(map(_computes_a_kind, texts)):
        words = "[ _-]?".join(re.findall("[A-Z]?[a-z0-9]+|[A-Z]", kind)).lower().encode()
        if any(re.search(words, _lower(each)) for each in texts):
            return True
    return any(is_spelt(start) and is_spelt(end) for start, end in _halves(kind))


def _halves(kind: str) -> Iterator[tuple[str, str]]:
    """`{{ if .global }}Cluster{{ end }}Role`"""
    for position in range(1, len(kind)):
        if kind[position].isupper():
            yield kind[:position], kind[position:]


def _spells_group(texts: list[bytes], group: str) -> bool:
    """As the start of an `apiVersion`, or anywhere if the chart computes one."""
    starts = [f"{group}/{start}".encode() for start in ("v", "%", "{{")]
    if "." not in group or any(_has(text, start) for text in texts for start in starts):
        return True
    return any(map(_computes_a_group, texts)) and _spells_parts(texts, group)


def _spells_parts(texts: list[bytes], name: str) -> bool:
    """A name may be put together from words and numbers."""
    parts = re.findall(rb"[a-z]+|\d+", name.lower().encode())
    return all(any(_has(_lower(each), part) for each in texts) for part in parts)


@memoized
def _computes_a_group(text: bytes) -> bool:
    return bool(_COMPUTED_GROUP.search(text))


@memoized
def _capitalised(text: bytes) -> frozenset[bytes]:
    return frozenset(_CAPITALISED.findall(text))


@memoized
def _computes_a_kind(text: bytes) -> bool:
    return (b"title" in text or b"camelcase" in text) and bool(_COMPUTED_KIND.search(text))


@memoized
def _lower(text: bytes) -> bytes:
    return text.lower()


@memoized
def _has(text: bytes, word: bytes) -> bool:
    return word in text
