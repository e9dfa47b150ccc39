"""What a change does to every cluster."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from ci_bot.core.config.settings import RepositorySettings, SettingsFile
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.report import UnaffectedCluster
from ci_bot.core.structs import struct
from ci_bot.engine.diff.cluster_change import Change
from ci_bot.engine.discovery.cluster import Cluster, Root
from ci_bot.engine.discovery.clusters import members
from ci_bot.engine.discovery.inferred import passed_over
from ci_bot.engine.discovery.walk import walk
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.trace.locate import PlannedBuild


@struct
class FleetChange:
    comparison: Comparison
    settings: RepositorySettings
    clusters: tuple[Change, ...]
    unaffected: tuple[UnaffectedCluster, ...]
    # Clusters whose root folder the change deletes, as the base has them.
    abandoned: tuple[Inventory, ...]
    everything: bool
    # Only some clusters were asked for.
    narrowed: bool
    # Where there is no cluster: the folders that hold templates of other repositories.
    templates: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The clusters that the change can affect."""
        return tuple(
            sorted([each.name for each in self.clusters] + [c.name for c in self.abandoned])
        )

    @property
    def written_files(self) -> list[str]:
        """The files that the change adds or edits."""
        return sorted(self.comparison.changed_paths.intersection(self.comparison.head.files))

    @cached_property
    def builds(self) -> list[PlannedBuild]:
        return [build for each in self.clusters for build in each.head.builds]

    def passed_over(self) -> Iterator[tuple[Root, list[str]]]:
        known = [each.cluster.root.path for each in self.every_cluster]
        for view in self.every_cluster[:1]:
            yield from passed_over(view.tree, view.cluster.context, known)

    def readers_of(self, path: str) -> list[PlannedBuild]:
        return [each for each in self.builds if path in each.plan.files_read]

    @cached_property
    def every_cluster(self) -> list[Inventory]:
        """Also those that are ignored, were not asked for, or follow another ref."""
        reviewed, named = [each.head for each in self.clusters], self.settings.clusters
        has_others = self.narrowed or self.unaffected or any(e.ignore for e in named.values())
        if self.comparison.host or not reviewed or not has_others:
            return reviewed
        heeded = {name: replace(each, ignore=False) for name, each in named.items()}
        tree, context = self.comparison.head, reviewed[0].cluster.context
        found = members(tree, SettingsFile(replace(self.settings, clusters=heeded)), context)
        done = {each.name for each in reviewed if each.cluster.follows_target}
        base = self.comparison.base
        return reviewed + [
            walk(Inventory(Cluster(name, e.root, tree, context, e.settings, target_tree=base)))
            for name, e in found.items()
            if name not in done
        ]
