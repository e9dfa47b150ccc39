"""One object's text. Equal texts share one `Document`, which is parsed only if it must be."""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from ci_bot.core.folders import cache_folder
from ci_bot.core.memo import memoized
from ci_bot.core.objects import Json, ObjectId
from ci_bot.core.tools.cache import Cache
from ci_bot.core.yaml.printing import as_yaml
from ci_bot.core.yaml.scalars import typed
from ci_bot.core.yaml.values import load

_WORD = r"([A-Za-z0-9][\w./:-]*\w|\w)\n(?!   )"
_TYPE = re.compile(rf"^apiVersion: {_WORD}.*?^kind: {_WORD}", re.M | re.S)
_METADATA = re.compile(r"^metadata:\n(?: .*\n|\n)*", re.M)
_NAMES = re.compile(rf"^  name: {_WORD}(?:  namespace: {_WORD})?", re.M)
# From here on, reading the parsed form from the cache is quicker than parsing.
_WORTH_KEEPING = 1200
_MANY = 30


class Document:
    def __init__(self, text: str, substituted: bool) -> None:
        self.text = text
        self.substituted = substituted
        # It is laid out as kustomize prints, which also shows that it parses.
        self.keeps_layout = not substituted

    @classmethod
    def of(cls, data: Json) -> "Document":
        made = document(as_yaml(data), True)
        made.__dict__.setdefault("data", data)
        return made

    @cached_property
    def data(self) -> Json:
        """Shared by all who hold this text: do not change it. Raises `YamlError`."""
        parse = _parsed_once if len(self.text) > _WORTH_KEEPING else load
        data = parse(self.text, rounded=self.substituted)
        return data if isinstance(data, dict) else {}

    @cached_property
    def id(self) -> ObjectId:
        return (self._printed_id() if self.keeps_layout else None) or ObjectId.of(self.data)

    @cached_property
    def has_expressions(self) -> bool:
        return "${" in self.text or "$$" in self.text

    def _printed_id(self) -> ObjectId | None:
        """kustomize prints sorted keys in one layout, so a plain id needs no parser."""
        kind, metadata = _TYPE.search(self.text), _METADATA.search(self.text)
        names = _NAMES.search(metadata[0]) if metadata else None
        if not kind or not metadata or not names or not isinstance(typed(names[1]), str):
            return None
        if "\n  namespace:" in metadata[0] and not isinstance(typed(names[2] or ""), str):
            return None
        return ObjectId(kind[1].rpartition("/")[0], kind[2], names[2] or "", names[1])


def parse_together(documents: Sequence[Document]) -> None:
    """Hundreds of small documents are worth one entry in the cache, though none is alone."""
    waiting = [each for each in documents if "data" not in vars(each)]
    if len(waiting) < _MANY:
        return
    cache, key = _cache(cache_folder()), ascii([(d.substituted, d.text) for d in documents])
    if (stored := cache.get(key)) is None:
        cache.put(key, json.dumps([each.data for each in documents]).encode())
        return
    for each, data in zip(documents, json.loads(stored), strict=True):
        vars(each).setdefault("data", data)


def _parsed_once(text: str, *, rounded: bool) -> object:
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    cache, key = _cache(cache_folder()), f"{rounded} {digest}"
    if (stored := cache.get(key)) is not None:
        return json.loads(stored)
    data = load(text, rounded=rounded)
    cache.put(key, json.dumps(data).encode())
    return data


@memoized
def _cache(folder: Path) -> Cache:
    return Cache("documents-1")


@memoized
def document(text: str, substituted: bool = False) -> Document:
    return Document(text, substituted)


def split_output(output: str) -> tuple[Document, ...]:
    texts = output.removesuffix("\n").split("\n---\n")
    return tuple(document(f"{text}\n") for text in texts if text)
