"""Reviews one commit of a merge request, and writes the result to the forge."""

import logging
import time
from dataclasses import dataclass, replace

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.hunks import Hunks
from ci_bot.core.git.mirror import FetchFailed
from ci_bot.core.report import Report
from ci_bot.forges.errors import NOT_OFFERED, ForgeError, RateLimited, Refused, tolerating
from ci_bot.forges.events import Kind
from ci_bot.forges.model import MergeRequest, State, Status
from ci_bot.review.pipeline import review
from ci_bot.service.conversation import summary, threads, twins, verdicts
from ci_bot.service.conversation.desk import Desk
from ci_bot.service.conversation.verdicts import Outcome, Problem
from ci_bot.service.store import counters
from ci_bot.service.store.records import Record

log = logging.getLogger(__name__)

_PENDING = Status(State.PENDING, "Rendering every cluster that this change reaches")
# How often trouble with the threads may hold the status back. GitLab's diff can lag by seconds.
_TRIES_FOR_THREADS = 2


@dataclass
class Review:
    desk: Desk
    request: MergeRequest
    record: Record

    def run(self) -> None:
        desk, request, prefix = self.desk, self.request, self.desk.settings.commands.prefix
        self.record.started = time.time()
        if refusal := desk.refusal(request, self.record):
            self.conclude(refusal)
            return
        if desk.task.event.kind is not Kind.REFRESH or not self.record.settles(request):
            self._begin()
        self.record.base = base = desk.fetch(request)
        try:
            self.record.fleet = desk.fleet.tip if desk.fleet else ""
            with desk.compare(base, request.head, request.target_branch) as (repository, change):
                report = review(change, desk.options_for(request))
                with desk.stage("publish"):
                    self.conclude(report, Hunks(repository, report.revisions.base, request.head))
        except (ForgeError, FetchFailed):
            raise
        except CiBotError as error:
            self.conclude(verdicts.stopped_by(error, prefix))

    def conclude(
        self, outcome: Outcome, hunks: Hunks | None = None, last_resort: bool = False
    ) -> None:
        """The status comes last: whoever sees it finds the reasons already there."""
        desk, record, reviewed = self.desk, self.record, self.request
        self.request = request = desk.forge.merge_request(reviewed.number)
        moved = (request.head, request.target_branch) != (reviewed.head, reviewed.target_branch)
        if moved or not request.is_open:
            log.info("Superseded, so the result is not posted")
            desk.tasks.add(desk.task.then(Kind.LOOK, number=request.number))
            return
        self._remember(outcome)
        page = desk.store_page(outcome, record.report_id)
        notes = verdicts.notes(record)
        url = self._summarise(outcome, page, last_resort)
        if hunks and isinstance(outcome, Report):
            self._update_threads(outcome, hunks, page)
        status = verdicts.status(outcome, [record.override], page or url, advisory=record.advisory)
        self.set_status(status)
        if verdicts.notes(record) != notes:
            self._summarise(outcome, page, last_resort)
        record.status = replace(status, details="", annotations=())
        desk.records.put(request.number, record)
        twins.tell(desk, request.number, record)
        self._count(outcome, status)
        desk.retry_if_transient(outcome)

    def _update_threads(self, report: Report, hunks: Hunks, page: str) -> None:
        """The summary has every finding, so the verdict stands without them."""
        desk = self.desk
        try:
            threads.update(desk.audience(self.request), report, hunks, page)
        except ForgeError as error:
            tries = min(_TRIES_FOR_THREADS, desk.settings.retries)
            if isinstance(error, RateLimited) or desk.task.failures < tries:
                raise
            log.warning("Inline threads are left to the next sweep. %s", error)
            self.record.provisional = True
        except (LookupError, TypeError):
            log.exception("Inline threads were not updated")

    def _begin(self) -> None:
        # Recorded first, so that whatever happens next, a later job knows there is one to finish.
        self.record.target_branch, self.record.status = self.request.target_branch, _PENDING
        self.record.pipeline, self.record.withheld = self.request.pipeline, False
        self.desk.records.put(self.request.number, self.record)
        self.set_status(_PENDING)

    def set_status(self, status: Status) -> None:
        self.record.pipeline = self.request.pipeline
        wanted = twins.wanted(self.desk, self.request.number, self.record, status)
        self.record.held = "" if wanted == status else wanted.description
        try:
            self.record.caveat = self.desk.forge.set_status(self.request, wanted)
            self.record.detached = False
        except Refused as refusal:
            log.warning("The status was refused. %s", refusal)
            self.record.detached = True

    def _remember(self, outcome: Outcome) -> None:
        record, errors = self.record, verdicts.errors(outcome)
        if errors != verdicts.as_keys(record.errors, outcome):
            record.since = time.time()
        record.errors = errors
        if record.override:
            record.override.errors = verdicts.as_keys(record.override.errors, outcome)
        record.target_branch = self.request.target_branch
        record.advisory = self.desk.is_advisory
        record.provisional = outcome.transient
        record.withheld = self._withholds(outcome)

    def _withholds(self, outcome: Outcome) -> bool:
        """A status belongs to the commit, and would go with it to a branch that clusters follow."""
        if isinstance(outcome, Problem) or outcome.clusters or self.record.errors:
            return False
        requires, default = self.desk.forge.requires_status, self.desk.home.default_branch
        if not self.record.advisory and self.request.target_branch != default:
            with tolerating(*NOT_OFFERED):
                return requires(default) and not requires(self.request.target_branch)
        return False

    def _summarise(self, outcome: Outcome, page: str, last_resort: bool) -> str:
        """Returns the comment's address, if there is one."""
        audience, notes = self.desk.audience(self.request), verdicts.notes(self.record)
        try:
            if isinstance(outcome, Problem):
                return summary.show_problem(audience, outcome.title, [*notes, *outcome.messages])
            return summary.show_report(audience, outcome, notes, page)
        except Refused as refusal:
            log.warning("The summary was not posted. %s", refusal)
        except Exception:
            if not last_resort:
                raise
            log.exception("The summary was not posted")
        return ""

    def _count(self, outcome: Outcome, status: Status) -> None:
        verdict = outcome.verdict if isinstance(outcome, Report) else "not-checked"
        log.info("%s: %s", status.state, status.description)
        counters.add(self.desk.valkey, "reviews", forge=self.desk.task.forge, verdict=verdict)
