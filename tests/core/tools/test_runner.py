"""The real kustomize, asked to reach what it must not."""

import socket

import pytest

from ci_bot.core.errors import OverLimit
from ci_bot.core.tools.confine import landlock_version
from ci_bot.core.tools.programs import KUSTOMIZE, ProgramUnavailable
from ci_bot.core.tools.runner import Limits, ToolStopped, run_confined
from tests.support.repos import config_map, kustomization

BUILD = ["build", "--load-restrictor", "LoadRestrictionsNone", "."]


def build(folder, resource, **limits):
    (folder / "stage").mkdir(exist_ok=True)
    (folder / "stage/kustomization.yaml").write_text(kustomization(resource))
    (folder / "stage/inside.yaml").write_text(config_map("inside"))
    return run_confined(KUSTOMIZE.path(), BUILD, folder / "stage", limits=Limits(**limits))


def test_a_tool_reads_its_folder(tmp_path):
    assert "name: inside" in build(tmp_path, "inside.yaml").stdout


@pytest.mark.skipif(not landlock_version(), reason="this kernel has no Landlock")
def test_a_tool_reads_nothing_else(tmp_path):
    (tmp_path / "canary.yaml").write_text(config_map("canary"))

    outcome = build(tmp_path, "../canary.yaml")

    assert not outcome.ok
    assert "permission denied" in outcome.stderr


@pytest.mark.skipif(landlock_version() < 4, reason="this kernel's Landlock cannot deny TCP")
def test_a_tool_cannot_connect(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        outcome = build(
            tmp_path, f"http://127.0.0.1:{listener.getsockname()[1]}/a.yaml", seconds=20
        )

        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not outcome.ok


@pytest.mark.parametrize(
    ("limit", "error", "said"),
    [
        ({"output": 10}, OverLimit, "printed over"),
        ({"seconds": 0.001}, ToolStopped, "did not finish"),
    ],
)
def test_a_limit_stops_the_tool_without_a_verdict(tmp_path, limit, error, said):
    with pytest.raises(error, match=said):
        build(tmp_path, "inside.yaml", **limit)


def test_a_setting_names_the_users_own_binary(monkeypatch, tmp_path):
    pinned, identity = KUSTOMIZE.path(), KUSTOMIZE.identity()
    monkeypatch.setenv("CI_BOT_KUSTOMIZE_PATH", str(pinned))
    assert KUSTOMIZE.identity() != identity

    monkeypatch.setenv("CI_BOT_KUSTOMIZE_PATH", str(tmp_path / "none"))
    with pytest.raises(ProgramUnavailable, match="CI_BOT_KUSTOMIZE_PATH"):
        KUSTOMIZE.path()
