"""What .ci-bot.yaml can say, and at which line it is wrong.

Plain dataclasses, so that a repository without the file never pays for importing pydantic.
"""

import re
from collections.abc import Iterator
from dataclasses import field
from typing import Any, ClassVar, Literal, NamedTuple

from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import nearest
from ci_bot.core.objects import FieldPath, dotted
from ci_bot.core.structs import struct
from ci_bot.core.text import code, listing
from ci_bot.core.yaml.parser import Node, explained, parse

FILE_NAME = ".ci-bot.yaml"
_EXPECTED = {
    "tuple_type": "must be a list",
    "dict_type": "must be a map",
    "dataclass_type": "must be a map",
    "string_type": "must be text",
    "bool_parsing": "must be `true` or `false`",
    "bool_type": "must be `true` or `false`",
    "missing": "is required",
}


class _Strict:
    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "use_attribute_docstrings": True}


@struct
class FolderSource(_Strict):
    """A Flux source whose content is a folder of this repository."""

    kind: Literal["OCIRepository", "GitRepository", "Bucket", "ExternalArtifact"]
    name: str
    path: str
    """The folder that becomes the artifact's root."""
    namespace: str = ""
    """Any namespace, if left out."""


@struct
class PatchTarget(_Strict):
    """Selects Kustomizations as kustomize does."""

    name: str = ""
    namespace: str = ""
    labelSelector: str = ""  # noqa: N815
    annotationSelector: str = ""  # noqa: N815


@struct
class KustomizationPatch(_Strict):
    """A change that a mutating webhook makes to Kustomizations."""

    patch: str
    """A strategic-merge or JSON patch."""
    target: PatchTarget = PatchTarget()
    """Every Kustomization, if left out."""


@struct
class RootSettings(_Strict):
    """The root Kustomization, where it is created outside git."""

    name: str = "flux-system"
    namespace: str = "flux-system"
    spec: dict[str, Any] = field(default_factory=dict)
    """Fields of its spec, such as sourceRef, postBuild or decryption."""


@struct
class ReferenceSetting(_Strict):
    """A field by which objects of one kind name, select or make others."""

    kind: str
    field: str
    """The path to the name, with `[]` after each list: spec.users[].secretRef.name."""
    target_kind: str
    """`*` takes the `kind` beside the name."""
    group: str = "*"
    """The API group of `kind`. Any, if left out."""
    target_group: str = "*"
    cluster_wide: bool = False
    """The target has no namespace or, with `makes`, is made in any."""
    relation: Literal["names", "selects", "makes"] = "names"
    """With `selects`, the field is a label selector."""


@struct
class DataKind(_Strict):
    """A kind whose objects own data, so that deleting one is held."""

    kind: str
    """`*` matches any text, here and in `group`."""
    group: str = "*"
    loses: str = "its data"
    """What goes with it, in words that follow "Deletes it, with"."""
    kept_if: dict[str, str] = field(default_factory=dict)
    """Fields with values, any of which retains the data: {spec.deletionPolicy: Retain}."""
    lost_if: dict[str, str] = field(default_factory=dict)
    """If given, the data goes only with one of these."""
    owns_data: bool = True
    """False exempts a kind."""


@struct
class ClusterSettings(_Strict):
    path: str | None = None
    """The folder that the root Kustomization builds. Not needed for a cluster that is found."""
    root: RootSettings | None = None
    branch: str = ""
    """The branch that the cluster follows, where git does not show it."""
    ignore: bool = False
    """Leave this cluster out."""
    flux_version: str = ""
    """Such as 2.8, where git does not show it."""
    kubernetes_version: str = ""
    """Such as 1.32. The newest that ci-bot knows, if left out."""
    crd_folders: tuple[str, ...] = ()
    """Folders of this repository with CRDs that the cluster gets in some other way."""
    crd_urls: tuple[str, ...] = ()
    """The same, as URLs of YAML files."""
    strict_substitution: bool | None = None
    """Whether an undefined variable fails the build, where git does not show it."""
    variables: dict[str, str] = field(default_factory=dict)
    """Values for variables whose substituteFrom source is outside git or encrypted."""
    sources: tuple[FolderSource, ...] = ()
    patches: tuple[KustomizationPatch, ...] = ()
    references: tuple[ReferenceSetting, ...] = ()
    """Added to those for all clusters."""
    data_kinds: tuple[DataKind, ...] = ()


@struct
class RuleSetting(_Strict):
    """Changes the findings that it selects. Of several, the last counts."""

    rule: str
    """A rule id. `*` matches any text."""
    severity: Literal["error", "warning", "notice", "off"] | None = None
    hold: bool | None = None
    """Whether a new finding that is no error waits for a person to accept it."""
    paths: tuple[str, ...] = ()
    """Only in these files or folders; `*` and `**` as in a shell."""
    clusters: tuple[str, ...] = ()
    """Only on these clusters; `*` matches any text."""
    objects: tuple[str, ...] = ()
    """Only for these objects, as Kind/namespace/name; `*` matches any text."""


@struct
class Match(_Strict):
    """Selects objects. A list that is left out selects all; `*` matches any text."""

    clusters: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    labels: str = ""
    """A label selector, as for kubectl."""
    operations: tuple[Literal["create", "update", "delete"], ...] = ("create", "update")


@struct
class HouseRule(_Strict):
    """A condition that the objects of a change must meet."""

    id: str
    """Its findings have the rule id house/ID."""
    expression: str
    """CEL over object, oldObject and cluster that is true if all is well."""
    message: str
    match: Match = Match()
    severity: Literal["error", "warning", "notice"] = "error"
    hint: str = ""
    """How to meet the rule."""

    @property
    def rule_id(self) -> str:
        return f"house/{self.id}"


