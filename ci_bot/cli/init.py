"""ci-bot init"""

import json
import posixpath
from pathlib import Path

import click

from ci_bot.cli import options
from ci_bot.cli.init_gaps import gaps
from ci_bot.core import markers
from ci_bot.core.config.settings import FILE_NAME, json_schema
from ci_bot.core.config.source_loader import for_the_command_line
from ci_bot.core.errors import CiBotError
from ci_bot.core.git.repository import open_repository
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import Json, ObjectId
from ci_bot.core.text import count
from ci_bot.core.yaml.printing import as_yaml
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.discovery.clusters import NoCluster, clusters_of
from ci_bot.engine.discovery.survey import cluster_folders
from ci_bot.engine.inventory.inventory import Inventory
from ci_bot.engine.objects.faults import NotChecked
from ci_bot.rules.api import all_rules

_STARTER = """\
# Settings for ci-bot, read from the branch that a change is merged into.
# All are optional. `ci-bot init --schema` prints a JSON Schema for your editor.

# {about_clusters}
# clusters:
{clusters}
#     flux_version: "2.8"  # where git does not show it

# Example values for variables whose substituteFrom source is encrypted or outside git.
# They are shown in reports, so never put a real secret here.
# variables:
{variables}

# Sources that hold a folder of this repository, such as an OCI artifact that CI pushes.
# sources:
{sources}
"""
_OPTIONAL = """
# A change that a mutating webhook makes to Kustomizations in the cluster.
# patches:
#   - target: {labelSelector: team}
#     patch: |
#       - {op: add, path: /spec/decryption, value: {provider: sops}}

# Change a rule's severity (error, warning, notice, off), everywhere or in some places.
# rules:
#   - rule: undefined-variable
#     severity: error
#     paths: [apps/]

# Your own rules, in CEL. Try them on your history: ci-bot replay --settings .ci-bot.yaml
# house_rules:
#   - id: pinned-images
#     match: {kinds: [Deployment], clusters: ["prod*"]}
#     expression: object.spec.template.spec.containers.all(c, !c.image.endsWith(':latest'))
#     message: Images in production need a release tag.

# Fail a change of which any part could not be checked.
# unchecked_blocks: true
"""


@click.command("init")
@options.repository
@options.paths
@click.option("--force", is_flag=True, help=f"Replace an existing {FILE_NAME}.")
@click.option("--schema", is_flag=True, help=f"Only print the JSON Schema of {FILE_NAME}.")
@options.offline
def command(repo: Path, paths: tuple[Path, ...], force: bool, schema: bool, offline: bool) -> int:
    """Write a commented .ci-bot.yaml from what the repository holds."""
    if schema:
        options.write(json.dumps(_schema(), indent=2))
        return 0
    with (
        open_repository(repo) as repository,
        BuildContext(for_the_command_line(offline), repository=repository) as context,
    ):
        file = repository.git.folder / FILE_NAME
        if file.exists() and not force:
            raise CiBotError(f"{file} exists already. To replace it, add --force.")
        tree = repository.working_tree().with_files({FILE_NAME: ""})
        try:
            clusters = clusters_of(tree, context, paths=options.folders_in(repo, paths))
        except NoCluster:
            clusters = []
        file.write_text(
            _starter(tree, clusters) + gaps(clusters, context) + _OPTIONAL, encoding="utf-8"
        )
    found = count(len(clusters), "cluster") if clusters else "no cluster: name yours in it"
    click.echo(f"Wrote {file}. Found {found}.", err=True)
    return 0


def _schema() -> Json:
    """An editor offers the rule ids. Any other text may be a glob, or the id of a house rule."""
    schema = json_schema()
    offered = [{"enum": list(all_rules())}, {"type": "string"}]
    schema["$defs"]["RuleSetting"]["properties"]["rule"]["anyOf"] = offered
    return schema


def _starter(tree: Tree, clusters: list[Inventory]) -> str:
    if clusters:
        about = (
            "These clusters are found without this file. List one to rename, describe or ignore it."
        )
        paths = {each.name: each.cluster.root.path for each in clusters}
    else:
        about = (
            "No cluster was found. Name each, with the folder that its root Kustomization builds."
        )
        folders = cluster_folders(tree) or ["clusters/production"]
        paths = {posixpath.basename(each): each for each in folders}
    renderings = [each for cluster in clusters for each in cluster.render_all()]
    manifests = (manifest for each in renderings for manifest in each.manifests.values())
    unknown = {name for each in manifests for name in markers.unknown_names(each.document.text)}
    outside = {
        each.kustomization.source
        for each in renderings
        if any(isinstance(fault, NotChecked) and fault.cause == "source" for fault in each.faults)
    }
    return _STARTER.format(
        about_clusters=about,
        clusters="\n".join(
            f"#   {_scalar(name)}:\n#     path: {_scalar(path or '.')}"
            for name, path in paths.items()
        ),
        variables="\n".join(
            f"#   {_scalar(name)}: example" for name in sorted(unknown) or ["DOMAIN"]
        ),
        sources="\n".join(
            f"#   - kind: {_scalar(source.kind)}\n#     name: {_scalar(source.name)}\n#     path: ."
            for source in sorted(outside) or [ObjectId("", "OCIRepository", "", "manifests")]
        ),
    )


def _scalar(text: str) -> str:
    return as_yaml(text).strip()
