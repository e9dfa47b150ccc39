"""Reports to render."""

from ci_bot.core.findings import Finding, Fix, Location, Severity
from ci_bot.core.report import (
    Action,
    KustomizationState,
    ObjectDiff,
    Report,
    Revisions,
    UnaffectedCluster,
    VersionChange,
)

REVISIONS = Revisions("9f8e7d6c" * 5, "a1b2c3d4" * 5, "main")
CLUSTERS = ("dev", "edge/01", "edge/02", "prod/ap", "prod/eu", "prod/us", "qa", "staging")
KUSTOMIZATIONS = tuple(
    f"flux-system/{name}" for name in ("apps", "flux-system", "infra", "monitoring", "tenants")
)
APPS, _, INFRA, MONITORING, TENANTS = KUSTOMIZATIONS

IMAGE_DIFF = """\
@@ -18,7 +18,7 @@
     spec:
       containers:
       - name: web
-        image: shop/web:1.4.2
+        image: shop/web:1.5.0
         ports:
         - containerPort: 8080
"""
IMAGE = ObjectDiff(Action.CHANGED, "Deployment/shop/web", CLUSTERS, IMAGE_DIFF, APPS)
NEW_HASH = (
    ObjectDiff(
        Action.ADDED,
        "ConfigMap/shop/settings-7h2k9m",
        ("dev", "qa"),
        "@@ -2,3 +2,3 @@\n data:\n-  LOG_LEVEL: info\n+  LOG_LEVEL: debug\n   REGION: eu\n",
        APPS,
        replaces="ConfigMap/shop/settings-5g8t4b",
    ),
    ObjectDiff(
        Action.REMOVED,
        "ConfigMap/shop/settings-5g8t4b",
        ("dev", "qa"),
        "@@ -1,3 +0,0 @@\n-data:\n-  LOG_LEVEL: info\n-  REGION: eu\n",
        APPS,
        replaced_by="ConfigMap/shop/settings-7h2k9m",
    ),
)
CHART = (
    ObjectDiff(
        Action.CHANGED,
        "StatefulSet/cache/valkey",
        CLUSTERS[1:],
        "@@ -30,2 +30,3 @@\n         args:\n+        - --io-threads=4\n         - --port=6379\n",
        INFRA,
        release="cache/valkey",
        note="4 lines that only carry the chart's version are hidden.",
    ),
    ObjectDiff(
        Action.CHANGED,
        "HelmRelease/cache/valkey",
        CLUSTERS[1:],
        "@@ -9,2 +9,2 @@\n       chart: valkey\n-      version: 2.4.1\n+      version: 3.0.0\n",
        INFRA,
    ),
)
CLAIM = ObjectDiff(
    Action.REMOVED,
    "PersistentVolumeClaim/shop/uploads",
    ("prod/eu",),
    "@@ -1,4 +0,0 @@\n-apiVersion: v1\n-kind: PersistentVolumeClaim\n-metadata:\n"
    "-  name: uploads\n",
    APPS,
)
ORPHAN = ObjectDiff(Action.ORPHANED, "Namespace/legacy", ("staging",), "", TENANTS)
VERSIONS = (
    VersionChange("image", "shop/web", "1.4.2", "1.5.0", CLUSTERS),
    VersionChange("chart", "valkey", "2.4.1", "3.0.0", CLUSTERS[1:], major=True),
)

WRONG_TYPE = Finding(
    "substitution-changes-type",
    Severity.ERROR,
    "`data.secretId` must be a string, but `${VAULT_SECRET_ID}` makes it a number. "
    "The value is set at `clusters/dev/apps.yaml:16`.",
    "Put quotes inside the value, since kustomize removes those around the placeholder.",
    Location("apps/approle.yaml", 8),
    related=(Location("clusters/dev/apps.yaml", 16),),
    roles=("where the variable is set",),
    clusters=("dev",),
    kustomizations=(APPS,),
    object="Secret/cert-manager/approle",
    subject="secretId",
    excerpt='  secretId: "${VAULT_SECRET_ID}"',
    contrast="It is valid on the other 7 clusters, where the value has letters.",
    fix=Fix("clusters/dev/apps.yaml", 16, 16, "      VAULT_SECRET_ID: \"'48151623'\""),
)
DATA_LOSS = Finding(
    "prunes-data",
    Severity.WARNING,
    "Flux deletes this claim, and usually its volume with it.",
    "To keep it, first annotate it with `kustomize.toolkit.fluxcd.io/prune: disabled`.",
    Location("apps/prod/uploads.yaml", 1, "base"),
    clusters=("prod/eu",),
    kustomizations=(APPS,),
    object=CLAIM.object,
    subject="uploads",
)
OLD_ERROR = Finding(
    "missing-file",
    Severity.ERROR,
    "`alerts.yaml` is listed under `resources`, but there is no such file.",
    "Restore the file or remove the entry.",
    Location("monitoring/kustomization.yaml", 5),
    clusters=("qa",),
    kustomizations=(MONITORING,),
    new=False,
    subject="alerts.yaml",
)
UNCHECKED = Finding(
    "source-not-in-git",
    Severity.NOTICE,
    "It reads `Bucket flux-system/tenants`, which is outside this repository.",
    clusters=("edge/01", "edge/02"),
    kustomizations=(TENANTS,),
    unchecked=True,
    subject="tenants",
)


def link(location):
    return (
        f"https://git.example.com/team/fleet/blob/{location.side}/{location.file}#L{location.line}"
    )


def report_of(findings=(), changes=(), clusters=CLUSTERS, names=KUSTOMIZATIONS, **rest):
    """A report whose grid agrees with its findings and changes."""
    states = {(cluster, name): "unchanged" for cluster in clusters for name in names}
    for change in changes:
        states |= {(cluster, change.kustomization): "changed" for cluster in change.clusters}
    for finding in findings:
        if finding.unchecked or finding.severity is Severity.ERROR:
            state = "not-checked" if finding.unchecked else "failed"
            states |= {(c, k): state for c in finding.clusters for k in finding.kustomizations}
    grid = tuple(KustomizationState(*cell, state) for cell, state in states.items())
    return Report(REVISIONS, clusters, tuple(findings), tuple(changes), kustomizations=grid, **rest)


def clean():
    return report_of(changes=(IMAGE, *NEW_HASH, *CHART), versions=VERSIONS, seconds=1.42)


def errors():
    return report_of(
        (WRONG_TYPE, DATA_LOSS, OLD_ERROR, UNCHECKED),
        (IMAGE, *CHART, CLAIM, ORPHAN),
        versions=VERSIONS,
        unaffected=(UnaffectedCluster("dr", "tag v1.8.0"),),
        seconds=2.31,
    )


def huge():
    """5,000 objects on 80 clusters."""
    clusters = ("dev", *(f"edge/{number:02}" for number in range(1, 80)))
    names = (APPS, *(f"flux-system/team-{number:02}" for number in range(1, 50)))
    kinds = ("Deployment", "Service", "ConfigMap", "Ingress", "ServiceAccount")
    changes = [
        ObjectDiff(
            Action.REMOVED if number % 1000 == 999 else Action.CHANGED,
            f"{kinds[number % 5]}/team-{number // 100:02}/app-{number // 5:03}",
            clusters if number // 100 % 3 else clusters[number // 100 :: 7],
            IMAGE_DIFF.replace("shop/web", f"shop/app-{number}"),
            names[number // 100],
        )
        for number in range(5000)
    ]
    return report_of((WRONG_TYPE,), changes, clusters, names, seconds=41.0)
