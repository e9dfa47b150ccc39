"""Finds the merge requests and branches that an event concerns when it names none."""

from collections.abc import Iterator

from ci_bot.forges.errors import Refused
from ci_bot.forges.events import EventKind
from ci_bot.forges.protocol import MergeRequest
from ci_bot.service.conversation import same_commit, watched_branches
from ci_bot.service.conversation.context import FleetUnreadable, JobContext
from ci_bot.service.store.records import Record

# Between the reviews that a sweep starts, since forges limit how fast comments may be written.
_LONGEST_PAUSE = 5
_REVIEWS_IN_A_SWEEP = 120


def branch_moved(job: JobContext) -> None:
    event = job.task.event
    if job.is_watched:
        job.enqueue(EventKind.WATCH, branch=event.branch, base=event.base)
    requests = [r for r in job.forge.open_merge_requests() if r.target_branch == event.branch]
    for request in _outdated(job, event.branch, requests):
        job.enqueue(EventKind.REFRESH, number=request.number)


def by_commit(job: JobContext) -> None:
    event = job.task.event
    for request in job.forge.open_merge_requests():
        if request.head == event.commit:
            job.enqueue(event.kind, number=request.number)


def sweep(job: JobContext) -> None:
    """A webhook that was lost would otherwise leave a required status missing for good."""
    try:
        requests = job.forge.open_merge_requests()
    except Refused as refusal:
        if refusal.status != 404:
            raise
        job.tasks.forget_repository(job.task.forge, job.task.event.repository)
        return
    pause = min(_LONGEST_PAUSE, job.settings.sweep_interval / _REVIEWS_IN_A_SWEEP)
    for index, (kind, number) in enumerate(_missed(job, requests)):
        job.tasks.add_once(job.task.then(kind, number=number), pause * index)
    if job.is_watched:
        for branch in watched_branches.followed(job):
            job.enqueue(EventKind.WATCH, branch=branch)


def _missed(job: JobContext, requests: list[MergeRequest]) -> Iterator[tuple[EventKind, int]]:
    settled: dict[str, dict[MergeRequest, Record]] = {}
    ended: set[int] = set()
    for request in requests:
        record = job.records.get(request.number)
        if not (record and job.is_settled(request, record)):
            yield EventKind.LOOK, request.number
        elif record.provisional:
            yield EventKind.REFRESH, request.number
        else:
            settled.setdefault(request.target_branch, {})[request] = record
        ended.update(job.records.with_head(request.head))
    # The record of one that was closed unnoticed would go on deciding its commit's status.
    ended -= {request.number for request in requests}
    yield from ((EventKind.LOOK, number) for number in sorted(ended))
    for branch, records in settled.items():
        outdated = set(_outdated(job, branch, list(records)))
        for request, record in records.items():
            if request not in outdated and record.detached:
                yield EventKind.LOOK, request.number
            elif request in outdated or not _is_shown(job, request, record):
                yield EventKind.REFRESH, request.number


def _is_shown(job: JobContext, request: MergeRequest, record: Record) -> bool:
    """Asks the forge, which may have applied a write late, or lost it with a pipeline."""
    if record.withheld and job.forge.requires_status(request.target_branch):
        return False
    sharing = {request.number: record} | same_commit.others(job, request.number, record)
    wanted = [
        same_commit.status_to_show(job, n, each, each.status)
        for n, each in sharing.items()
        if each.status
    ]
    # They agree on the state, but each has its own words for it.
    return any(job.forge.shows(request, each) for each in wanted if each.state is wanted[0].state)


def _outdated(job: JobContext, branch: str, requests: list[MergeRequest]) -> Iterator[MergeRequest]:
    """Any commit can change a result, if only by starting to use what the change removes."""
    if not requests:
        return
    tips = job.mirror.fetch(branch), _fleets_tip(job)
    for request in requests:
        record = job.records.get(request.number)
        if record and record.settles(request):
            is_current = (record.base, record.fleet) == tips
            if is_current or job.refusal(request, record):
                continue
        yield request


def _fleets_tip(job: JobContext) -> str:
    try:
        return job.host.tip if job.host else ""
    except FleetUnreadable:
        return ""  # each review says so
