import pytest

from tests.support.repos import manifest
from tests.support.reviews import fleet, line_of, loud, only, reviewed


def sealed(name, *recipients):
    value = f"ENC[AES256_GCM,data:{name},iv:a,tag:{recipients[0].upper()},type:str]"
    sops = {"age": [{"recipient": each} for each in recipients], "mac": value}
    sops["encrypted_regex"] = "^stringData$"
    text = manifest("v1", "Secret", name, "default", stringData={"token": value}, sops=sops)
    return {f"apps/{name}.yaml": text}


BASE = fleet(decryption={"provider": "sops", "secretRef": {"name": "key"}}) | sealed("db", "age1a")


def test_an_unchanged_file_for_another_key_is_newly_listed():
    base = BASE | sealed("mail", "age1b") | {"apps/kustomization.yaml": "resources: [db.yaml]\n"}

    report = reviewed(base, {"apps/kustomization.yaml": "resources: [db.yaml, mail.yaml]\n"})

    line = line_of(base["apps/mail.yaml"], "recipient: age1b")
    assert only(report, "sops-other-recipient").location[:2] == ("apps/mail.yaml", line)


@pytest.mark.parametrize(
    "change", [sealed("mail", "age1b", "age1a"), sealed("db", "age1b") | sealed("mail", "age1b")]
)
def test_a_common_recipient_and_a_rotation_are_quiet(change):
    assert loud(reviewed(BASE, change)) == []
