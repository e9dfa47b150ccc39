"""Two clusters that share their apps, and changes to them."""

from tests.support.repos import (
    bootstrap,
    config_map,
    flux_kustomization,
    kustomization,
    manifest,
    secret,
)

PASSWORD = "secret-value-canary"
FILES = {
    **bootstrap("dev", "prod"),
    **{
        f"clusters/{name}/apps.yaml": flux_kustomization(
            "apps", "./apps", postBuild={"substitute": {"STAGE": name}}
        )
        for name in ("dev", "prod")
    },
    "apps/kustomization.yaml": kustomization("web.yaml", "login.yaml"),
    "apps/web.yaml": config_map("web", colour="blue", stage="${STAGE}"),
    "apps/login.yaml": secret("login", password=PASSWORD),
    "README.md": "A fleet.\n",
}
RECOLOURED = {"apps/web.yaml": config_map("web", colour="green", stage="${STAGE}")}
# Line 6 names a file that is not there.
BROKEN = {"apps/kustomization.yaml": kustomization("web.yaml", "login.yaml", "cache.yaml")}
REPAIR = {"apps/cache.yaml": config_map("cache", size="small")}
DOCS_ONLY = {"README.md": "A small fleet.\n"}


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest("v1", "PersistentVolumeClaim", name, "default", spec=spec)


UPLOADS, BACKUPS = "clusters/prod/uploads.yaml", "clusters/prod/backups.yaml"
WITH_DATA = FILES | {UPLOADS: claim("uploads"), BACKUPS: claim("backups")}
# A warning, and no more.
PRIVILEGED = {
    "clusters/dev/agent.yaml": manifest(
        "v1",
        "Pod",
        "agent",
        "default",
        spec={
            "containers": [
                {
                    "name": "agent",
                    "image": "registry.example.com/agent:1.0.0",
                    "securityContext": {"privileged": True},
                }
            ]
        },
    )
}
