"""A server on loopback stands in for Kubernetes' makers, and a function for conda-forge."""

import hashlib
import subprocess

import pytest

from ci_bot.core.tools import nearest, programs
from ci_bot.core.tools.nearest import apiserver_near, helm_near
from ci_bot.core.tools.programs import HELM, KUBE_APISERVER
from tests.support.hosts import Host

SCRIPT = b"#!/bin/sh\necho released\n"


@pytest.fixture(autouse=True)
def conda_forge(tmp_path, monkeypatch):
    """The versions that it cannot give."""
    lacking = set()

    def download(program, prefix):
        if program.version in lacking:
            raise ConnectionError("no network")
        prefix.mkdir()

    monkeypatch.setattr(programs, "_download", download)
    monkeypatch.setenv("CI_BOT_DATA_DIR", str(tmp_path / "data"))
    for program in (HELM, KUBE_APISERVER):
        monkeypatch.delenv(program.setting, raising=False)
    nearest._can_be_had.cache_clear()
    yield lacking
    nearest._can_be_had.cache_clear()


@pytest.fixture
def makers(tmp_path, monkeypatch):
    with Host(tmp_path) as host:
        for minor, content in {36: SCRIPT, 37: b"altered", 32: b"altered"}.items():
            path = f"/v1.{minor}.0/bin/linux/{programs.processor()}/kube-apiserver"
            host.files[path] = content
            host.files[f"{path}.sha256"] = hashlib.sha256(SCRIPT).hexdigest().encode()
        monkeypatch.setenv(nearest.RELEASES_SETTING, host.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield host


def test_the_nearest_helm_has_the_same_major_version():
    wanted = {(3, 13): "3.14.4", (3, 17): "3.17.3", (3, 21): "3.19.0", (4, 1): "4.1.3"}
    assert {each: helm_near(each).version for each in wanted} == wanted
    assert helm_near((4, 9)) == HELM


def test_without_a_network_it_is_the_nearest_that_is_installed(conda_forge):
    conda_forge.add("3.16.4")
    assert helm_near((3, 16)) == HELM
    helm_near((3, 19))
    assert helm_near((3, 16)).version == "3.19.0"


def test_the_users_own_binary_wins_and_nothing_is_installed(monkeypatch, makers, tmp_path):
    for program in (HELM, KUBE_APISERVER):
        monkeypatch.setenv(program.setting, "true")
    assert (helm_near((3, 19)), apiserver_near((1, 36), offline=False)) == (HELM, KUBE_APISERVER)
    assert not (tmp_path / "data").exists()


def test_the_makers_server_is_taken_if_its_sum_holds_and_then_serves_offline(makers):
    server = apiserver_near((1, 36), offline=False)
    assert (server.version, subprocess.check_output([server.path()])) == ("1.36.0", b"released\n")
    assert apiserver_near((1, 36), offline=True) == server

    wanted = {37: "1.34.3", 35: "1.34.3", 34: "1.34.3", 32: "1.32.3", 20: "1.29.4"}
    assert {each: apiserver_near((1, each), offline=False).version for each in wanted} == wanted


def test_offline_or_switched_off_the_makers_are_not_asked(makers, monkeypatch, capsys):
    assert apiserver_near((1, 36), offline=True) == KUBE_APISERVER
    monkeypatch.setenv(nearest.RELEASES_SETTING, "off")
    assert apiserver_near((1, 36), offline=False) == KUBE_APISERVER
    assert (makers.requests, capsys.readouterr().err) == ([], "")
