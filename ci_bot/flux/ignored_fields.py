"""A Kustomization's `spec.ignore`: fields that Flux sets once, and then leaves as they are."""

from typing import Any

from ci_bot.core.matching import labels_match, name_matches
from ci_bot.core.objects import Json, list_at, map_at, text_at
from ci_bot.flux.metadata import has_switch


def ignored_paths(spec: Json, data: Json) -> list[str]:
    rules = (each for each in list_at(spec, "ignore") if _selects(map_at(each, "target"), data))
    return [path for rule in rules for path in list_at(rule, "paths") if isinstance(path, str)]


def with_live_fields(data: Json, live: Json, pointers: list[str]) -> Json:
    for pointer in pointers:
        if pointer[:1] in ("", "/"):
            steps = [each.replace("~1", "/").replace("~0", "~") for each in pointer.split("/")[1:]]
            data = _with_live(data, live, steps)
    return data


def _with_live(new: Any, live: Any, steps: list[str]) -> Any:
    """None stands for a field that is not there."""
    if not steps:
        return live
    step, rest = steps[0], steps[1:]
    if isinstance(new, dict):
        inner = _with_live(new.get(step), map_at(live).get(step), rest)
        return {k: v for k, v in (new | {step: inner}).items() if k != step or v is not None}
    if isinstance(new, list) and step in map(str, range(min(len(new), len(list_at(live))))):
        index = int(step)
        return [*new[:index], _with_live(new[index], live[index], rest), *new[index + 1 :]]
    return new


def _selects(target: Json, data: Json) -> bool:
    group, _, version = text_at(data, "apiVersion").rpartition("/")
    own = {"group": group, "version": version, "kind": text_at(data, "kind")}
    own |= {name: text_at(data, "metadata", name) for name in ("name", "namespace")}
    return all(name_matches(text_at(target, name), [value]) for name, value in own.items()) and all(
        labels_match(text_at(target, f"{name}Selector"), map_at(data, "metadata", f"{name}s"))
        for name in ("label", "annotation")
    )


def leaves_alone(spec: Json, data: Json, field: tuple[str, ...]) -> bool:
    """Whether Flux sets a field only when it creates the object."""
    pointers = ("/" + "/".join(field[: n + 1]) for n in range(len(field)))
    is_ignored = not set(ignored_paths(spec, data)).isdisjoint(pointers)
    return is_ignored or has_switch(data, "ssa", "IfNotPresent")
