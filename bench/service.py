"""The real service, against the stand-in GitHub."""

import json
import logging
import os
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import median

import requests

from bench.fleet import BRANCHES
from tests.support.bot import Bot, eventually
from tests.support.forges.github import GitHub

RATE, SECONDS = 50, 20


@contextmanager
def serving(repo, subject):
    """Gives the hosted repository and the bot, whose cache is warm."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (folder := subject.folder.parent / f"service-{repo.path.name}").mkdir()
    cache = shutil.copytree(subject.warm_cache, folder / "warm-cache")
    # Valkey syncs each write, and would wait behind the copies made for the rows before.
    os.sync()
    settings = {"cache_dir": cache, "apiserver": True, "workers": 2}
    with GitHub(folder, as_app=False) as forge, Bot(folder, [forge], **settings) as bot:
        project = forge.host(repo)
        bot.start("serve")
        yield project, bot
        forge.webhook_url = None  # the receiver stops before the busy workers do


def reviews(project, bot, edit, runs=7):
    """From webhook to final status. Each merge request adds another digit to the same edit."""
    name, old, new = edit
    text = project.work.git("show", f"main:{name}") + "\n"
    changes = ({name: text.replace(old, f"{new}{digit}")} for digit in range(runs + 2))
    # The first reviews make the mirror, and wait for the API server.
    for _ in range(2):
        _review(project, next(changes))
    time.sleep(5)
    seconds = []
    for files in changes:
        seconds.append(_review(project, files))
        bot.settle()
    return median(seconds)


def _review(project, files):
    forge, url = project.forge, project.forge.webhook_url
    forge.webhook_url = None
    request = project.open(files)
    forge.webhook_url = url
    started = time.perf_counter()
    request.announce("open")
    while not (shown := request.status()) or shown.state == "pending":
        assert time.perf_counter() - started < 120, "no final status"
        time.sleep(0.01)
    assert shown.state == "success", shown
    return time.perf_counter() - started


def flood(project, bot):
    """The slowest answer of a hundred under load, and how many webhooks were lost."""
    forge = project.forge
    name, old, _ = BRANCHES["everything"]
    for number in range(8):
        text = project.work.git("show", f"main:{name}").replace(old, f"team-{number}")
        busy = project.open({name: text + "\n"})
    before, started = _accepted(bot), time.perf_counter()

    def send(number):
        payload = {"action": "opened", "pull_request": busy.json() | {"number": 1000 + number}}
        body = json.dumps(payload | {"repository": {"full_name": project.path}}).encode()
        headers = {"X-GitHub-Event": "pull_request"} | forge.proof(body, str(uuid.uuid4()))
        time.sleep(max(0, (due := started + number / RATE) - time.perf_counter()))
        requests.post(forge.webhook_url, data=body, headers=headers, timeout=10)
        return time.perf_counter() - due

    with ThreadPoolExecutor(16) as pool:
        answers = sorted(pool.map(send, range(RATE * SECONDS)))
    return answers[len(answers) * 99 // 100], len(answers) - (_accepted(bot) - before)


def _accepted(bot):
    """The receiver counts a webhook once its job is in the queue."""
    lines = eventually(lambda: bot.get("/metrics").text).splitlines()
    return sum(int(float(each.split()[-1])) for each in lines if each.startswith("ci_bot_webhooks"))
