"""Tells whether there is any Flux. An App that is on every repository keeps silent in the rest."""

from contextlib import suppress

from ci_bot.core.config.settings import FILE_NAME, settings_of
from ci_bot.core.errors import OverLimit
from ci_bot.core.git.mirror import MirrorFetchFailed
from ci_bot.core.git.repository import open_repository
from ci_bot.engine.discovery.clusters import members, template_folders
from ci_bot.forges.protocol import MergeRequest
from ci_bot.service.conversation.context import JobContext

# Stored for a branch that has Flux. For one that has none, the commit that was looked at.
_PRESENT = "present"


def is_expected(job: JobContext) -> bool:
    """The service's settings say so."""
    return job.own_settings.expects_flux(job.task.event.repository)


def in_request(job: JobContext, request: MergeRequest) -> bool:
    """On either side. Nothing of a fork is read, since it may not have been let in."""
    if on_branch(job, request.target_branch):
        return True
    return not request.from_fork and in_commit(
        job, job.forge.head_ref(request.number), request.head
    )


def on_branch(job: JobContext, branch: str, before: str = "") -> bool:
    """Once found, it counts until a review finds none: a push that wrecks it is not ignored.

    `before` is the tip before a push, for a branch that has never been looked at.
    """
    if is_expected(job):
        return True
    known, ref = job.records.flux_on(branch), f"refs/heads/{branch}"
    if known != _PRESENT:
        tip = job.tips.get(branch)
        if not tip or tip == known:
            return False
        if not (in_commit(job, ref, tip) or (not known and _was_in(job, ref, before))):
            job.records.put_flux_on(branch, tip)
            return False
    job.records.put_flux_on(branch, _PRESENT)
    job.roster.note_flux(job.task.event.repository)
    return True


def was_present(job: JobContext, branch: str) -> bool:
    """It is looked for only on the default branch and on targets."""
    return job.records.flux_on(branch) == _PRESENT


def was_absent(job: JobContext, branch: str) -> bool:
    """When it was last looked for. Asks no forge."""
    return not is_expected(job) and job.records.flux_on(branch) not in ("", _PRESENT)


def look_again(job: JobContext, branch: str) -> None:
    """A review has found no cluster."""
    job.records.put_flux_on(branch, "")


def in_commit(job: JobContext, ref: str, commit: str) -> bool:
    """Leaves no mirror: most of an organisation's repositories will never need one."""
    with job.mirror.snapshot(ref, commit) as path, open_repository(path) as repository:
        try:
            tree = repository.tree(commit)
            with job.options.context() as context:
                found = FILE_NAME in tree.files or bool(
                    members(tree, settings_of(tree), context) or template_folders(tree, context)
                )
        except OverLimit:  # too large to review, which matters only if it may have Flux
            search = ("grep", "-qF", "fluxcd.", commit, "--", "*.yaml", "*.yml")
            found = repository.git.ask(*search) is not None
    if found:
        job.roster.note_flux(job.task.event.repository)
    return found


def _was_in(job: JobContext, ref: str, commit: str) -> bool:
    with suppress(MirrorFetchFailed):  # after a force-push, the forge may not give it
        return bool(commit) and in_commit(job, ref, commit)
    return False
