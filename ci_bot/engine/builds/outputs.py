"""The results of builds, on disk. A large object that many builds have is kept once."""

import hashlib
import json

from ci_bot.core.tools.cache import Cache
from ci_bot.engine.builds.documents import Document, document

_LARGE = 8192


class Outputs:
    """A result is a build's documents, or its error."""

    def __init__(self) -> None:
        self._builds, self._parts = Cache("builds-3"), Cache("parts-1")
        self._known: dict[str, Document] = {}

    def get(self, key: str) -> tuple[Document, ...] | str | None:
        if (stored := self._builds.get(key)) is None:
            return None
        entries = json.loads(stored)
        if isinstance(entries, str):
            return entries
        found = [document(e) if isinstance(e, str) else self._part(e["part"]) for e in entries]
        # A part can be evicted before the builds that have it.
        return None if None in found else tuple(filter(None, found))

    def put(self, key: str, result: tuple[Document, ...] | str) -> None:
        entries = result if isinstance(result, str) else list(map(self._entry, result))
        self._builds.put(key, json.dumps(entries).encode())

    def _entry(self, each: Document) -> str | dict[str, str]:
        if len(each.text) < _LARGE:
            return each.text
        content = each.text.encode()
        digest = hashlib.sha256(content).hexdigest()
        if digest not in self._known:
            self._parts.put(digest, content)
            self._known[digest] = each
        return {"part": digest}

    def _part(self, digest: str) -> Document | None:
        if digest not in self._known and (content := self._parts.get(digest)) is not None:
            self._known[digest] = document(content.decode())
        return self._known.get(digest)
