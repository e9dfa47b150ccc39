import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import hosts
from tests.support.forges import openapi
from tests.support.repos import Repo

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated_from_the_user(tmp_path_factory):
    """Tests share installed programs with the user, but no cache, setting or git configuration."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("CI_BOT_") and not name.endswith(("_PATH", "_DATA_DIR")):
                patch.delenv(name)
        run = tmp_path_factory.getbasetemp()
        shared_by_workers = run.parent if "PYTEST_XDIST_WORKER" in os.environ else run
        patch.setenv("CI_BOT_CACHE_DIR", str(shared_by_workers / "cache"))
        # Fleets in tests name real registries. Every process that a test starts inherits this.
        patch.setenv("CI_BOT_SOURCES_CHECK_IMAGES", "false")
        patch.setenv("CI_BOT_KUBERNETES_RELEASES", "off")
        patch.setenv("CI_BOT_SCHEMA_CATALOGUE", "off")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        for logins in ("DOCKER_CONFIG", "HELM_REGISTRY_CONFIG"):
            patch.setenv(logins, str(tmp_path_factory.getbasetemp() / "no-logins"))
        yield


@pytest.fixture(autouse=True)
def _as_github_describes():
    yield
    refused, openapi.refusals[:] = list(openapi.refusals), []
    assert not refused


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "fleet")


@pytest.fixture(scope="session")
def registry_port():
    with hosts.crane_registry() as port:
        yield port


@pytest.fixture
def plain(tmp_path, registry_port):
    """A host of sources on loopback, without TLS."""
    with hosts.Host(tmp_path / "plain", registry_port) as server:
        yield server
