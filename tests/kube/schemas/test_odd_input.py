"""Whatever stands in an object or a CRD, validation gives an answer."""

import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from ci_bot.core.objects import value_at
from ci_bot.kube.schemas.catalog import crd_schema
from ci_bot.kube.schemas.served import Versions, find_schema
from ci_bot.kube.schemas.validation import validate
from ci_bot.kube.schemas.violations import Applier
from tests.kube.schemas.test_validation import CRD, ROWS, SAMPLES, every_path

ODD = st.sampled_from(
    [None, True, 0, -1, 2.5, 1e300, 2**64 - 1, "", "a", "\udc80", "⟦X⟧", "ENC[x]", "object"]
)
VALUES = st.recursive(
    ODD,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["name", "0", "01", "", "a/~b", "⟦K⟧"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)
OBJECTS = [data for data, _ in ROWS] + SAMPLES


def spoilt(draw, original, first):
    data = copy.deepcopy(original)
    path = draw(st.sampled_from(list(every_path(data))[first:]))
    value_at(data, *path[:-1])[path[-1]] = draw(VALUES)
    return data


@settings(max_examples=200)
@given(st.data(), st.sampled_from(OBJECTS), st.sampled_from(Applier))
def test_every_violation_is_at_a_place_that_the_object_has(data, original, applier):
    crd = CRD if original["kind"] == "Widget" else None
    schema = find_schema(original["apiVersion"], original["kind"], Versions(), crd)
    odd = spoilt(data.draw, original, first=2)
    for violation in validate(odd, schema, applier).violations:
        assert violation.path[0] in (*odd, "data", "stringData")


@settings(max_examples=60)
@given(st.data())
def test_an_invalid_crd(data):
    if schema := crd_schema(spoilt(data.draw, CRD, first=0), "v1"):
        for widget in (each for each in OBJECTS if each["kind"] == "Widget"):
            assert validate(widget, schema).sent["kind"] == "Widget"
