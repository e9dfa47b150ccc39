import socket

import pytest

from ci_bot.core.tools import confine

_UNCONFINED = "import os, sys\nos.execv(sys.argv[4], sys.argv[4:])\n"


@pytest.fixture
def unconfined(monkeypatch, tmp_path):
    """A machine with neither Landlock nor seccomp."""
    (tmp_path / "wrapper.py").write_text(_UNCONFINED)
    monkeypatch.setattr(confine, "__file__", str(tmp_path / "wrapper.py"))
    monkeypatch.setattr(confine, "landlock_version", lambda: 0)


@pytest.fixture
def landlock():
    if not confine.landlock_version():
        pytest.skip("this kernel has no Landlock")


@pytest.fixture(params=["landlock", "unconfined"])
def either_way(request):
    request.getfixturevalue(request.param)


@pytest.fixture
def listener():
    """The address of a port that nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
