"""What a cluster's snapshot shows. `view.cluster.snapshot` is None if there is none."""

from ci_bot.engine.inventory.snapshot import in_snapshot
from ci_bot.kube.snapshot import APIS_FILE, CLUSTER_FILE, Snapshot, crd_file
