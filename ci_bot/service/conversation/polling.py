"""Finds what has changed since the last poll, and queues what its webhooks would have."""

import logging
import time
from collections.abc import Iterator

from ci_bot.forges import events
from ci_bot.forges.errors import Refused
from ci_bot.forges.events import EventKind
from ci_bot.forges.protocol import MergeRequest
from ci_bot.service.conversation import filters
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.store.records import Polled, PolledRequest
from ci_bot.service.store.tasks import Task

log = logging.getLogger(__name__)

# A command that has waited for longer, as from before the bot was set up, is not obeyed.
_OLDEST_COMMAND = 24 * 3600


def discover(job: JobContext) -> None:
    listed = job.forge.repositories()
    job.roster.put_listed(
        {name: each for name, each in listed.items() if job.own_settings.allows(name)}
    )


def poll(job: JobContext) -> None:
    """What it saw is stored last. If it dies before that, its jobs come twice and write once."""
    began = time.time()
    try:
        requests = job.forge.open_merge_requests()
    except Refused as refusal:
        if refusal.status != 404:
            raise
        log.warning("Not polled: the repository is gone, or the bot may not see it")
        job.roster.forget_flux(job.task.event.repository)
        return
    last = job.records.polled()
    before = last or Polled(default_branch=job.home.default_branch)
    pipelines = job.forge.newest_pipelines(requests)
    now = Polled(default_branch=before.default_branch)
    looks = set(before.requests) - {each.number for each in requests}  # those that have ended
    commands: list[Task] = []
    for request in requests:
        old = before.requests.get(request.number, PolledRequest())
        now.requests[request.number] = seen = old.model_copy(deep=True)
        if _needs_a_look(job, request, pipelines.get(request.number, 0), seen):
            looks.add(request.number)
        commands += _new_commands(job, request, seen, began)
    moves = list(_branch_events(job, requests, before, now))
    for number in sorted(looks):
        look = job.task.then(EventKind.LOOK, number=number)
        # The first poll finds all that was open before the bot came.
        job.tasks.add(look.model_copy(update={"catching_up": last is None}))
    for task in (*commands, *moves):
        if task.event.kind is EventKind.PUSH:
            job.tasks.add_once(task, job.settings.refresh_delay)
        else:
            job.tasks.add(task)
    if now != last:
        job.records.put_polled(now)


def _needs_a_look(
    job: JobContext, request: MergeRequest, pipeline: int, seen: PolledRequest
) -> bool:
    reason = filters.filtered(job.own_settings, request)
    state = f"{request.head} {request.target_branch} {reason} {pipeline}"
    has_changed, was_early = state != seen.state, seen.look_again
    # GitLab makes a new pipeline the request's head pipeline only a moment later.
    seen.state, seen.look_again = state, has_changed and bool(pipeline)
    return has_changed or was_early


def _new_commands(
    job: JobContext, request: MergeRequest, seen: PolledRequest, began: float
) -> Iterator[Task]:
    if request.updated != seen.updated:
        seen.updated, seen.read_until = request.updated, time.time() + job.forge.update_seconds
    if not seen.read_until or request.updated < began - _OLDEST_COMMAND:
        return
    if began > seen.read_until:
        seen.read_until = 0  # this reading is the last, until it is updated again
    repository = job.task.event.repository
    for remark in sorted(job.forge.remarks(request), key=lambda each: each.written):
        if remark.reference in seen.commands or remark.written < began - _OLDEST_COMMAND:
            continue
        said = repository, request.number, remark.reference, remark.body
        if event := events.command(job.settings, *said):
            seen.commands.append(remark.reference)
            # Others can edit a comment, and its author's rights must not pass to their words.
            if not job.forge.was_edited(remark):
                # An override is for the result that its author saw, not for a later push.
                yield Task(forge=job.task.forge, event=event, received=min(remark.written, began))


def _branch_events(
    job: JobContext, requests: list[MergeRequest], before: Polled, now: Polled
) -> Iterator[Task]:
    if before.default_branch not in job.tips:  # renamed, or there is no commit yet
        now.default_branch = job.home.default_branch
    known = job.records.branch(now.default_branch)
    wanted = {now.default_branch, *(each.target_branch for each in requests)}
    wanted.update(known.followed if known else ())
    for branch, tip in job.tips.items():
        queued = job.forge.queue_event(branch, tip)
        if not queued and branch not in wanted:
            continue
        now.tips[branch] = tip
        if tip == (old := before.tips.get(branch, "")):
            continue
        if queued:
            yield Task(forge=job.task.forge, event=queued)
        else:
            yield job.task.then(EventKind.PUSH, branch=branch, base=old)
