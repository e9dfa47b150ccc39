"""ci-bot build"""

import json
from pathlib import Path

import click

from ci_bot.cli import options
from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Severity
from ci_bot.core.markers import as_placeholders, for_people
from ci_bot.core.matching import nearest
from ci_bot.core.text import printable
from ci_bot.core.yaml.printing import as_yaml
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.faults import NotChecked
from ci_bot.engine.objects.rendering import Release, Rendering
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.flux.metadata import is_ignored
from ci_bot.review.runner import failures_of


@click.command("build")
@options.repository
@click.option("--cluster", "name", metavar="NAME", help="Needed unless --path gives one cluster.")
@options.paths
@click.option("--kustomization", metavar="NS/NAME", help="Only this Kustomization's objects.")
@options.output_format("yaml", "json")
@options.offline
def command(
    repo: Path,
    name: str | None,
    paths: tuple[Path, ...],
    kustomization: str | None,
    output_format: str,
    offline: bool,
) -> int:
    """Print what Flux would apply to a cluster from the working tree. Secrets are not masked.

    A value that git does not show is printed as ${NAME}. Exit status 1: something does not build.
    """
    if not name and not paths:
        raise click.UsageError("Missing option '--cluster' or '--path'.")
    with options.working_clusters(repo, offline, paths, *filter(None, [name])) as clusters:
        cluster, *others = clusters
        if others:
            names = ", ".join(each.name for each in clusters)
            raise CiBotError(f"--path gives several clusters: {names}. Pick one with --cluster.")
        renderings = [_chosen(cluster, kustomization)] if kustomization else cluster.render_all()
        problems = [line for each in renderings for line in _problems(cluster, each)]
        built = (m for each in renderings if each.ok for m in each.manifests.values())
        manifests = [each for each in built if not is_ignored(each.data)]
        owners = {each.kustomization.key for each in renderings}
        followed = (each for each in cluster.followed.values() if each.owner.key in owners)
        releases = cluster.releases.render_all(
            m for m in (*manifests, *followed) if m.id.group_kind == HELM_RELEASE
        )
        problems += [line for each in releases for line in _chart_problems(cluster, each)]
        manifests += (m for each in releases for m in each.manifests.values())
        objects = [each.applied() for each in manifests]
    if output_format == "json":
        options.write(as_placeholders(json.dumps(objects, indent=2, ensure_ascii=False)))
    else:
        options.write(as_placeholders("".join(f"---\n{as_yaml(each)}" for each in objects)))
    for line in problems:
        click.echo(printable(for_people(line)), err=True)
    statuses = [each.status for each in renderings] + [each.status for each in releases]
    return int("failed" in statuses)


def _chosen(view: Inventory, wanted: str) -> Rendering:
    known = view.kustomizations
    matching = [key for key in known if wanted in (key, key.partition("/")[2])]
    if len(matching) == 1:
        return view.render(known[matching[0]])
    close = " or ".join(matching) or nearest(wanted, known)
    advice = f"Did you mean {close}?" if close else "`ci-bot clusters` lists them."
    raise CiBotError(f"{view.name} has no Kustomization {wanted}. {advice}")


def _problems(view: Inventory, rendering: Rendering) -> list[str]:
    label = rendering.kustomization.label
    lines = [
        f"{label} is left out. {f.message}" for f in rendering.faults if isinstance(f, NotChecked)
    ]
    lines += [f"{f.resource_set.label}: {f.message}" for f in rendering.set_faults if not f.failed]
    for each in failures_of(view, rendering):
        line = f"{each.location or label}: {each.severity}: {each.message} {each.hint}"
        lines.append(f"{line} ({label} is left out)" if each.severity is Severity.ERROR else line)
    return lines


def _chart_problems(view: Inventory, release: Release) -> list[str]:
    left_out = f"The chart of {release.manifest.label} is left out."
    unknown = [f"{left_out} {f.message}" for f in release.faults if isinstance(f, NotChecked)]
    failures = failures_of(view, release)
    return unknown + [f"{f.location}: error: {f.message} {f.hint} {left_out}" for f in failures]
