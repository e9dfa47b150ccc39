"""`ci-bot doctor`, with the settings of a running bot."""

import pytest
from click.testing import CliRunner

from ci_bot.cli.doctor import command
from tests.support.small_fleet import DOCS_ONLY


@pytest.fixture
def doctor(bot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **changes):
        environment = bot.environment | {f"CI_BOT_{name}": v for name, v in changes.items()}
        done = CliRunner().invoke(
            command, arguments, env=environment, standalone_mode=False, catch_exceptions=False
        )
        return done.return_value, done.output

    return run


def stop_requiring(project):
    project.required, project.pipelines_must_succeed = {}, False
    if project.forge.name == "gitea":
        project.call("DELETE", "/branch_protections/main")


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("github", "require the status check `ci-bot`"),
        ("gitlab", "Pipelines must succeed"),
        ("gitea", "require the status `ci-bot`"),
    ],
)
def test_it_tells_whether_the_status_blocks(doctor, host, bot, name, remedy):
    project = host(name)
    project.required = {"main": ["ci-bot"]}
    project.push(DOCS_ONLY)
    bot.settle()  # the worker may still be starting

    status, said = doctor(project.path, "--forge", name)
    assert status == 0, said
    assert "A failed `ci-bot` blocks merges into main" in said
    assert "ok       rights" in said
    assert "ok       workers" in said

    stop_requiring(project)
    status, said = doctor(project.path, "--forge", name)
    assert (status, remedy in said) == (1, True), said


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("github", "Require merge queue"),
        ("gitlab", "enable merge trains"),
        ("gitea", "Block merge if pull request is outdated"),
    ],
)
def test_it_names_the_settings_that_keep_a_stale_pass_out(doctor, host, name, setting):
    project = host(name)
    if name == "gitea":
        everywhere = {"enable_status_check": True, "status_check_contexts": ["ci-bot"]}
        project.call("POST", "/branch_protections", {"rule_name": "feature-*"} | everywhere)

    said = doctor(project.path, "--forge", name)[1]
    assert ("warning  merging" in said, "warning  retargeting" in said) == (True, True), said
    assert setting in said

    project.rules, project.merge_trains = [{"type": "merge_queue"}], True
    if name == "gitea":
        project.call("PATCH", "/branch_protections/main", {"block_on_outdated_branch": True})
        project.call("DELETE", "/branch_protections/feature-*")
    said = doctor(project.path, "--forge", name)[1]
    assert ("ok       merging" in said, "ok       retargeting" in said) == (True, True), said


def test_classic_protection_that_it_cannot_read_is_no_cause_for_a_warning(doctor, host):
    project = host("github")
    project.classic = {"contexts": ["ci-bot"], "strict": True}

    said = doctor(project.path, "--forge", "github")[1]
    assert ("ok       blocking" in said, "unknown  merging" in said) == (True, True), said

    project.classic["queue"] = True
    said = doctor(project.path, "--forge", "github")[1]
    assert ("ok       merging" in said, "ok       retargeting" in said) == (True, True), said


def test_it_names_what_a_webhook_and_the_rights_lack(doctor, host):
    project = host("gitea")
    [hook] = project.call("GET", "/hooks")
    project.call("PATCH", f"/hooks/{hook['id']}", {"events": ["push"]})
    assert "Choose these too: pull_request" in doctor(project.path, "--forge", "gitea")[1]

    project.call("PUT", "/collaborators/ci-bot", {"permission": "read"})
    assert "make it an Administrator" in doctor(project.path, "--forge", "gitea")[1]

    project = host("gitlab")
    project.hooks = [{"url": project.forge.webhook_url, "alert_status": "disabled"}]
    assert "It is turned off" in doctor(project.path, "--forge", "gitlab")[1]


def test_each_fault_of_the_bots_own_has_its_remedy(doctor, tmp_path):
    status, said = doctor(
        *("team/misspelt", "--forge", "github"),
        GITLAB_TOKEN="expired-canary",
        GITEA_WEBHOOK_SECRET="",
        REDIS_URL=f"unix://{tmp_path}/nothing.sock",
        HELM_PATH=str(tmp_path / "no-helm"),
    )

    remedies = ["CI_BOT_GITLAB_TOKEN", "CI_BOT_GITEA_WEBHOOK_SECRET", "CI_BOT_REDIS_URL"]
    remedies += ["CI_BOT_HELM_PATH", "install the App there"]
    assert (status, [each for each in remedies if each not in said]) == (1, []), said
    assert "canary" not in said
