from dataclasses import replace

import pytest

from ci_bot.core.config.sources import Credential
from ci_bot.core.git.blobs import Blobs
from ci_bot.flux.fetching import failures
from ci_bot.flux.fetching.last_resolved import LastResolved
from ci_bot.flux.sources import GitRef, OciRef
from tests.support.hosts import PASSWORD, USER, chart_files

KINDS = {
    "git": lambda fetcher, host, v: fetcher.git(f"{host.url}/git/app", GitRef(tag=v)),
    "artifact": lambda fetcher, host, v: fetcher.oci(f"{host.oci}/app", OciRef(tag=v)),
    "chart": lambda fetcher, host, v: fetcher.chart(f"{host.url}/charts", "web", v),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_version_or_else_the_last_and_only_with_the_same_login(host, review, kind):
    fetch, repo, host.private = KINDS[kind], host.repository("app"), True
    fetcher = review(credentials=(Credential(host.authority, USER, PASSWORD),))
    with pytest.raises(failures.Offline):
        fetch(LastResolved(fetcher.settings, Blobs()), host, "1.0.0")
    for version in ("1.0.0", "1.1.0"):
        host.publish(files := chart_files(version=version))
        host.push_files("app", version, files)
        repo.commit(files)
        repo.git("tag", version)
    first, last = (fetch(fetcher, host, version) for version in ("1.0.0", "1.1.0"))

    host.requests.clear()
    for version, expected in {"1.0.0": first, "2.0.0": last}.items():
        found = fetch(LastResolved(fetcher.settings, Blobs()), host, version)
        assert (found.revision, found.tag) == (expected.revision, expected.tag)
        assert found.tree.text("Chart.yaml") == expected.tree.text("Chart.yaml")
        with pytest.raises(failures.Offline):
            fetch(LastResolved(replace(fetcher.settings, credentials=()), Blobs()), host, version)
    assert not host.requests
