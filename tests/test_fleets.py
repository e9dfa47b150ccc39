"""Real public fleets, and changes that their owners really merged.

Each build is a process, so a sample is taken. With TEST_THOROUGH=1, everything is compared.
"""

import base64
import subprocess
from collections import Counter

import pytest

from ci_bot.core.git.comparison import compare
from ci_bot.core.git.repository import open_repository
from ci_bot.core.objects import ObjectId, map_at
from ci_bot.core.tools.programs import KUSTOMIZE
from ci_bot.engine.diff.comparing import compare_fleet
from ci_bot.engine.discovery.clusters import clusters_of
from ci_bot.flux.secrets import as_value
from ci_bot.review.pipeline import review
from tests.support.data import THOROUGH, outside_data, thorough
from tests.support.flux_cli import flux_build
from tests.support.repos import git
from tests.support.reviews import QUICK

# Clusters; Kustomizations from this repository; those of them that need remote files; objects.
COUNTS = {
    "hmcts-sds": (16, 336, 70, 4721),
    "joryirving-home-ops": (3, 252, 0, 1789),
    "flux2-kustomize-helm-example": (2, 8, 0, 32),
    "flux2-multi-tenancy": (2, 8, 0, 24),
}
MERGED = {"hmcts-sds": 30, "joryirving-home-ops": 30, "flux2-kustomize-helm-example": 5}
LARGE = [pytest.param(name, marks=thorough) for name in ("hmcts-sds", "joryirving-home-ops")]
# Flux 2.9 refuses this script's `${HOME}`. Its author escaped it in mr-13.
BLOCKED = {("joryirving-home-ops", "mr-11"): {"undefined-variable-strict"}}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleets")

    def cloned(name):
        if not (folder / name).exists():
            git(folder, "clone", outside_data("TEST_FLEETS") / f"{name}.bundle", name)
        return folder / name

    return cloned


def built_by_flux(rendering, checkout, scratch):
    """By id. The flux command cannot read substituteFrom or artifacts, so it is handed both."""
    kustomization, plan = rendering.kustomization, rendering.plan
    variables = {name: each.value for name, each in rendering.variables.by_name.items()}
    spec = kustomization.spec | {"postBuild": {"substitute": variables}}
    if plan.artifact.origins is not None:
        for path, origin in plan.artifact.origins.items():
            (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            (scratch / path).write_bytes((checkout / origin).read_bytes())
        checkout = scratch
    objects = flux_build(kustomization.data | {"spec": spec}, checkout / plan.folder)
    assert isinstance(objects, list), objects
    return {ObjectId.of(each): comparable(each) for each in objects}


def comparable(data):
    """The flux command masks encrypted Secrets and rewrites the others."""
    if data["kind"] != "Secret":
        return data
    masks = [base64.b64encode(m).decode() for m in (b"**SOPS**", b'{"mask":"**SOPS**"}')]
    if "sops" in data or any(mask in str(data) for mask in ("**SOPS**", *masks)):
        return data["metadata"]
    return data["metadata"], {
        k: as_value(v) for f in ("data", "stringData") for k, v in map_at(data, f).items()
    }


def own_objects(rendering):
    return {identity: each for identity, each in rendering.manifests.items() if not each.release}


@pytest.mark.parametrize("name", [*LARGE, "flux2-kustomize-helm-example", "flux2-multi-tenancy"])
def test_a_fleet_is_found_and_rendered_as_flux_does(name, clone, tmp_path):
    checkout = clone(name)
    git(checkout, "checkout", "--force", "--detach", "origin/HEAD")
    with open_repository(checkout) as repository, QUICK.context() as context:
        clusters = clusters_of(repository.tree("HEAD"), context)
        renderings = [each for cluster in clusters for each in cluster.render_all() if each.plan]
        rendered = [each for each in renderings if each.ok]
        statuses = Counter(each.status for each in renderings)
        objects = sum(len(own_objects(each)) for each in rendered)
        assert (len(clusters), len(renderings), statuses["not-checked"], objects) == COUNTS[name]
        assert statuses["failed"] == 0

        for number, rendering in enumerate(rendered):
            theirs = built_by_flux(rendering, checkout, tmp_path / str(number))
            ours = own_objects(rendering)
            # Where a value is unknown, flux puts nothing.
            known = {i: m for i, m in ours.items() if "⟦" not in m.document.text}
            assert len(ours) == len(theirs)
            assert {i: comparable(m.applied()) for i, m in known.items()} == {
                i: theirs[i] for i in known
            }


@pytest.mark.parametrize(
    ("name", "tag"),
    [
        (name, f"mr-{n:02}")
        for name, last in MERGED.items()
        for n in range(1, last + 1, 1 if THOROUGH else 10)
    ],
)
def test_a_merged_change_passes_and_shows_what_flux_shows(name, tag, clone, tmp_path):
    checkout = clone(name)
    with open_repository(checkout) as repository:
        comparison = compare(repository, f"{tag}^", tag)
        report = review(comparison, QUICK)
        blocking = [each for each in report.findings if each.blocks]
        assert {each.rule for each in blocking} == BLOCKED.get((name, tag), set()), blocking

        with QUICK.context() as context:
            change = compare_fleet(comparison, context, everything=THOROUGH)
            pairs = [
                (cluster.name, before, after)
                for cluster in change.clusters
                for key, after in cluster.after.items()
                if (before := cluster.before.get(key)) and before.ok and after.ok
                if not after.plan.reads_the_same_as(before.plan)
                or after.variables.scope != before.variables.scope
            ]
            for cluster, *sides in pairs if THOROUGH else pairs[-1:]:
                built = []
                for revision, rendering in zip((f"{tag}^", tag), sides, strict=True):
                    git(checkout, "checkout", "--force", "--detach", revision)
                    built.append(built_by_flux(rendering, checkout, tmp_path / cluster / revision))
                differing = {
                    str(i)
                    for i in built[0].keys() | built[1].keys()
                    if built[0].get(i) != built[1].get(i)
                }
                label = sides[1].kustomization.label
                shown = {
                    c.object for c in report.changes if cluster in c.clusters and not c.release
                }
                held = {str(i) for side in sides for i in own_objects(side) if i.kind != "Secret"}
                assert differing <= shown, label
                assert shown & held <= differing, label


@pytest.mark.parametrize("name", LARGE)
def test_a_build_has_the_bytes_of_plain_kustomize(name, clone):
    checkout = clone(name)
    git(checkout, "checkout", "--force", "--detach", "origin/HEAD")
    with open_repository(checkout) as repository, QUICK.context() as context:
        clusters = clusters_of(repository.tree("HEAD"), context)
        prepared = (c.prepared(each) for c in clusters for each in c.kustomizations.values())
        plans = list({each.plan.digest: each.plan for each in prepared if not each.faults}.values())
        for plan in plans:
            [(top, content)] = plan.written.items()
            (checkout / top).write_bytes(content)
            command = ["build", "--load-restrictor", "LoadRestrictionsNone", checkout / plan.folder]
            plain = subprocess.run([KUSTOMIZE.path(), *command], capture_output=True, check=True)
            (checkout / top).unlink()
            git(checkout, "checkout", "--", ".")
            ours = "---\n".join(each.text for each in context.builder.build(plan).documents)
            assert ours.encode() == plain.stdout, plan.folder
