"""What .ci-bot.yaml can say.

Plain dataclasses, so that a repository without the file never pays for importing pydantic.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

FILE_NAME = ".ci-bot.yaml"


class _Strict:
    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "use_attribute_docstrings": True}


@dataclass(frozen=True)
class FolderSource(_Strict):
    """A Flux source whose content is a folder of this repository."""

    kind: Literal["OCIRepository", "GitRepository", "Bucket", "ExternalArtifact"]
    name: str
    path: str
    """The folder that becomes the artifact's root."""
    namespace: str = ""
    """Any namespace, if left out."""


@dataclass(frozen=True)
class PatchTarget(_Strict):
    """Selects Kustomizations as kustomize does."""

    name: str = ""
    namespace: str = ""
    labelSelector: str = ""  # noqa: N815
    annotationSelector: str = ""  # noqa: N815


@dataclass(frozen=True)
class KustomizationPatch(_Strict):
    """A change that a mutating webhook makes to Kustomizations."""

    patch: str
    """A strategic-merge or JSON patch."""
    target: PatchTarget = PatchTarget()
    """Every Kustomization, if left out."""


@dataclass(frozen=True)
class RootSettings(_Strict):
    """The root Kustomization, where it is created outside git."""

    name: str = "flux-system"
    namespace: str = "flux-system"
    spec: dict[str, Any] = field(default_factory=dict)
    """Fields of its spec, such as sourceRef, postBuild or decryption."""


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class RuleSetting(_Strict):
    """Changes the severity of the findings that it selects. Of several, the last counts."""

    rule: str
    """A rule id. `*` matches any text."""
    severity: Literal["error", "warning", "notice", "off"]
    paths: tuple[str, ...] = ()
    """Only in these files or folders; `*` and `**` as in a shell."""
    clusters: tuple[str, ...] = ()
    """Only on these clusters; `*` matches any text."""
    objects: tuple[str, ...] = ()
    """Only for these objects, as Kind/namespace/name; `*` matches any text."""


@dataclass(frozen=True)
class ReferenceSetting(_Strict):
    """A field by which objects of one kind name another object."""

    kind: str
    field: str
    """The path to the name, with `[]` after each list: spec.users[].secretRef.name."""
    target_kind: str
    """`*` takes the `kind` beside the name."""
    group: str = "*"
    """The API group of `kind`. Any, if left out."""
    target_group: str = "*"
    cluster_wide: bool = False
    """The target has no namespace."""


@dataclass(frozen=True)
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


@dataclass(frozen=True)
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


@dataclass(frozen=True)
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
    """References between objects to check, besides the built-in ones."""
    unchecked_blocks: bool = False
    """Fail a change of which any part could not be checked."""
