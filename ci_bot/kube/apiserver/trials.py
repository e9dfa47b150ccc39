"""What a server is asked about pods and rights, and what it answers. Quick to import."""

from typing import NamedTuple

from ci_bot.core.objects import Json

RBAC = "rbac.authorization.k8s.io"


class PodTrial(NamedTuple):
    labels: Json
    # Their specs.
    limit_ranges: list[Json]
    quotas: list[Json]
    # Pods and PersistentVolumeClaims.
    objects: list[Json]


class PodVerdict(NamedTuple):
    # The server's words, or nothing.
    refusal: str
    # The position of the quota that refuses it, if one does.
    quota: int | None
    # For each quota, how much of each resource it takes.
    usage: list[dict[str, str]]


class Grant(NamedTuple):
    # Empty for the whole cluster.
    namespace: str
    # The name of a ClusterRole, or else the rules of a Role.
    cluster_role: str
    rules: list[Json]


class Access(NamedTuple):
    verbs: tuple[str, ...]
    group: str
    resource: str
    namespace: str
    name: str
    # A role or binding, which may grant only what its author holds.
    granting: Json | None = None
    # A verb that will do instead.
    otherwise: str = ""


class AccessTrial(NamedTuple):
    grants: list[Grant]
    # Those of git. The server has Kubernetes' own.
    cluster_roles: list[Json]
    accesses: list[Access]


class AccessResult(NamedTuple):
    # For each access, the first verb that is refused, or nothing.
    refused: list[str]
    # The ClusterRoles that are granted, and that neither git nor the server has.
    missing: list[str]
    # Where a role is granted that others add to by their labels.
    open_ended: list[str]
