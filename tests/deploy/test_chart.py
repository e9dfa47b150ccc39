"""ci-bot reviews its own Helm chart, as the release script publishes it."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from redis import Redis

from ci_bot.core.config import service_loader
from ci_bot.core.config.source_loader import for_the_command_line
from ci_bot.core.tools.programs import HELM
from ci_bot.service.store.tasks import Tasks
from tests.support.hosts import crane_registry
from tests.support.kubernetes import shared_server
from tests.support.repos import bootstrap
from tests.support.reviews import changes, only, reviewed

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/chart"
IMAGE = "registry.example.com/ci-bot"
EVERYTHING = {
    "settings": {"job_timeout": 900, "github": {"app_id": 12345678}},
    "worker": {"autoscaling": {"enabled": True}},
    "valkey": {"storageClassName": "fast"},
    "ingress": {"enabled": True, "host": "bot.example.com", "className": "web", "tlsSecret": "tls"},
    "imagePullSecrets": [{"name": "pull"}],
    "extraVolumes": [{"name": "key", "secret": {"secretName": "key"}}],
    "extraVolumeMounts": [{"name": "key", "mountPath": "/run/secrets/key"}],
    "nodeSelector": {"kubernetes.io/arch": "arm64"},
    "tolerations": [{"operator": "Exists"}],
}


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    """Of a change that adds deploy/flux-helmrelease.yaml, with these values, to a fleet."""
    path = f"{HELM.path().parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(tmp_path_factory.mktemp("home"))}
    with crane_registry() as port:
        registry = f"127.0.0.1:{port}/charts"
        release = [ROOT / "deploy/release-chart.sh", IMAGE, registry, "--plain-http"]
        subprocess.run(release, env=environment, check=True)

        def review(values, **options):
            text = (ROOT / "deploy/flux-helmrelease.yaml").read_text()
            namespace, source, release = yaml.safe_load_all(text)
            source["spec"] |= {"url": f"oci://{registry}/ci-bot", "insecure": True}
            release["spec"]["values"] |= values
            change = {"clusters/prod/ci-bot.yaml": yaml.safe_dump_all([namespace, source, release])}
            sources = for_the_command_line(offline=False)
            return reviewed(bootstrap("prod"), change, offline=False, sources=sources, **options)

        yield review


@pytest.mark.parametrize(
    ("values", "rules"),
    [(EVERYTHING, ["schema-not-checked"]), ({"valkey": {"enabled": False}}, [])],
)
def test_the_chart_brings_no_finding_but_the_absent_crd_of_keda(review, values, rules):
    report = review(values, apiserver=shared_server())

    assert [each.rule for each in report.findings] == rules, report.findings
    assert "prod added Deployment/ci-bot/ci-bot-worker" in changes(report)


@pytest.mark.parametrize(
    ("values", "word"),
    [
        ({"worker": {"replica": 3}}, "replica"),
        ({"ingress": {"enabled": True}}, "host"),
        ({"settings": {"gitlab": {"token": "in-a-config-map"}}}, "token"),
    ],
)
def test_the_schema_refuses(review, values, word):
    assert word in only(review(values), "helm-values-schema").message


def test_the_parts_get_settings_that_load(tmp_path):
    (values := tmp_path / "values.json").write_text(json.dumps(EVERYTHING))
    command = [HELM.path(), "template", "bot", CHART, "-f", values]
    command += ["--set", "image.repository=a,worker.serviceAccountName=ci-bot-live"]
    listed = yaml.safe_load_all(subprocess.check_output(command))
    made = {(each["kind"], each["metadata"]["name"]): each for each in listed if each}
    (file := tmp_path / "app.yaml").write_text(made["ConfigMap", "bot"]["data"]["app.yaml"])
    worker = made["Deployment", "bot-worker"]["spec"]
    pod = worker["template"]["spec"]
    variables = {each["name"]: each.get("value", "") for each in pod["containers"][0]["env"]}

    key = {"CI_BOT_GITHUB_PRIVATE_KEY": "-----BEGIN PRIVATE KEY-----"}
    settings = service_loader.load(file, variables | key)

    assert (settings.public_url, settings.github.app_id) == ("https://bot.example.com", 12345678)
    assert "@bot-valkey:" in settings.redis_url.get_secret_value()
    assert pod["terminationGracePeriodSeconds"] > settings.job_timeout
    [trigger] = made["ScaledObject", "bot-worker"]["spec"]["triggers"]
    assert trigger["metadata"]["listName"] == Tasks(Redis()).queues[0].key
    assert "replicas" not in worker
    pods = [
        each["spec"]["template"]["spec"]
        for each in made.values()
        if "template" in each.get("spec", ())
    ]
    assert [each for each in pods if each["automountServiceAccountToken"]] == [pod]


def test_the_chart_has_the_version_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)
