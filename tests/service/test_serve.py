"""`ci-bot serve` as its operator meets it."""

import os
import re
import signal
from pathlib import Path

import requests

from tests.support.bot import Bot, eventually, processes_in
from tests.support.data import outside_data
from tests.support.forges.github import GitHub
from tests.support.repos import Repo, ci_bot, git
from tests.support.service import hosted, summary, verdict
from tests.support.small_fleet import DOCS_ONLY


def test_it_starts_without_a_forge_and_ctrl_c_stops_everything(tmp_path, monkeypatch):
    with Bot(tmp_path) as bot:
        serve = bot.start("serve")
        eventually(lambda: "is ready" in bot.log)
        assert "CI_BOT_GITLAB_TOKEN and CI_BOT_GITLAB_WEBHOOK_SECRET" in bot.log
        assert bot.get("/readyz").ok
        assert requests.post(f"{bot.url}/webhooks/gitlab", json={}, timeout=60).status_code == 403
        monkeypatch.setenv("CI_BOT_PORT", bot.environment["CI_BOT_PORT"])
        second = ci_bot(tmp_path, "serve")
        assert (second.returncode, "CI_BOT_PORT" in second.stderr) == (2, True)

        serve.send_signal(signal.SIGINT)

        assert serve.wait(120) == 0
        assert processes_in(tmp_path) == []
        assert "Traceback" not in bot.log


def api_servers(pid):
    found = [pid] if Path(f"/proc/{pid}/comm").read_text() == "kube-apiserver\n" else []
    for listed in Path(f"/proc/{pid}/task").glob("*/children"):
        found += [each for child in listed.read_text().split() for each in api_servers(child)]
    return found


def test_workers_share_one_api_server_and_one_that_dies_is_started_again(tmp_path):
    with Bot(tmp_path, workers=2, apiserver=True) as bot:
        serve = bot.start("serve")
        eventually(lambda: bot.log.count("is ready") == 2)
        [server] = eventually(lambda: api_servers(serve.pid))

        os.kill(int(re.findall(r"Worker (\d+) is ready", bot.log)[0]), signal.SIGKILL)

        eventually(lambda: bot.log.count("is ready") == 3)
        assert api_servers(serve.pid) == [server]
    assert not Path(f"/proc/{server}").exists()


def test_an_accepted_webhook_outlives_a_kill(tmp_path):
    with GitHub(tmp_path, as_app=False) as forge, Bot(tmp_path, [forge]) as bot:
        serve, project = bot.start("serve"), hosted(forge, tmp_path)
        with forge.holding("info/refs") as arrivals:
            project.open(DOCS_ONLY)
            assert arrivals.acquire(timeout=120)
            waiting = project.open({"NOTES.md": "Queued behind the first.\n"})
            serve.kill()
            eventually(lambda: not bot.is_up())
        eventually(lambda: not processes_in(tmp_path))
        assert waiting.status() is None

        bot.start("serve")

        verdict(waiting, "success")


def test_a_real_change_goes_through_the_whole_service(forges, tmp_path):
    bundle = outside_data("TEST_FLEETS") / "joryirving-home-ops.bundle"
    work = Repo(tmp_path / "work")
    git(work.path, "fetch", "--quiet", str(bundle), "refs/tags/mr-01:refs/tags/mr-01")
    git(work.path, "reset", "--quiet", "--hard", "mr-01^")
    request = forges["gitlab"].host(work).propose(work.git("rev-parse", "mr-01^{commit}"))

    assert verdict(request).state == "success"
    assert "```diff" in summary(request)
