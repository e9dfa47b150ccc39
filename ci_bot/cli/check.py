"""ci-bot check"""

import gc
import importlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ci_bot.cli import live as real_clusters
from ci_bot.cli import options
from ci_bot.core.config.settings import SettingsFile, read_settings
from ci_bot.core.config.source_loader import for_the_command_line
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import Repository, open_repository
from ci_bot.core.report import ACCEPT_TRAILER, Report
from ci_bot.core.text import count, printable
from ci_bot.core.yaml.edits import applied
from ci_bot.kube.apiserver.server import ApiServer
from ci_bot.review.pipeline import Options, review

# A fix can uncover the next fault.
_MOST_FIX_ROUNDS = 5


@click.command("check")
@options.repository
@click.option(
    "--base", metavar="REF", help="The branch to merge into.  [default: the default branch]"
)
@click.option("--head", metavar="REF", help="The change.  [default: the working tree]")
@click.option("--all", "everything", is_flag=True, help="Check everything, changed or not.")
@options.clusters
@options.paths
@options.output_format("terminal", "markdown", "json", "sarif", "codequality", "html")
@options.offline
@options.no_apiserver
@click.option(
    "--settings",
    type=options.EXISTING_FILE,
    help="Use this file in place of the target branch's .ci-bot.yaml.",
)
@click.option(
    "--live",
    metavar="NAME=KUBECONFIG",
    multiple=True,
    help="Also send the changed objects to this real cluster, as a dry run; repeatable.",
)
@click.option(
    "--unattended", is_flag=True, help="Nobody reads the result, so hold on every new warning."
)
@click.option("--fix", is_flag=True, help="Make the proven fixes in the working tree.")
@click.option("--post", is_flag=True, help="In a CI job, comment on the merge request too.")
def command(
    repo: Path,
    base: str | None,
    head: str | None,
    output_format: str,
    live: tuple[str, ...],
    unattended: bool,
    fix: bool,
    post: bool,
    **flags: Any,
) -> int:
    """Show what a change will do on each cluster, and what will fail.

    Exit status: 0 pass, 1 fail or held, 2 could not run.
    """
    if fix and head:
        raise click.UsageError("--fix edits the working tree, so it cannot go with --head.")
    # One review keeps nearly all that it makes, so a collection finds little to free.
    gc.set_threshold(2_000_000)
    with open_repository(repo) as repository, review_options(repo, once=not fix, **flags) as chosen:
        chosen = replace(chosen, live=real_clusters.kubeconfigs(live)) if live else chosen
        chosen = replace(chosen, unattended=unattended)
        for rounds_left in reversed(range(_MOST_FIX_ROUNDS + 1)):
            comparison = compare(repository, base, head)
            with options.progress() as on_progress:
                report = review(comparison, replace(chosen, on_progress=on_progress))
            if not (fix and rounds_left and _make_fixes(repository, report)):
                break
        if report.holding:
            report = report.accepted(_accepted_in_commits(repository, report))
        if chosen.live and not (chosen.clusters or chosen.paths):
            real_clusters.require_clusters(list(chosen.live), report)
        options.write(_rendered(report, output_format))
        if post:
            from ci_bot.cli import post as posting

            posting.post(report, repository)
    return int(report.verdict == "fail")


@contextmanager
def review_options(
    repo: Path,
    clusters: tuple[str, ...],
    paths: tuple[Path, ...],
    offline: bool,
    no_apiserver: bool,
    settings: Path | None,
    everything: bool = False,
    once: bool = False,
) -> Iterator[Options]:
    """From the flags that `check` and `replay` share. The API server lasts as long as they do."""
    with ApiServer(for_one_review=once) as server:
        yield Options(
            everything=everything,
            clusters=clusters,
            paths=options.folders_in(repo, paths),
            offline=offline,
            sources=for_the_command_line(offline),
            apiserver=None if no_apiserver else server,
            settings_file=_read_settings_file(settings) if settings else None,
        )


def _accepted_in_commits(repository: Repository, report: Report) -> dict[str, str]:
    """Each stake that a commit of the change names, with that commit's author."""
    commits = f"{report.revisions.base}..{report.revisions.head or 'HEAD'}"
    log = repository.git.run("log", "-z", "--no-show-signature", "--format=%an%n%B", commits, "--")
    accepted: dict[str, str] = {}
    for entry in log.split("\0"):
        author, _, message = entry.partition("\n")
        for ids in re.findall(rf"^\s*{ACCEPT_TRAILER}:(.*)", message, re.IGNORECASE | re.MULTILINE):
            accepted |= dict.fromkeys(ids.split(), author)
    return accepted


def _read_settings_file(path: Path) -> SettingsFile:
    file = read_settings(path.read_bytes())
    for line, message, hint in file.mistakes:
        raise CiBotError(f"{path}:{line}: {message} {hint}")
    return file


def _make_fixes(repository: Repository, report: Report) -> bool:
    # One a line, from the bottom up, so that no edit moves another.
    fixes = {(each.fix.file, each.fix.line): each.fix for each in report.findings if each.fix}
    for _, fix in sorted(fixes.items(), reverse=True):
        file = repository.git.folder / fix.file
        file.write_bytes(applied(file.read_bytes(), fix))
    if fixes:
        places = ", ".join(f"{file}:{line}" for file, line in sorted(fixes))
        click.echo(printable(f"Fixed {count(len(fixes), 'line')}: {places}"), err=True)
    return bool(fixes)


def _rendered(report: Report, output_format: str) -> str:
    render = importlib.import_module(f"ci_bot.report.{output_format}").render
    if output_format != "terminal":
        return str(render(report))
    width = shutil.get_terminal_size((100, 24)).columns
    return str(render(report, color=wants_color(), width=width))


def wants_color() -> bool:
    wanted = sys.stdout.isatty() or bool(os.environ.get("FORCE_COLOR"))
    return wanted and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
