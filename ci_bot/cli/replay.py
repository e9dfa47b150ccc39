"""ci-bot replay"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ci_bot.cli import options
from ci_bot.cli.check import review_options, wants_color
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.command import GitError
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import BranchCommit, last_commits, open_repository
from ci_bot.core.text import count
from ci_bot.report import history
from ci_bot.report.history import Replayed
from ci_bot.review.pipeline import Options, review


@click.command("replay")
@options.repository
@click.option(
    "--last",
    metavar="N",
    type=click.IntRange(min=1, max=1_000_000),
    default=50,
    show_default=True,
    help="How many commits to check.",
)
@click.option("--branch", metavar="REF", help="Whose history.  [default: the default branch]")
@options.clusters
@options.paths
@options.output_format("terminal", "json")
@options.offline
@options.no_apiserver
@click.option(
    "--settings",
    type=options.EXISTING_FILE,
    help="Use this file in place of the .ci-bot.yaml that each commit had.",
)
def command(repo: Path, last: int, branch: str | None, output_format: str, **flags: Any) -> int:
    """List what would have been blocked or warned about in a branch's history.

    Each commit is checked against the one before it; a merge counts as one.
    Exit status: 0 whatever is found, 2 could not run.
    """
    with review_options(repo, **flags) as chosen:
        name, steps = _history(repo, branch, last)
        results = [_replayed(repo, name, step, chosen) for step in _with_progress(steps)]
    if all(each.failure for each in results):
        raise CiBotError(results[0].failure)
    if output_format == "json":
        options.write(history.as_json(name, results))
    else:
        options.write(history.for_a_terminal(name, results, color=wants_color()))
    return 0


def _history(repo: Path, ref: str | None, last: int) -> tuple[str, list[BranchCommit]]:
    with open_repository(repo) as repository:
        ref = ref or repository.default_ref
        if ref is None:
            raise GitError("Cannot tell the default branch. Name one with --branch.")
        tip = repository.commit(ref) or repository.commit(f"origin/{ref}")
        if tip is None:
            raise GitError(
                f"--branch {ref}: no such branch. Check the spelling, or fetch it first."
            )
        steps = last_commits(repository, tip, last)
        deepen = ""
        if repository.is_shallow:
            deepen = " This clone is shallow: run `git fetch --unshallow` for more."
        if not steps:
            raise GitError(f"{ref} has only one commit, so there is no change to check.{deepen}")
        if deepen and len(steps) < last:
            click.echo(f"Only {count(len(steps), 'commit')} can be checked.{deepen}", err=True)
        name = repository.branch_of(ref) or repository.branch_of(repository.default_ref or "")
        return name or "", steps


def _replayed(repo: Path, branch: str, step: BranchCommit, chosen: Options) -> Replayed:
    try:
        # Opened anew, so that a long history's files are not all kept in memory.
        with open_repository(repo) as repository:
            report = review(compare(repository, step.parent, step.commit, branch), chosen)
    except CiBotError as error:
        return Replayed(step, failure=str(error))
    except Exception as error:
        # A fault of ours in one commit must not lose the results of all the others.
        if os.environ.get("CI_BOT_DEBUG"):
            raise
        advice = "Set CI_BOT_DEBUG=1 for the traceback, and please report it."
        return Replayed(step, failure=f"Internal error ({type(error).__name__}). {advice}")
    if not report.clusters and not report.transient:
        return Replayed(step, failure=f"No cluster follows the branch {branch}.")
    return Replayed(
        step,
        findings=tuple(each for each in report.findings if each.new),
        unseen=tuple(report.unchecked_files) if report.is_mostly_unchecked else (),
    )


def _with_progress(steps: list[BranchCommit]) -> Iterator[BranchCommit]:
    if sys.stderr.isatty():
        with click.progressbar(steps, label="Checking", show_pos=True, file=sys.stderr) as bar:
            yield from bar
        return
    # A log gets ten lines, not a bar that redraws itself.
    for done, step in enumerate(steps, 1):
        yield step
        if (tenths := done * 10 // len(steps)) > (done - 1) * 10 // len(steps):
            click.echo(f"Checking  [{'#' * tenths:-<10}]  {done}/{len(steps)}", err=True)
