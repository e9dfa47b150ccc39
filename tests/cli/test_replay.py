import json

import pytest

from tests.support.repos import Repo, ci_bot, config_map, dump, git
from tests.support.small_fleet import BROKEN, FILES, RECOLOURED, REPAIR

QUICK = ("replay", "--offline", "--no-apiserver")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("history"))
    repo.commit({"README.md": "Soon.\n"}, "Start")
    repo.commit({"README.md": "Very soon.\n"}, "Promise")
    repo.commit(FILES, "Add the fleet")
    repo.commit(BROKEN, "Break \x1b[31mit")
    repo.commit(REPAIR, "Repair it")
    repo.git("switch", "-c", "feature")
    repo.commit({"apps/extra.yaml": config_map("extra")}, "Forget to list")
    repo.commit(RECOLOURED, "Recolour")
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "-m", "Merge the feature", "feature")
    return repo.path


def test_each_commit_gets_a_verdict_and_each_rule_a_count(history):
    done = ci_bot(history, *QUICK, "--format", "json")

    result = json.loads(done.stdout)
    assert done.returncode == 0
    assert [(each["subject"][:5], each["verdict"]) for each in result["commits"]] == [
        ("Merge", "warned"),
        ("Repai", "passed"),
        ("Break", "blocked"),
        ("Add t", "warned"),
        ("Promi", "not-checked"),
    ]
    assert result["rules"][0] == {
        "rule": "file-not-found",
        "severity": "error",
        "findings": 1,
        "commits": 1,
        "holds": False,
    }
    assert done.stderr.endswith("[##########]  5/5\n")


def test_the_terminal_lists_what_was_found(history):
    done = ci_bot(history, *QUICK, "--last", "3")

    assert "apps/kustomization.yaml:6: error [file-not-found]" in done.stdout
    assert (
        "Of 3 commits on main: 1 would have been blocked, 0 held, 1 warned about, 1 passed."
        in done.stdout
    )
    assert "\x1b" not in done.stdout


def test_a_house_rule_can_be_tried_on_the_past(history, tmp_path):
    rule = {"id": "blue", "expression": "object.data.colour == 'blue'", "message": "Stay blue."}
    (tmp_path / "try.yaml").write_text(
        dump({"house_rules": [rule | {"match": {"names": ["web"]}}]})
    )
    tip = git(history, "rev-parse", "feature")

    done = ci_bot(
        history, *QUICK, "--branch", tip, "--last", "1", "--settings", tmp_path / "try.yaml"
    )

    assert "error [house/blue]" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--branch", "nowhere"), "no such branch"),
        (("--branch", "feature", "--last", "1"), "No cluster follows the branch feature"),
        (("--branch", "main~5"), "only one commit"),
    ],
)
def test_it_says_why_it_cannot_run(history, arguments, words):
    done = ci_bot(history, *QUICK, *arguments)

    assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True)
