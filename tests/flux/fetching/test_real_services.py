"""What hosted registries and closed networks are reported to do, played on loopback."""

import socket
import ssl
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from ci_bot.core.config.sources import Credential, SourceSettings
from ci_bot.core.git.blobs import Blobs
from ci_bot.flux.fetching import connections, failures, http
from ci_bot.flux.fetching.failures import Cause
from ci_bot.flux.fetching.fetcher import Fetcher
from ci_bot.flux.sources import GitRef, OciRef
from tests.support.hosts import BASIC, PASSWORD, USER, Host, Proxy, chart_files, from_plain_openssl

MAIN = GitRef(branch="main")


def failure_of(fetch, *arguments):
    with pytest.raises(failures.FetchFailed) as raised:
        fetch(*arguments)
    return raised.value


def logins(*servers, password=PASSWORD):
    return tuple(Credential(each.authority, USER, password) for each in servers)


@pytest.fixture
def pauses(monkeypatch):
    """In place of sleeping, and the clock moves on by them."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept))
    monkeypatch.setattr(http, "time", clock)
    return slept


@pytest.mark.parametrize("service", ["ghcr", "docker hub"])
def test_a_misspelt_chart_is_refused_to_flux_too(host, review, service):
    host.push_chart(chart_files())
    host.like = service
    for credentials in ((), logins(host), logins(host, password="expired")):
        fetcher = review(credentials=credentials)
        assert fetcher.chart(host.oci, "web", "1.0.0").revision == "1.0.0"
        assert failure_of(fetcher.chart, host.oci, "wbe", "1.0.0").cause is Cause.REFUSED
        assert failure_of(fetcher.chart, host.oci, "web", "1.0.1").cause is Cause.BROKEN


def test_a_misspelt_repository_on_github_is_refused_and_an_old_login_hides_nothing(host, review):
    host.repository("app").commit({"a": ""})
    host.like = "github"
    for credentials in ((), logins(host, password="expired")):
        fetcher = review(credentials=credentials)
        assert fetcher.git(f"{host.url}/git/app", MAIN).tree.files
        assert failure_of(fetcher.git, f"{host.url}/git/ap", MAIN).cause is Cause.REFUSED


@pytest.mark.parametrize("name", ["registry.sources.test", "sources.test"])
def test_gitlab_gets_the_login_of_its_registry(host, review, tmp_path, certificate, name):
    with Host(tmp_path / "registry", host.registry_port, certificate, name) as registry:
        registry.push_files("app", "latest", {"a": ""})
        registry.realm, registry.private = f"{host.url}/token", True
        host.like, host.private = "docker hub", True
        assert review(credentials=logins(registry)).oci(f"{registry.oci}/app", OciRef()).tree.files
        assert [request.authorization for request in host.requests] == [BASIC]

        host.requests.clear()
        failure_of(review(credentials=logins(host)).oci, f"{registry.oci}/app", OciRef())
        assert {request.authorization for request in host.requests} == {None}


@pytest.mark.parametrize("service", ["ghcr", "docker hub"])
def test_a_login_that_was_not_sent_is_not_called_refused(host, other, review, service):
    host.push_files("app", "latest", {"a": ""})
    host.realm, host.private = f"{other.url}/token", True
    other.like, other.private = service, True
    failure = failure_of(review(credentials=logins(host)).oci, f"{host.oci}/app", OciRef())
    assert f"takes its logins at `{other.authority}`, to which ci-bot sent none" in failure.message
    assert not failure.transient


@pytest.mark.parametrize("status", [429, 503, 403])
def test_retry_after_is_honoured_up_to_a_limit(host, review, pauses, status):
    host.files["/a"] = b"content"
    host.failures_left, host.failure = 4, (status, {"Retry-After": "7"})
    assert review().file(f"{host.url}/a") == b"content"
    assert pauses == [7] * 4

    pauses.clear()
    host.failures_left, fetcher = 100, review(wait_seconds=20)
    for name in "bc":
        failure = failure_of(fetcher.file, f"{host.url}/{name}")
        assert (failure.cause, pauses) == (Cause.OUTAGE, [7, 7])
    assert "wait_seconds" in failure.hint


def test_other_ways_to_say_later(host, review, pauses):
    date = {"date": formatdate(1000, usegmt=True), "retry-after": formatdate(1009, usegmt=True)}
    assert connections._retry_after(date) == 9
    for answer in (
        (429, {"Retry-After": "0"}),
        (429, {"Retry-After": "9" * 400}),
        (429, {"Retry-After": "soon"}),
        (403, {"X-RateLimit-Remaining": "0"}),
    ):
        host.requests.clear()
        host.failures_left, host.failure = 100, answer
        assert failure_of(review().file, f"{host.url}/a").cause is Cause.OUTAGE
        assert len(host.requests) < 10


def test_a_cached_exact_version_needs_no_answer_and_no_counted_request(host, review, pauses):
    host.push_chart(chart_files())
    host.publish(chart_files())
    repo = host.repository("app")
    repo.commit({"a": ""})
    repo.git("tag", "v1.0.0")
    host.like = "docker hub"

    def fetches(version, ref):
        return [
            lambda: review().chart(host.oci, "web", version),
            lambda: review().chart(f"{host.url}/charts", "web", version),
            lambda: review().git(repo.url, ref),
        ]

    exact, moving = fetches("1.0.0", GitRef(tag="v1.0.0")), fetches("1.x", MAIN)
    revisions = [fetch().revision for fetch in exact + moving]
    host.requests.clear()
    exact[0]()
    assert {each.method for each in host.requests if "/v2/" in each.path} == {"HEAD"}

    host.failures_left, host.failure = 1000, (429, {"Retry-After": "3600"})
    assert [fetch().revision for fetch in exact] == revisions[:3]
    assert {failure_of(fetch).cause for fetch in moving} == {Cause.OUTAGE}

    host.failures_left, host.private = 0, True
    assert {failure_of(fetch).cause for fetch in exact} == {Cause.REFUSED}


@pytest.fixture
def proxy():
    with Proxy() as server:
        yield server


@pytest.fixture(params=[socket.EAI_NONAME, socket.EAI_AGAIN])
def closed_network(request, proxy, certificate):
    """The service's default policy, where only the proxy can look names up."""

    def resolver(_):
        raise socket.gaierror(request.param, "no name server")

    return Fetcher(SourceSettings(proxy=proxy.url, ca_files=(certificate,)), Blobs(), resolver)


