import pytest

from tests.support.charts import from_repository, release, source
from tests.support.repos import config_map
from tests.support.reviews import fleet, loud, only, reviewed

HEX = "9e" * 32
BASE = fleet() | {"apps/a.yaml": config_map("a")}


def oci(url="oci://registry.example.com:5000/web", name="web", **ref):
    return source("OCIRepository", name, url, ref=ref)


def git(name="web", **ref):
    return source("GitRepository", name, "https://git.example.com/web", ref=ref)


def chart(version, url="https://charts.example.com", **spec):
    return f"{source('HelmRepository', 'charts', url, **spec)}---\n{from_repository(version)}"


def test_a_digest_without_its_algorithm_is_one_finding_for_all_its_users():
    user = release(chartRef={"kind": "OCIRepository", "name": "web"})
    change = {"apps/web.yaml": oci(digest=HEX), "apps/user.yaml": user}

    found = only(reviewed(BASE, change), "source-never-resolves")

    assert (found.severity, found.fix.text.strip()) == ("error", f"digest: sha256:{HEX}")


@pytest.mark.parametrize(
    "text",
    [
        oci(digest="sha256:9e56"),
        oci(semver="latest"),
        oci(tag=">=1.0.0"),
        oci("oci://registry.example.com/web:1.0.0", tag="1.0.0"),
        git(commit="9e5642b"),
        git(branch="release/*"),
        chart(">=1.0 and <2"),
        chart("latest"),
    ],
)
def test_never_resolves(text):
    only(reviewed(BASE, {"apps/web.yaml": text}), "source-never-resolves")


def test_near_misses():
    texts = [
        oci(name="a", digest=f"sha256:{HEX}", semver="ignored"),
        oci(name="b", tag=f"1.0.0@sha256:{HEX}"),
        oci(name="c", semver=">= 1.2, < 2.0.0-0 || 3.x"),
        oci(name="d", digest="${DIGEST}"),
        git("a", branch="release/1.2"),
        git("b", commit="9e" * 20),
        chart("latest", "oci://registry.example.com/charts", type="oci"),
    ]
    base = BASE | fleet(postBuild={"substituteFrom": [{"kind": "Secret", "name": "outside"}]})

    assert loud(reviewed(base, {"apps/web.yaml": "---\n".join(texts)})) == []


def test_an_old_flaw_does_not_block():
    base = BASE | {"apps/web.yaml": oci(digest=HEX)}

    assert reviewed(base, {"apps/a.yaml": config_map("a", b="c")}).verdict == "pass"
