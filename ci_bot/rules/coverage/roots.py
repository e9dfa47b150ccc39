"""Which clusters there are is not stated in git."""

from collections.abc import Iterator

from ci_bot.core.config.settings import FILE_NAME
from ci_bot.core.text import code, listing
from ci_bot.rules.api import Draft, FleetChange, check, not_checked, notice

ROOT_INFERRED = notice(
    "root-inferred",
    summary="A cluster's root is inferred from the repository's layout",
    example="Terraform makes the root, and `clusters/prod` holds only what it applies",
    remedy="name the cluster and its `path` in `.ci-bot.yaml`",
)
TEMPLATE_NOT_CHECKED = not_checked(
    "template-not-checked",
    summary="The repository has no cluster, only templates of other repositories",
    example="`templates/fleet/clusters/one` has a `gotk-sync.yaml` with `path: ./clusters/one`",
    remedy="check a template with `--path`",
)


@check.fleet
def inferred_roots(fleet: FleetChange) -> Iterator[Draft]:
    reached = (each for each in fleet.clusters if each.before or each.after or each.releases)
    roots = {c.name: c.head.cluster.root for c in reached if c.head.cluster.root.inferred}
    if not roots or fleet.comparison.host:
        return
    first, *others = roots.values()
    message = f"The root {code(first.path)} is inferred: {first.inferred}."
    if others:
        message += f" So {'are' if others[1:] else 'is'} {listing([e.path for e in others], 3)}."
    hint = f"To confirm it, give each cluster its `path` in {code(FILE_NAME)}; or `ignore` it."
    yield ROOT_INFERRED.at(None, message, hint, key="inferred").on(*roots)


@check.fleet
def only_templates(fleet: FleetChange) -> Iterator[Draft]:
    if fleet.templates:
        yield TEMPLATE_NOT_CHECKED.at(
            None,
            f"The paths in {listing(fleet.templates, 3)} start from there and not from this "
            "repository's top, so it is taken for a template that no Flux syncs.",
            f"To check it all the same, pass {code('--path ' + fleet.templates[0])}.",
            key="templates",
        )
