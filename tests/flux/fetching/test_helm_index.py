import json

import pytest
import yaml

from ci_bot.flux.fetching import failures
from tests.support.hosts import chart_files


@pytest.fixture
def charts(host):
    for version in ("1.9.0", "1.10.0", "v1.11.0", "2.0.0-rc.1", "1.10"):
        host.publish(chart_files(version=version))
    host.publish(chart_files("web-ui", "7.0.0"))
    return f"{host.url}/charts"


@pytest.mark.parametrize("spelling", [yaml.safe_dump, json.dumps])
def test_versions_are_chosen_as_flux_chooses(charts, review, host, spelling):
    index = yaml.safe_load(host.files["/charts/index.yaml"])
    host.files["/charts/index.yaml"] = spelling(index).encode()
    fetcher = review()
    wanted = {"": "v1.11.0", "1.11.0": "v1.11.0", "<1.11": "1.10.0", "1.10": "1.10"}
    for version, chosen in (wanted | {">=2.0.0-0": "2.0.0-rc.1"}).items():
        assert fetcher.chart(charts, "web", version).revision == chosen
    assert sum(request.path.endswith("index.yaml") for request in host.requests) == 1


def test_what_does_not_exist_is_missing(charts, review, host):
    with pytest.raises(failures.NotFound, match=r"no version `3\.0\.0`") as missing:
        review().chart(charts, "web", "3.0.0")
    assert missing.value.hint.endswith("The newest are `v1.11.0`, `1.10.0` and `1.9.0`.")
    with pytest.raises(failures.NotFound, match="no chart `api`"):
        review().chart(charts, "api", "")
    with pytest.raises(failures.NoSuchRepository):
        review().chart(host.url, "web", "")


def test_an_oci_url_in_an_index_is_refused(review, host):
    entry = f"{{version: 1.0.0, urls: ['{host.oci}/web:1.0.0']}}"
    host.files["/index.yaml"] = f"entries: {{web: [{entry}]}}".encode()
    with pytest.raises(failures.Broken, match="`oci://` URL"):
        review().chart(host.url, "web", "1.0.0")


def test_an_old_index_in_the_cache_proves_nothing(charts, review, host):
    review().chart(charts, "web", "1.9.0")
    host.publish(chart_files(version="3.0.0"))
    with pytest.raises(failures.Offline):
        review(offline=True).chart(charts, "web", "3.0.0")
    assert review().chart(charts, "web", "3.0.0").revision == "3.0.0"


@pytest.mark.parametrize("page", [b"<html>Sign in</html>", b"[" * 100_000, b"{"], ids=len)
def test_a_page_that_is_no_index_is_no_error(review, host, page):
    host.files["/index.yaml"] = page
    with pytest.raises(failures.Unavailable, match="not a Helm index"):
        review().chart(host.url, "web", "")
