"""An object, or a release, in a namespace that nothing makes."""

from collections.abc import Iterator
from dataclasses import replace

from ci_bot.core.markers import is_unknown
from ci_bot.core.matching import ALIKE_FIELDS, nearest
from ci_bot.core.objects import ANY, NAMESPACE, ObjectId, text_at
from ci_bot.core.text import code
from ci_bot.flux.helm.release import Identity
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.rules.api import Absent, Change, Draft, Field, Manifest, check, notice

NAMESPACE_NOT_IN_GIT = notice(
    "namespace-not-in-git",
    summary="No manifest creates a new object's namespace; held where git makes the others",
    example="a new object in `payment`, where git creates only `payments`",
    remedy="correct the name, or add the Namespace",
)


@check.cluster
def unknown_namespaces(change: Change) -> Iterator[Draft]:
    """A namespace can be made by hand. Most often it is a typo."""
    needed: dict[ObjectId, Field] = {}
    for manifest, before in change.applied:
        old = dict(_homes(before)) if before else {}
        needed = {home: at for home, at in _homes(manifest) if home not in old} | needed
    for home, field in needed.items():
        if home.name == "flux-system" or change.head.is_namespaced(field.manifest) is False:
            continue
        if not change.head.has(home) and not _is_in_use(change, home):
            yield from _absent(change, home, field)


def _homes(manifest: Manifest) -> Iterator[tuple[ObjectId, Field]]:
    fields = {manifest.id.home: ("metadata", "namespace")}
    if manifest.release and manifest.id.home.name == Identity.of(manifest.release.data).namespace:
        return  # said of its HelmRelease
    for name in (
        ("targetNamespace", "storageNamespace") if manifest.id.group_kind == HELM_RELEASE else ()
    ):
        home = ObjectId(*NAMESPACE, "", text_at(manifest.data, "spec", name), manifest.sends_to)
        fields.setdefault(home, ("spec", name))
    for home, path in fields.items():
        if home.name and not is_unknown(home.name) and text_at(manifest.masked, *path) == home.name:
            yield home, manifest.at(*path)


def _is_in_use(change: Change, home: ObjectId) -> bool:
    """Then it is there, or the change deletes it, which is another rule's matter."""
    base = change.base
    return bool(
        base and (base.has(home) or base.of_kind(ANY, ANY, home) or base.releases_into(home))
    )


def _absent(change: Change, home: ObjectId, field: Field) -> Iterator[Draft]:
    head, snapshot = change.head, change.head.cluster.snapshot
    known = [each for each in head.of_kind(*NAMESPACE) if each.id.destination == home.destination]
    before = change.predecessor(field.manifest)
    names = [each.id.name for each in known if not each.secrets]
    names += [each.name for each, _ in _homes(before)] if before else []
    close = nearest(home.name, names, ALIKE_FIELDS)
    is_lacked = snapshot is not None and snapshot.has(home) is False
    is_absent = isinstance(head.find(home), Absent)
    if not (is_lacked or close or (known and is_absent)):
        return
    lacks = (
        "Neither git nor the cluster has" if is_lacked else "No manifest of this cluster creates"
    )
    draft = NAMESPACE_NOT_IN_GIT.at(
        field,
        f"{lacks} the namespace {code(home.name)}. Flux fails until it exists.",
        f"Did you mean {code(close)}?" if close else "Add it, unless it is made elsewhere.",
        related={"the snapshot": snapshot.place_of(home) if snapshot and is_lacked else None},
    )
    draft = replace(draft, object=None)  # one of all that are there
    is_gits_job = any(each.id.name != "flux-system" for each in known)
    is_likely = close or (is_absent and (is_lacked or is_gits_job))
    yield draft.as_hold() if is_likely and change.base else draft
