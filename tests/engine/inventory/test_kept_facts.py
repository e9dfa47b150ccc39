"""What is kept between reviews never answers for a cluster that differs in what it rests on."""

import json
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest
import time_machine

from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.core.git.tree import Tree
from ci_bot.core.objects import ANY, ObjectId
from ci_bot.engine.diff.comparing import compare_fleet
from ci_bot.engine.discovery.clusters import clusters_of
from ci_bot.engine.inventory.chart_words import could_make
from ci_bot.kube import snapshot
from tests.support.both_ways import forget_summaries
from tests.support.charts import own_chart, source
from tests.support.generated_charts import crd
from tests.support.hosts import chart_files
from tests.support.objects import claim, deployment
from tests.support.repos import (
    Repo,
    bootstrap,
    config_map,
    flux_kustomization,
    kustomization,
    manifest,
)
from tests.support.reviews import QUICK, comparison, fleet

CLAIM = ObjectId("", "PersistentVolumeClaim", "shop", "data")
WORKING = fleet() | {
    "apps/kustomization.yaml": kustomization("a.yaml", "claim.yaml"),
    "apps/a.yaml": config_map("a"),
    "apps/claim.yaml": claim("data", "shop"),
}
# It no longer lists the claim, which the cluster keeps all the same.
BROKEN = {"apps/kustomization.yaml": kustomization("a.yaml"), "apps/a.yaml": "kind: [\n"}
UNPLANNED = {"apps/kustomization.yaml": kustomization("a.yaml", "absent.yaml")}
URL = "https://git.example.invalid/fleet"
EDIT = {"clusters/prod/other.yaml": config_map("other")}


@pytest.fixture(autouse=True)
def _cold(_own_cache):
    forget_summaries()


@contextmanager
def cluster(files):
    with QUICK.context() as context:
        [view] = clusters_of(files if isinstance(files, Tree) else Tree.of(files), context)
        yield view


@contextmanager
def last_change(folder, *commits, **options):
    repo = Repo(folder)
    *_, base, head = [repo.commit(each) for each in commits]
    with open_repository(repo.path) as repository, QUICK.context() as context:
        yield compare_fleet(compare(repository, base, head), context, **options).clusters[0]


@pytest.mark.parametrize(
    ("fault", "edit"),
    [(BROKEN, {"apps/claim.yaml": claim("data", "shop") + "# An edit.\n"}), (UNPLANNED, EDIT)],
    ids=["in a file", "in the plan"],
)
@pytest.mark.parametrize("question", ["applied", "copies", "matching"])
def test_a_failing_kustomization_keeps_what_it_last_built(fault, edit, question, tmp_path):
    with last_change(tmp_path, WORKING, fault, edit) as change:
        for side in (change.base, change.head):
            answer = getattr(side, question)(CLAIM)
            assert [each.id for each in ([answer] if question == "applied" else answer)] == [CLAIM]


def test_the_emptiness_of_a_new_failure_is_not_kept(tmp_path):
    broken = {"apps/a.yaml": "kind: [\n", "apps/claim.yaml": claim("data", "shop")}
    with last_change(tmp_path / "a", WORKING, broken) as change:
        assert not list(change.head.matching(CLAIM))

    with last_change(tmp_path / "b", WORKING, broken, EDIT) as change:
        assert list(change.base.matching(CLAIM))


def test_what_last_built_is_not_kept_for_the_files_that_fail(tmp_path):
    broken = {"apps/a.yaml": "kind: [\n", "apps/claim.yaml": claim("new", "shop")}
    new, repaired = CLAIM._replace(name="new"), {"prod": ["flux-system/apps"]}
    with last_change(tmp_path / "a", WORKING, broken, EDIT, repaired=repaired) as change:
        assert not list(change.base.matching(new))

    with last_change(tmp_path / "b", WORKING, broken, EDIT) as change:
        assert list(change.base.matching(new))


def test_what_is_to_be_compared_as_it_last_built_is_reached(tmp_path):
    repaired = {"prod": ["flux-system/apps"]}

    with last_change(tmp_path, WORKING, BROKEN, EDIT, repaired=repaired) as change:
        assert "flux-system/apps" in change.after


