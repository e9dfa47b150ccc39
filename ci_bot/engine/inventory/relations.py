"""Reads the rows of `flux.relations`, and the repository's own, off an object."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from ci_bot.core.config.settings import ReferenceSetting
from ci_bot.core.markers import is_unknown
from ci_bot.core.objects import ANY, FieldPath, ObjectId, list_at, map_at, text_at, value_at
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux import conventions
from ci_bot.flux.relations import BUILT_IN, fields_of, made_by

_ISSUER_KIND = "cert-manager.io/issuer-kind"


class Link(NamedTuple):
    manifest: Manifest
    field: FieldPath
    # Its group is `*` if the table gives none.
    target: ObjectId
    # As in `flux.relations`.
    relation: str = "names"

    def names(self, identity: ObjectId) -> bool:
        groups = {self.target.group, identity.group} - {ANY}
        return len(groups) < 2 and self.target._replace(group=ANY).fits(
            identity._replace(group=ANY)
        )


class Relations:
    def __init__(self, own_rows: Iterable[ReferenceSetting] = ()) -> None:
        self._own = tuple(own_rows)
        self._links: dict[Manifest, list[Link]] = {}

    @cached_property
    def _rows(self) -> dict[str, list[ReferenceSetting]]:
        rows: dict[str, list[ReferenceSetting]] = {}
        for row in (*BUILT_IN, *self._own):
            rows.setdefault(row.kind, []).append(row)
        return rows

    @property
    def rows_text(self) -> str:
        return repr([(row.kind, row.field, row.target_kind) for row in BUILT_IN])

    def kinds_that(self, relation: str, target_kind: str = "") -> list[str]:
        return [
            kind
            for kind, rows in self._rows.items()
            if any(_is_about(row, target_kind) and relation in (row.relation, ANY) for row in rows)
        ]

    def kinds_that_refer_to(self, kind: str) -> list[str]:
        return [ANY] if kind in conventions.TARGET_KINDS else self.kinds_that(ANY, kind)

    def rows(self, relation: str, identity: ObjectId) -> list[ReferenceSetting]:
        rows = self._rows.get(identity.kind, ())
        return [e for e in rows if e.relation == relation and e.group in (ANY, identity.group)]

    def links(self, manifest: Manifest | None, relation: str = "names") -> list[Link]:
        """Those whose target is known. Any other can only be told to be spelt like an object."""
        every = self.all_links(manifest) if manifest else ()
        return [e for e in every if e.relation == relation and not any(map(is_unknown, e.target))]

    def all_links(self, manifest: Manifest) -> list[Link]:
        if manifest not in self._links:
            found: dict[object, Link] = {}
            for each in (*self._by_rows(manifest), *_by_convention(manifest)):
                # Flux takes a placeholder that is left in its own references as it is.
                target = each.target
                is_open = "${" in str(target) and not target.group.endswith(".fluxcd.io")
                if target.name and not is_open:
                    found.setdefault((each.field, target.name), each)
            self._links[manifest] = list(found.values())
        return self._links[manifest]

    def products(self, manifest: Manifest | None) -> Iterator[Link]:
        """What its controller makes of it."""
        for row in self.rows("makes", manifest.id) if manifest else ():
            assert manifest
            maker = manifest.id.on(manifest.sends_to)
            for target, field in made_by(row, maker, manifest.masked).items():
                yield Link(manifest, field, target, "makes")

    def _by_rows(self, manifest: Manifest) -> Iterator[Link]:
        own = manifest.id
        for row in self._rows.get(own.kind, ()):
            if row.group not in (ANY, own.group) or row.relation == "makes":
                continue
            if row.relation == "selects":
                yield from _selected_elsewhere(manifest, row)
                continue
            for field in fields_of(manifest.data, row.field):
                if target := _target(manifest, field, row):
                    yield Link(manifest, field, target, row.relation)


def _is_about(row: ReferenceSetting, kind: str) -> bool:
    if row.target_kind == ANY and row.target_group != ANY and kind:
        return kind in _KINDS_BY_GROUP.get(row.target_group, [kind])
    return not kind or row.target_kind in (ANY, kind)


_KINDS_BY_GROUP = {
    "": ("ConfigMap", "Secret"),
    "source.toolkit.fluxcd.io": (
        *("GitRepository", "OCIRepository", "HelmRepository", "HelmChart", "Bucket"),
        "ExternalArtifact",
    ),
}


def _by_convention(manifest: Manifest) -> Iterator[Link]:
    if conventions.may_be_in(manifest.id, manifest.document.text):
        for field, target, relation in conventions.references(manifest.id, manifest.data):
            yield Link(manifest, field, target, relation)


def _selected_elsewhere(manifest: Manifest, row: ReferenceSetting) -> Iterator[Link]:
    """The other namespaces that a selector looks into."""
    field = ("spec", "namespaceSelector", "matchNames")
    for index, name in enumerate(list_at(manifest.data, *field)):
        target = manifest.id.beside("", "Namespace", str(name))._replace(namespace="")
        yield Link(manifest, (*field, index), target, row.relation)


def _target(manifest: Manifest, field: FieldPath, row: ReferenceSetting) -> ObjectId | None:
    """As in Kubernetes' own references, fields beside the name can qualify it."""
    beside = value_at(manifest.data, *field[:-1])
    qualifiers = beside if field[-1] == "name" else None
    kind = text_at(qualifiers, "kind") if row.target_kind == ANY else row.target_kind
    if (
        value_at(beside, "optional") is True
        # The ServiceAccount is then another cluster's.
        or value_at(beside, "kubeConfig") is not None
        or text_at(qualifiers, "kind") not in ("", kind)
        or (row.target_group != ANY and text_at(qualifiers, "group") not in ("", row.target_group))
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
