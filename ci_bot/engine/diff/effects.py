"""Where Flux does less than the edits say, and where it does more."""

from collections.abc import Iterable, Iterator

from ci_bot.core.objects import CRD, NAMESPACE, differences, text_at, value_at
from ci_bot.core.report import Action
from ci_bot.core.yaml.printing import as_json
from ci_bot.engine.charts.upgrading import reinstalls
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.diff.object_change import ObjectChange
from ci_bot.engine.diff.releases import ReleaseChange
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.flux.helm.release import is_suspended
from ci_bot.flux.metadata import has_switch
from ci_bot.kube.schemas.catalog import ENVELOPE, built_in_schema
from ci_bot.kube.schemas.validation import validate
from ci_bot.kube.schemas.violations import Applier

_MADE_AGAIN = "It stays as it is, but {} deleted and made again."


def why_deferred(change: Change, each: ObjectChange) -> str:
    """Empty if Flux acts on the edit once it is merged."""
    manifest = each.manifest
    release = change.release_of(manifest)
    if release and release.waits_for_a_version:
        return "Not deployed until the chart's version changes."
    # In the commit that suspends it, a Kustomization may still run once with its old spec.
    if _is_paused(change, release) if release else manifest.owner.key in change.suspended:
        return "Not applied while it is suspended."
    old, new = each.before, each.after
    if old and new and not each.moved and _are_stored_alike(_last_applied(change, old), new):
        return "The cluster stores the same with and without this edit."
    return ""


def _is_paused(change: Change, release: ReleaseChange) -> bool:
    is_own = release.after is not None and is_suspended(release.after.manifest.data)
    return is_own or change.is_held_up(release)


def _last_applied(change: Change, manifest: Manifest) -> Manifest:
    def is_updated(each: Manifest) -> bool:
        return each.is_applied and not has_switch(each.labelled, "ssa", "IfNotPresent")

    history = None if is_updated(manifest) else change.history
    return next(filter(is_updated, history.versions_of(manifest) if history else ()), manifest)


def _are_stored_alike(before: Manifest, after: Manifest) -> bool:
    """Only a field that comes or goes can be one that is dropped."""
    sides = [each.labelled for each in (before, after)]
    paths = differences(sides[0], sides[1])
    if after.id.group_kind == CRD or any(all(value_at(e, *p) for e in sides) for p in paths):
        return False
    schema = built_in_schema(text_at(after.data, "apiVersion"), after.id.kind) or ENVELOPE
    applier = Applier.HELM if after.release else Applier.KUSTOMIZATION
    old, new = (validate(each, schema, applier) for each in sides)
    is_alike = as_json(after.with_owner(old.sent)) == as_json(after.with_owner(new.sent))
    return is_alike and not (old.stand_ins or new.stand_ins)


def side_effects(change: Change) -> Iterator[tuple[ObjectChange, str]]:
    """What happens to objects that are not edited, each with a note."""
    for was, now in ((e.before, e.after) for e in change.releases if not _is_paused(change, e)):
        if was and now and reinstalls(was, now):
            gone: Iterable[Manifest] = (
                e for e in was.manifests.values() if not e.outlives_its_release
            )
            yield from _made_again(change, gone, "is")
    for each in (
        each for each in change.objects if each.manifest.owner.key not in change.suspended
    ):
        old = each.before
        if old and each.moved and old.owner.key not in change.head.kustomizations:
            gone = change.taken_along(old) if change.may_delete(each) else ()
            yield from _made_again(change, gone, "may be")
        elif each.action is Action.REMOVED and each.id.group_kind == NAMESPACE:
            for resident in change.head.residents(each.id):
                yield ObjectChange(Action.REMOVED, resident, None), "It goes with its Namespace."


def _made_again(
    change: Change, gone: Iterable[Manifest], verb: str
) -> Iterator[tuple[ObjectChange, str]]:
    for each in gone:
        if each.id not in change.by_id:
            yield ObjectChange(Action.CHANGED, each, each), _MADE_AGAIN.format(verb)
