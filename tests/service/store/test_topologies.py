"""Real Valkeys that answer a ping and take no job: a cluster, and a primary that was demoted."""

from contextlib import contextmanager

import pytest
from click.testing import CliRunner
from redis import Redis

from ci_bot.cli.demo.gitea import free_port
from ci_bot.cli.doctor import command as doctor
from ci_bot.core.config.service import Settings
from ci_bot.core.tools.programs import VALKEY
from ci_bot.service.receiver import create_app
from tests.support.bot import Bot, eventually
from tests.support.forges.github import GitHub
from tests.support.service import hosted, verdict
from tests.support.small_fleet import DOCS_ONLY
from workers.supervisor import Process, accepts, running


@contextmanager
def server(folder, *options):
    """Yields a client, its socket and its port."""
    folder.mkdir()
    port, socket = free_port(), folder / "s"
    own = f"--bind 127.0.0.1 --port {port} --unixsocket {socket} --dir {folder} --logfile log"
    process = Process("Valkey", [str(VALKEY.path()), *own.split(), *options])
    with running([process], grace=0):
        process.wait_until(lambda: accepts("127.0.0.1", port) and socket.exists())
        yield Redis(unix_socket_path=str(socket)), socket, port


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("v")  # a socket's path must be short


def complaints(socket, folder, monkeypatch):
    """Of `/readyz` and of `doctor`."""
    monkeypatch.chdir(folder)
    url = f"unix://{socket}"
    ready = create_app(Settings(redis_url=url)).test_client().get("/readyz")
    said = CliRunner().invoke(doctor, env={"CI_BOT_REDIS_URL": url, "CI_BOT_APISERVER": "false"})
    assert ready.status_code == 503
    return ready.json["reason"], said.output


def test_cluster_mode_is_named_by_readyz_the_doctor_and_a_worker(folder, monkeypatch):
    options = "--cluster-enabled", "yes", "--cluster-port", str(free_port())
    with server(folder / "a", *options) as (valkey, socket, _):
        valkey.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        eventually(lambda: b"state:ok" in valkey.execute_command("CLUSTER", "INFO"))
        assert valkey.set("one key", 1)

        ready, said = complaints(socket, folder, monkeypatch)
        with Bot(folder, redis_url=f"unix://{socket}") as bot:
            assert bot.start("worker").wait(120) == 2

    assert all("cluster mode" in each for each in (ready, bot.log))
    assert "problem  Valkey: Valkey is in cluster mode" in said


def test_the_service_follows_a_failover_that_leaves_its_connections_open(folder, monkeypatch):
    address = folder / "primary"  # as a name in DNS, or a Kubernetes Service
    with (
        server(folder / "a") as (old, old_socket, _),
        server(folder / "b") as (new, new_socket, new_port),
        GitHub(folder, as_app=False) as forge,
        Bot(folder, [forge], redis_url=f"unix://{address}") as bot,
    ):
        address.symlink_to(old_socket)
        bot.start("web")
        worker, project = bot.start("worker"), hosted(forge, folder)
        verdict(project.open(DOCS_ONLY), "success")
        eventually(lambda: old.info("clients")["blocked_clients"])

        address.unlink()
        address.symlink_to(new_socket)
        old.replicaof("127.0.0.1", new_port)

        assert bot.get("/readyz").ok
        verdict(project.open({"NOTES.md": "After the failover.\n"}), "success")
        assert worker.poll() is None
        assert new.keys("*rehearsal*") == []
        ready, said = complaints(old_socket, folder, monkeypatch)

    assert all("read-only replica" in each for each in (ready, said))
