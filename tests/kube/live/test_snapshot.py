"""`ci-bot snapshot` on real clusters, under the shipped roles, and the reviews that use it."""

import base64
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from ci_bot.cli.snapshot import command
from ci_bot.core.errors import CiBotError
from ci_bot.core.findings import Severity
from ci_bot.kube.schemas.catalog import flux_crds
from tests.support.bot import eventually
from tests.support.cases import CANARY
from tests.support.charts import greeter, release, under
from tests.support.clusters import SHIPPED
from tests.support.hosts import closed_port
from tests.support.kubernetes import shared_server, widget, widget_crd
from tests.support.objects import claim, deployment, namespace
from tests.support.repos import (
    Repo,
    config_map,
    dump,
    flux_kustomization,
    git,
    git_repository,
    manifest,
    secret,
)
from tests.support.reviews import fleet, line_of, loud, only, reviewed

ACCOUNT = "ci-bot-snapshot"
FOLDER = ".ci-bot/clusters/dev"
RESTS = "This rests on the cluster's snapshot."
FROM_TERRAFORM = {"substituteFrom": [{"kind": "ConfigMap", "name": "terraform"}]}
FLEET = fleet("dev", "prod", postBuild=FROM_TERRAFORM) | {"apps/seed.yaml": config_map("seed")}
# `description` is a field here, as well as prose.
SPEC = """{type: object, description: Prose, required: [size], properties: {
    size: {type: integer, description: Prose}, description: {type: string}}}"""
FEW_REPLICAS = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: few-replicas}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}
  validations: [{expression: object.spec.replicas < 50, message: too many replicas}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: few-replicas}
