"""Each parser of ours, on text made of its own special pieces, answers or raises its own error."""

from contextlib import suppress
from fnmatch import fnmatchcase

from hypothesis import given, settings
from hypothesis import strategies as st

from ci_bot.core import matching
from ci_bot.core.config import service_loader
from ci_bot.core.config.settings import read_settings
from ci_bot.core.findings import Location
from ci_bot.core.git.hunks import Hunks
from ci_bot.core.git.repository import open_repository
from ci_bot.core.git.tree import Tree
from ci_bot.core.matching import labels_match, name_matches
from ci_bot.engine.diff.hunks import readable, unified
from ci_bot.flux import expressions
from ci_bot.flux.artifact import IgnoreRules
from ci_bot.flux.expressions import OperatorCrash
from ci_bot.flux.fetching.failures import Broken
from ci_bot.flux.fetching.semver import Range, SemVer
from ci_bot.flux.helm.release import path_of
from ci_bot.flux.sources import may_be_file, parse_remote_base, without_user
from ci_bot.flux.substitution import Scope, substitute
from ci_bot.service.conversation.command_syntax import parse

ODD = ["", " ", "\n", "\r", "\t", "\0", "é", "²", "٣", "\u2028", "9" * 5000]


def made_of(pieces, odd=ODD):
    return st.lists(st.sampled_from([*pieces.split(), *odd]), max_size=12).map("".join)


GLOBS = made_of(r"a b * ** ? [ ] [^ - \ / { } , ! #")
PATHS = st.lists(st.sampled_from(["a", "b", "ab", "é", "[", ".git"]), min_size=1).map("/".join)


@given(GLOBS, PATHS)
def test_globs(pattern, path):
    matched = matching.matches(pattern, path)
    matching.matches_path(pattern, path)
    if set(pattern).isdisjoint("[\\"):
        assert matched == fnmatchcase(path, pattern)


@given(GLOBS, PATHS)
def test_ignore_patterns(text, path):
    rules = IgnoreRules.of(Tree.of({".sourceignore": text}))
    if (found := rules.excluding(path)) and not found.default:
        assert found.text in text.split("\n")[found.location.line - 1]


def test_patterns_that_would_take_exponential_time():
    assert not matching.matches("*a" * 50 + "b", "a" * 200)
    assert not matching.matches_path("{a,b}" * 50, "c")
    assert not name_matches("(a+)+b", ["a" * 200])


@given(made_of(r"${ ${A ${B } } $ $$ A : := :- - 1 # ## % / // ^ , * [ \ "), made_of("a é / *"))
def test_expressions(text, value):
    with suppress(expressions.ExpressionError, OperatorCrash):
        result = substitute(text, Scope({"A": value}))
        assert all(use.expression.text in text for use in result.uses)
    assert substitute(text.replace("$", "$$"), Scope({"A": value})).text == text


@given(made_of("1 0 . . 1.2.3 x * v - + rc >= < ~ ^ != || ,"), made_of("1.2.3 1 . - + rc 0"))
def test_versions(text, name):
    SemVer.parse(name)
    with suppress(Broken):
        assert Range(text).highest([name, "1.2.3"]) in (name, "1.2.3", None)


@given(
    st.sampled_from(["https://h/", "ssh://git@h/", "git@h:", "github.com/", "git::http://", ""]),
    made_of("a/b / // .. .git _git/ ? ref= & % @ : [ #"),
)
def test_remote_bases(start, rest):
    may_be_file(start + rest, likely=True)
    without_user(start + rest)
    if base := parse_remote_base(start + rest):
        assert ".." not in base.folder.split("/")
        assert not base.folder.startswith("/")
        assert not base.repository.startswith("-")


@given(made_of(r"a b = == != ! in notin ( ) , | * + [ ] { } {9999999999} \ (?"))
def test_selectors(text):
    assert labels_match(text, {"a": "b"}) in (True, False)
    assert name_matches(text, []) == (not text)
    name_matches(text, ["a", "\udcff"])


@given(made_of(r"a . [ ] [0] [-1] \ = , { }"))
def test_helm_target_paths(text):
    assert all(isinstance(step, str | int) for step in path_of(text))


VALUES = st.recursive(
    made_of("a - + @@ : |", ODD[:-1]) | st.integers() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(made_of("a - :", ODD[:-1]), inner),
    max_leaves=6,
)


@given(VALUES, VALUES)
def test_hunks_of_objects(old, new):
    before, after = {"spec": old}, {"spec": new}
    assert bool(unified(before, after)) == (readable(before) != readable(after))


def test_hunks_of_files_that_look_like_diffs(repo):
    lines = ["@@ -1 +9 @@", "--- a", "+++ b", "\\ No newline", "-", "+", "", "\r", "a\u2028b", "\f"]
    versions = {f"{n}.yaml": lines[n:] + lines[:n] for n in range(len(lines))}
    base = repo.commit(dict.fromkeys(versions, "\n".join(lines[::2])))
    head = repo.commit({path: "\n".join([*each, "new"]) for path, each in versions.items()})

    with open_repository(repo.path) as repository:
        hunks = Hunks(repository, base, head)
        for path in versions:
            assert hunks.find(Location(path, len(lines) + 1)).changed
            assert hunks.find(Location(path, len(lines) + 2)) is None


@given(made_of("/ci-bot /ci-bot help ` ``` > >>> - # <!-- --> <a> [a]: 1."))
def test_slash_commands(text):
    if call := parse(text, "/ci-bot"):
        assert call.name
        assert all(call.arguments)
    assert parse("".join(f"> {line}\n" for line in text.splitlines()), "/ci-bot") is None


def settings_with(keys):
    words = st.sampled_from(keys.split())
    odd = st.sampled_from(["", "1", "-1", "no", "~", "1e999", ".nan", '"\\0"', "*a", "&a b", "é"])
    flow = st.recursive(
        words | odd,
        lambda inner: (
            st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
            | st.lists(st.tuples(words | inner, inner).map(": ".join), max_size=3).map(
                lambda pairs: f"{{{', '.join(pairs)}}}"
            )
        ),
        max_leaves=6,
    )
    return st.lists(st.tuples(words, flow).map(": ".join), min_size=1, max_size=2).map("\n".join)


@settings(max_examples=30)
@given(settings_with("clusters root spec rules rule severity variables house_rules id path <<"))
def test_repository_settings(text):
    for mistake in read_settings(text.encode()).mistakes:
        assert 1 <= mistake.line <= text.count("\n") + 2


@given(settings_with("port gitlab url fleets repositories sources allow credentials host workers"))
def test_service_settings(tmp_path, text):
    (file := tmp_path / "app.yaml").write_text(text)
    try:
        service_loader.load(file, {})
    except service_loader.BadSettings as refusal:
        said = str(refusal)
    else:
        said = "app.yaml"
    assert "app.yaml" in said
