"""The guards. Every name here is answered by a stand-in, and every connection is to loopback."""

import pytest

from ci_bot.core.config.sources import Credential, SourceSettings
from ci_bot.core.git.blobs import Blobs
from ci_bot.flux.fetching import failures
from ci_bot.flux.fetching.fetcher import Fetcher
from ci_bot.flux.fetching.policy import Policy, Url
from ci_bot.flux.sources import GitRef, OciRef, without_user
from tests.support.hosts import BASIC, PASSWORD, USER

MAIN = GitRef(branch="main")


def addresses(url, answers, *allow):
    """Only decides: `Policy` has no way to connect."""
    return Policy(SourceSettings(allow=allow), lambda _: answers).addresses(Url.parse(url))


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "192.168.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0"),
        *("224.0.0.1", "::1", "fd00::1", "fe80::1", "::ffff:10.0.0.1", "64:ff9b::a00:1"),
    ],
)
def test_only_public_addresses_pass(address):
    assert addresses("https://a.test", [address, "11.0.0.1"]) == ["11.0.0.1"]
    with pytest.raises(failures.NotAllowed, match="not a public address"):
        addresses("https://a.test", [address])


def test_the_allow_list():
    inside = ["10.1.2.3"]
    for url, entry in [
        ("https://a.test", "A.test"),
        ("https://a.test", "a.test:443"),
        ("https://b.a.test", "*.a.test"),
        ("https://a.test:8443", "10.0.0.0/8"),
        ("http://a.test", "http://a.test"),
    ]:
        assert addresses(url, inside, entry) == inside
    for url, entry in [
        ("https://a.test:8443", "a.test"),
        ("https://aa.test", "*.a.test"),
        ("http://a.test", "a.test"),
        ("http://a.test", "10.0.0.0/8"),
        ("https://a.test@b.test", "a.test"),
    ]:
        with pytest.raises(failures.NotAllowed):
            addresses(url, inside, entry)


def test_credentials_are_not_sent_in_clear_or_to_another_port():
    policy = Policy(SourceSettings(credentials=(Credential("a.test", "u", "p"),)), list)
    assert policy.credential(Url.parse("https://A.test./x"))
    for url in ("http://a.test", "https://a.test:8443", "https://b.a.test"):
        assert not policy.credential(Url.parse(url))


def test_a_url_is_shown_without_its_token():
    assert without_user("https://me:token@a.test/x@y") == "https://a.test/x@y"


def test_a_private_address_gets_no_connection(review, host):
    fetcher = review(allow=())
    for attempt in (
        lambda: fetcher.file(f"{host.url}/a"),
        lambda: fetcher.git(f"{host.url}/git/app", MAIN),
        lambda: fetcher.oci(f"{host.oci}/app", OciRef()),
    ):
        with pytest.raises(failures.NotAllowed) as refused:
            attempt()
        assert host.authority in refused.value.hint
    assert not host.requests


def test_a_redirect_is_checked_too(review, host, other, plain):
    host.redirects = {"/git/": f"{other.url}/git/", "/plain": plain.url}
    fetcher = review(allow=(host.authority, plain.authority))
    with pytest.raises(failures.NotAllowed):
        fetcher.git(f"{host.url}/git/app", MAIN)
    with pytest.raises(failures.NotAllowed):
        fetcher.file(f"{host.url}/plain")
    assert not other.requests
    assert not plain.requests


def test_the_address_that_was_checked_is_the_one_that_is_used(host, certificate):
    host.files["/a"] = b"content"
    answers = iter([["127.0.0.1"], ["127.0.0.2"]])
    settings = SourceSettings(allow=("127.0.0.1/32",), ca_files=(certificate,))
    fetcher = Fetcher(settings, Blobs(), lambda _: next(answers))
    assert fetcher.file(f"{host.url}/a") == b"content"
    with pytest.raises(failures.NotAllowed):
        fetcher.file(f"{host.url}/b")


def test_credentials_do_not_follow_a_redirect(review, host, other):
    other.repository("app").commit({"a": ""})
    other.files["/a"] = b"content"
    host.redirects = {"/": f"{other.url}/"}
    fetcher = review(credentials=(Credential(host.authority, USER, PASSWORD),))
    assert fetcher.file(f"{host.url}/a") == b"content"
    assert fetcher.git(f"{host.url}/git/app", MAIN).tree.files
    assert {request.authorization for request in host.requests} == {BASIC}
    assert {request.authorization for request in other.requests} == {None}


def test_a_registry_cannot_borrow_the_credentials_of_another_host(review, host, other):
    host.push_files("app", "latest", {"a": ""})
    host.private = other.private = True
    host.realm = f"{other.url}/token"
    own, theirs = (Credential(server.authority, USER, PASSWORD) for server in (host, other))
    for credentials in ((own,), (theirs,)):
        with pytest.raises(failures.Denied):
            review(credentials=credentials).oci(f"{host.oci}/app", OciRef())
    assert {request.authorization for request in other.requests} == {None}
    assert review(credentials=(own, theirs)).oci(f"{host.oci}/app", OciRef()).tree.files


def test_an_untrusted_certificate(review, host):
    with pytest.raises(failures.Untrusted) as untrusted:
        review(ca_files=()).file(f"{host.url}/a")
    assert "ca_file" in untrusted.value.hint


def test_git_uses_no_other_transport(review, host):
    repo = host.repository("app")
    repo.commit({"a": ""})
    for url in (
        f"file://{repo.path}",
        str(repo.path),
        "ext::true",
        "--help",
        "git://sources.test/a",
    ):
        for own_machine in (False, True):
            with pytest.raises(failures.Broken, match="not a URL that Flux can clone"):
                review(own_machine=own_machine).git(url, MAIN)


def test_a_proxy_carries_the_request(review, plain):
    plain.files["http://sources.test/a"] = b"through the proxy"
    fetcher = review(proxy=plain.url, allow=("http://sources.test",))
    assert fetcher.file("http://sources.test/a") == b"through the proxy"
    with pytest.raises(failures.NotAllowed):
        fetcher.file("https://other.test/a")
