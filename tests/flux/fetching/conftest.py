from dataclasses import replace

import pytest

from ci_bot.core.config.sources import SourceSettings
from ci_bot.core.git.blobs import Blobs
from ci_bot.flux.fetching.fetcher import Fetcher
from tests.support import hosts


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return hosts.certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def host(tmp_path, registry_port, certificate):
    with hosts.Host(tmp_path / "host", registry_port, certificate, "sources.test") as server:
        yield server


@pytest.fixture
def other(tmp_path, registry_port, certificate):
    with hosts.Host(tmp_path / "other", registry_port, certificate, "other.test") as server:
        yield server


@pytest.fixture
def resolver():
    return hosts.Resolver()


@pytest.fixture
def review(certificate, resolver):
    """Makes the fetcher of a new review in the service, which may reach the test's hosts."""
    usual = SourceSettings(allow=("*.test:*",), ca_files=(certificate,), attempts=2)
    return lambda **changes: Fetcher(replace(usual, **changes), Blobs(), resolver)
