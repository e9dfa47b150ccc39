"""Three real clusters for all tests here. Only `dev` has Flux, and a webhook for Secrets."""

import pytest

from ci_bot.kube.schemas.catalog import flux_crds
from tests.support.bot import eventually
from tests.support.clusters import Webhook, running


def refuse_secrets(secret):
    if "owner" not in secret["metadata"].get("labels", {}):
        return "every Secret needs an owner label"
    if secret["metadata"]["labels"]["owner"] == "tattler":
        return f"this is not allowed: {secret['data']}"
    if secret["metadata"]["labels"]["owner"] == "web":
        return 'its owner is missing: deployments.apps "web" not found'
    return None


@pytest.fixture(scope="session")
def clusters(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clusters")
    with (
        running(folder, "dev", "staging", "prod") as every,
        Webhook(folder, refuse_secrets) as hook,
    ):
        dev = every["dev"]
        dev.webhook = hook
        dev.apply(flux_crds("kustomize.toolkit.fluxcd.io")["Kustomization"])
        dev.apply(hook.configuration("secrets.example.com", "secrets"))
        probe = (
            "POST",
            "/api/v1/namespaces/default/secrets?dryRun=All",
            {"metadata": {"name": "a"}},
        )
        eventually(lambda: "owner label" in dev.call(*probe).text)
        yield every
