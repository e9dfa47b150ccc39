"""What becomes of an object that the base renders and the head does not."""

from ci_bot.core.objects import Json, map_at, text_at
from ci_bot.core.report import Action
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.engine.objects.manifest import FromSet, Kustomization, Manifest
from ci_bot.flux.helm.release import is_kept, is_suspended
from ci_bot.flux.helm.resource_sets import is_disabled
from ci_bot.flux.kinds import RESOURCE_SET
from ci_bot.flux.metadata import deletes_its_objects, is_protected, prunes
from ci_bot.kube.schemas.catalog import built_in_schema


def prune_outcome(live: Manifest, head: ObjectIndex) -> Action | None:
    """REMOVED or ORPHANED; None if a failure, or something not checked, hides the answer."""
    if isinstance(live.made, FromSet):
        return _fate_in_a_set(live, live.made.resource_set, head)
    if live.release:  # a Kustomization or a release that a chart makes
        is_there = head.applied(live.release.id)
        is_deleted = is_there or prune_outcome(live.release, head) is Action.REMOVED
        return Action.REMOVED if is_deleted and not is_kept(live.data) else Action.ORPHANED
    owner = live.owner
    if successor := head.kustomizations.get(owner.key):
        if head.is_rendering(successor) or not head.render(successor).shows_removals:
            return None
        if successor.destination != owner.destination:
            return Action.ORPHANED  # Flux no longer speaks to the cluster that has it
        deletes = any(map(prunes, (successor.spec, spec_in_force(successor, head))))
    elif owner.parent and owner.manifest and (owners_fate := prune_outcome(owner.manifest, head)):
        deletes = owners_fate is Action.REMOVED and deletes_its_objects(owner.spec)
    else:
        return None
    if _may_have_moved(live, head):
        return None
    return Action.REMOVED if deletes and not is_protected(live.data) else Action.ORPHANED


def spec_in_force(kustomization: Kustomization, head: ObjectIndex) -> Json:
    """A parent that fails, or is suspended, has not applied what git now says of its child."""
    parent, base = kustomization.parent, head.previous
    held = head.render(parent).last_built if parent and not head.is_rendering(parent) else None
    if parent and base and is_suspended(parent.data) and (old := base.rendered(parent.key)):
        ran = base.last_built(old) if is_suspended(old.kustomization.data) else None
        held = ran.last_built if ran else held
    live = held.manifests.get(kustomization.id) if held else None
    return map_at(live.data, "spec") if live else kustomization.spec


def _fate_in_a_set(live: Manifest, resource_set: Manifest, head: ObjectIndex) -> Action | None:
    """The operator always prunes. What a set that stays behind has made stays with it."""
    successor = head.applied(resource_set.id)
    if successor:
        rendering = head.render(successor.owner)
        was = head.previous.render(resource_set.owner).set_faults if head.previous else []
        old = {each.message for each in was if each.resource_set is resource_set}
        faults = (each for each in rendering.set_faults if each.resource_set is successor)
        if not rendering.shows_removals or any(
            each.failed or each.message not in old for each in faults
        ):
            return None
    elif prune_outcome(resource_set, head) is not Action.REMOVED:
        return None
    elif is_disabled(resource_set.data):
        return Action.ORPHANED
    switch = text_at(live.data, "metadata", "annotations", f"{RESOURCE_SET[0]}/prune")
    return Action.ORPHANED if switch == "disabled" else Action.REMOVED


def _may_have_moved(live: Manifest, head: ObjectIndex) -> bool:
    """Whether a Kustomization that the change touches, and that gives no output, could have it."""
    base = head.previous
    for each in head.candidates(live.id.kind, live.id.name):
        before = base.kustomizations.get(each.key) if base else None
        old_plan = base.prepared(before).plan if base and before else None
        plan = head.prepared(each).plan
        touched = not (plan and old_plan and plan.reads_the_same_as(old_plan))
        if touched and not head.is_rendering(each) and not head.render(each).shows_removals:
            return True
    return False


def is_namespaced(manifest: Manifest, index: ObjectIndex) -> bool | None:
    """None if git does not show it."""
    if not manifest.id.namespace:
        return False
    if manifest.id.group.endswith(".toolkit.fluxcd.io"):
        return True
    if schema := built_in_schema(text_at(manifest.data, "apiVersion"), manifest.id.kind):
        return schema.namespaced
    crd = index.crd_in_git(manifest.id)
    return text_at(crd.data, "spec", "scope") != "Cluster" if crd else None
