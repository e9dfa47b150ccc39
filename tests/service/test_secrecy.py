"""Canaries: a Secret's value and the bot's credentials get nowhere."""

import base64
import re
import zlib

import pytest
import requests

from tests.support.forges.base import SECRET, TOKEN
from tests.support.repos import secret
from tests.support.service import ask, metric, summary, verdict
from tests.support.small_fleet import PASSWORD, RECOLOURED

NEW = "new-value-canary"
CHANGED = RECOLOURED | {"apps/login.yaml": secret("login", password=NEW)}
# The parser's own complaint quotes the line.
MALFORMED = {"apps/login.yaml": secret("login", password=NEW).replace(NEW, f'"{NEW}" x: [')}


def stored(bot):
    """All that was ever written to Valkey, with its jobs and pages unpacked."""
    journal = b"".join(file.read_bytes() for file in bot.folder.glob("valkey/appendonlydir/*"))
    packed = re.finditer(rb"\r\n(?:data|[\w.]*gzip)\r\n\$(\d+)\r\n", journal)
    values = [journal[each.end() : each.end() + int(each[1])] for each in packed]
    unpacked = b"".join(zlib.decompress(value, wbits=47) for value in values)
    assert b"workers.jobs.run" in unpacked
    return str(journal + unpacked)


def leaks(bot, *texts):
    mirrors = [file.read_text() for file in bot.folder.glob("cache/mirrors/*/config")]
    everything = "".join([*texts, bot.log, bot.get("/metrics").text, stored(bot), *mirrors])
    tokens = [TOKEN, bot.environment["CI_BOT_GITEA_TOKEN"]]
    plain = [PASSWORD, NEW, SECRET, *tokens, "PRIVATE KEY"]
    logins = [f"{user}:{token}" for user in ("oauth2", "ci-bot") for token in tokens]
    encoded = [base64.b64encode(each.encode()).decode().rstrip("=") for each in plain + logins]
    return [canary for canary in plain + encoded if canary in everything]


@pytest.mark.parametrize("name", ["github", "gitlab", "gitea"])
def test_the_full_report_is_linked_and_no_secret_gets_out(shared, bot, name):
    request = shared(name).open(CHANGED)

    shown = verdict(request, "success")
    assert re.fullmatch(rf"{bot.url}/reports/[\w-]{{32}}", shown.url)
    assert shown.url in summary(request)
    page = requests.get(shown.url, timeout=60)
    assert "green" in page.text
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    data, text = (requests.get(f"{shown.url}.{each}", timeout=60) for each in ("json", "md"))
    assert data.json()["verdict"] == "pass"
    assert request.head in data.text
    assert "colour: green" in text.text
    assert leaks(bot, summary(request), page.text, data.text, text.text, shown.description) == []


def test_none_gets_out_through_errors_commands_or_a_watched_branch(host, bot):
    project = host("github", "watched")
    project.forge.fail(f"{project.path}.git/info/refs", 500, times=2)
    request = project.open(CHANGED)
    verdict(request, "success")
    for command in ("diff", "render dev Secret/login", "why dev Secret/login"):
        assert "login" in ask(request, "reader", f"/ci-bot {command}")
    said = repr(request.comments())

    request.push(MALFORMED)
    page = requests.get(verdict(request, "failure").url, timeout=60).text
    verdict(project, "failure", project.push(MALFORMED))

    written = request.comments(), request.threads(), project.runs, project.commit_notes
    assert leaks(bot, said, page, repr(written)) == []
    assert metric(bot, "forge_errors", 'status="git"')
    assert metric(bot, "cache_lookups", 'cache="builds",result="hit"')
    for stage in ("queue", "fetch", "render", "check", "publish"):
        assert metric(bot, "stage_seconds_count", f'stage="{stage}"')
    assert re.search(rf"failure: .* delivery=\S+ subject=github:{project.path}:1$", bot.log, re.M)
