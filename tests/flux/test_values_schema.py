import pytest

from ci_bot.flux.helm.values_schema import names_under, schema_in

SCHEMA = {
    "properties": {
        "pods": {"additionalProperties": {"$ref": "#/$defs/pod"}},
        "ports": {"items": {"oneOf": [{"properties": {"tcp": {}}}, {"properties": {"udp": {}}}]}},
        "odd": True,
    },
    "$defs": {"pod": {"allOf": [{"$ref": "#/$defs/pod"}, {"properties": {"image": {}}}]}},
}


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ((), {"pods", "ports", "odd"}),
        (("pods", "any"), {"image"}),
        (("ports", 0), {"tcp", "udp"}),
        (("odd", "more"), set()),
    ],
)
def test_names(path, names):
    assert names_under(SCHEMA, path) == names


@pytest.mark.parametrize("text", ["{", "[]"])
def test_what_is_no_schema_names_nothing(text):
    assert schema_in(text) == {}
