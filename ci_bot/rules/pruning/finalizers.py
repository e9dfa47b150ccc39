"""What a deletion needs in order to finish."""

from collections.abc import Iterator

from ci_bot.core.objects import list_at
from ci_bot.core.report import Action
from ci_bot.core.text import listing
from ci_bot.rules.api import Change, Draft, Manifest, Workload, check, hold, named, spaced

DELETION_MAY_HANG = hold(
    "deletion-may-hang",
    summary="An operator is removed together with objects that wait for its finalizer",
    example="Rook's release and its CephCluster leave git in one change",
    remedy="remove the objects first, and the operator in a later change",
)
# Their operators add a finalizer to each object.
_FINALIZING = (
    *("ceph.rook.io", "longhorn.io", "rabbitmq.com", "keda.sh", "k8s.mariadb.com"),
    *(".crossplane.io", ".upbound.io", ".services.k8s.aws", ".cnrm.cloud.google.com"),
    *("elbv2.k8s.aws", "karpenter.sh", "cluster.x-k8s.io", "infra.contrib.fluxcd.io"),
)


@check.cluster
def operators_that_leave_too_soon(change: Change) -> Iterator[Draft]:
    uninstalled = {
        each.before.manifest.id: each.before
        for each in change.releases
        if each.before and not each.after
    }
    waiting: dict[Manifest, list[Manifest]] = {}
    for each in change.with_action(Action.REMOVED) if uninstalled and change.base else ():
        assert change.base
        has_one = list_at(each.manifest.data, "metadata", "finalizers")
        crd = change.base.crd(each.id) if has_one or each.id.group.endswith(_FINALIZING) else None
        release = uninstalled.get(crd.release.id) if crd and crd.release else None
        if release and any(Workload(one).makes_pods for one in release.manifests.values()):
            waiting.setdefault(release.manifest, []).append(each.manifest)
    for operator, objects in waiting.items():
        yield DELETION_MAY_HANG.at(
            change.removal_of(operator),
            f"Uninstalls {named(operator)} together with {listing(map(spaced, objects), 3)}. If "
            "the operator stops first, nothing clears their finalizers, and the deletion hangs.",
            "Remove those objects first, and the operator in a later change.",
            object=operator,
            key=operator.label,
        )
