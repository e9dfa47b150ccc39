import pytest

from ci_bot.core.git.tree import Tree
from ci_bot.flux.artifact import archive, clean
from ci_bot.flux.artifact_generator import CopyError, generate, outputs_of
from ci_bot.flux.sources import Ref, ref_of, repository_key

FILES = [
    "a.yaml",
    "logo.png",
    ".gitignore",
    ".github/x.yaml",
    "apps/.sops.yaml",
    "apps/b.yaml",
    "apps/c/d.yaml",
]


def kept(ignore_files=None, **options):
    tree = Tree.of(dict.fromkeys(FILES, "") | (ignore_files or {}))
    return set(archive(tree, **options).tree.files) - set(ignore_files or {})


def test_the_default_list_applies_at_any_depth():
    assert kept() == {"a.yaml", "apps/b.yaml", "apps/c/d.yaml"}


@pytest.mark.parametrize(
    "options", [{"ignore": "nothing"}, {"ignore_files": {"apps/c/.sourceignore": "x"}}]
)
def test_one_pattern_anywhere_switches_the_defaults_off(options):
    assert kept(**options) == set(FILES) - {".gitignore"}


@pytest.mark.parametrize(
    ("patterns", "left"),
    [
        ("/*\n!/apps/c/", {"apps/c/d.yaml"}),
        ("*\n!d.yaml", {"apps/c/d.yaml"}),
        ("*\r\n# note\r\n!/*.yaml  \r\n", {"a.yaml"}),
        ("*\n!a.yaml/\n!**/c/*.yaml", {"apps/c/d.yaml"}),
        ("*\n!/apps/**\nc/\n.*", {"apps/b.yaml"}),
    ],
)
def test_each_path_is_tested_alone_and_the_last_match_decides(patterns, left):
    assert kept({".sourceignore": patterns}) == left


def test_a_deeper_file_covers_only_its_folder_and_the_spec_comes_last():
    files = {".sourceignore": "*\n!*.yaml\n.*", "apps/.sourceignore": "*.yaml"}

    assert kept(files, ignore="!b.yaml") == {"a.yaml", "apps/b.yaml"}


def test_a_sparse_checkout_keeps_only_its_folders():
    assert kept(sparse_folders=["./apps/c/"]) == {"apps/c/d.yaml"}


def test_a_sparse_checkout_matches_by_prefix():
    tree = Tree.of(dict.fromkeys(["apps/a", "apps-old/b", "apps.yaml", "app/c"], ""))

    assert set(archive(tree, sparse_folders=["./apps"]).tree.files) == tree.files.keys() - {"app/c"}
    assert set(archive(tree, sparse_folders=["apps/"]).tree.files) == {"apps/a"}


@pytest.mark.parametrize("path", ["/x", "../x", "./x/", "//x", "y/../x"])
def test_a_path_cannot_leave_the_artifact(path):
    assert clean(path) == "x"


def generated(*copies):
    tree = Tree.of(
        {"d/a.yaml": "x: {a: 1}\nl: [1]", "d/e/b.yaml": "x: {b: 2}\nl: [2]", "top.yaml": ""}
    )
    return generate({"copy": list(copies)}, {"r": archive(tree)}, tree.blobs)


@pytest.mark.parametrize(
    ("copy", "files"),
    [
        ({"from": "@r/d/**", "to": "@artifact/x/"}, {"x/a.yaml", "x/e/b.yaml"}),
        ({"from": "@r/d/", "to": "@artifact/x/"}, {"x/d/a.yaml", "x/d/e/b.yaml"}),
        ({"from": "@r/d/*.yaml", "to": "@artifact/"}, {"d/a.yaml"}),
        ({"from": "@r/top.yaml", "to": "@artifact/x/"}, {"x/top.yaml"}),
        ({"from": "@r/top.yaml", "to": "@artifact/x"}, {"x"}),
        ({"from": "@r/**", "to": "@artifact/", "exclude": ["**/e/**", "top.*"]}, {"d/a.yaml"}),
    ],
)
def test_a_generator_copies_as_cp_does(copy, files):
    assert set(generated(copy).tree.files) == files


def test_a_generator_merges_values_and_remembers_where_a_file_is_from():
    artifact = generated(
        {"from": "@r/d/a.yaml", "to": "@artifact/v.yaml"},
        {"from": "@r/d/e/b.yaml", "to": "@artifact/v.yaml", "strategy": "Merge"},
    )

    assert artifact.tree.text("v.yaml") == "l:\n- 2\nx:\n  a: 1\n  b: 2\n"
    assert artifact.origin("v.yaml") == "d/e/b.yaml"


def test_a_copy_that_matches_nothing_fails():
    with pytest.raises(CopyError, match="matches no file"):
        generated({"from": "@r/none/**", "to": "@artifact/"})


def test_a_path_pattern_repeats_an_artifact_for_each_folder():
    tree = Tree.of({"apps/One/a": "", "apps/two/a": "", "apps/file": ""})
    output = {"name": "app-{app}", "copy": [{"from": "@r/apps/{app}/**"}]}

    spec = {"sources": [{"alias": "r"}], "pathPattern": "@r/apps/{app}", "artifacts": [output]}

    made = [(each["name"], each["copy"][0]["from"]) for _, each in outputs_of(spec, tree)]

    assert made == [("app-one", "@r/apps/One/**"), ("app-two", "@r/apps/two/**")]


def test_every_address_of_a_repository_has_one_key():
    urls = [
        "https://Host.example/a/b.git",
        "ssh://git@host.example:2222/a/b",
        "git@host.example:a/b.git/",
    ]

    assert {repository_key(url) for url in urls} == {"host.example/a/b"}


def test_the_most_specific_ref_wins():
    assert ref_of({}) == Ref("branch", "master")
    assert ref_of({"ref": {"branch": "a", "tag": "b"}}) == Ref("tag", "b")
    assert ref_of({"ref": {"tag": "b", "name": "refs/heads/c/d"}}) == Ref("branch", "c/d")
