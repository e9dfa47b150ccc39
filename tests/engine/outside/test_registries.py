"""What a source that cannot be fetched means for the verdict."""

import socket

import pytest

from ci_bot.core.config.sources import Credential, Mirror
from tests.support.charts import from_repository, greeter, online, source
from tests.support.hosts import PASSWORD, USER, closed_port
from tests.support.repos import config_map, flux_kustomization
from tests.support.reviews import fleet, reviewed

SOURCE, RELEASE, TEAM = "apps/source.yaml", "apps/web.yaml", "apps/team.yaml"
LOGIN = {"secretRef": {"name": "login"}}
GREETING = {"values": {"greeting": "hi"}}
UNRELATED = {"apps/other.yaml": config_map("other")}


@pytest.fixture(autouse=True)
def _own_cache_and_no_look_up(tmp_path, monkeypatch):
    real = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return real(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path / "cache"))


def ending(report):
    if any(each.blocks and not each.unchecked for each in report.findings):
        return "error"
    return "could not check" if report.has_errors else "held" if report.held else "pass"


def chart(url, version="1.0.0", name="web", release=None, **spec):
    spec |= {"type": "oci", "insecure": True} if url.startswith("oci://") else {}
    return {
        SOURCE: source("HelmRepository", "charts", url, **spec),
        RELEASE: from_repository(version, name, **release or {}),
    }


def team(url, ref="main", suspend=False, **spec):
    reference = {"kind": "GitRepository", "name": "team", "namespace": "shop"}
    return {
        SOURCE: source("GitRepository", "team", url, ref={"branch": ref}, **spec),
        TEAM: flux_kustomization("team", "./", sourceRef=reference, suspend=suspend),
    }


@pytest.mark.parametrize("service", ["ghcr", "docker hub"])
def test_a_misspelt_chart_is_an_error_unless_its_source_logs_in(plain, service):
    plain.push_chart(greeter())
    plain.like = service
    base, wrong = fleet() | chart(plain.oci), chart(plain.oci, name="wbe")
    assert ending(online(base, wrong)) == "error"
    own = {"credentials": (Credential(plain.authority, USER, PASSWORD),)}
    assert ending(online(base, wrong, own)) == "error"
    for login in (LOGIN, {"provider": "aws"}):
        assert ending(online(base, chart(plain.oci, name="wbe", **login))) == "held"


def test_a_misspelt_git_url_is_an_error_only_where_the_change_brings_it(plain):
    (repo := plain.repository("team")).commit({"a.yaml": config_map("a")})
    plain.like = "github"
    wrong = team(f"{repo.url}m")
    assert ending(online(fleet() | team(repo.url), wrong)) == "error"
    assert ending(online(fleet() | wrong, UNRELATED)) == "pass"
    assert ending(online(fleet() | wrong, team(f"{repo.url}m", "next"))) == "held"


def test_a_mirror_that_refuses_says_nothing_of_flux(plain):
    plain.private = True
    mirrors = {"mirrors": (Mirror("https://charts.test", plain.url),)}
    assert ending(online(fleet() | UNRELATED, chart("https://charts.test"), mirrors)) == "held"


@pytest.mark.parametrize("uses", [chart, team])
def test_a_new_host_that_does_not_resolve_holds(uses):
    files = uses("https://misspelt.test/a")
    assert ending(online(fleet() | UNRELATED, files)) == "held"
    assert ending(online(fleet() | files, UNRELATED)) == "pass"


@pytest.mark.parametrize("uses", [chart, team])
@pytest.mark.parametrize("repair", ["moved", "removed", "suspended"])
def test_a_source_that_is_gone_does_not_block_its_own_repair(plain, uses, repair):
    plain.publish(greeter())
    plain.repository("team").commit({"a.yaml": config_map("a")})
    with closed_port() as port:
        gone = f"http://127.0.0.1:{port}/a"
        paused = {"release": {"suspend": True}} if uses is chart else {"suspend": True}
        change = {
            "moved": uses(f"{plain.url}/{'charts' if uses is chart else 'git/team'}"),
            "removed": dict.fromkeys(uses(gone)),
            "suspended": uses(gone, **paused),
        }[repair]
        report = online(fleet() | UNRELATED | uses(gone), change)
    # What a removed Kustomization prunes cannot be seen, so a person may be asked.
    assert ending(report) in (("pass", "held") if uses is team else ("pass",))
    assert not report.transient


def test_an_outage_of_what_the_change_needs_is_no_answer():
    with closed_port() as port:
        url = f"http://127.0.0.1:{port}/a"
        assert ending(online(fleet() | chart(url), chart(url, "1.1.0"))) == "could not check"


@pytest.mark.parametrize("want", ["a login", "a name", "an allowed address"])
@pytest.mark.parametrize(
    ("uses", "edit"),
    [(chart, {"version": "1.1.0"}), (chart, {"release": GREETING}), (team, {"ref": "next"})],
    ids=["version", "values", "ref"],
)
def test_a_change_to_what_cannot_be_seen_holds_but_on_the_users_word(plain, want, uses, edit):
    plain.private = True
    url = {
        "a login": f"{plain.url}/git/a",
        "a name": "https://inside.test/a",
        "an allowed address": f"https://{plain.authority}/a".replace("127.0.0.1", "127.0.0.2"),
    }[want]
    base, change = fleet() | uses(url, **LOGIN), uses(url, **edit, **LOGIN)
    assert ending(online(base, change)) == "held"
    assert ending(online(base, UNRELATED)) == "pass"
    assert ending(reviewed(base, change)) == "pass"  # offline
    assert ending(online(base, change, {"out_of_sight": ("127.0.0.*", "inside.test")})) == "pass"
