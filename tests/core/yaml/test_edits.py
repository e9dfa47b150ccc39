"""An edit changes the bytes that it means to, and no others."""

import pytest

from ci_bot.core.findings import Location
from ci_bot.core.git.tree import Tree
from ci_bot.core.yaml import edits

FILE = "file"


def edited(text, edit, line, *arguments):
    content = text.encode() if isinstance(text, str) else text
    fix = edit(Tree.of({FILE: content}), Location(FILE, line), *arguments)
    return fix and edits.applied(content, fix).decode()


def appended(text, key=""):
    fix = edits.append_item(Tree.of({FILE: text}), FILE, "list", "new", key)
    return fix and edits.applied(text.encode(), fix).decode()


# `@` is the one place that must change.
VALUES = {
    "block": "a: old\nb: @\nc: old\n",
    "list": "- old\n- @\n",
    "flow map": "a: {old: older, b: @}\n",
    "flow list": "a: [older,\n  x, @]\n",
    "single quotes": "a: '@'\n",
    "double quotes": 'a: "@"\n',
    "comment": "a:   @   # old\n",
    "same as its key": "old: @\n",
    "twice on a line": "a: [@, old]\n",
    "part of a value": "a: x-@-old\n",
    "part of the key too": "old-name: x-@\n",
    "part of the key only": "x-@: 1\n",
    "anchor": "a: &old @\nb: *old\n",
    "after an alias": "a: &old 1\nb: [*old, @]\n",
    "tag": "a: !!str @\n",
    "inline patch": "patch: |\n  spec:\n    old: @ # old\nb: old\n",
    "inline JSON patch": 'patch: |-\n  [{"op": "add", "old": "@"}]\n',
    "script": "run: |\n  echo 'a: b: [\n  echo @\n",
    "after a block": "a: |\n  old\nold: @\n",
    "after a block in a list": "- |\n  text\n- [older, @]\n",
    "folded quotes": 'a: "one\n  @ two"\n',
    "CRLF": "a: 1\r\nb: @\r\nc: 1\r\n",
    "CRLF in a patch": "patch: |\r\n  old: @\r\n",
    "byte order mark": "\ufeffa: @\n",
    "no last line end": "a: @",
    "tab after the colon": "a:\t1\nb:\t@\n",
    "other tabs": "a: \t1\t# one\nb: 'x'\t\nold: @\n",
    "non-ASCII": "a: {é😀: ü, b: @}\n",
    "documents": "a: old\n---\na: @\n---\na: old\n",
    "after a broken document": "a: 'open\n---\na: @\n",
    "env file": "A=old\nB=@\nC=old\n",
    "env file with comments": "# old\nA=1\n\n# old\nB=@\n",
    "env file that is no YAML": "A=1\nB=x: y\nC=@\n",
}


@pytest.mark.parametrize("text", VALUES.values(), ids=VALUES)
def test_set_value(text):
    line = text.partition("@")[0].count("\n") + 1
    result = edited(text.replace("@", "old"), edits.set_value, line, "old", "new")
    assert result == text.replace("@", "new")


@pytest.mark.parametrize(
    "text",
    [
        "@: old # old\n",
        "- {a: old, @: 1}\n",
        '"@": 1\n',
        "&old @: 1\n",
        "é: 1\r\n@:\t1\r\n",
        "patch: |\n  spec:\n    @: old\n",
    ],
)
def test_rename_key(text):
    line = text.partition("@")[0].count("\n") + 1
    result = edited(text.replace("@", "old"), edits.rename_key, line, "old", "new")
    assert result == text.replace("@", "new")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a: 1 # old\n", 1),
        ("a: 1\nb: old\n", 1),
        ("a: old\n", 9),
        ("a: &old 1\nb: *old\n", 2),
        (b"A=old caf\xe9\n", 1),
        ("a: old\n".encode("utf-16"), 1),
    ],
)
def test_no_edit_where_the_line_lacks_it_or_could_not_be_written_back(text, line):
    assert edited(text, edits.set_value, line, "old", "new") is None


@pytest.mark.parametrize("at", [None, Location("other"), Location(FILE, 1, "base")])
def test_no_edit_outside_the_head(at):
    tree = Tree.of({FILE: "a: old # old\n"})
    assert edits.set_value(tree, at, "old", "new") is None
    assert edits.start_document(tree, at) is None
    assert at is None or edits.edit_comment(tree, at, "old", "new") is None


def test_rewrite_value_adds_and_removes_quotes():
    assert edited("1: 1 # 1\n", edits.rewrite_value, 1, "1".__eq__, '"{}"') == '1: "1" # 1\n'
    assert edited("a: ['80']\n", edits.rewrite_value, 1, "80".__eq__, "80") == "a: [80]\n"


def test_start_document():
    assert edited("a: 1\r\na: 2\r\n", edits.start_document, 2) == "a: 1\r\n---\r\na: 2\r\n"
    assert edited("a:\n  b: 2\n", edits.start_document, 2) is None


@pytest.mark.parametrize(
    ("text", "key", "expected"),
    [
        ("list:\n  - a # one\nb: 1\n", "", "list:\n  - a # one\n  - new\nb: 1\n"),
        ("list:\n- ./a\n", "", "list:\n- ./a\n- ./new\n"),
        ("list:\n- path: a\n", "path", "list:\n- path: a\n- path: new\n"),
        ("list: [é, 'b'] # ]\n", "", "list: [é, 'b', new] # ]\n"),
        ("list: [\n  a,\n]\n", "", "list: [\n  a, new,\n]\n"),
        ("list: []\n", "path", "list: [{path: new}]\n"),
        ("\ufefflist: [a]\n", "", "\ufefflist: [a, new]\n"),
        ("list:\r\n- a\r\n", "", "list:\r\n- a\r\n- new\r\n"),
        ("list:\r\n- a", "", "list:\r\n- a\r\n- new"),
        ("a:\t1\nlist:\n- a\n", "", "a:\t1\nlist:\n- a\n- new\n"),
        ("---\nlist:\n- a\n---\n", "", "---\nlist:\n- a\n- new\n---\n"),
        ("list:\n- path: a\n  target: b\n", "path", None),
        ("list:\n- path:\n    a\n", "path", None),
        ("list:\n-\n  path: a\n", "path", None),
        ("list:\n- {}\n", "path", None),
        ("list:\n- >\n  a\n", "", None),
        ("other:\n- &a a\nlist:\n- *a\n", "", None),
        ("other: &a a\nlist: [*a]\n", "", None),
        ("list:\n", "", None),
        ("list: [\n", "", None),
        ("", "", None),
    ],
)
def test_append_item(text, key, expected):
    assert appended(text, key) == expected


def test_a_hash_in_a_scalar_starts_no_comment():
    text = "# one\r\na: 'x # y'\t# two\r\nb: x#y\r\nc: | # three\r\n  # text\r\nd: 'é # z'\r\n"
    assert edits.comments(text) == {1: "# one", 2: "# two", 4: "# three"}


def test_edit_comment_leaves_the_value():
    assert edited("a: old # old\n", edits.edit_comment, 1, "old", "new") == "a: old # new\n"
    assert edited("a: ' # old'\n", edits.edit_comment, 1, "old", "new") is None


@pytest.mark.parametrize(
    ("line", "expected"),
    [("a: &b", True), ("  - {a: &b 1}", True), ("a: x && y", False), ("a: '&b' # &c", False)],
)
def test_has_anchor(line, expected):
    assert edits.has_anchor(Tree.of({FILE: line}), Location(FILE)) is expected
