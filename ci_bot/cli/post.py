"""`ci-bot check --post`: the comment and threads, from a CI job. The job itself is the status."""

import os
import re
from dataclasses import replace

import click

from ci_bot.core.config.service import ForgeName
from ci_bot.core.config.service_loader import load, variable
from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Finding, Location
from ci_bot.core.git.hunks import Hunks
from ci_bot.core.git.repository import Repository
from ci_bot.core.git.tree import Tree, same_line
from ci_bot.core.report import Report
from ci_bot.forges.errors import Refused
from ci_bot.forges.protocol import CiJob
from ci_bot.forges.registry import FORGES, connect
from ci_bot.service.conversation import threads
from ci_bot.service.conversation.comments import Conversation, show_report


def post(report: Report, repository: Repository) -> None:
    name, job = _job()
    if not report.revisions.head:
        raise CiBotError("--post needs a commit, but files have changed. Add --head HEAD.")
    given = {variable(name, setting): value for setting, value in job.settings.items()}
    if os.environ.get(variable(name, "token_file")):
        given.pop(variable(name, "token"), None)
    # What is set under ci-bot's own names wins.
    settings = load(None, given | {key: value for key, value in os.environ.items() if value})
    if not settings.forge(name).can_log_in:
        raise CiBotError(f"--post needs a token: set {variable(name, 'token')}.")
    forge = connect(settings, name, job.repository)
    request = forge.merge_request(job.number)
    if request.head != report.revisions.head:
        # CI systems often check out a merge of the head, whose lines are not quite the head's.
        stored = repository.git.run("cat-file", "commit", report.revisions.head)
        merged_in = re.findall("^parent (.*)", stored, re.MULTILINE)[1:]
        if request.head not in merged_in:
            click.echo(f"Not posted: the head has moved on to {request.head[:7]}.", err=True)
            return
        trees = repository.tree(report.revisions.head), repository.tree(request.head)
        report = replace(
            report,
            findings=tuple(_on_the_head(finding, *trees) for finding in report.findings),
            revisions=replace(report.revisions, head=request.head),
        )
    conversation = Conversation(settings, forge, request)
    try:
        show_report(conversation, report)
    except Refused as refusal:
        if not request.from_fork:
            raise
        click.echo(f"Not posted: a fork's job may not comment. {refusal}", err=True)
        return
    threads.update(conversation, report, Hunks(repository, report.revisions.base, request.head))


def _job() -> tuple[ForgeName, CiJob]:
    for name, support in FORGES.items():
        if job := support.ci_job(os.environ):
            return name, job
    raise CiBotError(
        "--post works in a GitLab merge request pipeline, or in a GitHub or Gitea workflow that "
        "runs on pull_request. This is neither."
    )


def _on_the_head(finding: Finding, merged: Tree, head: Tree) -> Finding:
    def moved(place: Location) -> Location:
        if place.side == "base":
            return place
        return place._replace(line=same_line(merged, head, place.file, place.line) or place.line)

    fix = finding.fix
    return replace(
        finding,
        location=finding.location and moved(finding.location),
        related=tuple(map(moved, finding.related)),
        fix=fix if fix and merged.files.get(fix.file) == head.files.get(fix.file) else None,
    )
