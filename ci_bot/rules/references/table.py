"""Reads the rows of `flux.relations`, and the repository's own, off an object."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ci_bot.core.config.settings import ReferenceSetting
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import FieldPath, ObjectId, map_at, text_at, value_at
from ci_bot.flux.relations import BUILT_IN, fields_of, made_by
from ci_bot.flux.sources import GROUP as SOURCES
from ci_bot.rules.api import Change
from ci_bot.rules.api.objects import GENERATOR, HELM_RELEASE, KUSTOMIZATION, Manifest

_ISSUER_KIND = "cert-manager.io/issuer-kind"
_SOURCE_FIELDS = ("sourceRef", "chartRef", "chart.spec.sourceRef", "sources[]")
TAKING_FILES = (KUSTOMIZATION, HELM_RELEASE, (SOURCES, "HelmChart"), GENERATOR)


class Link(NamedTuple):
    manifest: Manifest
    field: FieldPath
    # Its group is `*` if the table gives none.
    target: ObjectId

    # The change writes this reference.
    new: bool = True

    def names(self, identity: ObjectId) -> bool:
        return identity.is_named_by(self.target)


class Table:
    def __init__(self, rows: Iterable[ReferenceSetting]) -> None:
        self._rows: dict[tuple[str, str], list[ReferenceSetting]] = {}
        for row in rows:
            self._rows.setdefault((row.relation, row.kind), []).append(row)

    @classmethod
    def of(cls, change: Change) -> "Table":
        return cls((*BUILT_IN, *change.head.cluster.settings.references))

    def kinds_that(self, relation: str, target_kind: str = "") -> list[str]:
        return [
            kind
            for (its, kind), rows in self._rows.items()
            if its == relation
            and (not target_kind or any(e.target_kind in ("*", target_kind) for e in rows))
        ]

    def rows(self, relation: str, identity: ObjectId) -> list[ReferenceSetting]:
        rows = self._rows.get((relation, identity.kind), ())
        return [each for each in rows if each.group in ("*", identity.group)]

    def links(self, manifest: Manifest) -> Iterator[Link]:
        taken: set[FieldPath] = set()
        for row in self.rows("names", manifest.id):
            for field in fields_of(manifest.data, row.field):
                target = None if field in taken else _target(manifest, field, row)
                # Flux takes a placeholder that is left in its own references as it is.
                is_open = "${" in str(target) and not row.target_group.endswith(".fluxcd.io")
                if target and target.name and not is_open and not any(map(is_unknown, target)):
                    taken.add(field)
                    yield Link(manifest, field, target)

    def products(self, manifest: Manifest) -> Iterator[Link]:
        """What its controller makes of it."""
        for row in self.rows("makes", manifest.id):
            for target, field in made_by(row, manifest.id, manifest.masked).items():
                yield Link(manifest, field, target)

    def concerned(
        self, change: Change, kind: tuple[str, str], removed: Collection[ObjectId]
    ) -> Iterator[Link]:
        """The references of one kind that the change writes, and those whose target it removes."""
        touched = {
            each.id: each for each in change.objects if each.after and each.id.group_kind == kind
        }
        manifests = {identity: each.manifest for identity, each in touched.items()}
        if removed or change.everything:
            manifests |= {each.id: each for each in change.head.of_kind(*kind)}
        for identity, manifest in manifests.items():
            before = touched[identity].before if identity in touched else manifest
            known = {each.target for each in self.links(before)} if before else set()
            for link in self.links(manifest):
                if link.target not in known or link.target in removed or change.everything:
                    yield link._replace(new=link.target not in known)


DEPENDENCIES = Table(
    ReferenceSetting(kind, "spec.dependsOn[].name", kind, group, group)
    for group, kind in (KUSTOMIZATION, HELM_RELEASE)
)
SOURCE_REFS = Table(
    ReferenceSetting(kind, f"spec.{field}.name", "*", group, SOURCES)
    for group, kind in TAKING_FILES
    for field in _SOURCE_FIELDS
)


def _target(manifest: Manifest, field: FieldPath, row: ReferenceSetting) -> ObjectId | None:
    """As in Kubernetes' own references, fields beside the name can qualify it."""
    beside = value_at(manifest.data, *field[:-1])
    qualifiers = beside if field[-1] == "name" else None
    kind = text_at(qualifiers, "kind") if row.target_kind == "*" else row.target_kind
    if (
        value_at(beside, "optional") is True
        # The ServiceAccount is then another cluster's.
        or value_at(beside, "kubeConfig") is not None
        or text_at(qualifiers, "kind") not in ("", kind)
        or (row.target_group != "*" and text_at(qualifiers, "group") not in ("", row.target_group))
        # With this, the annotation may name an issuer of any kind.
        or (field[0] == "metadata" and _ISSUER_KIND in map_at(beside))
        # It asks for no class at all.
        or text_at(manifest.data, *field) == "-"
        # The AWS load balancer controller takes such a backend for the name of an action.
        or text_at(qualifiers, "port", "name") == "use-annotation"
    ):
        return None
    namespace = text_at(qualifiers, "namespace") or manifest.id.namespace
    name, destination = text_at(manifest.data, *field), manifest.id.destination
    return ObjectId(
        row.target_group, kind, "" if row.cluster_wide else namespace, name, destination
    )
