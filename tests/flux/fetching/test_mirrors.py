import json

import pytest

from ci_bot.core.config.service_loader import BadSettings, load
from ci_bot.core.config.source_loader import for_the_service
from ci_bot.flux.fetching import failures
from ci_bot.flux.fetching.mirrors import rewritten
from ci_bot.flux.sources import GitRef, OciRef
from tests.support.hosts import chart_files


def with_mirrors(pairs):
    listed = [{"prefix": prefix, "replacement": other} for prefix, other in pairs.items()]
    return for_the_service(load(None, {"CI_BOT_SOURCES_MIRRORS": json.dumps(listed)}))


def test_which_prefix_wins():
    settings = with_mirrors(
        {"a.test": "m.test/a", "oci://a.test/x/": "m.test/x", "docker.io": "m.test/hub"}
        | {"https://a.test": "https://a.test/copy"}
    )
    for url, asked in {
        "oci://a.test/x/web": "oci://m.test/x/web",
        "oci://a.test/xy": "oci://m.test/a/xy",
        "oci://a.test.other.test/x": "oci://a.test.other.test/x",
        "oci://registry-1.docker.io/b/c": "oci://m.test/hub/b/c",
        "https://me:secret@a.test/x": "https://a.test/copy/x",
        "https://a.test/copy/x": "https://a.test/copy/x",
    }.items():
        assert rewritten(url, settings) == asked


@pytest.mark.parametrize("other", ["https://m.test", "me:hunter2@m.test", "", "ftp://m.test"])
def test_a_mistake_names_the_setting(other):
    with pytest.raises(BadSettings, match="CI_BOT_SOURCES_MIRRORS") as mistake:
        with_mirrors({"a.test": other})
    assert "hunter2" not in str(mistake.value)


def test_only_the_mirror_is_asked(host, review, resolver):
    host.push_chart(chart_files())
    host.publish(chart_files())
    index = host.files["/charts/index.yaml"]
    host.files["/charts/index.yaml"] = index.replace(b"- web-", b"- https://up.test/charts/web-")
    commit = host.repository("app").commit({"a": ""})
    mirrors = with_mirrors({"up.test": host.oci, "https://up.test": host.url}).mirrors
    fetcher = review(mirrors=mirrors)

    assert fetcher.chart("oci://up.test", "web", "1.x").revision == "1.0.0"
    assert fetcher.chart("https://up.test/charts", "web", "1.x").revision == "1.0.0"
    assert fetcher.oci("oci://up.test/web", OciRef(tag="1.0.0")).tree.files
    assert fetcher.git("https://up.test/git/app", GitRef(commit)).tree.files
    for repository in ("oci://up.test", "https://up.test/charts"):
        with pytest.raises(failures.Unavailable, match="its mirror does not have it"):
            fetcher.chart(repository, "web", "2.0.0")
    assert set(resolver.asked) == {"sources.test"}
