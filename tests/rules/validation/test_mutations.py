"""Breaks one line at a time, and compares the review with `flux diff` on a real API server."""

from ci_bot.core.findings import Severity
from tests.support.data import THOROUGH
from tests.support.flux_diff import FluxCluster
from tests.support.kubernetes import shared_server
from tests.support.mutations import FILES, SYNC, WIDGET_CRD, mutations
from tests.support.reviews import loud, reviewed

MUTATIONS = mutations(seed=3, most=1000 if THOROUGH else 30)


def refusals_of_flux(repo, folder):
    repo.write(FILES)
    cluster = FluxCluster(shared_server(), folder)
    try:
        cluster.apply(WIDGET_CRD)
        cluster.reconcile(repo.path, SYNC)
        assert cluster.refusal(repo.path, SYNC) == ""
        for mutation in MUTATIONS:
            repo.write({mutation.file: mutation.text})
            yield cluster.refusal(repo.path, SYNC)
            repo.write({mutation.file: FILES[mutation.file]})
    finally:
        cluster.close()


def test_verdicts_agree_with_flux_and_findings_point_at_the_line(repo, tmp_path):
    refusals = list(refusals_of_flux(repo, tmp_path / "home"))
    disagreements, misplaced, findings, several = [], [], 0, []
    for mutation, refusal in zip(MUTATIONS, refusals, strict=True):
        report = reviewed(FILES, {mutation.file: mutation.text}, apiserver=shared_server())
        found = loud(report)
        said = [f"{each.location} {each.rule} {each.message}" for each in found]
        if (report.verdict == "fail") != bool(refusal):
            disagreements.append(f"{mutation}: {said}, but flux: {refusal}")
        if sum(each.severity is Severity.ERROR for each in found) > 1:
            several.append(f"{mutation}: {said}")
        findings += len(found)
        misplaced += (
            f"{mutation}: {words}"
            for each, words in zip(found, said, strict=True)
            if not each.location or each.location[:2] != (mutation.file, mutation.line)
        )
    print(*disagreements, "", *misplaced, "", *several, sep="\n")
    print(
        f"{len(MUTATIONS)} mutations, {sum(map(bool, refusals))} refused by flux, "
        f"{len(disagreements)} disagreements, {findings - len(misplaced)} of {findings} findings "
        f"on the line, {len(several)} with more than one error"
    )
    assert len(MUTATIONS) / 2 < sum(map(bool, refusals)) < len(MUTATIONS)
    assert disagreements == []
    assert len(misplaced) <= 0.05 * findings
    assert len(several) <= 0.1 * len(MUTATIONS)
