import pytest

from ci_bot.core.config.sources import Credential
from ci_bot.flux.fetching import failures
from ci_bot.flux.sources import parse_remote_base
from tests.support.hosts import PASSWORD, USER


@pytest.mark.parametrize(
    ("entry", "repository", "folder", "ref"),
    [
        ("https://a.test/o/r//x/y?ref=v1", "https://a.test/o/r", "x/y", "v1"),
        ("https://a.test/o/r/x/y?version=v1", "https://a.test/o/r", "x/y", "v1"),
        ("git::https://a.test/g/s/r.git/x", "https://a.test/g/s/r.git", "x", "HEAD"),
        ("https://a.test/o/p/_git/r/x?ref=a/b", "https://a.test/o/p/_git/r", "x", "a/b"),
        ("github.com/o/r/x", "https://github.com/o/r", "x", "HEAD"),
        ("git@a.test:o/r.git", "git@a.test:o/r.git", "", "HEAD"),
        ("ssh://git@a.test:22/o/r//x/", "ssh://git@a.test:22/o/r", "x", "HEAD"),
    ],
)
def test_forms(entry, repository, folder, ref):
    base = parse_remote_base(entry)
    assert (base.repository, base.folder, base.ref) == (repository, folder, ref)


@pytest.mark.parametrize("entry", ["a/b", "../a", "https://a.test/x", "https://a.test/o/r//../x"])
def test_what_is_no_repository(entry):
    assert parse_remote_base(entry) is None


def test_files_and_folders(review, host):
    host.files["/a/b/crd.yaml"] = b"kind: A"
    host.repository("app").commit({"base/a.yaml": "kind: B"})
    file = review().remote(f"{host.url}/a/b/crd.yaml")
    assert file.tree.text(file.path) == "kind: A"
    for entry in ("git/app//base?ref=main", "git/app/base"):
        folder = review().remote(f"{host.url}/{entry}")
        assert list(folder.tree.files_under(folder.path)) == ["base/a.yaml"]
    for entry, words in {"git/app//x": "no folder `x`", "a/b/c.yaml": "does not exist"}.items():
        with pytest.raises(failures.Broken, match=words):
            review().remote(f"{host.url}/{entry}")


def test_credentials_are_never_used(review, host):
    repo = host.repository("app")
    commit = repo.commit({"a.yaml": ""})
    host.private = True
    fetcher = review(credentials=(Credential(host.authority, USER, PASSWORD),))
    for entry in (f"{repo.url}?ref={commit}", "git@sources.test:git/app"):
        with pytest.raises(failures.Denied):
            fetcher.remote(entry)
    assert {request.authorization for request in host.requests} == {None}


def test_a_sign_in_page_is_not_taken_for_a_file(review, host):
    host.files["/a/b/crd.yaml"] = b"\n<!DOCTYPE html><title>Sign in: here</title>"
    with pytest.raises(failures.Denied):
        review().remote(f"{host.url}/a/b/crd.yaml")


@pytest.mark.parametrize("offline", [False, True])
def test_a_reserved_name_fails_without_a_look_up(review, resolver, offline):
    for entry in ("https://a.invalid/o/r.git//x", "https://a.invalid/x.yaml", "git@a.invalid:o/r"):
        with pytest.raises(failures.ConnectionRefused, match="does not resolve"):
            review(offline=offline).remote(entry)
    assert not resolver.asked
