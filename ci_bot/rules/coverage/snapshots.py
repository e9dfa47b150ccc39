"""A snapshot that cannot be read."""

from collections.abc import Iterator

from ci_bot.core.findings import Location
from ci_bot.core.text import code
from ci_bot.rules.api import Change, Draft, FleetChange, Snapshot, Trait, check, error, notice

INVALID_SNAPSHOT = error(
    "invalid-snapshot",
    summary="The change damages a cluster's snapshot; a warning if it is damaged already",
    example="a merge conflict is left in `.ci-bot/clusters/prod/apis.json`",
    remedy="take it again with `ci-bot snapshot`",
    traits=Trait.OF_SNAPSHOT,
)
WEBHOOKS_DIFFER = notice(
    "webhooks-differ",
    summary="A webhook intercepts a changed kind on some clusters, and not on others",
    example="only `dev` has a webhook for Secrets",
    remedy="try the change there with `--live`",
    traits=Trait.OF_SNAPSHOT,
)


@check.fleet
def damaged_by_the_change(fleet: FleetChange) -> Iterator[Draft]:
    for name in () if fleet.comparison.host else fleet.names:
        proposed = Snapshot.of(fleet.comparison.head, name)
        if proposed and (edited := _edited(fleet, proposed)):
            proposed.open_all()
            for at, fault in proposed.faults.items():
                if at.file in edited:
                    yield _damaged(at._replace(side="head"), fault, "would").on(name)


@check.last
def damaged_already(change: Change) -> Iterator[Draft]:
    """A file's fault shows only once another check has opened it."""
    cluster = change.head.cluster
    for at, fault in cluster.stored_snapshot.faults.items() if cluster.stored_snapshot else ():
        is_kept = cluster.host or (
            change.base and change.base.tree.files.get(at.file) == cluster.tree.files.get(at.file)
        )
        if is_kept and (change.after or change.releases):
            yield _damaged(None if cluster.host else at, fault, "has to", at.file).as_warning()


def _edited(fleet: FleetChange, snapshot: Snapshot) -> list[str]:
    return [path for path in fleet.written_files if path.startswith(f"{snapshot.folder}/")]


def _damaged(at: Location | None, fault: str, verb: str, file: str = "") -> Draft:
    file = at.file if at else file
    return INVALID_SNAPSHOT.at(
        at,
        f"{code(file)} {fault}, so a review {verb} do without the facts in it.",
        "Take it again with `ci-bot snapshot`, of the same release as the bot.",
        key=file,
    )
