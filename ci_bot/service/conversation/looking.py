"""Reads a merge request's current state, and decides what is left to do for it."""

import time

from ci_bot.forges.errors import ForgeError
from ci_bot.forges.events import Kind
from ci_bot.forges.model import MergeRequest, State
from ci_bot.service.conversation import twins, verdicts
from ci_bot.service.conversation.desk import Desk
from ci_bot.service.conversation.reviewing import Review
from ci_bot.service.store.records import Record

_API_LAG = 10


def look(desk: Desk) -> None:
    event = desk.task.event
    request = desk.forge.merge_request(event.number)
    if event.commit not in ("", request.head):
        # The webhook is late, or the API is. Only time tells which.
        desk.tasks.add(desk.task.then(Kind.LOOK, number=event.number), _API_LAG)
    if not (record := _record(desk, request)):
        return
    if (wait := _wait_for_pipeline(desk, request, record)) > 0:
        desk.tasks.add(desk.task, wait)
        return
    if event.kind is Kind.LOOK and desk.is_settled(request, record):
        if _is_not_shown(desk, request, record):
            _reattach(desk, request, record)
    elif not _was_refreshed(desk, request, record):
        Review(desk, request, record).run()
    if request.train and request.train.commit != record.train:
        train = {"commit": request.train.commit, "ref": request.train.ref}
        desk.tasks.add(desk.task.then(Kind.QUEUE, number=request.number, **train))
        record.train = request.train.commit
        desk.records.put(request.number, record)


def give_up(desk: Desk, problem: verdicts.Problem) -> None:
    """End as a failure. Runs nothing on the repository's files, which may be what went wrong."""
    request = desk.forge.merge_request(desk.task.event.number)
    record = _record(desk, request)
    if record and not (desk.task.event.kind is Kind.LOOK and desk.is_settled(request, record)):
        # Or each sweep would find its target moved, and run it again.
        if not problem.transient:
            record.base = desk.mirror.last_tip(request.target_branch)
        Review(desk, request, record).conclude(problem, last_resort=True)


def _record(desk: Desk, request: MergeRequest) -> Record | None:
    """The record of the current head, or None if the merge request has ended."""
    record = desk.records.get(request.number)
    if record and request.is_open and record.head == request.head:
        return record
    if record and record.status and record.status.state is State.PENDING:
        desk.forge.abandon_status(record.head, record.pipeline)
    desk.records.forget(request.number)
    if record:  # the last status on the commit may be this one's
        twins.tell(desk, request.number, record, Kind.REFRESH)
    if request.is_open and not request.head:
        raise ForgeError("The forge does not know the head commit yet.")
    return (
        Record(head=request.head, target_branch=request.target_branch) if request.is_open else None
    )


def _wait_for_pipeline(desk: Desk, request: MergeRequest, record: Record) -> float:
    """A status posted before CI has made its pipeline would start one on the side."""
    if not desk.forge.pipeline_wait or request.pipeline or request.train or record.status:
        return 0
    return desk.task.received + desk.forge.pipeline_wait - time.time()


def _was_refreshed(desk: Desk, request: MergeRequest, record: Record) -> bool:
    """While workers are behind, pushes and sweeps ask for the same refresh many times."""
    is_final = desk.is_settled(request, record) and not record.provisional
    return desk.task.event.kind is Kind.REFRESH and is_final and record.started > desk.task.received


def _is_not_shown(desk: Desk, request: MergeRequest, record: Record) -> bool:
    assert record.status
    wanted = twins.wanted(desk, request.number, record, record.status)
    held = "" if wanted == record.status else wanted.description
    is_in_doubt = record.detached or bool(record.caveat)
    return is_in_doubt or record.pipeline != request.pipeline or record.held != held


def _reattach(desk: Desk, request: MergeRequest, record: Record) -> None:
    assert record.status
    notes = verdicts.notes(record)
    Review(desk, request, record).set_status(record.status)
    if verdicts.notes(record) != notes:
        desk.tasks.add(desk.task.then(Kind.REFRESH, number=request.number))
    desk.records.put(request.number, record)
