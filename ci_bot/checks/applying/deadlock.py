"""An object that waits for a CRD, beside the HelmRelease that would install it."""

from collections.abc import Iterator

from ci_bot.checks.applying import rules
from ci_bot.checks.applying.kinds import Kinds
from ci_bot.checks.applying.subjects import Subject
from ci_bot.checks.naming import named
from ci_bot.model.findings import Finding
from ci_bot.model.text import code
from ci_bot.render.manifest import Manifest
from ci_bot.trace.locate import locate


def crds_that_never_arrive(head: Kinds, base: Kinds, subjects: list[Subject]) -> Iterator[Finding]:
    """Flux dry-runs all of a Kustomization's objects before it applies any."""
    for manifest in (each.manifest for each in subjects if not each.before):
        crd = None if manifest.made else head.definition(*manifest.id.group_kind)
        release = crd.release if isinstance(crd, Manifest) else None
        if not release or release.made or release.owner.key != manifest.owner.key:
            continue
        if _is_new_kind(base, manifest, release):
            yield rules.CRD_NEVER_ARRIVES.at(
                locate(manifest, "kind"),
                f"The CRD of {code(manifest.id.kind)} comes with {named(release)}, which the same "
                "Kustomization applies. This object fails the dry run, so neither is ever applied.",
                "Move this object to a Kustomization that has `dependsOn` on this one.",
                object=manifest.label,
                related=(locate(release, "metadata", "name"),),
            ).about(manifest.owner.label)


def _is_new_kind(base: Kinds, manifest: Manifest, release: Manifest) -> bool:
    kind, cluster = manifest.id.group_kind, base.view
    if base.definition(*kind) or cluster.of_kind(*kind):
        return False
    return all(cluster.releases.render(each).ok for each in cluster.owners(release.id))
