"""Whether an object's namespace counts. kustomize gives one to any kind that it does not know."""

from ci_bot.model.objects import text_at
from ci_bot.render.manifest import Manifest
from ci_bot.render.view import ClusterView
from ci_bot.schemas.catalog import built_in_schema


def is_namespaced(manifest: Manifest, view: ClusterView) -> bool | None:
    """None if git does not show it."""
    if not manifest.id.namespace:
        return False
    if manifest.id.group.endswith(".toolkit.fluxcd.io"):
        return True
    if schema := built_in_schema(text_at(manifest.data, "apiVersion"), manifest.id.kind):
        return schema.namespaced
    crd = view.crd_in_git(*manifest.id.group_kind)
    return text_at(crd.data, "spec", "scope") != "Cluster" if crd else None
