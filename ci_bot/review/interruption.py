"""The report of a review that a passing fault has stopped."""

from dataclasses import replace

from ci_bot.checks import policy
from ci_bot.checks.hindrances import RUN_IT_AGAIN, UNFINISHED
from ci_bot.config.repository import RepositorySettings
from ci_bot.git.comparison import Comparison
from ci_bot.model.report import FileState, Report
from ci_bot.review.account import changed_entries


def interrupted(comparison: Comparison, settings: RepositorySettings, cause: str) -> Report:
    finding = replace(UNFINISHED.at(None, cause, RUN_IT_AGAIN, subject="stopped"), transient=True)
    paths = sorted(changed_entries(comparison))
    return Report(
        comparison.revisions,
        clusters=(),
        findings=tuple(filter(None, [policy.adjusted(finding, settings)])),
        files=tuple(FileState(path, "not-checked", (), cause) for path in paths),
        transient=True,
    )
