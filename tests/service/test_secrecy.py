"""Canaries: a Secret's value and the bot's credentials get nowhere."""

import base64
import re
import zlib

import pytest
import requests

from ci_bot.service.conversation.commands import COMMANDS
from tests.support.charts import greeter, release, under
from tests.support.forges.base import SECRET, TOKEN
from tests.support.repos import config_map, flux_kustomization, manifest, secret
from tests.support.service import ask, hosted, metric, summary, verdict
from tests.support.small_fleet import FILES, PASSWORD, RECOLOURED

NEW = "new-value-canary"
CHANGED = RECOLOURED | {"apps/login.yaml": secret("login", password=NEW)}
# The parser's own complaint quotes the line.
MALFORMED = {"apps/login.yaml": secret("login", password=NEW).replace(NEW, f'"{NEW}" x: [')}

# Passwords outside Secrets, in objects that no request here touches.
IN_VALUES, IN_VARIABLE = "values-password-canary", "variable-password-canary"
_CHART = """apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  password: {{ .Values.password | quote }}
"""
WITH_PASSWORDS = {
    **FILES,
    **under("charts/web", greeter(templates={"secret.yaml": _CHART})),
    "clusters/dev/shop.yaml": manifest("v1", "Namespace", "shop", None),
    "clusters/dev/db.yaml": release("db", valuesFrom=[{"kind": "ConfigMap", "name": "values"}]),
    "clusters/dev/values.yaml": config_map(
        "values", "shop", **{"values.yaml": f"password: {IN_VALUES}\n"}
    ),
    "clusters/dev/mail.yaml": flux_kustomization(
        "mail", "./mail", postBuild={"substitute": {"MAIL_PASSWORD": IN_VARIABLE}}
    ),
    "mail/login.yaml": secret("mail", password="${MAIL_PASSWORD}"),
}
_ABOUT_EACH = [
    f"dev {name}"
    for name in (
        "Secret default/login",
        "Secret default/mail",
        "ConfigMap shop/values",
        "HelmRelease shop/db",
        "Kustomization flux-system/mail",
    )
]
# What each command is asked, and a word that shows that it did its work.
QUESTIONS = {
    "help": ([""], "lists the commands"),
    "diff": (["", "dev"], "colour: green"),
    "render": (_ABOUT_EACH, "apiVersion"),
    "why": (_ABOUT_EACH, "\n1. "),
    "recheck": ([""], "again"),
    "accept": ([""], "Nothing is held"),
    "override": (["now"], "nothing to override"),
}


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
    plain = [PASSWORD, NEW, IN_VALUES, IN_VARIABLE, SECRET, *tokens, "PRIVATE KEY"]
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


def test_none_gets_out_through_any_command(forges, bot, tmp_path):
    request = hosted(forges["github"], tmp_path, WITH_PASSWORDS).open(CHANGED)

    for name in COMMANDS:
        questions, proof = QUESTIONS[name]
        for arguments in questions:
            verdict(request, "success")
            assert proof in ask(request, "maintainer", f"/ci-bot {name} {arguments}")
        if name == "recheck":
            bot.settle()

    assert leaks(bot, repr(request.comments())) == []


def test_none_gets_out_through_errors_or_a_watched_branch(host, bot):
    project = host("github", "watched")
    project.forge.fail(f"{project.path}.git/info/refs", 500, times=2)
    request = project.open(CHANGED)
    verdict(request, "success")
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
