"""Reads .ci-bot.yaml, and says at which line it is wrong."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ci_bot.core.config.settings import RepositorySettings
from ci_bot.core.matching import nearest
from ci_bot.core.objects import FieldPath, dotted
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.nodes import Node, parse
from ci_bot.core.yaml.parser import explained

_EXPECTED = {
    "tuple_type": "must be a list",
    "dict_type": "must be a map",
    "dataclass_type": "must be a map",
    "string_type": "must be text",
    "bool_parsing": "must be `true` or `false`",
    "bool_type": "must be `true` or `false`",
    "missing": "is required",
}


class Mistake(NamedTuple):
    line: int
    message: str
    hint: str = "Correct it. `ci-bot init --schema` prints a JSON Schema for your editor."


@dataclass(frozen=True)
class SettingsFile:
    # The defaults, if there is any mistake.
    settings: RepositorySettings
    mistakes: tuple[Mistake, ...] = ()
    root: Node | None = None

    def line_of(self, *path: str | int) -> int:
        return self.root.line_of(*path) if self.root else 1


def read_settings(content: bytes) -> SettingsFile:
    parsed = parse(content)
    if error := parsed.error:
        line, problem, remedy = explained(content, error)
        mistake = Mistake(line, f"It is not valid YAML: {problem}.", remedy)
        return SettingsFile(RepositorySettings(), (mistake,))
    if not parsed.documents:
        return SettingsFile(RepositorySettings())
    root, *others = parsed.documents
    mistakes = [Mistake(o.line, "It has a second document.", "Join the two.") for o in others[:1]]
    mistakes += repeated_keys(root)

    from pydantic import TypeAdapter, ValidationError

    try:
        settings = TypeAdapter(RepositorySettings).validate_python(_plain(root))
    except ValidationError as invalid:
        mistakes += [_explained(root, problem) for problem in invalid.errors()]
    else:
        mistakes += _bad_values(settings, root)
        mistakes += _bad_rules(settings, root)
    return SettingsFile(RepositorySettings() if mistakes else settings, tuple(mistakes), root)


def json_schema() -> dict[str, Any]:
    from pydantic import TypeAdapter

    schema = TypeAdapter(RepositorySettings).json_schema()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _plain(node: Node, path: FieldPath = ()) -> Any:
    """Scalars stay text, so that `2.10`, `007` and `off` mean what they say."""
    if path[-2:] == ("root", "spec"):
        return node.value()
    if node.shape == "list":
        return [_plain(item, (*path, index)) for index, item in enumerate(node.items)]
    if node.shape == "scalar":
        return {} if node.is_null and path[-2:-1] == ("clusters",) else node.text
    keeps_empty = path[-1:] in (("clusters",), ("variables",))
    return {
        name: _plain(value, (*path, name))
        for name, (_, value) in node.entries().items()
        if keeps_empty or not value.is_null
    }


def repeated_keys(root: Node) -> Iterator[Mistake]:
    for path, node in root.walk():
        seen = set()
        for key, _ in node.pairs:
            if key.text in seen:
                name = code(dotted((*path, key.text)))
                yield Mistake(key.line, f"{name} is set twice.", "Join the two.")
            seen.add(key.text)


def _explained(root: Node, problem: Any) -> Mistake:
    path = problem["loc"]
    line, name = root.line_of(*path), code(dotted(path)) if path else "The file"
    if problem["type"] == "unexpected_keyword_argument":
        known = _fields_at(path[:-1])
        close = nearest(str(path[-1]), known)
        hint = f"Did you mean {code(close)}?" if close else f"Use {listing(known, most=20)}."
        return Mistake(line, f"{name} is not a setting.", hint)
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].replace("'", "`")
        return Mistake(line, f"{name} must be {choices}.")
    return Mistake(line, f"{name} {_EXPECTED.get(problem['type'], 'is not valid')}.")


def _fields_at(path: FieldPath) -> list[str]:
    whole = schema = json_schema()
    for step in (*path, None):
        schema = schema.get("anyOf", [schema])[0]
        if "$ref" in schema:
            schema = whole["$defs"][schema["$ref"].rpartition("/")[2]]
        if step is not None:
            inner = schema.get("items") or schema.get("additionalProperties")
            schema = schema.get("properties", {}).get(step) or inner or {}
    return list(schema.get("properties", {}))


def _bad_values(settings: RepositorySettings, root: Node) -> Iterator[Mistake]:
    versions: dict[FieldPath, str] = {(): settings.kubernetes_version}
    versions |= {("clusters", n): each.kubernetes_version for n, each in settings.clusters.items()}
    for path, version in versions.items():
        if version and not re.match(r"v?1\.\d+", version):
            line = root.line_of(*path, "kubernetes_version")
            yield Mistake(line, f"{code(version)} is no Kubernetes version.", "Write `1.32`.")
    for name, cluster in settings.clusters.items():
        if cluster.flux_version and not re.match(r"v?2\.\d+", cluster.flux_version):
            line = root.line_of("clusters", name, "flux_version")
            yield Mistake(line, f"{code(cluster.flux_version)} is no Flux version.", "Write `2.8`.")


def _bad_rules(settings: RepositorySettings, root: Node) -> Iterator[Mistake]:
    ids = [each.id for each in settings.house_rules]
    for index, name in enumerate(ids):
        line = root.line_of("house_rules", index, "id")
        if not re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", name):
            yield Mistake(line, f"{code(name)} is no rule id.", "Use `a-z`, digits and `-`.")
        elif name in ids[:index]:
            yield Mistake(line, f"Two house rules have the id {code(name)}.", "Rename one.")
    for index, row in enumerate(settings.references):
        if not re.fullmatch(r"([^.\[\]]+(\[\])?\.)*[^.\[\]]+(\[\])?", row.field):
            line = root.line_of("references", index, "field")
            yield Mistake(line, f"{code(row.field)} is no field.", "Write `spec.users[].name`.")
