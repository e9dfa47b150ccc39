"""Substitution is compared with the flux binary, on inputs that Hypothesis makes up."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_bot.core.yaml.parser import YamlError
from ci_bot.core.yaml.printing import as_json
from ci_bot.core.yaml.values import load
from ci_bot.flux.expressions import ExpressionError
from ci_bot.flux.substitution import Resolved, Scope, substitute
from tests.support.flux_cli import flux, flux_build
from tests.support.repos import flux_kustomization, manifest
from tests.support.reviews import fleet, rendered

NAMES = st.sampled_from(["A", "B", "EMPTY", "UNSET", "é1"])
NOISE = st.lists(
    st.sampled_from([*"ab-./:*?[]^,#%=+ 1é\\${}", "$$", "${", "\\/", "[a-c]", "[^a]", "-1", "2"]),
    max_size=4,
).map("".join)
VALUES = st.text("abcAB-./ *1éß$\\", max_size=8)
OPERATORS = st.sampled_from(
    [
        "",
        *[
            ":",
            ":-",
            ":=",
            ":+",
            ":?",
            "=",
            "^",
            "^^",
            ",",
            ",,",
            "#",
            "##",
            "%",
            "%%",
            "/",
            "//",
            "/#",
            "/%",
            "-",
        ],
    ]
)


def _expressions(argument):
    arguments = st.lists(argument, max_size=2)
    return st.builds(
        lambda length, name, operator, parts, separator: (
            f"${{{length}{name}{operator}{separator.join(parts)}}}"
        ),
        st.sampled_from([""] * 9 + ["#"]),
        NAMES,
        OPERATORS,
        arguments,
        st.sampled_from(["/", ":", ""]),
    )


LINES = st.lists(_expressions(NOISE | _expressions(NOISE)) | NOISE, max_size=2).map("".join)


def _ours(line, variables, strict):
    try:
        result = substitute(line, Scope(variables))
    except ExpressionError as error:
        return None, error.problem
    bare = [
        u for u in result.uses if u.resolved is Resolved.UNDEFINED and not u.expression.operator
    ]
    return (None, "variable not set") if strict and bare else (result.text, None)


@settings(max_examples=15)
@given(
    st.lists(LINES, min_size=80, max_size=80, unique=True),
    VALUES,
    VALUES,
    st.booleans(),
    st.randoms(),
)
def test_text_is_substituted_as_flux_does(lines, a, b, strict, random):
    variables = {"A": a, "B": b, "EMPTY": ""}
    command = ["envsubst", *["--strict"] * strict]
    results = {line: _ours(line, variables, strict) for line in lines}
    good = {line: text for line, (text, problem) in results.items() if not problem}
    bad = [line for line in results if line not in good]

    status, output, error = flux(
        *command, stdin="".join(f"{g}\n" for g in good), variables=variables
    )

    assert status == 0, error
    assert dict(zip(good, output.split("\n"), strict=False)) == good
    # Each failure costs a process, so only some are tried.
    for line in random.sample(bad, min(len(bad), 4)):
        status, _, error = flux(*command, stdin=line + "\n", variables=variables)
        assert status != 0, line
        assert results[line][1] in error, line


SCALARS = st.one_of(
    st.from_regex(r"[-+]?(0[xXoOb])?[0-9a-f_]{1,6}", fullmatch=True),
    st.from_regex(r"[-+]?[0-9_]{0,3}\.?[0-9_]{0,3}([eE][-+]?[0-9]{1,3})?", fullmatch=True),
    st.from_regex(r"[0-9]{15,23}", fullmatch=True),
    st.from_regex(r"20[0-9]{2}-0[1-9]-1[0-9]( 10:00:00)?|[0-9]{1,2}:[0-9]{2}", fullmatch=True),
    st.sampled_from(
        (
            "y;N;yes;No;ON;oN;off;True;FALSE;~;null;Null;nULL;=;<<;1,000;[a,b];{a: };'q';\"1\";&x;"
            ";a #b;{1: x, 1.50: y, on: z};!!str 1;!x 1"
        ).split(";")
    ),
)


def _both(values, tmp_path):
    fields = {f"k{index}": f"${{V{index}}}" for index in range(len(values))}
    thing = manifest("example.com/v1", "Thing", "thing", spec=fields)
    variables = {f"V{index}": value for index, value in enumerate(values)}
    apps = load(flux_kustomization("apps", "./apps"))
    apps["spec"]["postBuild"] = {"substitute": variables}
    files = fleet() | {"clusters/prod/apps.yaml": as_json(apps), "apps/thing.yaml": thing}
    (tmp_path / "thing.yaml").write_text(thing)
    ours = rendered(files)["prod"]["flux-system/apps"]
    return ours, flux_build(apps, tmp_path)


def _parses(value):
    try:
        return bool(load(f"k: {value}\n"))
    except YamlError:
        return False


@settings(max_examples=8)
@given(st.lists(SCALARS.filter(_parses), min_size=100, max_size=100, unique=True))
def test_substituted_values_get_the_types_that_flux_gives(tmp_path, values):
    ours, theirs = _both(values, tmp_path)

    assert isinstance(theirs, list), theirs
    (thing,) = ours.manifests.values()
    for index, value in enumerate(values):
        got, want = thing.data["spec"][f"k{index}"], theirs[0]["spec"][f"k{index}"]
        assert (got, type(got)) == (want, type(want)), value


@pytest.mark.parametrize("value", [".inf", "*.example.com", "@x", "a: b", "- a", "[a", "{~: 1}"])
def test_a_value_that_fails_in_flux_fails_here(tmp_path, value):
    ours, theirs = _both([value], tmp_path)

    assert "YAMLToJSON" in theirs
    assert ours.status == "failed"


def test_an_unknown_value_stays_unknown_through_operators():
    result = substitute(
        "${A} ${A^^} ${B/x/${A}} ${A:=d} ${C} ${C:=d}", Scope({"A": "⟦A⟧", "B": "x"}, open=True)
    )

    assert result.text == "⟦A⟧ ⟦A⟧ ⟦B⟧ ⟦A⟧ ⟦C⟧ d"


@given(st.text("${}:-/#%a\\\n", max_size=30))
def test_any_text_gives_a_result_or_a_placed_error(text):
    try:
        assert isinstance(substitute(text, Scope({"a": "a/a"})).text, str)
    except ExpressionError as error:
        assert text.startswith("${", error.start)  # noqa: PT017
