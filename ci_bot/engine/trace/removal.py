"""The line by which an object leaves git."""

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import same_line
from ci_bot.core.objects import text_at
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.manifest import Manifest
from ci_bot.engine.trace.locate import PlannedBuild, locate
from ci_bot.flux.artifact import clean


def locate_removal(gone: Manifest, base: Inventory, head: Inventory) -> Location | None:
    """Its own first line, unless that stays: then what no longer leads to its file."""

    def stays(at: Location | None) -> bool:
        return bool(at and same_line(base.tree, head.tree, at.file, at.line))

    own, owner, plan = locate(gone), gone.owner, gone.plan
    if not (own and stays(own)):
        return own
    if not (successor := head.kustomizations.get(owner.key)):
        return locate_removal(owner.manifest, base, head) if owner.manifest else own
    if clean(text_at(owner.spec, "path")) != clean(text_at(successor.spec, "path")):
        return locate(successor, "path")
    now = head.prepared(successor).plan
    if not now or own.file in now.files_read:
        return own
    kept = {(each.file, each.target) for each in now.reads.references}
    for entry in plan.reads.references:
        # One that a file lists, where the head still reads that file.
        if entry.file in now.inputs and (entry.file, entry.target) not in kept:
            others = plan.files_through(entry.__ne__)
            if own.file not in plan.in_repository(others):
                return PlannedBuild(owner, plan).reference_at(entry)
    return own
