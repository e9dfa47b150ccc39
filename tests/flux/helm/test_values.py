import pytest

from ci_bot.core.git.tree import Tree
from ci_bot.core.tools.programs import HELM
from ci_bot.core.tools.runner import run_confined
from ci_bot.core.yaml.values import load
from ci_bot.flux.helm.release import BadValues, ValuesEntry, compose, set_path
from tests.support.hosts import chart_files

SET = [
    *(("a", text) for text in ("true", "NULL", "12", "-3", "0", "007", "1.5", "", "x=y", "a.b")),
    *(("a", text) for text in ("{x,1}", "{}", r"x\,y", r"x\y", "x,y=2", "line\n", "9" * 20)),
    *((path, "v") for path in ("a.b.c", r"a\.b", "a[1]", "a[0].b", "a[0][1]", "a.b/c")),
]


def test_a_target_path_is_set_as_helm_sets_it(tmp_path):
    chart = Tree.of(chart_files(templates={"a.yaml": "all: {{ toJson .Values }}"}))
    for path in chart.files:
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(chart.read(path))
    ours, flags = {}, []
    for number, (path, text) in enumerate(SET):
        set_path(ours, f"k{number}.{path}", text)
        flags.append(f"--set=k{number}.{path}={text}")
    outcome = run_confined(HELM.path(), ["template", "r", ".", *flags], tmp_path)
    assert ours == load(outcome.stdout)["all"]


def test_quotes_keep_a_value_text():
    assert compose([ValuesEntry('"12"', "a"), ValuesEntry("'true'", "b")], {}) == {
        "a": "12",
        "b": "true",
    }


def test_the_order():
    entries = [
        ValuesEntry("a: 1\nm: {x: 1, y: 1}\nl: [1, 2]"),
        ValuesEntry("a: 2\nl: [3]"),
        ValuesEntry(""),
    ]
    assert compose(entries, {"m": {"x": None}}) == {"a": 2, "l": [3], "m": {"x": None, "true": 1}}


def test_a_target_path_wins_only_inside_a_map_that_nothing_else_supplied():
    inline = {"top": "inline", "m": {"k": "inline"}}
    paths = [ValuesEntry("path", "m.k"), ValuesEntry("path", "top")]
    assert compose(paths, inline) == {"top": "inline", "m": {"k": "path"}}
    assert compose([ValuesEntry("m: {k: file}"), *paths], inline) == inline
    assert inline["m"] == {"k": "inline"}


@pytest.mark.parametrize(
    "entry",
    [
        ValuesEntry("hunter2,x", "a"),
        ValuesEntry("{hunter2", "a"),
        ValuesEntry("- hunter2"),
        ValuesEntry("*hunter2"),
    ],
)
def test_a_fault_names_the_entry_and_never_the_value(entry):
    with pytest.raises(BadValues) as fault:
        compose([ValuesEntry("b: 1"), entry], {})
    assert fault.value.entry == 1
    assert "hunter2" not in fault.value.problem
