"""Which objects own data. `data_kinds` in .ci-bot.yaml adds rows."""

import re
from collections.abc import Iterable

from ci_bot.core.config.settings import DataKind
from ci_bot.core.matching import matches
from ci_bot.core.objects import FieldPath, Json, ObjectId, value_at, walk
from ci_bot.flux.relations import fields_of
from ci_bot.flux.secrets import as_value

_CEPH, _STRIMZI, _RABBIT = "ceph.rook.io", "kafka.strimzi.io", "rabbitmq.com"
_MONITORING, _SNAPSHOTS = "monitoring.coreos.com", "snapshot.storage.k8s.io"
_DATABASE, _CLAIMS = "its database", "its claims and their data"
_CLOUD = "the cloud resource behind it, and any data there"
_DELETES_CLAIMS = {"spec.persistentVolumeClaimRetentionPolicy.whenDeleted": "Delete"}
_CLOUDS = {
    "*.upbound.io": {"spec.deletionPolicy": "Orphan"},
    "*.crossplane.io": {"spec.deletionPolicy": "Orphan"},
    "*.cnrm.cloud.google.com": {
        r"metadata.annotations.cnrm\.cloud\.google\.com/deletion-policy": "abandon"
    },
    "*.services.k8s.aws": {r"metadata.annotations.services\.k8s\.aws/deletion-policy": "retain"},
    "*.azure.com": {r"metadata.annotations.serviceoperator\.azure\.com/reconcile-policy": "[ds]*"},
}
# Of a cloud's kinds, these only grant, route or configure, and come back whole from git.
_WIRING = re.compile(
    "Policy|Role|Binding|Member|Attachment|Assignment|Association|Rule|Permission|Identity|Provider"
    "|Config|Firewall|Route|Record|Composition|Function|Subnet|SecurityGroup|Alias|AccessKey"
    "|^(Service|ServiceAccount|User)$"
)

# The first row that names a kind counts.
BUILT_IN = (
    DataKind("Namespace", "", "everything in it"),
    DataKind("PersistentVolumeClaim", "", "its data, unless its volume is set to be retained"),
    DataKind("PersistentVolume", "", lost_if={"spec.persistentVolumeReclaimPolicy": "[DR]e[lc]*"}),
    DataKind("CustomResourceDefinition", "apiextensions.k8s.io", "every object of that kind"),
    DataKind("StatefulSet", "apps", _CLAIMS, lost_if=_DELETES_CLAIMS),
    DataKind("VolumeSnapshot", _SNAPSHOTS),
    DataKind("VolumeSnapshotContent", _SNAPSHOTS, kept_if={"spec.deletionPolicy": "Retain"}),
    DataKind("Cluster", "postgresql.cnpg.io", "its databases and all their data"),
    DataKind("Database", "postgresql.cnpg.io", lost_if={"spec.databaseReclaimPolicy": "delete"}),
    DataKind("postgresql", "acid.zalan.do", _DATABASE),
    DataKind("PostgresCluster", "postgres-operator.crunchydata.com", _DATABASE),
    DataKind("Database", "k8s.mariadb.com", _DATABASE, kept_if={"spec.cleanupPolicy": "Skip"}),
    DataKind("Database", "kinda.rocks", _DATABASE, kept_if={"spec.deletionProtected": "true"}),
    DataKind("ClickHouseInstallation", "clickhouse.altinity.com", _DATABASE),
    DataKind(
        "Elasticsearch",
        "elasticsearch.k8s.elastic.co",
        kept_if={"spec.volumeClaimDeletePolicy": "DeleteOnScaledownOnly"},
    ),
    DataKind("Kafka", _STRIMZI, _CLAIMS, lost_if={"spec.kafka.storage.deleteClaim": "true"}),
    DataKind(
        "KafkaNodePool",
        _STRIMZI,
        _CLAIMS,
        lost_if={"spec.storage.deleteClaim": "true", "spec.storage.volumes[].deleteClaim": "true"},
    ),
    DataKind(
        "KafkaTopic",
        _STRIMZI,
        "its messages",
        kept_if={r"metadata.annotations.strimzi\.io/managed": "false"},
    ),
    DataKind("RabbitmqCluster", _RABBIT, "its queues"),
    DataKind("Queue", _RABBIT, "its messages", kept_if={"spec.deletionPolicy": "retain"}),
    DataKind("Vhost", _RABBIT, "its queues", kept_if={"spec.deletionPolicy": "retain"}),
    DataKind("Stream", "jetstream.nats.io", "its messages", kept_if={"spec.preventDelete": "true"}),
    DataKind("CephCluster", _CEPH),
    DataKind("CephBlockPool*", _CEPH),
    DataKind("CephFilesystem", _CEPH, kept_if={"spec.preserveFilesystemOnDelete": "true"}),
    DataKind("CephFilesystemSubVolumeGroup", _CEPH),
    DataKind("CephObjectStore", _CEPH, kept_if={"spec.preservePoolsOnDelete": "true"}),
    DataKind("ObjectBucketClaim", "objectbucket.io", "its bucket"),
    DataKind("BucketClaim", "objectstorage.k8s.io", "its bucket"),
    DataKind("Volume", "longhorn.io"),
    DataKind("DataVolume", "cdi.kubevirt.io"),
    DataKind("Cluster", "cluster.x-k8s.io", "the whole cluster that it stands for"),
    DataKind(
        "Terraform",
        "infra.contrib.fluxcd.io",
        "all that it has made in the cloud",
        lost_if={"spec.destroyResourcesOnDeletion": "true"},
    ),
    DataKind("*", _MONITORING, _CLAIMS, lost_if=_DELETES_CLAIMS),
    # These ask for storage for a cache or a run, or only describe what others will make.
    *(
        DataKind("*", group, owns_data=False)
        for group in ("volsync.backube", "*tekton.dev", "*kyverno.io", "*.fluxcd.io", "velero.io")
    ),
    DataKind("*", "actions.*", owns_data=False),
    DataKind("*Workflow*", "argoproj.io", owns_data=False),
    DataKind("Compos*", "apiextensions.crossplane.io", owns_data=False),
)
# Controllers make these, so a cluster has some although git has none.
KEPT_OUTSIDE_GIT = {("longhorn.io", "Volume"), (_SNAPSHOTS, "VolumeSnapshotContent")}

