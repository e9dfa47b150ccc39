"""Live dry runs on real clusters, under the shipped role and policy."""

import base64
import json
import socket
import sys
from urllib.parse import parse_qs, urlsplit

import pytest
from click.testing import CliRunner

from ci_bot.cli.check import command
from ci_bot.core.config.live import Kubeconfig
from ci_bot.core.config.service import LiveCluster
from ci_bot.core.errors import CiBotError
from ci_bot.kube import dry_runs
from ci_bot.kube.live.connection import Connection
from ci_bot.service.live_doctor import live_clusters
from tests.support.bot import PollingBot, eventually
from tests.support.cases import CANARY, FOLDER, Case
from tests.support.charts import greeter, release, under
from tests.support.forges.github import GitHub
from tests.support.hosts import closed_port
from tests.support.kubernetes import shared_server
from tests.support.objects import claim, deployment, namespace
from tests.support.repos import ci_bot, config_map, flux_kustomization, manifest, secret
from tests.support.reviews import fleet, line_of, loud, only, reviewed
from tests.support.service import summary, verdict

ACCOUNT = "ci-bot-live"
REFUSED = "refused-by-cluster"
WORDS = 'admission webhook "secrets.example.com" denied the request: every Secret needs an owner'
FOUNDING = Case.read(FOLDER / "diff-valid-shared-secrets-reach-one-more-cluster.txtar")
FLEET = fleet("dev", "prod") | {"apps/seed.yaml": config_map("seed")}
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
FIXED = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: fixed}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {rules: fixed}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [configmaps]}
  validations:
    - {expression: object.data.a != 'bad', message: not that}
    - expression: oldObject == null || object.data == oldObject.data
      messageExpression: "'it must stay ' + oldObject.data.a"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: fixed}
