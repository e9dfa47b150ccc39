from ci_bot.core.git.tree import Tree
from ci_bot.flux.helm.chart import Chart, Dependency, chart_in
from tests.support.hosts import chart_files


def test_helmignore():
    names = ("Chart.yaml", "README.md", "docs/a.txt", "templates/docs", "ci/x/a.yaml", "x/ci/b")
    names += ("templates/.hidden.yaml",)
    files = {f"c/{name}": "" for name in names} | {"c/.helmignore": "# no\n*.md\ndocs/\n/ci\n"}
    assert set(chart_in(Tree.of(files), "c").tree.files) == {
        "Chart.yaml",
        "templates/docs",
        "x/ci/b",
    }


def test_the_version_suffix_replaces_build_metadata():
    for text in ("name: a\nversion: 1.0.0+x # note\n", '{"name": "a", "version": "1.0.0"}'):
        chart = Chart(Tree.of({"Chart.yaml": text})).with_version_suffix("2")
        assert (chart.name, chart.version) == ("a", "1.0.0+2")


def test_locked_dependencies_that_are_not_vendored_are_missing():
    listed = [{"name": name, "version": "1.x", "repository": "file://../" + name} for name in "ab"]
    files = chart_files(dependencies=listed) | {"charts/other/Chart.yaml": "name: a"}
    assert Chart(Tree.of(files)).missing_dependencies() == [Dependency("b", "1.x", "file://../b")]
    files["Chart.lock"] = "dependencies: [{name: b, version: 1.10, repository: oci://a.test}]"
    assert Chart(Tree.of(files)).missing_dependencies() == [Dependency("b", "1.10", "oci://a.test")]
