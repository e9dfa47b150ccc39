"""Which builds read a file of the repository. Nothing is built to find out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ci_bot.core.config.settings import SettingsFile
from ci_bot.engine.builds.plan import Plan
from ci_bot.engine.cluster import Cluster
from ci_bot.engine.clusters import members
from ci_bot.engine.diff.fleet_change import FleetChange
from ci_bot.engine.manifest import Kustomization
from ci_bot.engine.view import ClusterView
from ci_bot.engine.walk import walk


class Reader(NamedTuple):
    cluster: ClusterView
    kustomization: Kustomization
    plan: Plan


class Readers:
    def __init__(self, fleet: FleetChange) -> None:
        self._fleet = fleet
        self.reviewed = [each.head for each in fleet.clusters]

    def of(self, path: str) -> list[Reader]:
        """On the clusters under review."""
        return [each for each in self._builds if reads(each.plan, path)]

    @cached_property
    def whole_fleet(self) -> list[ClusterView]:
        """Also the clusters that are ignored, were not asked for, or follow another ref."""
        fleet, settings = self._fleet, self._fleet.settings
        ignored = any(each.ignore for each in settings.clusters.values())
        if fleet.comparison.fleet:
            return self.reviewed
        if not self.reviewed or not (fleet.narrowed or fleet.unaffected or ignored):
            return self.reviewed
        heeded = {name: replace(each, ignore=False) for name, each in settings.clusters.items()}
        tree, workshop = fleet.comparison.head, self.reviewed[0].cluster.workshop
        found = members(tree, SettingsFile(replace(settings, clusters=heeded)), workshop)
        done = {each.name for each in self.reviewed if each.cluster.follows_target}
        return self.reviewed + [
            walk(ClusterView(Cluster(name, each.root, tree, workshop, each.settings)))
            for name, each in found.items()
            if name not in done
        ]

    @cached_property
    def _builds(self) -> list[Reader]:
        return list(builds_of(self.reviewed))


def builds_of(clusters: list[ClusterView]) -> Iterator[Reader]:
    for cluster in clusters:
        for each in cluster.kustomizations.values():
            if plan := cluster.prepared(each).plan:
                yield Reader(cluster, each, plan)


def reads(plan: Plan, path: str) -> bool:
    return path in (plan.inputs if plan.artifact.origins is None else files_read(plan))


def files_read(plan: Plan) -> set[str]:
    return set(filter(None, map(plan.artifact.origin, plan.inputs)))


def written_files(fleet: FleetChange) -> list[str]:
    """The files that the change adds or edits."""
    base, head = fleet.comparison.base, fleet.comparison.head
    return sorted(path for path, _ in head.files.items() - base.files.items())
