"""What only a real API server knows."""

import pytest

from ci_bot.kube.apiserver.server import ApiServer
from ci_bot.report import json as json_report
from tests.support.kubernetes import shared_server, thing
from tests.support.repos import config_map, dump, manifest, secret
from tests.support.reviews import fleet, line_of, loud, only, reviewed

SET = """\
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: default}
spec:
  replicas: 1
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels:
        app: db
    spec:
      containers:
        - name: main
          image: db:1
          volumeMounts:
            - {name: cache, mountPath: /cache}
          resources:
            requests: {memory: 2Gi}
            limits: {memory: 4Gi}
      volumes:
        - name: cache
"""
CLAIM = """\
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: default}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: fast
  resources: {requests: {storage: 1Gi}}
"""
FILES = {"apps/set.yaml": SET, "apps/claim.yaml": CLAIM}
OUTSIDE_GIT = {"substituteFrom": [{"kind": "ConfigMap", "name": "outside"}]}


def checked(change, extra=(), **spec):
    return reviewed(fleet(**spec) | FILES | dict(extra), change, apiserver=shared_server())


def rules(report):
    return [each.rule for each in report.findings]


def test_an_immutable_field_is_found_among_those_that_may_change():
    text = SET.replace("replicas: 1", "replicas: 2").replace("Name: db", "Name: other")
    finding = only(checked({"apps/set.yaml": text}), "immutable-field")
    assert finding.location.line == line_of(text, "serviceName")
    assert finding.message.startswith("`spec.serviceName` is immutable")


def test_a_new_field_that_clashes_with_a_stored_default():
    text = SET.replace("  serviceName: db\n", "").replace("StatefulSet", "Deployment")
    head = text.replace("replicas: 1", "strategy: {type: Recreate}")
    finding = only(checked({"apps/set.yaml": head}, {"apps/set.yaml": text}), "immutable-field")
    assert "default that the cluster stored for `spec.strategy.rollingUpdate`" in finding.message
    assert finding.location.line == line_of(head, "strategy")


@pytest.mark.parametrize(
    ("seconds", "severity"), [(0, "warning"), (600, "warning"), (86400, "error"), (None, "error")]
)
def test_a_job_that_deletes_itself_is_only_briefly_in_the_way(seconds, severity):
    pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": "db:1"}]}
    spec = {"template": {"spec": pod}, "ttlSecondsAfterFinished": seconds}
    old = manifest("batch/v1", "Job", "migrate", "default", spec=spec)

    report = checked({"apps/job.yaml": old.replace("db:1", "db:2")}, {"apps/job.yaml": old})

    assert only(report, "immutable-field").severity == severity


def test_force():
    assert rules(checked({"apps/set.yaml": SET.replace("Name: db", "Name: x")}, force=True)) == [
        "forced-recreation"
    ]
    slow = CLAIM.replace("fast", "slow")
    only(checked({"apps/claim.yaml": slow}, force=True), "forced-recreation-loses-data")
    switch = "labels: {kustomize.toolkit.fluxcd.io/force: Enabled}, name:"
    only(
        checked({"apps/claim.yaml": slow.replace("name:", switch)}), "forced-recreation-loses-data"
    )
    assert "force" not in only(checked({"apps/claim.yaml": slow}), "immutable-field").hint


def test_force_deletes_what_is_simply_invalid():
    report = checked({"apps/set.yaml": SET.replace("2Gi", "8Gi")}, force=True)
    assert "cannot replace it" in only(report, "rejected-by-apiserver").message


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("volumes:", "volumnes:", "unknown-field"),
        ("- name: cache", "- name: Cache!", "rejected-by-apiserver"),
        ("        app: db", "        app: a b", "rejected-by-apiserver"),
        ("image: db:1", "imag: db:1", "unknown-field"),
    ],
)
def test_one_fault_is_one_finding_on_its_line(old, new, rule):
    text = SET.replace(old, new)
    assert only(checked({"apps/set.yaml": text}), rule).location.line == line_of(text, new)


