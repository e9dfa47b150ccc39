"""`ci-bot check --live NAME=KUBECONFIG`"""

import json
import os
from pathlib import Path

import click

from ci_bot.core.config.live import IN_CLUSTER, Kubeconfig
from ci_bot.core.errors import CiBotError
from ci_bot.core.objects import map_at, value_at
from ci_bot.core.report import Report
from ci_bot.engine.discovery.clusters import chosen


def kubeconfigs(flags: tuple[str, ...]) -> dict[str, Kubeconfig]:
    if _may_be_a_forks_job():
        click.echo("No live dry run: this job may be checking a fork's change.", err=True)
        return {}
    found: dict[str, Kubeconfig] = {}
    for flag in flags:
        name, _, file = flag.partition("=")
        if not name or not file or name in found:
            raise click.UsageError("--live takes NAME=KUBECONFIG, once for each cluster.")
        if file != IN_CLUSTER and not os.path.isfile(os.path.expanduser(file)):
            # The value is not shown: it may be the file's content, set here by mistake.
            raise CiBotError(f"--live {name}: what follows the `=` is not a file.")
        found[name] = Kubeconfig(file)
    return found


def require_clusters(names: list[str], report: Report) -> None:
    """A misspelt name must not pass for a dry run."""
    if known := [*report.clusters, *(each.name for each in report.unaffected)]:
        chosen(dict.fromkeys(known), names)


def _may_be_a_forks_job() -> bool:
    source = os.environ.get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID")
    if source and source != os.environ.get("CI_MERGE_REQUEST_PROJECT_ID"):
        return True
    if not (file := os.environ.get("GITHUB_EVENT_PATH")):
        return False
    try:
        event = map_at(json.loads(Path(file).read_bytes()))
    except (OSError, ValueError):
        raise CiBotError(f"{file}, which GITHUB_EVENT_PATH names, is no JSON file.") from None
    # These two do not say where the change comes from.
    if "merge_group" in event or value_at(event, "issue", "pull_request"):
        return True
    pull, run = map_at(event, "pull_request"), map_at(event, "workflow_run")
    pairs = [
        (map_at(pull, "head", "repo"), map_at(pull, "base", "repo")),
        (map_at(run, "head_repository"), map_at(run, "repository")),
    ]
    return any(head.get("full_name") != base.get("full_name") for head, base in pairs)
