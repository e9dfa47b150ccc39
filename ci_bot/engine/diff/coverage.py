"""Which of the changed files a cluster reads, and which of them stand behind an object."""

from collections.abc import Iterator

from ci_bot.core.config.settings import FILE_NAME
from ci_bot.core.objects import map_at
from ci_bot.core.report import is_among
from ci_bot.engine.artifacts.fetching import CONTENT_FIELDS
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import FromChart, Kustomization, Manifest, ReleaseInputs
from ci_bot.engine.objects.rendering import Release, Rendering
from ci_bot.engine.trace.locate import lineage, locate_variable
from ci_bot.flux.artifact import IGNORE_FILE, clean
from ci_bot.kube.snapshot import folder_of


def changed_files(change: Change) -> set[str]:
    head = change.head.tree
    return head.changed_paths(change.base.tree) if change.base else set(head.files)


def read_by(view: Inventory, paths: set[str]) -> set[str]:
    """Those of the paths that go into a build, a chart or the cluster's set-up."""
    plans = {view.prepared(each).plan for each in view.kustomizations.values()}
    found = {path for path in paths if path == FILE_NAME or f"/{path}".endswith(f"/{IGNORE_FILE}")}
    for plan in filter(None, plans):
        found |= paths & plan.files_read
        for submodule in paths.intersection(view.tree.submodules):
            found |= {submodule for each in plan.inputs if is_among(each, [submodule])}
    root = view.cluster.root.declared_at
    others = {*view.chart_inputs, *map(clean, view.cluster.settings.crd_folders)}
    others |= set() if view.cluster.host else {folder_of(view.name)}
    others |= {root.file} if root and not view.cluster.host else set()
    return found | {path for path in paths if is_among(path, others)}


def behind_object(change: Change, manifest: Manifest) -> tuple[str, ...]:
    return _or_all(change, set(_files_of(change.head, manifest)), not change.everything)


def behind_release(change: Change, release: Release) -> tuple[str, ...]:
    return _or_all(change, set(_files_of_release(change.head, release)), not change.everything)


def behind_faults(change: Change, rendering: Rendering) -> tuple[str, ...] | None:
    """The changed files whose effect its faults hide. None if they hide none of the change."""
    head, owner, plan = change.head, rendering.kustomization, rendering.plan
    before = head.on_base(owner)
    files: set[str] = set()
    edits = dict(rendering.salvage.unseen_edits()) if rendering.salvage else {}
    known = dict(before.salvage.unseen_edits()) if before and before.salvage else {}
    fresh = [entry for said, entry in edits.items() if said not in known]
    doubles = list(_may_be_there_twice(rendering, before))
    if not (rendering.hides_more or fresh or doubles or _inputs_differ(change, rendering)):
        return None
    if plan and (rest := rendering.salvage):
        entries = [*fresh, *(rest.omitted if rendering.hides_more else ())]
        holders = filter(None, (each.file or plan.file for each in entries))
        files = plan.in_repository({*rest.hidden_files, *rest.files_behind(*fresh), *holders})
    files.update(file for each in (*rendering.left_out, *doubles) for file in _files_of(head, each))
    if files.isdisjoint(changed_files(change)):
        files.update(_files_of_kustomization(head, owner))
    return _or_all(change, files)


def _may_be_there_twice(rendering: Rendering, before: Rendering | None) -> Iterator[Manifest]:
    if before and rendering.salvage:
        known = {each.id for each in before.current}
        added = (each for each in rendering.current if each.id not in known)
        yield from (each for each in added if rendering.salvage.may_define(each.built.id))


def _inputs_differ(change: Change, rendering: Rendering) -> bool:
    """Whether what is out of sight comes from another revision, or gets other variables."""
    head, base, owner = change.head, change.base, rendering.kustomization
    before = head.on_base(owner)
    if base is None or before is None:
        return True
    if rendering.plan is None and _source(base, before.kustomization) != _source(head, owner):
        return True
    old, new = base.variables(before.kustomization).scope, head.variables(owner).scope
    differing = {name for name, _ in old.values.items() ^ new.values.items()}
    hides_a_list = rendering.salvage and rendering.salvage.hidden_folders
    if rendering.needs_outside_files or hides_a_list or not differing:
        return bool(differing)
    texts = [each.built.text for each in rendering.left_out]
    if rest := rendering.salvage:
        texts += map(rest.plan.artifact.tree.text, rest.hidden_files)
    return any(f"${{{name}" in text for name in differing for text in texts)


def _source(view: Inventory, kustomization: Kustomization) -> object:
    found = view.applied(kustomization.source)
    spec = map_at(found.data, "spec") if found else {}
    return kustomization.source, [spec.get(name) for name in CONTENT_FIELDS]


def _or_all(change: Change, files: set[str], is_reached: bool = True) -> tuple[str, ...]:
    """Where none of them has changed, any that the cluster reads may be the cause."""
    changed = changed_files(change)
    return tuple(sorted(files & changed or (read_by(change.head, changed) if is_reached else ())))


def _files_of(view: Inventory, manifest: Manifest) -> Iterator[str]:
    if isinstance(manifest.made, FromChart):
        yield from _files_of_release(view, manifest.made.release)
    elif manifest.resource_set:
        yield from _files_of(view, manifest.resource_set)
    own = lineage(manifest)
    places = [each.spot.location for each in own.writers] if own else []
    if manifest.uses and manifest.owner.key in view.kustomizations:
        variables = view.variables(manifest.owner).by_name
        places += (locate_variable(variables[u.name]) for u in manifest.uses if u.name in variables)
    yield from (each.file for each in places if each)


def _files_of_release(view: Inventory, release: ReleaseInputs) -> Iterator[str]:
    holders = [release.manifest, *(each.holder for each in release.values.layers)]
    if request := release.request:
        source = view.applied(request.source)
        holders += [request.holder, *([source] if source else [])]
    yield from (file for each in dict.fromkeys(holders) for file in _files_of(view, each))
    yield from release.loaded.inputs if release.loaded else ()


def _files_of_kustomization(view: Inventory, kustomization: Kustomization) -> Iterator[str]:
    variables = view.variables(kustomization).by_name.values()
    holders = [kustomization.manifest, view.applied(kustomization.source)]
    for each in dict.fromkeys([*holders, *(variable.holder for variable in variables)]):
        yield from _files_of(view, each) if isinstance(each, Manifest) else ()
