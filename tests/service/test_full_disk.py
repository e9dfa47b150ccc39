"""`ci-bot serve` with Valkey's data and the cache on one small file system, which fills up."""

import subprocess
import sys
from pathlib import Path

import pytest

_MOUNTED = 'mount -t tmpfs -o size=64m none "$0" && exec "$@"'
_STORY = """
import sys
from contextlib import suppress
from pathlib import Path
from tests.support.bot import Bot, eventually
from tests.support.forges.github import GitHub
from tests.support.service import hosted, summary, verdict
from tests.support.small_fleet import DOCS_ONLY, RECOLOURED

disk = Path(sys.argv[1])
folder, own = disk.parent, {"valkey_dir": disk / "valkey", "cache_dir": disk / "cache"}
with GitHub(folder, as_app=False) as forge, Bot(folder, [forge], retries=0, **own) as bot:
    bot.start("serve")
    project = hosted(forge, folder)
    verdict(project.open(DOCS_ONLY), "success")
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(64 << 20))
    eventually(lambda: "kept only in memory" in bot.log)

    request = project.open(RECOLOURED)
    assert "Could not check" in verdict(request, "failure").description
    assert "No space left" in summary(request) or "disk is full" in summary(request)

    (disk / "filler").unlink()
    verdict(request, "success")
    eventually(lambda: "writes to it" in bot.log)
    assert bot.log.count("Valkey ended") <= 1
"""


def test_the_status_says_so_and_all_recovers_once_there_is_room(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNTED, disk]
    if sys.platform != "linux" or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("this machine does not let a user mount a tmpfs")

    command = [*mounted, sys.executable, "-c", _STORY, disk]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr + (tmp_path / "log").read_text()
