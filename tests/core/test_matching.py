import pytest

from ci_bot.core.matching import labels_match

LABELS = {"tier": "web", "empty": ""}


@pytest.mark.parametrize(
    ("key", "operator", "values", "expected"),
    [
        ("tier", "In", ["db", "web"], True),
        ("tier", "In", ["db"], False),
        ("tier", "In", ["db,web"], False),
        ("absent", "In", [""], False),
        ("empty", "In", [""], True),
        ("empty", "In", [], False),
        ("tier", "NotIn", ["web"], False),
        ("tier", "NotIn", ["db"], True),
        ("absent", "NotIn", ["web"], True),
        ("empty", "Exists", [], True),
        ("absent", "Exists", [], False),
        ("empty", "DoesNotExist", [], False),
        ("absent", "DoesNotExist", [], True),
    ],
)
def test_match_expressions(key, operator, values, expected):
    selector = {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
    assert labels_match(selector, LABELS) is expected


def test_every_part_of_a_selector_must_hold():
    exists = {"matchExpressions": [{"key": "empty", "operator": "Exists"}]}
    assert labels_match({}, LABELS)
    assert labels_match(exists | {"matchLabels": {"tier": "web"}}, LABELS)
    assert not labels_match(exists | {"matchLabels": {"tier": "db"}}, LABELS)
    assert not labels_match(exists | {"matchLabels": {"tier": "web"}}, {"tier": "web"})
    assert not labels_match({"matchLabels": {"tier": "web,empty"}}, LABELS)


def test_a_selector_as_for_kubectl():
    assert labels_match("tier in (db, web),empty,!absent,tier!=db", LABELS)
    assert not labels_match("tier notin (web)", LABELS)
