"""The settings of docs/automerge.md, as that page prints them."""

import re
from pathlib import Path

import pytest

from ci_bot.core.config.sources import Mirror
from tests.support.charts import from_repository, greeter, online, release, source
from tests.support.reviews import fleet

PAGE = (Path(__file__).parents[3] / "docs/automerge.md").read_text()
FAIL_CLOSED = {".ci-bot.yaml": re.search(r"(?s)```yaml\n(.*?)```", PAGE)[1]}


def blocking(base, change, **sources):
    return [each.rule for each in online(base, change, sources).findings if each.blocks]


@pytest.mark.parametrize("obstacle", ["credentials", "offline", "mirror", "old version", None])
def test_a_bump_that_cannot_be_fetched_fails_closed(plain, obstacle):
    for version in ("1.1.0",) if obstacle == "old version" else ("1.0.0", "1.1.0"):
        plain.publish(greeter(version, version=version))
    plain.private = obstacle == "credentials"
    mirrors = (Mirror(f"{plain.url}/charts", f"{plain.url}/empty"),) if obstacle == "mirror" else ()
    sources = {"offline": obstacle == "offline", "mirrors": mirrors}
    base = fleet() | {
        "apps/source.yaml": source("HelmRepository", "charts", f"{plain.url}/charts"),
        "apps/web.yaml": from_repository("1.0.0"),
    }
    bump = {"apps/web.yaml": from_repository("1.1.0")}
    rules = {None: [], "old version": ["base-chart-not-rendered"]}

    assert blocking(base, bump, **sources) == []
    assert blocking(base | FAIL_CLOSED, bump, **sources) == rules.get(
        obstacle, ["chart-not-checked"]
    )


def test_so_does_the_bump_of_an_oci_repository(plain):
    def at(tag):
        return {
            "apps/oci.yaml": source("OCIRepository", "web", f"{plain.oci}/web", ref={"tag": tag})
        }

    plain.private = True
    web = {"apps/web.yaml": release(chartRef={"kind": "OCIRepository", "name": "web"})}
    assert blocking(fleet() | web | at("1.0.0") | FAIL_CLOSED, at("1.1.0")) == ["chart-not-checked"]
