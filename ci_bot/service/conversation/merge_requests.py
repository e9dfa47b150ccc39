"""Decides what is left to do for a merge request, reviews it, and writes the result."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.hunks import Hunks
from ci_bot.core.git.mirror import MirrorFetchFailed
from ci_bot.core.report import Report
from ci_bot.core.text import code
from ci_bot.engine.discovery.clusters import NoCluster
from ci_bot.forges.errors import NOT_OFFERED, ForgeError, RateLimited, Refused, tolerating
from ci_bot.forges.events import EventKind
from ci_bot.forges.protocol import MergeRequest, State, Status
from ci_bot.review.pipeline import review
from ci_bot.service import metrics
from ci_bot.service.conversation import filters, presence, same_commit, threads, verdicts
from ci_bot.service.conversation.comments import show_problem, show_report
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.conversation.verdicts import NoReport, Outcome
from ci_bot.service.store.records import Holds, Record

log = logging.getLogger(__name__)

_API_LAG = 10
_ENDED = "The change has been merged or closed."
_PENDING = Status(State.PENDING, "Rendering every cluster that this change reaches")
# How often trouble with the threads may hold the status back. GitLab's diff can lag by seconds.
_TRIES_FOR_THREADS = 2
# GitHub: "Validation failed, or the endpoint has been spammed", in words that it does not promise.
_MAY_BE_THROTTLING = 422


def check(job: JobContext) -> None:
    event = job.task.event
    request = job.forge.merge_request(event.number)
    if event.commit not in ("", request.head):
        # The webhook is late, or the API is. Only time tells which.
        job.tasks.add(job.task.then(EventKind.LOOK, number=event.number), _API_LAG)
    if not (record := _record(job, request)):
        return
    current = RequestReview(job, request, record)
    if (wait := current.wait_for_pipeline()) > 0:
        job.tasks.add(job.task, wait)
        return
    if reason := filters.reason_to_skip(job, request, record):
        filters.skip(job, request, record, reason)
        return
    if event.kind is EventKind.LOOK and job.is_settled(request, record):
        current.restore_status()
    elif not current.was_refreshed():
        current.run()
    if request.train and request.train.commit != record.train:
        train = {"commit": request.train.commit, "ref": request.train.ref}
        job.enqueue(EventKind.QUEUE, number=request.number, **train)
        record.train = request.train.commit
        job.records.put(request.number, record)


def give_up(job: JobContext, problem: NoReport) -> None:
    """End as a failure. Runs nothing on the repository's files, which may be what went wrong."""
    request = job.forge.merge_request(job.task.event.number)
    record = _record(job, request)
    if record and _keeps_silent(job, request, record):
        job.retry_if_transient(problem)
    elif record and not (job.task.event.kind is EventKind.LOOK and job.is_settled(request, record)):
        # Or each sweep would find its target moved, and run it again.
        if not problem.transient:
            record.base = job.mirror.last_tip(request.target_branch)
        RequestReview(job, request, record).conclude(problem, last_resort=True)


def _keeps_silent(job: JobContext, request: MergeRequest, record: Record) -> bool:
    """About a failure. Where nothing is known of the target yet, it may have Flux, and is told."""
    if job.task.event.asked or record.has_begun:
        return False
    is_absent = presence.was_absent(job, request.target_branch)
    return is_absent or bool(filters.unless_shared(job, request, record))


def _record(job: JobContext, request: MergeRequest) -> Record | None:
    """The record of the current head, or None if the merge request has ended."""
    record = job.records.get(request.number)
    if record and request.is_open and record.head == request.head:
        return record
    if record and record.status and record.status.state is State.PENDING:
        job.forge.abandon_status(record.head, record.pipeline)
    if record and record.override and record.head == request.head:
        job.records.keep_override(request.number, record.override)
    job.records.forget(request.number)
    if record and record.has_begun and not request.is_open:
        job.mirror.forget(job.forge.head_ref(request.number))
    if record and not record.skipped:  # the last status on the commit may be this one's
        same_commit.notify_others(job, request.number, record, EventKind.REFRESH)
        moved_on = f"The newest commit is {code(request.head[:7])}."
        job.supersede_page(record.report_id, moved_on if request.is_open else _ENDED)
    if not request.is_open:
        job.records.put_holds(request.number, Holds())
        return None
    if not request.head:
        raise ForgeError("The forge does not know the head commit yet.")
    lapsed = record.lapsed if record else None
    if record and record.override:
        lapsed = record.override.user, record.head
    record = Record(head=request.head, target_branch=request.target_branch, lapsed=lapsed)
    if lapsed:  # the review may be left to a later job
        job.records.put(request.number, record)
    return record


