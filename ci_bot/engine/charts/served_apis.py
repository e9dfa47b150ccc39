"""Which of the APIs that a chart asks about a cluster serves."""

from collections.abc import Iterable
from dataclasses import replace

from ci_bot.core.objects import ANY, CRD, Json
from ci_bot.core.structs import struct
from ci_bot.engine.inventory.index import ObjectIndex
from ci_bot.flux.helm.capabilities import Api, served_by
from ci_bot.kube.schemas.catalog import defined_kind


@struct
class ServedApis:
    asked: frozenset[Api]
    # What git has objects of, which shows that it is served even without a CRD in sight.
    used: frozenset[Api]
    defined: frozenset[Api] = frozenset()
    # The groups and kinds whose CRD was found, so that their other versions are not served.
    settled: frozenset[tuple[str, str]] = frozenset()
    # What the cluster's snapshot has, and what it lacks.
    listed: frozenset[Api] = frozenset()
    unlisted: frozenset[Api] = frozenset()

    @classmethod
    def in_git(cls, index: ObjectIndex, asked: set[Api], destination: str) -> "ServedApis":
        """Builds only the Kustomizations that have a CRD of one of the groups."""
        if not asked:
            return cls(frozenset(), frozenset())
        groups = {each.group for each in asked}
        plans = ((each, index.prepared(each).plan) for each in index.candidates(CRD[1]))
        holders = [each for each, plan in plans if plan and {*groups, ANY} & plan.api_groups]
        within = holders if index.cluster.context.shortcuts else None
        crds = (
            m.data for m in index.applied_of_kind(*CRD, within) if m.id.destination == destination
        )
        versions = {(each.group, each.version) for each in asked}
        in_use = {each for each in versions if index.uses_api("/".join(each), destination)}
        used = (each for each in asked if (each.group, each.version) in in_use)
        apis = cls(frozenset(asked), frozenset(used)).with_crds(crds)
        if destination or not (snapshot := index.cluster.snapshot):
            return apis
        answers = {
            each: snapshot.serves(f"{each.group}/{each.version}", each.kind) for each in asked
        }
        # An object of one kind shows nothing of the other kinds in its group.
        return replace(
            apis,
            used=frozenset(each for each in apis.used if answers[each] is None),
            listed=frozenset(each for each in asked if answers[each]),
            unlisted=frozenset(each for each in asked if answers[each] is False),
        )

    def with_crds(self, crds: Iterable[Json]) -> "ServedApis":
        groups = {each.group for each in self.asked}
        wanted = [each for each in crds if defined_kind(each)[0] in groups]
        return replace(
            self,
            defined=self.defined.union(*map(served_by, wanted)),
            settled=self.settled.union(map(defined_kind, wanted)),
        )

    @property
    def served(self) -> set[Api]:
        seen = self.used | self.listed
        return {*self.defined, *(each for each in seen if not self._is_settled(each))}

    @property
    def open(self) -> set[Api]:
        """A CRD that has not been seen may serve these."""
        return {each for each in self.asked - self.served if not self._is_settled(each)}

    def _is_settled(self, api: Api) -> bool:
        return (api.group, api.kind) in self.settled
