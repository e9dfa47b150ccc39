import json
from dataclasses import replace

from ci_bot.report.json import render
from tests.report import hostile, samples


def test_the_published_fields_keep_their_names():
    document = json.loads(render(samples.errors()))
    assert (document["schema"], document["verdict"]) == (1, "fail")
    assert document["findings"][0] == {
        "id": samples.WRONG_TYPE.identity,
        "key": samples.WRONG_TYPE.key,
        "rule": "substitution-changes-type",
        "severity": "error",
        "new": True,
        "holds": False,
        "accepted_by": [],
        "unchecked": False,
        "clusters": ["dev"],
        "destinations": [],
        "kustomization": "flux-system/apps",
        "kustomizations": ["flux-system/apps"],
        "object": "Secret/cert-manager/approle",
        "file": "apps/approle.yaml",
        "line": 8,
        "side": "head",
        "message": samples.WRONG_TYPE.message,
        "hint": samples.WRONG_TYPE.hint,
        "contrast": samples.WRONG_TYPE.contrast,
        "excerpt": samples.WRONG_TYPE.excerpt,
        "related": [
            {
                "file": "clusters/dev/apps.yaml",
                "line": 16,
                "side": "head",
                "role": "where the variable is set",
            }
        ],
        "fix": {
            "file": "clusters/dev/apps.yaml",
            "line": 16,
            "last_line": 16,
            "text": samples.WRONG_TYPE.fix.text,
        },
    }
    assert document["changes"][0] == {
        "action": "changed",
        "object": "Deployment/shop/web",
        "clusters": list(samples.CLUSTERS),
        "destination": None,
        "kustomization": "flux-system/apps",
        "release": None,
        "replaces": None,
        "replaced_by": None,
        "note": None,
        "diff": samples.IMAGE_DIFF,
    }
    assert document["unaffected"] == [{"name": "dr", "follows": "tag v1.8.0"}]
    assert set(document["revisions"]) == {"base", "head", "target_branch", "conflict"}
    assert set(document["kustomizations"][0]) == {"cluster", "name", "state"}
    assert set(document["versions"][0]) == {
        "kind",
        "name",
        "before",
        "after",
        "major",
        "downgrade",
        "elsewhere",
        "clusters",
    }


def test_what_is_absent_is_null():
    finding = json.loads(render(samples.errors()))["findings"][-1]
    assert [finding[key] for key in ("file", "line", "object", "hint", "fix")] == [None] * 5


def test_a_new_hash_is_an_addition_and_a_removal():
    changes = json.loads(render(samples.report_of(changes=samples.NEW_HASH)))["changes"]
    assert [change["action"] for change in changes] == ["added", "removed"]


def test_time_is_no_part_of_it():
    assert render(samples.clean()) == render(replace(samples.clean(), seconds=99))


def test_any_file_name_survives():
    name = "é\udc80\x1b.yaml"
    assert json.loads(render(hostile.report_with(name)).encode())["findings"][0]["file"] == name
