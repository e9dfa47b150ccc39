"""The files in sealed/ are the output of sops 3.13.1, for a key that was thrown away.

What is an error here failed `sops -d --ignore-mac`, which is what Flux does; a warning failed only
`sops -d`; the rest passed both.
"""

import re
from pathlib import Path

import pytest

from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.report import json as json_report
from ci_bot.review.pipeline import review
from tests.support.repos import kustomization
from tests.support.reviews import QUICK, fleet, line_of, loud, only, reviewed

SEALED = {file.stem: file.read_text() for file in (Path(__file__).parent / "sealed").iterdir()}
FLEET = fleet(decryption={"provider": "sops"})
FILE = "apps/login.sops.yaml"
FAILS, MAC = ["sops-cannot-decrypt"], ["sops-mac-mismatch"]
RENAMED = SEALED["secret"].replace("password:", "pass:")


def sops_rules(report):
    return [each.rule for each in loud(report) if each.rule.startswith("sops")]


@pytest.mark.parametrize(
    ("old", "new", "rules", "with_mac_only_encrypted"),
    [
        ("stringData:", "data:", FAILS, FAILS),
        ("stringData:", "stringData:\n    token: canary-value", FAILS, FAILS),
        ("name: login", "name: other", MAC, []),
        ("    user: .*\n", "", MAC, MAC),
        ("(    user: .*\n)(    password: .*\n)", r"\2\1", MAC, MAC),
        ("stringData:", 'stringData:\n    # a note\n    token: ""', [], []),
        ("name: login", 'name: "login"', [], []),
    ],
)
def test_hand_edits(old, new, rules, with_mac_only_encrypted):
    for name, expected in (("secret", rules), ("mac-only-encrypted", with_mac_only_encrypted)):
        report = reviewed(FLEET | {FILE: SEALED[name]}, {FILE: re.sub(old, new, SEALED[name])})

        assert sops_rules(report) == expected
        assert "canary-value" not in json_report.render(report)


def test_a_copy_with_a_renamed_key():
    copy = {"apps/other.sops.yaml": RENAMED.replace("name: login", "name: other")}

    found = only(reviewed(FLEET | {FILE: SEALED["secret"]}, copy), *FAILS)

    assert found.location[:2] == ("apps/other.sops.yaml", line_of(RENAMED, "pass:"))
    assert "made for `stringData.password`" in found.message


def test_a_file_that_sops_wrote_anew():
    change = {FILE: SEALED["mac-only-encrypted"]}

    assert loud(reviewed(FLEET | {FILE: SEALED["secret"]}, change)) == []


def test_a_dotenv_file():
    generator = {"name": "login", "namespace": "default", "envs": ["login.env"]}
    base = FLEET | {
        "apps/kustomization.yaml": kustomization(secretGenerator=[generator]),
        "apps/login.env": SEALED["login"],
    }
    change = {"apps/login.env": SEALED["login"].replace("PASSWORD=", "PASS=")}

    assert only(reviewed(base, change), *FAILS).location[:2] == ("apps/login.env", 2)


def test_the_change_that_undoes_a_hand_edit_passes(repo):
    for files in (FLEET | {FILE: SEALED["secret"]}, {FILE: RENAMED}, {FILE: SEALED["secret"]}):
        repo.commit(files)

    with open_repository(repo.path) as opened:
        breaking = review(compare(opened, "main~2", "main~1"), QUICK)
        repairing = review(compare(opened, "main~1", "main"), QUICK)

    assert (sops_rules(breaking), loud(repairing)) == (FAILS, [])


def test_a_file_that_flux_never_opens_cannot_fail_to_decrypt():
    listing = kustomization(configMapGenerator=[{"name": "a", "files": ["login.sops.yaml"]}])
    base = FLEET | {FILE: SEALED["secret"], "apps/kustomization.yaml": listing}

    assert sops_rules(reviewed(base, {FILE: RENAMED})) == []


def generating(text):
    generator = {"name": "a", "namespace": "default", "files": ["v.yaml"]}
    return {
        "apps/kustomization.yaml": kustomization(secretGenerator=[generator]),
        "apps/v.yaml": text,
    }


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (SEALED["secret"], "ciphertext-applied"),
        ("db: {password: abc}", "plaintext-secret"),
        ("db: postgres://me:abc@db/app", "plaintext-secret"),
        ("env: [{name: API_TOKEN, value: abc}]", "plaintext-secret"),
    ],
)
def test_a_generators_file_without_decryption(text, rule):
    only(reviewed(fleet() | {"apps/README.md": ""}, generating(text)), rule)


def test_an_author_is_no_credential():
    report = reviewed(fleet() | {"apps/README.md": ""}, generating("author: someone"))

    assert "plaintext-secret" not in [each.rule for each in report.findings]
