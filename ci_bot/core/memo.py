"""What this process remembers of pure functions. One policy bounds it all."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MOST_IN_A_REVIEW = 1 << 17
_MOST_BETWEEN_REVIEWS = 50_000
_memos: list[Any] = []


def memoized(function: _Function) -> _Function:
    _memos.append(lru_cache(_MOST_IN_A_REVIEW)(function))
    return cast(_Function, _memos[-1])


def trim() -> None:
    """Between two reviews, forget everything if it has grown large."""
    if sum(each.cache_info().currsize for each in _memos) > _MOST_BETWEEN_REVIEWS:
        for each in _memos:
            each.cache_clear()