@struct
class RepositorySettings(_Strict):
    """Settings for ci-bot, read from the branch that a change is merged into."""

    discover: bool = True
    """Find clusters in the repository, besides those named here."""
    clusters: dict[str, ClusterSettings] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """As for one cluster, for all of them."""
    sources: tuple[FolderSource, ...] = ()
    patches: tuple[KustomizationPatch, ...] = ()
    kubernetes_version: str = ""
    crd_folders: tuple[str, ...] = ()
    crd_urls: tuple[str, ...] = ()
    rules: tuple[RuleSetting, ...] = ()
    house_rules: tuple[HouseRule, ...] = ()
    references: tuple[ReferenceSetting, ...] = ()
    """What kinds name, select and make, besides the built-in rows."""
    data_kinds: tuple[DataKind, ...] = ()
    """Kinds that own data. These come before the built-in rows."""
    hide_fields: tuple[str, ...] = ()
    """Fields whose changes diffs leave out, as globs: `*.annotations.checksum/*`."""
    unchecked_blocks: bool = False
    """Fail a change of which any part could not be checked."""


class SettingsMistake(NamedTuple):
    line: int
    message: str
    hint: str = "Correct it. `ci-bot init --schema` prints a JSON Schema for your editor."


@struct
class SettingsFile:
    # The defaults, if there is any mistake.
    settings: RepositorySettings
    mistakes: tuple[SettingsMistake, ...] = ()
    root: Node | None = None

    def line_of(self, *path: str | int) -> int:
        return self.root.line_of(*path) if self.root else 1


def read_settings(content: bytes) -> SettingsFile:
    parsed = parse(content)
    if error := parsed.error:
        line, problem, remedy = explained(content, error)
        mistake = SettingsMistake(line, f"It is not valid YAML: {problem}.", remedy)
        return SettingsFile(RepositorySettings(), (mistake,))
    if not parsed.documents:
        return SettingsFile(RepositorySettings())
    root, *others = parsed.documents
    mistakes = []
    if others:
        second = others[0].line
        mistakes.append(SettingsMistake(second, "It has a second document.", "Join the two."))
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


def repeated_keys(root: Node) -> Iterator[SettingsMistake]:
    for path, node in root.walk():
        seen = set()
        for key, _ in node.pairs:
            if key.text in seen:
                name = code(dotted((*path, key.text)))
                yield SettingsMistake(key.line, f"{name} is set twice.", "Join the two.")
            seen.add(key.text)


def _explained(root: Node, problem: Any) -> SettingsMistake:
    path = problem["loc"]
    line, name = root.line_of(*path), code(dotted(path)) if path else "The file"
    if problem["type"] == "unexpected_keyword_argument":
        known = _fields_at(path[:-1])
        close = nearest(str(path[-1]), known)
        hint = f"Did you mean {code(close)}?" if close else f"Use {listing(known, most=20)}."
        return SettingsMistake(line, f"{name} is not a setting.", hint)
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].replace("'", "`")
        return SettingsMistake(line, f"{name} must be {choices}.")
    return SettingsMistake(line, f"{name} {_EXPECTED.get(problem['type'], 'is not valid')}.")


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


def _bad_values(settings: RepositorySettings, root: Node) -> Iterator[SettingsMistake]:
    versions: dict[FieldPath, str] = {(): settings.kubernetes_version}
    versions |= {("clusters", n): each.kubernetes_version for n, each in settings.clusters.items()}
    for path, version in versions.items():
        if version and not re.match(r"v?1\.\d+", version):
            line = root.line_of(*path, "kubernetes_version")
            yield SettingsMistake(
                line, f"{code(version)} is no Kubernetes version.", "Write `1.32`."
            )
    for name, cluster in settings.clusters.items():
        if cluster.flux_version and not re.match(r"v?2\.\d+", cluster.flux_version):
            line = root.line_of("clusters", name, "flux_version")
            yield SettingsMistake(
                line, f"{code(cluster.flux_version)} is no Flux version.", "Write `2.8`."
            )


def _bad_rules(settings: RepositorySettings, root: Node) -> Iterator[SettingsMistake]:
    for index, setting in enumerate(settings.rules):
        if setting.severity is None and setting.hold is None:
            line = root.line_of("rules", index)
            yield SettingsMistake(line, "This entry changes nothing.", "Add `severity` or `hold`.")
    ids = [each.id for each in settings.house_rules]
    for index, name in enumerate(ids):
        line = root.line_of("house_rules", index, "id")
        if not re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", name):
            yield SettingsMistake(
                line, f"{code(name)} is no rule id.", "Use `a-z`, digits and `-`."
            )
        elif name in ids[:index]:
            yield SettingsMistake(line, f"Two house rules have the id {code(name)}.", "Rename one.")
    rows: dict[FieldPath, ReferenceSetting] = {
        ("references", index): row for index, row in enumerate(settings.references)
    }
    for name, own in settings.clusters.items():
        rows |= {("clusters", name, "references", i): row for i, row in enumerate(own.references)}
    for place, row in rows.items():
        if not re.fullmatch(r"([^.\[\]]+(\[\])?\.)*[^.\[\]]+(\[\])?", row.field):
            line = root.line_of(*place, "field")
            yield SettingsMistake(
                line, f"{code(row.field)} is no field.", "Write `spec.users[].name`."
            )


def settings_of(tree: Tree) -> SettingsFile:
    if FILE_NAME not in tree.files:
        return SettingsFile(RepositorySettings())
    return read_settings(tree.read(FILE_NAME))
