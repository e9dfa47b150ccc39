import base64
from pathlib import Path

import pytest

from ci_bot.core.config.service import Settings
from ci_bot.core.config.service_loader import BadSettings, advice, load


@pytest.fixture
def read(tmp_path):
    def read(text="", **environment):
        file = tmp_path / "app.yaml"
        file.write_bytes(text.encode() if isinstance(text, str) else text)
        return load(file, {f"CI_BOT_{name}": value for name, value in environment.items()})

    return read


def test_the_shipped_file_holds_the_defaults():
    assert load(Path(__file__).parents[3] / "app.yaml", {}) == Settings()


def test_a_tenant_names_its_fleet_and_the_fleet_is_not_its_own_tenant(read):
    forge = read("gitlab:\n  fleets:\n    team/old: a/b@live\n    team/*: team/fleet\n").gitlab

    named = [forge.fleet_of(each) for each in ("Team/Old", "team/shop", "team/fleet", "a/c")]
    assert named == [("a/b", "live"), ("team/fleet", ""), None, None]


def test_the_environment_wins(read):
    settings = read(
        "port: 1\ngitlab:\n  token_file: /nowhere\n  pipeline_wait: 9\n",
        PORT="2",
        GITLAB_TOKEN="abc\n",
        GITLAB_REPOSITORIES="Team/*, other/fleet",
        GITEA_PATH="/usr/bin/gitea",
        HOST="",
    )
    assert (settings.port, settings.host, settings.gitlab.pipeline_wait) == (2, "127.0.0.1", 9)
    assert settings.gitlab.token.get_secret_value() == "abc"
    assert settings.gitlab.allows("team/platform/fleet")
    assert not settings.gitlab.allows("other/fleet-2")


def test_a_secret_can_come_from_a_file_and_is_never_shown(read, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    settings = read("github:\n  webhook_secret: 0123", GITHUB_TOKEN_FILE=str(tmp_path / "token"))
    assert settings.github.token.get_secret_value() == "s3cret"
    assert settings.github.webhook_secret.get_secret_value() == "0123"
    assert "s3cret" not in repr(settings)


@pytest.mark.parametrize(
    "text", ["\ufeffport: 9\r\n", "---\n---\nport: 9 # café\ngitlab:\n", "port: 9".encode("utf-16")]
)
def test_files_as_people_save_them(read, text):
    assert read(text) == Settings(port=9)


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        ("gitlab:\n  tokn: hush", {}, "no setting gitlab.tokn. Did you mean gitlab.token?"),
        ("Port: 1", {}, "Did you mean port?"),
        ("port: [", {}, "app.yaml:1 is not valid YAML"),
        ("port: 1\n---\nport: 2", {}, "2 YAML documents"),
        ("gitlab: hush", {}, "gitlab must be a mapping"),
        (b"host: caf\xe9", {}, "Save it as UTF-8"),
        ("workers: 0", {}, "app.yaml: workers: should be greater than 0"),
        ("", {"PORT": "tcp://10.0.0.1:80"}, "CI_BOT_PORT: should be a valid integer"),
        ("", {"GITLAB_URL": "gitlab.example.com"}, "CI_BOT_GITLAB_URL: must be an address"),
        ("", {"GITEA_URL": "https://me:hush@example.com"}, "must not hold a user name"),
        ("", {"GITLAB_TOKEN": "hush\nhush"}, "CI_BOT_GITLAB_TOKEN: holds a space"),
        ("", {"GITLAB_TOKEN_FILE": "hush"}, "CI_BOT_GITLAB_TOKEN_FILE names a file that cannot"),
        ("", {"GITHUB_APP_ID": "1"}, "github: needs both app_id and private_key"),
        ("gitlab:\n  fleets:\n    a/*: https://hush/a/b", {}, "gitlab.fleets: takes fleets such"),
        ("", {"GITLAB_FLEETS": "hush"}, "CI_BOT_GITLAB_FLEETS: must be JSON"),
        ("", {"REDIS_URL": "hush:6379"}, "must start with redis://"),
        ("", {"GITHUB_APP_ID": "1", "GITHUB_PRIVATE_KEY": "hush"}, "is not PEM"),
        ("instances:\n  a: {token: hush}", {}, "instances.a.forge must be one of"),
        ("instances:\n  gitea: {forge: gitea}", {}, "cannot be called"),
        ("instances:\n  a: {forge: gitea, app_id: 1}", {}, "no setting instances.a.app_id"),
        ("instances:\n  a: {forge: github, app_id: 1}", {}, "instances.a: needs both"),
        ("instances:\n  a: {forge: gitea}", {"INSTANCES_A_URL": "hush"}, "_A_URL: must be"),
    ],
)
def test_a_mistake_is_named_without_its_value(read, text, environment, message):
    with pytest.raises(BadSettings) as error:
        read(text, **environment)
    assert message in str(error.value)
    assert "hush" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "web", "api"),
    [
        ("https://api.github.com", "https://github.com", "https://api.github.com"),
        ("https://acme.ghe.com/", "https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://git.example/api/v3", "https://git.example", "https://git.example/api/v3"),
    ],
)
def test_either_address_of_github_will_do(read, url, web, api):
    github = read(GITHUB_URL=url).github
    assert (github.url, github.api) == (web, api)


def test_advice_names_only_what_is_missing(read):
    assert advice(read(GITLAB_TOKEN="a", GITLAB_WEBHOOK_SECRET="b")) == []
    assert advice(read(GITEA_TOKEN="a")) == [
        "Webhooks from gitea are refused until you set CI_BOT_GITEA_URL and "
        "CI_BOT_GITEA_WEBHOOK_SECRET."
    ]


def test_further_instances_come_from_the_file_and_the_environment(read):
    settings = read(
        "instances:\n  corp-eu:\n    forge: gitlab\n    url: https://git.example/api/v4\n",
        GITLAB_TOKEN="first",
        GITLAB_POLL_SECONDS="60",
        INSTANCES_CORP_EU_TOKEN="second",
        INSTANCES_LAB_FORGE="github",
        INSTANCES_LAB_SKIP_LABELS="on hold, wip",
    )

    corp = settings.through("corp-eu").gitlab
    assert (corp.url, corp.token.get_secret_value()) == ("https://git.example", "second")
    assert settings.forge("gitlab").token.get_secret_value() == "first"
    assert settings.forge("lab").skip_labels == ("on hold", "wip")
    assert advice(settings) == [
        "Webhooks from corp-eu are refused until you set CI_BOT_INSTANCES_CORP_EU_WEBHOOK_SECRET.",
        "Webhooks from lab are refused until you set CI_BOT_INSTANCES_LAB_TOKEN and "
        "CI_BOT_INSTANCES_LAB_WEBHOOK_SECRET.",
    ]


PEM = f"-----BEGIN RSA PRIVATE KEY-----\n{'n' * 64}\nab+/\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    "given",
    [
        PEM.replace("\n", "\r\n"),
        PEM.replace("\n", " "),
        PEM.replace("\n", ""),
        '"' + PEM.replace("\n", "\\n") + '\\n"',
        base64.b64encode(PEM.encode()).decode(),
    ],
)
def test_an_apps_key_may_be_on_one_line(read, given):
    key = read(GITHUB_APP_ID="1", GITHUB_PRIVATE_KEY=given).github.private_key
    assert key.get_secret_value() == PEM
