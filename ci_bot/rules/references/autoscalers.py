"""A field that git sets, and that an autoscaler owns."""

from collections.abc import Iterator

from ci_bot.core.objects import value_at
from ci_bot.flux.ignored_fields import leaves_alone
from ci_bot.rules.api import Draft, Inventory, Manifest, check, named, warning

FIGHTS_AUTOSCALER = warning(
    "fights-autoscaler",
    summary="Git sets `replicas` of a workload that has an autoscaler",
    example="a HorizontalPodAutoscaler is added, and its Deployment keeps `replicas: 1`",
    remedy="remove `replicas`",
)
_REPLICAS = ("spec", "replicas")


@check.each("HorizontalPodAutoscaler", "ScaledObject", reads=_REPLICAS)
def replicas_stay_in_git(scaler: Manifest, cluster: Inventory) -> Iterator[Draft]:
    for link in cluster.relations.links(scaler):
        workload = cluster.get(link.target)
        if not workload or not value_at(workload.data, *_REPLICAS):
            continue
        if not leaves_alone(workload.owner.spec, workload.data, _REPLICAS):
            when = "upgrade" if workload.release else "reconciliation"
            yield FIGHTS_AUTOSCALER.at(
                workload.at(*_REPLICAS),
                f"{named(scaler)} scales {named(workload)}, and each {when} puts its `replicas` "
                "back to the number in git.",
                "Remove `replicas`. That takes it down to one pod until the autoscaler acts.",
                key=scaler.label,
                related={"the autoscaler": scaler.at(*link.field)},
            )
