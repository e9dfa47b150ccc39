"""What the runner denies. Perl plays the tool, and first shows that each attempt can succeed."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from ci_bot.core.tools.confine import landlock_version
from ci_bot.core.tools.runner import run_confined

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
