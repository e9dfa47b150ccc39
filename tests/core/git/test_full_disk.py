from tests.support.full_disk import with_a_full_disk


def test_a_mirror_that_cannot_be_made_names_the_full_disk(tmp_path):
    script = """
import os, sys
os.environ["CI_BOT_CACHE_DIR"] = sys.argv[1]
from ci_bot.core.git.mirror import Mirror
from ci_bot.core.git.mirror import Remote
Mirror(Remote("file:///never-reached", "user", "token")).fetch("main")
"""
    last = with_a_full_disk(tmp_path / "disk", script).splitlines()[-1]

    assert "FetchFailed: Cannot make a copy" in last
    assert "No space left on device" in last
