"""Downloads on disk, and answers that hold for one review."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ci_bot.core.tools.cache import Cache
from ci_bot.flux.fetching.failures import FetchFailed, Offline, Unreachable
from ci_bot.flux.fetching.semver import SemVer

T = TypeVar("T")


class AskOnce:
    """Asks each question once, so that base and head get the same answer or the same failure."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._answers: dict[Hashable, Any] = {}

    def __call__(self, question: Hashable, ask: Callable[[], T]) -> T:
        with self._locks.setdefault(question, threading.Lock()):
            if question not in self._answers:
                try:
                    self._answers[question] = ask()
                except FetchFailed as failure:
                    self._answers[question] = failure
        answer: T = self._answers[question]
        if isinstance(answer, FetchFailed):
            raise answer
        return answer


class Downloads:
    """`scope` says who asked: what one was allowed to fetch is never handed to another."""

    def __init__(self, scope: str, offline: bool) -> None:
        self._store = Cache("sources")
        self._scope = scope
        self._offline = offline
        self.once = AskOnce()

    def fixed(self, key: tuple[str, ...], download: Callable[[], bytes]) -> bytes:
        """Content that its key pins, such as by a digest."""
        if (content := self.read(key)) is None:
            if self._offline:
                raise Offline
            content = download()
            self.write(key, content)
        return content

    def moving(self, key: tuple[str, ...], resolve: Callable[[], str], version: str) -> str:
        """What a name stands for now or, offline, what it last stood for.

        An exact `version` is not meant to move. Its server is asked whether it still exists, but
        need not answer.
        """

        def ask() -> str:
            known = self.read(key)
            if self._offline:
                if known is None:
                    raise Offline
                return known.decode()
            try:
                answer = resolve()
            except Unreachable as failure:
                if known is None or not (failure.transient and SemVer.parse(version)):
                    raise
                return known.decode()
            if answer.encode() != known:
                self.write(key, answer.encode())
            return answer

        return self.once(key, ask)

    def read(self, key: tuple[str, ...]) -> bytes | None:
        return self._store.get(ascii((self._scope, *key)))

    def update(self, key: tuple[str, ...], content: bytes) -> None:
        if self.read(key) != content:
            self.write(key, content)

    def write(self, key: tuple[str, ...], content: bytes) -> None:
        self._store.put(ascii((self._scope, *key)), content)
