import json
import os
from dataclasses import replace

import pytest

from ci_bot.core.config.service_loader import load
from ci_bot.core.config.source_loader import for_the_service
from ci_bot.core.git.blobs import Blobs
from ci_bot.flux.fetching import failures
from ci_bot.flux.fetching.fetcher import Fetcher
from ci_bot.flux.sources import OciRef
from tests.support.hosts import PASSWORD, USER

WORKS = f"""echo '{json.dumps({"Username": USER, "Secret": PASSWORD})}'"""


@pytest.fixture
def pull(plain):
    plain.push_files("app", "latest", {"a": ""})
    plain.private = True
    return lambda settings: Fetcher(settings, Blobs()).oci(f"{plain.oci}/app", OciRef()).tree.files


@pytest.fixture
def service(plain):
    def settings(repository="a/fleet", **sources):
        given = {f"CI_BOT_SOURCES_{name.upper()}": str(value) for name, value in sources.items()}
        given |= {"CI_BOT_SOURCES_ALLOW": plain.url, "CI_BOT_GITEA_REPOSITORIES": "a/fleet a/*"}
        return for_the_service(load(None, given), "gitea", repository)

    return settings


@pytest.fixture
def docker(tmp_path, monkeypatch, service):
    """Settings with this config.json, and the helper `own`, which notes what it is asked."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def settings(script=WORKS, **config):
        helper = tmp_path / "docker-credential-own"
        helper.write_text(f'#!/bin/sh\necho "$1 $(cat)" >> {tmp_path}/asked\n{script}\n')
        helper.chmod(0o755)
        (tmp_path / "config.json").write_text(json.dumps(config))
        return service(docker_config=tmp_path / "config.json")

    return settings


def test_a_renewed_password_is_used_and_keeps_the_cache(plain, pull, service, tmp_path):
    (file := tmp_path / "token").write_text("expired")
    listed = json.dumps([{"host": plain.authority, "username": USER, "password_file": str(file)}])
    settings = service(credentials=listed)
    with pytest.raises(failures.CredentialsRefused):
        pull(settings)
    file.write_text(f"{PASSWORD}\n")
    assert pull(settings)
    plain.requests.clear()
    restarted = service(credentials=listed)
    file.unlink()
    assert pull(restarted)
    assert plain.downloads() == []


@pytest.mark.parametrize("kind", ["credentials", "docker_config"])
def test_another_repository_gets_neither_the_login_nor_its_downloads(
    plain, pull, service, tmp_path, kind
):
    login = {"username": USER, "password": PASSWORD}
    (file := tmp_path / "config.json").write_text(json.dumps({"auths": {plain.authority: login}}))
    given = {
        kind: json.dumps([login | {"host": plain.authority}]) if kind == "credentials" else file
    }
    served, stranger = service(**given), service("a/other", **given)
    digest = Fetcher(served, Blobs()).oci(f"{plain.oci}/app", OciRef()).revision

    plain.requests.clear()
    for settings in (stranger, replace(stranger, offline=True)):
        for ref in (OciRef(), OciRef(digest=digest)):
            with pytest.raises((failures.Denied, failures.Offline)):
                Fetcher(settings, Blobs()).oci(f"{plain.oci}/app", ref)
    assert {request.authorization for request in plain.requests} == {None}
    assert pull(replace(served, offline=True))


def test_each_way_in_which_docker_keeps_a_login(plain, pull, docker, tmp_path):
    host = plain.authority
    assert pull(docker(auths={host: {"username": USER, "password": PASSWORD}}))
    assert pull(docker(credHelpers={host: "own"}, credsStore="absent", auths={host: {}}))
    assert pull(docker(credsStore="own", auths={f"https://{host}": {}}))
    assert (tmp_path / "asked").read_text() == f"get {host}\nget https://{host}\n"


def test_the_service_follows_docker_config(plain, pull, docker, service, tmp_path, monkeypatch):
    docker(credHelpers={plain.authority: "own"})
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert pull(service())


def test_no_helper_runs_for_a_fork_or_an_unlisted_host(plain, pull, docker, tmp_path):
    for make in (
        lambda: docker(credHelpers={plain.authority: "own"}).for_a_fork(),
        lambda: docker(credsStore="own", auths={"other.test": {}}),
    ):
        with pytest.raises(failures.Denied) as denied:
            pull(make())
        assert not denied.value.transient
    assert not (tmp_path / "asked").exists()


@pytest.mark.parametrize(
    ("helper", "script", "said"),
    [
        ("own", f"echo {PASSWORD}; exit 1", "`docker-credential-own` failed"),
        ("own", f"echo {PASSWORD}", "`docker-credential-own` failed"),
        ("absent", "", "`docker-credential-absent` is not installed"),
    ],
)
def test_a_failing_helper_is_named_and_not_quoted(plain, pull, docker, helper, script, said):
    settings = docker(script, credHelpers={plain.authority: helper})
    with pytest.raises(failures.CredentialsRefused, match=said) as refused:
        pull(settings)
    assert PASSWORD not in refused.value.message + refused.value.hint
    plain.private = False
    assert pull(settings)