def test_an_object_that_flux_does_not_update_is_not_kept_for_its_file():
    def reading(name):
        text = deployment("web", {"envFrom": [{"configMapRef": {"name": name}}]}, namespace="shop")
        switch = "metadata:\n  annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}\n"
        return {"apps/web.yaml": text.replace("metadata:\n", switch, 1)}

    named = ObjectId("", "ConfigMap", "shop", "two")
    with QUICK.context() as context:
        sides = comparison(fleet() | reading("one"), reading("two"))
        assert not compare_fleet(sides, context).clusters[0].head.referring_to(named)

    with cluster(fleet() | reading("two")) as view:
        assert view.referring_to(named)


def test_another_crd_outdates_every_summary_of_a_chart():
    name = '{{ ternary "two" "one" (.Capabilities.APIVersions.Has "toys.example.com/v1") }}'
    text = deployment("web", {"envFrom": [{"configMapRef": {"name": "X"}}]}, namespace="shop")
    files = own_chart(chart_files(templates={"a.yaml": text.replace(": X", f": {name}")}))
    named = ObjectId("", "ConfigMap", "shop", "two")
    with cluster(files) as view:
        assert not view.referring_to(named)

    with cluster(files | {"apps/crd.yaml": crd("toys.example.com")}) as view:
        view.of_kind(ANY, "Deployment")
        assert view.referring_to(named)


def key_of(files):
    with cluster(files) as view:
        return view.charts.list.releases[0].key


def test_a_releases_key_follows_flux_the_snapshot_and_submodules():
    flux = deployment(
        "helm-controller", {"name": "manager", "image": "fluxcd/helm-controller:v1.3.0"}
    )
    taken = {f"{snapshot.folder_of('prod')}/{snapshot.CLUSTER_FILE}": json.dumps({"version": 1})}
    fleets = [
        own_chart(),
        own_chart() | {"clusters/prod/flux.yaml": flux.replace("helm-", "kustomize-")},
        own_chart() | taken,
        replace(Tree.of(own_chart()), submodules={"charts/web/charts/db": "a" * 40}),
    ]

    assert len(set(map(key_of, fleets))) == len(fleets)


def test_a_releases_key_follows_the_branch_that_its_cluster_takes():
    def key(values):
        files = own_chart() | {"charts/web/values.yaml": values}
        ours = source("GitRepository", "ours", URL, "flux-system", ref={"branch": "main"})
        files |= bootstrap("prod", url=URL, ref={"branch": "stable"}) | {"apps/ours.yaml": ours}
        files["clusters/prod/more.yaml"] = flux_kustomization("more", "./more", "ours")
        sides = comparison(files, {"charts/web/values.yaml": "a: 3\n"})
        with QUICK.context() as context:
            return compare_fleet(sides, context).clusters[0].head.charts.list.releases[0].key

    assert key("a: 1\n") != key("a: 2\n")


def test_a_chart_that_is_generated_from_a_branch_elsewhere_may_move():
    spec = {
        "sources": [{"alias": "r", "kind": "GitRepository", "name": "charts"}],
        "artifacts": [{"name": "made", "copy": [{"from": "@r/**", "to": "@artifact/"}]}],
    }
    api = "source.extensions.fluxcd.io/v1beta1"
    files = own_chart(chartRef={"kind": "ExternalArtifact", "name": "made"}) | {
        "apps/made.yaml": manifest(api, "ArtifactGenerator", "made", "shop", spec=spec),
        "apps/charts.yaml": source("GitRepository", "charts", f"{URL}s", ref={"branch": "main"}),
    }
    now = key_of(files)

    with time_machine.travel(time.time() + 3600):
        assert key_of(files) != now


def test_a_packed_part_of_a_chart_could_make_anything():
    with cluster(own_chart(chart_files() | {"files/more.tgz": ""})) as view:
        [release] = view.of_kind(ANY, "HelmRelease")
        assert could_make(view.releases.inputs(release), CLAIM._replace(kind="Widget"))


def test_a_chart_in_git_is_seen_offline_with_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_BOT_CACHE_DIR", str(tmp_path))

    with cluster(own_chart(chart_files(templates={"a.yaml": claim("data", "shop")}))) as view:
        assert view.get(CLAIM)
