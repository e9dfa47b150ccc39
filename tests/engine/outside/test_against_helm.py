"""Compares reviews of generated chart bumps with what helm does to a real API server."""

import os

from tests.support.charts import release, under
from tests.support.generated_charts import FATAL, bumps
from tests.support.kubernetes import shared_server
from tests.support.real_helm import HelmCluster
from tests.support.reviews import fleet, loud, reviewed

BUMPS = list(bumps(seed=14, number=int(os.environ.get("TEST_CHARTS", "10"))))
FLUX_2_9 = {".ci-bot.yaml": "clusters: {prod: {path: clusters/prod, flux_version: '2.9'}}\n"}


def results_of_helm(folder):
    cluster = HelmCluster(shared_server(), folder)
    try:
        for bump in BUMPS:
            sides = [(folder / bump.name / str(side), bump.values[side]) for side in (0, 1)]
            for side, (chart, _) in enumerate(sides):
                for path, text in bump.files(side).items():
                    (chart / path).parent.mkdir(parents=True, exist_ok=True)
                    (chart / path).write_text(text)
            flag = "--reuse-values" if bump.preserves_values else "--reset-values"
            yield cluster.bump(bump.name, *sides, flag)
    finally:
        cluster.close()


def review_of(bump):
    upgrade = {"preserveValues": bump.preserves_values}
    old, new = (
        under("charts/web", bump.files(side))
        | {"apps/web.yaml": release(bump.name, values=bump.values[side], upgrade=upgrade)}
        for side in (0, 1)
    )
    return reviewed(fleet() | FLUX_2_9 | old, dict.fromkeys(old) | new, apiserver=shared_server())


def test_verdicts_and_objects_agree_with_helm(tmp_path):
    for bump, real in zip(BUMPS, list(results_of_helm(tmp_path)), strict=True):
        report, is_refused = review_of(bump), isinstance(real, str)
        assert is_refused == (bump.parts[0] in FATAL), (bump, real)
        assert (report.verdict == "fail") == is_refused, (bump, real, loud(report))
        if not is_refused:
            ours = (e for e in report.changes if e.release and e.action != "orphaned")
            assert {f"{each.action} {each.object}" for each in ours} == real, bump
