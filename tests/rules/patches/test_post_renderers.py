import pytest

from tests.support.charts import CONFIG, greeter, own_chart, release, under
from tests.support.reviews import line_of, loud, only, reviewed

ADD = "- {op: add, path: /data/more, value: x}"
DELETE = "{apiVersion: v1, kind: ConfigMap, metadata: {name: any}, $patch: delete}"


def patched(name, patch=ADD):
    entry = {"target": {"kind": "ConfigMap", "name": name}, "patch": patch}
    return {"apps/web.yaml": release(postRenderers=[{"kustomize": {"patches": [entry]}}])}


def test_a_misspelt_target():
    change = patched("wbe")

    found = only(reviewed(own_chart(), change), "patch-matches-nothing")

    assert found.location.line == line_of(change["apps/web.yaml"], "target:")
    assert found.hint == "Did you mean `web`?"


def test_a_new_chart_renames_the_target():
    renamed = CONFIG.replace("Name }}", "Name }}-settings")
    chart = greeter(version="2.0.0", templates={"config.yaml": renamed})

    report = reviewed(own_chart() | patched("web"), under("charts/web", chart))

    assert "web-settings" in only(report, "patch-matches-nothing").hint


@pytest.mark.parametrize(
    ("base", "change"),
    [
        ({}, patched("web")),
        ({}, patched("web", DELETE)),
        (patched("wbe"), under("charts/web", greeter("hi", version="2.0.0"))),
    ],
)
def test_near_misses(base, change):
    assert loud(reviewed(own_chart() | base, change)) == []
