"""What the API server says behind a field that Helm may drop, and what it only warns about."""

import pytest

from tests.support.charts import own_chart, under
from tests.support.hosts import chart_files
from tests.support.kubernetes import shared_server
from tests.support.objects import running
from tests.support.reviews import fleet, reviewed

TCP = {"tcpSocket": {"port": 80}}
TYPO = {"httpget": {"port": 80}}
HALF_A_BYTE = {"resources": {"limits": {"memory": "512m"}}}


def rules_of(base, change):
    report = reviewed(base, change, apiserver=shared_server())
    return [each.rule for each in report.findings if each.new]


def chart(**container):
    return chart_files(templates={"web.yaml": running("web:1", **container)})


@pytest.mark.parametrize(
    ("before", "after", "rules"),
    [
        ({}, {"livenessProbe": TCP | TYPO}, ["helm-may-refuse"]),
        ({"livenessProbe": TCP | TYPO}, {"livenessProbe": TYPO}, ["unknown-field"]),
        ({}, {"livenessProbe": TYPO, "odd": 1}, ["unknown-field", "helm-may-refuse"]),
        ({}, {"env": [{"nam": "A"}]}, ["unknown-field"]),
        ({"odd": 1}, {"odd": 1, "ports": [{"containerPort": 70000}]}, ["rejected-by-apiserver"]),
    ],
)
def test_an_upgrade_that_fails_without_the_field_too_is_an_error(before, after, rules):
    base = own_chart(chart(**before))
    base["apps/web.yaml"] = base["apps/web.yaml"].replace(
        "chart: ./", "reconcileStrategy: Revision\n      chart: ./"
    )
    assert rules_of(base, under("charts/web", chart(**after))) == rules


@pytest.mark.parametrize(
    ("before", "after", "rules"),
    [
        ({}, HALF_A_BYTE, ["apiserver-warning"]),
        (HALF_A_BYTE, HALF_A_BYTE | {"tty": True}, []),
        (
            {},
            {"pod": {"nodeSelector": {"beta.kubernetes.io/os": "linux"}}},
            ["apiserver-deprecation"],
        ),
    ],
)
def test_only_a_new_warning_is_passed_on(before, after, rules):
    base = fleet() | {"apps/web.yaml": running("web:1", **before)}
    assert rules_of(base, {"apps/web.yaml": running("web:1", **after)}) == rules
