"""helm-controller passes a chart's output through kustomize, with or without `postRenderers`."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from ci_bot.core.objects import Json, list_at, map_at, text_at
from ci_bot.core.structs import struct
from ci_bot.core.text import code
from ci_bot.engine.builds.context import BuildContext, PatchFailed, transformed
from ci_bot.engine.builds.documents import Document, document
from ci_bot.engine.objects.faults import OutputFailed

# YAML 1.2, which kustomize reads, has neither `on` nor `yes` for true.
_NO_STRING = re.compile(
    r"true|True|TRUE|false|False|FALSE|null|Null|NULL|~|"
    r"|[-+]?(\d[\d_]*(\.[\d_]*)?|\.\d+)([eE][-+]?\d+)?|[-+]?0(x[\da-fA-F_]+|o[0-7_]+|b[01_]+)"
)
# kustomize prints whole objects, Secrets too, before it says what is wrong.
_DUMP = re.compile(r"map\[string\].*(\}|\(nil\)): |map\[.*", re.S)


@struct
class Rendered:
    template: str
    document: Document


def post_rendered(
    context: BuildContext, objects: list[Rendered], renderers: list[Json]
) -> list[Rendered] | OutputFailed:
    """One stream of objects, in the order in which they came."""
    steps = [
        {key: list_at(each, "kustomize", key) for key in ("patches", "images")}
        for each in renderers
    ]
    documents = [each.document for each in objects]
    for index, step in enumerate(steps or [{}]):
        try:
            documents = transformed(context, documents, step)
        except PatchFailed as error:
            return (None if index else _unreadable(objects)) or _failure(error, index, bool(steps))
    results = {each.id: document(each.text, True) for each in documents}
    kept = []
    for each in objects:
        result = results.pop(each.document.id, None)
        if not steps:
            result = _only_labelled(each.document, result)
        kept += [Rendered(each.template, result)] if result else []
    return kept + [Rendered("", renamed) for renamed in results.values()]


def _only_labelled(raw: Document, built: Document | None) -> Document:
    """Without `postRenderers` there is no whole build, but only kustomize's reading and printing.

    A build also drops `local-config` objects, and turns each annotation into a string.
    """
    if built is None:
        return raw
    written, printed = (map_at(each.data, "metadata", "annotations") for each in (raw, built))
    others = {
        key: value
        for key, value in written.items()
        if not isinstance(value, str) and _NO_STRING.fullmatch(text_at(printed, key))
    }
    if not others:
        return built
    metadata = built.data["metadata"] | {"annotations": printed | others}
    return Document.of(built.data | {"metadata": metadata})


def _failure(error: PatchFailed, index: int, has_renderers: bool) -> OutputFailed:
    if has_renderers:
        return OutputFailed("", str(error), post_renderer=index)
    said = " ".join(_DUMP.sub("", str(error)).split())
    return OutputFailed("", f"cannot be read by kustomize, which Flux runs on it: {code(said)}")


def _unreadable(objects: list[Rendered]) -> OutputFailed | None:
    """kustomize names neither the template nor, mostly, the key."""
    for each in objects:
        root = yaml.compose(each.document.text, yaml.CBaseLoader)
        for key, problem in _bad_keys(root):
            where = f"in a {code(each.document.id.kind)}, which Flux's kustomize step refuses"
            return OutputFailed(each.template, f"has {problem} {where}", key=key)
    return None


def _bad_keys(node: Any) -> Iterator[tuple[str, str]]:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _bad_keys(item)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                yield key.value, f"the key {code(key.value)} twice"
            elif not key.style and _NO_STRING.fullmatch(key.value):
                yield key.value, f"the key {code(key.value)} without quotes, so not as a string,"
            seen.add(key.value)
            yield from _bad_keys(value)
