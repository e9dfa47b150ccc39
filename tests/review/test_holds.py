"""What waits for a person's word."""

import json

import pytest

from tests.support.charts import greeter, own_chart, release, under
from tests.support.kubernetes import shared_server, widget_crd
from tests.support.objects import claim, deployment, namespace
from tests.support.repos import Repo, bootstrap, ci_bot, config_map, dump, manifest
from tests.support.reviews import fleet, loud, only, reviewed

BASE = fleet() | {"apps/a.yaml": config_map("a"), "apps/data.yaml": claim("data")}
LOSS = {"apps/data.yaml": None}
PRIVILEGED = {"apps/web.yaml": deployment(container={"securityContext": {"privileged": True}})}


def settings(**fields):
    return {".ci-bot.yaml": dump(fields)}


def test_a_line_in_a_commit_accepts_what_was_held_and_no_more(tmp_path):
    def checked():
        done = ci_bot(repo.path, "check", "--offline", "--no-apiserver", "--format", "json")
        report = json.loads(done.stdout)
        return done.returncode, report["verdict"], report["held"]

    repo = Repo(tmp_path)
    repo.commit(BASE | {"apps/more.yaml": claim("more")})
    repo.git("switch", "-c", "change")
    repo.commit(LOSS)
    assert checked() == (1, "fail", True)

    printed = ci_bot(repo.path, "check", "--offline", "--no-apiserver").stdout
    [line] = [each.strip() for each in printed.split("\n") if "Ci-bot-accept:" in each]
    repo.commit({}, f"Drop the claim\n\n{line}")
    assert checked() == (0, "pass", False)

    repo.commit({"apps/more.yaml": None})
    assert checked() == (1, "fail", True)


def test_a_warning_holds_if_nobody_will_read_it():
    assert reviewed(BASE, PRIVILEGED).verdict == "pass"
    assert reviewed(BASE, PRIVILEGED, unattended=True).held
    assert not reviewed(BASE | PRIVILEGED, {"apps/b.yaml": config_map("b")}, unattended=True).held


@pytest.mark.parametrize(
    ("rule", "change", "held"),
    [
        ({"rule": "prunes-data", "hold": False}, LOSS, False),
        ({"rule": "prunes-data", "hold": False, "clusters": ["preview-*"]}, LOSS, True),
        ({"rule": "prunes-data", "hold": False, "paths": ["apps"]}, LOSS, False),
        ({"rule": "privileged-container", "hold": True}, PRIVILEGED, True),
    ],
)
def test_the_settings_lift_or_add_a_hold(rule, change, held):
    assert reviewed(BASE | settings(rules=[rule]), change).held is held


def test_a_change_cannot_lift_its_own_hold():
    assert reviewed(BASE, LOSS | settings(rules=[{"rule": "prunes-data", "hold": False}])).held


@pytest.mark.parametrize(
    ("api", "kind", "spec", "rows", "held"),
    [
        ("postgresql.cnpg.io/v1", "Cluster", {}, [], True),
        ("postgresql.cnpg.io/v1", "Cluster", {}, [{"kind": "Cluster", "owns_data": False}], False),
        ("toys.example.com/v1", "Widget", {}, [], False),
        ("toys.example.com/v1", "Widget", {}, [{"kind": "Widget"}], True),
        (
            "toys.example.com/v1",
            "Widget",
            {"a": "b"},
            [{"kind": "*", "kept_if": {"spec.a": "b"}}],
            False,
        ),
    ],
)
def test_kinds_that_own_data(api, kind, spec, rows, held):
    base = BASE | {"apps/x.yaml": manifest(api, kind, "x", spec=spec)} | settings(data_kinds=rows)

    assert reviewed(base, {"apps/x.yaml": None}).held is held


def test_a_root_that_leaves_the_branch_is_held():
    report = reviewed(BASE, bootstrap("prod", ref={"branch": "mian"}))

    assert only(report, "cluster-leaves-branch").holds


def test_both_ways_to_quote_a_number_do_not_mix():
    def variables(value):
        return fleet(postBuild={"substitute": {"ID": value}})

    base = variables("123") | {"apps/a.yaml": config_map("a", id="${q:='}${ID}${q:='}")}

    assert only(reviewed(base, variables('"123"')), "quoted-twice").holds


def test_a_release_under_an_account_that_does_not_exist():
    change = {"apps/web.yaml": release(serviceAccountName="nobody")}

    assert reviewed(own_chart(), change, apiserver=shared_server()).verdict == "fail"


def test_an_operator_that_leaves_with_its_objects():
    crd = dump(widget_crd("{type: object}"))
    chart = greeter(templates={"a.yaml": deployment("operator")}) | {"crds/a.yaml": crd}
    widget = manifest("toys.example.com/v1", "Widget", "w", metadata={"finalizers": ["a/b"]})
    base = BASE | own_chart(chart) | {"apps/w.yaml": widget}

    only(reviewed(base, {"apps/web.yaml": None, "apps/w.yaml": None}), "deletion-may-hang")
    assert loud(reviewed(base, {"apps/w.yaml": None})) == []


def test_new_values_for_a_chart_that_flux_will_not_build_again():
    edited = under("charts/web", greeter(templates={"config.yaml": config_map("other")}))

    assert not reviewed(own_chart(), edited).held
    report = reviewed(own_chart(), edited | {"apps/web.yaml": release(values={"greeting": "a"})})
    assert [each.rule for each in loud(report)] == ["helm-chart-not-bumped"]
    # It is the old chart that gets them.
    assert [(each.action, each.is_deferred) for each in report.changes] == [("changed", False)] * 2


def test_an_autoscaler_for_a_charts_workload():
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 3}
    scaler = {
        "apps/hpa.yaml": manifest(
            "autoscaling/v2", "HorizontalPodAutoscaler", "web", "default", spec=spec
        )
    }

    for replicas, rules in ((1, ["fights-autoscaler"]), (None, [])):
        base = own_chart(greeter(templates={"a.yaml": deployment(replicas=replicas)}))
        assert [each.rule for each in loud(reviewed(base, scaler))] == rules


def test_a_namespace_that_loses_its_default_deny():
    def policy(name):
        text = manifest(
            "networking.k8s.io/v1", "NetworkPolicy", name, "shop", spec={"podSelector": {}}
        )
        return {f"apps/{name}.yaml": text}

    base = BASE | policy("deny") | {"apps/shop.yaml": namespace("shop")}
    base["apps/web.yaml"] = deployment(namespace="shop")

    only(reviewed(base, {"apps/deny.yaml": None}), "default-deny-deleted")
    assert loud(reviewed(base, {"apps/deny.yaml": None} | policy("other"))) == []