def test_a_refusal_that_the_base_has_too_is_old():
    broken = SET.replace("2Gi", "8Gi")
    report = checked({"apps/set.yaml": broken.replace("db:1", "db:2")}, {"apps/set.yaml": broken})
    assert [(each.rule, each.new) for each in report.findings] == [("rejected-by-apiserver", False)]
    assert report.findings[0].location.line == line_of(broken, "8Gi")


def test_a_repair_is_not_blamed_for_what_it_uncovers():
    broken = SET.replace("2Gi", "8Gi")
    report = checked({"apps/set.yaml": broken}, {"apps/set.yaml": broken.replace("db:1", "1")})
    assert [(each.rule, each.new) for each in report.findings] == [("rejected-by-apiserver", False)]


@pytest.mark.parametrize(
    "old", ["memory: 4Gi", "        app: db", "- name: cache", "serviceName: db", "replicas: 1"]
)
def test_nothing_is_concluded_from_a_stand_in(old):
    text = SET.replace(old, old.rpartition(" ")[0] + ' "${X}"')
    assert loud(checked({"apps/set.yaml": text}, postBuild=OUTSIDE_GIT)) == []


def test_a_stand_in_hides_no_fault_elsewhere():
    text = SET.replace("db:1", "${REGISTRY}/db").replace("2Gi", "8Gi")
    only(checked({"apps/set.yaml": text}, postBuild=OUTSIDE_GIT), "rejected-by-apiserver")


def test_the_servers_words_do_not_repeat_a_secret():
    pods = "{restartPolicy: Never, containers: [{name: a, image: a}]}"
    spec = f"spec: {{schedule: '${{WHEN}}', jobTemplate: {{spec: {{template: {{spec: {pods}}}}}}}}}"
    report = checked(
        {"apps/job.yaml": dump(thing("batch/v1", "CronJob", spec))},
        {"clusters/prod/vars.yaml": secret("vars", "flux-system", WHEN="0 hunter2 * * *")},
        postBuild={"substituteFrom": [{"kind": "Secret", "name": "vars"}]},
    )
    assert "failed to parse" in only(report, "rejected-by-apiserver").message
    assert "hunter2" not in json_report.render(report)


def test_says_when_the_server_did_not_check(monkeypatch):
    base, change = fleet() | FILES, {"apps/map.yaml": config_map("a")}
    assert rules(checked(change)) == []
    (off,) = reviewed(base, change).findings
    assert (off.rule, off.unchecked) == ("apiserver-not-checked", True)
    monkeypatch.setenv("CI_BOT_ETCD_PATH", "absent")
    with ApiServer() as server:
        (failed,) = reviewed(base, change, apiserver=server).findings
    assert "CI_BOT_ETCD_PATH" in failed.message


def test_no_server_starts_unless_a_build_has_changed():
    with ApiServer() as server:
        report = reviewed(fleet() | FILES, {"docs/notes.yaml": "a: b"}, apiserver=server)
        assert (server.folder, report.findings) == (None, ())


def test_a_resource_sets_objects_heed_only_the_operators_force():
    def in_a_set(text, **annotations):
        fields = {"spec": {"resourcesTemplate": text}, "metadata": {"annotations": annotations}}
        return {
            "apps/set.yaml": manifest("fluxcd.controlplane.io/v1", "ResourceSet", "s", **fields)
        }

    renamed = SET.replace("Name: db", "Name: x")
    forced = in_a_set(renamed, **{"fluxcd.controlplane.io/force": "enabled"})

    assert "forced-recreation" in rules(checked(forced, in_a_set(SET)))
    refused = only(checked(in_a_set(renamed), in_a_set(SET), force=True), "immutable-field")
    assert "fluxcd.controlplane.io/force" in refused.hint


def test_a_larger_claim_template_is_resized_and_not_deleted():
    claims = "  volumeClaimTemplates:\n    - metadata: {name: data}\n      spec:\n"
    claims += (
        "        accessModes: [ReadWriteOnce]\n        resources: {requests: {storage: 1Gi}}\n"
    )
    change = {"apps/set.yaml": SET + claims.replace("1Gi", "2Gi")}
    hint = only(checked(change, {"apps/set.yaml": SET + claims}), "immutable-field").hint
    assert hint.startswith("Resize each existing claim")
    assert "--cascade=orphan" in hint
