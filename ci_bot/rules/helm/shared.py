"""Two HelmReleases that stand for one release of Helm."""

from collections.abc import Iterator

from ci_bot.core.markers import is_unknown
from ci_bot.core.text import code
from ci_bot.flux.helm.release import Identity, is_suspended
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.flux.metadata import is_ignored
from ci_bot.rules.api import Change, Draft, Manifest, check, locate, named, warning

RELEASE_SHARED = warning(
    "helm-release-shared",
    summary="Two HelmReleases manage the same Helm release",
    example="a copied HelmRelease keeps the `releaseName` of the original",
    remedy="give each its own `releaseName`",
)


@check.cluster
def shared_releases(change: Change) -> Iterator[Draft]:
    for each in change.objects:
        new = each.after
        if not new or not (stored := _stored_as(new)):
            continue
        if each.before and _stored_as(each.before) == stored:
            continue
        others = (each for each in change.head.of_kind(*HELM_RELEASE) if each.id != new.id)
        if other := next((e for e in others if _stored_as(e) == stored), None):
            yield RELEASE_SHARED.at(
                new.at("spec", "releaseName"),
                f"{named(new)} and {named(other)} both manage the Helm release "
                f"{code(Identity.of(new.masked).name)}. Each replaces the other's objects, and "
                "deleting either uninstalls it.",
                "Give each its own `releaseName`.",
                key=" ".join(sorted((new.label, other.label))),
                related={"the other": locate(other, "metadata", "name")},
            )


def _stored_as(release: Manifest) -> tuple[str, ...]:
    """Empty for what is no running HelmRelease."""
    data = release.data
    if release.id.group_kind != HELM_RELEASE or is_suspended(data) or is_ignored(data):
        return ()
    identity = Identity.of(data)
    stored = release.sends_to, identity.storage_namespace, identity.name
    return () if any(is_unknown(each) or "${" in each for each in stored) else stored
