"""`ci-bot check` without what only Linux has. The kernel and the programs are still Linux's."""

import json
import os
import subprocess
import sys

from ci_bot.core.tools import confine
from ci_bot.core.tools.programs import HELM, KUSTOMIZE
from tests.support.charts import own_chart, release

AS_ON_A_MAC = """
import ctypes, os, resource, select, sys, sysconfig, types, urllib.request, asyncio

sysconfig.get_config_vars()  # the standard library must keep to its own platform
sys.platform = "darwin"
os.uname = lambda: types.SimpleNamespace(machine="arm64")
ctypes.CDLL = lambda *_, **__: object()  # no prctl and no syscall
for name in ("memfd_create", "pidfd_open", "sched_getaffinity", "O_PATH", "pipe2", "waitid"):
    delattr(os, name)
del select.epoll, select.poll, resource.prlimit
# macOS has these limits, but refuses to set them.
del resource.RLIMIT_DATA, resource.RLIMIT_AS
import runpy
"""


def test_check_builds_templates_and_says_that_there_is_no_api_server(repo, tmp_path):
    wrapper = tmp_path / "confine.py"
    wrapper.write_text(f"{AS_ON_A_MAC}runpy.run_path({confine.__file__!r}, run_name='__main__')")
    start = (
        f"{AS_ON_A_MAC}from ci_bot.core.tools import confine; confine.__file__ = {str(wrapper)!r}\n"
        "runpy.run_module('ci_bot', run_name='__main__')"
    )
    environment = os.environ | {each.setting: str(each.path()) for each in (HELM, KUSTOMIZE)}
    environment |= {f"CI_BOT_{name}_DIR": str(tmp_path / name) for name in ("DATA", "CACHE")}
    repo.commit(own_chart())

    def check(**values):
        repo.write({"apps/web.yaml": release(**values)})
        command = [sys.executable, "-c", start, "check", "--offline", "--format", "json"]
        done = subprocess.run(
            command, cwd=repo.path, env=environment, capture_output=True, text=True
        )
        assert done.stderr == ""
        return done.returncode, json.loads(done.stdout)

    status, report = check(values={"greeting": "hi"})
    assert (status, "+  greeting: hi" in str(report["changes"])) == (0, True)
    [notice] = report["findings"]
    assert "CI_BOT_ETCD_PATH" in notice["message"]
    assert check(interval=5)[0] == 1
