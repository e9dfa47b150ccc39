"""No Secret value reaches any format, by any way."""

import base64

import pytest

from ci_bot.report import html, json, markdown, terminal
from ci_bot.review import explain
from tests.support.repos import (
    config_map,
    dump,
    flux_kustomization,
    kustomization,
    manifest,
    secret,
)
from tests.support.reviews import QUICK, comparison, fleet, reviewed

CANARY = "canary-value"
FROM_SECRET = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
BASE = fleet(postBuild=FROM_SECRET) | {
    "clusters/prod/vars.yaml": secret("vars", "flux-system", A=CANARY, BAD=f"{CANARY}: x"),
    "apps/keep.yaml": config_map("keep"),
}
SECRET = secret("s", key=CANARY)
USER = config_map("a", key="${B}")
COPY = {
    "source": {"kind": "Secret", "fieldPath": "stringData.key"},
    "targets": [{"select": {"kind": "ConfigMap"}, "fieldPaths": ["data.key"]}],
}


def child(**spec):
    return {"apps/child.yaml": flux_kustomization("child", "child", **spec), "child/a.yaml": USER}


def listed(text, **fields):
    return {"apps/s/kustomization.yaml": kustomization("s.yaml", **fields), "apps/s/s.yaml": text}


def on_secret(*operations):
    return [{"target": {"kind": "Secret"}, "patch": dump(list(operations))}]


def resource_set(**spec):
    return {"apps/r.yaml": manifest("fluxcd.controlplane.io/v1", "ResourceSet", "r", spec=spec)}


WAYS = {
    "a Secret": {"apps/s.yaml": SECRET},
    "an operator": {"apps/a.yaml": config_map("a", key="${A^^} ${A:0:9} ${UNSET:=${A}}")},
    "a name and a key": {"apps/a.yaml": config_map("a-${A}", **{"${A}": "x"})},
    "a child's variable": child(postBuild={"substitute": {"B": "${A}"}}),
    "a child's patch": child(patches=[{"patch": config_map("a", key="${A}")}]),
    "a child's metadata": child(commonMetadata={"annotations": {"note": "${A}"}}),
    "a child's path": {"apps/child.yaml": flux_kustomization("child", "x/${A}")},
    "a derived ConfigMap": child(
        postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "derived"}]}
    )
    | {"apps/derived.yaml": config_map("derived", "flux-system", B="x-${A}")},
    "a patch for a Secret": child(patches=[{"patch": SECRET}]) | {"child/a.yaml": secret("s")},
    "a JSON patch for a Secret": child(
        patches=on_secret({"op": "add", "path": "/stringData/k", "value": CANARY})
    ),
    "a Secret inside another object": {
        "apps/t.yaml": manifest(
            "example.com/v1", "T", "t", spec=[{"kind": "Secret", "data": {"k": CANARY}}]
        )
    },
    "data that is indented too far": {
        "apps/s.yaml": manifest("v1", "Secret", "s", metadata={"stringData": {"k": CANARY}})
    },
    "a slip in the kind": {"apps/s.yaml": manifest("v1", "secret", "s", data={"k": CANARY})},
    "a JSON patch for any kind": child(
        patches=[
            {
                "target": {"labelSelector": "a=b"},
                "patch": dump([{"op": "add", "path": "/data/k", "value": CANARY}]),
            }
        ]
    ),
    "a template": resource_set(resourcesTemplate=SECRET),
    "an input of a template": resource_set(
        inputs=[{"token": CANARY}], resourcesTemplate=secret("s", key="<< inputs.token >>")
    ),
    "replacements": listed(f"{SECRET}---\n{USER}", replacements=[COPY]),
    "a value that breaks the YAML": {"apps/a.yaml": config_map("a", key="${BAD}")},
    "a bad expression in a Secret": {"apps/s.yaml": secret("s", key=f"${{{CANARY}}}")},
    "a syntax error": {"apps/s.yaml": SECRET.replace(CANARY, f"{CANARY}: x")},
    "a duplicate key": {"apps/s.yaml": SECRET + f"  key: {CANARY}\n"},
    "an integer key": {"apps/s.yaml": SECRET + f"  1: {CANARY}\n"},
    "one line": {
        "apps/s.yaml": f"{{kind: Secret, stringData: {{k: {CANARY}}}, metadata: {{name: s}}}}"
    },
    "a bad literal": listed(USER, secretGenerator=[{"name": "s", "literals": [CANARY]}]),
    "a repeated literal": listed(
        USER, secretGenerator=[{"name": "s", "literals": [f"k={CANARY}"] * 2}]
    ),
    "an env file": listed(USER, secretGenerator=[{"name": "s", "envs": ["s.env"]}])
    | {"apps/s/s.env": f"k={CANARY}\n"},
    "a patch that fails": listed(
        SECRET, patches=on_secret({"op": "nothing", "path": "/a", "value": CANARY})
    ),
    "a patch that is none": listed(SECRET, patches=[{"patch": f"stringData: {{k: {CANARY}}}"}]),
}


@pytest.mark.parametrize("way", WAYS)
def test_no_format_shows_a_secret_value(way):
    report = reviewed(BASE, WAYS[way])

    printed = [each.render(report) for each in (json, markdown, html)]
    everything = "".join([*printed, terminal.render(report, color=False, width=0), repr(report)])
    assert report.changes or report.verdict == "fail"
    assert CANARY[:8] not in everything.lower()
    assert base64.b64encode(CANARY.encode()).decode() not in everything


def test_the_key_that_changed_still_shows():
    report = reviewed(
        BASE,
        {"clusters/prod/vars.yaml": secret("vars", "flux-system", A="other", BAD=f"{CANARY}: x")},
    )

    assert "-  A: <old secret>\n+  A: <new secret>\n   BAD: <secret>" in report.changes[0].diff


def test_explaining_an_object_shows_none():
    sides = comparison(BASE, WAYS["an operator"])

    assert "key: <secret A> <secret A>" in explain.rendered(sides, "prod", "a", QUICK)
    assert CANARY[:8] not in repr(explain.why(sides, "prod", "a", QUICK)).lower()
