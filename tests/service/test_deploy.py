import json
from pathlib import Path


def test_the_app_may_write_nothing_but_checks_and_comments():
    manifest = json.loads(
        (Path(__file__).parents[2] / "ci_bot/forges/github/app-manifest.json").read_text()
    )
    rights = manifest["default_permissions"]
    assert {name for name in rights if rights[name] != "read"} == {"checks", "pull_requests"}
    assert not manifest["public"]
