"""Objects that Flux does not update. The head shows them as the cluster will keep them."""

from dataclasses import replace

from ci_bot.engine.builds.documents import Document
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.objects.rendering import Rendering
from ci_bot.flux.ignored_fields import ignored_paths, with_live_fields
from ci_bot.flux.metadata import GROUP, has_switch, is_ignored

_SWITCHES = (f"{GROUP}/ssa", f"{GROUP}/reconcile")


def hold_back(rendering: Rendering, base: ObjectIndex) -> None:
    spec = rendering.kustomization.spec
    common = repr(spec.get("commonMetadata"))
    may_be_any = spec.get("ignore") or any(each in common for each in _SWITCHES)
    for identity, manifest in rendering.manifests.items():
        if may_be_any or any(each in manifest.document.text for each in _SWITCHES):
            rendering.manifests[identity] = _as_held(manifest, base)


def _as_held(manifest: Manifest, base: ObjectIndex) -> Manifest:
    before = base.rendered(manifest.owner.key)
    live = before.manifests.get(manifest.id) if before and before.ok else None
    if live is None or live.document.text == manifest.document.text:
        return manifest
    old, new = (each.labelled for each in (live, manifest))
    if is_ignored(old) and not is_ignored(new):  # Flux takes it over
        return manifest
    if not is_ignored(new) and not has_switch(new, "ssa", "IfNotPresent"):
        data = with_live_fields(manifest.data, live.data, ignored_paths(manifest.owner.spec, new))
        if data == manifest.data:
            return manifest
        if data != live.data:
            hidden, made = manifest.secrets | live.secrets, Document.of(data)
            return replace(
                manifest, document=made, masked_text=None, hidden=hidden, in_git=manifest
            )
    return replace(live, owner=manifest.owner, plan=manifest.plan, in_git=manifest)
