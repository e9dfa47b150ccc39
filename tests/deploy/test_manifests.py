"""ci-bot reviews its own deployment."""

import json
from pathlib import Path

import pytest
import yaml
from redis import Redis

from ci_bot.core.config import service_loader
from ci_bot.service.store.tasks import Tasks
from tests.support.repos import bootstrap, ci_bot
from tests.support.reviews import objects

DEPLOY = Path(__file__).parents[2] / "deploy"
SYNC = (DEPLOY / "flux-kustomization.yaml").read_text()
PLAIN = {
    **bootstrap("prod"),
    "clusters/prod/ci-bot.yaml": SYNC,
    **{
        f"apps/ci-bot/{file.relative_to(DEPLOY / 'kubernetes')}": file.read_text()
        for file in DEPLOY.glob("kubernetes/**/*.yaml")
    },
}
SCALED = PLAIN | {"clusters/prod/ci-bot.yaml": SYNC.replace("# components", "components")}


def test_adding_them_to_a_fleet_brings_no_finding_but_the_absent_crd_of_keda(repo):
    repo.commit(bootstrap("prod"))
    repo.write(SCALED)

    done = ci_bot(repo.path, "check", "--offline", "--format", "json")

    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert [each["rule"] for each in report["findings"]] == ["schema-not-checked"], done.stdout
    assert "StatefulSet/ci-bot/valkey" in {each["object"] for each in report["changes"]}


@pytest.mark.parametrize("name", ["Deployment/ci-bot/web", "Deployment/ci-bot/worker"])
def test_each_part_gets_settings_that_load(name):
    pod = objects(PLAIN)[name]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    variables = {each["name"]: each.get("value", "") for each in container["env"]}

    settings = service_loader.load(DEPLOY / "kubernetes/app.yaml", variables)

    assert settings.redis_url
    assert pod["enableServiceLinks"] is False
    assert container["image"] == "registry.example.com/ci-bot:0.2.0"
    assert pod.get("terminationGracePeriodSeconds", 0) > settings.job_timeout or "web" in name


def test_scaling_watches_the_real_queue_and_owns_the_replicas():
    built = objects(SCALED)

    [trigger] = built["ScaledObject/ci-bot/worker"]["spec"]["triggers"]
    assert trigger["metadata"]["listName"] == Tasks(Redis()).queues[0].key
    assert "replicas" not in built["Deployment/ci-bot/worker"]["spec"]


def test_compose_and_the_image_name_files_that_exist():
    for service in yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values():
        context = DEPLOY / service["build"]["context"]
        lines = (context / service["build"]["dockerfile"]).read_text().splitlines()
        copies = [
            line.split()[1:-1] for line in lines if line.startswith("COPY") and "--" not in line
        ]
        mounts = [each.partition(":")[0] for each in service["volumes"] if each.startswith(".")]

        assert all((context / path).exists() for paths in copies for path in paths)
        assert all((DEPLOY / path).exists() for path in mounts)


def test_compose_mounts_an_apps_key_where_both_parts_look_for_it():
    added = yaml.safe_load((DEPLOY / "compose.github-app.yaml").read_text())
    variable = service_loader.variable("github", "private_key_file")
    for part in (added["services"][name] for name in ("web", "worker")):
        [secret] = added["secrets"].keys() & set(part["secrets"])
        assert part["environment"][variable] == f"/run/secrets/{secret}"
