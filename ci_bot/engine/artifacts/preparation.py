"""What is known about a Kustomization before it is built."""

from ci_bot.core import markers
from ci_bot.core.objects import FieldPath, list_at, text_at
from ci_bot.core.report import is_among
from ci_bot.core.text import code, listing
from ci_bot.engine.artifacts.remotes import start_remotes, with_remotes
from ci_bot.engine.artifacts.sources import Sources
from ci_bot.engine.artifacts.tenancy import WITHHELD
from ci_bot.engine.builds.plan import Plan
from ci_bot.engine.faults import BuildFailed, NotChecked, PathNotFound
from ci_bot.engine.manifest import Fault, Kustomization
from ci_bot.engine.rendering import Prepared
from ci_bot.flux.artifact import Artifact, clean


def start_downloads(sources: Sources, kustomizations: list[Kustomization]) -> None:
    """So that they run side by side, rather than as each Kustomization is prepared."""
    cluster = sources.index.cluster
    if cluster.workshop.outside.settings.offline:
        return
    for each in kustomizations:
        sources.start(each.source)
    for each in kustomizations:
        source = sources.resolve(each.source)
        if isinstance(source, Artifact):
            plan = cluster.workshop.plan(source, each.spec, flux_2_9=cluster.controller.is_2_9)
            if plan and plan.reads.remote:
                start_remotes(cluster, plan)


def prepare(sources: Sources, kustomization: Kustomization) -> Prepared:
    cluster, source = sources.index.cluster, sources.resolve(kustomization.source)
    if sources.tenancy.withholds(kustomization):
        return Prepared(None, (WITHHELD,))
    if isinstance(source, Fault):
        return Prepared(None, (source,))
    if unknown := _unknown_place(kustomization):
        return Prepared(None, (unknown,))
    plan = cluster.workshop.plan(source, kustomization.spec, flux_2_9=cluster.controller.is_2_9)
    path = clean(text_at(kustomization.spec, "path"))
    if elsewhere := _in_another_repository(sources, kustomization, path, plan):
        return Prepared(plan, (elsewhere,))
    if plan is None:
        return Prepared(None, (PathNotFound(source),))
    if plan.reads.outside:
        return Prepared(plan, (BuildFailed(""),))
    if plan.reads.remote:
        plan, faults = with_remotes(cluster, kustomization, plan)
        return Prepared(plan, (BuildFailed(""),) if plan.reads.outside else faults)
    return Prepared(plan)


def _unknown_place(kustomization: Kustomization) -> NotChecked | None:
    spec = kustomization.spec
    if "components" not in spec and not markers.is_unknown(spec.get("path")):
        return None
    components = range(len(list_at(kustomization.spec, "components")))
    fields: list[FieldPath] = [("path",), *(("components", index) for index in components)]
    for field in fields:
        if names := markers.unknown_names(text_at(kustomization.spec, *field)):
            return NotChecked(
                "value",
                f"Its {code(field[0])} depends on {listing(names)}, which git does not show.",
                "Supply the value under `variables` in `.ci-bot.yaml`.",
                ("spec", *field),
            )
    return None


def _in_another_repository(
    sources: Sources, kustomization: Kustomization, path: str, plan: Plan | None
) -> NotChecked | None:
    if plan and plan.file and not plan.reads.missing:
        return None
    wanted = [path, *(reference.target for reference in plan.reads.missing)] if plan else [path]
    scanned = plan is None or plan.file is None
    for folder, gap in sources.gaps(kustomization.source).items():
        if any(is_among(each, [folder]) for each in wanted) or (
            scanned and is_among(folder, [path])
        ):
            return gap
    return None
