"""A HelmRelease that is installed on another cluster."""

from collections.abc import Iterator

from ci_bot.core.objects import text_at, value_at
from ci_bot.core.text import code
from ci_bot.flux.kinds import HELM_RELEASE
from ci_bot.rules.api import Change, Draft, Manifest, check, hold, named

REMOTE_STORAGE_NAMESPACE = hold(
    "remote-storage-namespace",
    summary="Helm stores a remote release in a namespace that the remote cluster may lack",
    example="a HelmRelease has `kubeConfig` and `targetNamespace`, and no `storageNamespace`",
    remedy="set `storageNamespace` to the target namespace",
)

_EVERYWHERE = ("default", "kube-system")


@check.cluster
def storage_namespaces(change: Change) -> Iterator[Draft]:
    """Only of a new install: a release that runs has found its namespace."""
    for each in change.objects:
        release = each.after
        if not release or release.id.group_kind != HELM_RELEASE or not _stores_apart(release):
            continue
        if each.before and each.before.sends_to == release.sends_to and _stores_apart(each.before):
            continue
        home = release.id.home.on(release.sends_to)
        running = change.base.of_kind(*HELM_RELEASE) if change.base else []
        if change.head.has(home) or any(
            e.id.home.on(e.sends_to) == home and _stores_apart(e) for e in running
        ):
            continue
        target = text_at(release.data, "spec", "targetNamespace")
        yield REMOTE_STORAGE_NAMESPACE.at(
            release.at("spec", "kubeConfig"),
            f"{named(release)} has no `storageNamespace`, so Helm stores it in "
            f"{code(home.name)} on the remote cluster. Nothing in git makes that namespace there.",
            f"Set `storageNamespace: {target}`.",
            key=release.label,
        )


def _stores_apart(release: Manifest) -> bool:
    own, spec = release.id.namespace, release.data.get("spec")
    return (
        release.sends_to != release.id.destination
        and not value_at(spec, "storageNamespace")
        and text_at(spec, "targetNamespace") not in ("", own)
        and own not in _EVERYWHERE
    )
