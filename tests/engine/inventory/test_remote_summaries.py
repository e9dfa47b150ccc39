"""What is known of a chart from elsewhere ends when its source gives another."""

import time

import pytest
import time_machine

from ci_bot.core.config.sources import SourceSettings
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import ANY, ObjectId
from ci_bot.engine.builds.context import BuildContext
from ci_bot.engine.discovery.clusters import clusters_of
from tests.support.both_ways import forget_summaries
from tests.support.charts import from_repository, online, release, source, under
from tests.support.hosts import chart_files
from tests.support.repos import config_map
from tests.support.reviews import changes, fleet

LOOPBACK = SourceSettings(allow=("http://127.0.0.1:*",), attempts=1)
FROM_GIT = {"sourceRef": {"kind": "GitRepository", "name": "charts"}}


def making(name, version="1.0.0"):
    return chart_files(version=version, templates={"a.yaml": config_map(name, "shop")})


def made(files):
    with BuildContext(LOOPBACK) as context:
        [view] = clusters_of(Tree.of(files), context)
        patterns = (ObjectId(ANY, "ConfigMap", "shop", name) for name in ("one", "two"))
        return [found.id.name for each in patterns for found in view.matching(each)]


def tagged(host, name, version):
    repo = host.repository("charts")
    repo.commit(under("charts/web", making(name, version)))
    repo.git("tag", version)
    return repo.url


@pytest.fixture(autouse=True)
def _cold(_own_cache):
    forget_summaries()


def test_a_range_of_chart_versions_moves(plain):
    charts = source("HelmRepository", "charts", f"{plain.url}/charts")
    files = fleet() | {"apps/charts.yaml": charts, "apps/web.yaml": from_repository("^1.0.0")}
    plain.publish(making("one"))
    assert made(files) == ["one"]

    plain.publish(making("two", "1.1.0"))

    with time_machine.travel(time.time() + 3600):
        assert made(files) == ["two"]


def test_a_range_of_tags_moves(plain):
    url = tagged(plain, "one", "1.0.0")
    charts = source("GitRepository", "charts", url, ref={"semver": ">=1.0.0"})
    files = fleet() | {"apps/charts.yaml": charts, "apps/web.yaml": release(chart=FROM_GIT)}
    assert made(files) == ["one"]

    tagged(plain, "two", "1.1.0")

    with time_machine.travel(time.time() + 3600):
        assert made(files) == ["two"]


@pytest.mark.parametrize("is_included", [False, True])
def test_another_tag_reaches_the_release(plain, is_included):
    url, _ = tagged(plain, "one", "1.0.0"), tagged(plain, "two", "1.1.0")
    name, files = "charts", fleet() | {"apps/web.yaml": release(chart=FROM_GIT)}
    if is_included:
        name, outer = "inner", plain.repository("outer")
        outer.commit({"README.md": ""})
        include = {"repository": {"name": name}, "fromPath": "charts", "toPath": "charts"}
        files["apps/outer.yaml"] = source(
            "GitRepository", "charts", outer.url, ref={"branch": "main"}, include=[include]
        )
    before, after = (
        files | {"apps/charts.yaml": source("GitRepository", name, url, ref={"tag": tag})}
        for tag in ("1.0.0", "1.1.0")
    )

    assert (made(before), made(after)) == (["one"], ["two"])
    assert "prod added ConfigMap/shop/two" in changes(online(before, after))


def test_what_stands_in_during_an_outage_is_not_kept(plain):
    charts = source("HelmRepository", "charts", f"{plain.url}/charts")
    old, new = (
        fleet() | {"apps/charts.yaml": charts, "apps/web.yaml": from_repository(version)}
        for version in ("1.0.0", "1.1.0")
    )
    plain.publish(making("one"))
    assert made(old) == ["one"]
    plain.publish(making("two", "1.1.0"))
    plain.failures_left = 100
    assert made(new) == ["one"]

    plain.failures_left = 0

    assert made(new) == ["two"]
