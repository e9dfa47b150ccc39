"""What a cluster runs while the target branch is broken, suspended or not yet released."""

import posixpath
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice, takewhile

from ci_bot.core.git.repository import (
    Repository,
    earlier_versions,
    parents_and_paths,
    parents_where_dropped,
)
from ci_bot.core.git.tree import Tree, same_line
from ci_bot.core.objects import ObjectId, text_at
from ci_bot.core.report import PROSE, Action, is_among
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Kustomization, LoadedChart, Manifest
from ci_bot.engine.objects.rendering import LastBuilt, Release, Rendering
from ci_bot.flux.artifact import clean
from ci_bot.flux.helm.chart import chart_in
from ci_bot.flux.helm.release import is_suspended
from ci_bot.flux.kustomize.contents import kinds_in
from ci_bot.flux.kustomize.plan import Plan

MOST_COMMITS = 200
# Of those, how many are tried. Each is one more walk of the cluster.
MOST_TRIES = 12
# A failure that has outlasted more edits than this has probably been mended by hand.
_RECENT = 3


class History:
    def __init__(
        self, base: Inventory, repository: Repository, tip: str, walked: Callable[[Tree], Inventory]
    ) -> None:
        self._base = base
        self._repository = repository
        self._tip = tip
        self._walked = cache(lambda commit: walked(repository.tree(commit)))

    @property
    def why_not_found(self) -> str:
        if self._repository.is_shallow:
            return (
                "This clone is too shallow to hold the last commit that built: run "
                "`git fetch --unshallow origin`."
            )
        return (
            f"It did not build before any of its last {MOST_TRIES} edits, within the last "
            f"{MOST_COMMITS} commits."
        )

    def restores(self, head: Tree, path: str, line: int) -> bool:
        """Whether a line that the base lacks stood at that place in an earlier commit."""
        versions = earlier_versions(self._repository, self._tip, path)
        had_it = [same_line(head, Tree.of({path: each}), path, line) for each in versions]
        return any(had_it) and not had_it[0]

    def last_built(self, failed: Rendering) -> Rendering | None:
        """As if the base had rendered it. One that is suspended may never have run."""
        found = self._last_built(failed)
        if found or not (failed.plan and is_suspended(failed.kustomization.data)):
            return found
        nothing = LastBuilt(Tree.of({}), {}, set())
        return Rendering(failed.kustomization, failed.plan, last_built=nothing)

    def _last_built(self, failed: Rendering) -> Rendering | None:
        owner = failed.kustomization
        paths = self._inputs(owner)
        for variable in self._base.variables(owner).by_name.values():
            paths |= self._inputs(variable.holder.owner) if variable.holder else set()
        for earlier in self._before_edits_of(paths):
            found = earlier.rendered(owner.key)
            if found is None or (found.plan and not found.is_shown):
                return None
            is_running = not is_suspended(found.kustomization.data)
            if found.status != "failed" and found.plan and is_running:
                plan = self._with_todays_lines(found.plan)
                manifests = {
                    i: replace(m, owner=owner, plan=plan) for i, m in found.manifests.items()
                }
                return replace(
                    found,
                    kustomization=owner,
                    plan=plan,
                    manifests=manifests,
                    last_built=LastBuilt(
                        earlier.tree, manifests, _folders_read(earlier, owner.key)
                    ),
                )
        return None

    def last_installed(self, failed: Release) -> "Release | None":
        manifest = failed.manifest
        holders = [manifest, *(layer.holder for layer in failed.values.layers)]
        if failed.request and isinstance(
            source := self._base.applied(failed.request.source), Manifest
        ):
            holders.append(source)
        paths = {path for each in holders for path in self._inputs(each.owner)}
        paths.update(failed.loaded.inputs if failed.loaded else ())
        for earlier in self._before_edits_of(paths):
            found = earlier.applied(manifest.id)
            if not found:
                return None
            release = earlier.releases.render(found)
            if release.status != "failed" and not is_suspended(found.data):
                return release
        return None

    def as_packaged(self, release: Release) -> Release:
        """A chart in git may have been edited since source-controller last packaged it."""
        packaged = self._packaged_chart(release)
        return self._base.releases.with_chart(release, packaged) if packaged else release

    def _packaged_chart(self, release: Release) -> LoadedChart | None:
        now, packaged = release.loaded, None
        file = now and now.chart.origins.get("Chart.yaml")
        if not (now and file and release.request and release.request.goes_by_version):
            return None
        for tries, parent in enumerate(
            self._parents_of_edits({e for e in now.inputs if not e.endswith(PROSE)})
        ):
            tree = self._repository.tree(parent)
            if (
                file not in tree.files
                or chart_in(tree, file.rpartition("/")[0]).version != now.version
            ):
                break
            if tries == MOST_TRIES:  # its authors get it deployed in some other way
                return None
            found = (earlier := self._walked(parent)).applied(release.manifest.id)
            was = found and earlier.releases.inputs(found)
            if not (
                was and was.loaded and was.request and was.request.spec == release.request.spec
            ):
                break
            packaged = was.loaded
        if not packaged or packaged.chart.tree.files == now.chart.tree.files:
            return None
        edited = packaged.chart.tree.changed_paths(now.chart.tree)
        origins = {path: e for path, e in packaged.chart.origins.items() if path not in edited}
        return replace(now, chart=replace(packaged.chart, origins=origins))

    def lost(self, wanted: ObjectId) -> Manifest | None:
        """An object that one of the last few commits has had Flux delete."""
        base, tree = self._base, self._base.tree
        log = partial(parents_where_dropped, self._repository, self._tip, wanted.name, MOST_TRIES)
        parents = base.cluster.context.downloader.once(("dropped", wanted.name), log)
        # Its file may only have left a list.
        files = tree.containing(f"name: {wanted.name}", tree.ending_in(".yaml", ".yml"))
        unread = {each for each in files if wanted.kind in kinds_in(tree.read(each))}
        folders = set(map(posixpath.dirname, unread and unread - base.reads(unread)))
        for parent in (*parents, *(self._parents_of_edits(folders)[:_RECENT] if folders else ())):
            if found := self._walked(parent).applied(wanted):
                owner = base.kustomizations.get(found.owner.key, found.owner)
                is_pruned = base.prune_outcome(found) is Action.REMOVED
                return found if is_pruned and not is_suspended(owner.data) else None
        return None

    def had_children(self) -> bool:
        """Whether the root applied any Kustomization until lately."""
        earlier = islice(self._before_edits_of(self._inputs(self._base.root)), _RECENT)
        return any(each.has_children for each in earlier)

    def versions_of(self, manifest: Manifest) -> Iterator[Manifest]:
        """As it was before each of the last few edits of its Kustomization, the latest first."""
        loaded = manifest.inputs and manifest.inputs.loaded
        paths = self._inputs(manifest.owner).union(loaded.inputs if loaded else ())
        found = (each.get(manifest.id) for each in islice(self._before_edits_of(paths), _RECENT))
        return (each for each in takewhile(bool, found) if each)

    def late_failures(self) -> set[str]:
        """Kustomizations that the last few commits have broken, and that the walk did not build."""
        base, edited = self._base, {e for _, paths in self._steps()[:MOST_TRIES] for e in paths}
        recent = (each.kustomization for each in base.builds if edited & each.plan.files_read)
        return {e.key for e in recent if base.render(e).status == "failed"}.difference(base.failing)

    def _steps(self) -> list[tuple[str, list[str]]]:
        log = partial(parents_and_paths, self._repository, self._tip, MOST_COMMITS)
        return self._base.cluster.context.downloader.once(("log", self._tip), log)

    def _inputs(self, kustomization: Kustomization) -> set[str]:
        """The files and folders that it and its ancestors are built from."""
        paths = {clean(text_at(kustomization.spec, "path"))}
        if plan := self._base.prepared(kustomization).plan:
            paths |= plan.in_repository([*plan.inputs, *(r.target for r in plan.reads.missing)])
        return paths | self._inputs(kustomization.parent) if kustomization.parent else paths

    def _parents_of_edits(self, paths: Collection[str]) -> list[str]:
        def matters(path: str) -> bool:
            return is_among(path, paths) and (path in paths or not path.endswith(PROSE))

        return [parent for parent, edited in self._steps() if any(map(matters, edited))]

    def _before_edits_of(self, paths: Collection[str]) -> Iterator[Inventory]:
        return map(self._walked, self._parents_of_edits(paths)[:MOST_TRIES])

    def _with_todays_lines(self, plan: Plan) -> Plan:
        """A finding may point only into files that the base still has as they were."""
        origins = {
            path: origin
            for path, blob in plan.inputs.items()
            if (origin := plan.artifact.origin(path)) and self._base.tree.files.get(origin) == blob
        }
        return replace(plan, artifact=replace(plan.artifact, origins=origins))


def _folders_read(view: Inventory, key: str) -> set[str]:
    keys, folders = {key}, set[str]()
    for each in view.kustomizations.values():  # parents come first
        if each.key in keys or (each.parent and each.parent.key in keys):
            keys.add(each.key)
            plan = view.prepared(each).plan
            folders.update(map(posixpath.dirname, plan.files_read if plan else ()))
    return folders
