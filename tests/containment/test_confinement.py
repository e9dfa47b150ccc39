"""What the runner denies. Perl plays the tool, and first shows that each attempt can succeed."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from ci_bot.core.tools.confine import landlock_version
from ci_bot.core.tools.runner import Limits, ToolOutput, ToolStopped, run_confined
from tests.support.bot import processes_in

PERL = shutil.which("perl")
pytestmark = pytest.mark.skipif(not PERL or not landlock_version(), reason="needs Perl, Landlock")

_LOOPBACK = 'pack("S n C4 x8", 2, $ARGV[0], 127, 0, 0, 1)'
_UNIX = 'socket(S, 1, 1, 0) && connect(S, pack("S", 1) . $ARGV[0] =~ s/^@/\\0/r)'
ATTEMPTS = {
    "read": 'open(F, "<", $ARGV[0])',
    "list": "opendir(D, $ARGV[0])",
    "write": 'open(F, ">", $ARGV[0])',
    "environment of another process": 'open(F, "<", "/proc/$ARGV[0]/environ")',
    "arguments of another process": 'open(F, "<", "/proc/$ARGV[0]/cmdline")',
    "own environment": "$ENV{CI_BOT_GITLAB_TOKEN}",
    "another program": "system($ARGV[0]) == 0",
    "tcp": f"socket(S, 2, 1, 0) && connect(S, {_LOOPBACK})",
    "udp": f'socket(S, 2, 2, 0) && send(S, "x", 0, {_LOOPBACK})',
    "named socket": _UNIX,
    "abstract socket": _UNIX,
    "signal": "kill(0, $ARGV[0])",
}


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    (folder / "canary").write_text("canary")
    (folder / "stage").mkdir()
    with ExitStack() as stack:

        def bound(family, kind, address):
            server = stack.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            return server.getsockname()

        service = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={}))
        bound(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{folder}")
        yield {
            "stage": folder / "stage",
            "read": folder / "canary",
            "list": folder,
            "write": folder / "stage/new",
            "environment of another process": service.pid,
            "arguments of another process": service.pid,
            "own environment": "",
            "another program": shutil.which("true"),
            "tcp": bound(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))[1],
            "udp": bound(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))[1],
            "named socket": bound(socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "s")),
            "abstract socket": f"@{folder}",
            "signal": service.pid,
        }


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_a_tool_is_denied(attempt, targets, monkeypatch):
    if attempt == "signal" and landlock_version() < 6:
        pytest.skip("this kernel's Landlock cannot deny signals")
    monkeypatch.setitem(os.environ, "CI_BOT_GITLAB_TOKEN", "canary")
    arguments = ["-e", f'print(({ATTEMPTS[attempt]}) ? "done" : "denied")', str(targets[attempt])]

    assert subprocess.run([PERL, *arguments], capture_output=True).stdout == b"done"
    assert run_confined(Path(PERL).resolve(), arguments, targets["stage"]).stdout == "denied"


def perl(script, folder, **options):
    return run_confined(Path(PERL).resolve(), ["-e", script], folder, **options)


def test_a_tool_has_nothing_of_its_spawner_or_of_the_tool_before(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").touch()
    assert perl('open(F, "<", "file") or die', tmp_path / "a", environment={"A": "a"}).ok
    script = """
        print "file " if open(F, "<", "../a/file");
        print "socket " if -S STDIN;
        print "descriptor " if grep { open(D, "<&=$_") || open(D, ">&=$_") } 3..30;
        print keys %ENV;
    """
    assert perl(script, tmp_path / "b") == ToolOutput(True, "", "")


def test_a_tool_that_runs_out_of_time_is_gone(tmp_path):
    spawner = int(perl("print getppid", tmp_path).stdout)
    assert int(perl("print getppid", tmp_path).stdout) == spawner
    with pytest.raises(ToolStopped, match="did not finish"):
        perl("sleep 600", tmp_path, limits=Limits(seconds=0.2))
    assert not processes_in(tmp_path)
    assert int(perl("print getppid", tmp_path).stdout) != spawner


def test_a_spawner_that_was_killed_is_replaced(tmp_path):
    spawner = int(perl("print getppid", tmp_path).stdout)
    os.kill(spawner, signal.SIGKILL)
    os.waitid(os.P_PID, spawner, os.WEXITED | os.WNOWAIT)
    assert perl("print 'é'", tmp_path).stdout == "é"
