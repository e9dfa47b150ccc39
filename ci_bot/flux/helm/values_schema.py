"""A chart's values.schema.json: the keys that it names, and whether values surely fit it."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ci_bot.core.git.tree import Tree
from ci_bot.core.memo import memoized
from ci_bot.core.objects import FieldPath, Json, list_at, map_at, text_at, value_at
from ci_bot.core.yaml.values import load_maps

_SMALL = 20_000
# Go's regular expressions do not look around, refer back, know `\u` or repeat over 1,000 times.
# And helm asserts these formats in drafts that do not have them.
_BEYOND_HELM = re.compile(
    r'\(\?<?[=!]|\\\\[1-9u]|\{[\d,]*\d{4}|"format":\s*"(?:semver|period|duration|uuid)"'
)


def is_a_schema(path: str) -> bool:
    """Of the chart or of a subchart. Those are all unpacked."""
    return bool(re.fullmatch(r"(charts/[^/]+/)*values\.schema\.json", path))


@memoized
def quick_check(chart: Tree) -> Callable[[Json], bool] | None:
    """For merged values. Only a yes counts. None where helm is quick too, or might differ."""
    texts = {path: chart.text(path) for path in chart.ending_in(".json") if is_a_schema(path)}
    if sum(map(len, texts.values())) < _SMALL or any(map(_BEYOND_HELM.search, texts.values())):
        return None
    listed = "".join(
        chart.text(each) for each in chart.ending_in("Chart.yaml", "requirements.yaml")
    )
    if "alias:" in listed and list(texts) != ["values.schema.json"]:
        return None
    import jsonschema_rs

    def refuse(_: str) -> Json:
        raise ValueError

    validators = {}
    for path, text in texts.items():
        own = [f"{path[: each.end()]}Chart.yaml" for each in re.finditer("charts/[^/]+/", path)]
        if not all(each in chart.files for each in own):
            return None
        names = tuple(text_at(load_maps(chart.read(each)), 0, "name") for each in own)
        try:
            schema = json.loads(text)
            validators[names] = jsonschema_rs.validator_for(
                schema,
                validate_formats=True,
                retriever=refuse,
                pattern_options=jsonschema_rs.RegexOptions(),
            )
        except (ValueError, RecursionError, jsonschema_rs.ReferencingError):
            return None

    def fits(values: Json) -> bool:
        # Beyond ASCII, `\s`, `\w` and `\d` mean more here than in Go.
        is_plain = not has_classes or json.dumps(values, ensure_ascii=False, default=str).isascii()
        return is_plain and all(e.is_valid(map_at(values, *at)) for at, e in validators.items())

    has_classes = any(re.search(r"\\\\[sSwWdDb]", each) for each in texts.values())
    return fits


def schema_in(text: str) -> Json:
    """helm itself reports one that it cannot read."""
    with suppress(ValueError, RecursionError):
        return map_at(json.loads(text))
    return {}


def names_under(schema: Json, path: FieldPath) -> set[str]:
    parts = _with_alternatives(schema, [schema])
    for step in path:
        parts = _with_alternatives(schema, [inner for p in parts for inner in _below(p, step)])
    return {name for part in parts for name in map_at(part, "properties")}


def _below(part: Json, step: str | int) -> Iterator[Any]:
    if isinstance(step, int):
        yield part.get("items")
    elif step in map_at(part, "properties"):
        yield part["properties"][step]
    else:
        yield part.get("additionalProperties")
        yield from map_at(part, "patternProperties").values()


def _with_alternatives(root: Json, waiting: list[Any]) -> list[Json]:
    """These parts, and all that they refer to or choose from. References may run in a circle."""
    found: dict[int, Json] = {}
    while waiting:
        part = waiting.pop()
        if not isinstance(part, dict) or id(part) in found:
            continue
        found[id(part)] = part
        waiting += [each for key in ("allOf", "anyOf", "oneOf") for each in list_at(part, key)]
        waiting += [part.get("then"), part.get("else")]
        if (reference := text_at(part, "$ref")).startswith("#"):
            waiting.append(value_at(root, *reference.split("/")[1:]))
    return list(found.values())
