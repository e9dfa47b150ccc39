"""Finds the merge requests and branches that an event concerns when it names none."""

import random
import time
from collections.abc import Iterator

from ci_bot.forges.errors import Refused
from ci_bot.forges.events import EventKind
from ci_bot.forges.protocol import MergeRequest
from ci_bot.service.conversation import filters, presence, same_commit, warming, watched_branches
from ci_bot.service.conversation.context import FleetUnreadable, JobContext
from ci_bot.service.store.records import Record

# A write can take effect late, so each sweep reads a status until it is this old. An older one is
# read only now and then: each costs a call, whenever an App's token has been renewed.
_YOUNG_STATUS = 1800
_BETWEEN_READINGS = 6 * 3600


def branch_moved(job: JobContext) -> None:
    event = job.task.event
    if job.is_watched:
        job.enqueue(EventKind.WATCH, branch=event.branch, base=event.base)
    requests = [
        each
        for each in job.forge.open_merge_requests()
        if each.target_branch == event.branch
        and not filters.stays_skipped(job, each, job.records.get(each.number))
    ]
    for request in _outdated(job, event.branch, requests):
        job.enqueue(EventKind.REFRESH, number=request.number)
    warming.after_push(job, event.branch, is_a_target=bool(requests))


def by_commit(job: JobContext) -> None:
    event = job.task.event
    for request in job.forge.open_merge_requests():
        if request.head == event.commit:
            job.enqueue(event.kind, number=request.number, asked=event.asked)
    if event.asked and job.is_watched:  # "Re-run all checks"
        for branch in watched_branches.followed(job):
            if (known := job.records.branch(branch)) and known.tip == event.commit:
                job.enqueue(EventKind.WATCH, branch=branch, asked=True)


def sweep(job: JobContext) -> None:
    """A webhook that was lost would otherwise leave a required status missing for good."""
    repository = job.task.event.repository
    try:
        requests = job.forge.open_merge_requests()
    except Refused as refusal:
        job.roster.note_sweep(repository)
        if refusal.status != 404:
            raise
        job.tasks.forget_repository(job.task.forge, repository)
        job.roster.forget_flux(repository)
        return
    reads_all = job.forge.sheds_statuses or not job.records.were_read(job.settings.status_name)
    for kind, number in _missed(job, requests, reads_all):
        job.tasks.add(job.task.then(kind, number=number).model_copy(update={"catching_up": True}))
    if reads_all:
        apart = random.uniform(0.5, 1.5)  # from other repositories
        job.records.note_read(job.settings.status_name, int(_BETWEEN_READINGS * apart))
    if presence.on_branch(job, job.home.default_branch) and job.is_watched:
        for branch in watched_branches.followed(job):
            known = job.records.branch(branch)
            if not known or known.provisional or known.tip != job.tips.get(branch, known.tip):
                job.enqueue(EventKind.WATCH, branch=branch)
    _tidy_mirror(job, requests)
    job.roster.note_sweep(repository)


def _tidy_mirror(job: JobContext, requests: list[MergeRequest]) -> None:
    """Another host's worker may have seen a merge request end."""
    if presence.is_expected(job) or job.task.event.repository.lower() in job.roster.with_flux():
        heads = [job.forge.head_ref(each.number) for each in requests]
        job.mirror.keep_only([*heads, *(f"refs/heads/{branch}" for branch in job.tips)])
    else:
        job.mirror.discard()


def _missed(
    job: JobContext, requests: list[MergeRequest], reads_all: bool
) -> Iterator[tuple[EventKind, int]]:
    settled: dict[str, dict[MergeRequest, Record]] = {}
    ended: set[int] = set()
    for request in requests:
        record = job.records.get(request.number)
        ended.update(job.records.with_head(request.head))
        if record and record.status:  # also where the default branch has no Flux yet
            job.roster.note_flux(job.task.event.repository)
        if record and filters.stays_skipped(job, request, record):
            if job.forge.sheds_statuses and filters.is_held(job, record):
                yield EventKind.LOOK, request.number
        elif not (record and job.is_settled(request, record)):
            yield EventKind.LOOK, request.number
        elif record.provisional and not job.allowance.is_in_a_rush():
            yield EventKind.REFRESH, request.number
        else:
            settled.setdefault(request.target_branch, {})[request] = record
    # The record of one that was closed unnoticed would go on deciding its commit's status.
    ended -= {request.number for request in requests}
    yield from ((EventKind.LOOK, number) for number in sorted(ended))
    for branch, records in settled.items():
        outdated = set(_outdated(job, branch, list(records)))
        for request, record in records.items():
            is_read = reads_all or record.withheld or time.time() - record.started < _YOUNG_STATUS
            if request not in outdated and record.detached:
                yield EventKind.LOOK, request.number
            elif request in outdated or (is_read and not _is_shown(job, request, record)):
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
    tips = job.tips.get(branch), _fleets_tip(job)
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
