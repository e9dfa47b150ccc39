import base64
import json

import pytest

from ci_bot.core.config.service_loader import BadSettings, load
from ci_bot.core.config.source_loader import for_the_command_line, for_the_service
from ci_bot.core.config.sources import Credential, SourceSettings
from ci_bot.flux.fetching.logins import Logins


def test_the_defaults_are_the_same_everywhere():
    assert for_the_service(load(None, {})) == SourceSettings(check_images=True)


def test_the_service_may_reach_its_forges_and_reads_passwords_from_elsewhere(tmp_path, monkeypatch):
    (tmp_path / "password").write_text("from-file\n")
    monkeypatch.setenv("REGISTRY", "from-variable")
    (tmp_path / "app.yaml").write_text(f"""
gitlab: {{url: "https://git.test:8443/prefix", token: t}}
sources:
  allow: [10.0.0.0/8]
  credentials:
    - {{host: a.test, username: me, password_file: {tmp_path}/password}}
    - {{host: b.test, password_env: REGISTRY}}
""")
    settings = for_the_service(load(tmp_path / "app.yaml", {}))
    assert settings.allow == ("10.0.0.0/8", "https://git.test:8443")
    assert settings.credentials == (
        Credential("a.test", "me", "from-file"),
        Credential("b.test", "ci-bot", "from-variable"),
    )
    assert not settings.own_machine
    assert "from-file" not in repr(settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CREDENTIALS", "hunter2"),
        ("CREDENTIALS", '[{"host": "https://a.test", "password": "hunter2"}]'),
        ("CREDENTIALS", '[{"host": "a.test", "password_file": "hunter2"}]'),
        ("ALLOW", "a.test/charts"),
        ("OUT_OF_SIGHT", "https://a.test"),
        ("PROXY", "me:hunter2@a.test"),
    ],
)
def test_a_mistake_names_its_place_and_no_password(name, value):
    with pytest.raises(BadSettings, match=f"CI_BOT_SOURCES_{name}") as mistake:
        load(None, {f"CI_BOT_SOURCES_{name}": value})
    assert "hunter2" not in str(mistake.value)


def test_the_command_line_takes_the_environment_and_registry_logins(tmp_path, monkeypatch):
    login = {"auth": base64.b64encode(b"me:secret").decode()}
    (tmp_path / "config.json").write_text(json.dumps({"auths": {"https://b.test/v1/": login}}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("CI_BOT_SOURCES_CREDENTIALS", '[{"host": "a.test", "password": "p"}]')
    settings = for_the_command_line(offline=False)
    assert settings.own_machine
    assert [Logins(settings).find({host}) for host in ("a.test", "b.test")] == [
        Credential("a.test", "ci-bot", "p"),
        Credential("b.test", "me", "secret"),
    ]
