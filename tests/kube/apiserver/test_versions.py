"""Which program judges which version of Kubernetes."""

import hashlib
import os

import pytest

from ci_bot.core.tools import nearest, programs
from ci_bot.core.tools.programs import ETCD, KUBE_APISERVER
from ci_bot.kube.apiserver import server as servers
from ci_bot.kube.apiserver.client import Lease
from ci_bot.kube.apiserver.questions import BoundPolicy, PolicyTrial, Question
from ci_bot.kube.apiserver.server import ApiServer, served_version, server_identity
from ci_bot.kube.apiserver.session import Session
from tests.support.hosts import Host
from tests.support.kubernetes import pod, widget, widget_crd

THOROUGH = bool(os.environ.get("TEST_THOROUGH"))


def as_a_new_process():
    servers._starts.cache_clear()
    nearest._can_be_had.cache_clear()


@pytest.fixture
def makers(tmp_path, monkeypatch):
    """The pinned programs are installed, and no others."""
    (tmp_path / "programs").mkdir()
    for prefix in (each.path().parent.parent for each in (ETCD, KUBE_APISERVER)):
        (tmp_path / "programs" / prefix.name).symlink_to(prefix)
    monkeypatch.setattr(programs, "data_folder", lambda: tmp_path)
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path / "cache"))
    as_a_new_process()
    with Host(tmp_path) as host:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv(nearest.RELEASES_SETTING, host.url)
        yield host
    as_a_new_process()


def test_the_pinned_server_acts_as_the_three_versions_before_it(makers):
    wanted = [(1, 31), (1, 33), (1, 34), None]
    assert [served_version(each, offline=False)[1] for each in wanted] == [31, 33, 34, 34]
    assert len(set(map(server_identity, wanted))) == 3
    assert not makers.requests


def test_makers_that_are_out_of_reach_are_not_asked_by_every_review(makers):
    assert served_version((1, 36), offline=False) == (1, 34)
    assert len(makers.requests) == 1
    as_a_new_process()
    assert served_version((1, 36), offline=False) == (1, 34)
    assert len(makers.requests) == 1


def test_a_server_that_does_not_start_is_tried_once_and_the_pinned_one_stands_in(makers, tmp_path):
    script = f"#!/bin/sh\necho started >> {tmp_path}/starts\nexit 1\n".encode()
    path = f"/v1.36.0/bin/linux/{programs.processor()}/kube-apiserver"
    makers.files |= {path: script, f"{path}.sha256": hashlib.sha256(script).hexdigest().encode()}
    for _ in range(2):
        assert served_version((1, 36), offline=False) == (1, 34)
        assert server_identity((1, 36)) == server_identity(None)
        as_a_new_process()
    assert (tmp_path / "starts").read_text() == "started\n"


@pytest.mark.parametrize("minor", [29, 30] if THOROUGH else [29])
def test_an_older_cluster_is_judged_by_a_server_of_its_own_version(minor):
    version = served_version((1, minor), offline=True)
    assert version == (1, minor)
    assert f"-1.{minor}." in server_identity(version)
    crd = widget_crd("{type: object, properties: {size: {type: integer, minimum: 1}}}")
    with ApiServer() as server, Session(server) as session:
        lease = Lease(server.lease(version))
        assert lease.client.request("GET", "/version").body["minor"].startswith(str(minor))
        lease.release(left_empty=True)
        assert not session.ask(Question(pod(), kubernetes=version)).causes
        assert session.ask(Question(pod("ports: [{containerPort: 0}]"), kubernetes=version)).causes
        assert session.ask(Question(widget("{size: 0}"), crd=crd, kubernetes=version)).causes
        if THOROUGH:
            rule = {each: ["*"] for each in ("apiGroups", "apiVersions", "resources", "operations")}
            spec = {"matchConstraints": {"resourceRules": [rule | {"resources": ["pods"]}]}}
            policy = BoundPolicy(spec | {"validations": [{"expression": "false"}]}, {})
            trial = PolicyTrial([policy], {"shop": {}}, [Question(pod())])
            assert session.try_policies(trial, version).objections[0]