_SIZE = re.compile(r"[1-9][\d.]* ?[KMGTP]i?B?|⟦\w+⟧")
_STORAGE = re.compile(r"(?i)storage|persist|volumeclaim|pvc|datavolume")
_NOT_KEPT = re.compile(r"(?i)ephemeral|emptydir|cache|te?mp|limits|retention")


def data_of(data: Json, rows: Iterable[DataKind] = ()) -> str:
    """What goes with an object when it is deleted, in words that follow "with". Or nothing."""
    group, kind = ObjectId.of(data).group_kind
    for row in (*rows, *BUILT_IN):
        if matches(row.group, group) and matches(row.kind, kind):
            is_lost = row.owns_data and (not row.lost_if or _has_any(data, row.lost_if))
            return row.loses if is_lost and not _has_any(data, row.kept_if) else ""
    for pattern, retained in _CLOUDS.items():
        if matches(pattern, group):
            is_kept = _has_any(data, retained) or _may_not_delete(data)
            return "" if is_kept or _WIRING.search(kind) else _CLOUD
    is_custom = "." in group and not group.endswith(".k8s.io")
    return "any data in its storage" if is_custom and storage_in(data.get("spec")) else ""


def _has_any(data: Json, values: dict[str, str]) -> bool:
    return any(
        matches(wanted.lower(), as_value(value_at(data, *path)).lower())
        for field, wanted in values.items()
        for path in fields_of(data, field)
    )


def _may_not_delete(data: Json) -> bool:
    """Crossplane's newer way to say `deletionPolicy: Orphan`."""
    allowed = value_at(data, "spec", "managementPolicies")
    return isinstance(allowed, list) and "*" not in allowed and "Delete" not in allowed


def storage_in(settings: object) -> list[FieldPath]:
    """The fields by which a spec, or a chart's values, ask for a volume of their own."""
    found = []
    for path, value in walk(settings):
        names = " ".join(map(str, path))
        if not _STORAGE.search(names) or _NOT_KEPT.search(names):
            continue
        is_a_size = isinstance(value, str) and _SIZE.fullmatch(value) and _names_a_size(path)
        is_a_class = value and str(path[-1]) in ("storageClass", "storageClassName")
        is_on = value is True and path[-1] == "enabled" and "persist" in str(path[-2:-1]).lower()
        if (is_a_size or is_a_class or is_on) and not _is_off(settings, path):
            found.append(path)
    return found


def _names_a_size(path: FieldPath) -> bool:
    return bool(re.search("(?i)size|storage$|capacity", str(path[-1])))


def _is_off(settings: object, path: FieldPath) -> bool:
    """Switched off further up, or met by a claim that something else owns."""
    holders = (value_at(settings, *path[:length]) for length in range(len(path)))
    return any(
        value_at(each, "enabled") is False or value_at(each, "existingClaim") for each in holders
    )
