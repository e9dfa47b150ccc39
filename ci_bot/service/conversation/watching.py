"""Checks what is pushed to a branch that clusters follow."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

from ci_bot.core.errors import CiBotError
from ci_bot.core.git.mirror import FetchFailed
from ci_bot.core.report import Report
from ci_bot.engine.clusters import NoCluster
from ci_bot.engine.diff.fleet_change import NotATenant
from ci_bot.forges.errors import ForgeError, Refused
from ci_bot.forges.events import Kind
from ci_bot.forges.model import Status
from ci_bot.forges.registry import connect
from ci_bot.service.conversation import verdicts
from ci_bot.service.conversation.commands.parsing import parse
from ci_bot.service.conversation.commit_comments import CommitComment
from ci_bot.service.conversation.culprits import History, errors_of
from ci_bot.service.conversation.desk import Desk
from ci_bot.service.conversation.verdicts import Outcome, Problem
from ci_bot.service.store import counters, pages
from ci_bot.service.store.records import Branch

log = logging.getLogger(__name__)


def followed(desk: Desk) -> list[str]:
    default = desk.home.default_branch
    known = desk.records.branch(default)
    return [default, *(known.followed if known else ())] if default else []


def watch(desk: Desk) -> None:
    branch, default = desk.task.event.branch, desk.home.default_branch
    if branch in followed(desk):
        with desk.stage("fetch"):
            tip = desk.mirror.fetch(branch)
        _Push(desk, branch, tip).check()
    elif default and not desk.records.branch(default):
        # Its review tells which other branches are followed, and has those checked.
        desk.tasks.add(desk.task.then(Kind.WATCH, branch=default))


def give_up(desk: Desk, problem: Problem) -> None:
    branch = desk.task.event.branch
    known, tip = desk.records.branch(branch), desk.mirror.last_tip(branch)
    if tip and not (known and known.tip == tip and not known.provisional):
        _Push(desk, branch, tip).fail(problem)


@dataclass
class _Push:
    """All that has been pushed since the last check."""

    desk: Desk
    branch: str
    tip: str

    @cached_property
    def known(self) -> Branch:
        return self.desk.records.branch(self.branch) or Branch(tip="")

    @cached_property
    def before(self) -> str:
        """Empty for a repository's first commit."""
        known, mirror = self.known, self.desk.mirror
        last = known.sound if known.provisional and not self.is_overridden else known.tip
        earlier = (last, self.desk.task.event.base, *mirror.parents(self.tip)[:1])
        return next((commit for commit in earlier if commit != self.tip and mirror.has(commit)), "")

    @cached_property
    def is_overridden(self) -> bool:
        """For an error that was dealt with in the cluster, which git cannot show."""
        if not self.desk.mirror.has(self.known.tip):
            return False
        lines = self.desk.mirror.messages_since(self.known.tip, self.tip).splitlines()
        calls = (parse(line, self.desk.settings.commands.prefix) for line in lines)
        return any(call and call.name == "override" for call in calls)

    @cached_property
    def sound(self) -> str:
        """The last sound commit, if the branch has been broken or unchecked since."""
        is_known = self.desk.mirror.has(self.known.sound)
        return self.known.sound if is_known and not self.is_overridden else ""

    @cached_property
    def report_id(self) -> str:
        is_retry = self.known.tip == self.tip and self.known.report_id
        return self.known.report_id if is_retry else pages.new_id()

    def check(self) -> None:
        if self.known.tip == self.tip and not self.known.provisional:
            return
        try:
            with self.desk.repository(self.sound, self.before, self.tip) as (repository, fleet):
                self._review(
                    History(
                        repository, fleet, self.branch, self.desk.options, self.desk.lacks_branch
                    )
                )
        except (NoCluster, NotATenant):
            self._remember(Branch(tip=self.tip))  # an App may be installed on every repository
        except (ForgeError, FetchFailed):
            raise
        except CiBotError as error:
            self.fail(verdicts.stopped_by(error, self.desk.settings.commands.prefix))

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
        self.desk.retry_if_transient(outcome)

    def _review(self, history: History) -> None:
        desk, before, tip = self.desk, self.before, self.tip
        report = history.step(before, tip)
        # Errors that an earlier push brought are old to this one, or out of its reach.
        standing = history.step(self.sound, tip) if self.sound else report
        remains = bool(self.sound) and standing.verdict == "fail"
        shown = standing if remains else report
        commits = (desk.mirror.commits_since(before, tip) if before else []) or [tip]
        brought = {} if history.interrupted() else dict(history.culprits(before, commits))
        if interrupted := history.interrupted():
            self.fail(replace(shown, transient=True) if shown.verdict == "fail" else interrupted)
            return
        blamed = self._blame(shown, brought)
        links = self._comment(shown, blamed)
        for commit in brought.keys() - {tip}:
            self._set_status(
                commit, self._status(brought[commit], pages.new_id(), links.get(commit, ""))
            )
        first = next(iter(blamed), tip)
        status = self._status(shown, self.report_id, links.get(first, ""))
        if first != tip:
            status = replace(status, description=f"Broken since {first[:7]}. {status.description}")
        self._set_status(tip, status)
        refs = sorted({cluster.follows for cluster in report.unaffected})
        self._remember(
            Branch(
                tip=tip,
                sound=self.sound if remains else before if report.verdict == "fail" else "",
                culprits=list(blamed),
                errors=blamed,
                followed=[ref.removeprefix("branch ") for ref in refs if ref.startswith("branch ")],
                report_id=self.report_id,
            )
        )
        counters.add(desk.valkey, "reviews", forge=desk.task.forge, verdict=shown.verdict)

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
            CommitComment(self.desk, self.branch, commit).retire(self.tip)
        links = {}
        for commit, errors in blamed.items():
            own = tuple(each for each in report.findings if each.key in errors)
            comment = CommitComment(self.desk, self.branch, commit)
            links[commit] = comment.show(replace(report, findings=own))
        return links

    def _remember(self, branch: Branch) -> None:
        desk, new = self.desk, set(branch.followed) - set(self.known.followed)
        desk.records.put_branch(self.branch, branch)
        for name in new if self.branch == desk.home.default_branch else ():
            desk.tasks.add(desk.task.then(Kind.WATCH, branch=name))

    def _status(self, outcome: Outcome, report_id: str, comment_url: str = "") -> Status:
        url = self.desk.store_page(outcome, report_id) or comment_url
        return verdicts.status(outcome, url=url, advisory=self.desk.is_advisory)

    def _set_status(self, commit: str, status: Status) -> None:
        """Under a name of its own: the commit may also be the head of a merge request."""
        desk = self.desk
        name = f"{desk.settings.status_name}/{self.branch}"
        settings = desk.settings.model_copy(update={"status_name": name})
        forge = connect(settings, desk.task.forge, desk.task.event.repository)
        try:
            forge.set_branch_status(self.branch, commit, status)
            log.info("%s on %s: %s", status.state, commit[:7], status.description)
        except Refused as refusal:
            log.warning("The status was refused; `ci-bot doctor` may say why. %s", refusal)
