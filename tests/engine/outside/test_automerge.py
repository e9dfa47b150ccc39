"""A bump that cannot be judged waits for a person, with no settings."""

import pytest

from ci_bot.core.config.sources import Mirror
from tests.support.charts import from_repository, greeter, online, release, source
from tests.support.reviews import fleet


@pytest.mark.parametrize(
    ("obstacle", "is_held"),
    [
        ("credentials", True),
        ("mirror", True),
        ("offline", False),
        ("declared", False),
        (None, False),
    ],
)
def test_a_bump_that_cannot_be_fetched_is_held_unless_the_user_says_so(plain, obstacle, is_held):
    for version in ("1.0.0", "1.1.0"):
        plain.publish(greeter(version, version=version))
    plain.private = obstacle == "credentials"
    mirrors = (Mirror(f"{plain.url}/charts", f"{plain.url}/empty"),) if obstacle == "mirror" else ()
    sources = {"offline": obstacle == "offline", "mirrors": mirrors}
    sources["out_of_sight"] = (plain.authority,) if obstacle == "declared" else ()
    base = fleet() | {
        "apps/source.yaml": source("HelmRepository", "charts", f"{plain.url}/charts"),
        "apps/web.yaml": from_repository("1.0.0"),
    }

    report = online(base, {"apps/web.yaml": from_repository("1.1.0")}, sources)

    assert (report.held, report.has_errors) == (is_held, False)


def test_a_further_version_is_a_further_stake_and_an_interval_is_none(plain):
    def at(tag, **spec):
        oci = source("OCIRepository", "web", f"{plain.oci}/web", ref={"tag": tag}, **spec)
        return {"apps/oci.yaml": oci}

    plain.private = True
    web = {"apps/web.yaml": release(chartRef={"kind": "OCIRepository", "name": "web"})}
    base = fleet() | web | at("1.0.0")

    [first], [second] = (online(base, at(tag)).holding for tag in ("1.1.0", "1.2.0"))

    assert first.stakes != second.stakes
    assert online(base, at("1.0.0", interval="5m")).verdict == "pass"
