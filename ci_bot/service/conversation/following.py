"""Finds the merge requests and branches that an event concerns when it names none."""

from collections.abc import Iterator

from ci_bot.forges.errors import Refused
from ci_bot.forges.events import Kind
from ci_bot.forges.model import MergeRequest
from ci_bot.service.conversation import twins, watching
from ci_bot.service.conversation.desk import Desk
from ci_bot.service.conversation.fleets import FleetUnreadable
from ci_bot.service.store.records import Record

# Between the reviews that a sweep starts, since forges limit how fast comments may be written.
_LONGEST_PAUSE = 5
_REVIEWS_IN_A_SWEEP = 120


def branch_moved(desk: Desk) -> None:
    event = desk.task.event
    if desk.is_watched:
        desk.tasks.add(desk.task.then(Kind.WATCH, branch=event.branch, base=event.base))
    requests = [r for r in desk.forge.open_merge_requests() if r.target_branch == event.branch]
    for request in _outdated(desk, event.branch, requests):
        desk.tasks.add(desk.task.then(Kind.REFRESH, number=request.number))


def by_commit(desk: Desk) -> None:
    event = desk.task.event
    for request in desk.forge.open_merge_requests():
        if request.head == event.commit:
            desk.tasks.add(desk.task.then(event.kind, number=request.number))


def sweep(desk: Desk) -> None:
    """A webhook that was lost would otherwise leave a required status missing for good."""
    try:
        requests = desk.forge.open_merge_requests()
    except Refused as refusal:
        if refusal.status != 404:
            raise
        desk.tasks.forget_repository(desk.task.forge, desk.task.event.repository)
        return
    pause = min(_LONGEST_PAUSE, desk.settings.sweep_interval / _REVIEWS_IN_A_SWEEP)
    for index, (kind, number) in enumerate(_missed(desk, requests)):
        desk.tasks.add_once(desk.task.then(kind, number=number), pause * index)
    for branch in watching.followed(desk) if desk.is_watched else ():
        desk.tasks.add(desk.task.then(Kind.WATCH, branch=branch))


def _missed(desk: Desk, requests: list[MergeRequest]) -> Iterator[tuple[Kind, int]]:
    settled: dict[str, dict[MergeRequest, Record]] = {}
    ended: set[int] = set()
    for request in requests:
        record = desk.records.get(request.number)
        if not (record and desk.is_settled(request, record)):
            yield Kind.LOOK, request.number
        elif record.provisional:
            yield Kind.REFRESH, request.number
        else:
            settled.setdefault(request.target_branch, {})[request] = record
        ended.update(desk.records.with_head(request.head))
    # The record of one that was closed unnoticed would go on deciding its commit's status.
    ended -= {request.number for request in requests}
    yield from ((Kind.LOOK, number) for number in sorted(ended))
    for branch, records in settled.items():
        outdated = set(_outdated(desk, branch, list(records)))
        for request, record in records.items():
            if request not in outdated and record.detached:
                yield Kind.LOOK, request.number
            elif request in outdated or not _is_shown(desk, request, record):
                yield Kind.REFRESH, request.number


def _is_shown(desk: Desk, request: MergeRequest, record: Record) -> bool:
    """Asks the forge, which may have applied a write late, or lost it with a pipeline."""
    if record.withheld and desk.forge.requires_status(request.target_branch):
        return False
    sharing = {request.number: record} | twins.of(desk, request.number, record)
    wanted = [
        twins.wanted(desk, n, each, each.status) for n, each in sharing.items() if each.status
    ]
    # Twins agree on the state, but each has its own words for it.
    return any(desk.forge.shows(request, each) for each in wanted if each.state is wanted[0].state)


def _outdated(desk: Desk, branch: str, requests: list[MergeRequest]) -> Iterator[MergeRequest]:
    """Any commit can change a result, if only by starting to use what the change removes."""
    if not requests:
        return
    tips = desk.mirror.fetch(branch), _fleets_tip(desk)
    for request in requests:
        record = desk.records.get(request.number)
        if record and record.settles(request):
            is_current = (record.base, record.fleet) == tips
            if is_current or desk.refusal(request, record):
                continue
        yield request


def _fleets_tip(desk: Desk) -> str:
    try:
        return desk.fleet.tip if desk.fleet else ""
    except FleetUnreadable:
        return ""  # each review says so
