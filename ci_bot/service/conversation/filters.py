"""The merge requests that the bot leaves alone: those without Flux, and those filtered out."""

from collections.abc import Iterable
from enum import StrEnum

from ci_bot.core.config.service import ForgeSettings
from ci_bot.core.text import code
from ci_bot.forges.errors import NOT_OFFERED, tolerating
from ci_bot.forges.protocol import MergeRequest, State, Status
from ci_bot.service.conversation import presence, same_commit
from ci_bot.service.conversation.comments import withdraw
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.conversation.names import any_is_in
from ci_bot.service.store.records import Record


class Skip(StrEnum):
    """Records hold these values."""

    NO_FLUX = "no-flux"
    TARGET = "target"
    DRAFT = "draft"
    LABELS = "labels"
    AUTHOR = "author"


_WHY = {
    Skip.TARGET: "for its target",
    Skip.DRAFT: "as it is a draft",
    Skip.LABELS: "for its labels",
    Skip.AUTHOR: "for its author",
}


def filtered(settings: ForgeSettings, request: MergeRequest) -> Skip | None:
    if not _admits([request.target_branch], settings.only_targets, settings.skip_targets):
        return Skip.TARGET
    if not _admits(request.labels, settings.only_labels, settings.skip_labels):
        return Skip.LABELS
    if not _admits([request.author.name], settings.only_authors, settings.skip_authors):
        return Skip.AUTHOR
    return Skip.DRAFT if settings.skip_drafts and request.is_draft else None


def reason_to_skip(job: JobContext, request: MergeRequest, record: Record) -> Skip | None:
    if job.task.event.asked or record.has_begun:
        return None
    had_none = record.skipped == Skip.NO_FLUX and stays_skipped(job, request, record)
    if had_none or not presence.in_request(job, request):
        return Skip.NO_FLUX
    return unless_shared(job, request, record)


def unless_shared(job: JobContext, request: MergeRequest, record: Record) -> Skip | None:
    """A status belongs to the commit. One from another request would pass this one unchecked."""
    if not (reason := filtered(job.own_settings, request)):
        return None
    others = same_commit.others(job, request.number, record).values()
    is_shared = any(each.has_begun for each in others) or job.forge.has_passed(request)
    return None if is_shared else reason


def skip(job: JobContext, request: MergeRequest, record: Record, reason: Skip) -> None:
    record.target_branch, record.pipeline = request.target_branch, request.pipeline
    record.status = None
    if why := _WHY.get(reason):
        title, remedy = f"Not checked, {why}", "Comment {} to have it checked."
        recheck = f"{job.prefix} recheck"
        # Even if it is never shown, it keeps another request from passing the commit.
        record.status = Status(State.PENDING, f"{title}. {remedy.format(recheck)}")
        if record.skipped != reason:
            with tolerating(*NOT_OFFERED):
                withdraw(job.conversation(request), title, remedy.format(code(recheck)))
    record.skipped = reason
    job.records.put(request.number, record)
    if record.status and is_held(job, record):
        with tolerating(*NOT_OFFERED):
            if job.forge.requires_status(request.target_branch):
                job.forge.set_status(request, record.status)


def is_held(job: JobContext, record: Record) -> bool:
    """Whether a required status is set to pending for a request that was skipped.

    On GitLab a missing one blocks nothing. Anyone can choose a label, and a draft that is set to
    merge by itself would do so the moment that it is ready.
    """
    is_draft = record.skipped == Skip.DRAFT and job.forge.sheds_statuses
    return (is_draft or record.skipped in (Skip.LABELS, Skip.AUTHOR)) and not job.is_advisory


def stays_skipped(job: JobContext, request: MergeRequest, record: Record | None) -> bool:
    if not (record and record.skipped):
        return False
    if (record.head, record.target_branch) != (request.head, request.target_branch):
        return False
    if record.skipped == Skip.NO_FLUX:
        return not presence.on_branch(job, request.target_branch)
    return record.skipped == filtered(job.own_settings, request)


def _admits(names: Iterable[str], only: tuple[str, ...], never: tuple[str, ...]) -> bool:
    return (not only or any_is_in(names, only)) and not any_is_in(names, never)
