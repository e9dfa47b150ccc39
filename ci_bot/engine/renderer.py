"""Builds and substitutes one Kustomization, around its faults where those are not the change's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ci_bot.core.errors import OverLimit
from ci_bot.engine.builds.builder import Build
from ci_bot.engine.builds.salvage import salvage
from ci_bot.engine.faults import BuildFailed, NotChecked
from ci_bot.engine.index import Built, ObjectIndex
from ci_bot.engine.manifest import RESOURCE_SET, Kustomization, Manifest
from ci_bot.engine.post_build import post_build
from ci_bot.engine.rendering import Rendering
from ci_bot.engine.variable_sources import VariableSources
from ci_bot.engine.variables import Variables, gather


@dataclass
class Renderer:
    index: ObjectIndex
    variable_sources: VariableSources
    # What a Kustomization that fails gave at the last commit that built.
    last_built: Callable[[Rendering], Rendering | None] = lambda _: None

    def variables(self, kustomization: Kustomization) -> Variables:
        return gather(
            kustomization, self.variable_sources.look_up, self.index.cluster.settings.variables
        )

    def build(self, kustomization: Kustomization) -> Built:
        plan, faults = self.index.prepared(kustomization)
        if plan is None:
            return Built(Build(), faults)
        builder = self.index.cluster.workshop.builder
        try:
            if not faults:
                if (build := builder.build(plan)).error is None:
                    return Built(build)
                faults = (BuildFailed(build.error),)
            only_unknown = all(isinstance(each, NotChecked) for each in faults)
            if not only_unknown and not self.index.fails_on_base(kustomization):
                return Built(Build(), faults)
            rest = self.index.cluster.workshop.outside.once(
                ("salvage", plan), partial(salvage, builder, plan)
            )
        except OverLimit as breach:
            return Built(Build(), (self.index.cluster.excuse(breach),))
        if only_unknown and any(not each.doubtful for each in rest.failures):
            faults = (*faults, BuildFailed(""))
        return Built(rest.build or Build(), faults, rest)

    def render(self, kustomization: Kustomization) -> Rendering:
        rendering = self._from_this_commit(kustomization)
        if rendering.ok:
            return rendering
        if kustomization.key in self.index.repaired:
            return self.last_built(rendering) or rendering
        before = self.index.on_base(kustomization)
        rendering.hides_more = before is None or not rendering.unseen() <= before.unseen()
        if rendering.status != "failed" or not self.index.fails_on_base(kustomization):
            has_output = bool(rendering.manifests) or bool(
                rendering.salvage and rendering.salvage.build
            )
            rendering.partial = has_output and (
                rendering.status != "failed" or bool(rendering.salvage)
            )
            return rendering
        rendering.partial = True
        kept: list[Manifest] = []
        if before and before.kustomization.key == kustomization.key:
            kept = [before.manifests[each] for each in before.manifests if each in before.kept]
            rendering.last_built = before.last_built
        elif found := self.last_built(rendering):
            kept, rendering.last_built = list(found.manifests.values()), found.last_built
        for each in kept:
            if each.id not in rendering.manifests:
                rendering.manifests[each.id] = replace(each, owner=kustomization)
                rendering.kept.add(each.id)
        return rendering

    def _from_this_commit(self, kustomization: Kustomization) -> Rendering:
        plan = self.index.prepared(kustomization).plan
        build, faults, rest = self.build(kustomization)
        if plan is None or (faults and not build.documents):
            return Rendering(kustomization, plan, faults=list(faults), salvage=rest)
        variables = self.variables(kustomization)
        is_old = partial(self.index.fails_on_base, kustomization)
        rendering = post_build(
            kustomization, plan, build.documents, variables, self.index.cluster.controller, is_old
        )
        expands = rendering.ok or is_old()
        rendering.faults[:0], rendering.salvage = faults, rest
        if expands and any(each.group_kind == RESOURCE_SET for each in rendering.manifests):
            from ci_bot.engine.set_expansion import expand_sets

            expand_sets(self.index, rendering)
        return rendering
