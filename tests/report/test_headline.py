from dataclasses import replace

import pytest
from hypothesis import given, settings

from ci_bot.core.findings import Severity
from ci_bot.core.report import UnaffectedCluster
from ci_bot.report.headline import headline
from tests.report import hostile
from tests.report.samples import (
    CLAIM,
    DATA_LOSS,
    IMAGE,
    NEW_HASH,
    OLD_ERROR,
    UNCHECKED,
    WRONG_TYPE,
    report_of,
)

HEADLINES = {
    "No errors · nothing changes on 8 clusters": report_of(),
    "No errors · 1 object changes on dev and qa": report_of(changes=NEW_HASH),
    "1 error on dev": report_of([WRONG_TYPE]),
    "1 error on dev · 1 object changes on all 8 clusters": report_of([WRONG_TYPE], [IMAGE]),
    "1 error on edge/01 and edge/02": report_of([replace(UNCHECKED, severity=Severity.ERROR)]),
    "No errors · 1 warning · 1 object changes on prod/eu · deletes 1 object": report_of(
        [DATA_LOSS], [CLAIM]
    ),
    "No new errors · no changes in what could be rendered · 1 error already on main": report_of(
        [OLD_ERROR]
    ),
    "No errors · no changes in what could be rendered · 1 not checked": report_of([UNCHECKED]),
    "No Flux cluster found, so nothing was checked": report_of(clusters=()),
    "No cluster follows main, so nothing was checked": report_of(
        clusters=(), unaffected=(UnaffectedCluster("prod", "tag v1"),)
    ),
}


@pytest.mark.parametrize("expected", HEADLINES)
def test_wording(expected):
    assert headline(HEADLINES[expected]) == expected


def test_long_names_give_way_to_counts():
    clusters = ("a" * 80, "b" * 80)
    report = report_of([replace(WRONG_TYPE, clusters=clusters)], clusters=clusters)
    assert headline(report) == "1 error on 2 clusters"


@settings(max_examples=50)
@given(hostile.texts)
def test_every_forge_accepts_it(text):
    line = headline(hostile.report_with("🚀" + text))
    assert len(line) <= 140
    assert line.isprintable()
    assert max(line) <= "\uffff"
