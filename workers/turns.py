"""A long review makes way for short ones. What it has built is cached, so it resumes cheaply."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ci_bot.core.tools import cache
from ci_bot.service.store.tasks import Task, Tasks

# Then it runs to its end, in case the cache cannot keep its work.
_MOST_TURNS = 30


class TurnIsOver(Exception):
    pass


@contextmanager
def taking_turns(tasks: Tasks, task: Task, seconds: float) -> Iterator[None]:
    """A turn begins with the first new result, so each one gets further than the last."""
    began: float | None = None
    is_over = False

    def make_way() -> None:
        nonlocal began, is_over
        began = began or time.monotonic()
        is_over = is_over or (time.monotonic() - began > seconds and tasks.is_anyone_waiting())
        if is_over:
            raise TurnIsOver

    if seconds and task.turns < _MOST_TURNS:
        cache.after_storing.append(make_way)
    try:
        yield
    except Exception:
        if is_over:  # whichever thread's error arrives first
            raise TurnIsOver from None
        raise
    finally:
        cache.after_storing.clear()
