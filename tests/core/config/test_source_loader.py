import base64
import json

import pytest

from ci_bot.core.config.service_loader import BadSettings, load
from ci_bot.core.config.source_loader import for_the_command_line, for_the_service, idle_credentials
from ci_bot.core.config.sources import Credential, SourceSettings
from ci_bot.flux.fetching.logins import Logins


def test_the_defaults_are_the_same_everywhere():
    assert for_the_service(load(None, {})) == SourceSettings(check_images=True)


def test_the_service_may_reach_its_forges_and_reads_passwords_from_elsewhere(tmp_path, monkeypatch):
    (tmp_path / "password").write_text("from-file\n")
    monkeypatch.setenv("REGISTRY", "from-variable")
    (tmp_path / "app.yaml").write_text(f"""
gitlab: {{url: "https://git.test:8443/prefix", token: t, repositories: [a/b]}}
sources:
  allow: [10.0.0.0/8]
  credentials:
    - {{host: a.test, username: me, password_file: {tmp_path}/password}}
    - {{host: b.test, password_env: REGISTRY}}
""")
    settings = for_the_service(load(tmp_path / "app.yaml", {}), "gitlab", "a/b")
    assert settings.allow == ("10.0.0.0/8", "https://git.test:8443")
    assert settings.credentials == (
        Credential("a.test", "me", "from-file"),
        Credential("b.test", "ci-bot", "from-variable"),
    )
    assert not settings.own_machine
    assert "from-file" not in repr(settings)


def with_logins(tmp_path, repositories, forges):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "app.yaml").write_text(f"""
{forges}
sources:
  credentials: [{{host: a.test, password: p, repositories: {repositories}}}]
  docker_config: {tmp_path}/config.json
  docker_repositories: {repositories}
""")
    return load(tmp_path / "app.yaml", {})


ONE = "gitlab: {token: t, repositories: [Team/Fleet, team/*]}"
TWO = ONE + "\ngithub: {token: t}\ninstances: {second: {forge: gitlab, token: u}}"


@pytest.mark.parametrize(
    ("forges", "repositories", "served"),
    [
        (ONE, [], {"gitlab:team/fleet"}),
        (ONE, ["team/s*"], {"gitlab:team/shop"}),
        ("gitlab: {token: t}", [], set()),
        (TWO, [], {"gitlab:team/fleet", "second:team/fleet"}),
        (TWO, ["github:*"], {"github:team/fleet", "github:team/shop"}),
        (TWO, ["second:team/shop"], {"gitlab:team/shop", "second:team/shop"}),
    ],
)
def test_whom_a_credential_serves(tmp_path, forges, repositories, served):
    settings = with_logins(tmp_path, repositories, forges)
    for forge in (name for name, each in settings.forges.items() if each.can_log_in):
        for repository in ("team/fleet", "team/shop", ""):
            sources = for_the_service(settings, forge, repository)
            count = int(f"{forge}:{repository}" in served)
            assert (len(sources.credentials), len(sources.docker_configs)) == (count, count)
    assert len(idle_credentials(settings)) == (0 if served else 2)


def test_with_two_servers_a_path_must_name_its_forge(tmp_path):
    with pytest.raises(BadSettings, match="Write github:team/fleet or gitlab:team/fleet"):
        with_logins(tmp_path, ["team/fleet"], TWO)
    with pytest.raises(BadSettings, match="no forge called 'https'"):
        with_logins(tmp_path, ["https://git.test/team/fleet"], ONE)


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
