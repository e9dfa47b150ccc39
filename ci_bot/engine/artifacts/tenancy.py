"""A change to a tenant's repository, seen from the clusters of its fleet.

The cluster's `tree` is then the tenant's. The fleet's files are like any outside source: they have
no origin, so no finding can point at them or quote their lines.
"""

from dataclasses import dataclass, field

from ci_bot.core.objects import ObjectId, text_at
from ci_bot.engine.discovery.cluster import Cluster
from ci_bot.engine.objects.faults import NotChecked
from ci_bot.engine.objects.manifest import Kustomization, Manifest
from ci_bot.flux.sources import repository_key

WITHHELD = NotChecked(
    "source",
    "It takes files from the fleet's repository, which are not shown in a tenant's review.",
    "Ask those who run the fleet to review it.",
)


@dataclass
class Tenancy:
    cluster: Cluster
    # The sources that hold files of either repository.
    of_the_fleet: set[ObjectId] = field(default_factory=set)
    of_the_tenant: set[ObjectId] = field(default_factory=set)

    def names_the_tenant(self, source: Manifest) -> bool:
        fleet, url = self.cluster.host, text_at(source.data, "spec", "url")
        if not fleet or source.id.kind != "GitRepository":
            return False
        return repository_key(url) in map(repository_key, fleet.tenant_urls)

    def may_show(self, kustomization: Kustomization) -> bool:
        """Of the fleet's other Kustomizations, a tenant sees only what its change alters."""
        builds_the_tenant = kustomization.source in self.of_the_tenant - self.of_the_fleet
        return not self.cluster.host or builds_the_tenant or self._is_the_tenants(kustomization)

    def withholds(self, kustomization: Kustomization) -> bool:
        """Otherwise a tenant could read any file of the fleet, by declaring a build of it."""
        return kustomization.source in self.of_the_fleet and self._is_the_tenants(kustomization)

    def _is_the_tenants(self, kustomization: Kustomization) -> bool:
        return kustomization.parent is not None and self.may_show(kustomization.parent)
