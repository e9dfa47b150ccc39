"""The life of the processes."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ci_bot.core.tools.programs import ETCD, KUBE_APISERVER
from ci_bot.kube.apiserver.client import Lease
from ci_bot.kube.apiserver.protocol import FOLDER_PREFIX, Order
from ci_bot.kube.apiserver.questions import Question
from ci_bot.kube.apiserver.server import ApiServer, ServerUnavailable
from ci_bot.kube.apiserver.session import Session
from ci_bot.kube.apiserver.supervisor import Pool
from tests.support.kubernetes import pod, shared_server, thing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

OWNER = """
import sys
from ci_bot.kube.apiserver.server import ApiServer
server = ApiServer()
server.start()
print(server.folder, flush=True)
sys.stdin.read()
"""
MAP = "/api/v1/namespaces/shop/configmaps"


def processes(folder):
    """By name, those that work in the folder or were told about it."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            command = (entry / "cmdline").read_text(errors="replace")
            if str(folder) in command + os.readlink(entry / "cwd"):
                name = "supervisor" if "supervisor" in command else (entry / "comm").read_text()
                found[name.strip()] = int(entry.name)
        except OSError:
            continue
    return found


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def all_running(folder):
    eventually(lambda: set(processes(folder)) == {"supervisor", "etcd", "kube-apiserver"})
    return processes(folder)


def start_owner(tmp_path):
    owner = subprocess.Popen(
        [sys.executable, "-c", OWNER],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    return owner, Path(owner.stdout.readline().decode().strip())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_owner(tmp_path, ending):
    owner, folder = start_owner(tmp_path)
    with owner:
        all_running(folder)
        assert folder.stat().st_mode & 0o777 == 0o700
        os.killpg(owner.pid, ending)
    eventually(lambda: not processes(folder) and not folder.exists())


def test_what_a_killed_supervisor_left_is_removed_by_the_next(tmp_path):
    first, folder = start_owner(tmp_path)
    with first:
        os.kill(all_running(folder)["supervisor"], signal.SIGKILL)
        eventually(lambda: not processes(folder))
    assert folder.exists()
    second, _ = start_owner(tmp_path)
    with second:
        eventually(lambda: not folder.exists())
    eventually(lambda: not list(tmp_path.glob(f"{FOLDER_PREFIX}*")))


def test_a_dead_supervisor_is_replaced_and_close_waits_for_the_end():
    with ApiServer() as server:
        server.start()
        first = server.folder
        os.kill(all_running(first)["supervisor"], signal.SIGKILL)
        eventually(lambda: not processes(first))
        server.start()
        all_running(server.folder)
    assert not first.exists()
    assert not server.folder.exists()
    assert not processes(server.folder)


def in_a_fork(job):
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if job() else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_forked_jobs_share_the_warm_server_until_one_ends_badly():
    server = shared_server()
    Lease(server.lease()).release(left_empty=True)
    warm = processes(server.folder)

    def good_job():
        with server, Session(server) as session:
            return session.ask(Question(pod("ports: [{containerPort: 0}]"))).causes

    def bad_job():
        lease = Lease(server.lease())
        return lease.client.request("POST", MAP, thing("v1", "ConfigMap")).ok

    in_a_fork(good_job)
    assert processes(server.folder) == warm
    in_a_fork(bad_job)
    lease = Lease(server.lease())
    assert lease.client.request("GET", MAP).body["items"] == []
    lease.release(left_empty=True)
    assert processes(server.folder)["etcd"] != warm["etcd"]


def test_a_review_survives_the_death_of_the_server():
    with Session(shared_server()) as session:
        assert session.ask(Question(pod())).causes == ()
        os.kill(processes(shared_server().folder)["kube-apiserver"], signal.SIGKILL)
        assert session.ask(Question(pod("ports: [{containerPort: 0}]"))).causes


def test_the_version_decides_what_is_served():
    data = thing("networking.k8s.io/v1", "ServiceCIDR", "spec: {cidrs: [10.1.0.0/24]}")
    with Session(shared_server()) as session:
        assert session.ask(Question(data)).served
    with ApiServer() as server, Session(server) as session:
        assert not session.ask(Question(data, kubernetes=(1, 31))).served


def test_a_second_review_gets_a_server_of_its_own_which_ends_once_it_is_idle(tmp_path):
    pool = Pool(tmp_path)
    order = Order(str(ETCD.path()), str(KUBE_APISERVER.path()), 34, True, False, False)
    channels = [socket.socketpair() for _ in range(2)]
    try:
        for _, theirs in channels:
            pool.lend(order, theirs)
        first, second = pool.servers
        assert first.instance.endpoint != second.instance.endpoint
        pool.stop_the_idle(time.monotonic() + 3600)
        for (ours, _), server in zip(channels, (first, second), strict=True):
            with ours:
                ours.sendall(b"empty")
                pool.take_back(server)
        pool.stop_the_idle(time.monotonic())
        assert pool.servers == [first, second]
        pool.stop_the_idle(time.monotonic() + 3600)
        assert pool.servers == [second]
        assert first.instance.failure()
    finally:
        for server in list(pool.servers):
            pool.stop(server)


def test_the_servers_own_priority_classes_are_there_from_the_first_question():
    data = thing("scheduling.k8s.io/v1", "PriorityClass", "value: 5", name="system-node-critical")
    with ApiServer() as server, Session(server) as session:
        causes = session.ask(Question(data)).causes
    assert any("may not be changed in an update" in each.detail for each in causes), causes


@pytest.mark.parametrize(
    ("program", "reason"), [("false", "ended with status 1"), ("absent", "not a program")]
)
def test_a_server_that_cannot_run_says_why(monkeypatch, program, reason):
    monkeypatch.setenv("CI_BOT_KUBE_APISERVER_PATH", program)
    with ApiServer() as server, Session(server) as session:
        server.start()
        with pytest.raises(ServerUnavailable, match=reason):
            session.ask(Question(pod()))