spec: {policyName: fixed, validationActions: [Deny]}
"""


@pytest.fixture(scope="module")
def kubeconfigs(clusters):
    for each in clusters.values():
        each.install("live.yaml")
    for each in clusters.values():
        probe = {"metadata": {"name": dry_runs.POLICY_PROBE}}
        asked = ("POST", f"{CONFIG_MAPS}?dryRun=All", probe, each.token_of(ACCOUNT))
        eventually(lambda each=each, asked=asked: "always refused" in each.call(*asked).text)
    return {name: each.kubeconfig(ACCOUNT) for name, each in clusters.items()}


@pytest.fixture
def live(kubeconfigs):
    """Reviews a change with a dry run on dev, unless other clusters are given."""

    def review(change, base=None, apiserver=None, **files):
        access = {
            name: Kubeconfig(file) for name, file in (files or {"dev": kubeconfigs["dev"]}).items()
        }
        return reviewed(
            FLEET | (base or {}), change, live=access, clusters=tuple(access), apiserver=apiserver
        )

    return review


@pytest.fixture
def requests_to(clusters):
    """What ci-bot has sent to a cluster during this test, by its audit log."""
    known = {name: len(each.audited(ACCOUNT)) for name, each in clusters.items()}
    return lambda name: [
        each
        for each in clusters[name].audited(ACCOUNT)[known[name] :]
        if each["userAgent"] == "ci-bot"
    ]


def assert_no_write(clusters, requests_to):
    for name, cluster in clusters.items():
        sent = [each for each in requests_to(name) if each["verb"] != "get"]
        assert len(sent) >= 3
        for each in sent:
            query = parse_qs(urlsplit(each["requestURI"]).query)
            assert (query["dryRun"], query["fieldManager"]) == (["All"], ["kustomize-controller"])
        assert "dashboard" not in cluster.call("GET", "/api/v1/secrets").text


def rules_of(report):
    return [each.rule for each in report.findings if each.rule != "apiserver-not-checked"]


def test_the_founding_report_fails_on_its_cluster_alone(
    clusters, kubeconfigs, requests_to, tmp_path
):
    flags = [f"--live={name}={file}" for name, file in kubeconfigs.items()]
    repo = FOUNDING.unpack(tmp_path)

    done = ci_bot(repo.path, "check", "--offline", "--no-apiserver", "--format=json", *flags)

    assert done.returncode == 1, done.stderr
    errors = [each for each in json.loads(done.stdout)["findings"] if each["severity"] == "error"]
    assert [(at["file"], at["line"]) for each in errors for at in (each, *each["related"])] == [
        ("dashboard/secrets.yaml", line) for line in (4, 13, 20)
    ]
    for each in errors:
        assert (each["rule"], each["clusters"], each["new"]) == (REFUSED, ["dev"], True)
        assert WORDS in each["message"]
        assert "`prod` and `staging` accept it." in each["message"]
    assert_no_write(clusters, requests_to)


def test_the_service_says_the_same_and_sends_nothing_of_a_fork(
    clusters, kubeconfigs, requests_to, tmp_path
):
    work = FOUNDING.unpack(tmp_path / "work")
    work.git("switch", "main")
    (tmp_path / "bot").mkdir()
    with GitHub(tmp_path / "github", as_app=False) as github:
        bot = PollingBot(tmp_path / "bot", [github], render_forks=True)
        project = github.host(work, "fleet")
        entries = [
            {"repository": project.path, "cluster": n, "kubeconfig": f}
            for n, f in kubeconfigs.items()
        ]
        # The clusters are listed under another login than the one that polls.
        other = {"forge": "github", "url": github.url, "token": github.token, "live": entries}
        (bot.folder / "app.yaml").write_text(json.dumps({"instances": {"other": other}}))
        with bot:
            bot.start("serve")
            assert verdict(project.open(FOUNDING.side("head"), fork=True)).state == "success"
            assert requests_to("dev") == []

            request = project.open(FOUNDING.side("head") | {"README.md": "Another commit"})

            assert verdict(request).state == "failure"
            assert WORDS in summary(request)
            assert "`prod` and `staging` accept it." in summary(request)
    assert_no_write(clusters, requests_to)


def test_the_shipped_policy_refuses_a_write(clusters, kubeconfigs):
    prod, body = clusters["prod"], {"metadata": {"name": "written"}}
    token = prod.token_of(ACCOUNT)
    prod.apply(deployment("scaled"))
    scale = {
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {"name": "scaled"},
        "spec": {"replicas": 0},
    }
    path = "/apis/apps/v1/namespaces/default/deployments/scaled/scale?fieldManager=a&force=true"

    assert prod.call("POST", f"{CONFIG_MAPS}?dryRun=All", body, token).ok
    for done in (
        prod.call("POST", CONFIG_MAPS, body, token),
        prod.call("PATCH", path, scale, token),
    ):
        assert (done.status_code, "may only send dry runs" in done.text) == (403, True)
    assert prod.call("GET", f"{CONFIG_MAPS}/written").status_code == 404


def test_even_an_administrators_connection_cannot_write(clusters):
    prod, steps = clusters["prod"], CONFIG_MAPS.split("/")[1:]
    prod.apply(config_map("kept"))

    with Connection(Kubeconfig(prod.kubeconfig("", {"token": prod.admin_token}))) as connection:
        assert connection.request("POST", steps, {"dryRun": ""}, {"metadata": {"name": "made"}}).ok
        assert connection.request("DELETE", [*steps, "kept"]).ok
        assert connection.request("DELETE", [*steps, "kept#"]).status == 404
        with pytest.raises(ValueError, match="elsewhere"):
            connection.request("DELETE", [*steps, ".."])

    assert [prod.call("GET", f"{CONFIG_MAPS}/{name}").ok for name in ("made", "kept")] == [
        False,
        True,
    ]


def test_a_refusal_that_the_base_gets_too_is_old(live):
    report = live({"apps/a.yaml": secret("a", b="")}, {"apps/a.yaml": secret("a", a="")})

    assert [each.new for each in report.findings if each.rule == REFUSED] == [False]
    assert report.verdict == "pass"


def test_a_live_immutable_field_answers_at_its_line_without_its_value(clusters, live):
    def with_labels(value, **metadata):
        template = {
            "metadata": {"labels": {"app": value}},
            "spec": {"containers": [{"name": "a", "image": "a"}]},
        }
        spec = {"selector": {"matchLabels": {"app": value}}, "template": template}
        return manifest("apps/v1", "Deployment", "by-hand", "default", spec=spec, metadata=metadata)

    clusters["dev"].apply(with_labels(CANARY))
    text = with_labels("web")

    report = live({"apps/a.yaml": text})

    found = only(report, REFUSED)
    assert "immutable" in found.message
    assert found.location.line == line_of(text, "selector")
    assert CANARY not in repr(report)
    forced = with_labels("web", annotations={"kustomize.toolkit.fluxcd.io/force": "enabled"})
    assert loud(live({"apps/a.yaml": forced})) == []


def test_force_and_if_not_present_excuse_only_what_flux_gets_past(clusters, live):
    def settings(name, value, **switches):
        notes = {f"kustomize.toolkit.fluxcd.io/{key}": each for key, each in switches.items()}
        metadata = {"annotations": notes, "labels": {"rules": "fixed"}}
        return manifest("v1", "ConfigMap", name, "default", metadata=metadata, data={"a": value})

    def refusals(text):
        return [e.message for e in live({"apps/a.yaml": text}).findings if e.rule == REFUSED]

    clusters["dev"].apply(settings("fixed", CANARY), FIXED)

    [said] = eventually(lambda: refusals(settings("fixed", "new")))
    assert "it must stay <hidden>" in said
    assert refusals(settings("fixed", "new", force="enabled")) == []
    assert refusals(settings("fixed", "bad", ssa="IfNotPresent")) == []
    assert "not that" in refusals(settings("fixed", "bad", force="enabled"))[0]
    assert "not that" in refusals(settings("absent", "bad", ssa="IfNotPresent"))[0]


def test_what_another_kustomization_brings_may_set_a_refusal_right(clusters, live):
    base = {"clusters/dev/b.yaml": flux_kustomization("b", "./b"), "b/a.yaml": config_map("b")}
    thing = manifest("absent.example.com/v1", "Thing", "a")
    wanting = manifest("v1", "Secret", "a", "default", metadata={"labels": {"owner": "web"}})

    for text in (thing, wanting):
        apart, together = (
            only(live({"apps/a.yaml": text, f"{folder}/web.yaml": deployment()}, base), REFUSED)
            for folder in ("b", "apps")
        )
        assert (apart.blocks, together.blocks) == (False, True)


def test_a_webhook_that_quotes_a_secret_gives_no_value_away(clusters, live):
    def owned(owner, **data):
        return manifest(
            "v1",
            "Secret",
            "told",
            "default",
            metadata={"labels": {"owner": owner}},
            stringData=data,
        )

    clusters["dev"].apply(owned("me", live="only in the cluster"))

    report = live({"apps/a.yaml": owned("tattler", mine="plain words")})

    assert "this is not allowed" in report.findings[0].message
    for value in ("only in the cluster", "plain words"):
        assert base64.b64encode(value.encode()).decode() not in repr(report)


def test_a_quota_answers_unless_the_change_raises_it(clusters, live):
    def quota(size):
        return manifest(
            "v1", "ResourceQuota", "disks", "tight", spec={"hard": {"requests.storage": size}}
        )

    dev, path = clusters["dev"], "/api/v1/namespaces/tight/resourcequotas/disks"
    dev.apply(namespace("tight"), quota("1Mi"))
    # The controller that would fill this in does not run.
    status = {"hard": {"requests.storage": "1Mi"}, "used": {"requests.storage": "0"}}
    assert dev.call("PUT", f"{path}/status", dev.call("GET", path).json() | {"status": status}).ok
    change = {"apps/a.yaml": claim("data", "tight")}

    found = only(live(change), REFUSED)

    assert found.blocks
    assert "exceeded quota: disks" in found.message
    assert not only(live(change | {"apps/q.yaml": quota("9Gi")}), REFUSED).blocks


def test_what_the_cluster_cannot_judge_yet_is_not_sent(live, requests_to):
    variables = {"substituteFrom": [{"kind": "Secret", "name": "outside"}]}
    change = {
        "apps/a.yaml": secret("unknown", a="${A}"),
        "apps/b.yaml": secret("guessed", a="${B:=b}"),
    }
    change |= {
        "apps/new.yaml": namespace("brand-new"),
        "apps/c.yaml": secret("inside", "brand-new"),
    }

    report = live(change, fleet("dev", postBuild=variables))

    assert report.verdict == "pass"
    assert rules_of(report).count("live-left-out") == 2
    assert [e["objectRef"]["name"] for e in requests_to("dev") if e["verb"] == "patch"] == [
        "brand-new"
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (config_map("a", "nowhere"), 'namespaces "nowhere" not found'),
        (manifest("absent.example.com/v1", "Thing", "a"), 'no matches for kind "Thing"'),
    ],
    ids=["namespace", "kind"],
)
def test_what_nothing_brings_is_an_error(live, text, words):
    report = live({"apps/a.yaml": text})

    assert rules_of(report) == [REFUSED]
    assert words in report.findings[0].message


def test_a_fault_that_is_found_anyway_is_said_once(live):
    only(
        live({"apps/a.yaml": deployment(replicas=-1)}, apiserver=shared_server()),
        "rejected-by-apiserver",
    )


def test_a_charts_object_goes_as_helm_sends_it(live, requests_to):
    chart = under("charts/web", greeter(templates={"a.yaml": secret("of-a-chart", "", a="")}))

    report = live(
        chart | {"apps/web.yaml": release(targetNamespace="default")},
        {"apps/shop.yaml": namespace("shop")},
    )

    assert any(WORDS in each.message and each.blocks for each in report.findings)
    assert any("fieldManager=helm-controller" in each["requestURI"] for each in requests_to("dev"))


def test_a_kind_outside_the_role_is_not_checked_and_does_not_block(live):
    report = live({"apps/a.yaml": manifest("rbac.authorization.k8s.io/v1", "Role", "a", "default")})

    assert (report.verdict, rules_of(report)) == ("pass", ["live-not-checked"])


def test_an_account_that_may_patch_but_not_create_refuses_nothing(clusters, live):
    prod, rbac = clusters["prod"], "rbac.authorization.k8s.io"
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["patch"]}]
    subjects = [{"kind": "ServiceAccount", "name": "patcher", "namespace": "flux-system"}]
    role = {"apiGroup": rbac, "kind": "Role", "name": "patcher"}
    prod.apply(
        manifest("v1", "ServiceAccount", "patcher"),
        manifest(f"{rbac}/v1", "Role", "patcher", "default", rules=rules),
        manifest(f"{rbac}/v1", "RoleBinding", "a", "default", roleRef=role, subjects=subjects),
    )

    report = live({"apps/a.yaml": config_map("a")}, prod=prod.kubeconfig("patcher"))

    assert rules_of(report) == ["live-not-checked"]


def test_a_cluster_without_flux_cannot_judge_its_kinds(live, kubeconfigs):
    change = {"clusters/prod/b.yaml": flux_kustomization("b", "./b"), "b/a.yaml": config_map("b")}

    report = live(change, prod=kubeconfigs["prod"])

    assert (report.verdict, rules_of(report)) == ("pass", ["live-not-checked"])


def test_a_cluster_that_gives_no_verdict_is_could_not_check(clusters, kubeconfigs, live):
    dev, change = clusters["dev"], {"apps/a.yaml": config_map("a")}
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "false"}
    with closed_port() as port:
        broken = {
            "takes no connection": dev.kubeconfig(ACCOUNT, server=f"https://127.0.0.1:{port}"),
            "credentials": dev.kubeconfig(ACCOUNT, {"token": "expired"}),
            "does not accept": dev.kubeconfig(ACCOUNT, {"exec": plugin}),
            "proxy": dev.kubeconfig(ACCOUNT, **{"proxy-url": f"ftp://127.0.0.1:{port}"}),
            "not valid": str(dev.folder / "tls.key"),
        }
        for words, file in broken.items():
            report = live(change, dev=file, prod=kubeconfigs["prod"])

            found = only(report, "could-not-check")
            assert (found.clusters, report.transient, words in found.message) == (
                ("dev",),
                True,
                True,
            )
            assert "127.0.0.1" not in found.message

        dev.apply(
            dev.webhook.configuration(
                "down.example.com",
                "serviceaccounts",
                port,
                objectSelector={"matchLabels": {"a": "b"}},
            )
        )
        account = {
            "apps/a.yaml": manifest(
                "v1", "ServiceAccount", "a", "default", metadata={"labels": {"a": "b"}}
            )
        }
        [found] = eventually(lambda: live(account).unfinished)
        assert "cannot reach its webhook `down.example.com`" in found.message


def test_a_hanging_cluster_runs_out_of_time_and_holds_up_no_other(
    clusters, kubeconfigs, live, monkeypatch
):
    monkeypatch.setattr(dry_runs, "MOST_SECONDS", 3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hanging = clusters["dev"].kubeconfig(
            ACCOUNT, server=f"https://127.0.0.1:{silent.getsockname()[1]}"
        )

        report = live({"apps/a.yaml": config_map("a")}, dev=hanging, prod=kubeconfigs["prod"])

    assert only(report, "could-not-check").clusters == ("dev",)


def test_calls_are_limited_and_the_rest_is_named(live, requests_to, monkeypatch):
    monkeypatch.setattr(dry_runs, "MOST_CALLS", 2)

    report = live({f"apps/{name}.yaml": config_map(name) for name in "abc"})

    [found] = [each for each in report.findings if each.rule == "live-not-checked"]
    assert "`ConfigMap default/c` had no live dry run" in found.message
    assert sum(each["verb"] == "patch" for each in requests_to("dev")) == 2


def test_an_exec_plugin_logs_in(clusters, live):
    dev, version = clusters["dev"], "client.authentication.k8s.io/v1"
    answer = {
        "apiVersion": version,
        "kind": "ExecCredential",
        "status": {"token": dev.token_of(ACCOUNT)},
    }
    plugin = {
        "apiVersion": version,
        "command": sys.executable,
        "args": ["-c", f"print({json.dumps(answer)!r})"],
    }

    only(live({"apps/a.yaml": secret("a")}, dev=dev.kubeconfig(ACCOUNT, {"exec": plugin})), REFUSED)


def test_a_forks_ci_job_and_a_misspelt_name_get_no_dry_run(
    kubeconfigs, requests_to, repo, monkeypatch
):
    repo.commit(FLEET)
    repo.write({"apps/a.yaml": secret("a")})
    monkeypatch.setattr("gc.set_threshold", lambda _: None)

    def check(name, **variables):
        flags = [
            str(repo.path),
            "--offline",
            "--no-apiserver",
            f"--live={name}={kubeconfigs['dev']}",
        ]
        return CliRunner().invoke(
            command, flags, env=variables, standalone_mode=False, catch_exceptions=False
        )

    fork = check("dev", CI_MERGE_REQUEST_SOURCE_PROJECT_ID="2", CI_MERGE_REQUEST_PROJECT_ID="1")
    assert (fork.return_value, "No live dry run" in fork.stderr) == (0, True)
    run = {"head_repository": {"full_name": "a/fork"}, "repository": {"full_name": "a/fleet"}}
    for event in ({"workflow_run": run}, {"merge_group": {}}):
        (file := repo.path.parent / "event.json").write_text(json.dumps(event))
        assert "No live dry run" in check("dev", GITHUB_EVENT_PATH=str(file)).stderr
    with pytest.raises(CiBotError, match="no cluster named prdo"):
        check("prdo")
    assert requests_to("dev") == []


def test_doctor_tells_whether_the_account_is_held_to_dry_runs(clusters, kubeconfigs):
    prod = clusters["prod"]
    prod.apply(manifest("v1", "ServiceAccount", "idle"))
    files = (
        kubeconfigs["prod"],
        prod.kubeconfig("", {"token": prod.admin_token}),
        prod.kubeconfig("idle"),
    )

    held, admin, idle, lost = live_clusters(
        [LiveCluster(repository="a/b", cluster="prod", kubeconfig=file) for file in files]
        + [LiveCluster(repository="a/b", cluster="prod", kubeconfig=files[0], context="other")]
    )

    assert [each.level for each in (held, admin, idle, lost)] == ["ok", *["problem"] * 3]
    assert "could really write" in admin.message
    assert "lacks the verbs" in idle.message
    assert 'without the context "other"' in lost.message