def test_behind_a_proxy_names_need_not_resolve(host, closed_network):
    host.push_chart(chart_files())
    host.publish(chart_files())
    commit = host.repository("app").commit({"a": ""})
    for repository in (host.oci, f"{host.url}/charts"):
        assert closed_network.chart(repository, "web", "1.x").revision == "1.0.0"
    assert closed_network.git(f"{host.url}/git/app", MAIN).revision == commit


def test_the_proxy_is_not_asked_for_what_is_plainly_private(host, proxy, closed_network, review):
    for start in ("https://127.0.0.1", "https://one", "https://a.b.svc", "http://sources.test"):
        url = f"{start}:{host.server_port}/a"
        assert failure_of(closed_network.file, url).cause is Cause.NOT_ALLOWED
    resolves_to_loopback = review(proxy=proxy.url, allow=())
    assert failure_of(resolves_to_loopback.file, f"{host.url}/a").cause is Cause.NOT_ALLOWED
    assert not proxy.asked


def test_the_bypass_list(host, other, proxy, review):
    fetcher = review(proxy=proxy.url, no_proxy=("sources.test",))
    for server in (host, other):
        server.repository("app").commit({"a": ""})
        assert fetcher.git(f"{server.url}/git/app", MAIN).tree.files
    assert set(proxy.asked) == {other.authority}


@pytest.mark.parametrize(
    ("status", "cause"), [(403, Cause.NOT_ALLOWED), (407, Cause.NO_LOGIN), (503, Cause.OUTAGE)]
)
def test_a_refusal_of_the_proxy_is_not_the_hosts(host, proxy, review, pauses, status, cause):
    proxy.status = status
    failure = failure_of(review(proxy=proxy.url).file, f"{host.url}/a")
    assert (failure.cause, "proxy" in failure.message) == (cause, True)


def test_an_authority_from_plain_openssl(tmp_path, review, monkeypatch):
    def as_from_python_3_13(made=ssl.create_default_context):
        context = made()
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    authority, signed = from_plain_openssl(tmp_path)
    with Host(tmp_path / "host", None, signed, "sources.test") as host:
        host.files["/a"] = b"content"
        assert review(ca_files=(authority,)).file(f"{host.url}/a") == b"content"
        assert failure_of(review().file, f"{host.url}/a").cause is Cause.UNTRUSTED