def _no_flux(error: NoCluster) -> NoReport:
    """For a review that was asked for, or one whose earlier status must not stay red."""
    return NoReport("Nothing to check", (str(error),), can_override=False, passes=True)


@dataclass
class RequestReview:
    job: JobContext
    request: MergeRequest
    record: Record

    def wait_for_pipeline(self) -> float:
        """A status posted before CI has made its pipeline would start one on the side."""
        wait = self.job.forge.pipeline_wait
        if not wait or self.request.pipeline or self.request.train or self.record.status:
            return 0
        return self.job.task.received + wait - time.time()

    def was_refreshed(self) -> bool:
        """While workers are behind, pushes and sweeps ask for the same refresh many times."""
        task, record = self.job.task, self.record
        is_final = self.job.is_settled(self.request, record) and not record.provisional
        return task.event.kind is EventKind.REFRESH and is_final and record.started > task.received

    def restore_status(self) -> None:
        """Sets the recorded status again, if the forge may not be showing it."""
        job, request, record = self.job, self.request, self.record
        assert record.status
        wanted = same_commit.status_to_show(job, request.number, record, record.status)
        held = "" if wanted == record.status else wanted.description
        is_in_doubt = record.detached or bool(record.caveat)
        if is_in_doubt or record.pipeline != request.pipeline or record.held != held:
            notes = verdicts.notes(record)
            self.set_status(record.status)
            if verdicts.notes(record) != notes:
                job.enqueue(EventKind.REFRESH, number=request.number)
            job.records.put(request.number, record)

    def run(self) -> None:
        job, request = self.job, self.request
        self.record.started, self.record.skipped = time.time(), ""
        if refusal := job.refusal(request, self.record):
            self.conclude(refusal)
            return
        with job.fetching(request) as tip:
            if job.task.event.kind is not EventKind.REFRESH or not self.record.settles(request):
                self._begin()
            with suppress(Refused):
                _ = job.forge.me  # the summary will need it, and now it costs no time
        self.record.base = base = tip.result()
        try:
            self.record.fleet = job.host.tip if job.host else ""
            with job.compare(base, request.head, request.target_branch) as comparison:
                assert comparison.repository
                report = review(comparison, job.options_for(request))
                hunks = Hunks(comparison.repository, report.revisions.base, request.head)
                with metrics.timed(job.valkey, "publish"):
                    self.conclude(report, hunks)
        except (ForgeError, MirrorFetchFailed):
            raise
        except NoCluster as error:
            presence.look_again(job, request.target_branch)
            # A pass would go with the commit to any branch that has Flux.
            default = job.home.default_branch
            has_flux = presence.in_request(job, request) or presence.on_branch(job, default)
            self.conclude(verdicts.stopped_by(error, job.prefix) if has_flux else _no_flux(error))
        except CiBotError as error:
            self.conclude(verdicts.stopped_by(error, job.prefix))

    def conclude(
        self, outcome: Outcome, hunks: Hunks | None = None, last_resort: bool = False
    ) -> None:
        """The status comes last: whoever sees it finds the reasons already there."""
        job, record, reviewed = self.job, self.record, self.request
        self.request = request = job.forge.merge_request(reviewed.number)
        moved = (request.head, request.target_branch) != (reviewed.head, reviewed.target_branch)
        if moved or not request.is_open:
            log.info("Superseded, so the result is not posted")
            job.enqueue(EventKind.LOOK, number=request.number)
            return
        outcome = self._with_acceptances(outcome)
        self._remember(outcome)
        notes = verdicts.notes(record)
        page = job.store_page(
            outcome,
            record.report_id,
            job.conversation(request).origin(job.task.event.repository),
            notes,
        )
        if self._comments_must_wait():
            record.provisional, url = True, ""  # so a sweep comes back for them
        else:
            url = self._summarise(outcome, page, last_resort)
            if hunks and isinstance(outcome, Report):
                self._update_threads(outcome, hunks, page)
        status = verdicts.status(outcome, [record.override], page or url, advisory=record.advisory)
        self.set_status(status)
        # Only now is it known whether the forge takes the status. If not, the summary says so.
        if verdicts.notes(record) != notes:
            self._summarise(outcome, page, last_resort)
        record.status = replace(status, details="", annotations=())
        job.records.put(request.number, record)
        same_commit.notify_others(job, request.number, record)
        log.info("%s: %s", status.state, status.description)
        verdict = outcome.verdict if isinstance(outcome, Report) else "not-checked"
        metrics.add(job.valkey, "reviews", forge=job.task.forge, verdict=verdict)
        job.retry_if_transient(outcome)

    def _comments_must_wait(self) -> bool:
        """When a push breaks hundreds of requests, their passes are all taken back first."""
        job, shown = self.job, self.record.status
        loses_its_pass = shown and shown.state is State.SUCCESS and self.record.errors
        return bool(loses_its_pass and job.task.can_wait and job.allowance.is_in_a_rush())

    def _update_threads(self, report: Report, hunks: Hunks, page: str) -> None:
        """The summary has every finding, so the verdict stands without them."""
        job = self.job
        try:
            threads.update(job.conversation(self.request), report, hunks, page)
        except ForgeError as error:
            tries = min(_TRIES_FOR_THREADS, job.settings.retries)
            if isinstance(error, RateLimited) or job.task.failures < tries:
                raise
            log.warning("Inline threads are left to the next sweep. %s", error)
            self.record.provisional = True
        except (LookupError, TypeError):
            log.exception("Inline threads were not updated")

    def _begin(self) -> None:
        # Recorded first, so that whatever happens next, a later job knows there is one to finish.
        self.record.target_branch, self.record.status = self.request.target_branch, _PENDING
        self.record.pipeline, self.record.withheld = self.request.pipeline, False
        self.job.records.put(self.request.number, self.record)
        self.set_status(_PENDING)

    def set_status(self, status: Status) -> None:
        self.record.pipeline = self.request.pipeline
        wanted = same_commit.status_to_show(self.job, self.request.number, self.record, status)
        self.record.held = "" if wanted == status else wanted.description
        try:
            self.record.caveat = self.job.forge.set_status(self.request, wanted)
            self.record.detached = False
        except Refused as refusal:
            log.warning("The status was refused. %s", refusal)
            self.record.detached = True

    def _with_acceptances(self, outcome: Outcome) -> Outcome:
        """Also notes since when each stake has been shown, which decides what `accept` covers."""
        records, number, now = self.job.records, self.request.number, time.time()
        holds = records.holds(number)
        findings = outcome.findings if isinstance(outcome, Report) else ()
        stakes = (stake for finding in findings for stake in finding.stakes)
        holds.shown = {stake: holds.shown.get(stake, now) for stake in stakes}
        records.put_holds(number, holds)
        return outcome.accepted(holds.accepted) if isinstance(outcome, Report) else outcome

    def _remember(self, outcome: Outcome) -> None:
        record, errors = self.record, verdicts.errors(outcome)
        if errors != verdicts.as_keys(record.errors, outcome):
            record.since = time.time()
        record.errors = errors
        if isinstance(outcome, Report) and not errors:
            record.lapsed = None
        if record.override:
            record.override.errors = verdicts.as_keys(record.override.errors, outcome)
        record.target_branch, record.skipped = self.request.target_branch, ""
        record.advisory = self.job.is_advisory
        record.unattended = self.job.is_unattended(self.request)
        record.provisional = outcome.transient
        record.withheld = self._withholds(outcome)

    def _withholds(self, outcome: Outcome) -> bool:
        """A status belongs to the commit, and would go with it to a branch that clusters follow."""
        if isinstance(outcome, NoReport) or outcome.clusters or self.record.errors:
            return False
        requires, default = self.job.forge.requires_status, self.job.home.default_branch
        if not self.record.advisory and self.request.target_branch != default:
            with tolerating(*NOT_OFFERED):
                return requires(default) and not requires(self.request.target_branch)
        return False

    def _summarise(self, outcome: Outcome, page: str, last_resort: bool) -> str:
        """Returns the comment's address, if there is one."""
        conversation, notes = self.job.conversation(self.request), verdicts.notes(self.record)
        try:
            if isinstance(outcome, NoReport):
                said = [*notes, *outcome.messages]
                return show_problem(conversation, outcome.title, said, blocks=not outcome.passes)
            return show_report(conversation, outcome, notes, page)
        except Refused as refusal:
            log.warning("The summary was not posted. %s", refusal)
            if refusal.status == _MAY_BE_THROTTLING:
                self.record.provisional = True  # so each sweep tries again
        except Exception:
            if not last_resort:
                raise
            log.exception("The summary was not posted")
        return ""
