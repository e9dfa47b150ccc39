"""Past a limit the review is refused, and the change that repairs the breach passes."""

import subprocess

import pytest

from ci_bot.core.errors import OverLimit
from ci_bot.core.git import blobs
from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.core.tools import runner
from ci_bot.core.yaml.parser import YamlOverLimit, parse
from ci_bot.core.yaml.values import load
from ci_bot.engine.builds.limits import MOST_OBJECTS
from ci_bot.engine.discovery import walk
from ci_bot.review.pipeline import review
from tests.support.charts import own_chart
from tests.support.repos import config_map, flux_kustomization, kustomization
from tests.support.reviews import QUICK, changes, fleet, loud, reviewed

WEB = config_map("web", colour="blue")
BASE = fleet() | {"apps/web.yaml": WEB}
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
ITEMS = ", ".join(["{kind: ConfigMap}"] * (MOST_OBJECTS + 1))
BREACHES = {
    "apps/web.yaml:.*aliases expand": {"apps/web.yaml": WEB + LAUGHS},
    "nested more than 200": {"apps/web.yaml": f"{WEB}deep: {'[' * 300}{']' * 300}\n"},
    "200 levels deep": {"apps/web.yaml": f"{WEB}deep: {'{a: ' * 300}b{'}' * 300}\n"},
    "over 5,000 objects": {"apps/web.yaml": f"---\n{WEB}" * (MOST_OBJECTS + 1)},
    "build of `apps` has over 5,000": {"apps/web.yaml": f"kind: List\nitems: [{ITEMS}]\n"},
    "too long for a file": {f"apps/{'n' * 300}.yaml": config_map("long")},
    "folders deep": {f"apps/{'a/' * 1500}deep.yaml": config_map("deep")},
}


def refused_until_repaired(base, breach, said):
    with pytest.raises(OverLimit, match=said):
        reviewed(base, breach)
    assert reviewed(base | breach, {path: base.get(path) for path in breach}).verdict == "pass"


@pytest.mark.parametrize("said", BREACHES)
def test_a_breach(said):
    refused_until_repaired(BASE, BREACHES[said], said)


@pytest.mark.parametrize(
    ("limit", "said"), [("_MOST_DEPTH", "nest over 4"), ("_MOST_KUSTOMIZATIONS", "number over 4")]
)
def test_kustomizations_that_breed(monkeypatch, limit, said):
    monkeypatch.setattr(walk, limit, 4)
    child = flux_kustomization("${N}", "./more", postBuild={"substitute": {"N": "${N}x"}})
    first = flux_kustomization("first", "./more", postBuild={"substitute": {"N": "x"}})

    refused_until_repaired(BASE, {"apps/first.yaml": first, "more/child.yaml": child}, said)


def test_a_chart_that_prints_without_end(monkeypatch):
    limits = runner.Limits(output=1 << 20)
    monkeypatch.setattr(runner, "Limits", lambda: limits)
    flood = config_map("flood", text="HERE").replace("HERE", '{{ repeat 2000000 "x" }}')

    refused_until_repaired(
        own_chart(), {"charts/web/templates/flood.yaml": flood}, "shop/web.*printed over"
    )


def test_substitutions_that_multiply():
    base = fleet(postBuild={"substitute": {"A": "a" * 100}}) | {"apps/web.yaml": WEB}
    bomb = config_map("web", colour="${A//a/" * 9 + "${A}" + "}" * 9)

    [finding] = loud(reviewed(base, {"apps/web.yaml": bomb}))

    assert finding.blocks
    assert "larger than 32 MiB" in finding.message


def test_a_few_trees_that_stand_for_billions_of_files(repo, monkeypatch):
    monkeypatch.setattr("ci_bot.core.git.repository._LONGEST_LISTING", 1 << 20)
    repo.commit(BASE)
    tree = repo.git("rev-parse", "HEAD^{tree}")
    for _ in range(10):
        entries = "".join(f"040000 tree {tree}\t{name}\n" for name in range(10))
        made = subprocess.check_output(["git", "mktree"], cwd=repo.path, input=entries, text=True)
        tree = made.strip()
    head = repo.git("commit-tree", "-p", "HEAD", "-m", "Many", tree)

    with open_repository(repo.path) as repository, pytest.raises(OverLimit, match="many files"):
        compare(repository, "main", head)


def test_folders_that_all_include_each_other():
    folders = [f"../{n}" for n in range(30)]
    change = {f"apps/{n}/kustomization.yaml": kustomization(*folders) for n in range(30)}

    assert reviewed(BASE, change).verdict == "fail"


def test_aliases_cannot_nest_past_the_limit():
    text = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [[[*a{n}]]]\n" for n in range(100))

    assert isinstance(parse(text).error, YamlOverLimit)
    with pytest.raises(YamlOverLimit):
        load(text)


def test_a_huge_file_counts_only_while_a_build_reads_it(repo, monkeypatch):
    monkeypatch.setattr(blobs, "LARGEST_FILE", 1 << 20)
    huge = config_map("huge") + "#" * (2 << 20)
    start = repo.commit(BASE)
    unread = repo.commit({"a-dump/huge.yaml": huge, "apps/web.yaml": config_map("web")})
    read = repo.commit({"apps/huge.yaml": huge})
    repaired = repo.commit({"apps/huge.yaml": None})

    with open_repository(repo.path) as repository:
        report = review(compare(repository, start, unread), QUICK)
        assert (loud(report), changes(report)) == ([], {"prod changed ConfigMap/default/web"})
        assert len(repository.tree(unread).read("a-dump/huge.yaml")) < 100
        with pytest.raises(OverLimit, match=r"`apps/huge\.yaml` is larger than 1 MiB"):
            review(compare(repository, unread, read), QUICK)
        assert review(compare(repository, read, repaired), QUICK).verdict == "pass"
