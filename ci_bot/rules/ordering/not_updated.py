"""An edit that never reaches the cluster, since Flux is told to leave the object alone."""

from collections.abc import Iterator

from ci_bot.core.objects import differences
from ci_bot.flux.metadata import has_switch, is_ignored
from ci_bot.rules.api import Change, Draft, check, named, notice

NOT_UPDATED = notice(
    "not-updated",
    summary="Flux does not apply an edit to an object that exists",
    example="it is marked `ssa: IfNotPresent`, or `spec.ignore` lists the field",
    remedy="change the object in the cluster too",
)


@check.cluster
def not_updated(change: Change) -> Iterator[Draft]:
    for each in change.held_back:
        written = each.manifest.in_git
        assert written
        path = next(differences(each.manifest.data, written.data), None)
        if path is None:
            continue
        data = written.labelled
        if is_ignored(data):
            why = "it is marked for Flux to ignore"
        elif has_switch(data, "ssa", "IfNotPresent"):
            why = "it is marked `ssa: IfNotPresent`, and exists already"
        else:
            why = "its Kustomization lists the field under `spec.ignore`"
        yield NOT_UPDATED.at(
            written.at(*path),
            f"Flux does not apply this edit to {named(written)}: {why}.",
            "The diff leaves it out. To have it now, change the object in the cluster too.",
        )
