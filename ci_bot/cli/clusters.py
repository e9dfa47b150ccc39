"""ci-bot clusters"""

import json
from collections import Counter
from pathlib import Path

import click

from ci_bot.cli import options
from ci_bot.core.objects import Json
from ci_bot.core.text import count, printable
from ci_bot.engine.discovery.clusters import NoCluster
from ci_bot.engine.inventory.inventory import Inventory


@click.command("clusters")
@options.repository
@options.paths
@options.output_format("terminal", "json")
@options.offline
def command(repo: Path, paths: tuple[Path, ...], output_format: str, offline: bool) -> int:
    """List the clusters, and whether each of their Kustomizations renders."""
    try:
        with options.working_clusters(repo, offline, paths) as clusters:
            for cluster in clusters:
                cluster.prefetch(cluster.kustomizations.values())
            described = [_described(cluster) for cluster in clusters]
    except NoCluster:
        options.write("[]" if output_format == "json" else "")
        raise
    as_json = output_format == "json"
    options.write(json.dumps(described, indent=2) if as_json else "\n".join(map(_text, described)))
    return 0


def _described(view: Inventory) -> Json:
    return {
        "name": view.name,
        "path": view.cluster.root.path or ".",
        "inferred": view.cluster.root.inferred or None,
        "follows": str(view.cluster.follows) if view.cluster.follows else None,
        "flux": f"2.{minor}" if (minor := view.cluster.flux.shown_minor) else None,
        "kustomizations": [
            {
                "name": each.kustomization.label,
                "destination": each.kustomization.destination or None,
                "status": each.status,
                "objects": sum(not m.release for m in each.manifests.values()) if each.ok else 0,
            }
            for each in view.render_all()
        ],
    }


def _text(cluster: Json) -> str:
    kustomizations = cluster["kustomizations"]
    statuses = Counter(each["status"] for each in kustomizations)
    facts = [cluster["path"]]
    if cluster["follows"]:
        facts.append(f"follows {cluster['follows']}")
    if cluster["flux"]:
        facts.append(f"Flux {cluster['flux']}")
    facts.append(count(len(kustomizations), "Kustomization"))
    facts.append(count(sum(each["objects"] for each in kustomizations), "object"))
    del statuses["rendered"]
    facts += [f"{number} {status.replace('-', ' ')}" for status, number in statuses.items()]
    width = max(len(each["name"]) for each in kustomizations)
    lines = [f"{cluster['name']}: {', '.join(facts)}"]
    if cluster["inferred"]:
        lines.append(f"  The root is inferred: {cluster['inferred']}.")
    for each in kustomizations:
        rendered = each["status"] == "rendered"
        result = count(each["objects"], "object") if rendered else each["status"].replace("-", " ")
        if each["destination"]:
            result += f" → {each['destination']}"
        lines.append(f"  {each['name']:<{width}}  {result}")
    return "\n".join(map(printable, lines))
