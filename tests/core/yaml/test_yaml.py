import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_bot.core.yaml.parser import YamlError, parse
from ci_bot.core.yaml.printing import as_json, as_yaml
from ci_bot.core.yaml.values import load

TEXT = st.text(
    st.sampled_from([*"ab01.-:#'\"\\ \n\t\r|>{[&*!%é🙂\x00\x85\u2028", "\ufeff"]), max_size=8
)
JSON = st.recursive(
    TEXT | st.sampled_from(["on", "null", "1e3", "<<", "---", 1, 1.5, True, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@given(JSON)
def test_what_is_printed_reads_back_the_same(value):
    assert load(as_yaml({"k": value})) == {"k": value}
    assert load(as_json(value)) == value


@given(st.text("a:-[]{}&*!|>'\"#?, \n\t<", max_size=25))
def test_any_text_gives_nodes_or_an_error_with_a_line(text):
    result = parse(text)

    assert result.error is None or result.error.line >= 1
    assert all(each.line >= 1 for root in result.documents for _, each in root.walk())


@pytest.mark.parametrize(("text", "limit"), [(BOMB, "aliases expand"), ("[" * 5000, "nest")])
def test_a_file_past_a_limit_is_refused(text, limit):
    assert limit in parse(text).error.problem
    with pytest.raises(YamlError, match=limit):
        load(text)


def test_lines_count_from_the_start_of_the_file():
    first, second = parse("a: 1\n---\n# note\nb:\n  <<: &x {c: 1}\n  d: [1,\n    2]\n").documents

    assert (first.line_of("a"), second.line_of("b", "c"), second.line_of("b", "d", 1)) == (1, 5, 7)
    assert second.line_of("b", "absent") == 4
