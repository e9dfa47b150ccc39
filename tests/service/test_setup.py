"""`ci-bot setup`: on a real Gitea up to a blocked pull request, and on the stand-ins."""

import html
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from click.testing import CliRunner

from ci_bot.cli import doctor
from ci_bot.cli.setup.run import command
from ci_bot.cli.setup.saving import read_environment
from ci_bot.core.config.service_loader import load
from ci_bot.core.errors import CiBotError
from tests.support.bot import Bot
from tests.support.forges.administration import ADMIN_TOKEN, GitHub, GitLab
from tests.support.forges.base import SECRET, TOKEN
from tests.support.service import hosted, verdict
from tests.support.small_fleet import BROKEN

SHIPPED = Path(__file__).parents[2] / "app.yaml"
PUBLIC = "--public-url", "https://bot.example.com"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "bot").mkdir()
    monkeypatch.chdir(folder)
    return folder


def run(command, *arguments, **environment):
    options = {"env": environment, "standalone_mode": False, "catch_exceptions": False}
    return CliRunner().invoke(command, arguments, **options).output


def bare(project):
    """As a new repository is, with neither a webhook nor a protected branch."""
    for hook in project.call("GET", "/hooks"):
        project.call("DELETE", f"/hooks/{hook['id']}")
    project.call("DELETE", "/branch_protections/main")
    return project


def set_up_gitea(project, *options):
    token = project.forge.settings["CI_BOT_GITEA_TOKEN"]
    arguments = "gitea", project.path, "--url", project.forge.url, "--require", *options
    return run(command, *arguments, CI_BOT_GITEA_TOKEN=token)


@pytest.mark.parametrize("polls", [False, True], ids=["webhook", "polling"])
def test_one_setup_and_one_serve_block_a_pull_request_on_gitea(host, folder, polls):
    project = bare(host("gitea"))
    with Bot(folder) as bot:
        del bot.environment["CI_BOT_PUBLIC_URL"]
        set_up_gitea(project, *(("--poll", "1") if polls else ("--public-url", bot.url)))
        bot.start("serve")

        request = project.open(BROKEN)

        assert verdict(request).state == "failure"
        assert not request.can_merge()
        said = run(doctor.command, project.path, **bot.environment)
    assert len(project.call("GET", "/hooks")) == (not polls)
    assert "A failed `ci-bot` blocks merges into main" in said
    assert [each for each in said.splitlines() if not re.match("ok |.*Landlock", each)] == []


def test_again_it_keeps_the_secret_one_webhook_other_checks_and_every_comment(host, bot, folder):
    project = bare(host("gitea"))
    project.forge.server.protect(project.path, "tests")
    shutil.copy(SHIPPED, folder)
    with pytest.raises(CiBotError, match="no branch mian"):
        set_up_gitea(project, "--poll", "30", "--branch", "mian")
    assert "needs no webhook" in set_up_gitea(project, "--poll", "30")
    set_up_gitea(project, "--public-url", bot.url, "--poll", "0")
    first = load(folder / "app.yaml", {})

    said = run(command, "gitea", project.path, "--require")

    assert load(folder / "app.yaml", {}) == first
    assert first.gitea.repositories == ("*", project.path)
    assert len(project.call("GET", "/hooks")) == 1
    [rule] = project.call("GET", "/branch_protections")
    assert rule["status_check_contexts"] == ["tests", "ci-bot"]
    written = (folder / "app.yaml").read_text()
    lost = set(SHIPPED.read_text().splitlines()) - set(written.splitlines())
    assert lost <= {"public_url:", "  url:"}
    for secret in (first.gitea.token, first.gitea.webhook_secret):
        assert secret.get_secret_value() not in written + said
    assert {file.stat().st_mode & 0o777 for file in folder.glob("secrets/*")} == {0o600}


def test_gitlab_needs_a_maintainers_token_once_which_is_not_saved(folder, tmp_path):
    with GitLab(tmp_path) as forge:
        project = hosted(forge, tmp_path)
        project.hooks, project.pipelines_must_succeed = [], False
        login = {
            "CI_BOT_INSTANCES_CORP_TOKEN": TOKEN,
            "CI_BOT_INSTANCES_CORP_CA_FILE": forge.ca_file,
        }
        arguments = "gitlab", project.path, "--instance", "corp"
        with pytest.raises(CiBotError, match="Set CI_BOT_SETUP_TOKEN"):
            run(command, *arguments, "--url", forge.url, *PUBLIC, **login)

        run(command, *arguments, CI_BOT_SETUP_TOKEN=ADMIN_TOKEN)
        assert not project.pipelines_must_succeed  # nobody agreed to it
        run(command, *arguments, "--require", CI_BOT_SETUP_TOKEN=ADMIN_TOKEN)
        said = run(doctor.command, project.path, CI_BOT_APISERVER="false")

    [hook], corp = project.hooks, load(folder / "app.yaml", {}).forge("corp")
    assert hook["url"] == "https://bot.example.com/webhooks/corp"
    assert hook["token"] == corp.webhook_secret.get_secret_value()
    assert "sends every event that is needed" in said
    assert "A failed `ci-bot` blocks merges" in said
    assert not any(ADMIN_TOKEN in file.read_text() for file in folder.rglob("*") if file.is_file())


