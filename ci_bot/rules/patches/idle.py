"""A new patch that matches nothing, changes nothing, or lands on another app's object."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import same_line
from ci_bot.core.objects import list_at, text_at
from ci_bot.core.yaml.parser import parse
from ci_bot.flux.kustomize.contents import kinds_in
from ci_bot.flux.kustomize.plan import Entry, Plan
from ci_bot.flux.kustomize.reads import FileRole
from ci_bot.flux.kustomize.replay import AppliedPatch, Lineage
from ci_bot.rules.api import Draft, FleetChange, Inventory, PlannedBuild, Rendering, check, warning
from ci_bot.rules.patches.targets import overwritten, unmatched

PATCH_CHANGES_NOTHING = warning(
    "patch-changes-nothing",
    summary="A new patch makes no difference",
    example="it sets what is there already, or something later overwrites it",
    remedy="correct or remove it",
)

_LISTS = ("patches", "patchesStrategicMerge", "patchesJson6902")
# Each is one more build.
_MOST_EXPERIMENTS = 50


class _Use(NamedTuple):
    """One patch in one build."""

    view: Inventory
    rendering: Rendering
    patch: AppliedPatch
    objects: list[Lineage]


@check.fleet
def idle_patches(fleet: FleetChange) -> Iterator[Draft]:
    if not _may_concern_patches(fleet):
        return
    before: dict[object, list[_Use]] = defaultdict(list)
    after: dict[object, list[_Use]] = defaultdict(list)
    for change in fleet.clusters:
        for use in _uses(change.base, change.before):
            before[_meaning(use.patch)].append(use)
        for use in _uses(change.head, change.after):
            after[use.patch.entry.location, use.patch.spot.location].append(use)
    experiments = iter(range(_MOST_EXPERIMENTS))
    for uses in after.values():
        earlier = before.get(_meaning(uses[0].patch), [])
        # A shared patch is judged by all the builds that have it.
        sure = not fleet.narrowed and all(_is_known(each.rendering) for each in uses)
        is_dead = sure and not any(each.patch.selected for each in uses)
        is_new = _is_new(fleet, uses[0].patch, earlier)
        if is_dead and (is_new or _lost_its_target(uses, earlier)):
            found = [(e, unmatched(e.view.tree, e.patch, e.objects)) for e in uses]
        elif is_new:
            found = [(e, f) for e in uses if (f := overwritten(e.view.tree, e.patch, e.objects))]
        else:
            continue
        if found and not is_dead:
            yield from (_on(each, draft) for each, draft in found)
        elif sure and all(next(experiments, None) is not None and _is_idle(e) for e in uses):
            yield from (_on(each, found[0][1] if found else _idle(uses[0])) for each in uses)


def _on(use: _Use, draft: Draft) -> Draft:
    return draft.on(use.view.name).about(use.rendering.kustomization)


def _may_concern_patches(fleet: FleetChange) -> bool:
    """False for the usual edit, to the values in a manifest or in a patch file."""
    for change in fleet.clusters:
        for key, new in change.after.items():
            old = change.before.get(key)
            if not new.plan or not any(entries := _entries(new.plan)):
                continue
            if not old or not old.plan or entries != _entries(old.plan):
                return True
            if old.manifests.keys() - new.manifests.keys():
                return True
            for path in new.plan.reads.paths(FileRole.PATCH):
                edited = old.plan.inputs.get(path) != new.plan.inputs[path]
                if edited and _named_in(old.plan, path) != _named_in(new.plan, path):
                    return True
    return False


def _entries(plan: Plan) -> list[object]:
    return [fields[name] for fields in plan.all_fields for name in _LISTS if name in fields]


def _named_in(plan: Plan, path: str) -> list[tuple[str, str]]:
    documents = parse(plan.artifact.tree.read(path)).documents if path in plan.inputs else ()
    return [(each.text_at("kind"), each.text_at("metadata", "name")) for each in documents]


def _uses(view: Inventory | None, renderings: dict[str, Rendering]) -> Iterator[_Use]:
    for each in renderings.values():
        if view and each.plan and any(_entries(each.plan)):
            replayed = PlannedBuild(each.kustomization, each.plan).replay()
            yield from (_Use(view, each, patch, replayed.objects) for patch in replayed.patches)


def _is_known(rendering: Rendering) -> bool:
    """A repository may keep an empty `gotk-components.yaml`, for `flux bootstrap` to fill."""
    plan = rendering.plan
    if not rendering.ok or plan is None:
        return False
    controllers = (path for path in plan.inputs if path.endswith("gotk-components.yaml"))
    return all(kinds_in(plan.artifact.tree.read(path)) for path in controllers)


def _meaning(patch: AppliedPatch) -> tuple[object, ...]:
    """What stays the same when a patch is moved, or its values are edited."""
    node = patch.spot.node
    file = patch.entry.node.text_at("path") or patch.entry.node.text
    named = () if patch.target else (node.text_at("kind"), node.text_at("metadata", "name"))
    fields = [] if file else [item.text_at("path") for item in node.items] or list(node.entries())
    return repr(sorted(patch.target.items())), file, named, tuple(fields)


def _is_new(fleet: FleetChange, patch: AppliedPatch, earlier: list[_Use]) -> bool:
    base, head = fleet.comparison.base, fleet.comparison.head
    at = patch.entry.location
    homes = {place.file for each in earlier if (place := each.patch.entry.location)}
    if at is None or at.file in homes or not homes <= head.files.keys():
        return False
    file = patch.spot.location.file if patch.spot.location else at.file
    if any(base.files[gone] == head.files.get(file) for gone in base.files.keys() - head.files):
        return False  # only moved
    # An old patch that reaches one more build, as from a component, is not new.
    entry = patch.entry
    lines = [entry.place(node.line) for _, node in entry.node.walk()]
    lines += [patch.spot.place(node.line) for _, node in patch.spot.node.walk()]
    return any(same_line(head, base, each.file, each.line) is None for each in lines if each)


def _lost_its_target(uses: list[_Use], earlier: list[_Use]) -> bool:
    """The change renames what it matched. A patch for what is simply deleted does no harm."""
    for old in earlier:
        for new in (e for e in uses if e.rendering.kustomization.key == _key(old)):
            kinds = {each.kind for each in old.patch.selected}
            added = new.rendering.manifests.keys() - old.rendering.manifests.keys()
            if text_at(new.patch.target, "name") and any(each.kind in kinds for each in added):
                return True
    return False


def _key(use: _Use) -> str:
    return use.rendering.kustomization.key


def _is_idle(use: _Use) -> bool:
    """Whether the real build gives the same without the patch."""
    plan, builder = use.rendering.plan, use.view.cluster.context.builder
    at = use.patch.spot.location
    # Image automation is going to write to it.
    if not plan or (at and b"$imagepolicy" in _content(use, at) and use.patch.selected):
        return False
    without = _without(use, plan)
    return without is not None and builder.build(without) == builder.build(plan)


def _content(use: _Use, at: Location) -> bytes:
    return use.view.tree.read(at.file) if at.file in use.view.tree.files else b""


def _without(use: _Use, plan: Plan) -> Plan | None:
    owner, wanted = use.rendering.kustomization, use.patch.entry
    for file in (None, *plan.reads.kustomizations):
        for name in _LISTS:
            for index in range(len(list_at(plan.fields_of(file), name))):
                entry = Entry(file, (name, index))
                spot = PlannedBuild(owner, plan).spot(entry)
                if spot.location == wanted.location and spot.node.column == wanted.node.column:
                    return plan.without([entry])
    return None


def _idle(use: _Use) -> Draft:
    return PATCH_CHANGES_NOTHING.at(
        use.patch.entry.location,
        "This patch changes nothing: the build gives the same objects without it.",
        "What it sets is there already, or something later overwrites it. Correct its values, "
        "move it after what overwrites it, or remove it.",
        key=repr(_meaning(use.patch)),
        related={"the patch": use.patch.spot.location},
    )
