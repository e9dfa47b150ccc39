"""Schemas and substitution. No server is needed for these."""

import pytest

from ci_bot.report import json as json_report
from tests.support.kubernetes import widget_crd
from tests.support.repos import config_map, dump, flux_kustomization, kustomization, secret
from tests.support.reviews import fleet, line_of, loud, only, reviewed

POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: default
  labels:
    tier: front
spec:
  containers:
    - name: main
      image: web:1
      imagePullPolicy: Always
      ports:
        - containerPort: 80
      env:
        - name: ID
          value: abc
      resources:
        limits:
          memory: 512Mi
"""
WIDGET = """\
apiVersion: toys.example.com/v1
kind: Widget
metadata: {name: blue, namespace: default}
spec:
  size: 8
"""
SOURCE = """\
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: docs, namespace: default}
spec:
  interval: 5m
  url: https://git.example.com/docs.git
"""
BASE = fleet() | {"apps/pod.yaml": POD}
SYNC = "clusters/prod/apps.yaml"


def crd(size="{type: integer}"):
    return dump(widget_crd(f"{{type: object, properties: {{size: {size}}}}}"))


def variables(**values):
    return fleet(postBuild={"substitute": values})


def notices(report, rule):
    return [each for each in report.findings if each.rule == rule]


@pytest.mark.parametrize(
    ("old", "new", "rule", "fixed"),
    [
        ("value: abc", "value: 1.10 # id", "wrong-type", 'value: "1.10" # id'),
        ("containerPort: 80", 'containerPort: "80"', "wrong-type", "- containerPort: 80"),
        ("tier: front", "tier: 1", "labels-lost", 'tier: "1"'),
        ("PullPolicy", "Pullpolicy", "unknown-field-dropped", "imagePullPolicy: Always"),
        ("image:", "imag:", "unknown-field", "image: web:1"),
        ("Always", "always", "invalid-value", "imagePullPolicy: Always"),
        ("512Mi", "512MB", "invalid-value", "memory: 512Mi"),
        ("apiVersion: v1", "apiVersion: apps/v1", "api-not-served", "apiVersion: v1"),
        ("value: abc", "value: [abc]", "wrong-type", None),
        ("value: abc", "value: abc\n        - name: ID # again", "duplicate-entry", None),
    ],
)
def test_the_line_and_a_proven_fix(old, new, rule, fixed):
    text = POD.replace(old, new)
    finding = only(reviewed(BASE, {"apps/pod.yaml": text}), rule)
    assert finding.location[:2] == ("apps/pod.yaml", line_of(text, new.split("\n")[-1]))
    assert (finding.fix and finding.fix.text.strip()) == fixed


def test_a_fault_of_the_base_is_old_wherever_it_moves():
    broken = POD.replace("value: abc", "value: 1")
    base = BASE | {"apps/pod.yaml": broken}
    moved = broken.replace("env:\n", "env:\n        - name: FIRST\n")
    report = reviewed(base, {"apps/pod.yaml": moved})
    assert [each.new for each in notices(report, "wrong-type")] == [False]
    only(reviewed(base, {"apps/pod.yaml": broken.replace("value: 1", "value: 2")}), "wrong-type")


def test_unchanged_objects_are_checked_only_with_all():
    base = BASE | {"apps/pod.yaml": POD.replace("value: abc", "value: 1")}
    change = {"apps/map.yaml": config_map("a")}
    assert notices(reviewed(base, change), "wrong-type") == []
    report = reviewed(base, change, everything=True)
    assert [each.new for each in notices(report, "wrong-type")] == [False]


def test_what_flux_never_sends_is_not_checked():
    switch = "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent"
    text = POD.replace("tier: front", switch).replace("value: abc", "value: 1")
    assert loud(reviewed(BASE, {"apps/pod.yaml": text})) == []
    only(reviewed(BASE, {"apps/new.yaml": text.replace("web", "new")}), "wrong-type")


def test_a_patch_path_without_its_slash():
    patch = "- op: add\n  path: spec/hostname\n  value: web\n"
    listing = kustomization("pod.yaml", patches=[{"target": {"kind": "Pod"}, "path": "p.yaml"}])
    change = {"apps/kustomization.yaml": listing, "apps/p.yaml": patch}
    finding = only(reviewed(BASE, change), "unknown-field-dropped")
    assert "leading slash" in finding.message
    assert finding.fix == ("apps/p.yaml", 2, 2, "  path: /spec/hostname")


def test_a_substituted_number_is_fixed_where_it_is_used():
    base = BASE | variables(ID="0123")
    text = POD.replace("abc", '"${ID}"')
    finding = only(reviewed(base, {"apps/pod.yaml": text}), "substitution-changes-type")
    assert f"`ID` is set at `{SYNC}:{line_of(base[SYNC], 'ID:')}`" in finding.message
    assert finding.fix.text.strip() == "value: \"${quote:='}${ID}${quote:='}\""


@pytest.mark.parametrize(("image", "fixed_in"), [("web:1", SYNC), ("web:${ID}", "apps/pod.yaml")])
def test_a_changed_variable_gets_the_blame_and_quotes_only_if_they_can_do_no_harm(image, fixed_in):
    text = POD.replace("abc", "${ID}").replace("web:1", image)
    base = variables(ID="abc") | {"apps/pod.yaml": text}
    finding = only(reviewed(base, variables(ID="123")), "substitution-changes-type")
    assert (finding.location.file, finding.fix.file) == (SYNC, fixed_in)


def test_a_default_without_any_variable():
    change = {"apps/pod.yaml": POD.replace("web:1", "${IMAGE:=web}")}
    only(reviewed(BASE, change), "default-not-substituted")
    assert loud(reviewed(BASE | variables(A="b"), change)) == []
    assert loud(reviewed(BASE, {"apps/map.yaml": config_map("a", run="echo ${A:=b}")})) == []
    only(reviewed(BASE, {"apps/pod.yaml": POD.replace("80", "${P:=80}")}), "substitution-not-run")


@pytest.mark.parametrize(
    ("old", "value"), [("abc", "48151623"), ("Always", "Alwayz"), ("512Mi", "4815MB")]
)
def test_a_value_from_a_secret_is_not_repeated(old, value):
    spec = {"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}}
    base = (
        BASE | fleet(**spec) | {"clusters/prod/vars.yaml": secret("vars", "flux-system", V=value)}
    )
    report = reviewed(base, {"apps/pod.yaml": POD.replace(old, "${V}")})
    assert len(loud(report)) == 1
    assert "Did you mean" not in loud(report)[0].hint
    assert value not in json_report.render(report)


def test_a_secrets_own_value_is_not_repeated():
    report = reviewed(BASE, {"apps/secret.yaml": secret("login", pin=48151623)})
    assert notices(report, "wrong-type")
    assert "48151623" not in json_report.render(report)


def test_crds_from_a_folder_of_the_repository():
    base = BASE | {".ci-bot.yaml": "crd_folders: [schemas]", "schemas/w.yaml": crd()}
    only(reviewed(base, {"apps/w.yaml": WIDGET.replace("size", "sise")}), "unknown-field")
    base |= {"apps/w.yaml": WIDGET}
    finding = only(reviewed(base, {"schemas/w.yaml": crd("{type: string}")}), "wrong-type")
    assert finding.location.file == "apps/w.yaml"


def test_crds_from_a_folder_of_the_machine(tmp_path):
    change = {"apps/w.yaml": WIDGET.replace("8", "eight")}
    (notice,) = notices(reviewed(BASE, change), "schema-not-checked")
    assert notice.unchecked
    (tmp_path / "widget.yaml").write_text(crd())
    only(reviewed(BASE, change, crd_folders=(tmp_path,)), "wrong-type")


def test_a_tighter_crd_only_warns_about_what_exists():
    base = BASE | {"clusters/prod/crd.yaml": crd(), "apps/w.yaml": WIDGET}
    tight = {"clusters/prod/crd.yaml": crd("{type: integer, maximum: 5}")}
    only(reviewed(base, tight), "fails-when-recreated")
    only(reviewed(base, tight | {"apps/w.yaml": WIDGET.replace("8", "9")}), "invalid-value")


def test_flux_crds_in_the_repository_win():
    own = widget_crd(
        "{type: object, x-kubernetes-preserve-unknown-fields: true}",
        group="source.toolkit.fluxcd.io",
        names={"kind": "GitRepository", "plural": "gitrepositories"},
    ) | {"metadata": {"name": "gitrepositories.source.toolkit.fluxcd.io"}}
    change = {"apps/source.yaml": SOURCE + "  baseline: true\n"}
    only(reviewed(BASE, change), "unknown-field")
    assert loud(reviewed(BASE | {"clusters/prod/crd.yaml": dump(own)}, change)) == []


def test_a_newer_flux_may_have_more_fields():
    base = BASE | {".ci-bot.yaml": "clusters: {prod: {flux_version: '2.99'}}"}
    report = reviewed(base, {"apps/source.yaml": SOURCE + "  baseline: true\n"})
    assert not loud(report)
    assert notices(report, "schema-not-checked")
    only(reviewed(base, {"apps/source.yaml": SOURCE + "  suspnd: true\n"}), "unknown-field")


def test_the_kubernetes_version_is_set_for_each_cluster():
    settings = "kubernetes_version: 1.30\nclusters: {old: {kubernetes_version: 1.24}}"
    base = fleet("new", "old") | {"apps/pod.yaml": POD, ".ci-bot.yaml": settings}
    job = "{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: a, namespace: default}}"
    finding = only(reviewed(base, {"apps/job.yaml": job}), "api-not-served")
    assert finding.clusters == ("new",)
    assert "`batch/v1`" in finding.hint


def test_a_namespace_that_nothing_creates_is_a_notice():
    namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: payments}}"
    base = BASE | {"clusters/prod/namespace.yaml": namespace}
    report = reviewed(base, {"apps/map.yaml": config_map("a", "payment")})
    assert [each.hint for each in notices(report, "namespace-not-in-git")] == [
        "Did you mean `payments`?"
    ]
    report = reviewed(base, {"apps/map.yaml": config_map("a", "payments")})
    assert not notices(report, "namespace-not-in-git")


def test_common_metadata_loses_annotations_that_are_no_strings():
    spec = {"postBuild": {"substitute": {"N": "1"}}, "commonMetadata": {"annotations": {"a": "b"}}}
    base = BASE | {SYNC: flux_kustomization("apps", "./apps", **spec)}
    text = POD.replace("labels", "annotations").replace("front", "${N}")
    assert "annotations." in only(reviewed(base, {"apps/pod.yaml": text}), "labels-lost").message