def test_github_with_a_token_gets_a_webhook(folder, tmp_path):
    with GitHub(tmp_path, as_app=False) as forge:
        project = hosted(forge, tmp_path)
        tokens = {"CI_BOT_GITHUB_TOKEN": TOKEN, "CI_BOT_SETUP_TOKEN": ADMIN_TOKEN}
        for _ in range(2):
            run(command, "github", project.path, "--url", forge.url, *PUBLIC, "--require", **tokens)
        said = run(doctor.command, project.path, CI_BOT_APISERVER="false")

    assert (len(project.hooks), len(forge.rulesets)) == (1, 1)
    assert "sends every event that is needed" in said
    assert "A failed `ci-bot` blocks merges" in said


@pytest.mark.parametrize("options", [PUBLIC, ("--poll", "30")], ids=["webhook", "polling"])
def test_a_github_app_is_made_from_the_manifest(folder, tmp_path, options):
    with GitHub(tmp_path, as_app=True) as forge:
        project = hosted(forge, tmp_path)
        arguments = "github", project.path, "--url", forge.url, "--env-file", "bot.env", "--require"
        with subprocess.Popen(
            [sys.executable, "-m", "ci_bot", "setup", *arguments, *options],
            env=os.environ | {"CI_BOT_SETUP_TOKEN": ADMIN_TOKEN},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        ) as setup:
            try:
                link = next(line for line in setup.stdout if "open http" in line).split()[-1]
                stranger = requests.get(link.replace("/?state=", "/created?code=1&state=x"))
                page = html.unescape(requests.get(link).text)
                form = {"manifest": re.search('value="(.*)">', page)[1]}
                action = re.search('formaction="(.*?)"', page)[1]
                back = requests.post(action, form, allow_redirects=False).headers["Location"]
                onward = requests.get(back, allow_redirects=False).headers["Location"]
                assert setup.wait(60) == 0
            finally:
                setup.kill()
        saved = read_environment(folder / "bot.env")
        said = run(doctor.command, project.path, CI_BOT_APISERVER="false", **saved)

    assert stranger.status_code == 403
    assert onward == f"{forge.url}/github-apps/ci-bot-team/installations/new"
    [manifest], [ruleset], github = (
        forge.manifests.values(),
        forge.rulesets,
        load(None, saved).github,
    )
    assert manifest["default_permissions"]["checks"] == "write"
    if options == PUBLIC:
        assert manifest["hook_attributes"] == {"url": "https://bot.example.com/webhooks/github"}
        assert github.webhook_secret.get_secret_value() == SECRET
    else:
        assert (github.poll_seconds, github.can_verify) == (30, False)
    [check] = ruleset["rules"][0]["parameters"]["required_status_checks"]
    assert check == {"context": "ci-bot", "integration_id": github.app_id}
    assert "as ci-bot[bot]" in said
    assert [file.name for file in folder.iterdir()] == ["bot.env"]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ((), "Give --url"),
        (("--url", "https://git.example.com"), "Give --public-url, or --poll"),
        (("--url", "https://git.example.com", "--poll", "9"), "Set CI_BOT_GITEA_TOKEN"),
    ],
)
def test_what_is_missing_is_named_and_nothing_is_written(folder, arguments, remedy):
    with pytest.raises(CiBotError, match=remedy):
        run(command, "gitea", "team/fleet", *arguments)
    assert list(folder.iterdir()) == []


def test_a_private_repository_on_github_free_is_told_that_it_can_require_nothing(folder, tmp_path):
    with GitHub(tmp_path, as_app=False) as forge:
        project = hosted(forge, tmp_path)
        project.is_private_on_the_free_plan = True
        arguments = "github", project.path, "--url", forge.url, "--poll", "60"

        with pytest.raises(CiBotError, match=r"On GitHub Free.*--no-require"):
            run(command, *arguments, "--require", CI_BOT_GITHUB_TOKEN=TOKEN)

        assert "ci-bot serve" in run(command, *arguments, "--no-require")
        said = run(doctor.command, project.path, CI_BOT_APISERVER="false")
    assert ("On GitHub Free" in said, "ruleset" in said) == (True, False)
