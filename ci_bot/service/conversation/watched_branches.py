"""Checks what is pushed to a branch that clusters follow, and tells the commit that broke it."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.comparison import Comparison, HostFleet
from ci_bot.core.git.mirror import MirrorFetchFailed
from ci_bot.core.git.repository import Repository
from ci_bot.core.git.tree import Tree
from ci_bot.core.report import Report, Revisions
from ci_bot.core.text import code
from ci_bot.engine.diff.comparing import NotATenant
from ci_bot.engine.discovery.clusters import NoCluster
from ci_bot.forges.errors import ForgeError, Refused
from ci_bot.forges.events import EventKind
from ci_bot.forges.protocol import State, Status
from ci_bot.report.html import Origin
from ci_bot.review.pipeline import Options, review
from ci_bot.service import metrics
from ci_bot.service.conversation import presence, verdicts
from ci_bot.service.conversation.command_syntax import parse
from ci_bot.service.conversation.commit_comments import CommitComment
from ci_bot.service.conversation.context import JobContext
from ci_bot.service.conversation.verdicts import NoReport, Outcome
from ci_bot.service.store.records import Branch, new_report_id

log = logging.getLogger(__name__)

_PENDING = Status(State.PENDING, "Checking this commit again")


def errors_of(report: Report) -> set[str]:
    """A commit that could not be checked is not known to have broken anything."""
    return {each.key for each in report.findings if each.blocks and each not in report.unfinished}


@dataclass
class CulpritSearch:
    """Compares commits of one branch, and finds the one that brought an error."""

    repository: Repository
    host: HostFleet | None
    branch: str
    options: Options
    is_absent: Callable[[str], bool]
    _reports: dict[tuple[str, str], Report] = field(default_factory=dict)

    def step(self, before: str, after: str) -> Report:
        """Nothing is merged: after a force-push too, Flux goes straight from one to the other."""
        if (before, after) not in self._reports:
            repository, head = self.repository, self.repository.tree(after)
            base = repository.tree(before) if before else Tree({}, repository.blobs)
            revisions = Revisions(before or after, after, self.branch, pushed=True)
            comparison = Comparison(
                base, head, head, revisions, repository, self.host, self.is_absent
            )
            self._reports[before, after] = review(comparison, self.options)
        return self._reports[before, after]

    def interrupted(self) -> Report | None:
        """A comparison so far that met a passing fault."""
        return next((report for report in self._reports.values() if report.transient), None)

    def culprits(self, before: str, commits: list[str]) -> Iterator[tuple[str, Report]]:
        """For the errors that the last of `commits` has, and `before` has not. By halving."""
        errors = errors_of(self.step(before, commits[-1]))
        yield from self._search(before, commits, errors)

    def _search(
        self, before: str, commits: list[str], errors: set[str]
    ) -> Iterator[tuple[str, Report]]:
        if not errors:
            return
        if len(commits) == 1:
            if errors_of(report := self.step(before, commits[0])):
                yield commits[0], report
            return
        early, late = commits[: len(commits) // 2], commits[len(commits) // 2 :]
        came_early = errors & errors_of(self.step(before, early[-1]))
        yield from self._search(before, early, came_early)
        yield from self._search(early[-1], late, errors - came_early)


def followed(job: JobContext) -> list[str]:
    default = job.home.default_branch
    if not default:
        return []
    known = job.records.branch(default)
    return [default, *known.followed] if known else [default]


def check(job: JobContext) -> None:
    branch, default = job.task.event.branch, job.home.default_branch
    if branch == default and not presence.on_branch(job, branch, job.task.event.base):
        job.records.put_branch(branch, Branch(tip=job.tips.get(branch, "")))
    elif branch in followed(job):
        with metrics.timed(job.valkey, "fetch"):
            tip = job.mirror.fetch(branch)
        _Push(job, branch, tip).check()
    elif default and not job.records.branch(default):
        # Its review tells which other branches are followed, and has those checked.
        job.enqueue(EventKind.WATCH, branch=default)


def give_up(job: JobContext, problem: NoReport) -> None:
    branch = job.task.event.branch
    tip = job.mirror.last_tip(branch)
    if (
        tip
        and not presence.was_absent(job, branch)
        and not (push := _Push(job, branch, tip)).is_done
    ):
        push.fail(problem)


@dataclass
class _Push:
    """All that has been pushed since the last check."""

    job: JobContext
    branch: str
    tip: str

    @cached_property
    def known(self) -> Branch:
        known = self.job.records.branch(self.branch) or Branch(tip="")
        if self.job.task.event.asked and known.tip == self.tip:
            known.provisional = True
        return known

    @property
    def is_done(self) -> bool:
        return self.known.tip == self.tip and not self.known.provisional

    @cached_property
    def before(self) -> str:
        """Empty for a repository's first commit."""
        known, mirror = self.known, self.job.mirror
        last = known.sound if known.provisional and not self.is_overridden else known.tip
        earlier = (last, self.job.task.event.base, *mirror.parents(self.tip)[:1])
        return next((commit for commit in earlier if commit != self.tip and mirror.has(commit)), "")

    @cached_property
    def is_overridden(self) -> bool:
        """For an error that was dealt with in the cluster, which git cannot show."""
        if not self.job.mirror.has(self.known.tip):
            return False
        lines = self.job.mirror.messages_since(self.known.tip, self.tip).splitlines()
        calls = (parse(line, self.job.prefix) for line in lines)
        return any(call and call.name == "override" for call in calls)

    @cached_property
    def sound(self) -> str:
        """The last sound commit, if the branch has been broken or unchecked since."""
        is_known = self.job.mirror.has(self.known.sound)
        return self.known.sound if is_known and not self.is_overridden else ""

    @cached_property
    def report_id(self) -> str:
        is_retry = self.known.tip == self.tip and self.known.report_id
        return self.known.report_id if is_retry else new_report_id()

    def check(self) -> None:
        if self.is_done:
            return
        if self.job.task.event.asked and not self.job.task.attempts:
            self._set_status(self.tip, _PENDING)
        try:
            with self.job.repository(self.sound, self.before, self.tip) as (repository, host):
                self._review(
                    CulpritSearch(
                        repository, host, self.branch, self.job.options, self.job.lacks_branch
                    )
                )
        except (NoCluster, NotATenant) as error:
            presence.look_again(self.job, self.branch)
            if self.job.task.event.asked:  # its status is pending
                self.fail(verdicts.stopped_by(error, self.job.prefix))
            self._remember(Branch(tip=self.tip))
        except (ForgeError, MirrorFetchFailed):
            raise
        except CiBotError as error:
            self.fail(verdicts.stopped_by(error, self.job.prefix))

    def fail(self, outcome: Outcome) -> None:
        """The next check starts from the last sound commit, so nothing is passed over."""
        self._set_status(self.tip, self._status(outcome, self.report_id))
        update = {
            "tip": self.tip,
            "sound": self.sound or self.before,
            "provisional": outcome.transient,
            "report_id": self.report_id,
        }
        self._remember(self.known.model_copy(update=update))
        self.job.retry_if_transient(outcome)

    def _review(self, history: CulpritSearch) -> None:
        job, before, tip = self.job, self.before, self.tip
        report = history.step(before, tip)
        # Errors that an earlier push brought are old to this one, or out of its reach.
        standing = history.step(self.sound, tip) if self.sound else report
        remains = bool(self.sound) and standing.has_errors
        shown = standing if remains else report
        commits = (job.mirror.commits_since(before, tip) if before else []) or [tip]
        brought = {} if history.interrupted() else dict(history.culprits(before, commits))
        if interrupted := history.interrupted():
            self.fail(replace(shown, transient=True) if shown.has_errors else interrupted)
            return
        blamed = self._blame(shown, brought)
        links = self._comment(shown, blamed)
        for commit in brought.keys() - {tip}:
            self._set_status(
                commit, self._status(brought[commit], new_report_id(), links.get(commit, ""))
            )
        first = next(iter(blamed), tip)
        status = self._status(shown, self.report_id, links.get(first, ""))
        if first != tip:
            status = replace(status, description=f"Broken since {first[:7]}. {status.description}")
        self._set_status(tip, status)
        refs = sorted({cluster.follows for cluster in report.unaffected})
        broken_from = before if report.has_errors else ""
        self._remember(
            Branch(
                tip=tip,
                sound=self.sound if remains else broken_from,
                culprits=list(blamed),
                errors=blamed,
                followed=[ref.removeprefix("branch ") for ref in refs if ref.startswith("branch ")],
                report_id=self.report_id,
            )
        )
        verdict = "fail" if shown.has_errors else "pass"
        metrics.add(job.valkey, "reviews", forge=job.task.forge, verdict=verdict)

    def _blame(self, shown: Report, brought: dict[str, Report]) -> dict[str, list[str]]:
        """The commits whose errors the tip still has, oldest first."""
        errors = errors_of(shown)
        suspects = {
            commit: set(verdicts.as_keys(self.known.errors.get(commit, ()), shown))
            for commit in self.known.culprits
        }
        suspects |= {commit: errors_of(own) for commit, own in brought.items()}
        # An error that was hidden behind another, or has changed its words, goes to the latest.
        latest = next(reversed(suspects), self.tip)
        unexplained = errors.difference(*suspects.values())
        suspects[latest] = suspects.get(latest, set()) | unexplained
        return {commit: sorted(own & errors) for commit, own in suspects.items() if own & errors}

    def _comment(self, report: Report, blamed: dict[str, list[str]]) -> dict[str, str]:
        """Returns the address of each culprit's comment."""
        for commit in set(self.known.culprits) - set(blamed):
            CommitComment(self.job, self.branch, commit).retire(self.tip)
        links = {}
        for commit, errors in blamed.items():
            own = tuple(each for each in report.findings if each.key in errors)
            comment = CommitComment(self.job, self.branch, commit)
            links[commit] = comment.show(replace(report, findings=own))
        return links

    def _remember(self, branch: Branch) -> None:
        job, new = self.job, set(branch.followed) - set(self.known.followed)
        job.records.put_branch(self.branch, branch)
        if self.known.report_id not in ("", branch.report_id):
            job.supersede_page(self.known.report_id, f"{code(self.branch)} has moved on since.")
        if self.branch == job.home.default_branch:
            for name in new:
                job.enqueue(EventKind.WATCH, branch=name)

    def _status(self, outcome: Outcome, report_id: str, comment_url: str = "") -> Status:
        origin = Origin(self.job.task.event.repository, self.job.home.url, self.job.forge.line_url)
        url = self.job.store_page(outcome, report_id, origin) or comment_url
        return verdicts.status(outcome, url=url, advisory=self.job.is_advisory)

    def _set_status(self, commit: str, status: Status) -> None:
        """Under a name of its own: the commit may also be the head of a merge request."""
        job = self.job
        name = f"{job.settings.status_name}/{self.branch}"
        forge = job.connect(job.task.event.repository, status_name=name)
        try:
            forge.set_branch_status(self.branch, commit, status)
            log.info("%s on %s: %s", status.state, commit[:7], status.description)
        except Refused as refusal:
            log.warning("The status was refused; `ci-bot doctor` may say why. %s", refusal)
