"""The checks that a review runs. A new one needs a line here, a case, and an entry in the docs."""

from collections.abc import Callable, Iterable

from ci_bot.checks import charts, outside, setup, unaccounted, unchecked, upgrades
from ci_bot.checks.building import builds, objects, references, substitution
from ci_bot.checks.harm import (
    deletions,
    dependencies,
    foundations,
    ownership,
    privileges,
    secrets,
    source_refs,
    suspension,
)
from ci_bot.checks.house import rules as house_rules
from ci_bot.checks.mistakes import (
    embedded,
    helm_values,
    image_markers,
    images,
    keys,
    links,
    misread,
    patches,
    post_renderers,
    saving,
    sops,
    source_versions,
    unread,
    variables,
)
from ci_bot.diff.cluster_change import ClusterChange
from ci_bot.diff.fleet_change import FleetChange
from ci_bot.model.findings import Finding
from ci_bot.render.rendering import Rendering
from ci_bot.render.view import ClusterView

RenderingCheck = Callable[[ClusterView, Rendering], Iterable[Finding]]
ClusterCheck = Callable[[ClusterChange], Iterable[Finding]]
FleetCheck = Callable[[FleetChange], Iterable[Finding]]

# Why a Kustomization gives no output.
FAILURE_CHECKS: tuple[RenderingCheck, ...] = (
    references.broken_sources,
    builds.failed_builds,
    substitution.failed_substitution,
    objects.unusable_objects,
    outside.failed_remotes,
    outside.failed_sets,
)

# Run on both sides of each Kustomization that the change reaches. What the base has too is old.
RENDERING_CHECKS: tuple[RenderingCheck, ...] = (
    *FAILURE_CHECKS,
    variables.blanked_variables,
    source_versions.unresolvable,
    secrets.undecrypted,
)

# Run once for each cluster. A finding is new unless the check says otherwise.
CLUSTER_CHECKS: tuple[ClusterCheck, ...] = (
    unchecked.unrendered,
    unchecked.hidden_by_old_faults,
    unchecked.outages_on_the_base,
    setup.changed_root_sources,
    unchecked.unknown_values,
    unchecked.nothing_to_compare_with,
    charts.failed_releases,
    upgrades.surprising_upgrades,
    outside.unrendered_sets,
    deletions.deleted_data,
    deletions.deleted_kustomizations,
    deletions.deleted_root,
    deletions.orphans,
    foundations.deleted_while_used,
    ownership.unprotected_moves,
    ownership.moves_of_resource_sets,
    ownership.removals_from_one_owner,
    ownership.two_owners,
    suspension.suspended,
    suspension.held_by_a_dependency,
    suspension.suspended_releases,
    dependencies.unmet_dependencies,
    source_refs.broken_source_refs,
    source_refs.missing_artifacts,
    source_refs.blocked_source_refs,
    privileges.privileged_containers,
    privileges.cluster_admins,
    embedded.broken_files,
    helm_values.values_that_are_no_map,
)

# Run once. A finding names its own clusters.
FLEET_CHECKS: tuple[FleetCheck, ...] = (
    setup.settings_mistakes,
    setup.failed_root_patches,
    setup.lost_clusters,
    outside.not_fetched,
    unaccounted.files_out_of_sight,
    secrets.plaintext_secrets,
    unread.unread_files,
    saving.partly_read_files,
    misread.misread_kustomizations,
    patches.idle_patches,
    post_renderers.idle_patches,
    images.unmatched_images,
    helm_values.unused_values,
    variables.fallbacks,
    sops.hand_edits,
    links.broken_links,
    keys.missing_keys,
    image_markers.broken_markers,
    house_rules.broken_house_rules,
)
