import socket

import pytest

from ci_bot.core.tools import confine, spawners

_UNCONFINED = f"""
spawner = {{"__name__": "confine"}}
exec(open({confine.__file__!r}).read(), spawner)
spawner["_restrict"] = lambda *_: None
spawner["serve"]()
"""


@pytest.fixture
def unconfined(monkeypatch, tmp_path):
    """A machine with neither Landlock nor seccomp."""
    (tmp_path / "wrapper.py").write_text(_UNCONFINED)
    monkeypatch.setattr(confine, "__file__", str(tmp_path / "wrapper.py"))
    monkeypatch.setattr(confine, "landlock_version", lambda: 0)
    spawners.close_all()
    yield
    spawners.close_all()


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
