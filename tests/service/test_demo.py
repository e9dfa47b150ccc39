from ci_bot.cli.demo.changes import CHANGES
from tests.support.repos import ci_bot


def test_the_demo_gets_every_verdict_right_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("CI_BOT_REDIS_URL", "the user's own, which the demo must not touch")

    done = ci_bot(tmp_path, "demo", "--once")

    assert done.returncode == 0, done.stdout + done.stderr
    assert all(change.title in done.stdout for change in CHANGES)
    assert "thread on apps/database.yaml:7" in done.stdout
    assert list(tmp_path.iterdir()) == []
