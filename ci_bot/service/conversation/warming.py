"""Renders a target branch before any request needs it. Only the cache keeps the result."""

import logging
from contextlib import nullcontext
from dataclasses import replace

from ci_bot.core.errors import CiBotError
from ci_bot.forges.errors import RateLimited
from ci_bot.forges.events import NO_REPOSITORY, Event, EventKind
from ci_bot.review.pipeline import review
from ci_bot.service.conversation import presence
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.store.tasks import Task

log = logging.getLogger(__name__)

# An account with more is an organisation's, and few of its repositories will have Flux.
_MOST_UNKNOWN_REPOSITORIES = 10


def after_push(job: JobContext, branch: str, is_a_target: bool) -> None:
    if job.settings.warm_cache and (is_a_target or _may_be_a_target(job, branch)):
        job.enqueue(EventKind.WARM, branch=branch)


def _may_be_a_target(job: JobContext, branch: str) -> bool:
    if presence.is_expected(job):
        return branch == job.home.default_branch
    return presence.was_present(job, branch)


def warm(job: JobContext) -> None:
    """Nobody waits for it, so a failure is not tried again: the next review meets and tells it."""
    try:
        if job.task.event.repository == NO_REPOSITORY:
            _queue_the_accounts_repositories(job)
        else:
            _render(job, job.task.event.branch or job.home.default_branch)
    except RateLimited:
        raise
    except CiBotError as error:
        log.info("The cache was not filled. %s", error)


def _queue_the_accounts_repositories(job: JobContext) -> None:
    allowed = list(filter(job.own_settings.allows, job.forge.repositories()))
    if len(allowed) <= _MOST_UNKNOWN_REPOSITORIES:
        for repository in allowed:
            event = Event(kind=EventKind.WARM, repository=repository)
            job.tasks.add(Task(forge=job.task.forge, event=event))


def _render(job: JobContext, branch: str) -> None:
    if not (branch and presence.on_branch(job, branch)):
        return
    tip = job.mirror.fetch(branch)
    # Asking for every image would use up a registry's allowance, and no review needs the answers.
    sources = replace(job.options.sources, check_images=False)
    options = replace(job.options, everything=True, sources=sources, stage=nullcontext)
    with job.compare(tip, tip, branch) as comparison:
        review(comparison, options)
