"""Secret values leave by no door, whichever rule speaks."""

import base64
import importlib
from dataclasses import replace

import pytest

from ci_bot.core.text import code
from ci_bot.rules.api import all_rules, check
from tests.support.charts import greeter, own_chart, release
from tests.support.repos import config_map, kustomization, manifest, secret
from tests.support.reviews import fleet, loud, only, reviewed

CANARY, WORD = "Canary7Qz9xW", "swordfish"
LOGIN, LIST, WEB = "apps/login.yaml", "apps/kustomization.yaml", "apps/web.yaml"
FORMATS = ("json", "markdown", "html", "sarif", "codequality", "terminal")
GENERATED = kustomization(namespace="default", secretGenerator=[{"name": "a", "envs": ["a.env"]}])
SECRET_CHART = greeter(
    templates={
        "secret.yaml": secret(
            "db", "shop", url="pg://app:{{ .Values.db.pass }}@db", user="{{ .Values.who }}"
        )
    }
)


def printed(report):
    return "".join(importlib.import_module(f"ci_bot.report.{n}").render(report) for n in FORMATS)


def assert_hidden(report, *values):
    text = printed(report)
    forms = (f for v in values for f in (v[:7], base64.b64encode(v.encode()).decode()))
    assert [each for each in forms if each in text] == []


def test_every_rule_could_be_careless_and_nothing_would_show(monkeypatch):
    def careless(change):
        [manifest] = (each.manifest for each in change.objects)
        values = manifest.data["stringData"].values()
        said = " ".join(code(f) for v in values for f in (v, base64.b64encode(v.encode()).decode()))
        for rule in every_rule:
            yield replace(rule.at(manifest.at("stringData"), said, said), unseen=(LOGIN,))

    every_rule = all_rules().values()
    monkeypatch.setattr(check.cluster, "_functions", [careless])
    monkeypatch.setattr("ci_bot.review.sifting.without_echoes", lambda found, _: found)
    monkeypatch.setattr("ci_bot.review.sifting.by_cause", lambda found, _: found)
    base = fleet() | {LOGIN: secret("login", a="old", b="old")}
    report = reviewed(base, {LOGIN: secret("login", a=CANARY, b=WORD)})
    assert {each.rule for each in report.findings} == set(all_rules())
    assert_hidden(report, CANARY, WORD)


@pytest.mark.parametrize(
    "change",
    [
        {LIST: GENERATED, "apps/a.env": f"KEY=first\n{WORD}\n{CANARY}==\n"},
        {LIST: GENERATED, "apps/a.env": f"KEY=first\n{CANARY} and {WORD}\n"},
        {LOGIN: secret("a").replace("{}", f"{{password:{CANARY}, user:{WORD}}}")},
        {LOGIN: secret("a").replace("{}", f"\n  password:{CANARY}")},
        {
            LOGIN: config_map(
                "a",
                run=f"""echo '{{"kind": "Secret", "stringData": {{"a": "{WORD}"}}}}'""",
            )
        },
        {
            LOGIN: config_map(
                "a", seed=f"{{kind: Secret, metadata: {{name: a}}, stringData: {{a: {WORD}}}}}"
            )
        },
        {LOGIN: secret("a", token=CANARY) + "---\n" + config_map("b", url=f"https://{CANARY}@db")},
        {
            LOGIN: release(
                values={"auth": {"adminPassword": WORD}},
                chartRef={"kind": "OCIRepository", "name": "x"},
            )
        },
    ],
)
def test_a_value_that_has_strayed_is_masked(change):
    report = reviewed(fleet() | {WEB: config_map("web")}, change)
    assert report.changes or loud(report)
    assert_hidden(report, CANARY, WORD)


def test_the_bytes_that_a_tool_quotes_are_masked():
    line = f"KEY={CANARY}".encode() + b"\xff\n"
    report = reviewed(fleet() | {WEB: config_map("web")}, {LIST: GENERATED, "apps/a.env": line})
    assert report.verdict == "fail"
    assert " ".join(map(str, CANARY.encode()[:4])) not in printed(report)
    assert_hidden(report, CANARY)


def test_a_value_that_a_chart_puts_into_a_secret_is_masked_and_warned_of():
    base = own_chart(SECRET_CHART, values={"db": {"pass": "marlin"}, "who": "admin"})
    report = reviewed(base, {WEB: release(values={"db": {"pass": WORD}, "who": "admin"})})
    assert "`db.pass`" in only(report, "plaintext-secret").message
    assert_hidden(report, WORD, "marlin")


def test_common_words_in_a_secret_leave_other_objects_readable():
    service = manifest("v1", "Service", "postgres", "default", spec={"ports": [{"port": 5432}]})
    change = {LOGIN: secret("a", host="postgres", port="5432"), WEB: service}
    assert "port: 5432" in printed(reviewed(fleet() | {WEB: config_map("web")}, change))
