import json

import pytest
import yaml

from ci_bot.flux.fetching import failures, helm_index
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


@pytest.fixture
def parsed(monkeypatch):
    """The size of each text that is parsed."""
    sizes, real = [], helm_index._parse
    monkeypatch.setattr(helm_index, "_parse", lambda text: sizes.append(len(text)) or real(text))
    return sizes


def test_an_unchanged_index_is_parsed_once_and_a_lost_copy_is_fetched_again(
    charts, review, parsed, tmp_path
):
    for version in ("1.9.0", "1.9.0", "1.x"):
        review().chart(charts, "web", version)
    assert len(parsed) == 1

    [copy] = (f for f in tmp_path.glob("cache/**/sources/*") if b"entries:" in f.read_bytes())
    copy.unlink()
    assert review().chart(charts, "web-ui", "").revision == "7.0.0"


@pytest.mark.parametrize(
    "style", [{}, {"indent": 4}, {"line_break": "\r\n"}, {"explicit_start": 1}]
)
def test_only_the_charts_own_part_is_parsed_and_none_for_a_wrong_name(
    charts, review, host, parsed, style
):
    host.publish(chart_files("123", "2.0.0", description="One.\n\nwbe:\n- two"))
    index = yaml.safe_load(host.files["/charts/index.yaml"]) | {"serverInfo": {"wbe": "a"}}
    host.files["/charts/index.yaml"] = whole = yaml.safe_dump(index, **style).encode()
    with pytest.raises(failures.NotFound, match="no chart `wbe`"):
        review().chart(charts, "wbe", "")
    assert not parsed
    for name, version in {"123": "2.0.0", "web-ui": "7.0.0"}.items():
        assert review().chart(charts, name, "").revision == version
    assert sum(parsed) < len(whole) / 2


@pytest.mark.parametrize(
    "entries",
    [
        "  a: []\n  web: [ENTRY]\n",
        "  a:\n  - &shared ENTRY\n  web:\n  - *shared\n",
        "  a: []\n# note\n  ? web\n  : - ENTRY\n",
        "  # note\n    web:\n    - ENTRY\n",
    ],
)
def test_a_chart_is_not_missed_in_an_unusual_layout(charts, review, host, entries):
    entry = "{version: 1.9.0, urls: [web-1.9.0.tgz]}"
    host.files["/charts/index.yaml"] = f"entries:\n{entries}".replace("ENTRY", entry).encode()
    assert review().chart(charts, "web", "").revision == "1.9.0"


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
