"""Which fields of an object a change touches. A refusal is most likely about one of those."""

from collections.abc import Iterator
from typing import Any

from ci_bot.core.objects import FieldPath, text_at


def differences(old: Any, new: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """Paths in `new`. That of a field which is gone ends in a step that `new` lacks."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new | old:
            if key in old and key in new:
                yield from differences(old[key], new[key], (*path, key))
            else:
                yield (*path, key)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _in_lists(old, new, path)
    elif old != new or type(old) is not type(new):
        yield path


def _in_lists(old: list[Any], new: list[Any], path: FieldPath) -> Iterator[FieldPath]:
    changed = [index for index, item in enumerate(new) if item not in old]
    left = [item for item in old if item not in new]
    if len(changed) == len(left) == 1:
        yield from differences(left[0], new[changed[0]], (*path, changed[0]))
        return
    by_name = {text_at(item, "name"): item for item in left if text_at(item, "name")}
    for index in changed:
        before = by_name.get(text_at(new[index], "name"))
        yield from differences(before, new[index], (*path, index))
    if not changed and old != new:
        yield path


def by_names(data: Any, path: FieldPath) -> tuple[str, ...]:
    """A path that stays the same when other items join a list."""
    steps = []
    for step in path:
        if isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
            steps.append(text_at(data, "name"))
        else:
            data = data.get(step) if isinstance(data, dict) else None
            steps.append(str(step))
    return tuple(steps)