spec: {policyName: few-replicas, validationActions: [Deny]}
"""


def gadget_crd():
    names = {"kind": "Gadget", "plural": "gadgets"}
    return widget_crd("{type: object}", names=names) | {
        "metadata": {"name": "gadgets.toys.example.com"}
    }


def controller(name, *arguments):
    container = {"name": "manager", "image": f"fluxcd/{name}:v1.8.1", "args": list(arguments)}
    container["env"] = [{"name": "TOKEN", "value": CANARY}]
    return deployment(name, container, namespace="flux-system")


def take(repo, cluster, kubeconfig=None, name=None):
    """What the command prints."""
    flags = ["--cluster", name or cluster.name, "--offline"]
    flags += ["--kubeconfig", kubeconfig or cluster.kubeconfig(ACCOUNT)]
    options = {"standalone_mode": False, "catch_exceptions": False}
    return CliRunner().invoke(command, [str(repo.path), *flags], **options).stdout


def files_of(repo):
    paths = (each for each in (repo.path / ".ci-bot").rglob("*") if each.is_file())
    return {str(each.relative_to(repo.path)): each.read_text() for each in paths}


@pytest.fixture(scope="module")
def taken(clusters, tmp_path_factory):
    """The repository, with the snapshots of dev and prod, and what the command said of each."""
    dev, prod = clusters["dev"], clusters["prod"]
    dev.install("snapshot.yaml", "snapshot-secrets.yaml")
    prod.install("snapshot.yaml")
    copied = {"labels": {"owner": "me"}, "annotations": {"copy": CANARY}}
    restricted = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    dev.apply(
        flux_crds("source.toolkit.fluxcd.io")["GitRepository"],
        widget_crd(SPEC),
        gadget_crd(),
        namespace("shop"),
        manifest("v1", "Namespace", "locked", "", metadata=restricted),
        manifest("v1", "Secret", "db", "default", metadata=copied, stringData={"password": CANARY}),
        manifest("v1", "ResourceQuota", "small", "shop", spec={"hard": {"pods": "2"}}),
        manifest("storage.k8s.io/v1", "StorageClass", "fast", "", provisioner="example.com/disk"),
        config_map("terraform", "flux-system", REGION="north", ZONE="7", DSN=f"db?key={CANARY}"),
        config_map("unrelated", note="Not named by anything"),
        controller("kustomize-controller", "--no-cross-namespace-refs=true"),
        controller("helm-controller"),
        controller("source-controller"),
        git_repository(url="https://bot:Hunter2@git.example.com/team/fleet.git"),
        flux_kustomization("flux-system", "./clusters/dev"),
        FEW_REPLICAS,
    )
    eventually(lambda: dev.call("GET", "/apis/toys.example.com/v1/gadgets").ok)
    repo = Repo(tmp_path_factory.mktemp("snapshots"))
    repo.commit(FLEET | {"clusters/dev/gadgets.yaml": dump(gadget_crd())})
    done = {name: take(repo, clusters[name]) for name in ("dev", "prod")}
    repo.commit({})
    return repo, done


@pytest.fixture
def facts(taken):
    return files_of(taken[0])


@pytest.fixture
def on_dev(facts):
    """Reviews a change with the snapshot of dev."""
    return lambda change, base=None, **options: reviewed(
        FLEET | facts | (base or {}), change, clusters=("dev",), **options
    )


def test_it_has_the_facts_and_nothing_secret(facts):
    def read(name):
        return json.loads(facts[f"{FOLDER}/{name}.json"])

    everything = "".join(facts.values())
    for hidden in (
        CANARY,
        base64.b64encode(CANARY.encode()).decode(),
        "Hunter2",
        "Prose",
        "Not named",
    ):
        assert hidden not in everything
    cluster = read("cluster")
    assert (cluster["version"], cluster["flux"]["version"], cluster["unread"]) == (1, "2.8", {})
    assert cluster["kubernetes"].startswith("v1.")
    assert cluster["root"]["source"]["spec"]["ref"] == {"branch": "main"}
    assert read("objects/Secret")["default/db"] == {"keys": ["password"], "type": "Opaque"}
    assert read("objects/ConfigMap")["flux-system/terraform"]["data"]["REGION"] == "north"
    assert read("apis")["toys.example.com/v1"] == ["Gadget", "Widget"]
    assert '"description":{"type":"string"}' in facts[f"{FOLDER}/crds/toys.example.com/Widget.json"]
    assert f"{FOLDER}/crds/toys.example.com/Gadget.json" not in facts  # git has it


def test_it_only_reads_and_says_what_it_may_not(taken, facts, clusters):
    assert "Not read: secrets (not allowed)" in taken[1]["prod"]
    assert "Not read" not in taken[1]["dev"]
    assert ".ci-bot/clusters/prod/objects/Secret.json" not in facts
    assert {each["verb"] for each in clusters["dev"].audited(ACCOUNT)} == {"get", "list"}


def test_the_scheduled_job_pushes_only_what_has_changed(taken, clusters, tmp_path):
    dev, origin, work = clusters["dev"], tmp_path / "origin.git", tmp_path / "work"
    git(tmp_path, "clone", "--bare", str(taken[0].path), str(origin))
    git(origin, "config", "receive.advertisePushOptions", "true")
    git(tmp_path, "clone", str(origin), str(work))
    job = yaml.safe_load((SHIPPED.parent / "ci/gitlab-snapshot.yaml").read_text())[
        "ci-bot-snapshot"
    ]
    script = f'ci-bot() {{ "{sys.executable}" -m ci_bot "$@" --offline; }}\n{job["script"][0]}'
    variables = os.environ | {"CLUSTERS": "dev", "SNAPSHOT_KUBECONFIG": dev.kubeconfig(ACCOUNT)}
    # Other tests add to the cluster, so only the difference that this one makes is compared.
    dev.apply(namespace("late"), config_map("unrelated", note="Edited"))

    def run():
        git(work, "reset", "--hard", "origin/main")
        done = subprocess.run(["bash", "-ec", script], cwd=work, env=variables, capture_output=True)
        assert done.returncode == 0, done.stderr
        return git(origin, "rev-parse", "ci-bot/snapshot"), done.stderr

    pushed, _ = run()
    assert '+ "late": ' in git(origin, "diff", "main", pushed)
    dev.apply(config_map("unrelated", note="Edited again"))
    again, said = run()
    assert again == pushed  # the same bytes
    assert b"HEAD ->" not in said


def test_the_wrong_cluster_or_a_silent_one_writes_nothing(taken, facts, clusters):
    repo, dev = taken[0], clusters["dev"]

    with pytest.raises(CiBotError, match="This is not the cluster prod"):
        take(repo, dev, name="prod")
    with closed_port() as port, pytest.raises(CiBotError, match="dev takes no connection"):
        take(repo, dev, dev.kubeconfig(ACCOUNT, server=f"https://127.0.0.1:{port}"))

    assert files_of(repo) == facts


def test_an_unchecked_custom_resource_gets_a_verdict(on_dev):
    def change(spec):
        return {"apps/widget.yaml": dump(widget(spec))}

    without = reviewed(FLEET, change("{size: big}"), clusters=("dev",))
    assert [each.rule for each in without.findings if each.unchecked] == ["schema-not-checked"]

    report = on_dev(change("{size: big}"))
    found = only(report, "wrong-type")
    assert found.blocks
    assert found.location[:2] == ("apps/widget.yaml", line_of(dump(widget("{size: big}")), "size"))
    assert RESTS in found.message
    assert on_dev(change("{size: 3}"), apiserver=shared_server()).findings == ()
    # The operator may have been upgraded since, but never to take a misspelt field.
    assert not only(on_dev(change("{size: 3, colour: red}")), "unknown-field").blocks
    assert only(on_dev(change("{sise: 3}")), "unknown-field").blocks


def test_an_unknown_variable_gets_a_verdict(on_dev):
    def change(name):
        return {
            "apps/web.yaml": deployment(container={"env": [{"name": "A", "value": f"${{{name}}}"}]})
        }

    without = reviewed(FLEET, change("REGION"), clusters=("dev",))
    assert "value-not-checked" in {each.rule for each in without.findings}

    report = on_dev(change("REGION"), apiserver=shared_server())
    assert report.findings == ()
    assert "value: north" in report.changes[0].diff
    number = only(on_dev(change("ZONE")), "substitution-changes-type")
    assert number.blocks
    assert RESTS in number.message
    undefined = only(on_dev(change("REGOIN")), "undefined-variable")
    assert RESTS in undefined.message
    assert "Did you mean `REGION`?" in undefined.hint


def test_a_variable_that_it_lacks_neither_blocks_nor_hides_another_error(on_dev):
    strict = {".ci-bot.yaml": "clusters: {dev: {strict_substitution: true}}"}
    change = {
        "apps/a.yaml": deployment("a", {"image": "${NEW}"}),
        "apps/b.yaml": deployment("b", replicas="x"),
    }

    report = on_dev(change, strict, apiserver=shared_server())

    assert [each.location.file for each in report.findings if each.blocks] == ["apps/b.yaml"]
    assert "undefined-variable-strict" in {each.rule for each in loud(report)}


def reading(name, key):
    source = {"secretKeyRef": {"name": name, "key": key}}
    return {"apps/web.yaml": deployment(container={"env": [{"name": "A", "valueFrom": source}]})}


def test_a_missing_secret_key_gets_a_verdict(on_dev, facts):
    assert loud(reviewed(FLEET, reading("db", "pasword"))) == []
    assert loud(on_dev(reading("db", "password"))) == []

    found = only(on_dev(reading("db", "pasword")), "broken-reference")

    assert "reads the key `pasword`, which `Secret default/db` does not have" in found.message
    assert RESTS in found.message
    assert "key: password" in found.fix.text
    # The snapshot of prod could not read Secrets, and so says nothing of them.
    assert loud(reviewed(FLEET | facts, reading("nothing", "a"), clusters=("prod",))) == []


def with_class(name):
    return claim("data").replace("spec:\n", f"spec:\n  storageClassName: {name}\n")


@pytest.mark.parametrize(
    ("text", "rule", "words"),
    [
        (reading("dbs", "a")["apps/web.yaml"], "broken-reference", "neither git nor the cluster"),
        (with_class("fats"), "broken-reference", "`StorageClass fats`"),
        (deployment(pod={"priorityClassName": "top"}), "broken-reference", "`PriorityClass top`"),
        (
            flux_kustomization(
                "b",
                "./apps",
                suspend=True,
                postBuild={"substituteFrom": [{"kind": "Secret", "name": "no"}]},
            ),
            "broken-reference",
            "`Secret flux-system/no`",
        ),
        (config_map("a", "shoop"), "namespace-not-in-git", "Did you mean `shop`?"),
        (manifest("absent.example.com/v1", "Thing", "a"), "api-not-served", "does not serve"),
        (dump(widget("{size: 1}", version="v2")), "api-not-served", "toys.example.com/v1"),
        (deployment(replicas=60), "admission-denied", "too many replicas"),
        (deployment(namespace="locked"), "pod-refused", "violates PodSecurity"),
        (deployment(namespace="shop", replicas=3), "quota-exceeded", "allows 2"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_what_age_could_explain_is_a_warning(on_dev, text, rule, words):
    report = on_dev({"apps/new.yaml": text}, apiserver=shared_server())

    [found] = [each for each in loud(report) if each.rule == rule]
    assert (found.severity, found.location.file) == (Severity.WARNING, "apps/new.yaml")
    assert words in f"{found.message} {found.hint}"
    assert RESTS in found.message


def test_what_the_cluster_has_or_the_change_brings_is_not_missed(on_dev):
    change = reading("own", "a") | {"apps/own.yaml": secret("own", a="ENC[x]")}
    change |= {"apps/claim.yaml": with_class("fast"), "apps/a.yaml": config_map("a", "shop")}
    change |= {"apps/new.yaml": namespace("new"), "apps/b.yaml": config_map("b", "new")}

    assert [
        each for each in on_dev(change).findings if RESTS in each.message and not each.unchecked
    ] == []


@pytest.mark.parametrize(
    ("user", "adopted"),
    [
        (reading("db", "password")["apps/web.yaml"], manifest("v1", "Secret", "db", "default")),
        (config_map("a", "shop"), namespace("shop")),
        (dump(widget("{size: 1}")), dump(widget_crd(SPEC))),
    ],
    ids=["secret", "namespace", "crd"],
)
def test_what_the_cluster_has_keeps_nobody_waiting(on_dev, user, adopted):
    later = flux_kustomization("later", "./later", dependsOn=[{"name": "apps"}])
    base = fleet("dev", wait=True) | {"clusters/dev/b.yaml": later, "later/a.yaml": config_map("l")}
    change = {"apps/user.yaml": user, "later/adopted.yaml": adopted}

    assert reviewed(FLEET | base, change, clusters=("dev",)).verdict == "fail"
    assert loud(on_dev(change, base)) == []


def test_a_claim_cannot_grow_in_a_class_of_the_cluster(on_dev, clusters):
    small, dev = with_class("fast"), clusters["dev"]
    large, path = small.replace("1Gi", "2Gi"), dev.path_of(yaml.safe_load(small))
    dev.apply(small)
    bound = dev.call("GET", path).json() | {"status": {"phase": "Bound"}}
    assert dev.call("PUT", f"{path}/status", bound).ok
    with pytest.raises(AssertionError, match="must support resize"):
        dev.apply(large)

    found = only(on_dev({"apps/a.yaml": large}, {"apps/a.yaml": small}), "claim-cannot-grow")

    assert (found.blocks, RESTS in found.message) == (False, True)


def test_a_health_check_may_name_what_only_the_cluster_has(on_dev):
    def checking(name):
        entry = {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "namespace": "default"}
        return fleet("dev", postBuild=FROM_TERRAFORM, healthChecks=[entry])

    assert loud(on_dev(checking("unrelated"))) == []
    only(on_dev(checking("nothing")), "health-check-names-nothing")


def test_git_wins_and_a_deletion_is_not_undone(on_dev):
    own = {"clusters/dev/vars.yaml": config_map("terraform", "flux-system", REGION="south")}

    report = on_dev({"apps/a.yaml": config_map("a", region="${REGION}")}, own)
    assert "region: south" in report.changes[0].diff
    found = only(on_dev({"clusters/dev/vars.yaml": None}, own), "variable-source-missing")
    assert found.blocks
    assert RESTS not in found.message


def test_a_change_cannot_bring_its_own_snapshot(on_dev, facts):
    file = f"{FOLDER}/crds/toys.example.com/Widget.json"
    change = {
        file: facts[file].replace("integer", "string"),
        "apps/a.yaml": dump(widget("{size: big}")),
    }

    assert only(on_dev(change), "wrong-type").blocks


def test_capabilities_are_the_clusters(on_dev, facts):
    asked = ("toys.example.com/v1/Widget", "toys.example.com/v1/Doll", "batch/v1/Job")
    lines = [
        f'  a{n}: "{{{{ .Capabilities.APIVersions.Has "{api}" }}}}"' for n, api in enumerate(asked)
    ]
    lines.append("  version: {{ .Capabilities.KubeVersion.Version }}")
    text = "\n".join(
        ["apiVersion: v1", "kind: ConfigMap", "metadata: {name: seen}", "data:", *lines]
    )
    insists = (
        '{{ if not (.Capabilities.APIVersions.Has "no.example.com/v1") }}{{ fail "no" }}{{ end }}'
    )

    def with_chart(template):
        chart = under("charts/web", greeter(templates={"a.yaml": template}))
        return on_dev(chart | {"apps/web.yaml": release()})

    [diff] = [each.diff for each in with_chart(text).changes if each.release]
    version = json.loads(facts[f"{FOLDER}/cluster.json"])["kubernetes"]
    assert all(each in diff for each in ('a0: "true"', 'a1: "false"', 'a2: "true"', version))
    report = with_chart(insists)
    assert not only(report, "helm-template-fails").blocks
    assert report.unchecked_files


def test_a_chart_takes_its_values_from_it_and_a_sure_fault_still_blocks(on_dev):
    source = {"kind": "ConfigMap", "name": "terraform", "valuesKey": "REGION"}
    text = release(valuesFrom=[source | {"targetPath": "greeting"}]).replace("shop", "flux-system")

    def with_chart(**templates):
        chart = greeter(templates=templates) if templates else greeter()
        return on_dev(under("charts/web", chart) | {"apps/web.yaml": text})

    assert any("greeting: north" in each.diff for each in with_chart().changes)
    lacking = only(with_chart(a='{{ required "Set it" .Values.zone }}'), "helm-template-fails")
    assert (lacking.blocks, RESTS in lacking.message) == (False, True)
    assert only(with_chart(a="{{ end }}"), "helm-template-fails").blocks


def test_a_root_outside_git_and_the_flags_of_flux_are_known(facts):
    base = {path: text for path, text in FLEET.items() if "flux-system/" not in path}
    base |= {path: text for path, text in facts.items() if path.startswith(FOLDER)}
    other = flux_kustomization("b", "./apps").replace("namespace: flux-system", "namespace: shop")
    other += "    namespace: flux-system\n"

    report = reviewed(base, {"clusters/dev/b.yaml": other}, clusters=("dev",))

    [found] = [each for each in report.findings if each.blocks]
    assert found.rule == "cross-namespace-ref"
    assert RESTS in found.message
    assert "root-inferred" not in {each.rule for each in report.findings}


def test_it_says_which_clusters_have_a_webhook_for_a_changed_kind(facts):
    def differences(text):
        report = reviewed(FLEET | facts, {"clusters/dev/new.yaml": text})
        return [each.message for each in report.findings if each.rule == "webhooks-differ"]

    [said] = differences(secret("new", a=""))
    assert "`secrets.example.com` intercepts `Secret` on `dev`, and not on `prod`" in said
    assert differences(config_map("new")) == []


def test_a_damaged_or_newer_snapshot_is_reported_and_can_be_repaired(on_dev, facts):
    file, change = f"{FOLDER}/cluster.json", {"apps/a.yaml": config_map("a")}
    newer = {file: facts[file].replace('"version": 1', '"version": 2')}
    conflict = {f"{FOLDER}/apis.json": "{\n<<<<<<< HEAD\n"}

    brought = only(on_dev(conflict), "invalid-snapshot")
    assert (brought.blocks, brought.location.line) == (True, 2)
    assert not only(on_dev(change, conflict), "invalid-snapshot").blocks
    assert "has version 2 of the format" in only(on_dev(change, newer), "invalid-snapshot").message
    repair = on_dev({file: facts[file]}, newer)
    assert (repair.findings, [each.state for each in repair.files]) == ((), ["checked"])


def test_a_check_loads_no_client_even_with_a_snapshot(taken, tmp_path):
    git(tmp_path, "clone", str(taken[0].path), "work")
    Path(tmp_path, "work/apps/a.yaml").write_text(config_map("a"))
    check = [sys.executable, "-v", "-m", "ci_bot", "check", "--offline", "--no-apiserver"]

    done = subprocess.run(check, cwd=tmp_path / "work", capture_output=True, text=True)

    assert "import 'ci_bot.rules.validation.refusals'" in done.stderr
    assert "import 'kubernetes" not in done.stderr
    assert "import 'ci_bot.kube.live" not in done.stderr
