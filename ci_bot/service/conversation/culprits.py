"""Compares commits of one branch, and finds the one that brought an error."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ci_bot.core.git.comparison import Comparison, HostFleet
from ci_bot.core.git.repository import Repository
from ci_bot.core.git.tree import Tree
from ci_bot.core.report import Report, Revisions
from ci_bot.review.pipeline import Options, review


def errors_of(report: Report) -> set[str]:
    """A commit that could not be checked is not known to have broken anything."""
    return {each.key for each in report.findings if each.blocks and each not in report.unfinished}


@dataclass
class History:
    repository: Repository
    fleet: HostFleet | None
    branch: str
    options: Options
    is_absent: Callable[[str], bool]
    _reports: dict[tuple[str, str], Report] = field(default_factory=dict)

    def step(self, before: str, after: str) -> Report:
        """Nothing is merged: after a force-push too, Flux goes straight from one to the other."""
        if (before, after) not in self._reports:
            repository, head = self.repository, self.repository.tree(after)
            base = repository.tree(before) if before else Tree({}, repository.blobs)
            revisions = Revisions(before or after, after, self.branch)
            comparison = Comparison(
                base, head, head, revisions, repository, self.fleet, self.is_absent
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
