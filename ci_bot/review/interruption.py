"""The report of a review that a passing fault has stopped."""

from dataclasses import replace

from ci_bot.core.config.settings import RepositorySettings
from ci_bot.core.git.comparison import Comparison
from ci_bot.core.report import FileState, Report
from ci_bot.review.account import changed_entries
from ci_bot.review.runner import finding_of
from ci_bot.review.sifting import adjusted
from ci_bot.rules.coverage.hindrances import RUN_IT_AGAIN, UNFINISHED


def interrupted(comparison: Comparison, settings: RepositorySettings, cause: str) -> Report:
    finding = finding_of(
        replace(UNFINISHED.at(None, cause, RUN_IT_AGAIN, key="stopped"), transient=True)
    )
    paths = sorted(changed_entries(comparison))
    return Report(
        comparison.revisions,
        clusters=(),
        findings=tuple(filter(None, [adjusted(finding, settings)])),
        rules=(UNFINISHED.text,),
        files=tuple(FileState(path, "not-checked", (), cause) for path in paths),
        transient=True,
    )
