"""The objects of a cluster's snapshot, as manifests. Git wins where both have one."""

from ci_bot.core import markers
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json, ObjectId, list_at
from ci_bot.engine.builds.documents import Document
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.objects.manifest import FromSnapshot, Kustomization, Manifest
from ci_bot.flux.kustomize.plan import Plan
from ci_bot.flux.kustomize.reads import Reads
from ci_bot.kube.snapshot import KINDS

_NO_FILES = Tree.of({})


def in_snapshot(index: ObjectIndex, wanted: ObjectId) -> Manifest | None:
    """Whether or not git has it. None too for a ConfigMap of which only the name was read."""
    cluster = index.cluster
    snapshot = cluster.snapshot
    data = snapshot.get(wanted) if snapshot else None
    if not snapshot or data is None or (wanted.kind == "ConfigMap" and "data" not in data):
        return None

    def manifest() -> Manifest:
        document = Document.of(_with_unknown_values(data) if wanted.kind == "Secret" else data)
        root = Kustomization(cluster.root.kustomization, "base")
        nothing = Plan(cluster.context.artifact(_NO_FILES), "", None, None, None, Reads())
        made = FromSnapshot(snapshot.place_of(wanted))
        return Manifest(root, nothing, document, document, made=made)

    return cluster.context.once(("in snapshot", snapshot, wanted), manifest)


def all_in_snapshot(index: ObjectIndex, pattern: ObjectId) -> list[Manifest]:
    snapshot = index.cluster.snapshot
    ids = snapshot.ids(pattern.kind) if snapshot and pattern.kind in KINDS else ()
    return [found for each in ids if each.fits(pattern) and (found := in_snapshot(index, each))]


def _with_unknown_values(secret: Json) -> Json:
    values = {str(key): markers.unknown("outside_git") for key in list_at(secret, "keys")}
    return {key: value for key, value in secret.items() if key != "keys"} | {"data": values}
